"""A merge that leaves the larger side's new records aside gives what one that holds them all does."""

import pytest

from memhtml.sync import SyncConflict
from memhtml.sync._merge import bystanders
from tests.store.facts import commit_by_hand, html_of
from tests.support import assert_clean, failed, git, ok

KILNS = ["areas/kiln.html", "areas/kiln-2.html", "areas/Kiln-3.html"]


@pytest.fixture(params=[0, 1000])
def most_held(request, monkeypatch):
    monkeypatch.setattr(bystanders, "_FEW", request.param)


@pytest.mark.usefixtures("most_held")
@pytest.mark.parametrize("larger", [0, 1])
async def test_a_displaced_record_takes_no_path_of_theirs(pair, larger):
    commit_by_hand(pair[larger], {path: html_of("Kiln", f"{path} holds.") for path in KILNS})
    commit_by_hand(pair[1 - larger], {KILNS[0]: html_of("Oven", "The oven is hot.")})
    ok(await pair.a.sync())
    own = git(pair.b.root, "rev-parse", "HEAD")
    done = ok(await pair.b.sync())
    assert [(one.kind, one.path) for one in done.resolutions] == [("renamed", "areas/kiln-4.html")]
    claims = {record.claim for record in ok(await pair.b.head()).records()}
    assert claims >= {"The oven is hot.", *(f"{path} holds." for path in KILNS)}
    assert own in git(pair.b.root, "rev-list", "--first-parent", "HEAD")
    assert_clean(pair.b.root)


@pytest.mark.usefixtures("most_held")
@pytest.mark.parametrize("larger", [0, 1])
async def test_a_file_in_the_place_of_their_folder_is_a_conflict(pair, larger):
    commit_by_hand(
        pair[larger], {f"areas/pots/{name}.html": html_of("Pot", f"{name} holds.") for name in "abc"}
    )
    commit_by_hand(pair[1 - larger], {"areas/pots": "A file."})
    ok(await pair.a.sync())
    assert isinstance(failure := failed(await pair.b.sync()), SyncConflict)
    assert list(failure.conflicts) == ["areas/pots"]
