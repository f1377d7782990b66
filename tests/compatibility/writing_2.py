"""What release 2.0 was the first to store. As in ``writing.py``, each function fills the current folder."""

import asyncio
import json
import sys
from pathlib import Path
from unittest import mock

from memhtml import Store, session
from memhtml.record import Draft, render_record
from memhtml.store import Stores
from tests.compatibility import agents
from tests.compatibility.archives import MEMBERS, TEAM_REMOTE
from tests.compatibility.reading_2 import ANN, BOB, CHATS, CY, EDITORS, ITEMS, member, thread_of
from tests.compatibility.writing import (
    die_before_the_branch_moves,
    new_store,
    until_killed,
    with_a_laptop,
    write_fact,
)
from tests.mcp.http.serving import new_token
from tests.support import cli, git, ok

CODE = {
    "src/retry.py": "def retry(call):\n    for attempt in range(3):\n        call(timeout=30)\n",
    "src/price.js": "export function price(net) {\n  const rate = 'standard';\n  return tax(net, rate);\n}\n",
    "src/limit.py": "def limit(user):\n    quota = user.plan.quota\n    return min(quota, 100)\n",
    "src/fax.py": "def send_fax(number):\n    modem.dial(number)\n",
    "Makefile": "all:\n\tpytest\n",
    "logo.png": "\0PNG",
}


def _keep_for_the_test(value):
    """Saves what a user would hold outside the store, such as a cursor or a token."""
    Path("held.json").write_text(json.dumps(value))


def new_project(folder, origin):
    """A repository with a commit of its own. Its origin is only a name, and is never contacted."""
    git(".", "init", "--initial-branch=main", folder)
    git(folder, "remote", "add", "origin", origin)
    git(folder, "commit", "--allow-empty", f"--message=Begin {folder}")
    return folder


async def identified():
    store = await new_store()
    await write_fact(store, "Rule", "Never push to main.", pinned=True, aliases=["Main rule"])
    await write_fact(store, "Doubt", "I distrust the cache.", private=True)
    ok(await store.keep(await write_fact(store, "Freeze", "Merges are frozen.", expires="2020-01-01")))
    await write_fact(store, "Sale", "The sale is on.", expires="2020-02-02")
    limit = await write_fact(store, "Limit", "The retry limit is 3.")
    limit = ok(await store.correct(limit, Draft(title="Raised", body="The retry limit is 5."))).path
    ok(await store.edit(limit, append="It was raised after the outage.", reason="say why"))
    ok(await store.move(limit, "projects/billing/"))
    ports = [await write_fact(store, "Port", f"The port of billing is {port}.") for port in (80, 443)]
    ok(await store.settle(*ports, keep_both=True))

    # A session writes no id, so its record gains one when it is changed.
    html = render_record(Draft(title="Older", body="This had no id.")).unwrap().html
    log = ok(await session.start_session(store.root, "older", ok(await store.head())))
    ok(await session.append_ops(log, [session.Put("projects/untitled/older.html", html)]))
    ok(await session.land_session(store.root, "older", "write without an id"))
    ok(await store.edit("projects/untitled/older.html", "had no id", "has gained an id"))

    # The sync folds two copies of a fact into one, and keeps both wordings of a task.
    task = await write_fact(store, "Pay", "Pay the bill.\n\nDo it on Monday.", memory_type="task")
    laptop = await with_a_laptop(store)
    for clone, day in ((laptop, "Tuesday"), (store, "Friday")):
        await write_fact(clone, f"Twin of {day}", "Both clones wrote this.")
        ok(await clone.edit(task, "Monday", day))
        ok(await clone.sync())

    start = ok(await store.changes(after="now")).cursor
    ok(
        await store.apply(
            [Draft(title=f"Bin {number}", body=f"Bin {number} is full.") for number in range(3)]
        )
    )
    _keep_for_the_test({"between": start, "within": ok(await store.changes(after=start, limit=1)).cursor})
    ok(await store.export_files("export"))


