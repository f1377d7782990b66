"""Work that reads every record holds only a batch of them. The batches are made small, so that the stores can be."""

import gc
import re
import shutil
import tracemalloc
import weakref

import pytest

from memhtml import Store
from memhtml._core.format.claims import contradictions
from memhtml._notes.files import Reading
from memhtml.effect import run
from memhtml.search import SearchIndex
from tests.benchmarks import large
from tests.search.stores import Synonyms
from tests.support import ok

SIZES = (150, 600)
BATCHES = {
    "_core.git.listing._CHUNKS_PER_CALL": 2,
    "_core.head.cache._CHUNK": 20,
    "_core.head.outlines._PAGE": 20,
    "_core.head.selection._LARGEST_PAGE": 20,
    "_core.head.selection._PATHS_PER_PAGE": 20,
    "_core.head.view._PAGE": 20,
    "_core.head.view._TERMS_PER_PAGE": 100,
    "_core.lineage.log_index._BATCH": 20,
    "_core.os.scratch._IN_MEMORY": 20,
    "_core.os.scratch._PAGE": 20,
    "_core.os.spool._IN_MEMORY": 1000,
    "_core.os.spool._PIECE": 1000,
    "search._text.building._CHUNK": 20,
    "search._text.building._MOST_UNLISTED": 1000,
    "search._vectors.embedding._PAGE": 20,
    "store._reading.brief._MOST_RANKED": 20,
    "store._reading.brief.shortlist._FEWEST_KEPT": 1,
    "store._review.tidy._BATCH": 20,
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
def roots(tmp_path_factory):
    """Stores with few words, since a count for each word may be held."""
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(large, "WORDS", large.WORDS[:200])
        patched.setattr(large, "WEIGHTS", large.WEIGHTS[:200])
        return [
            large.build_bare_store(tmp_path_factory.mktemp("s") / "store", size, 1) for size in (10, *SIZES)
        ]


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
def test_memory_does_not_follow_the_number_of_records(roots, small_batches, name):
    _, small, big = (peak_of(name, root) for root in roots)  # the first only loads the code
    most = small + 200 * (SIZES[1] - SIZES[0])  # a record's path and blob id alone take 250 bytes
    # Now and then Python makes its table of interned strings anew, which is larger than all that we hold.
    assert big < most or peak_of(name, roots[-1]) < most


def test_small_batches_give_the_same_answers(roots, request):
    def answers():
        store = Store(roots[1])
        brief = ok(run(store.brief(budget=1000)))
        assert re.search(r"Left out: \d+ preferences, \d+ facts", brief.markdown)
        shown = re.sub(r"At least \d+", "At least", brief.markdown)
        return shown, brief.omitted, ok(run(store.tidy(limit=7))), ok(run(store.doctor()))

    expected = answers()
    request.getfixturevalue("small_batches")
    assert answers() == expected


def test_an_import_gives_the_same_records_from_notes_that_it_set_aside(tmp_path, memhtml_store, monkeypatch):
    monkeypatch.setattr("memhtml._core.os.scratch._IN_MEMORY", 2)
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
