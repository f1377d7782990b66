"""Use every command and tool once, in a way that fills as many fields of its answer as possible."""

import json
import shlex
import shutil
from pathlib import Path

from tests.cli.lines import jsonl, write
from tests.mcp.wire import call, connected
from tests.support import cli, git
from tests.team_support import WORKSPACE, Person, make_origin

A, B, C, T, U = (f"areas/inbox/{name}.html" for name in ("a", "b", "c", "tasks/t", "tasks/u"))
_SEED = jsonl(
    write("A", "The port of billing is 1.", entity="untyped", importance=5, confidence=1, session_id="s"),
    write("B", "The port of billing is 2."),
    write("C", body=" ", article_html="<p><mark>C holds.</mark><b>x</b></p>"),
    write("T", type="task", status="done"),
    write("U", type="task", due="2020-01-01"),
)
_PUTS = jsonl(
    write("D", "The port of billing is 2. So."),
    write("A", "The port of billing is 1."),
    {"op": "label", "path": A, "entity": "a:b"},
)
_DURABLE = Path(__file__).parent / "durable/fixtures/format-1.db"


def _with_a_remote(folder):
    folder.mkdir()
    assert cli("init", "--repo", folder / "store").status == 0
    git(folder, "init", "-q", "--bare", "remote")
    git(folder / "store", "remote", "add", "origin", folder / "remote")
    return folder / "store"


def envelopes(folder):
    """Each command's name, with an envelope that it answered."""
    root, book = _with_a_remote(folder), f"--dir {shlex.quote(str(folder / 'journal'))}"
    state = shlex.quote(str(shutil.copy(_DURABLE, folder)))

    def ask(name, arguments="", stdin=""):
        envelope = json.loads(cli(*name.split(), *shlex.split(arguments), "--repo", root, stdin=stdin).stdout)
        assert "type" in envelope, (name, envelope)
        return name, envelope

    yield from (ask("init"), ask("quickstart"), ask("apply", "--detect-conflicts", _SEED))
    yield ask("write", "--title A --type semantic --claim 'The port of billing is 1.'")
    yield from (ask("link", f"{T} blocks {U}"), ask("link", f"{A} supports {C}"), ask("read", A), ask("list"))
    yield from (
        ask("search", "port --explain"),
        ask("reinforce", A),
        ask("state export"),
        ask("state import"),
    )
    yield from (
        ask("session start", "--id s"),
        ask("session put", "--id s", _PUTS),
        ask("session diff", "--id s"),
    )
    yield from (ask("session status", "--id s"), ask("session list"), ask("session prune", "--older-than 0s"))
    yield from (ask("session commit", "--id s -m m"), ask("session commit", "--id s -m m --drop-refused"))
    yield ask("session put", "--id s", jsonl(write("E", "The port of billing is 9.")))
    yield from (
        ask("session diff", "--id s"),
        ask("unlink", f"{T} subtask_of {U}"),
        ask("move", f"{B} areas/"),
    )
    yield from (ask("session commit", "--id s -m m --no-rebase"), ask("session rebase", "--id s"))
    yield from (ask("correct", "areas/b.html --title B --claim Other."), ask("history", B), ask("status"))
    git(root, "mv", C, "areas/c.html")
    (root / "areas/cut.html").write_text("<p>")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "by hand")
    yield from (ask("doctor"), ask("doctor", "--fix"), ask("archive", f"{A} --reason r"))
    yield from (
        ask("search", "port --entity untyped"),
        ask("index rebuild"),
        ask("index status"),
        ask("sync"),
    )
    yield ask(
        "journal put",
        f"n {book} --type plan --status s --body b --ref 'node: memory:areas/no.html' --reference m",
    )
    for line in ("ls", "get n", "verify", "brief", "promote n", "cursor", "dir", "delete n"):
        name, _, arguments = line.partition(" ")
        yield ask(f"journal {name}", f"{arguments} {book}")
    for name in ("conversations", "entries", "deliveries"):
        yield ask(f"durable {name}", state)
    yield from (ask("durable states", state), ask("durable history", f"{state} count --owner 1"))
    yield ask("durable copy", f"{state} {shlex.quote(str(folder / 'copy.db'))}")
    yield from (ask("token create", "t"), ask("token list"), ask("token revoke", "t"))
    yield from _in_a_project(folder)


