"""Read and write git objects in batches."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.layout import layout_of
from memhtml._core.git.packs import keep_for_commit
from memhtml._core.git.process import GitFx, encode, nul_terminated, run_git
from memhtml._core.os.files import sync_directory
from memhtml.failures import GitFailure

FILE_MODE = "100644"


class Blob(NamedTuple):
    """What a tree holds at a path."""

    mode: str
    sha: str


class Change(NamedTuple):
    """One path that differs between two trees; ``None`` is absence."""

    path: str
    old: Blob | None
    new: Blob | None


class GitObject(NamedTuple):
    sha: str
    kind: bytes
    content: bytes


# The last few differences that this process built, as (commit, tree or commit, changes). Objects are named by
# their content, so these cannot go stale, and they spare git reading two large trees again.
BUILT: deque[tuple[str | None, str, Sequence[Change]]] = deque(maxlen=4)


def _built(old: str | None, new: str) -> Sequence[Change] | None:
    return next((changes for *ends, changes in tuple(BUILT) if ends == [old, new]), None)


def read_objects(
    fx: GitFx,
    root: Path,
    names: Sequence[str],
    *,
    content: bool = True,
    meanwhile: Callable[[], object] | None = None,
) -> list[GitObject | None]:
    """The object that each name resolves to (an id, ``<commit>:<path>``, ``:0:<path>``), or ``None``."""
    if not names:
        if meanwhile:
            meanwhile()
        return []
    # Asking for the id alone spares git a look at each object.
    mode = "--batch" if content else "--batch-check=%(objectname)"
    data = run_git(
        fx, root, "cat-file", mode, "-z", "--buffer", stdin=nul_terminated(names), meanwhile=meanwhile
    ).stdout
    found: list[GitObject | None] = []
    at = 0
    for name in names:
        # git echoes a missing name, which may hold a newline.
        if data.startswith(missing := encode(f"{name} missing\n"), at):
            found.append(None)
            at += len(missing)
            continue
        end = data.index(b"\n", at)
        sha, kind, size, *_ = *data[at:end].split(), b"", b""
        at = end + 1
        if kind == b"submodule" or not content:
            found.append(GitObject(sha.decode(), kind, b""))
        else:
            found.append(GitObject(sha.decode(), kind, data[at : at + int(size)]))
            at += int(size) + 1
    return found


def read_contents(
    fx: GitFx, root: Path, shas: Sequence[str], meanwhile: Callable[[], object] | None = None
) -> list[bytes]:
    """The content of objects that must exist."""
    contents = [found.content for found in read_objects(fx, root, shas, meanwhile=meanwhile) if found]
    if len(contents) != len(shas):
        fx.fail(
            GitFailure(
                command="cat-file", reason="an object is missing", advice="Run `git fsck` in the store."
            )
        )
    return contents


def resolve_commit(fx: GitFx, root: Path, rev: str) -> str | None:
    if sha := layout_of(fx, root).loose_tip(rev):
        return sha
    asked = ("--verify", "--quiet", "--end-of-options", f"{rev}^{{commit}}")
    return run_git(fx, root, "rev-parse", *asked, accept=(0, 1)).line or None


def diff_trees(fx: GitFx, root: Path, old: str | None, new: str) -> list[Change]:
    """Every file that differs, in tree order. With no ``old``, every file of ``new``."""
    if known := _built(old, new):
        return list(known)
    old = old or layout_of(fx, root).object_id(b"tree", b"")
    options = ("-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--end-of-options")
    fields = run_git(fx, root, "diff-tree", *options, old, new, "--").fields
    changes = []
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_sha, new_sha, status = header[1:].split()
        before = None if status == "A" else Blob(old_mode, old_sha)
        changes.append(Change(path, before, None if status == "D" else Blob(new_mode, new_sha)))
    return changes


def sync_loose_object(fx: GitFx, root: Path, sha: str) -> None:
    """git syncs the file that it wrote, but not the directories that name it."""
    objects = layout_of(fx, root).common_dir / "objects"
    with suppress(FileNotFoundError):  # already packed
        sync_directory(objects / sha[:2])
    sync_directory(objects)


def write_commit(fx: GitFx, root: Path, tree: str, parents: Sequence[str], message: str) -> str:
    """A durable commit object, by ``memhtml <memhtml@localhost>`` where git has no identity."""
    arguments = [
        "commit-tree",
        "--no-gpg-sign",
        *(part for parent in parents for part in ("-p", parent)),
        tree,
    ]
    text = message.encode(errors="replace")
    made = run_git(fx, root, *arguments, stdin=text, settings=["user.useConfigOnly=true"], accept=None)
    if made.code:
        known = run_git(fx, root, "config", "-z", "--get-regexp", r"^user\.(name|email)$", accept=(0, 1))
        given = {key for key, _, value in (field.partition("\n") for field in known.fields) if value}
        defaults = {"user.name": "memhtml", "user.email": os.environ.get("EMAIL") or "memhtml@localhost"}
        lacking = [f"{key}={value}" for key, value in defaults.items() if key not in given]
        made = run_git(fx, root, *arguments, stdin=text, settings=lacking)
    sync_loose_object(fx, root, made.line)
    keep_for_commit(tree, made.line)
    if parents and (changes := _built(parents[0], tree)):
        BUILT.append((parents[0], made.line, changes))
    return made.line
