"""What a release is made to store. Each function fills the current folder, in a process of its own."""

import asyncio
import os
import subprocess
import sys
from datetime import date
from pathlib import Path
from unittest import mock

from memhtml import Store, __version__, session
from memhtml.durable import ROOT_CONVERSATION
from memhtml.journal import EntryRef, JournalEntry, open_journal
from memhtml.record import Draft, render_record
from memhtml.testing import Injector, Kill
from tests.compatibility import agents
from tests.compatibility.reading import KILLS, SESSION_KILLS, WORKSPACES, Letters
from tests.support import cli_process, git, ok

NOTES = {
    "shop/CLAUDE.md": "# Rules\n\n- Run the tests before you push.\n\nNever:\n\n- push to main\n",
    "vault/.obsidian/app.json": "{}",
    "vault/Kiln.md": "---\ntags: [pottery]\naliases: [Oven]\n---\nThe kiln stands in the yard. See [[Glaze]].\n",
    "vault/Glaze.md": "Glaze is mixed on Mondays.\n",
    "vault/Same glaze.md": "---\ntags: [weekly]\n---\nGlaze is mixed on Mondays.\n",
}


def drafts():
    for name in WORKSPACES:
        yield Draft(title="Stock", body=f"Shelf {name} holds the stock.", workspace=name)
    yield Draft(title="Лимит", body="Лимит повторов равен трём.", workspace="склад", tags=["Лимиты"])
    yield Draft(title="Visit", body="Dr. Ito came.\n\nRun:\n    make <all> & more\n\n```sh\n  ls\n```")
    yield Draft(
        title="Markup", article_html="<p><mark>Kilns fire.</mark></p><dl><dt>cone</dt><dd>6</dd></dl>"
    )
    yield Draft(
        title="Pay", body="Pay the bill.", memory_type="task", task_status="todo", due_at="2099-01-01"
    )
    yield Draft(
        title="Outage",
        body="Billing was down. It took an hour.",
        memory_type="episodic",
        tags=["Ops", "money"],
        entities=["system:billing"],
        importance=8,
        confidence=0.5,
        author="on-call",
        session_id="run-1",
        prompt_id="prompt-1",
        turn_uuid="turn-1",
    )


async def new_store(name="store", **options):
    store = Store(name, **options)
    ok(await store.init())
    return store


async def write_fact(store, title, body, **fields):
    return ok(await store.write(Draft(title=title, body=body, **fields))).path


async def with_a_laptop(store):
    """Gives the store a remote, and gives back a second clone."""
    git(".", "init", "--bare", "--initial-branch=main", "remote.git")
    git(store.root, "remote", "add", "origin", "../remote.git")
    ok(await store.sync())
    git(".", "clone", "remote.git", "laptop")
    git("laptop", "remote", "set-url", "origin", "../remote.git")
    return Store("laptop")


def until_killed(function, *arguments):
    module = function.__globals__["__spec__"].name
    done = subprocess.run([sys.executable, "-m", module, function.__name__, *arguments])
    assert done.returncode == 137


def _die_before(command):
    """Ends this process when it is about to start that command of git's."""
    sys.addaudithook(
        lambda event, details: (
            os._exit(137) if event == "subprocess.Popen" and command in details[1] else None
        )
    )


def die_before_the_branch_moves():
    """Ends this process when git is about to move the branch, or when memhtml itself has the branch's lock."""

    def die_with_the_lock(event, details):
        if event == "os.rename" and str(details[0]).endswith("main.lock"):
            os._exit(137)

    _die_before("update-ref")
    sys.addaudithook(die_with_the_lock)


async def records():
    store = await new_store(embedder=Letters())
    paths = [ok(await store.write(draft)).path for draft in drafts()]
    ok(await store.apply([Draft(title="Port", body=f"The port of billing is {port}.") for port in (80, 443)]))
    ok(await store.apply([Draft(title="Port", body="The port of billing is 8.")], consolidate="last-wins"))
    limit = await write_fact(store, "Limit", "The retry limit is 3.")
    fax = await write_fact(store, "Fax", "Orders come by fax.", workspace="倉庫")
    for rel in ("caused_by", "relates_to"):
        ok(await store.link(paths[-1], rel, limit))
    ok(await store.unlink(paths[-1], "relates_to", limit))
    moved = ok(await store.move(limit, "projects/billing/")).to
    ok(await store.correct(moved, Draft(title="Raised", body="The retry limit is 5."), reason="outage"))
    ok(await store.archive(fax, reason="no fax"))
    ok(await store.reinforce(paths[:2], "positive"))

    laptop = await with_a_laptop(store)
    ok(await laptop.read(paths[0]))
    await write_fact(laptop, "Merged", "The laptop wrote this and shared it.")
    ok(await laptop.sync())
    await write_fact(store, "Meanwhile", "The desk wrote this meanwhile.")
    ok(await store.sync())

    # None of this is shared yet, and the counts are in no commit.
    await write_fact(laptop, "Unshared", "The laptop has kept this to itself.")
    ok(await store.reinforce(paths[2], "negative"))
    ok(await store.read(paths[3]))
    ok(await store.index.embed())


