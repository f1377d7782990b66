"""What each release is asked about a fixture in the current folder. The answers hold only what users stored."""

import asyncio
import json
import sys
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path

import attrs
from returns.io import IOSuccess
from returns.maybe import Maybe

from memhtml import Store, session
from memhtml.access import load_usage
from memhtml.durable import ROOT_CONVERSATION
from memhtml.journal import open_journal
from tests.compatibility import agents
from tests.support import ok

WORKSPACES = ("billing", "склад", "倉庫", "C++")
KILLS = ("checkout", "update-ref", "swap")
SESSION_KILLS = ("pending", "swap")

_RECORD = """html content_hash title memory_type status claim body_text created_at updated_at event_at confidence
    importance tags entities aliases links facets author session_id prompt_id turn_uuid valid_from valid_until
    archived_at superseded_by task_status due_at"""


class Letters:
    """An embedder that needs no model."""

    name, floor = "letter-counts-1", 0.99

    async def embed(self, texts, *, is_query):
        return IOSuccess([[1 + text.lower().count(letter) for letter in "adelopsty"] for text in texts])


def as_json(value):
    def plain(value):
        if isinstance(value, Maybe):
            return value.value_or(None)
        if attrs.has(type(value)):
            public = (field.name for field in attrs.fields(type(value)) if not field.name.startswith("_"))
            return {name: getattr(value, name) for name in public}
        return dict(value) if isinstance(value, Mapping) else repr(value)

    return json.loads(json.dumps(value, default=plain))


def pick(value, names):
    return {name: getattr(value, name) for name in names.split()}


async def contents(root):
    """Each record of a store by its path, with its counts and its history."""
    store, found = Store(root), {}
    for record in ok(await store.head()).records():
        # Release 1.0 could put a later commit's event first.
        events = sorted(
            ok(await store.history(record.path)), key=lambda event: (event.commit_sha, event.path)
        )
        found[record.path] = {
            "record": pick(record, _RECORD),
            "usage": ok(await load_usage(store.root, record)),
            "history": [pick(event, "kind path from_path claim commit_sha at reason") for event in events],
        }
    return found


async def records():
    store, workspaces = Store("store"), {}
    for name in WORKSPACES:
        # What release 1.0 wrote to `C++` is in the workspace `c`, until the changelog's step is taken.
        listed = ok(await store.list(workspace=name)).records or ok(await store.list(workspace="c")).records
        workspaces[name] = next(record.path for record in listed if f"Shelf {name} " in record.claim)
    return {
        "store": await contents("store"),
        "laptop": sorted(record.path for record in ok(await Store("laptop").head()).records()),
        "workspaces": workspaces,
        "resolved": ok(await store.resolve("areas/inbox/limit.html")).path,
    }


async def reviewed():
    store = Store("store")
    return {
        "store": await contents("store"),
        "texts": {record.path: record.text for record in ok(await store.head()).records()},
        "conflicts": [(pair.newer.path, pair.older.path) for pair in ok(await store.conflicts())],
        "log": [
            pick(change, "commit_sha at author device session_id subject reason")
            | {"events": [pick(event, "kind path claim other_path rel") for event in change.events]}
            for change in ok(await store.log(limit=100)).changes
        ],
        "last_sync": ok(await store.status()).last_sync,
    }


async def models():
    return {"store": await contents("store")}


async def purged():
    return {"store": await contents("store"), "laptop": await contents("laptop")}


purging = pulling = purged
clients = mending = models


async def killed():
    return {place: await contents(place) for place in KILLS}


async def sessions():
    logs = {}
    for root in ("store", *SESSION_KILLS):
        log = ok(await session.resume_session(Path(root).absolute(), "monday"))
        logs[root] = pick(log, "id ref base_sha ops pending")
    return {"store": await contents("store"), "logs": logs}


async def journal():
    entries = ok(await ok(await open_journal(Path("проект").absolute())).list())
    return {"store": await contents("store"), "entries": entries}


def _values(notes):
    """By ``repr``, which shows the types, a time's zone and the order of keys."""
    notes = notes.unwrap() if isinstance(notes, Maybe) else notes
    values = attrs.asdict(notes, recurse=False)
    # The repr of an OrderedDict depends on the version of Python.
    values["ranks"] = isinstance(notes.ranks, OrderedDict), list(notes.ranks.items())
    return {name: repr(value) for name, value in values.items()}


async def outbox_of(opened):
    return [pick(delivery, "id status path") for delivery in ok(await opened.deliveries())]


async def state(location):
    async with ok(await agents.open_state(location)) as opened:

        async def value(ref):
            return _values(ok(await opened.snapshot(ref)))

        chats, turns = ok(await opened.conversations()), ok(await opened.entries(ROOT_CONVERSATION))
        notes = agents.NOTES.of(ROOT_CONVERSATION)
        return {
            "store": await contents("store"),
            "conversations": chats,
            "entries": [ok(await opened.entries(chat.id)) for chat in chats],
            "notes": [await value(agents.NOTES.of(chat.id)) for chat in chats],
            "past": [_values(ok(await opened.snapshot_as_of(notes, turn.id))) for turn in turns],
            "shared": [
                (key, await value(agents.SHARED.of(key))) for key in ok(await opened.keys(agents.SHARED))
            ],
            "tasks": ok(await opened.tasks()),
            "steps": [await value(agents.STEPS.of(task.id)) for task in ok(await opened.tasks(ended=False))],
            "outbox": await outbox_of(opened),
        }


async def frameworks(location):
    from memhtml.integrations.langgraph import MemhtmlSaver
    from memhtml.integrations.openai_agents import MemhtmlSession

    async with MemhtmlSaver.open(location) as saver, MemhtmlSession.open("user-7", location) as chat:
        threads = {
            name: [
                {
                    "checkpoint": step.config["configurable"]["checkpoint_id"],
                    "messages": [
                        (said.id, said.type, said.content) for said in step.values.get("messages", ())
                    ],
                    "next": step.next,
                    "asks": [question.value for question in step.interrupts],
                }
                async for step in agents.graph_on(saver).aget_state_history(thread)
            ]
            for name, thread in agents.THREADS.items()
        }
        items, outbox = await chat.get_items(), await outbox_of(saver.state)
    return {"store": await contents("store"), "threads": threads, "items": items, "outbox": outbox}


def print_answers(functions):
    answers = as_json(asyncio.run(functions[sys.argv[1]](*sys.argv[2:])))
    print(json.dumps(answers, ensure_ascii=False, indent=1))


if __name__ == "__main__":
    print_answers(globals())
