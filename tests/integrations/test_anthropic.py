import asyncio
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
from anthropic import Anthropic, AsyncAnthropic
from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

from memhtml import Store
from memhtml.effect import run
from memhtml.integrations.anthropic import AsyncMemoryTool, MemoryTool
from memhtml.store import Stores
from tests.integrations.model import scripted_model
from tests.integrations.stores import commits, made
from tests.store.values import everything
from tests.support import ok

NAMES = ["a", "A", "a.md", "é 1.txt", ".hidden", "<p>%20"]
PIECES = ["one", "two", " ", "\n", "\n", "\r\n", "\t", "<p>", "```", "\0", "é", "␀", "x" * 700]
ASKED = {"model": "scripted", "max_tokens": 100, "messages": [{"role": "user", "content": "Go."}]}


@pytest.fixture
def store(tmp_path):
    return made("bare", tmp_path / "store")


def commands(seed, count):
    chance, known = random.Random(seed), ["/memories/a.md"]

    def new_path():
        folder = chance.choice(known).rpartition("/")[0] if chance.random() < 0.5 else "/memories"
        known.append("/".join([folder, *chance.choices(NAMES, k=chance.choice([1, 1, 2]))]))
        return known[-1]

    def path():
        found = chance.choice(known[-6:])
        return chance.choice([found] * 6 + [found.rpartition("/")[0], f"{found}/", "/memories/../a", "/etc"])

    def text(most=6):
        return "".join(chance.choices(PIECES, k=chance.randrange(most)))

    makers = {
        "create": lambda: {"path": new_path(), "file_text": text()},
        "view": lambda: {"path": path(), "view_range": chance.choice([None, None, [2, -1], [0, 2], [3, 1]])},
        "str_replace": lambda: {"path": path(), "old_str": chance.choice(PIECES[:-1]), "new_str": text(3)},
        "insert": lambda: {"path": path(), "insert_line": chance.randrange(-1, 3), "insert_text": text(3)},
        "delete": lambda: {"path": path()},
        "rename": lambda: {"old_path": path(), "new_path": new_path()},
    }
    for name in chance.choices(list(makers), [4, 3, 4, 3, 1, 2], k=count):
        yield {"command": name, **makers[name]()}
    yield {"command": "view", "path": "/memories"}


def comparable(text):
    """An answer without the sizes of folders, which the file system decides, or the wording of its errors."""
    is_alike = not text.startswith(("memory: ", "The path", "The folder"))
    return re.sub(r"(?m)(^\S+(?=\t.*/$)|(?<=hidden items:\n)\S+)", "", text) if is_alike else "refused"


def answer(tool, command):
    try:
        return False, comparable(tool.call(command))
    except ToolError as error:
        return True, comparable(str(error))


