"""Build a commit's tree by splicing only the trees that change, with no index."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from pathlib import Path

from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import BUILT, FILE_MODE, Blob, Change, read_objects
from memhtml._core.git.packs import Packed, pack_object, write_pack
from memhtml._core.git.process import GitFx, decode, encode
from memhtml.failures import GitFailure

_TREE_MODE = "40000"


def write_tree_with(fx: GitFx, root: Path, base: str | None, files: Mapping[str, bytes | Blob | None]) -> str:
    """Store the tree of ``base`` with each path set to bytes, or to a stored blob, or removed (``None``).

    It fails where git's index would quietly put a file in a directory's place, or the reverse.
    """
    layout = layout_of(fx, root)
    objects: list[Packed] = []

    def stored(kind: bytes, mode: str, content: bytes) -> Blob:
        objects.append(pack_object(layout, kind, content))
        return Blob(mode, objects[-1].sha)

    # Directory -> name -> entry. A subdirectory's name ends in "/", which is also how git sorts it.
    edits: dict[str, dict[bytes, Blob | None]] = {"": {}}
    for path in files:
        if {"", ".", "..", ".git"}.intersection(path.lower().split("/")) or "\0" in path:
            fx.fail(GitFailure(command="write-tree", reason="a path is one that git cannot hold"))
        while (path := path.rpartition("/")[0]) not in edits:
            edits[path] = {}

    def store_files() -> None:
        for path, content in files.items():
            directory, _, name = path.rpartition("/")
            edits[directory][encode(name)] = (
                stored(b"blob", FILE_MODE, content) if isinstance(content, bytes) else content
            )

    directories = sorted(edits, key=len, reverse=True)
    names = [f"{base}:{directory}" for directory in directories] if base else []
    before = read_objects(fx, root, names, meanwhile=store_files)
    if before and before[-1] is None:
        fx.fail(GitFailure(command="read-tree", exit_code=128, reason="the base names no commit"))
    changes = []
    for directory, old in zip(directories, before or [None] * len(directories), strict=True):
        tree = old.content if old and old.kind == b"tree" else b""
        content, replaced = _splice(fx, tree, edits[directory], len(layout.null_id) // 2)
        changes += [
            Change(f"{directory}/{decode(name)}".removeprefix("/"), replaced.get(name), entry)
            for name, entry in edits[directory].items()
            if not name.endswith(b"/") and replaced.get(name) != entry
        ]
        entry = stored(b"tree", _TREE_MODE, content) if content or not directory else None
        if directory:
            parent, _, name = directory.rpartition("/")
            edits[parent][encode(name) + b"/"] = entry
    write_pack(fx, layout, objects)
    if base and re.fullmatch("[0-9a-f]{40,64}", base):
        BUILT.append((base, objects[-1].sha, sorted(changes, key=lambda change: encode(change.path))))
    return objects[-1].sha


def _splice(
    fx: GitFx, tree: bytes, edits: Mapping[bytes, Blob | None], id_size: int
) -> tuple[bytes, dict[bytes, Blob]]:
    """The edited tree, and the entries that the edits replaced."""
    replaced = {}
    entries: list[bytes] = re.findall(rb"[^\0]++\0.{%d}" % id_size, tree, re.DOTALL)

    def key(entry: bytes) -> bytes:
        mode, _, name = entry[: -id_size - 1].partition(b" ")
        return name + b"/" if mode in (b"40000", b"040000") else name

    def locate(name: bytes) -> tuple[int, bool]:
        at = bisect_left(entries, name, key=key)
        return at, at < len(entries) and key(entries[at]) == name

    # Removals first, so that a name may pass from a file to a directory in one commit.
    for name, entry in sorted(edits.items(), key=lambda edit: edit[1] is not None):
        at, held = locate(name)
        bare = name.removesuffix(b"/")
        # A directory sorts just after the file of its name, so an entry beyond that rules it out.
        namesake = bare + b"/" if bare == name else bare
        ruled_out = bare == name and (at == len(entries) or key(entries[at]) > namesake)
        if entry and not held and not ruled_out and locate(namesake)[1]:
            fx.fail(GitFailure(command="write-tree", reason="a file and a directory would share a name"))
        if held:
            replaced[name] = Blob(entries[at].partition(b" ")[0].decode(), entries[at][-id_size:].hex())
        made = [b"%s %s\0%s" % (entry.mode.encode(), bare, bytes.fromhex(entry.sha))] if entry else []
        entries[at : at + held] = made
    return b"".join(entries), replaced
