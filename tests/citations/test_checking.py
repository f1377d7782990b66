"""`Store.check` on real checkouts."""

import os
import shutil
import sys

import pytest

from memhtml import Store
from memhtml._citations import memo
from memhtml._citations.finding import Finder
from memhtml.failures import InvalidQuery
from memhtml.store import Filter
from tests.citations.projects import CITE, FUNCTION, HEADER, RETRY, Project, citations, places, remember
from tests.store.facts import commit_by_hand
from tests.support import assert_clean, cli, failed, git, ok

EDITED = RETRY.replace("30", "45")
WITHOUT = RETRY.replace(FUNCTION, "")
HERE = [("holds", CITE)]


@pytest.fixture(autouse=True)
def findings_are_kept_at_once(monkeypatch):
    """So that each later check in a test also shows that an earlier finding is not reused wrongly."""
    monkeypatch.setattr(memo, "_UNSETTLED_NS", 0)


async def test_a_citation_follows_its_code_and_no_check_commits(store, project):
    await remember(store, CITE)
    tip = ok(await store.tip())
    assert ok(await store.check()).records == ()
    for files, expected in [
        ({}, ("holds", CITE)),
        ({"src/retry.py": EDITED}, ("changed", CITE)),
        ({"src/retry.py": WITHOUT}, ("gone", None)),
        ({"lib/net.py": f"import os\n{FUNCTION}"}, ("holds", "lib/net.py:2-7")),
        ({"lib/net.py": EDITED, "src/retry.py": None}, ("changed", "lib/net.py:6-11")),
        ({"lib/net.py": None}, ("gone", None)),
        ({"src/retry.py": RETRY}, ("holds", CITE)),
    ]:
        project.write(files)
        assert await places(store) == [expected] == await places(store)
    assert ok(await store.tip()) == tip
    assert_clean(store.root)


async def test_a_warm_check_looks_for_nothing_again_and_a_damaged_cache_costs_nothing(
    store, project, monkeypatch
):
    await remember(store, CITE, "README.md")
    project.commit({"src/retry.py": WITHOUT})
    cold = await places(store)
    with monkeypatch.context() as patch:
        patch.delattr(Finder, "find")
        assert await places(store) == cold == [("gone", None), ("holds", "README.md:1-1")]
    [file] = store.root.glob(".memhtml/cache/citations-*")
    file.write_text(file.read_text().replace("gone", "holds"))
    assert await places(store) == cold


async def test_removed_code_does_not_hold_by_a_copy_that_was_always_there(store, project):
    project.commit({"vendor/retry.py": RETRY})
    await remember(store, CITE)
    project.commit({"src/retry.py": WITHOUT, "vendor/retry.py": f"\n{RETRY}"})
    assert await places(store) == [("gone", None)]


async def test_a_whole_file_is_followed_too(store, project):
    await remember(store, "src/retry.py")
    project.commit({"src/retry.py": None, "lib/calls.py": RETRY.replace('"', "'")})
    assert await places(store) == [("holds", "lib/calls.py:1-15")]
    project.commit({"lib/calls.py": EDITED})
    assert await places(store) == [("changed", "lib/calls.py:1-15")]


async def test_the_diff_is_shown_only_where_the_commit_is(store, project, tmp_path):
    await remember(store, CITE)
    await remember(store, "src/retry.py:14-15", body="Closing shuts down.")
    project.commit(
        {"src/retry.py": f"\n{EDITED}".partition("def close")[0], "src/end.py": RETRY.split("\n\n")[-1]}
    )
    changed, moved = await citations(store)
    assert [line[0] for line in changed.diff.splitlines() if "timeout=" in line] == ["-", "+"]
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{project.top}", "ci")
    git(tmp_path / "ci", "checkout", "-q", "--detach")
    there = await citations(store, tmp_path / "ci")
    assert [(cite.state, cite.now, cite.diff) for cite in there] == [
        ("changed", "src/retry.py:7-12", None),
        ("holds", moved.now, None),
    ]


async def test_another_project_is_not_judged(store, tmp_path):
    await remember(store, CITE, workspace="shop")
    other = Project.new(tmp_path / "blog", {"src/retry.py": EDITED})
    assert await places(store, other.top) == []
    assert await places(store, other.top, Filter(workspace="shop")) == [("unknown", None)]
    other.write({"src/retry.py": None})
    other.git("config", "memhtml.workspace", "shop")
    assert await places(store, other.top) == [("unknown", None)]


