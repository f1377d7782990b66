"""What real clients send: arguments in the wrong type, and results that are too long for them."""

import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import MCPError

from memhtml._api.tools.pages import Pages, as_text
from memhtml._api.tools.registry import TOOLS, decoded
from memhtml._api.tools.setting import Setting
from memhtml._mcp.instructions import instructions
from memhtml._mcp.tools import listing
from memhtml.record import Draft
from memhtml.testing import temporary_store
from tests.mcp.wire import call, connected, note
from tests.support import assert_clean, git, ok


@pytest.fixture
def store():
    with temporary_store() as made:
        yield made


def test_the_tool_list_and_the_instructions_fit_every_client():
    listed = listing(Setting(pages=Pages(30_000))).model_dump_json(by_alias=True, exclude_none=True)
    assert len(listed.encode()) < 18_000
    text = instructions("w" * 500, team=True)
    assert len(text.encode()) < 2000
    first = text.partition("\n")[0]
    assert len(first) <= 250 and first.endswith("Never save secrets.")
    assert all(tool in first for tool in ("memory_search", "memory_write", "memory_correct"))


async def test_the_daily_tools_are_few_and_hold_all_that_the_agent_is_told_to_call(store):
    async with connected(store.root, "--tools", "daily", "--page-size", "30000", mode="legacy") as client:
        listed = await client.list_tools()
        assert len(listed.model_dump_json(by_alias=True, exclude_none=True).encode()) <= 10_000
        names = {tool.name for tool in listed.tools}
        told = " ".join([client.instructions, *(tool.description for tool in listed.tools)])
        assert set(re.findall(r"\b(?:memory|journal)_\w+", told)) <= names and "memory_list" not in names
        missing = await client.call_tool("memory_read", {"path": "areas/none.html"})
        assert set(re.findall(r"\b(?:memory|journal)_\w+", missing.content[0].text)) <= names
        with pytest.raises(MCPError, match="there is no tool"):
            await client.call_tool("journal_delete", {"name": "plan"})


async def test_everyday_slips_are_read_as_meant_and_a_misspelling_is_named(store):
    async with connected(store.root, mode="legacy") as client:
        assert "memory_search" in client.instructions
        ops = json.dumps([note(number) | {"tags": '["a","b"]', "path": ""} for number in range(7)])
        path = (await call(client, "memory_write_batch", ops=ops))["results"][0]["path"]
        found = await call(
            client,
            "memory_search",
            query="fact",
            tags='["a","b"]',
            limit="5",
            as_of="",
            wait_for_previous=True,
        )
        assert len(found["hits"]) == 5
        await call(client, "memory_update", path=path, importance="9", tags=[], title="", due_at="")
        record = ok(await store.read(path))
        assert (record.tags, record.importance, record.title) == (("a", "b"), 9, "One title")
        await call(client, "memory_update", path=path, clear="tags")
        assert ok(await store.read(path)).tags == ()
        refusal = await client.call_tool("memory_search", {"querry": "fact"})
        assert refusal.is_error and "Did you mean query?" in refusal.content[0].text


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        ({"tags": "a, b"}, "tags: .* not of type 'array'"),
        ({"tags": '["a", "b"'}, "tags: .* not of type 'array'"),
        ({"tags": '["\\ud800"]'}, "tags: .* not of type 'array'"),
        ({"importance": "7.5"}, "importance: .* not of type 'integer'"),
        ({"confidence": "NaN"}, "confidence: .* not of type 'number'"),
        ({"strict_path": "no"}, "strict_path: .* not of type 'boolean'"),
        ({"title": 1.10}, "title: .* not of type 'string'"),
        ({"sessionId": "run"}, "Did you mean session_id"),
        ({"type": "task"}, "Did you mean memory_type"),
        ({"dry_run": True}, "no argument 'dry_run'"),
    ],
)
def test_what_could_mean_two_things_is_refused(slip, said):
    assert re.search(said, decoded(TOOLS["memory_write"], note(1) | slip).failure().error)


JUNK = [
    None,
    "",
    " ",
    "null",
    [],
    {},
    [[]],
    [None],
    {"a": 1},
    True,
    -1,
    0,
    1.5,
    1e300,
    10**30,
    "\0",
    "[",
    "..",
    "é" * 300,
]


def disguised(rng, value):
    """The same value, as one client or another would send it."""
    if isinstance(value, str):
        return value
    forms = [value, json.dumps(value), f" {json.dumps(value, indent=1)} "]
    return rng.choice(forms + ([value[0]] if isinstance(value, list) and len(value) == 1 else []))


