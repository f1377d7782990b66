"""Work that reads every record holds only a batch of them. The batches are made small, so that the stores can be."""

import functools
import gc
import re
import shutil
import subprocess
import tracemalloc
import weakref

import pytest

from memhtml import Store
from memhtml._core.format.claims import contradictions
from memhtml._notes.files import Reading
from memhtml._notes.matching import Matching
from memhtml.effect import run
from memhtml.search import SearchIndex
from memhtml.sync._merge.records import RecordMerge
from tests.benchmarks import large
from tests.search.stores import Synonyms
from tests.store.facts import fact
from tests.support import git, ok

SIZES = (150, 600)
BATCHES = {
    "_core.git.listing._CHUNKS_PER_CALL": 2,
    "_core.head.cache._CHUNK": 20,
    "_core.head.outlines._PAGE": 20,
    "_core.head.selection._LARGEST_PAGE": 20,
    "_core.head.selection._PATHS_PER_PAGE": 20,
    "_core.head.view._MOST_ANSWERS": 20,
    "_core.head.view._PAGE": 20,
    "_core.head.view._TERMS_PER_PAGE": 100,
    "_core.lineage.hashes._BATCH": 20,
    "_core.lineage.log_index._BATCH": 20,
    "_core.os.scratch._IN_MEMORY": 20,
    "_core.os.scratch._PAGE": 20,
    "_core.os.shelf._IN_MEMORY": 20,
    "_core.os.spool._IN_MEMORY": 1000,
    "_core.os.spool._PIECE": 1000,
    "_notes.targets._AT_ONCE": 20,
    "search._text.building._CHUNK": 20,
    "search._text.building._MOST_UNLISTED": 1000,
    "search._text.building._MOST_REMEMBERED": 1000,
    "search._vectors.embedding._PAGE": 20,
    "store._changing.imports.importing.BATCH_NOTES": 50,
    "store._reading.brief._MOST_RANKED": 20,
    "store._reading.brief.shortlist._FEWEST_KEPT": 1,
    "store._reading.export._CHUNK": 20,
    "store._review.tidy._BATCH": 20,
    "sync._merge.bystanders._BATCH": 20,
    "sync._merge.selection._BATCH": 20,
}


class Forgetful(Synonyms):
    async def embed(self, texts, *, is_query):
        return await super().embed(texts, is_query=True)


WORK = {
    "two builds": lambda store: store.index.status(),
    "rebuild": lambda store: store.index.rebuild(),
    "embed": lambda store: SearchIndex(store.root, embedder=Forgetful(width=32)).embed(),
    "export": lambda store: store.export_files(store.root.with_suffix(".notes")),
    "doctor": lambda store: store.doctor(),
    "tidy": lambda store: store.tidy(),
    "brief": lambda store: store.brief(budget=1000),
    "history": lambda store: store.history(large.first_path(0)),
}


@pytest.fixture(scope="module")
def store_of(tmp_path_factory):
    """Gives a store of so many records. It has few words, since a count for each word may be held."""

    @functools.cache
    def build(size):
        with pytest.MonkeyPatch.context() as patched:
            patched.setattr(large, "WORDS", large.WORDS[:200])
            patched.setattr(large, "WEIGHTS", large.WEIGHTS[:200])
            return large.build_bare_store(tmp_path_factory.mktemp("s") / "store", size, 1)

    return build


@pytest.fixture
def small_batches(monkeypatch):
    for name, size in BATCHES.items():
        monkeypatch.setattr(f"memhtml.{name}", size)
    for name in ("_stance", "_shape_of_word"):  # their caches are bounded, but larger than these stores
        monkeypatch.setattr(contradictions, name, getattr(contradictions, name).__wrapped__)


def peak_of(name, root):
    for folder in (root / ".memhtml/cache", root.with_suffix(".notes")):
        shutil.rmtree(folder, ignore_errors=True)
    if "build" not in name:
        ok(run(Store(root).index.rebuild()))
    gc.collect()
    tracemalloc.start()
    try:
        ok(run(WORK[name](Store(root))))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.long
@pytest.mark.parametrize("name", WORK)
def test_memory_does_not_follow_the_number_of_records(store_of, small_batches, name):
    sizes = (600, 2400) if name == "brief" else SIZES  # its memory climbs faster below 600 records
    roots = [store_of(size) for size in (10, *sizes)]
    _, small, big = (peak_of(name, root) for root in roots)  # the first only loads the code
    # A record's path and blob id alone take 250 bytes. tidy counts each distinct word, and every record has a number.
    most = small + (300 if name == "tidy" else 200) * (sizes[1] - sizes[0])
    # Now and then Python makes its table of interned strings anew, which is larger than all that we hold.
    assert big < most or peak_of(name, roots[-1]) < most


def most_held_by(work):
    """The most that is held when a child ends, notes are paired or records merged. The parser's peak would hide it."""
    held, wait, pair, merge = [0], subprocess.Popen.wait, Matching._pair, RecordMerge.run

    def measure():
        for cached in vars(contradictions).values():  # bounded, but larger than these stores
            getattr(cached, "cache_clear", tuple)()
        gc.collect()
        held[0] = max(held[0], tracemalloc.get_traced_memory()[0])

    def waiting(child, timeout=None):
        measure()
        return wait(child, timeout)

    def merging(records, other_files):
        measure()
        return merge(records, other_files)

    def pairing(matching):
        gc.collect()
        tracemalloc.reset_peak()
        pair(matching)
        held[0] = max(held[0], tracemalloc.get_traced_memory()[1])

    gc.collect()
    gc.freeze()  # which makes the later collections quick
    tracemalloc.start()
    try:
        with pytest.MonkeyPatch.context() as patched:
            patched.setattr(subprocess.Popen, "wait", waiting)
            patched.setattr(Matching, "_pair", pairing)
            patched.setattr(RecordMerge, "run", merging)
            return ok(run(work)), held[0]
    finally:
        tracemalloc.stop()
        gc.unfreeze()