async def test_a_copy_with_no_common_remote_or_commit_is_known_by_its_workspace_and_its_code(store, tmp_path):
    await remember(store, CITE, "README.md", workspace="shop")
    copy = Project.new(tmp_path / "copy", {"src/retry.py": EDITED})
    copy.git("config", "memhtml.workspace", "shop")
    assert await places(store, copy.top) == [("changed", CITE), ("gone", None)]


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("cite", ["src/new.py:1-6", CITE])
async def test_code_that_has_not_reached_this_branch_is_shown_as_such(store, project, committed, cite):
    trial = {"src/new.py": FUNCTION.replace("retry", "hedge").replace("30", "1"), "src/retry.py": EDITED}
    project.git("switch", "-qc", "experiment")
    (project.commit if committed else project.write)(trial)
    await remember(store, cite)
    project.git("switch", "-qf", "main")
    project.git("clean", "-qf")
    [record] = ok(await store.check()).records
    assert (record.state, record.stale, record.cites[0].unmerged) == ("unknown", True, True)
    assert "the branch experiment" in record.remark
    project.commit(trial)  # as a squashed merge does
    assert await places(store) == [("holds", cite)]
    project.commit({"src/new.py": None, "src/retry.py": HEADER})
    assert await places(store) == [("gone", None)]


async def test_old_code_that_was_cited_on_a_branch_goes_stale_on_main(store, project):
    project.git("switch", "-qc", "docs")
    project.commit({"README.md": "More.\n"})
    await remember(store, CITE)
    project.git("switch", "-q", "main")
    project.commit({"src/retry.py": EDITED})
    assert await places(store) == [("changed", CITE)]


async def test_code_that_was_cited_at_an_old_commit_goes_stale_in_a_shallow_clone(store, project, tmp_path):
    project.commit({"src/retry.py": EDITED})
    project.git("switch", "-q", "--detach", "HEAD^")
    await remember(store, CITE)
    project.git("switch", "-q", "main")
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{project.top}", "ci")
    assert await places(store) == await places(store, tmp_path / "ci") == [("changed", CITE)]


async def test_a_shallow_pull_request_into_another_branch_than_main_fails(store, project, tmp_path):
    project.git("switch", "-qc", "develop")
    project.commit({"src/retry.py": EDITED})
    await remember(store, CITE)
    project.git("switch", "-qc", "slower")
    project.commit({"src/retry.py": RETRY.replace("30", "90")})
    git(tmp_path, "clone", "-q", "--depth=1", "--no-single-branch", f"file://{project.top}", "ci")
    [record] = ok(await Store(store.root, project=tmp_path / "ci").check(since="origin/develop")).records
    assert record.state == "changed"


async def test_since_fails_only_for_what_the_range_made_stale(store, project):
    retrying = await remember(store, CITE)
    await remember(store, "README.md", body="It is a shop.")

    def since(revision):
        ran = cli("check", "--since", revision, "--repo", store.root)
        return ran.status, [record["path"] for record in ran.data["records"]]

    start = project.git("rev-parse", "HEAD")
    moved = project.commit({"src/retry.py": None, "lib/calls.py": RETRY})
    assert since(start) == (0, [])
    edited = project.commit({"lib/calls.py": EDITED})
    assert since(start) == since(moved) == since(f"{moved}...HEAD") == (1, [retrying])
    assert cli("check", "--repo", store.root).status == 0
    project.commit({"lib/calls.py": f"import os\n{EDITED}"})
    assert since(edited) == (0, [])
    project.write({"lib/calls.py": None})
    assert since(moved) == (1, [retrying])
    for wrong in ("nowhere", "--output=x", ""):
        assert isinstance(failed(await store.check(since=wrong)), InvalidQuery)


