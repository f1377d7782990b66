"""A record is never committed as plain text where git would have passed it through a clean filter."""

import asyncio

import pytest

from memhtml import Store
from memhtml._core.git import attributes
from memhtml.failures import CleanFilterApplies
from memhtml.session import append_requests, land_session
from tests.store.facts import commit_by_hand, commits, fact, write
from tests.support import assert_clean, cli, failed, git, ok

RULE = "projects/vault/** filter=crypt\n"
SECRET = fact("Plan", "We buy the mill.", workspace="vault")


def encrypt(store, step="clean"):
    git(store.root, "config", f"filter.crypt.{step}", "cat")


@pytest.mark.parametrize("place", ["top", "folder", "macro", "info", "setting", "included", "user"])
async def test_the_attribute_is_found_wherever_git_looks(store, tmp_path, monkeypatch, place):
    encrypt(store)
    (tmp_path / "git").mkdir()
    (rules := tmp_path / "git/attributes").write_text(RULE)
    (tmp_path / "more").write_text(f"[core]\n\tattributesFile = {rules}\n")
    await write(store, "Before", "It was written before.")
    {
        "top": lambda: commit_by_hand(store, {".gitattributes": RULE}),
        "folder": lambda: commit_by_hand(store, {"projects/vault/.gitattributes": "*.html filter=crypt\n"}),
        "macro": lambda: commit_by_hand(
            store, {".gitattributes": "[attr]hid filter=crypt\n**/vault/* hid\n"}
        ),
        "info": lambda: (store.root / ".git/info/attributes").write_text(RULE),
        "setting": lambda: git(store.root, "config", "core.attributesFile", str(rules)),
        "included": lambda: git(store.root, "config", "include.path", str(tmp_path / "more")),
        "user": lambda: monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path)),
    }[place]()
    before, refusal = commits(store), failed(await store.write(SECRET))
    assert isinstance(refusal, CleanFilterApplies) and commits(store) == before
    assert "'crypt' applies to projects/vault/plan.html" in str(refusal) and "plain text" in str(refusal)
    await write(store, "Elsewhere", "It is no secret.")
    assert_clean(store.root)


async def test_every_way_to_commit_is_refused_and_no_object_is_stored(store, tmp_path):
    encrypt(store)
    path = await write(store, "Open", "It is no secret.")
    commit_by_hand(store, {".gitattributes": RULE})
    (tmp_path / "note.md").write_text("We buy the mill.")
    ok(await append_requests(store.root, "run", [SECRET], start=True))
    *group, other = await asyncio.gather(store.write(SECRET), store.apply([SECRET]), store.write(fact()))
    results = [
        *group,
        await store.move(path, "projects/vault/"),
        await store.correct(path, SECRET),
        await store.deliver(SECRET, delivery_id="one"),
        await store.import_files(tmp_path / "note.md", workspace="vault"),
    ]
    assert ok(other) and {type(failed(result)) for result in results} == {CleanFilterApplies}
    assert failed(await land_session(store.root, "run", "plan")).cause is CleanFilterApplies
    ran = cli("session", "commit", "--id", "run", "-m", "plan", "--repo", store.root)
    assert "plain text" in ran.envelope["error"]
    assert "vault/plan" not in git(store.root, "log", "--all", "--name-only")


async def test_a_locked_clone_and_another_branch_refuse_but_a_smudge_alone_does_not(store):
    git(store.root, "switch", "-qc", "hidden")
    commit_by_hand(store, {".gitattributes": RULE})
    assert isinstance(failed(await store.write(SECRET)), CleanFilterApplies)
    git(store.root, "switch", "-q", "main")
    hidden = Store(store.root, ref="hidden")
    assert isinstance(failed(await hidden.write(SECRET)), CleanFilterApplies)
    encrypt(store, "smudge")
    ok(await hidden.write(SECRET))


async def test_a_store_without_filters_asks_git_nothing(store, monkeypatch):
    monkeypatch.delattr(attributes, "run_git")
    ok(await store.write(SECRET))