def new_store(root):
    ok(run((store := Store(root)).init(bare=True)))
    return store


def imports(folder, size):
    (notes := folder / "notes").mkdir(parents=True)
    for number in range(size):
        link = "" if number % 4 else f" See [[Note {(number + 50) % size}]]."
        (notes / f"Note {number}.md").write_text(f"---\ntags: [kiln]\n---\nShelf {number} is full.{link}\n")
    store = new_store(folder / "store")
    done, first = most_held_by(store.import_files(notes))
    assert (done.imported, done.unresolved) == (size, ())
    done, again = most_held_by(store.import_files(notes))
    assert done.unchanged == size
    done, moved = most_held_by(store.import_files(notes.rename(folder / "moved")))
    assert done.unchanged == size
    ok(run(store.export_files(folder / "export")))
    done, exported = most_held_by(new_store(folder / "copy").import_files(folder / "export"))
    assert done.imported == size
    return {"first": first, "again": again, "moved": moved, "exported": exported}


def merges(folder, size):
    ours, theirs = new_store(folder / "ours"), Store(folder / "theirs")
    paths = [ok(run(ours.write(fact(f"Fact {number}")))).path for number in range(3)]
    git(folder, "clone", "-q", "--bare", "ours", "theirs")
    git(ours.root, "remote", "add", "origin", str(theirs.root))
    large.add_records(theirs.root, range(size))
    ok(run(theirs.update(paths[0], tags=["new"])))
    ok(run(theirs.move(paths[1], "areas/far.html")))
    ok(run(theirs.correct(paths[2], fact("Next"))))
    ok(run(ours.update(paths[0], importance=9)))
    done, held = most_held_by(ours.sync())
    assert [(one.kind, one.path) for one in done.resolutions] == [("merged", paths[0])]
    return {"sync": held}


def edits(folder, size):
    ours, theirs = new_store(folder / "ours"), Store(folder / "theirs")
    path = ok(run(ours.write(fact("Fact")))).path
    large.add_records(ours.root, range(size))
    git(folder, "clone", "-q", "--bare", "ours", "theirs")
    git(ours.root, "remote", "add", "origin", str(theirs.root))
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(large, "_FILE", large._FILE.replace("system:", "service:"))
        large.add_records(theirs.root, range(size))
    ok(run(ours.update(path, importance=9)))
    _, held = most_held_by(ours.sync())
    assert git(ours.root, "grep", "-l", "service:", "HEAD").count(".html") == size
    return {"sync": held}


@pytest.mark.long
@pytest.mark.parametrize("work", [imports, merges, edits])
def test_each_note_or_merged_record_costs_under_700_bytes(tmp_path, small_batches, monkeypatch, work):
    monkeypatch.setattr("memhtml.sync._pull.PART_SIZE", 50)
    for module in ("objects", "listing"):
        monkeypatch.setattr(f"memhtml._core.git.{module}.KEPT_CHANGES", 10)
    _, small, big = (work(tmp_path / str(size), size) for size in (60, *SIZES))  # the first loads the code

    def costs(held):
        return {name: (held[name] - small[name]) // (SIZES[1] - SIZES[0]) for name in held}

    if max(costs(big).values()) >= 700:  # Python may have made its table of interned strings anew
        big = {name: min(held, big[name]) for name, held in work(tmp_path / "again", SIZES[1]).items()}
    assert max(costs(big).values()) < 700, costs(big)


def test_small_batches_give_the_same_answers(store_of, request):
    def answers():
        store = Store(store_of(SIZES[0]))
        brief = ok(run(store.brief(budget=1000)))
        assert re.search(r"Left out: \d+ preferences, \d+ facts", brief.markdown)
        shown = re.sub(r"At least \d+", "At least", brief.markdown)
        return shown, brief.omitted, ok(run(store.tidy(limit=7))), ok(run(store.doctor()))

    expected = answers()
    request.getfixturevalue("small_batches")
    assert answers() == expected


def test_an_import_gives_the_same_records_from_notes_that_it_set_aside(tmp_path, memhtml_store, monkeypatch):
    monkeypatch.setattr("memhtml._core.os.shelf._IN_MEMORY", 2)
    for number in range(6):
        (folder := tmp_path / "notes").mkdir(exist_ok=True)
        (folder / f"{number}.md").write_text(f"Note {number} follows [[{(number + 1) % 6}]].")
    notes = Reading([str(folder)], None).notes
    held = [weakref.ref(note.draft) for note in notes]
    assert sum(draft() is not None for draft in held) == 3  # the first two, and the one that was fetched last
    assert ok(run(memhtml_store.import_files(folder))).imported == 6
    records = list(ok(run(memhtml_store.head())).records())
    assert sorted((record.claim[:6], len(record.links)) for record in records) == [
        (f"Note {n}", 1) for n in range(6)
    ]