async def test_mangled_arguments_are_read_as_meant_or_refused(store):
    rng = random.Random(15)
    async with connected(store.root, "--workspace", "shop") as client:
        for number in range(25):
            meant = {
                "tags": rng.sample(["a", "b c", "7", "é"], rng.randint(1, 3)),
                "importance": rng.randint(1, 10),
                "confidence": rng.choice([0, 0.25, 1]),
            }
            sent = note(number) | {name: disguised(rng, value) for name, value in meant.items()}
            sent |= {"memory_type": rng.choice(["Error-Pattern", "ERROR_PATTERN", "error pattern"])}
            sent |= {name: rng.choice(["", None]) for name in ("path", "strict_path", "entities")}
            if misspelt := rng.choice([None, None, None, *meant]):
                sent[misspelt + misspelt[-1]] = sent.pop(misspelt)
            before, result = ok(await store.tip()), await client.call_tool("memory_write", sent)
            if misspelt:
                assert result.is_error and f"Did you mean {misspelt}?" in result.content[0].text
                assert ok(await store.tip()) == before
                continue
            record = ok(await store.head()).get(result.structured_content["path"])
            assert record.path.startswith("projects/shop/") and record.memory_type == "error_pattern"
            assert (set(record.tags), record.importance, record.confidence) == (
                set(meant["tags"]),
                meant["importance"],
                meant["confidence"],
            )


async def test_no_junk_in_any_argument_gives_a_traceback(store, tmp_path):
    rng, path = random.Random(15), ok(await store.write(Draft(title="T", claim="It holds."))).path
    sound = {"memory_type": "semantic", "ops": [note(1)], "rel": "supports", "signal": "neutral", "name": "n"}
    git(tmp_path, "init", "-q")
    async with connected(store.root, "--page-size", "2000", cwd=tmp_path) as client:
        for tool in (await client.list_tools()).tools:
            required = tool.input_schema.get("required", ())
            base = {name: sound.get(name, path) for name in required}
            for name in tool.input_schema["properties"]:
                for junk in rng.sample(JUNK, 3):
                    # An exception in the server would be raised here, as a JSON-RPC error.
                    result = await client.call_tool(tool.name, base | {name: junk})
                    text = result.content[0].text
                    assert len(text) <= 2000 and text.startswith("ERR_" if result.is_error else "{")
    assert_clean(store.root)


async def test_a_long_record_comes_in_pages_that_add_up_to_it(store):
    body = "\n\n".join(f'Paragraph {number} says "é" {"word " * 76}end.' for number in range(1000))
    path = ok(await store.write(Draft(title="Long", body=body))).path
    assert len(body) > 400_000
    async with connected(store.root, "--page-size", "30000") as client:
        pages = [await call(client, "memory_read", path=path)]
        while cursor := pages[-1].get("more_cursor"):
            assert f"memory_more with cursor {cursor}" in pages[-1]["more"]
            pages.append(await call(client, "memory_more", cursor=cursor))
        assert (await client.call_tool("memory_more", {"cursor": "old"})).is_error
    assert pages[0]["title"] == "Long" and pages[0]["text"].startswith("Paragraph 0")
    assert "".join(page["text"] for page in pages) == body
    assert len(pages) < 17 and max(len(as_text(page)) for page in pages) <= 30_000


def leaves(value, path=()):
    """The text under each path of keys, which paging must neither lose nor reorder."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else ((None, item) for item in value)
        return [leaf for key, item in items for leaf in leaves(item, (*path, key))]
    return [(path, str(value))]


def joined(values):
    texts = {}
    for path, text in (leaf for value in values for leaf in leaves(value)):
        texts[path] = texts.get(path, "") + text
    return texts


_TEXTS = st.builds(lambda text, times: text * times, st.text(max_size=5), st.sampled_from([1, 100, 1500]))
_KEYS = st.sampled_from(["files", "text", "meta", "next_cursor"])
_VALUES = st.recursive(
    _TEXTS | st.integers() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner),
    max_leaves=12,
)


@settings(max_examples=60)
@given(st.dictionaries(_KEYS, _VALUES))
def test_pages_fit_and_lose_nothing(data):
    book = Pages(2000)
    pages = [book.first(data)]
    while cursor := pages[-1].get("more_cursor"):
        pages.append(book.first(book.remainders[cursor]))
    assert all(len(as_text(page)) <= 2000 for page in pages)
    own = [{key: page[key] for key in page if not key.startswith("more")} for page in pages]
    assert joined(own) == joined([data])


def test_a_listing_gives_whole_items_and_its_own_cursor_last():
    book, files = Pages(2000), [{"path": f"{number:0200}"} for number in range(12)]
    first = book.first({"next_cursor": "z", "files": files})
    last = book.first(book.remainders[first["more_cursor"]])
    assert "next_cursor" not in first and last["next_cursor"] == "z"
    assert first["files"] + last["files"] == files
