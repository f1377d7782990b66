"""What each release is asked about a fixture of ``writing_2.py``, in the current folder."""

import json
import math
from pathlib import Path
from unittest import mock

from memhtml import Store
from memhtml.store import Stores
from tests.compatibility import agents
from tests.compatibility.archives import MEMBERS
from tests.compatibility.reading import contents, outbox_of, pick, print_answers
from tests.support import cli, ok

ANN, BOB, CY = "ann@example.com", "bob", "../Сай"
CHATS = {"first": ANN, "second": CY, "of nobody": None}
EDITORS = {
    "opencode": (".config/opencode/opencode.json", ".config/opencode/plugins/memhtml.js"),
    "cursor": (".cursor/mcp.json", ".cursor/hooks.json"),
    "vscode": (".config/Code/User/mcp.json", ".copilot/hooks/memhtml.json"),
}
ITEMS = (
    (("tastes", "ann"), "food", {"text": "Ann likes pizza.", "aside": "cello"}, {"index": ["text"]}),
    (("tastes", "ann"), "music", {"text": "Ann plays the cello."}, {"ttl": 60 * 24 * 365 * 70}),
    (
        ("tastes", "a/b <c> 100%"),
        " ключ\n",
        {"odd": ["\0\r\ud800␀", 2**70, float("inf"), None]},
        {"index": False},
    ),
)

_NEWER_FIELDS = (
    "id replaces former_ids pinned private cites evidence kept needs_revision key value_options text"
)


def held():
    """What the user kept outside the store, such as a cursor or a token."""
    return json.loads(Path("held.json").read_text())


def member(name):
    return Store(name, project=f"{name}-shop")


def thread_of(user):
    return {"configurable": {"thread_id": f"chat {(ANN, BOB, CY).index(user)}", "user_id": user}}


async def whole(root):
    """`contents`, with the fields that release 2.0 added."""
    found = await contents(root)
    for record in ok(await Store(root).head()).records():
        found[record.path]["record"] |= pick(record, _NEWER_FIELDS)
    return found


async def _events_after(store, cursor):
    page = ok(await store.changes(after=cursor))
    events = [pick(event, "kind id path other_id") for change in page.changes for event in change.events]
    return {"events": events, "purged": page.purged}


async def identified():
    store = Store("store")
    items = ok(await store.tidy(kinds=("conflict", "reworded", "expired"))).items
    return {
        "store": await whole("store"),
        "tidy": [(item.kind, [record.title for record in item.records]) for item in items],
        "changes": {name: await _events_after(store, cursor) for name, cursor in held().items()},
    }


async def cited():
    store = Store("store", project="shop")
    return {
        "store": await whole("store"),
        "workspace": ok(await store.workspace_for("shop")).name,
        "workspaces": [pick(found, "name folder active projects") for found in ok(await store.workspaces())],
        "citations": {
            record.title: [
                pick(cite, "cite state now unmerged watched commit branch") for cite in record.cites
            ]
            for record in ok(await store.check(all=True)).records
        },
    }


async def crowded():
    return {"store": await whole("store")}


editors = crowded


async def bare():
    return {"store": await whole("store"), "changes": await _events_after(Store("store"), held()["cursor"])}


async def served():
    return {"store": await whole("store"), "tokens": cli("token", "list", "--repo", "store").data["tokens"]}


async def team():
    found = {}
    for name in MEMBERS:
        status = ok(await member(name).team_status())
        found[name] = {
            "terms": pick(status.team, "remote branch workspace write"),
            "status": pick(status, "changed records unsent proposed"),
            "personal": await whole(name),
            "team": await whole(status.team.store.root),
        }
    return found


proposing = team


async def dropped_from(root):
    """What ``doctor`` names as taken back by git, however long ago that was."""
    with mock.patch("memhtml._core.landing.recovery.doubts._KEPT_SECONDS", math.inf):
        return ok(await Store(root).doctor()).dropped


async def doubted():
    return {"store": await whole("store"), "dropped": [write.paths for write in await dropped_from("store")]}


async def _latest(graph, config):
    state = await graph.aget_state(config)
    return {
        "messages": [(said.id, said.type, said.content) for said in state.values["messages"]],
        "asks": [question.value for question in state.interrupts],
    }


async def users(location):
    from memhtml.integrations.langgraph import MemhtmlSaver

    stores = Stores("users")
    async with MemhtmlSaver.open(location, user="user_id") as saver:
        threads = {user: await _latest(agents.graph_on(saver), thread_of(user)) for user in (ANN, BOB, CY)}
        outbox = await outbox_of(saver.state)
    return {
        "records": {
            user: [pick(record, "id path html") for record in ok(await stores.of(user).list()).records]
            for user in ok(await stores.ids())
        },
        "threads": threads,
        "outbox": outbox,
    }


async def chats(location):
    from memhtml.integrations.openai_agents import MemhtmlSession

    items = {}
    for name, user in CHATS.items():
        async with MemhtmlSession.open(name, location, user_id=user) as chat:
            items[name] = await chat.get_items()
    return items


async def values():
    def everything(kept):
        # By ``ascii``, since a value may hold what strict JSON and UTF-8 cannot.
        fields = "key value created_at updated_at ranked_by ttl expires_at"
        return [ascii(pick(kept.get(key), fields)) for key in sorted(kept.keys())]

    return {"store": await whole("store"), "values": ok(await Store("store").read_values(everything))}


async def summarised(location):
    from memhtml.integrations.langgraph import MemhtmlSaver

    async with MemhtmlSaver.open(location) as saver:
        graph = agents.graph_on(saver)
        # The latest state is asked for first, since it comes from the summary only until the history has been read.
        latest = await _latest(graph, agents.THREADS["finished"])
        history = graph.aget_state_history(agents.THREADS["finished"])
        checkpoints = [step.config["configurable"]["checkpoint_id"] async for step in history]
    return {"store": await whole("store"), "latest": latest, "checkpoints": checkpoints}


if __name__ == "__main__":
    print_answers(globals())
