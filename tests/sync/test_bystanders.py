"""A merge that leaves the larger side's changes aside gives what one that holds them all does."""

import hashlib
import os

import pytest

from memhtml.effect import run
from memhtml.sync import SyncConflict
from memhtml.sync._merge import bystanders, commits, join
from tests.store.facts import commit_by_hand, fact, html_of
from tests.support import assert_clean, failed, git, ok
from tests.sync import soak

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


def tree_of(root, merged):
    """Each path of the merged tree with its blob id, whichever side the merge started from."""
    listed = (line.split(None, 3) for line in git(root, "ls-tree", "-r", merged.start).split("\n"))
    tree = {path: sha for _, _, sha, path in listed}
    for path, file in merged.files.items():
        tree[path] = blob_id(file) if isinstance(file, bytes) else file and file.sha
    return {path: sha for path, sha in tree.items() if sha}


def blob_id(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


@pytest.fixture
def spared(monkeypatch):
    """Has each merge made with and without sparing, and compared. It gathers the paths that were spared."""
    paths, involve = [], bystanders.Bystanders.involve

    def noting(self, keys):
        if not (has_grown := involve(self, keys)):
            paths.extend(self._paths("1"))
        return has_grown

    def both_ways(fx, root, *arguments):
        results = []
        for most in (10**9, 0):
            monkeypatch.setattr(bystanders, "_FEW", most)
            merged = commits.merge(fx, root, *arguments)
            results.append((tree_of(root, merged), merged.conflicts, merged.resolutions))
        assert results[0] == results[1]
        return merged

    monkeypatch.setattr(bystanders.Bystanders, "involve", noting)
    monkeypatch.setattr(join, "merge", both_ways)
    return paths


@pytest.fixture(scope="module")
def three_clones(tmp_path_factory, isolated):
    run(soak.make_template(folder := tmp_path_factory.mktemp("three")))
    return folder


@pytest.mark.long
async def test_sparing_changes_no_merge_of_the_seeded_runs(three_clones, tmp_path, spared):
    for seed in range(1, 1 + int(os.environ.get("MEMHTML_TEST_SYNC_EXAMPLES", "9"))):
        await soak.play(three_clones, tmp_path / str(seed), seed)
    assert spared


NAMES = ("edited", "moved", "archived", "corrected", "holder", "target", "far", "farther")


@pytest.mark.parametrize("larger", [0, 1])
async def test_only_what_meets_the_other_side_is_held(pair, spared, larger):
    for name in NAMES:
        ok(await pair.a.write(fact(name, f"Mind the {name}.", path=f"areas/{name}.html")))
    ok(await pair.a.sync()), ok(await pair.b.sync())
    store = pair[larger]
    ok(await store.update("areas/edited.html", tags=["new"]))
    ok(await store.move("areas/moved.html", "areas/there.html"))
    ok(await store.archive("areas/archived.html"))
    ok(await store.correct("areas/corrected.html", fact("Next", "Mind the next.")))
    for holder, target in (("holder", "target"), ("far", "holder"), ("farther", "far")):
        ok(await store.link(f"areas/{holder}.html", "supports", f"areas/{target}.html"))
    ok(await pair[1 - larger].move("areas/target.html", "areas/aim.html"))
    ok(await pair.a.sync())
    done = ok(await pair.b.sync())
    assert [(one.kind, one.path) for one in done.resolutions] == [("repointed", "areas/holder.html")]
    assert {name for name in NAMES if f"areas/{name}.html" not in spared} == {"holder", "target"}


OVEN = html_of("Oven", "The oven is hot.")
LINKED = html_of("Fan", "Air helps.").replace(
    "</head>", '<link rel="memhtml-supports" href="/areas/oven.html">\n</head>'
)
BY_HAND = {
    "a copy": [{"areas/one.html": LINKED, "projects/shop/two.html": LINKED}],
    "a move that leaves an edge behind": [{"areas/stove.html": OVEN, "areas/fan.html": LINKED}],
    "a move and an edit without an id": [
        {"areas/stove.html": OVEN},
        {"areas/stove.html": html_of("Oven", "The oven is very hot.")},
    ],
}


@pytest.mark.parametrize("larger", [0, 1])
@pytest.mark.parametrize("name", BY_HAND)
async def test_what_another_program_did_is_merged_as_if_all_were_held(pair, spared, name, larger):
    commit_by_hand(pair.a, {"areas/oven.html": OVEN})
    ok(await pair.a.sync()), ok(await pair.b.sync())
    if "move" in name:
        (pair[larger].root / "areas/oven.html").unlink()
    for files in BY_HAND[name]:
        commit_by_hand(pair[larger], files)
    commit_by_hand(pair[larger], {path: html_of("Kiln", f"{path} holds.") for path in KILNS})
    if "without an id" in name:
        ok(await pair[1 - larger].update("areas/oven.html", tags=["hot"]))
    else:
        commit_by_hand(pair[1 - larger], {"areas/lid.html": html_of("Lid", "Keep lids apart.")})
    ok(await pair.a.sync()), ok(await pair.b.sync())
    assert set(spared) == set(KILNS)
