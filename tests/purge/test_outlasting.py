"""Work that began before a purge and ends after it brings nothing back, and a program with no Python cannot purge."""

import sqlite3
import sys
from contextlib import closing

import pytest

from memhtml import Store
from memhtml.failures import MissingExtra
from memhtml.search._text.index import embedded_texts, key_of
from tests.purge.leaks import SECRET, assert_gone, leak
from tests.search.stores import Synonyms
from tests.store.facts import write
from tests.support import failed, ok


class Overtaken(Synonyms):
    """A purge runs from start to end during its first call for a query, or for records."""

    def __init__(self, root, at_query):
        super().__init__()
        self.root, self.at_query = root, at_query

    async def embed(self, texts, *, is_query):
        if is_query == self.at_query:
            self.at_query = None
            ok(await Store(self.root).purge(SECRET))
        return await super().embed(texts, is_query=is_query)


@pytest.mark.parametrize("at_query", [True, False])
async def test_a_search_that_a_purge_overtakes_stores_no_text_or_vector_of_it(memhtml_store, at_query):
    await leak(memhtml_store), await write(memhtml_store, "Deploys run on Friday")
    [text] = embedded_texts(ok(await memhtml_store.head()).get(SECRET))
    store = Store(memhtml_store.root, embedder=Overtaken(memhtml_store.root, at_query))
    hits = ok(await store.index.search("deploys")).hits
    assert_gone(store)
    [file] = store.root.glob(".memhtml/cache/vectors-*.db")
    assert key_of(text) not in file.read_bytes()
    with closing(sqlite3.connect(file)) as db:
        assert db.execute("SELECT count(*) FROM vectors").fetchone() == (1,)
    assert [hit.record.title for hit in hits] == ["Deploys run on Friday"]


@pytest.mark.parametrize("kind", ["frozen", "embedded", "embedded beside a Python"])
async def test_a_program_that_is_no_python_is_never_started(memhtml_store, tmp_path, monkeypatch, kind):
    await leak(memhtml_store)
    (host := tmp_path / "host").write_text(f"#!/bin/sh\ntouch {tmp_path}/started\n")
    host.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(host))
    monkeypatch.setattr(sys, "frozen", kind == "frozen", raising=False)
    if kind == "embedded":
        monkeypatch.setattr(sys, "prefix", str(tmp_path))
    result = await memhtml_store.purge(SECRET)
    assert not (tmp_path / "started").exists()
    if kind == "embedded beside a Python":
        assert ok(result).paths == (SECRET,)
    else:
        assert isinstance(failure := failed(result), MissingExtra) and "frozen" in str(failure)
