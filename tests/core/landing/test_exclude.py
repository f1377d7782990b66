import asyncio

from memhtml.session import (
    HEAD_SOCKET,
    ExcludeResult,
    ensure_excluded,
    ensure_excluded_quietly,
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
