"""Through every tool, a limited token learns nothing of another workspace, and a read-only one changes nothing."""

import json
import re
from datetime import UTC, datetime

from memhtml import Store
from memhtml.testing import Clock
from tests.mcp.http.serving import Client, new_token, serving
from tests.store.facts import write
from tests.store.test_confinement import CHORE, MINE, MOVED, calls, stock, without_chance
from tests.support import git, ok

AT_ONE_MOMENT = """
from datetime import UTC, datetime
from memhtml._cli import main
from memhtml.testing import Clock
with Clock(datetime(2031, 1, 1, tzinfo=UTC)):
    main()
"""


def walk(their_id):
    """The calls of the library's own test, and those whose answers have scores, counts and pages."""
    for query in ("tea", "zebra", "mill tea sweep", "I like tea and a zebra", "salry", "zebr"):
        for scope in ({}, {"all_workspaces": True}, {"include_archived": True}, {"entity": "person:alice"}):
            yield "memory_search", {"query": query, **scope}
    yield "memory_list", {"limit": 1, "cursor": "projects/alice/a.html"}
    yield "memory_list", {"all_workspaces": True, "include_archived": True}
    yield "memory_write", {"title": "Zebra", "memory_type": "user_preference", "body": "A zebra likes tea."}
    yield "memory_write_batch", {"ops": [{"title": "Z", "memory_type": "semantic", "body": "It is a zebra."}]}
    yield "memory_more", {"cursor": "0123456789ab"}
    yield from calls(their_id)


async def answers_to(client, asked):
    """Each whole answer as it was sent, with the pages that follow it."""
    answers = []
    for name, arguments in asked:
        pages = [await client.ask("tools/call", {"name": name, "arguments": arguments})]
        while cursor := pages[-1].json.get("result", {}).get("structuredContent", {}).get("more_cursor"):
            pages.append(
                await client.ask("tools/call", {"name": "memory_more", "arguments": {"cursor": cursor}})
            )
        answers.append([(page.status, page.json) for page in pages])
    return answers


async def test_every_tool_answers_a_limited_token_as_if_there_were_no_other_workspace(tmp_path):
    seen = []
    for others in (True, False):
        ok(await (store := Store(tmp_path / str(int(others)))).init())
        with Clock(datetime(2031, 1, 1, tzinfo=UTC)):
            their_id = await stock(store, others=others)
        token, owners = new_token(store.root, "bob", "--workspace", "Bob"), new_token(store.root, "owner")
        with serving(store.root, "--page-size", 4000, program=("-c", AT_ONE_MOMENT)) as server:
            async with Client(server.url, token) as bob, Client(server.url, owners) as owner:
                offered, all_offered = await bob.tools(), await owner.tools()
                answers = await answers_to(bob, walk(their_id))
        texts = [without_chance(answer, their_id).replace(str(store.root), "ROOT") for answer in answers]
        seen.append([re.sub(r"\b[0-9a-f]{12}\b", "*", text) for text in texts])
    for asked, crowded, alone in zip(walk(""), *seen, strict=True):
        assert crowded == alone, asked
    assert {name for name, _ in walk("")} >= all_offered and all_offered - offered == {"memory_sync"}
    assert sum('"isError": false' in answer for answer in seen[0]) > 40


async def test_a_read_only_token_changes_no_record_and_no_counter(tmp_path):
    ok(await (store := Store(tmp_path / "store")).init())
    their_id = await stock(store, others=True)
    old = ok(await store.archive(await write(store, "Old", "It is old.", workspace="bob"))).to
    own = [
        ("memory_reinforce", {"paths": [MINE], "signal": "negative"}),
        ("memory_archive", {"path": CHORE, "reason": "done"}),
        ("memory_restore", {"path": old}),
        ("memory_link", {"src_path": MINE, "rel": "supports", "dst_path": MOVED}),
        ("memory_update", {"path": MINE, "importance": 1}),
    ]
    tokens = [new_token(store.root, "all", "--read-only")]
    tokens.append(new_token(store.root, "bob", "--read-only", "--workspace", "bob"))
    before = git(store.root, "for-each-ref"), git(store.root, "status", "--porcelain")
    with serving(store.root) as server:
        for token in tokens:
            async with Client(server.url, token) as client:
                listed = (await client.ask()).json["result"]["tools"]
                assert listed and all(tool["annotations"]["readOnlyHint"] for tool in listed)
                assert (await client.call("memory_read", path=MINE))["title"] == "Tea"
                for name, arguments in own:
                    assert (await client.attempt(name, arguments))["error"].endswith("may only read")
                assert "commit_sha" not in json.dumps(
                    await answers_to(
                        client, [call for call in calls(their_id) if call[0] != "memory_history"]
                    )
                )
    assert before == (git(store.root, "for-each-ref"), git(store.root, "status", "--porcelain"))
    assert not (store.root / ".memhtml/state.db").exists()
