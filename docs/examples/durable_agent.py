"""An agent that is killed in the middle of a commit, and resumes where its last whole commit left it.

Each step adds to the transcript, shortens the plan and queues a memory, in one commit. The model is a stand-in.
"""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import attrs

from memhtml import Store, durable
from memhtml.durable import ROOT_CONVERSATION, StateStore, Tx
from memhtml.effect import Do
from memhtml.failures import TaggedFailure
from memhtml.record import Draft

FINDINGS = {
    "read the logs": "Imports time out after 30 seconds.",
    "profile the import": "The importer spends its time parsing dates.",
    "try a cache": "Caching parsed dates makes imports four times quicker.",
}


@attrs.frozen
class Plan:
    todo: tuple[str, ...] = tuple(FINDINGS)


PLAN = durable.conversation(
    "example.plan", version=1, schema=Plan, initial=Plan, history="rewindable", fork="as_of"
).of(ROOT_CONVERSATION)


def record_step(step: str, finding: str, dies: bool, tx: Tx) -> None:
    tx.append(ROOT_CONVERSATION, "assistant", {"step": step, "text": finding})
    tx.remember(Draft(title=step.capitalize(), body=finding))
    if dies:
        os.kill(os.getpid(), signal.SIGKILL)
    tx.update(PLAN, lambda plan: Plan(plan.todo[1:]))


async def agent(folder: Path, dies_at: str) -> None:
    with Do[TaggedFailure]() as fx:
        memory = Store(folder / "memory")
        await fx(memory.init())
        async with await fx(StateStore.open(folder / "agent.db")) as state:
            plan = await fx(state.commit(lambda tx: tx.get(PLAN)))
            print(f"started with {len(plan.todo)} steps to do")
            for step in plan.todo:
                finding = FINDINGS[step]  # Slow work, such as a model call, belongs outside the commit.
                await fx(state.commit(partial(record_step, step, finding, step == dies_at)))
                print(f"  did: {step}")

            await fx(state.deliver(memory))
            steps = [entry.data["step"] for entry in await fx(state.entries(ROOT_CONVERSATION))]
            memories = [delivery.path for delivery in await fx(state.deliveries(status="delivered"))]
            assert steps == list(FINDINGS) and len(memories) == len(steps)
            print("each step is in the transcript once, and in memory once:", *memories, sep="\n  ")
            return
    sys.exit(str(fx.failure))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-u", __file__, folder]
        first = subprocess.run([*command, "profile the import"])
        assert first.returncode == -signal.SIGKILL
        print("killed", flush=True)
        subprocess.run([*command, "never"], check=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        asyncio.run(agent(Path(sys.argv[1]), sys.argv[2]))
    else:
        main()