async def reviewed():
    from memhtml.store import acting_as

    store = await new_store()
    with acting_as("release-bot"):
        for workspace in ("one", "two"):
            await write_fact(store, "Copy", "Both projects deploy on Tuesdays.", workspace=workspace)
    await write_fact(store, "Chosen", "It was slow.\n\n\n- So we measured.", claim="Imports are lazy.")
    await write_fact(
        store, "Freeze", "Releases stop in winter.", valid_from="2020-01-01", valid_until="2099-01-01"
    )
    pay = await write_fact(store, "Pay", "Pay the bill.", memory_type="task", session_id="run-2")
    ok(await store.update(pay, task_status="doing", due_at="2099-02-02", tags=["money"], importance=9))
    ok(await store.restore(ok(await store.archive(pay, reason="too soon")).to))
    old, new = [await write_fact(store, "Port", f"The port of billing is {port}.") for port in (80, 443)]
    ok(await store.settle(new, old, reason="it moved to TLS"))
    for peak in (1240, 1280):
        await write_fact(store, "Peak", f"The limit of kiln two is {peak} C.")
    mistake = ok(await store.correct(new, Draft(title="Port", body="The port of billing is 21.")))
    ok(await store.undo(mistake.commit_sha, reason="a mistake"))

    for name, text in NOTES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    ok(await store.import_files("shop/CLAUDE.md", workspace="shop"))
    ok(await store.import_files("vault"))
    Path("shop/CLAUDE.md").write_text(NOTES["shop/CLAUDE.md"].replace("the tests", "all the tests"))
    ok(await store.import_files("shop/CLAUDE.md", workspace="shop"))
    ok(await store.export_files("export"))
    await with_a_laptop(store)
    await store.sync(remote="nowhere")  # so that the note of the last sync has a success and a failure


async def models():
    store = await new_store()
    await write_fact(store, "Car", "My automobile needs repairs.")
    ok(await store.index.embed())
    if __version__ != "1.0.0":  # which had no reranker
        ok(await store.index.embed(rerank=True))


async def _leak():
    store = await new_store()
    note = await write_fact(store, "Note", "Deploys need a password.")
    secret = await write_fact(store, "Password", "The deploy password is hunter2.")
    ok(await store.link(note, "supports", secret))
    ok(await store.read(secret))
    await write_fact(await with_a_laptop(store), "Unshared", "The laptop has kept this to itself.")
    return store, secret


async def purged():
    store, secret = await _leak()
    ok(await store.purge(secret, push=True))


async def purging():
    _, secret = await _leak()
    until_killed(_purge, secret)


async def _purge(path):
    _die_before("repack")
    await Store("store").purge(path, push=True)


async def killed():
    for place in KILLS:
        await write_fact(await new_store(place), "Limit", "The retry limit is 3.")
        until_killed(_correct, place)


def _killing(root, phase):
    return Injector(Path(root).absolute(), Kill(after=phase))


async def _correct(place):
    if place == "update-ref":
        die_before_the_branch_moves()
    store = Store(place, plumbing=None if place == "update-ref" else _killing(place, place))
    await store.correct("areas/inbox/limit.html", Draft(title="Raised", body="It is 5 now."))


async def mending():
    """A power cut has emptied the index and a record, and the repair is killed."""
    path = await write_fact(await new_store(), "Limit", "The retry limit is 3.")
    for name in (".git/index", path):
        Path("store", name).write_bytes(b"")
    until_killed(_mend)
    note = "mending" if __version__.startswith("1.") else "recovery.json"
    assert path in Path("store/.memhtml/run", note).read_text() and not Path("store", path).read_bytes()


async def _mend():
    _die_before("checkout-index")
    await Store("store").doctor(fix=True)


async def pulling():
    store = await new_store()
    laptop = await with_a_laptop(store)
    ok(
        await laptop.apply(
            [Draft(title=f"Bin {number}", body=f"Bin {number} is full.") for number in range(5)]
        )
    )
    ok(await laptop.sync())
    until_killed(_pull)
    assert list(Path("store/.memhtml/run").glob("pull-*"))


async def _pull():
    """The parts are made small, so that the fixture need not hold thousands of records."""
    with mock.patch("memhtml.sync._pull.PART_SIZE", 2):
        await Store("store", plumbing=_killing("store", "swap")).sync()


def _put(name, text):
    return session.Put(f"areas/inbox/{name}.html", render_record(Draft(title=name, body=text)).unwrap().html)


async def _log(store, name, ops):
    ok(
        await session.append_ops(
            ok(await session.start_session(store.root, name, ok(await store.head()))), ops
        )
    )


