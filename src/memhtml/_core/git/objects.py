"""Read git objects in batches, and remember what this process last wrote."""

import functools
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple, TypeAlias

from memhtml._core.format.html.limits import MAX_RECORD_BYTES
from memhtml._core.git.layout import Layout, layout_of
from memhtml._core.git.process import GitFx, Output, decode, encode, nul_terminated, run_git
from memhtml._core.git.reading import AskGit, Reader
from memhtml.failures import GitFailure, StoreDamaged

KEPT_CHANGES = 1000

_FEW_BLOBS = 8
_SMALL_READ = 1 << 19
"""The bytes past which git compares trees or reads blobs faster than we do, although it must first start."""
_USUAL_MODES = (b"100644", b"100755", b"120000")

FILE_MODE = "100644"
MAX_FILE_BYTES: Final = 64 * 1024 * 1024
"""The most that is read of a file that is no record, such as the exported counters."""

FULL_ID = "[0-9a-f]{40,64}"
"""The pattern of an object's id, with either hash algorithm."""


class Blob(NamedTuple):
    """What a tree holds at a path."""

    mode: str
    sha: str


Files: TypeAlias = Mapping[str, bytes | Blob | None]
"""What a commit puts at each path: new content, a blob that is already stored, or nothing."""


class NewCommit(NamedTuple):
    """A commit that is yet to be stored."""

    files: Files
    message: str


class Change(NamedTuple):
    """One path that differs between two trees. A side that lacks the path is ``None``."""

    path: str
    old: Blob | None
    new: Blob | None


class GitObject(NamedTuple):
    """An object of the database. ``kind`` and ``content`` are empty when only the id was asked for."""

    sha: str
    kind: bytes
    content: bytes


class Oversize(NamedTuple):
    """A blob that was not read, because it is too long."""

    size: int


