"""Build trees without an index, by editing their entries as bytes."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from memhtml._core.git.attributes import ATTRIBUTES, require_unfiltered
from memhtml._core.git.formats.packs import Packed, in_runs, pack_object, pack_tree, write_pack
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import FILE_MODE, Blob, Change, missing_object, read_objects, recent_builds
from memhtml._core.git.process import GitFx, decode, encode
from memhtml._core.git.reading import AskGit, Reader, entries_of
from memhtml.failures import GitFailure

TREE_MODE = "40000"

_FEW_FOLDERS = 24
_MOST_BYTES = 16 << 20


def write_tree_with(fx: GitFx, root: Path, base: str | None, files: Mapping[str, bytes | Blob | None]) -> str:
    """Store the tree of ``base`` with each path set to bytes, or to a stored blob, or removed (``None``).

    It fails where git's index would quietly put a file in a directory's place, or the reverse.
    """
    layout = layout_of(fx, root)
    objects: list[Packed] = []
    blobs: dict[str, bytes] = {}

    def stored_file(content: bytes) -> Blob:
        objects.append(pack_object(layout, b"blob", content))
        blobs[objects[-1].sha] = content
        return Blob(FILE_MODE, objects[-1].sha)

    def stored_folder(entries: Sequence[bytes]) -> Blob:
        pieces = list(in_runs(entries))
        objects.append(pack_tree(layout.object_id(b"tree", *pieces), pieces))
        return Blob(TREE_MODE, objects[-1].sha)

    # Directory -> name -> entry. A subdirectory's name ends in "/", which is also how git sorts it.
    edits: dict[str, dict[bytes, Blob | None]] = {folder: {} for folder in folders_of(fx, files)}

    def store_files() -> None:
        for path, content in files.items():
            directory, _, name = path.rpartition("/")
            edits[directory][encode(name)] = stored_file(content) if isinstance(content, bytes) else content

    trees = read_folders(fx, root, base, edits, meanwhile=store_files)
    changes: list[Change] = []
    for directory in sorted(edits, key=len, reverse=True):
        trees[directory] = entries = list(trees[directory])
        replaced = splice(fx, entries, edits[directory], layout.id_size)
        changes += changes_in(directory, replaced, edits[directory])
        entry = stored_folder(entries) if entries or not directory else None
        if directory:
            parent, _, name = directory.rpartition("/")
            edits[parent][encode(name) + b"/"] = entry
    # Any other stored blob comes from a commit that has it as it should be, as in a merge.
    moving = {change.old for change in changes if change.old and not change.new}
    ours = (path for path, content in files.items() if isinstance(content, bytes) or content in moving)
    require_unfiltered(fx, root, ours, attribute_files(trees, layout.id_size))
    builds = recent_builds(layout.common_dir)
    builds.keep_files.append((objects[-1].sha, write_pack(fx, layout, objects)))
    builds.add_tree(base, objects[-1].sha, changes, blobs, trees)
    return objects[-1].sha


def attribute_files(trees: Mapping[str, Sequence[bytes]], id_size: int) -> dict[str, str]:
    """The blob id of each ``.gitattributes`` in these folders, by its path."""
    places = ((folder, *locate(entries, ATTRIBUTES.encode(), id_size)) for folder, entries in trees.items())
    return {
        f"{folder}/{ATTRIBUTES}".removeprefix("/"): trees[folder][at][-id_size:].hex()
        for folder, at, held in places
        if held
    }


def folders_of(fx: GitFx, paths: Iterable[str]) -> set[str]:
    """Every folder above the paths, with "" for the top. Fails for a path that cannot be committed."""
    folders = {""}
    for path in paths:
        if {"", ".", "..", ".git"}.intersection(path.lower().split("/")) or "\0" in path:
            fx.fail(GitFailure(command="write-tree", reason="a path is one that git cannot hold"))
        require_nameable(fx, path)
        while (path := path.rpartition("/")[0]) not in folders:
            folders.add(path)
    return folders


def require_nameable(fx: GitFx, path: str) -> None:
    """Fail if Python would spell the file's name differently from git, and so check and remove another file."""
    if not path.isascii() and sys.getfilesystemencoding() != "utf-8":
        reason = f"{path!a} is not ASCII, and this locale's file names are not UTF-8"
        fx.fail(GitFailure(command="write-tree", reason=reason, advice="Set PYTHONUTF8=1."))


