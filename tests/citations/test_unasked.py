"""Staleness reaches an agent that did not ask for it."""

import json

import pytest

from memhtml._api.tools.registry import TOOLS, call
from memhtml._citations import checking
from tests.citations.projects import CITE, RETRY, remember
from tests.support import cli, ok

REMARK = f"{CITE} changed, see src/retry.py:7-12"


@pytest.fixture
async def facts(store, project):
    """A stale fact that would come first, and one that holds."""
    sound = await remember(
        store, "README.md", body="A shop has a timeout for each call it makes.", workspace="shop"
    )
    stale = await remember(store, CITE, body="The timeout is 30.", workspace="shop", importance=9)
    assert [hit.path for hit in ok(await store.search("timeout")).hits] == [stale, sound]
    project.commit({"src/retry.py": f"\n{RETRY}".replace("30", "45")})
    return sound, stale


async def test_a_stale_hit_is_marked_and_ranks_below_one_that_holds(store, facts):
    expected = list(zip(facts, ("holds", "changed"), strict=True))
    assert [(hit.path, hit.check.state) for hit in ok(await store.search("timeout")).hits] == expected
    answers = [cli("search", "timeout", "--repo", store.root, *flags).data for flags in ((), ("--compact",))]
    for data in (*answers, (await call(TOOLS["memory_search"], store, {"query": "timeout"})).data):
        assert [(hit["path"], hit["state"]) for hit in data["hits"]] == expected
        assert [(hit.get("stale"), hit.get("remark")) for hit in data["hits"]] == [
            (None, None),
            (True, REMARK),
        ]


async def test_a_terminal_shows_the_place_to_look(store, facts):
    for arguments in (("search", "timeout"), ("read", facts[1]), ("check",)):
        assert REMARK in cli(*arguments, "--repo", store.root, terminal=True).stdout


async def test_the_hook_checks_the_project_that_it_is_told_of(store, project, facts, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    brief = cli("brief", "--hook", "--repo", store.root, stdin=json.dumps({"cwd": str(project.top)})).stdout
    assert brief.index(facts[0]) < brief.index(facts[1]) < brief.index(f"[STALE: {REMARK}]")


async def test_an_agent_cites_checks_and_confirms(store, project):
    async def use(name, **arguments):
        result = await call(TOOLS[name], store, arguments)
        assert not result.problem
        return result.data

    path = (await use("memory_write", title="T", memory_type="semantic", body="It is 30.", cites=[CITE]))[
        "path"
    ]
    project.write({"src/retry.py": f"\n{RETRY}".replace("30", "45")})
    assert (await use("memory_read", path=path))["remark"] == REMARK
    [record] = (await use("memory_check"))["records"]
    assert (record["path"], record["state"], record["cites"][0]["now"]) == (
        path,
        "changed",
        "src/retry.py:7-12",
    )
    await use("memory_confirm", path=path)
    assert (await use("memory_check"))["records"] == []
    done = await use(
        "memory_correct", target_path=path, title="T", body="It is 45.", reason="r", cites=["README.md"]
    )
    assert (await use("memory_read", path=done["path"]))["cites"] == ["src/retry.py:7-12", "README.md"]


async def test_a_search_that_runs_out_of_time_claims_nothing(store, project, monkeypatch):
    await remember(store, CITE)
    project.commit({"src/retry.py": None, "lib/calls.py": RETRY})
    monkeypatch.setattr(checking, "_PATIENCE_SECONDS", -1)
    assert ok(await store.search("call")).hits[0].check.state == "unknown"
    assert ok(await store.check(all=True)).records[0].state == "holds"
