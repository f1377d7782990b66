"""Store a chain of commits in one pack, with a number of git children that does not grow with its length."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import (
    FILE_MODE,
    TREE_MODE,
    Blob,
    folders_of,
    read_objects,
    recent_builds,
    run_as_someone,
    splice,
    tree_entries,
)
from memhtml._core.git.packs import Packed, pack_delta, pack_object, write_pack
from memhtml._core.git.process import GitFx, encode


class Link(NamedTuple):
    """One commit of a chain: the files that it sets or removes, and its message."""

    files: Mapping[str, bytes | None]
    message: str


def write_chain(fx: GitFx, root: Path, base: str, links: Sequence[Link]) -> list[str]:
    """Store each link as a commit on the one before, starting from ``base``, synced to disk. Gives their ids."""
    layout = layout_of(fx, root)
    id_size = len(layout.null_id) // 2
    folders = list(folders_of(fx, [path for link in links for path in link.files]))
    found = read_objects(fx, root, [f"{base}:{folder}" for folder in folders])
    trees = {
        folder: tree_entries(it.content if it and it.kind == b"tree" else b"", id_size)
        for folder, it in zip(folders, found, strict=True)
    }
    people = [run_as_someone(fx, root, "var", f"GIT_{it}_IDENT").stdout for it in ("AUTHOR", "COMMITTER")]
    objects: list[Packed] = []
    # A large folder's tree is as long as thousands of records. So only its last version is stored whole, and each
    # earlier one as a delta from the next.
    latest: dict[str, tuple[str, bytes]] = {}
    commits = [base]
    for files, message in links:
        edits: dict[str, dict[bytes, Blob | None]] = {folder: {} for folder in folders_of(fx, files)}
        for path, content in files.items():
            folder, _, name = path.rpartition("/")
            objects += [] if content is None else [pack_object(layout, b"blob", content)]
            edits[folder][encode(name)] = None if content is None else Blob(FILE_MODE, objects[-1].sha)
        for folder in sorted(edits, key=len, reverse=True):
            splice(fx, trees[folder], edits[folder], id_size)
            content = b"".join(trees[folder])
            sha = layout.object_id(b"tree", content)
            old_sha, old = latest.get(folder, (sha, b""))
            if old_sha != sha:
                # git takes no delta that is shorter than four bytes, as one that gives nothing would be.
                objects.append(
                    pack_delta(old_sha, old, sha, content) if old else pack_object(layout, b"tree", old)
                )
            latest[folder] = sha, content
            if folder:
                parent, _, name = folder.rpartition("/")
                edits[parent][encode(name) + b"/"] = Blob(TREE_MODE, sha) if content else None
        header = f"tree {latest[''][0]}\nparent {commits[-1]}\n".encode() + b"author %scommitter %s\n" % (
            *people,
        )
        objects.append(pack_object(layout, b"commit", header + message.encode(errors="replace")))
        commits.append(objects[-1].sha)
    # Of two forms of one object, the pack keeps the later. So every delta leads on to a whole tree, in no circle.
    objects += [pack_object(layout, b"tree", content) for _, content in latest.values()]
    recent_builds(layout.common_dir).keep_files.append((commits[-1], write_pack(fx, layout, objects)))
    return commits[1:]