def on_disk(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {path.relative_to(root).parts: path.read_bytes().decode() for path in files}


def in_store(store):
    return {key: text for key, text in run(everything(store)).items() if key[-1]}


@pytest.mark.parametrize(
    ("seed", "kind"),
    [
        (0, "checkout"),
        (1, "user"),
        *(pytest.param(seed, "bare", marks=pytest.mark.long) for seed in range(2, 6)),
    ],
)
def test_it_answers_as_the_sdks_own_file_backend_does(tmp_path, seed, kind):
    store = made(kind, tmp_path / "store")
    ours, theirs = MemoryTool(store), BetaLocalFilesystemMemoryTool(tmp_path / "files")
    for command in commands(seed, 70):
        before, files = commits(store), on_disk(tmp_path / "files")
        is_error, text = answer(ours, command)
        assert (is_error, text) == answer(theirs, command), command
        least = files != on_disk(tmp_path / "files")
        assert least <= commits(store) - before <= (not is_error and command["command"] != "view")
    assert in_store(store) == on_disk(tmp_path / "files") != {}
    before = commits(store)
    assert ours.clear_all_memory() == theirs.clear_all_memory()
    assert run(everything(store)) == {} and commits(store) == before + 1


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_runner_gives_the_model_what_the_file_backend_would(store, tmp_path, is_async):
    script = [("memory", command) for command in commands(7, 20)]

    def results_with(tool):
        async def converse(options):
            async with AsyncAnthropic(**options) as client:
                await client.beta.messages.tool_runner(tools=[tool], **ASKED).until_done()

        with scripted_model(script) as (options, results):
            if isinstance(tool, AsyncMemoryTool):
                asyncio.run(converse(options))
            else:
                with Anthropic(**options) as client:
                    client.beta.messages.tool_runner(tools=[tool], **ASKED).until_done()
        return [(result.get("is_error"), comparable(result["content"])) for result in results]

    results = results_with(AsyncMemoryTool(store) if is_async else MemoryTool(store))
    assert results == results_with(BetaLocalFilesystemMemoryTool(tmp_path / "files"))
    assert len(results) == len(script) and {is_error for is_error, _ in results} == {None, True}


def test_any_name_holds_any_text_and_a_rename_keeps_the_history(store):
    tool, name, text = MemoryTool(store), "\0\n\\.git\ud800" + "n" * 400, " \ud800\r\n\0 \n\n"
    tool.call({"command": "create", "path": "/memories/a", "file_text": text})
    tool.call({"command": "rename", "old_path": "/memories/a", "new_path": f"/memories/{name}"})
    assert in_store(store) == {("memories", name): text}
    [record] = ok(run(store.list())).records
    assert len(ok(run(store.history(record.path)))) >= 2


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ({"command": "view", "path": "/memoriesx"}, "must start with /memories"),
        ({"command": "view", "path": "/memories/a/../../memories"}, "leads outside"),
        ({"command": "view", "path": "/memories", "view_range": ["a", 2]}, "two line numbers"),
        ({"command": "view", "path": 7}, "`path` is required"),
        ({"command": "create", "path": "/memories/a"}, "`file_text` is required"),
        ({"command": "insert", "path": "/memories/a", "insert_line": "x", "insert_text": ""}, "whole number"),
        ({"command": "create", "path": "/memories/a", "file_text": "x" * 2**20}, "limit"),
        (
            {"command": "create", "path": "/memories/a", "file_text": "ghp_" + "a1B2" * 9},
            "a GitHub token. Leave",
        ),
    ],
)
def test_a_bad_command_is_a_tool_error_that_names_its_cause(store, command, cause):
    before = commits(store)
    with pytest.raises(ToolError, match=cause) as raised:
        MemoryTool(store).call(command)
    assert commits(store) == before and "a1B2" not in str(raised.value)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_tools_that_race_in_threads_and_processes_lose_nothing(store):
    def insert(number):
        command = {"command": "insert", "path": "/memories/log", "insert_line": 0, "insert_text": str(number)}
        MemoryTool(Store(store.root)).call(command)

    MemoryTool(store).call({"command": "create", "path": "/memories/log", "file_text": ""})
    if not (child := os.fork()):
        try:
            for number in range(12, 16):
                insert(number)
        finally:
            os._exit(0)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(insert, range(12)))
    os.waitpid(child, 0)
    assert sorted(map(int, in_store(store)["memories", "log"].split())) == list(range(16))


def test_only_a_new_file_makes_a_users_store(tmp_path):
    stores = Stores(tmp_path / "users")
    tool = MemoryTool(stores.of("ann"))
    assert (
        tool.call({"command": "view", "path": "/memories"}).endswith("0B\t/memories")
        and tool.clear_all_memory()
    )
    with pytest.raises(ToolError, match="does not exist"):
        tool.call({"command": "delete", "path": "/memories/a"})
    assert ok(run(stores.ids())) == ()


def test_the_async_tool_runs_on_trio(store):
    trio.run(AsyncMemoryTool(store).call, {"command": "create", "path": "/memories/a", "file_text": "x"})
    assert in_store(store) == {("memories", "a"): "x"}
