"""The mapped files of vectors."""

import os
import random

import numpy as np
import pytest

from memhtml._core.os import kept
from memhtml.head import load_head
from memhtml.search import SearchIndex
from memhtml.search._vectors import table
from memhtml.search._vectors.cache import VectorFile, forget_vectors
from tests.search.stores import Synonyms
from tests.support import ok

LONG = "\n\n".join(
    f"Paragraph {number} says {'much ' * 30}about a {'car' if number == 7 else 'cat'}."
    for number in range(12)
)


@pytest.fixture
async def embedded(shelf):
    shelf.put_all(car="The red car.", cat="Cats purr.", long=LONG)
    ok(await shelf.use(Synonyms()).embed())
    return shelf


async def scores(shelf, query="red automobile"):
    return [(hit.path, hit.score, hit.snippet) for hit in (await shelf.ask(query)).hits]


async def test_another_process_reads_no_vector_from_sqlite_but_those_of_edits(embedded, monkeypatch):
    expected, asked, load = await scores(embedded), [], VectorFile.load
    monkeypatch.setattr(VectorFile, "load", lambda file, keys: asked.extend(keys) or load(file, keys))
    embedded.use(Synonyms())
    assert (await scores(embedded), asked) == (expected, [])
    embedded.put("car", "Cows moo.")
    embedded.put("cat", "A red car.")
    assert (await embedded.find("red automobile"))[0] == "cat"
    assert len(set(asked)) == 2


@pytest.mark.parametrize("damage", ["zeroed", "torn", "cut", "deleted"])
async def test_what_a_kill_or_a_power_cut_leaves_is_never_believed(embedded, damage):
    expected = await scores(embedded)
    for file in embedded.cache("mapped-*"):
        data = bytearray(file.read_bytes())
        if damage == "torn":
            data[100::400] = b"\x7f" * len(data[100::400])
        file.write_bytes({"zeroed": bytes(len(data)), "torn": data}.get(damage, b""))
        if damage == "deleted":
            file.unlink()
    if damage in ("zeroed", "torn"):
        embedded.use(Synonyms())
    assert await scores(embedded) == expected


async def test_a_file_that_cannot_be_written_is_done_without(embedded, monkeypatch):
    expected = await scores(embedded)
    for file in embedded.cache("mapped-*"):
        file.unlink()
        file.mkdir()
    embedded.use(Synonyms())
    assert await scores(embedded) == expected


async def test_forgetting_and_rebuilding_leave_no_old_file(embedded):
    await scores(embedded)
    vector = np.array(ok(await Synonyms().embed(["The red car."], is_query=False))[0], np.float32)
    stored = (vector / np.linalg.norm(vector)).tobytes()
    assert any(stored in file.read_bytes() for file in embedded.cache("mapped-*"))
    forget_vectors(embedded.root, [ok(await load_head(embedded.root)).get("areas/car.html")])
    embedded.remove("car")
    assert "car" not in await embedded.find("red automobile")
    assert not any(stored in file.read_bytes() for file in embedded.cache())
    old = embedded.cache("mapped-*")
    ok(await embedded.index.rebuild())
    await scores(embedded)
    assert len(new := embedded.cache("mapped-*")) == len(old) == 2 and not set(old) & set(new)


async def test_idle_indexes_give_up_their_maps(embedded, monkeypatch):
    monkeypatch.setattr(kept, "_MOST_KEPT", 6)
    indexes, counts = [SearchIndex(embedded.root, embedder=Synonyms()) for _ in range(12)], []
    for index in indexes:
        assert "vector" in ok(await index.search("car")).arms
        counts.append(len(os.listdir("/dev/fd")))
    assert counts[-1] <= counts[3] + 4


async def test_a_large_store_has_one_byte_for_each_component_and_nearly_the_same_answers(
    embedded, monkeypatch
):
    exact = await scores(embedded)
    monkeypatch.setattr(table, "_MOST_EXACT_BYTES", 0)
    embedded.put("more", "Dogs bark.")
    assert [hit[::2] for hit in await scores(embedded)][:2] == [hit[::2] for hit in exact][:2]
    [small], [large] = (embedded.cache(f"mapped-*-records-512x{size}.bin") for size in (1, 4))
    assert small.stat().st_size < large.stat().st_size / 3


def test_rounding_moves_no_cosine_far(tmp_path):
    vectors = np.random.default_rng(1).standard_normal((1200, 384), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    numbers = np.array(random.Random(1).sample(range(1200), 1200))
    writer, reader = (table.Table(tmp_path / "rows", 384, coarse=True) for _ in range(2))
    reader.make_room(1200)
    writer.make_room(5000)
    writer.put(numbers, vectors[numbers])
    reader.adopt(np.arange(1300))
    assert reader.held.sum() == 1200
    assert np.abs(reader.cosines(vectors[0], 1200) - vectors @ vectors[0]).max() < 0.002
