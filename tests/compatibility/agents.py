"""The programs whose data is in the fixtures of durable state: typed values, and a graph of LangGraph's."""

import enum
from collections import OrderedDict, deque
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs

from memhtml import durable
from memhtml.durable import ROOT_CONVERSATION, StateStore
from memhtml.record import Draft

THREADS = {name: {"configurable": {"thread_id": name}} for name in ("finished", "ждёт")}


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
    recent: deque[int] = attrs.Factory(lambda: deque([1, 2], maxlen=5))
    ranks: OrderedDict[str, float] = attrs.Factory(lambda: OrderedDict(b=0.5, a=2.0))


NOTES = durable.conversation(
    "notes", version=1, schema=Notes, initial=Notes, history="rewindable", fork="as_of"
)
SHARED = durable.session_family("shared", version=1, schema=Notes, initial=lambda _: Notes())
STEPS = durable.task("steps", version=1, schema=Notes, initial=Notes)


def open_state(location):
    return StateStore.connect(location) if "://" in str(location) else StateStore.open(location)


def add(tx, ref, item):
    tx.update(ref, lambda old: attrs.evolve(old, items=(*old.items, item)))


def take_turn(tx, text):
    tx.append(ROOT_CONVERSATION, "user", {"text": text})
    add(tx, NOTES.of(ROOT_CONVERSATION), text)


def graph_on(saver, *, at_once=False):
    """Each turn queues the user's message as a memory, and then waits in a subgraph to be approved.

    With ``at_once`` it does both in one step.
    """
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import interrupt

    from memhtml.integrations.langgraph import MemoryState, remember

    class State(MessagesState, MemoryState):
        pass

    def note(state):
        said = state["messages"][-1].content
        return {"messages": [("ai", "Noted.")], **remember(Draft(title=said, body=said, tags=["chat"]))}

    def approve(state):
        return {"messages": [("ai", f"You said {interrupt('Approve?')}.")]}

    review = StateGraph(State).add_node(approve).add_edge(START, "approve").compile()
    graph = StateGraph(State).add_node(note).add_node("review", review)
    graph.add_edge(START, "note").add_edge(START if at_once else "note", "review")
    return graph.compile(checkpointer=saver)