async def cited():
    new_project("shop", "git@example.com:acme/shop.git")
    Path("shop/src").mkdir()
    for name, text in CODE.items():
        Path("shop", name).write_text(text)
    git("shop", "add", ".")
    git("shop", "commit", "--message=Open the shop")
    store = await new_store(project="shop")
    workspace = ok(await store.workspace_for("shop", remember="always")).name
    for title, body, cites in (
        ("Retries", "A call is tried three times.", ["src/retry.py:1-3", "logo.png"]),
        ("Prices", "Prices have the standard tax.", ["src/price.js:1-4"]),
        ("Quota", "No user gets more than 100.", ["src/limit.py:1-3"]),
        ("Fax", "Orders leave by fax.", ["src/fax.py"]),
        ("Tests", "The `Makefile` runs the tests.", []),
    ):
        await write_fact(store, title, body, workspace=workspace, cites=cites)
    git("shop", "switch", "--create", "experiment")
    Path("shop/src/cache.py").write_text("def cached(call):\n    return functools.cache(call)\n")
    git("shop", "add", ".")
    git("shop", "commit", "--message=Try a cache")
    await write_fact(store, "Cache", "Calls are cached.", workspace=workspace, cites=["src/cache.py:1-2"])
    git("shop", "switch", "main")
    ok(await store.rename_workspace(workspace, "storefront"))

    Path("shop/src/price.js").write_text("// Prices.\n" + CODE["src/price.js"].replace("'", '"'))
    Path("shop/src/limit.py").write_text(CODE["src/limit.py"].replace("100", "200"))
    Path("shop/src/fax.py").unlink()
    git("shop", "commit", "--all", "--message=Modernise")
    ok(await store.check())

    # The register also notes a second clone, and a template's clone that has become a project of its own.
    ok(await store.workspace_for(new_project("second", "https://example.com/acme/shop"), remember="always"))
    ok(await store.workspace_for(new_project("blog", "git@example.com:acme/template.git"), remember="always"))
    git("blog", "remote", "set-url", "origin", "git@example.com:acme/blog.git")
    ok(await store.workspace_for("blog", remember="always"))


async def crowded():
    """The limits are made small, so that the fixture need not hold a thousand records."""
    store = await new_store()
    with mock.patch.multiple("memhtml._core.planning.folders", LARGE=2, FULL=2):
        bins = [
            await write_fact(store, f"Bin {number}", f"Bin {number} is full.", workspace="depot")
            for number in range(5)
        ]
        ok(await store.archive(bins[2]))
    assert bins[-1] == "projects/depot/_1/01/bin-4.html"


async def bare():
    ok(await (store := Store("store")).init(bare=True))
    await write_fact(store, "Note", "Deploys need a password.")
    secret = await write_fact(store, "Password", "The deploy password is hunter2.")
    git(".", "clone", "store", "laptop")
    git("laptop", "remote", "set-url", "origin", "../store")
    await write_fact(Store("laptop"), "Pushed", "The laptop pushed this.")
    ok(await Store("laptop").sync())
    _keep_for_the_test({"cursor": ok(await store.changes()).cursor})
    ok(await store.purge(secret))
    ok(await store.reinforce(await write_fact(store, "After", "This came after the purge."), "positive"))
    until_killed(_move_the_branch)
    assert Path("store/refs/heads/main.lock").samefile("store/.memhtml/run/next-tip")


async def _move_the_branch():
    die_before_the_branch_moves()
    await write_fact(Store("store"), "Unacknowledged", "This never landed.")


async def served():
    store = await new_store()
    for workspace in ("shop", "payroll"):
        await write_fact(store, "Plan", f"The {workspace} has a plan.", workspace=workspace)
    flags = {
        "всё": [],
        "reader": ["--read-only", "--workspace", "shop", "--expires", "2099-01-01T00:00:00Z"],
        "revoked": [],
    }
    _keep_for_the_test({name: new_token("store", name, *given) for name, given in flags.items()})
    assert cli("token", "revoke", "revoked", "--repo", "store").status == 0


async def _start_a_team(**terms):
    """Gives Ana's clone. git finds the host by a setting, so that no commit holds a path of the machine."""
    git(".", "config", "--global", f"url.{Path('host').absolute()}/.insteadOf", "file:///host/")
    git(".", "init", "--bare", "--initial-branch=main", "host/acme/shop.git")
    git(".", "clone", TEAM_REMOTE, "ana-shop")
    started = ok(await member("ana").init_team(remote=TEAM_REMOTE, workspace="acme/shop", **terms))
    git("ana-shop", "add", ".memhtml.toml")
    git("ana-shop", "commit", "--message=Name the team's memory")
    git("ana-shop", "push", "origin", "HEAD:main")
    return started.team.store


async def team():
    ana, ben = map(member, MEMBERS)
    anas = await _start_a_team()
    await write_fact(anas, "Tests", "Tests run with pytest.", workspace="acme/shop")
    await write_fact(ana, "Doubt", "I distrust the cache.", workspace="acme/shop", private=True)
    cited = {"workspace": "acme/shop", "cites": [".memhtml.toml:2-3"]}
    ok(await ana.share(await write_fact(ana, "Branch", "Our memory has its own branch.", **cited)))
    ok(await anas.sync())

    git(".", "clone", TEAM_REMOTE, "ben-shop")
    bens = ok(await ben.join_team(ok(await ben.team()))).team.store
    await write_fact(bens, "Unsent", "Ben has not sent this yet.", workspace="acme/shop")