def read_folders(
    fx: GitFx,
    root: Path,
    base: str | None,
    folders: Collection[str],
    meanwhile: Callable[[], object] | None = None,
) -> dict[str, Sequence[bytes]]:
    """The entries that ``base`` has in these folders, and in any others of it that this process remembers.

    ``folders`` has the parent of each. It fails if one that exists cannot be read.
    """
    layout = layout_of(fx, root)
    built, known = recent_builds(layout.common_dir).folders
    trees = dict(known) if built == base else {}
    unknown = [folder for folder in folders if folder not in trees] if base else []
    with suppress(AskGit):
        if base and 0 < len(unknown) <= _FEW_FOLDERS:
            _walk_to(Reader(layout, _MOST_BYTES), base, unknown, trees, layout.id_size)
            unknown = []
    found = read_objects(fx, root, [f"{base}:{folder}" for folder in unknown], meanwhile=meanwhile)
    for folder, old in zip(unknown, found, strict=True):
        if not (old or folder):
            fx.fail(GitFailure(command="read-tree", exit_code=128, reason="the base names no commit"))
        if old and old.kind == b"tree":
            trees[folder] = entries_of(old.content, layout.id_size)
    # git gives one answer for a folder that is absent and for one whose tree is damaged, which a commit would empty.
    for parent, _, name in (folder.rpartition("/") for folder in unknown if folder not in trees):
        if locate(trees.get(parent, ()), encode(name) + b"/", layout.id_size)[1]:
            fx.fail(missing_object())
    return dict.fromkeys(folders, ()) | trees


def _walk_to(
    reader: Reader, commit: str, folders: Iterable[str], trees: dict[str, Sequence[bytes]], id_size: int
) -> None:
    """Add a commit's folders to ``trees``, with those above them. Raises `AskGit`."""

    def entries_in(folder: str) -> Sequence[bytes]:
        if not folder and folder not in trees:
            trees[folder] = reader.entries(reader.top_tree(commit))
        elif folder not in trees:
            parent, _, name = folder.rpartition("/")
            at, held = locate(entries_in(parent), encode(name) + b"/", id_size)
            trees[folder] = reader.entries(trees[parent][at][-id_size:].hex()) if held else ()
        return trees[folder]

    for folder in folders:
        entries_in(folder)


def top_file(fx: GitFx, root: Path, commit: str, name: str) -> Blob | None:
    """What a commit has under this name at its top, unless that is a folder."""
    entries, id_size = read_folders(fx, root, commit, [""])[""], layout_of(fx, root).id_size
    at, held = locate(entries, encode(name), id_size)
    return _blob_of(entries[at], id_size) if held else None


def _blob_of(entry: bytes, id_size: int) -> Blob:
    return Blob(entry.partition(b" ")[0].decode(), entry[-id_size:].hex())


def changes_in(
    folder: str, before: Mapping[bytes, Blob | None], after: Mapping[bytes, Blob | None]
) -> list[Change]:
    """The files that differ between the old and the new entries of some names in a folder."""
    return [
        Change(f"{folder}/{decode(name)}".removeprefix("/"), before.get(name), entry)
        for name, entry in after.items()
        if not name.endswith(b"/") and before.get(name) != entry
    ]


def _name_of(id_size: int, entry: bytes) -> bytes:
    mode, _, name = entry[: -id_size - 1].partition(b" ")
    return name + b"/" if mode in (b"40000", b"040000") else name


def locate(entries: Sequence[bytes], name: bytes, id_size: int) -> tuple[int, bool]:
    """The place of a name among the entries of a tree, and whether it is there."""
    at = bisect_left(entries, name, key=partial(_name_of, id_size))
    return at, at < len(entries) and _name_of(id_size, entries[at]) == name


def entry_for(name: bytes, blob: Blob) -> bytes:
    return b"%s %s\0%s" % (blob.mode.encode(), name.removesuffix(b"/"), bytes.fromhex(blob.sha))


def splice(
    fx: GitFx, entries: list[bytes], edits: Mapping[bytes, Blob | None], id_size: int
) -> dict[bytes, Blob]:
    """Edit a tree's entries in place, and give those replaced. Fails if a file and a folder would share a name."""
    replaced = {}
    # Removals first, so that a name may pass from a file to a directory in one commit.
    for name, entry in sorted(edits.items(), key=lambda edit: edit[1] is not None):
        at, held = locate(entries, name, id_size)
        bare = name.removesuffix(b"/")
        # A directory sorts just after the file of its name, so a later entry here means there is none.
        namesake = bare + b"/" if bare == name else bare
        ruled_out = bare == name and (at == len(entries) or _name_of(id_size, entries[at]) > namesake)
        if entry and not held and not ruled_out and locate(entries, namesake, id_size)[1]:
            reason = f"a file and a directory would share the name {decode(bare)!r}"
            fx.fail(GitFailure(command="write-tree", reason=reason))
        if held:
            replaced[name] = _blob_of(entries[at], id_size)
        entries[at : at + held] = [entry_for(name, entry)] if entry else []
    return replaced