async def test_a_crlf_checkout_a_subfolder_and_a_linked_worktree(store, project, tmp_path):
    await remember(Store(store.root, project=project.top / "src"), "retry.py:6-11")
    git(tmp_path, "clone", "-q", "-c", "core.autocrlf=true", project.top, "windows")
    assert b"\r\n" in (tmp_path / "windows/src/retry.py").read_bytes()
    project.git("worktree", "add", "-q", tmp_path / "linked")
    project.write({"src/retry.py": EDITED})
    assert await places(store, tmp_path / "windows") == await places(store, tmp_path / "linked/src") == HERE
    assert await places(store, project.top / "src") == [("changed", CITE)]


async def test_a_submodule_a_sparse_checkout_and_an_ignored_file(store, project, tmp_path):
    library = Project.new(tmp_path / "library", {"net.py": FUNCTION.replace("retry", "again")})
    project.git("submodule", "add", "-q", library.top, "vendor/net")
    project.commit({".gitignore": "build/\n", "build/out.txt": "made\n"})
    await remember(store, "vendor/net/net.py:1-6", "build/out.txt", CITE)
    assert [state for state, _ in await places(store)] == ["holds"] * 3
    git(tmp_path, "clone", "-q", "--sparse", project.top, "thin")
    assert await places(store, tmp_path / "thin") == [("unknown", None)] * 3
    project.write({"vendor/net/net.py": None})
    assert (await places(store))[0] == ("gone", None)


async def test_binary_and_huge_files(store, project):
    large = "a line of the log\n" * 200_000
    project.write({"logo.png": b"\x89PNG\0one", "large.log": large, "huge.bin": b""})
    os.truncate(project.top / "huge.bin", 1 << 30)
    await remember(store, "logo.png", "large.log:5-6", "huge.bin", CITE)
    assert [state for state, _ in await places(store)] == ["holds", "holds", "unknown", "holds"]
    project.write({"logo.png": b"\x89PNG\0two", "large.log": large + "more\n", "src/retry.py": b"\0"})
    assert [state for state, _ in await places(store)] == ["changed", "unknown", "unknown", "unknown"]


opened = []
sys.addaudithook(lambda event, arguments: opened and event == "open" and opened.append(str(arguments[0])))


async def test_nothing_outside_the_project_is_read_whatever_a_record_or_a_link_says(store, project, tmp_path):
    outside = tmp_path / "outside"
    shutil.copytree(project.top / "src", outside)
    path = await remember(store, CITE)
    html = (store.root / path).read_text()
    project.write({"src/retry.py": None, ".git/retry.py": RETRY})
    (project.top / "src/link.py").symlink_to(outside / "retry.py")
    (project.top / "folder").symlink_to(outside)
    os.mkfifo(project.top / "pipe.py")
    forged = [
        "../outside/retry.py",
        outside / "retry.py",
        "src/link.py",
        "folder/retry.py",
        ".git/retry.py",
        "pipe.py",
    ]
    opened.append("listening")
    try:
        assert await places(store) == [("gone", None)]
        for name in [*forged, "src", "src/../../outside/retry.py", "x" * 5000]:
            commit_by_hand(store, {path: html.replace("src/retry.py", str(name))})
            assert await places(store) == [("unknown", None)], name
        assert not [name for name in opened if os.path.realpath(name).startswith(str(outside))]
    finally:
        opened.clear()


async def test_forged_evidence_never_breaks_a_check(store, project):
    path = await remember(store, CITE)
    html, [evidence] = (store.root / path).read_text(), ok(await store.read(path)).evidence
    position, trunk, marks, fingerprint, _ = evidence.split(" ")
    parts = fingerprint.split(".")
    prints = [
        ".".join([*parts[:at], value, *parts[at + 1 :]]) for at in range(1, 14) for value in ("0", "ffffffff")
    ]
    lines = [f"{position} {trunk} {marks} {each} {CITE}" for each in (*prints, "bytes.", "nonsense")]
    lines += ["nonsense", f"--output=x@main trunk {marks} {fingerprint} {CITE}"]
    lines += [f"{position.replace('main', '--all')} ahead {marks} {fingerprint} {CITE}"]
    files = {f"areas/{at}.html": html.replace(evidence, line) for at, line in enumerate(lines)}
    commit_by_hand(store, files | {"areas/lines.html": html.replace(":6-11", ":999999999-0")})
    project.commit({"src/retry.py": EDITED})
    states = [state for state, _ in await places(store)]
    assert len(states) == len(lines) + 2 and "holds" not in states
    assert project.git("status", "--porcelain") == ""