class RecentBuilds:
    """The diffs, contents and ``.keep`` files of the last trees and commits that this process wrote to one repository.

    They belong to the repository and not to a `Plumbing`, because the head cache and the search index ask for the
    same diffs. For that reason, a small diff that git gave is kept too. Forgetting is safe: git computes a diff
    again, and an old ``.keep`` file is swept up.
    """

    def __init__(self) -> None:
        # Threads share both queues, so each is copied before it is searched.
        self.diffs: deque[tuple[str, str, Sequence[Change]]] = deque(maxlen=4)
        self.keep_files: deque[tuple[str, Path]] = deque(maxlen=256)
        self.blobs: Mapping[str, bytes] = {}
        """The files that were written for the last tree, unless together they are large."""
        self.folders: tuple[str, Mapping[str, Sequence[bytes]]] = "", {}
        """The last tree or its commit, and the entries of some of its folders."""

    def diff(self, old: str | None, new: str) -> Sequence[Change] | None:
        """The changes between two objects, if known. Ids name content, so the answer is never stale."""
        return next((changes for *ends, changes in tuple(self.diffs) if ends == [old, new]), None)

    def add_tree(
        self,
        base: str | None,
        built: str,
        changes: Iterable[Change],
        blobs: Mapping[str, bytes],
        folders: Mapping[str, Sequence[bytes]],
    ) -> None:
        """Record how a tree, or a commit, was made from ``base``."""
        self.blobs = blobs if sum(map(len, blobs.values())) <= MAX_RECORD_BYTES else {}
        self.folders = built, folders
        self.add_diff(base, built, sorted(changes, key=lambda change: encode(change.path)))

    def add_diff(self, old: str | None, new: str, changes: Iterable[Change]) -> None:
        """Record the changes between two objects, unless one is given by a name whose meaning can change."""
        if old and all(re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", name) for name in (old, new)):
            self.diffs.append((old, new, tuple(changes)))

    def add_commit(self, commit: str, tree: str, parents: Sequence[str]) -> None:
        """Record for a commit what is known about its tree."""
        self.keep_files.extend([(commit, file) for sha, file in tuple(self.keep_files) if sha == tree])
        if parents and (changes := self.diff(parents[0], tree)):
            self.diffs.append((parents[0], commit, changes))
        built, folders = self.folders
        if built == tree:
            self.folders = commit, folders

    def holds_pack_of(self, commit: str) -> bool:
        """Whether this process stored the commit, and still keeps any repack from dropping it."""
        return any(sha == commit and file.exists() for sha, file in tuple(self.keep_files))

    def release_pack(self, commit: str) -> None:
        """Remove the ``.keep`` file of a commit that has landed, or will not."""
        for sha, file in tuple(self.keep_files):
            if sha == commit:
                with suppress(OSError):
                    file.unlink()


@functools.lru_cache(maxsize=32)
def recent_builds(common_dir: Path) -> RecentBuilds:
    """The one `RecentBuilds` of a repository, however its path was spelt and whichever work tree asks."""
    return RecentBuilds()


def read_objects(
    fx: GitFx,
    root: Path,
    names: Sequence[str],
    *,
    content: bool = True,
    meanwhile: Callable[[], object] | None = None,
) -> list[GitObject | None]:
    """The object that each name resolves to (an id, ``<commit>:<path>``, ``:0:<path>``), or ``None``.

    It reads objects of any size. For files, which anyone may have committed, use `read_blobs`.
    """
    if not names:
        if meanwhile:
            meanwhile()
        return []
    # When asked for the id alone, git does not open the object.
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


def blob_sizes(fx: GitFx, root: Path, shas: Sequence[str]) -> dict[str, int]:
    """The size of each of these blobs, which must exist."""
    if not shas:
        return {}
    options = ("--batch-check=%(objectsize)", "-z", "--buffer")
    said = run_git(fx, root, "cat-file", *options, stdin=nul_terminated(shas)).line.split("\n")
    if not all(map(str.isdigit, said)):
        fx.fail(missing_object())
    return dict(zip(shas, map(int, said), strict=True))


def missing_object() -> GitFailure:
    advice = "Run `git fsck` in the store. In a partial clone, run `git fetch --refetch --no-filter`."
    return GitFailure(command="cat-file", reason="an object is missing", advice=advice, cause=StoreDamaged)


def read_blobs(
    fx: GitFx,
    root: Path,
    shas: Sequence[str],
    meanwhile: Callable[[], object] | None = None,
    *,
    limit: int = MAX_RECORD_BYTES,
    sizes: Mapping[str, int] | None = None,
) -> list[bytes | Oversize]:
    """The content of blobs that must exist. ``sizes`` are asked first, and a blob over ``limit`` is not read."""
    layout = layout_of(fx, root)
    recent = dict(recent_builds(layout.common_dir).blobs)
    if len(unknown := [sha for sha in shas if sha not in recent]) <= _FEW_BLOBS:
        with suppress(AskGit):
            reader = Reader(layout, _SMALL_READ)
            recent |= {sha: reader.read(sha, b"blob") for sha in unknown}
    contents = {sha: recent[sha] for sha in shas if sha in recent and len(recent[sha]) <= limit}
    unread = [sha for sha in dict.fromkeys(shas) if sha not in contents]
    sizes = sizes or blob_sizes(fx, root, unread)
    small = [sha for sha in unread if sizes[sha] <= limit]
    found = zip(small, read_objects(fx, root, small, meanwhile=meanwhile), strict=True)
    contents |= {sha: (blob or fx.fail(missing_object())).content for sha, blob in found}
    return [contents[sha] if sha in contents else Oversize(sizes[sha]) for sha in shas]


def read_contents(fx: GitFx, root: Path, shas: Sequence[str]) -> list[bytes]:
    """The content of blobs that must exist. One over `MAX_FILE_BYTES` is refused."""
    contents = []
    for sha, blob in zip(shas, read_blobs(fx, root, shas, limit=MAX_FILE_BYTES), strict=True):
        if isinstance(blob, Oversize):
            reason = f"the blob {sha} is {blob.size:,} bytes long, and the limit is {MAX_FILE_BYTES:,}"
            advice = f"Find its file with `git log --all --raw --find-object={sha}`, and remove that."
            fx.fail(GitFailure(command="cat-file", reason=reason, advice=advice))
        contents.append(blob)
    return contents


def resolve_commit(fx: GitFx, root: Path, rev: str) -> str | None:
    layout = layout_of(fx, root)
    if (sha := layout.loose_tip(rev)) or layout.is_unborn(rev):
        return sha
    asked = ("--verify", "--quiet", "--end-of-options", f"{rev}^{{commit}}")
    return run_git(fx, root, "rev-parse", *asked, accept=(0, 1)).line or None


def diff_trees(fx: GitFx, root: Path, old: str | None, new: str) -> list[Change]:
    """Every file that differs, in tree order. With no ``old``, every file of ``new``."""
    layout = layout_of(fx, root)
    builds = recent_builds(layout.common_dir)
    if known := quick_diff(layout, old, new):
        return list(known)
    base = old or layout.object_id(b"tree", b"")
    options = ("-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--end-of-options")
    fields = run_git(fx, root, "diff-tree", *options, base, new, "--").fields
    changes = [change_from(header, path) for header, path in zip(fields[::2], fields[1::2], strict=True)]
    if len(changes) <= KEPT_CHANGES:
        builds.add_diff(old, new, changes)
    return changes


def quick_diff(layout: Layout, old: str | None, new: str) -> Sequence[Change] | None:
    """`diff_trees`, if it is remembered or so small that git need not be started."""
    builds = recent_builds(layout.common_dir)
    if known := builds.diff(old, new):
        return known
    with suppress(AskGit):
        reader = Reader(layout, _SMALL_READ)
        tops = [reader.entries(reader.top_tree(commit)) if commit else [] for commit in (old, new)]
        builds.add_diff(old, new, changes := compare_entries(layout, reader, tops[0], tops[1]))
        return changes
    return None


def compare_entries(
    layout: Layout, reader: Reader, old: Iterable[bytes], new: Iterable[bytes], folder: str = ""
) -> list[Change]:
    """The files that differ between two versions of a folder, in tree order. Raises `AskGit`."""
    before, after = set(old), set(new)
    sides: dict[bytes, list[Blob | None]] = {}
    for entry in before ^ after:
        mode, _, name = entry[: -layout.id_size - 1].partition(b" ")
        if (mode != b"40000" and mode not in _USUAL_MODES) or len(sides) > 200:
            raise AskGit
        blob = Blob(mode.decode(), entry[-layout.id_size :].hex())
        sides.setdefault(name + b"/" if mode == b"40000" else name, [None, None])[entry in after] = blob
    changes = []
    for name, (was, now) in sorted(sides.items()):
        if name.endswith(b"/"):
            inner = [reader.entries(tree.sha) if tree else [] for tree in (was, now)]
            changes += compare_entries(layout, reader, inner[0], inner[1], folder + decode(name))
        else:
            changes.append(Change(folder + decode(name), was, now))
    return changes


def change_from(header: str, path: str) -> Change:
    """One entry of git's raw diff."""
    old_mode, new_mode, old_sha, new_sha, status = header[1:].split()
    before = None if status == "A" else Blob(old_mode, old_sha)
    return Change(path, before, None if status == "D" else Blob(new_mode, new_sha))


def is_full_id(text: str) -> bool:
    """Whether this has the form of an object's whole id, and so is safe to hand to git."""
    return re.fullmatch(FULL_ID, text) is not None


def folder_entries(fx: GitFx, root: Path, sha: str, *folders: str) -> Iterator[tuple[str, str, int | None]]:
    """The path, the id and the size of what lies directly in these folders of a commit. Only a file has a size."""
    for line in run_git(fx, root, "ls-tree", "-z", "-l", sha, *(f"{folder}/" for folder in folders)).fields:
        header, _, path = line.partition("\t")
        _, kind, object_id, size = header.split()
        yield path, object_id, int(size) if kind == "blob" and size.isdigit() else None


STAND_IN_EMAIL = "memhtml@localhost"


def run_as_someone(fx: GitFx, root: Path, *arguments: str, stdin: bytes = b"") -> Output:
    """Run a command that needs an identity. If git has none, ``memhtml <memhtml@localhost>`` is used."""
    made = run_git(fx, root, *arguments, stdin=stdin, settings=["user.useConfigOnly=true"], accept=None)
    if not made.code:
        return made
    known = run_git(fx, root, "config", "-z", "--get-regexp", r"^user\.(name|email)$", accept=(0, 1))
    given = {key for key, _, value in (field.partition("\n") for field in known.fields) if value}
    defaults = {"user.name": "memhtml", "user.email": os.environ.get("EMAIL") or STAND_IN_EMAIL}
    lacking = [f"{key}={value}" for key, value in defaults.items() if key not in given]
    return run_git(fx, root, *arguments, stdin=stdin, settings=lacking)


def own_identity(fx: GitFx, root: Path) -> tuple[str, str]:
    """The name and the address that a commit made here would have as its author's."""
    name, email, _ = re.split(" ?<|>", run_as_someone(fx, root, "var", "GIT_AUTHOR_IDENT").line, maxsplit=2)
    return name, email
