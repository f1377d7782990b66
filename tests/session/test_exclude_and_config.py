import asyncio
import json

import pytest

from memhtml.session import (
    DEFAULT_WRITE_BAR,
    HEAD_SOCKET,
    ExcludeResult,
    WriteBarPolicy,
    ensure_excluded,
    ensure_excluded_quietly,
    load_write_bar,
)
from tests.session.kit import begin, commit_by_hand, status
from tests.support import failed, git, ok


async def test_a_pattern_present_only_as_a_comment_is_added_once(root):
    file = root / ".git/info/exclude"
    file.write_bytes(b"\xef\xbb\xbf held \r\n# .memhtml/head.sock")
    patterns = ["held", HEAD_SOCKET, HEAD_SOCKET]
    assert ok(await ensure_excluded(root, patterns)) == ExcludeResult(file=file, added=(HEAD_SOCKET,))
    assert ok(await ensure_excluded(root, patterns)).added == ()
    assert file.read_bytes() == b"\xef\xbb\xbf held \r\n# .memhtml/head.sock\n.memhtml/head.sock\n"


async def test_writers_of_the_exclude_file_keep_each_others_lines(root):
    (root / ".git/info/exclude").unlink()
    (root / ".git/info").rmdir()
    patterns = [f"pattern-{number}" for number in range(8)]
    await asyncio.gather(*(ensure_excluded(root, [pattern]) for pattern in patterns))
    assert sorted((root / ".git/info/exclude").read_text().split()) == patterns


async def test_a_start_in_a_linked_worktree_writes_the_common_exclude_file(root, tmp_path):
    commit_by_hand(root, {".gitignore": ""})
    git(root, "worktree", "add", "-q", tmp_path / "linked")
    await begin(tmp_path / "linked")
    assert ".memhtml/sessions/" in (root / ".git/info/exclude").read_text().splitlines()
    assert status(tmp_path / "linked") == []


async def test_an_unreadable_exclude_file_is_a_failure_or_quietly_a_warning(root, caplog):
    (root / ".git/info/exclude").unlink()
    (root / ".git/info/exclude").mkdir()
    assert failed(await ensure_excluded(root, ["x"])).tag == "exclude.read"
    assert await ensure_excluded_quietly(root, ["x"]) is None
    assert "exclude.read" in caplog.text
    await begin(root)


async def test_a_store_without_a_config_has_no_bar(tmp_path):
    assert ok(await load_write_bar(tmp_path)) == DEFAULT_WRITE_BAR == WriteBarPolicy()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
async def test_the_config_sets_the_bar(tmp_path, encoding, newline):
    bar = {"refusedTypes": ["task", {"type": "episodic", "reason": "no diaries"}], "requireAnchor": True}
    config = {"writeBar": bar, "v1Doors": "closed", "curator": {"placementQuota": 3}}
    (tmp_path / "memhtml.config.json").write_text(json.dumps(config, indent=2), encoding, newline=newline)
    policy = ok(await load_write_bar(tmp_path))
    assert policy.require_anchor
    assert list(policy.refused_types) == ["task", "episodic"]
    assert policy.refused_types["episodic"] == "no diaries"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("{", "JSON"),
        ("[]", "top level"),
        ('{"writebar": {}}', "writebar"),
        ('{"writeBar": {"requireAnchor": "yes"}}', "requireAnchor"),
        ('{"writeBar": {"refusedTypes": ["poem"]}}', "poem"),
        ('{"writeBar": {"refusedTypes": [{"type": []}]}}', "refusedTypes[0]"),
        ('{"writeBar": {"refusedTypes": [{"type": "task"}]}}', "reason"),
        ('{"writeBar": {"refusedTypes": ["task", "task"]}}', "twice"),
        ('{"v1Doors": "ajar"}', "v1Doors"),
        ('{"curator": {"placementQuota": 201}}', "placementQuota"),
    ],
)
async def test_a_bad_config_names_its_fault(tmp_path, text, named):
    (tmp_path / "memhtml.config.json").write_text(text)
    failure = failed(await load_write_bar(tmp_path))
    assert failure.code == "ERR_STORE_CONFIG"
    assert named in str(failure)