async def sessions():
    store = await new_store()
    kiln, glaze, clay, wheel = [
        await write_fact(store, name, f"Mind the {name}.", entities=["room:old"])
        for name in ("kiln", "glaze", "clay", "wheel")
    ]
    ok(await store.link(kiln, "supports", glaze))
    await _log(store, "mixed", [session.Label(glaze, "room:wet"), _put("twin", "The twin came late.")])
    await write_fact(store, "First twin", "The twin came late.")
    assert ok(await session.land_session(store.root, "mixed", "label", drop_refused=True)).dropped
    head = ok(await store.head())
    ops = [
        _put("new", "Печь горит."),
        session.Link(kiln, "relates_to", "/areas/inbox/new.html"),
        session.Unlink(kiln, "supports", f"/{glaze}"),
        session.Label(kiln, "room:new"),
        session.Unlabel(kiln, "room:old"),
        session.Move(clay, "projects/studio/clay.html", head.get(clay).html),
        session.Archive(wheel, f"archive/{date.today().year}/{wheel}", head.get(wheel).html),
    ]
    await _log(store, "monday", ops)
    for place in SESSION_KILLS:
        await _log(await new_store(place), "monday", [_put("once", "This lands once.")])
        until_killed(_land, place)


async def _land(place):
    await session.land_session(Path(place).absolute(), "monday", "land it", plumbing=_killing(place, place))


async def journal():
    git(".", "init", "проект")
    book, refs = ok(await open_journal(Path("проект").absolute())), [EntryRef("command", "make: профиль")]
    for entry in (
        JournalEntry(
            name="speed", type="plan", status="no", refs=refs, body="Ask Dr. Ito.\n\n  Then --- go."
        ),
        JournalEntry(name="lazy", type="decision", refs=refs, references=["speed"], body="Разбор ленивый."),
        JournalEntry(name="not-dns", type="elimination", refs=refs, body="Not DNS.", excerpt="a: 2\n  b: 4"),
        JournalEntry(name="where", type="pointer", refs=refs),
    ):
        ok(await book.update(entry, allow_missing=True))
    store = await new_store()
    # The second round adds the links to entries that came later in the first.
    for entry in 2 * list(ok(await book.list())):
        ok(await book.promote(entry.name, store=store))


def _start_work(tx):
    running, ended = (tx.create_task(ROOT_CONVERSATION, "job", [number]).unwrap().id for number in (1, 2))
    agents.add(tx, agents.STEPS.of(running), "step")
    tx.set_task(ended, status="terminal", outcome="completed", result={"sum": 3})
    agents.add(tx, agents.SHARED.of("ключ"), "shared")
    agents.add(tx, agents.SHARED.of("gone"), "retired")
    tx.remember(Draft(title="Delivered", body="This one was delivered."))


def _queue(tx):
    tx.retire(agents.SHARED.of("gone"))
    for draft in drafts():
        tx.remember(draft)


async def state(location):
    """Ends as a crash would, so that SQLite has the last commits only in its write-ahead log."""
    store, opened = await new_store(), ok(await agents.open_state(location))
    for text in ("one", "два\0", "three"):
        ok(await opened.commit(lambda tx, text=text: agents.take_turn(tx, text)))
    second = ok(await opened.entries(ROOT_CONVERSATION))[1]
    ok(await opened.commit(lambda tx: tx.fork(ROOT_CONVERSATION, at=second.id)))
    ok(await opened.commit(_start_work))
    ok(await opened.deliver(store))
    ok(await opened.commit(_queue))
    os._exit(0)


async def frameworks(location):
    from langgraph.types import Command

    from memhtml.integrations.langgraph import MemhtmlSaver
    from memhtml.integrations.openai_agents import MemhtmlSession

    async with MemhtmlSaver.open(location, store=await new_store()) as saver:
        for said in ("We deploy on Tuesdays.", "Ana orders the glaze."):
            for step in ({"messages": [said]}, Command(resume="yes")):
                await agents.graph_on(saver).ainvoke(step, agents.THREADS["finished"])
    async with MemhtmlSaver.open(location) as saver:
        await agents.graph_on(saver).ainvoke({"messages": ["Печь горит."]}, agents.THREADS["ждёт"])
    async with MemhtmlSession.open("user-7", location) as chat:
        await chat.add_items([{"role": "user", "content": text} for text in ("Hello.", "Привет.", "Oops.")])
        await chat.pop_item()
        await chat.add_items([{"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"}])


async def clients():
    Path("home/.codex").mkdir(parents=True)
    Path("home/.codex/config.toml").write_text('# Mine.\nmodel = "large"\n')
    for client, *flags in (("claude", "--sync"), ("codex",), ("gemini",)):
        assert cli_process("setup", client, "--repo", Path("store").absolute(), *flags).status == 0
    await write_fact(Store("store"), "Tabs", "The user prefers tabs.", memory_type="user_preference")


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))
