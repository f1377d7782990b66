"""A record whose ``valid-until`` has passed is shown only to a caller that asks for it, or for its time."""

from datetime import UTC, datetime, timedelta

import pytest

from memhtml.store import Filter
from memhtml.testing import Clock
from tests.store.facts import fact, write
from tests.support import cli, ok

SALE = {"workspace": "shop", "valid_from": "2025-01-01", "valid_until": "2025-02-01"}
FROZEN = "Deploys are frozen for the sale."


@pytest.mark.parametrize(
    ("criteria", "shown"),
    [
        ({}, False),
        ({"workspace": "shop", "para": "projects"}, False),
        ({"include_archived": True}, False),
        ({"as_of": "2025-03-01"}, False),
        ({"include_expired": True}, True),
        ({"as_of": "2025-01-15"}, True),
    ],
)
async def test_search_list_and_conflicts_agree(store, criteria, shown):
    old = await write(store, "Port", "The port of billing is 80.", **SALE)
    new = ok(await store.write(fact("New", "The port of billing is 443.", workspace="shop"), similar=True))
    assert (new.contradicts, new.similar) == ((), ())
    where = Filter(**criteria)
    hits = ok(await store.search("billing port", where)).hits
    listed = [record.path for record in ok(await store.list(where)).records]
    named = [path for hit in hits for path in (hit.path, *hit.contradicted_by)]
    assert (old in listed, old in named, bool(ok(await store.conflicts(where)))) == (shown,) * 3


async def test_a_record_leaves_search_in_the_second_in_which_it_expires(store):
    end = datetime(2031, 1, 1, 12, tzinfo=UTC)
    path = await write(store, "Freeze", FROZEN, valid_until="2031-01-01T12:00:00Z")
    for seconds, paths in ((-1, [path]), (0, []), (-2, [path])):
        with Clock(end + timedelta(seconds=seconds)):
            assert [hit.path for hit in ok(await store.search("deploys frozen")).hits] == paths


async def test_writing_it_again_makes_it_valid_again(store):
    path = await write(store, "Freeze", FROZEN, **SALE)
    assert ok(await store.write(fact("Freeze", FROZEN, **SALE))).commit_sha is None
    again = ok(await store.write(fact("Freeze", FROZEN, workspace="shop")))
    assert again.commit_sha and [hit.path for hit in ok(await store.search("frozen")).hits] == [path]
    assert ok(await store.list(Filter(as_of="2025-06-01"))).records == ()
    ok(await store.undo(again.commit_sha))
    assert ok(await store.read(path)).expired


async def test_a_renewed_record_is_in_conflict_with_what_was_written_meanwhile(store):
    await write(store, "Port", "The port of billing is 80.", **SALE)
    await write(store, "New", "The port of billing is 443.", workspace="shop")
    ok(await store.apply([fact("Port", "The port of billing is 80.", workspace="shop")]))
    assert len(ok(await store.conflicts())) == 1


async def test_the_commands_say_that_it_has_expired_and_export_takes_it(store, tmp_path):
    path, repo = await write(store, "Freeze", FROZEN, **SALE), ("--repo", store.root)
    assert cli("search", "deploys frozen", *repo).data["hits"] == []
    for command, key in (
        (["list"], "files"),
        (["search", "frozen"], "hits"),
        (["search", "sale", "--compact"], "hits"),
    ):
        assert cli(*command, "--include-expired", *repo).data[key][0]["expired"] is True
        assert "expired" in cli(*command, "--include-expired", *repo, terminal=True).stdout
    assert cli("read", path, *repo).data["expired"] is True
    for number, flags in enumerate([(), ("--workspace", "shop")]):
        assert cli("export", tmp_path / str(number), *flags, *repo).data["exported"] == 1
