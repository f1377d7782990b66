"""An agent with a scripted model. Run as a program, it has one turn, in which it writes a memory."""

import asyncio
import sys

from agents import Agent, RunConfig, Runner
from agents.testing import ScriptedModel, assistant_message, function_call

from memhtml import Store
from memhtml.integrations.openai_agents import MemhtmlSession, memory_tools
from tests.integrations.kit import located


async def turn(path, root, said, tool, arguments):
    """Returns what the model was last given."""
    model = ScriptedModel([[function_call(tool, arguments, call_id=said)], [assistant_message("Done.")]])
    agent = Agent(name="Assistant", model=model, tools=memory_tools(Store(root)))
    async with MemhtmlSession.open("chat", **located(path)) as session:
        await Runner.run(agent, said, session=session, run_config=RunConfig(tracing_disabled=True))
    return model.calls[-1].input


if __name__ == "__main__":
    fact = {"title": "Deploy day", "memory_type": "semantic", "body": "We deploy on Friday."}

    asyncio.run(turn(sys.argv[2], sys.argv[1], "Note it.", "memory_write", fact))
