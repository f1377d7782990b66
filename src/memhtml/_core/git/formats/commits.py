"""Write commit objects. git is asked for their author unless its settings plainly say, and again when those change."""

import os
import re
import time
import zlib
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.formats.packs import install
from memhtml._core.git.layout import Layout, layout_of
from memhtml._core.git.objects import recent_builds, run_as_someone
from memhtml._core.git.process import GitFx
from memhtml._core.git.reading import AskGit, Reader
from memhtml._core.git.settings import config_texts, may_set, plain_user
from memhtml._core.os.files import in_fleeting_folder, sync_directory

_TRUSTED_SECONDS = 60
"""How long an answer is used. It bounds the effect of a file of settings in a place that we do not know of."""
_OVERRIDES = tuple(f"GIT_{role}_{part}" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL"))
_VARIABLES = (*_OVERRIDES, "EMAIL", "HOME", "PATH", "TZ", "GIT_CONFIG_NOSYSTEM")
_IN_DOUBT = ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE", "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS")

# Stores with the same settings share an entry, so that a new one starts no process either.
_people: dict[Hashable, tuple[float, Sequence[bytes]]] = {}


def _circumstances(layout: Layout) -> Hashable | None:
    """All that decides who git takes us for, or ``None`` if it must be asked each time."""
    if any(name in os.environ for name in _IN_DOUBT) or (texts := config_texts(layout)) is None:
        return None
    settings = b"".join(texts).lower()
    if b"onbranch:" in settings:
        return None
    return (*texts, *map(os.environ.get, _VARIABLES), layout.git_dir if b"includeif" in settings else None)


def _known(layout: Layout, key: Hashable | None) -> bytes | None:
    """A commit's lines for its author and its committer, dated now, unless git must be asked."""
    learnt_at, people = _people.get(key, (0, ()))
    if not people or time.monotonic() - learnt_at > _TRUSTED_SECONDS:
        if key is None or os.environ.keys() & _OVERRIDES or not (user := plain_user(layout)):
            return None
        _remember(key, people := [f"{role} {user}".encode() for role in ("author", "committer")])
    now = int(time.time())
    stamp = f" {now} {time.strftime('%z', time.localtime(now))}\n".encode()
    return stamp.join([*people, b""])


def _people_in(header: bytes) -> list[bytes]:
    return re.findall(rb"(?m)^((?:author|committer) .*>) \d+ \S+$", header)


def _remember(key: Hashable | None, people: Sequence[bytes]) -> None:
    if key is not None and len(people) == 2:
        if len(_people) > 64:
            _people.clear()
        _people[key] = time.monotonic(), people


def signature(fx: GitFx, root: Path) -> bytes:
    """The lines of a new commit that give its author and its committer."""
    key = _circumstances(layout := layout_of(fx, root))
    if not (lines := _known(layout, key)):
        said = [
            run_as_someone(fx, root, "var", f"GIT_{role}_IDENT").stdout for role in ("AUTHOR", "COMMITTER")
        ]
        _remember(key, _people_in(lines := b"author %scommitter %s" % (*said,)))
    return lines


def commit_content(layout: Layout, tree: str, parents: Sequence[str], signed: bytes, message: str) -> bytes:
    header = f"tree {tree}\n" + "".join(f"parent {parent}\n" for parent in parents)
    return b"%s%s\n%s" % (header.encode(), signed, layout.message_of(message))


def write_commit(fx: GitFx, root: Path, tree: str, parents: Sequence[str], message: str) -> str:
    """Write a commit object and sync it to disk."""
    layout = layout_of(fx, root)
    builds, key = recent_builds(layout.common_dir), _circumstances(layout)
    # Only git checks what it is given, and sets the modes in a repository that several users share.
    is_plain = len(parents) == 1 and builds.diff(parents[0], tree) and "\0" not in message
    if is_plain and not may_set(layout, b"sharedrepository") and (signed := _known(layout, key)):
        sha = _write_loose(layout, commit_content(layout, tree, parents, signed, message))
    else:
        arguments = ["commit-tree", "--no-gpg-sign", *(f"-p{parent}" for parent in parents), tree]
        sha = run_as_someone(fx, root, *arguments, stdin=layout.message_of(message)).line
        with suppress(AskGit):
            _remember(key, _people_in(Reader(layout, 1 << 16).read(sha, b"commit").partition(b"\n\n")[0]))
    # The file is synced by now, but not the directories that name it.
    with suppress(FileNotFoundError):  # the object is already in a pack
        sync_directory(layout.common_dir / "objects" / sha[:2])
    sync_directory(layout.common_dir / "objects")
    builds.add_commit(sha, tree, parents)
    return sha


def _write_loose(layout: Layout, content: bytes) -> str:
    sha = layout.object_id(b"commit", content)
    file = layout.common_dir / "objects" / sha[:2] / sha[2:]
    data = zlib.compress(b"commit %d\0%s" % (len(content), content), 1)
    in_fleeting_folder(file.parent, lambda: install(file, "obj", [data]))
    return sha
