"""Links, huge files and files that pose as our own, as a clone may have committed them."""

import shutil

import pytest

from memhtml import Store
from memhtml._core.git import objects
from memhtml.effect import split
from memhtml.session import start_session
from tests.store.facts import commit_by_hand, fact, write
from tests.support import failed, git, ok


def commit_forcibly(store, path):
    git(store.root, "add", "-f", path)
    git(store.root, "commit", "-qm", "planted")


@pytest.mark.parametrize(
    "link",
    [
        ".memhtml",
        ".memhtml/cache",
        ".memhtml/cache/head.lock",
        ".memhtml/run/checkout.lock",
        ".memhtml/sessions",
        ".memhtml/state",
        ".memhtml/state.db",
        ".memhtml/state.db-journal",
        "memhtml.config.json",
    ],
)
async def test_a_committed_link_is_never_followed(store, tmp_path, link):
    path = await write(store)
    (outside := tmp_path / "outside").mkdir()
    (outside / "head-mine").write_text("mine")
    shutil.rmtree(store.root / link, ignore_errors=True)
    (store.root / link).unlink(missing_ok=True)
    (store.root / link).symlink_to(outside / "head-mine" if "." in link[1:] else outside)
    commit_forcibly(store, link)
    store = Store(store.root)
    assert ok(await store.read(path)) and ok(await store.search("fact")).hits
    session = start_session(store.root, "s", ok(await store.head()))
    for step in (store.init(), store.write(fact("B")), store.export_state(), session):
        split(await step)  # it may work or be refused
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("head-mine", "mine")]


async def test_a_committed_cache_is_not_read_and_a_committed_note_is_refused(store, caplog):
    path = await write(store)
    ok(await store.head())
    commit_forcibly(store, ".memhtml/cache")
    assert ok(await Store(store.root).head()).get(path) and "is committed" in caplog.text
    assert git(store.root, "status", "--porcelain") == ""
    (store.root / ".memhtml/run/landing.json").write_text("{}")
    commit_forcibly(store, ".memhtml/run/landing.json")
    assert "git rm -rf .memhtml/run" in failed(await store.write(fact("B"))).suggestions[0]
    git(store.root, "rm", "-rf", ".memhtml/run*"), git(store.root, "commit", "-qm", "mended")
    await write(store, "B")


async def test_a_blob_past_the_limit_is_refused_unread(store, monkeypatch):
    commit_by_hand(store, {"areas/big.html": b"a" * (2**20 + 1), "areas/small.html": b"a"})
    asked, read = [], objects.read_objects
    monkeypatch.setattr(objects, "read_objects", lambda *a, **k: asked.extend(a[2]) or read(*a, **k))
    assert "1,048,577 bytes" in ok(await store.head()).skipped_files()["areas/big.html"]
    assert asked and git(store.root, "rev-parse", "HEAD:areas/big.html") not in asked


@pytest.mark.parametrize("kind", ["folder", "link"])
async def test_something_committed_in_the_locks_place_is_named_at_once(store, kind):
    place = store.root / ".memhtml/checkout.lock"
    if kind == "link":
        place.symlink_to("nowhere")
    else:
        place.mkdir()
        (place / "file").touch()
    commit_forcibly(store, place)
    failure = failed(await store.write(fact("B")))
    assert "checkout.lock" in failure.reason and "git rm" in failure.suggestions[0]


async def test_a_link_in_place_of_the_counters_folder_gives_way_to_an_export(store, tmp_path):
    ok(await store.read(await write(store)))
    (outside := tmp_path / "outside").mkdir()
    git(store.root, "rm", "-rq", "--ignore-unmatch", ".memhtml/state")
    (store.root / ".memhtml/state").symlink_to(outside)
    commit_forcibly(store, ".memhtml/state")
    assert ok(await store.export_state()).commit_sha
    assert not (store.root / ".memhtml/state").is_symlink() and not any(outside.iterdir())
