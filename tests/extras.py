"""Use one extra's feature where no extra is installed: ``python -m tests.extras EXTRA``, as ``nox -s extras`` does.

The feature must fail and give a command. That command is run as it stands, and the feature must then work.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from datetime import timedelta
from http.cookiejar import CookieJar
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from memhtml import Store
from memhtml.durable import StateStore
from memhtml.effect import run, unwrap
from memhtml.record import Draft

MEMHTML = [sys.executable, "-m", "memhtml"]


def embed(store):
    unwrap(run(store.index.embed(rerank=True)))
    assert {"vector", "reranker"} <= set(unwrap(run(store.search("an automobile"))).arms)


def langgraph(store):
    from memhtml.integrations.langgraph import MemhtmlSaver, memory_tools  # noqa: I001
    from langgraph.graph import START, MessagesState, StateGraph

    builder = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("ai", "Hello.")]})
    with MemhtmlSaver.open(store.root.with_name("agent.db")) as saver:
        graph = builder.add_edge(START, "reply").compile(checkpointer=saver)
        state = graph.invoke({"messages": ["Hi."]}, {"configurable": {"thread_id": "1"}})
    assert len(state["messages"]) == 2 and memory_tools(store)


def mcp(store):
    client = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    }
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client})
    line = [*MEMHTML, "serve", "mcp", "--dense", "--repo", store.root]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print(request, file=server.stdin, flush=True)
        answer = server.stdout.readline()
        assert "serverInfo" in answer, answer


def anthropic(store):
    from memhtml.integrations.anthropic import MemoryTool

    tool = MemoryTool(store)
    tool.call({"command": "create", "path": "/memories/car.md", "file_text": "It is red."})
    assert "It is red." in tool.call({"command": "view", "path": "/memories/car.md"})


def openai_agents(store):
    from memhtml.integrations.openai_agents import MemhtmlSession, memory_tools

    async def items():
        async with MemhtmlSession.open("1", store.root.with_name("agent.db")) as session:
            await session.add_items([{"role": "user", "content": "Hello."}])
            return await session.get_items()

    assert len(run(items())) == 1 and memory_tools(store)


def postgres(store):
    async def commit(url, **options):
        async with unwrap(await StateStore.connect(url, **options)) as state:
            return unwrap(await state.commit(lambda tx: tx.create_conversation()))

    try:
        from tests.durable.postgres import running_server
    except ImportError:  # the server's helper needs the extra too, so ask for a socket that is not there
        run(commit(f"postgresql:///none?host={store.root}", wait=timedelta(0)))
    with running_server() as server:
        assert run(commit(server.url)).id


def purge(store):
    assert unwrap(run(store.purge("areas/car.html"))).paths == ("areas/car.html",)


def testing(store):
    from memhtml.testing import drafts

    strategy = drafts()
    from hypothesis import find

    assert isinstance(find(strategy, bool), Draft)


def web(store):
    line = [*MEMHTML, "serve", "web", "--dense", "--repo", store.root]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            answer = json.loads(server.stdout.readline())
            assert "data" in answer, "\n".join(answer["suggestions"])
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
            assert b"The car is red." in browser.open(answer["data"]["url"]).read()
        finally:
            server.terminate()


def _use(extra):
    os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        store = Store("memory")
        unwrap(run(store.init()))
        unwrap(run(store.write(Draft(title="Car", body="The car is red.", path="areas/car.html"))))
        globals()[extra.replace("-", "_")](store)


def _follow_the_advice(extra):
    use = [sys.executable, "-m", "tests.extras", extra, "--use"]
    refused = subprocess.run(use, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    advice = re.search(rf"Install the {extra} extra with `([^`]+)`", refused.stdout)
    assert refused.returncode and advice, refused.stdout
    print(advice[0], flush=True)
    subprocess.run(f"{advice[1]} --quiet", shell=True, check=True)
    subprocess.run(use, check=True)


if __name__ == "__main__":
    (_use if "--use" in sys.argv else _follow_the_advice)(sys.argv[1])
