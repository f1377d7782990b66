"""Text survives the store, its front ends and the other tool, and a store of release 1.0 opens whole."""

import re

from memhtml import Store
from memhtml.record import Draft
from tests.access.test_peer import needs_peer, peer
from tests.core.format.samples import RUNBOOK
from tests.mcp.wire import call, connected
from tests.store.facts import write
from tests.store.test_formats import FIXTURES
from tests.support import cli, git, ok

TEXTS = (RUNBOOK, "~~~\nonly  code\n~~~", "Lone\rreturn.\n\n\n\tin\rdented \xa0\x01\n```\n\nopen")


async def test_read_gives_the_text_and_search_takes_any_time(store):
    path = ok(await store.write(Draft(title="Runbook", body=RUNBOOK, valid_from="2031-03-01T08:00:00Z"))).path
    assert cli("read", path, "--repo", store.root).data["text"] == RUNBOOK
    for moment, count in (("2031-03-01T10:00:00+02:00", 1), ("2031-03-01T09:59:59.250+02:00", 0)):
        assert len(cli("search", "deploy", "--as-of", moment, "--repo", store.root).data["hits"]) == count


async def test_every_front_end_shows_the_lines_and_the_incoming_edges(store):
    path, holder = await write(store, "Runbook", RUNBOOK), await write(store, "Holder")
    ok(await store.link(holder, "supports", path))
    async with connected(store.root) as client:
        answers = [await call(client, "memory_read", path=path), cli("read", path, "--repo", store.root).data]
    for answer in answers:
        assert (answer["text"], answer["incoming"]) == (RUNBOOK, [{"rel": "supports", "path": holder}])
    shown = re.sub(r"\x1b\[[\d;]*m", "", cli("read", path, "--repo", store.root, terminal=True).stdout)
    assert RUNBOOK in shown
    assert re.search(f"supports from +{holder}", shown)


@needs_peer
async def test_the_typescript_tool_reads_and_indexes_what_we_wrote(store):
    paths = [ok(await store.write(Draft(title="Kept", body=text))).path for text in TEXTS]
    peer(store, "index", "rebuild")
    assert {file["path"] for file in peer(store, "list")["files"]} == set(paths)
    for path in paths:
        ours, theirs = ok(await store.read(path)), peer(store, "read", path)
        assert (theirs["gist"], theirs["body"], theirs["warnings"]) == (ours.claim, ours.body_text, [])


async def test_a_store_of_release_1_0_opens_whole(tmp_path):
    git(tmp_path, "clone", "-q", "-b", "main", FIXTURES / "store-1.0-workspaces.bundle", "old")
    store = Store(tmp_path / "old")
    paths = git(store.root, "ls-files", "*/*.html").split()
    records = {path.rpartition("/")[2][:-5]: ok(await store.read(path)) for path in paths}
    assert len(records) == 10
    assert all(record.content_hash == record.stated_hash for record in records.values())
    assert records["stock"].text == "Остатки считают по пятницам."
    assert records["config"].text == "Use:\na:\n  b: 1\n  c: 2"
    assert records["runbook"].text == RUNBOOK
    assert [edge.rel for edge in records["config"].links] == ["part_of"]
    assert records["retry-limit"].superseded_by == "/projects/shop/retry-limit-2.html"
