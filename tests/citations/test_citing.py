"""How a record gets its citations, and keeps them."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from memhtml import Store
from memhtml.failures import InvalidMemory
from memhtml.record import Draft
from memhtml.store import Filter
from tests.access.machines import clone, new_remote, new_store
from tests.citations.projects import CITE, FUNCTION, RETRY, citations, places, remember
from tests.support import cli, failed, git, ok

EDITED = f"\n{RETRY}".replace("30", "45")
LATER = "src/retry.py:7-12"


async def test_a_record_has_the_commit_and_the_branch_and_none_of_the_code(store, project):
    path = await remember(store, CITE)
    [cite] = await citations(store)
    assert (cite.commit, cite.branch) == (project.git("rev-parse", "HEAD"), "main")
    html = (store.root / path).read_text()
    assert not any(word in html for word in ("TimeoutError", "attempts", "checkout", str(project.top)))


async def test_other_spellings_of_a_citation_become_the_usual_one(store, project):
    path = await remember(
        store, "./src//retry.py:6-11", f"{project.top}/src/retry.py#L6-L11", " src/retry.py:3-3"
    )
    assert ok(await store.read(path)).cites == (CITE, "src/retry.py:3")


@pytest.mark.parametrize(
    ("cite", "why"),
    [
        ("src/missing.py", "is not in the project"),
        ("src/retry.py:10-16", "ends at line 15"),
        ("src/retry.py:0", "no such lines"),
        ("src/retry.py:9-8", "no such lines"),
        ("src/retry.py:4-5", "no code"),
        ("src", "is a folder"),
        ("../secret.txt", "leads out"),
        ("link.txt", "leads out"),
        (".git/config", "belongs to git"),
    ],
)
async def test_a_citation_of_what_is_not_there_is_refused_by_name(store, project, tmp_path, cite, why):
    (tmp_path / "secret.txt").write_text("private\n")
    (project.top / "link.txt").symlink_to(tmp_path / "secret.txt")
    tip = ok(await store.tip())
    failure = failed(await store.write(Draft(title="Retries", body="Three.", cites=[CITE, cite])))
    assert isinstance(failure, InvalidMemory) and cite in str(failure) and why in str(failure)
    assert ok(await store.tip()) == tip


async def test_a_confined_caller_cannot_cite_the_folder_in_which_the_program_runs(store, project):
    draft = Draft(title="Retries", body="See `README.md`.", cites=[CITE])
    kept = ok(await store.read(ok(await store.confined_to("cy").write(draft)).path))
    assert (kept.cites, kept.evidence) == ((CITE,), ())
    ok(await Store(store.root, project=project.top).confined_to("ann").write(draft))
    assert ok(await store.confined_to("bob").check(all=True)).checked == 0


async def test_a_path_in_backticks_is_watched_only_for_being_gone(store, project):
    path = await remember(
        store, body="Run `src`, `make test` and `no/such.py` on `src/retry.py:3` in `src/`."
    )
    assert ok(await store.read(path)).cites == ()
    project.write({"src/retry.py": "LIMIT = 9\n"})
    assert sorted(await places(store)) == [("holds", "src"), ("holds", "src/retry.py")]
    project.write({"src/retry.py": None})
    assert ok(await store.check()).records[0].remark == "src/retry.py is gone"
    assert ok(await store.confirm(path)).dropped == ("src/retry.py",)
    assert ok(await store.check()).records == ()


async def test_confirm_takes_new_fingerprints_and_can_be_undone(store, project):
    path = await remember(store, CITE, "README.md")
    project.commit({})
    assert ok(await store.confirm(path)).commit_sha is None
    project.commit({"src/retry.py": EDITED, "README.md": None})
    done = ok(await store.confirm(path))
    assert (done.cites, done.dropped) == ((LATER,), ("README.md",))
    assert await places(store) == [("holds", LATER)]
    assert ok(await store.history(path))[-1].kind == "updated"
    ok(await store.undo(done.commit_sha))
    assert sorted(await places(store)) == [("changed", LATER), ("gone", None)]
    assert ok(await store.confirm(path, cites="src/retry.py:4")).cites == ("src/retry.py:4",)


async def test_what_cannot_be_checked_cannot_be_confirmed(store, tmp_path):
    assert "no citations" in str(failed(await store.confirm(await remember(store, body="No code."))))
    (tmp_path / "elsewhere").mkdir()
    elsewhere = Store(store.root, project=tmp_path / "elsewhere")
    assert "not the project" in str(failed(await elsewhere.confirm(await remember(store, CITE))))


@pytest.mark.parametrize("own", [(), ("src/retry.py:7-11",)])
async def test_a_correction_keeps_its_citations_and_is_about_the_code_as_it_is(store, project, own):
    path = await remember(store, "README.md", CITE)
    project.commit({"src/retry.py": EDITED})
    new = ok(await store.correct(path, Draft(title="Retries", body="It waits 45 seconds.", cites=own))).path
    assert ok(await store.read(new)).cites == ("README.md", *(own or [LATER]))
    assert ok(await store.check()).records == ()
    project.write({"src/retry.py": None})
    assert [record.path for record in ok(await store.check()).records] == [new]


async def test_a_fact_that_is_written_again_is_cited_again(store, project):
    draft = Draft(title="Retries", body="Three.", cites=[CITE])
    ok(await store.write(draft))
    project.commit({})
    assert ok(await store.write(draft)).commit_sha is None
    project.commit({"src/retry.py": EDITED})
    await remember(store, LATER, body="Three.")
    assert await places(store) == [("holds", LATER)]


async def test_citations_survive_export_and_import(store, project, tmp_path):
    path = await remember(store, CITE, body="It is in `README.md`.")
    project.commit({"src/retry.py": EDITED})
    ok(await store.export_files(tmp_path / "notes"))
    copy = await new_store(tmp_path / "copy")
    ok(await copy.import_files(tmp_path / "notes"))
    assert ok(await copy.read(path)).evidence == ok(await store.read(path)).evidence
    assert await places(copy) == [("changed", LATER), ("holds", "README.md")]


async def test_citations_survive_a_sync_in_which_both_sides_confirmed(store, project, tmp_path):
    path = await remember(store, CITE)
    remote = new_remote(tmp_path / "remote.git", "--initial-branch=main")
    git(store.root, "remote", "add", "origin", str(remote))
    ok(await store.sync())
    other = clone(remote, tmp_path / "other")
    assert await places(other) == [("holds", CITE)]
    for side, seconds in ((store, "45"), (other, "60")):
        project.commit({"src/retry.py": RETRY.replace("30", seconds)})
        ok(await side.confirm(path))
    for side in (store, other, store):
        ok(await side.sync())
    assert await places(store) == await places(other) == [("holds", CITE)]


@pytest.mark.skipif(
    not os.environ.get("MEMHTML_TEST_PEER"), reason="MEMHTML_TEST_PEER names no TypeScript tool"
)
async def test_the_typescript_tool_reads_a_record_with_citations(store):
    path = await remember(store, CITE, "README.md")
    command = [*shlex.split(os.environ["MEMHTML_TEST_PEER"]), "read", path]
    done = subprocess.run(
        command, env=os.environ | {"MEMHTML_ROOT": str(store.root)}, capture_output=True, check=True
    )
    assert json.loads(done.stdout)["data"]["gist"] == "A call is tried three times."


async def test_about_finds_what_is_known_of_a_file_or_a_folder(store, project, monkeypatch):
    project.write({"src/retry.pyi": FUNCTION})
    code, stub = await remember(store, CITE), await remember(store, body="Types are in `src/retry.pyi`.")
    await remember(store, body="Nothing cites this call.")
    for about, expected in (
        ("src/retry.py", [code]),
        ("./src/", [code, stub]),
        ("sr", []),
        (".", [code, stub]),
    ):
        assert [record.path for record in ok(await store.list(Filter(about=about))).records] == expected
    monkeypatch.chdir(project.top / "src")
    for about in ("retry.py", "src/retry.py", project.top / "src/retry.py"):
        hits = cli("search", "call", "--about", about, "--repo", store.root).data["hits"]
        assert [hit["path"] for hit in hits] == [code]


async def test_a_store_with_no_citations_never_imports_the_package(store):
    program = """if True:
        import sys
        from memhtml._cli._main import invoke
        invoke(["write", "--title", "T", "--type", "semantic", "--body", "Run `make`.", "--path", "areas/t.html"])
        assert not any(map(invoke, (["search", "make"], ["read", "areas/t.html"], ["brief"])))
        assert "memhtml._citations" not in sys.modules"""
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"MEMHTML_ROOT": str(store.root)}, check=True
    )
