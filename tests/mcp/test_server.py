import asyncio
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from mcp import MCPError

from memhtml._core.os.flock import KernelLock
from memhtml.testing import temporary_store
from tests.mcp.wire import HANDSHAKE, call, connected, line, note
from tests.support import assert_clean, cli_process, git


@pytest.fixture
def root():
    with temporary_store() as store:
        yield store.root


async def test_the_sdks_client_drives_every_tool(root, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote")
    git(root, "remote", "add", "origin", tmp_path / "remote")
    git(tmp_path, "init", "-q", "code")
    used = set()
    async with connected(root, cwd=tmp_path / "code") as client:

        async def use(tool, **arguments):
            used.add(tool)
            return await call(client, tool, **arguments)

        fact = {
            "title": "Port",
            "memory_type": "semantic",
            "body": "The port of billing is 80.",
            "tags": None,
        }
        a = (await use("memory_write", **fact, workspace="billing", importance=7.0))["path"]
        assert (await use("memory_write", **fact, workspace="billing"))["existing_path"] == a
        rival = fact | {"body": "The port of billing is 443.", "workspace": "billing"}
        batch = await use("memory_write_batch", ops=[rival, note(1)], detect_conflicts=True, session_id="run")
        b, c = (row["path"] for row in batch["results"])
        assert batch["results"][0]["conflict"]["path"] == a
        assert (await use("memory_read", path=b, session_id="run"))["meta"]["sessionId"] == "run"
        hits = (await use("memory_search", query="billing port", workspace="billing"))["hits"]
        [hit] = (hit for hit in hits if hit["path"] != b)
        assert (hit["path"], hit["contradicted_by"]) == (a, [b])
        assert (await use("memory_link", src_path=c, rel="supports", dst_path=a, strength=0.5))["commit_sha"]
        assert (await use("memory_reinforce", paths=[b], signal="positive"))["bumped"] == [b]
        new = (await use("memory_correct", target_path=a, title="Moved", reason="TLS", body="It is 443."))[
            "path"
        ]
        assert (await use("memory_history", path=a))["events"][-1]["reason"] == "TLS"
        assert (await use("memory_update", path=b, importance=2))["commit_sha"]
        slot = (await use("memory_archive", path=b, reason="once"))["archive_path"]
        assert (await use("memory_restore", path=slot))["to"] == b
        assert (await use("memory_archive", path=b, reason="twice"))["archive_path"].startswith("archive/")
        assert (await use("memory_list", limit=1))["next_cursor"] == c
        assert (await use("memory_status"))["counts_by_type"] == {"semantic": 2}
        (tmp_path / "code/port.ini").write_text("port = 443\n")
        assert (await use("memory_confirm", path=new, cites=["port.ini:1"]))["commit_sha"]
        assert [record["state"] for record in (await use("memory_check", all=True))["records"]] == ["holds"]

        entry = {
            "name": "port",
            "type": "decision",
            "body": "Serve only TLS.",
            "refs": [f"node: memory:{new}"],
        }
        revision = (await use("journal_put", **entry))["revision"]
        assert (await use("journal_get", name="port"))["body"] == "Serve only TLS."
        assert len((await use("journal_list", grep="tls"))["records"]) == 1
        assert "Serve only TLS." in (await use("journal_brief"))["markdown"]
        brief = (await use("memory_brief", workspace="billing"))["markdown"]
        assert f"It is 443. ({new})" in brief and "Serve only TLS." in brief
        assert (await use("journal_verify"))["issues"] == []
        assert (await use("journal_promote", name="port"))["commit_sha"]
        assert await use("journal_delete", name="port", if_revision=revision) == {"deleted": "port"}
        assert (await use("memory_edit", path=new, old="It is", new="The port is"))[
            "claim"
        ] == "The port is 443."
        await use("memory_link", src_path=c, rel="contradicts", dst_path=new)
        assert (await use("memory_update", path=c, expires="1y"))["commit_sha"]
        assert (await use("memory_tidy"))["counts"] == {"conflict": 1}
        assert (await use("memory_settle", keep=c, other=new, keep_both=True))["kept"] == [c, new]
        await use("memory_reinforce", paths=[c], signal="negative")
        assert (await use("memory_keep", path=c))["commit_sha"]
        await use("memory_sync")
        assert git(tmp_path / "remote", "rev-parse", "main") == git(root, "rev-parse", "main")

        listed = await client.list_tools()
    tools = {tool.name: tool for tool in listed.tools}
    assert set(tools) == used
    assert len(listed.model_dump_json(by_alias=True, exclude_none=True)) < 18_000
    assert (
        tools["memory_search"].annotations.read_only_hint
        and tools["memory_archive"].annotations.destructive_hint
    )
    assert tools["memory_write"].annotations.destructive_hint is False
    assert_clean(root)


async def test_a_failure_carries_its_code_and_what_to_do(root):
    async with connected(root, mode="legacy") as client:
        missing = await client.call_tool("memory_read", {"path": "areas/no.html"})
        assert missing.is_error and missing.content[0].text.startswith("ERR_PATH_NOT_FOUND: ")
        assert "memory_search" in missing.structured_content["suggestions"][0]
        batch = await client.call_tool("memory_write_batch", {"ops": [note(1), note(2) | {"title": " "}]})
        assert batch.is_error and batch.structured_content["summary"]["failed"] == 1
        for tool, arguments, said in (
            ("memory_write", {"title": "T"}, "memory_type"),
            ("memory_write", note(1) | {"colour": "red"}, "colour.* It takes .*memory_type"),
            ("memory_write_batch", {"ops": [note(1) | {"importance": 11}]}, "ops.0.importance"),
            ("memory_list", {"limit": 0}, "limit.*minimum of 1"),
        ):
            refusal = await client.call_tool(tool, arguments)
            assert refusal.is_error and re.search(f"^ERR_INVALID_FLAG: .*{said}", refusal.content[0].text)
        with pytest.raises(MCPError, match="memory_forget") as raised:
            await client.call_tool("memory_forget", {})
        assert raised.value.code == -32602
        assert (await call(client, "memory_status"))["counts_by_type"] == {}


async def test_outside_a_repository_the_journal_names_no_flag(root, tmp_path):
    async with connected(root, cwd=tmp_path) as client:
        answer = await client.call_tool("journal_brief", {})
    assert answer.structured_content["suggestions"] == [
        "The client must start this server inside a git repository."
    ]


async def test_start_up_waits_for_no_index(root):
    shutil.rmtree(root / ".memhtml/cache", ignore_errors=True)
    (root / ".memhtml/cache").mkdir()
    building = KernelLock(root / ".memhtml/cache/head.lock")
    assert building.try_acquire()
    async with connected(root) as client:
        assert (await client.list_tools()).tools
        building.release()
        assert (await call(client, "memory_write", **note(1)))["created"]


_NOISY = """
import atexit, os
from memhtml import Store
from memhtml._cli import main

def noisy(self, draft, write=Store.write, **options):
    print("a library prints")
    os.write(1, b"so does its C code\\n")
    return write(self, draft, **options)

Store.write = noisy
atexit.register(print, "and again at exit")
main()
"""


def test_pipelined_writes_all_land_and_nothing_else_reaches_the_stream(root, tmp_path):
    # Were git given the server's input, this one would eat the requests.
    (tmp_path / "git").write_text(
        f'#!/bin/sh\ncat > "{tmp_path}/in.$$"\nexec {shutil.which("git")} "$@" < "{tmp_path}/in.$$"\n'
    )
    (tmp_path / "git").chmod(0o755)
    writes = [line("tools/call", {"name": "memory_write", "arguments": note(n)}, n) for n in range(20)]
    done = subprocess.run(
        [sys.executable, "-c", _NOISY, "serve", "mcp", "--repo", root],
        input=HANDSHAKE + b"not json\n" + b"".join(writes),
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        timeout=120,
    )
    answers = {answer.get("id"): answer for answer in map(json.loads, done.stdout.splitlines())}
    assert done.returncode == 0 and b"a library prints" in done.stderr
    assert answers["hello"]["result"]["protocolVersion"] == "2025-06-18"
    for number in range(20):
        assert (
            f"number {number}." in (root / answers[number]["result"]["structuredContent"]["path"]).read_text()
        )
    landed = [answers[number]["result"]["structuredContent"]["commit_sha"] for number in range(20)]
    assert landed == git(root, "rev-list", "--reverse", "-20", "HEAD").split()
    assert len(git(root, "reflog", "main").splitlines()) < 12, "they land in groups"
    assert_clean(root)


def test_pipelined_changes_keep_their_order_and_writes_land_in_groups(root):
    def write(number, **more):
        return "memory_write", note(number) | {"title": f"Fact {number}"} | more

    calls = [
        *map(write, range(15)),
        ("memory_archive", {"path": "areas/inbox/fact-14.html", "reason": "done"}),
        write(15, workspace="auto"),
        *map(write, range(16, 30)),
    ]
    sent = [
        line("tools/call", {"name": name, "arguments": given}, at) for at, (name, given) in enumerate(calls)
    ]
    command = [sys.executable, "-m", "memhtml", "serve", "mcp", "--repo", root]
    done = subprocess.run(command, input=HANDSHAKE + b"".join(sent), capture_output=True, timeout=120)
    results = {answer["id"]: answer["result"] for answer in map(json.loads, done.stdout.splitlines())}
    commits = [results[at]["structuredContent"]["commit_sha"] for at in range(len(calls))]
    changes = git(root, "rev-list", "--reverse", "--invert-grep", "--grep=^memhtml(project)", "HEAD")
    assert changes.split()[1:] == commits
    moves = set(git(root, "rev-list", "--walk-reflogs", "main").split()) & set(commits)
    assert commits[-1] in moves and len(moves) <= 10
    assert_clean(root)


async def test_two_servers_and_the_command_line_share_one_store(root):
    def from_the_shell(number):
        flags = (
            "--title",
            "One title",
            "--type",
            "semantic",
            "--claim",
            f"Fact number {number}.",
            "--repo",
            root,
        )
        return cli_process("write", *flags).data

    async with connected(root) as one, connected(root) as two:
        assert (await call(two, "memory_search", query="fact"))["hits"] == []
        written = await asyncio.gather(
            *(call(client, "memory_write", **note(n)) for n, client in enumerate([one, two] * 8)),
            *(asyncio.to_thread(from_the_shell, n) for n in range(16, 20)),
        )
        paths = {result["path"] for result in written}
        assert len(paths) == 20
        assert {file["path"] for file in (await call(one, "memory_list"))["files"]} == paths
        assert {
            hit["path"] for hit in (await call(two, "memory_search", query="fact", limit=50))["hits"]
        } == paths
    assert_clean(root)


def test_the_handshake_does_not_wait_for_the_code_of_the_store():
    script = "import sys, memhtml._cli._commands.clients, memhtml._mcp.stdio; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "mcp" in loaded and not {"memhtml.store", "memhtml.journal", "memhtml.search"} & set(loaded)
