"""Each framework's memory tools can be confined to a workspace."""

import json

import pytest

from memhtml import Store
from tests.store.facts import write
from tests.support import ok


def langgraph_tools(store):
    module = pytest.importorskip("memhtml.integrations.langgraph", exc_type=ImportError)
    return {tool.name: tool.ainvoke for tool in module.memory_tools(store, workspace="bob")}


def openai_tools(store):
    module = pytest.importorskip("memhtml.integrations.openai_agents", exc_type=ImportError)
    return {
        tool.name: lambda arguments, tool=tool: tool.on_invoke_tool(None, json.dumps(arguments))
        for tool in module.memory_tools(store, workspace="bob")
    }


@pytest.mark.parametrize("tools_of", [langgraph_tools, openai_tools])
async def test_no_argument_of_the_model_reaches_another_workspace(tmp_path, tools_of):
    ok(await (store := Store(tmp_path / "store")).init())
    theirs, tools = (
        await write(store, "Salary", "My salary is 90000 euros.", workspace="alice"),
        tools_of(store),
    )
    for named in ({}, {"workspace": "auto"}):
        liking = {"title": "Tea", "memory_type": "user_preference", "body": "I like tea.", **named}
        assert json.loads(await tools["memory_write"](liking))["path"] == "projects/bob/tea.html"
    for scope in ({}, {"workspace": "auto"}, {"all_workspaces": True}):
        found = json.loads(await tools["memory_search"]({"query": "salary tea", **scope}))
        assert [hit["path"] for hit in found["hits"]] == ["projects/bob/tea.html"]
    correction = {"target_path": theirs, "title": "Salary", "body": "It is 5 euros.", "reason": "told"}
    assert json.loads(await tools["memory_correct"](correction))["code"] == "ERR_PATH_NOT_FOUND"
