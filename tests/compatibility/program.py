"""A program written against release 1.0: ``python program.py VERSION FUNCTION [ARGUMENT ...]`` prints JSON."""

import asyncio
import enum
import json
import os
import sys
from collections import OrderedDict, deque
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
from returns.maybe import Maybe

import memhtml
from memhtml import Store, durable, session
from memhtml.access import load_usage
from memhtml.durable import ROOT_CONVERSATION, StateStore
from memhtml.effect import split
from memhtml.journal import EntryRef, JournalEntry, open_journal
from memhtml.record import Draft, render_record

WORKSPACES = ("billing", "склад", "倉庫", "C++")


async def do(operation):
    return split(await operation).alt(sys.exit).unwrap()


def plain(value):
    """JSON for what the ``json`` module does not know, with every public field of a result."""
    if isinstance(value, Maybe):
        return value.value_or(None)
    if attrs.has(type(value)):
        return {it.name: getattr(value, it.name) for it in attrs.fields(type(value)) if it.name[0] != "_"}
    return dict(value) if isinstance(value, Mapping) else repr(value)


# The store


def drafts():
    yield from (Draft(title="Stock", body=f"Shelf {it} holds the stock.", workspace=it) for it in WORKSPACES)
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
        session_id="run-1",
    )


async def make_store(root):
    store = Store(root)
    await do(store.init())
    paths = [(await do(store.write(draft))).path for draft in drafts()]
    await do(store.apply([Draft(title="Port", body=f"The port of billing is {it}.") for it in (80, 443)]))
    await do(store.apply([Draft(title="Port", body="The port of billing is 8.")], consolidate="last-wins"))
    limit = (await do(store.write(Draft(title="Limit", body="The retry limit is 3.")))).path
    gone = (await do(store.write(Draft(title="Fax", body="Orders come by fax.", workspace="倉庫")))).path
    for rel in ("caused_by", "relates_to"):
        await do(store.link(paths[-1], rel, limit))
    await do(store.unlink(paths[-1], "relates_to", limit))
    moved = await do(store.move(limit, "projects/billing/"))
    await do(store.correct(moved.to, Draft(title="Raised", body="The retry limit is 5."), reason="outage"))
    await do(store.archive(gone, reason="no fax"))
    await do(store.reinforce(paths[:2], "positive"))
    await do(store.export_state())
    # These counts are in no commit.
    await do(store.reinforce(paths[2], "negative"))
    await do(store.read(paths[3]))
    await do(store.search("stock"))
    return paths


async def show_store(root):
    store, shown = Store(root), {}
    for record in (await do(store.head())).records():
        usage, history = await do(load_usage(store.root, record)), await do(store.history(record.path))
        # Release 1.0 could put a later commit's event first.
        events = sorted(history, key=lambda it: (it.commit_sha, it.kind, it.path))
        shown[record.path] = {"record": record, "usage": usage, "history": events}
    return shown


async def write_drafts_again(root):
    return [await do(Store(root).write(draft)) for draft in drafts()]


async def write_many(root, name, count):
    """Starts when it reads a line. Every fourth write is then corrected, and another goes through a session."""
    store, claims = Store(root), []
    print(file=sys.stderr, flush=True)
    input()
    for number in range(int(count)):
        draft = Draft(title="Note", body=f"{name} wrote note {number}.")
        if number % 4 == 1:
            log = await do(session.start_session(store.root, f"{name}-{number}", await do(store.head())))
            put = session.Put(f"areas/inbox/{log.id}.html", render_record(draft).unwrap().html)
            await do(session.append_ops(log, [put]))
            assert (await do(session.land_session(store.root, log.id, "note"))).outcome.kind == "committed"
        else:
            path = (await do(store.write(draft))).path
        if number % 4 == 3:
            draft = Draft(title="Mended", body=f"{name} mended note {number}.")
            await do(store.correct(path, draft))
        claims.append(draft.body)
    return claims


# A session


async def open_session(root):
    """Leaves a log with each of the seven ops."""
    store = Store(root)
    await do(store.init())
    for name in ("kiln", "glaze", "clay", "wheel"):
        await do(store.write(Draft(title=name, body=f"Mind the {name}.", entities=["room:old"])))
    kiln, glaze, clay, wheel = (f"areas/inbox/{it}.html" for it in ("kiln", "glaze", "clay", "wheel"))
    await do(store.link(kiln, "supports", glaze))
    head = await do(store.head())
    ops = [
        session.Put(
            "areas/inbox/new.html", render_record(Draft(title="Печь", body="Печь горит.")).unwrap().html
        ),
        session.Link(kiln, "relates_to", "/areas/inbox/new.html"),
        session.Unlink(kiln, "supports", f"/{glaze}"),
        session.Label(kiln, "room:new"),
        session.Unlabel(kiln, "room:old"),
        session.Move(clay, "projects/studio/clay.html", head.get(clay).html),
        session.Archive(wheel, f"archive/{date.today().year}/{wheel}", head.get(wheel).html),
    ]
    await do(session.append_ops(await do(session.start_session(store.root, "monday", head)), ops))


async def show_session(root):
    return await do(session.resume_session(Path(root), "monday"))


# The journal


