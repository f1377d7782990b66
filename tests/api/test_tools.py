import copy
import pickle
import subprocess
import sys

from memhtml._api.tools.registry import TOOLS, call, decoded
from memhtml._api.tools.setting import Setting
from memhtml.failures import PathNotFound
from memhtml.testing import temporary_store


async def use(store, name, **arguments):
    return await call(TOOLS[name], store, arguments)


def test_the_tools_are_there_without_the_mcp_sdk():
    script = "import sys, memhtml._api.tools.registry; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "memhtml._api.tools.registry" in loaded and not {"mcp", "click", "jsonschema"} & set(loaded)


async def test_a_choice_matches_in_any_letter_case_and_other_text_keeps_its_own():
    with temporary_store() as store:
        op = {"title": "Semantic", "memory_type": "Semantic", "body": "The retry limit is 3."}
        assert not (await use(store, "memory_write_batch", ops=[op], consolidate="Last-Wins")).problem
        found = await use(store, "memory_search", query="retry", memory_types=["SEMANTIC"])
        assert [(hit["title"], hit["memory_type"]) for hit in found.data["hits"]] == [
            ("Semantic", "semantic")
        ]
    assert "is not one of" in decoded(TOOLS["memory_list"], {"memory_type": "Semantics"}).failure().error


async def test_advice_names_commands_in_the_library_and_tools_for_an_agent():
    (advice,) = PathNotFound(path="a.html").suggestions
    assert advice == copy.deepcopy(advice) == pickle.loads(pickle.dumps(advice))
    assert advice == "Find the path with `memhtml list` or `memhtml search`."
    with temporary_store() as store:
        missing = await use(store, "memory_read", path="areas/a.html")
        assert missing.data["suggestions"] == ["Find the path with memory_list or memory_search."]
        blank = await use(store, "memory_write_batch", ops=[{"title": "T", "memory_type": "task"}])
        assert blank.data["suggestions"] == ["Correct those ops, or write the others with continue_on_error."]


async def test_auto_in_a_call_means_the_servers_workspace():
    draft = {"title": "Port", "memory_type": "semantic", "body": "It is 80.", "workspace": "auto"}
    with temporary_store() as store:
        done = await call(TOOLS["memory_write"], store, draft, Setting(scoped=True, workspace="shop"))
    assert done.data["path"] == "projects/shop/port.html"