def _in_a_project(folder):
    """The commands that look at a project's code, at its team, or at a product's users."""
    ana, claim = (
        Person(folder, "ana", make_origin(folder)),
        "--type semantic --claim 'The port of billing is {}.'",
    )
    old, new, notes = "projects/acme-shop/old.html", "projects/acme-shop/new.html", folder / "notes"

    def ask(name, arguments=""):
        envelope = json.loads(ana.run(*name.split(), *shlex.split(arguments)).stdout)
        assert "type" in envelope, (name, envelope)
        return name, envelope

    ask("init")
    yield ask("write", f"--title Old --workspace {WORKSPACE} {claim.format(1)} --cite app.py:1")
    yield ask("write", f"--title New --workspace {WORKSPACE} {claim.format(2)}")
    (ana.project / "app.py").write_text("RETRY_LIMIT = 5\n")
    yield from (ask("check"), ask("read", old), ask("search", "port"), ask("tidy"), ask("conflicts"))
    yield from (ask("keep", old), ask("confirm", old), ask("edit", f"{new} --append So."), ask("brief"))
    yield from (ask("update", f"{new} --importance 2"), ask("undo", "HEAD"), ask("settle", f"{new} {old}"))
    yield from (ask("log"), ask("changes"), ask("purge", new), ask("workspace list"))
    yield from (ask("export", shlex.quote(str(notes))), ask("import", shlex.quote(str(notes))))
    yield ask("restore", ask("archive", f"{new} --reason r")[1]["data"]["archivePath"])
    yield from (
        ask("team init", "--yes"),
        ask("share", f"{new} --yes"),
        ask("team status"),
        ask("team leave"),
    )
    yield from (ask("team join", "--yes"), ask("workspace rename", f"{WORKSPACE} other"))
    users = f"--repo {shlex.quote(str(folder / 'users'))}"
    ask("write", f"{users} --user u --title T {claim.format(1)}")
    yield from (ask("users", users), ask("forget", f"{users} --user u"))


async def tool_results(folder):
    """Each tool's name, with a result that it gave."""
    root = _with_a_remote(folder)
    port = {"title": "A", "memory_type": "semantic", "body": "The port of billing is 1."}
    calls = {
        "memory_write": port,
        "memory_write_batch": {
            "ops": [port | {"title": "B", "body": "The port of billing is 2."}],
            "detect_conflicts": True,
        },
        "memory_link": {"src_path": A, "rel": "supports", "dst_path": B},
        "memory_read": {"path": A},
        "memory_search": {"query": "port"},
        "memory_reinforce": {"paths": [A], "signal": "positive"},
        "memory_list": {},
        "memory_tidy": {},
        "memory_keep": {"path": A},
        "memory_check": {},
        "memory_edit": {"path": A, "append": "So."},
        "memory_settle": {"keep": A, "other": B, "keep_both": True},
        "memory_correct": {"target_path": A, "title": "C", "reason": "r", "body": "Other."},
        "memory_update": {"path": B, "importance": 2},
        "memory_archive": {"path": B, "reason": "r"},
        "memory_history": {"path": A},
        "memory_status": {},
        "memory_brief": {},
        "memory_sync": {},
        "journal_put": {"name": "n", "type": "plan", "body": "b", "refs": ["node: memory:areas/no.html"]},
        **{f"journal_{name}": {} for name in ("list", "brief", "verify")},
        **{f"journal_{name}": {"name": "n"} for name in ("get", "promote", "delete")},
    }
    async with connected(root, cwd=root) as client:
        return [(name, await call(client, name, **arguments)) for name, arguments in calls.items()]