async def proposing():
    ana, ben = map(member, MEMBERS)
    anas = await _start_a_team(propose=True)
    ok(await ana.share(await write_fact(ana, "Tests", "Tests run with pytest.", workspace="acme/shop")))
    ok(await anas.sync())
    await write_fact(ana, "Release", "We release on Tuesdays.", workspace="acme/shop")
    await write_fact(ana, "Doubt", "I distrust the cache.", workspace="acme/shop", private=True)

    git(".", "clone", TEAM_REMOTE, "ben-shop")
    ok(await ben.join_team(ok(await ben.team())))
    await write_fact(ben, "Review", "Two people review a migration.", workspace="acme/shop")


async def doubted():
    """git takes back two writes, one of them in a commit, and each time memhtml writes again."""
    store = await new_store()
    Path("store/draft.txt").write_text("With no stash, a removal would be taken as meant.")
    git("store", "stash", "--include-untracked")
    git("store", "rm", await write_fact(store, "Committed", "Its removal was committed."))
    git("store", "commit", "--message=Remove a record")
    git("store", "rm", await write_fact(store, "Staged", "Its removal is staged."))
    await write_fact(store, "Last", "This one stayed.")
    assert len(json.loads(Path("store/.memhtml/run/recovery.json").read_text())["doubts"]) == 2


async def users(location):
    """Each user has talked, and has a memory in the queue. Bob's store was forgotten after his was queued."""
    from memhtml.integrations.langgraph import MemhtmlSaver

    stores = Stores("users")
    async with MemhtmlSaver.open(location, store=stores) as saver:
        for user in (ANN, BOB, CY):
            await agents.graph_on(saver).ainvoke({"messages": [f"I am {user} here."]}, thread_of(user))
    _keep_for_the_test({user: new_token("users", "app", "--user", user) for user in (ANN, BOB)})
    async with ok(await agents.open_state(location)) as state:
        for user in (ANN, BOB, CY):
            draft = Draft(title="Queued", body=f"This waited for {user} to come.")
            ok(await state.commit(lambda tx, draft=draft, user=user: tx.remember(draft, user_id=user)))
    assert ok(await stores.forget(BOB))


async def chats(location):
    from memhtml.integrations.openai_agents import MemhtmlSession

    for name, user in CHATS.items():
        async with MemhtmlSession.open(name, location, user_id=user) as chat:
            await chat.add_items([{"role": "user", "content": f"I am {user} here."}])


async def values():
    from memhtml.integrations.anthropic import AsyncMemoryTool
    from memhtml.integrations.langgraph import MemhtmlStore

    store = await new_store()
    items, tool = MemhtmlStore(store), AsyncMemoryTool(store)
    for namespace, key, value, options in ITEMS:
        await items.aput(namespace, key, {"text": "An earlier value."})
        await items.aput(namespace, key, value, **options)
    await items.aput(("tastes",), "deleted", {"text": "Gone."})
    await items.adelete(("tastes",), "deleted")
    for command in (
        {"command": "create", "path": "/memories/draft.md", "file_text": "Likes pizza.\r\n\t```\n␍ \0\n"},
        {"command": "str_replace", "path": "/memories/draft.md", "old_str": "pizza", "new_str": "soup"},
        {"command": "rename", "old_path": "/memories/draft.md", "new_path": "/memories/люди/ann 100%.md"},
        {"command": "create", "path": "/memories/empty", "file_text": ""},
    ):
        await tool.call(command)


async def summarised(location):
    """A summary is made due sooner, so that the thread can be short. A node's memory waits for the rest of its step."""
    from langgraph.types import Command

    from memhtml.integrations.langgraph import MemhtmlSaver

    async with MemhtmlSaver.open(location, store=await new_store()) as saver:
        with mock.patch("memhtml.integrations.langgraph._thread._SUMMARY_ENTRIES", 8):
            for said in ("We deploy on Tuesdays.", "Ana orders the glaze."):
                for step in ({"messages": [said]}, Command(resume="yes")):
                    await agents.graph_on(saver).ainvoke(step, agents.THREADS["finished"])
        waiting = agents.graph_on(saver, at_once=True)
        await waiting.ainvoke({"messages": ["Печь горит."]}, agents.THREADS["ждёт"])
    for kind in ("langgraph.summary", "langgraph.memory"):
        assert f'"{kind}"' in cli("durable", "states", location, "--kind", kind).stdout


async def editors():
    Path("home/.cursor").mkdir(parents=True)
    Path("home/.cursor/mcp.json").write_text('{"mcpServers": {"mine": {"command": "mine"}}}\n')
    for client in EDITORS:
        assert cli("setup", client, "--repo", Path("store").absolute(), "--tools", "all").status == 0
    assert cli("setup", "claude", "--url", "https://memory.example.com/mcp").status == 0
    await write_fact(Store("store"), "Tabs", "The user prefers tabs.", memory_type="user_preference")


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))