async def make_journal(repository, root):
    journal, refs = await do(open_journal(Path(repository))), [EntryRef("command", "make: профиль")]
    for entry in (
        JournalEntry(
            name="speed", type="plan", status="no", refs=refs, body="Ask Dr. Ito.\n\n  Then --- go."
        ),
        JournalEntry(name="lazy", type="decision", refs=refs, references=["speed"], body="Разбор ленивый."),
        JournalEntry(name="not-dns", type="elimination", refs=refs, body="Not DNS.", excerpt="a: 2\n  b: 4"),
        JournalEntry(name="where", type="pointer", refs=refs),
    ):
        await do(journal.update(entry, allow_missing=True))
    await do(Store(root).init())
    await promote_all(repository, root)
    # The second round adds the links to entries that came later in the first.
    return await promote_all(repository, root)


async def promote_all(repository, root):
    journal = await do(open_journal(Path(repository)))
    return [await do(journal.promote(it.name, store=Store(root))) for it in await do(journal.list())]


async def show_journal(repository):
    journal = await do(open_journal(Path(repository)))
    return {"found": await do(journal.inspect()), "brief": await do(journal.brief())}


# Durable state


class Mood(enum.Enum):
    CALM = "calm"


@attrs.frozen
class Notes:
    items: tuple[str, ...] = ()
    mood: Mood = Mood.CALM
    at: datetime = datetime(2026, 7, 1, 12, tzinfo=ZoneInfo("Europe/Oslo"))
    day: date = date(2026, 7, 1)
    price: Decimal = Decimal("1.10")
    id: UUID = attrs.field(default=UUID(int=7))
    path: Path = Path("a/б")
    raw: bytes = b"\0\xff"
    seen: frozenset[int] = frozenset({1, 2})
    recent: deque[int] = attrs.Factory(lambda: deque([1, 2]))
    ranks: OrderedDict[str, float] = attrs.Factory(lambda: OrderedDict(b=0.5, a=2.0))


KEPT = {"version": 1, "schema": Notes}
NOTES = durable.conversation("notes", **KEPT, initial=Notes, history="rewindable", fork="as_of")
SHARED = durable.session_family("shared", **KEPT, initial=lambda _: Notes())
STEPS = durable.task("steps", **KEPT, initial=Notes)


def add(tx, ref, item):
    tx.update(ref, lambda old: attrs.evolve(old, items=(*old.items, item)))


def take_turn(tx, text):
    tx.append(ROOT_CONVERSATION, "user", {"text": text})
    add(tx, NOTES.of(ROOT_CONVERSATION), text)


def start_work(tx):
    running, ended = (tx.create_task(ROOT_CONVERSATION, "job", [it]).unwrap().id for it in (1, 2))
    add(tx, STEPS.of(running), "step")
    tx.set_task(ended, status="terminal", outcome="completed", result={"sum": 3})
    add(tx, SHARED.of("ключ"), "shared")
    add(tx, SHARED.of("gone"), "retired")
    tx.remember(Draft(title="Delivered", body="This one was delivered."))


def queue(tx):
    tx.retire(SHARED.of("gone"))
    tx.remember(Draft(title="Queued", body="This one waited.", workspace="склад", tags=["late"]))


async def make_state(file, root):
    """Ends as a crash would, so the last commits are only in the write-ahead log."""
    await do(Store(root).init())
    state = await do(StateStore.open(file))
    for text in ("one", "два\0", "three"):
        await do(state.commit(lambda tx, text=text: take_turn(tx, text)))
    second = (await do(state.entries(ROOT_CONVERSATION)))[1]
    await do(state.commit(lambda tx: tx.fork(ROOT_CONVERSATION, at=second.id)))
    await do(state.commit(start_work))
    await do(state.deliver(Store(root)))
    await do(state.commit(queue))
    print(json.dumps(await contents(state), default=plain), flush=True)
    os._exit(0)


async def contents(state):
    conversations, entries = await do(state.conversations()), await do(state.entries(ROOT_CONVERSATION))
    return {
        "conversations": conversations,
        "entries": [await do(state.entries(it.id)) for it in conversations],
        "notes": [await do(state.snapshot(NOTES.of(it.id))) for it in conversations],
        "past": [await do(state.snapshot_as_of(NOTES.of(ROOT_CONVERSATION), it.id)) for it in entries],
        "shared": {key: await do(state.snapshot(SHARED.of(key))) for key in await do(state.keys(SHARED))},
        "tasks": await do(state.tasks()),
        "steps": [await do(state.snapshot(STEPS.of(it.id))) for it in await do(state.tasks(ended=False))],
        "deliveries": await do(state.deliveries()),
    }


async def show_state(file):
    async with await do(StateStore.open(file)) as state:
        return await contents(state)


async def go_on(file, root):
    async with await do(StateStore.open(file)) as state:
        await do(state.commit(lambda tx: take_turn(tx, "four")))
        return {"delivered": await do(state.deliver(Store(root))), "state": await contents(state)}


if __name__ == "__main__":
    version, function, *arguments = sys.argv[1:]
    assert memhtml.__version__ == version, memhtml.__file__
    print(json.dumps(asyncio.run(globals()[function](*arguments)), default=plain))
