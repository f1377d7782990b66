"""An outline says what its record says, although it is cut from the cached row without decoding that."""

import sqlite3
from contextlib import closing

from memhtml._core.head.outlines import Outline, outlines
from memhtml.record import Draft, Edge
from tests.support import ok


async def test_an_outline_agrees_with_its_record_whatever_the_text_holds(memhtml_store):
    awkward = ',{"":0},{'
    plain = ok(await memhtml_store.write(Draft(title="Plain", body='It says ["contradicts", too.')))
    links, tags = [Edge("contradicts", f"/{plain.path}")], [awkward, "é"]
    rich = Draft(title=awkward, body="It differs.", tags=tags, links=links, importance=3, pinned=True)
    task = Draft(title="Do", body="Do it.", memory_type="task", due_at="2999-01-01", valid_until="2999-02-02")
    ok(await memhtml_store.apply([rich, task]))
    view = ok(await memhtml_store.head())
    [found] = outlines(view, ())
    assert [outline.title for outline in found if outline.disputes] == [awkward]
    assert len(found) == 3
    for outline in found:
        for name in set(Outline._fields) - {"disputes"}:
            value = getattr(view.get(outline.path), name)
            assert getattr(outline, name) == (list(value) if isinstance(value, tuple) else value), name


async def test_a_brief_rebuilds_a_cache_whose_rows_are_damaged(memhtml_store):
    ok(await memhtml_store.write(Draft(title="Port", body="The port is 8443.")))
    [file] = (memhtml_store.root / ".memhtml/cache").glob("head-*.db")
    with closing(sqlite3.connect(file)) as db, db:
        assert db.execute("UPDATE records SET fields = '['").rowcount == 1
    assert "The port is 8443." in ok(await memhtml_store.brief()).markdown
