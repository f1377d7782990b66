"""A graph with parallel branches, a subgraph and an interrupt. Run as a program, it is killed in the subgraph."""

import operator
import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from memhtml.integrations.langgraph import MemhtmlSaver, MemoryState, remember
from memhtml.record import Draft
from tests.integrations.kit import located

THREAD = {"configurable": {"thread_id": "release"}}


class State(MemoryState):
    done: Annotated[set[str], operator.or_]


def build(saver, diary, before_signing=lambda: None):
    """Each node adds its name to the file ``diary``, and queues a memory."""

    def node(name, first=lambda: None):
        def run(state):
            first()
            with diary.open("a") as file:
                print(name, file=file)
            return {"done": {name}, **remember(Draft(title=name, body=f"The step {name} has run."))}

        return name, run

    package = StateGraph(State).add_sequence([node("compile"), node("sign", before_signing)])
    graph = StateGraph(State).add_node("package", package.add_edge(START, "compile").compile())
    graph.add_node(*node("plan")).add_node(*node("test")).add_node(*node("ship", lambda: interrupt("Ship?")))
    graph.add_edge(START, "plan").add_edge("plan", "package").add_edge("plan", "test")
    return graph.add_edge(["package", "test"], "ship").compile(checkpointer=saver)


if __name__ == "__main__":
    with MemhtmlSaver.open(**located(sys.argv[1])) as saver:

        def die():
            while not any(channel == "done" for _, channel, _ in saver.get_tuple(THREAD).pending_writes):
                time.sleep(0.01)  # for the other branch to finish
            os.kill(os.getpid(), signal.SIGKILL)

        build(saver, Path(sys.argv[2]), die).invoke({"done": set()}, THREAD, durability="sync")
