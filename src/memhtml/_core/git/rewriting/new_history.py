"""Write a new history beside the old one, and move refs to it. All of it blocks."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.formats.packs import FRUGAL_PACKING, Packed, pack_object, write_pack
from memhtml._core.git.layout import layout_of
from memhtml._core.git.lease import leases_in, run_claimed
from memhtml._core.git.objects import read_objects
from memhtml._core.git.process import GitFx, command_line, decode, encode, nul_terminated, run_child, run_git
from memhtml._core.git.refs import head_ref, sync_ref
from memhtml._core.os.files import sync_directory
from memhtml._core.os.scratch import Spill
from memhtml._core.os.spool import Spool
from memhtml._core.os.system import python_program
from memhtml.effect import Raise
from memhtml.failures import GitFailure, MissingExtra, PurgeBlocked
from memhtml.failures.advice import install_extra

_TIME_LIMIT = 6 * 3600.0  # these children work through all of history
_PACK_BYTES = 32 << 20
_REF_LOCKS = ("refs/**/*.lock", "logs/**/*.lock", "reftable/*.lock", "*HEAD.lock", "packed-refs.lock")
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply")


class Revision(NamedTuple):
    """How a commit is written anew. ``files`` gives another blob, or none, for paths that the commit sets."""

    parents: Sequence[str]
    message: str
    files: Mapping[str, str | None]


class Ref(NamedTuple):
    """``sha`` is a commit, or an annotated tag that leads to ``commit``."""

    name: str
    sha: str
    commit: str


def require_filter_repo(fx: Raise[MissingExtra]) -> str:
    """Gives the Python that runs it."""
    if not (python := python_program()):
        reason = (
            "git-filter-repo needs a Python of its own, and this program is frozen or has Python embedded"
        )
        advice = "Install `memhtml-py[purge]` beside it, and run the `memhtml` command on this store."
        fx.fail(MissingExtra(reason=reason, advice=advice))
    if not find_spec("git_filter_repo"):
        reason = "git-filter-repo is not installed"
        fx.fail(MissingExtra(reason=reason, advice=install_extra("purge")))
    return python


def require_rewritable(fx: Raise[PurgeBlocked | GitFailure], root: Path) -> None:
    """Fail if the repository holds old history where a rewrite would miss it, or would destroy a person's work."""
    common = layout_of(fx, root).common_dir

    def has_refs(prefix: str) -> bool:
        return bool(run_git(fx, root, "for-each-ref", "--count=1", prefix).stdout)

    def refuse_if(found: object, reason: str, advice: str) -> None:
        if found:
            fx.fail(PurgeBlocked(reason=reason, advice=f"{advice} Then try again."))

    refuse_if(
        any(common.glob("worktrees/*")),
        "the repository has other worktrees, each with its own files, index and caches",
        "Commit what they hold, and remove them with `git worktree remove` or `git worktree prune`.",
    )
    refuse_if(
        has_refs("refs/stash"),
        "the store has stashes, which would be lost with the reflogs",
        "Take them back with `git stash pop`, or give them up with `git stash clear`.",
    )
    refuse_if(
        not head_ref(fx, root) or any(os.path.lexists(common / name) for name in _UNDER_WAY),
        "HEAD is detached, or a merge, a rebase or the like is under way",
        "Finish or abort that, and check out a branch.",
    )
    refuse_if(
        (common / "shallow").exists() or any(common.glob("objects/pack/*.promisor")),
        "the store is a shallow or partial clone, so it lacks some of its history",
        "Make a whole clone, or run `git fetch --unshallow` if it is only shallow.",
    )
    refuse_if(
        (common / "objects/info/alternates").exists(),
        "the store borrows objects from another repository, where they would stay",
        "Run `git repack -a -d`, and delete .git/objects/info/alternates.",
    )
    refuse_if(
        has_refs("refs/replace") or (common / "info/grafts").exists(),
        "replace refs or grafts hide some of the store's history",
        "Remove them with `git replace -d`, and delete .git/info/grafts.",
    )


def list_refs(fx: GitFx, root: Path) -> list[Ref]:
    """Every ref that leads to a commit, but for the symbolic ones."""
    listed = run_git(fx, root, "for-each-ref", "--format=%(refname) %(objectname) %(symref)").line
    refs = [
        fields for fields in (line.rstrip(" ").split(" ") for line in listed.split("\n")) if len(fields) == 2
    ]
    commits = read_objects(fx, root, [f"{sha}^{{commit}}" for _, sha in refs], content=False)
    return [Ref(name, sha, found.sha) for (name, sha), found in zip(refs, commits, strict=True) if found]


class NewBlobs:
    """Names blobs, and unless ``dry`` stores them, a pack at a time. Call `flush` at the end."""

    def __init__(self, fx: GitFx, root: Path, *, dry: bool) -> None:
        self._fx, self._layout, self._dry = fx, layout_of(fx, root), dry
        self._waiting: list[Packed] = []
        self._size = 0

    def add(self, content: bytes) -> str:
        if not self._dry:
            self._waiting.append(pack_object(self._layout, b"blob", content))
            self._size += sum(map(len, self._waiting[-1].data))
            if self._size > _PACK_BYTES:
                self.flush()
        return self._layout.object_id(b"blob", content)

    def flush(self) -> None:
        if self._waiting:
            write_pack(self._fx, self._layout, self._waiting)
        self._waiting, self._size = [], 0


def write_history(
    fx: Raise[MissingExtra | GitFailure],
    root: Path,
    revisions: Mapping[str, Revision],
    known: Mapping[str, str],
) -> Mapping[str, str]:
    """Store the revised commits durably, and give the new id of each, and of those ``known`` to have one already."""
    if not revisions:
        return known
    python = require_filter_repo(fx)
    span = _span(revisions)
    shape = ("--no-data", "--show-original-ids", "--reference-excluded-parents", "--reencode=no")
    importing = ("fast-import", "--quiet", "--done", "--date-format=raw-permissive")
    orders = {
        "export": command_line(root, ["fast-export", *shape, "--use-done-feature", *span], FRUGAL_PACKING),
        "import": command_line(
            root, importing, ["core.ignorecase=false", "fastimport.unpackLimit=0", *FRUGAL_PACKING]
        ),
        "known": known,
    }
    program = [python, "-P", str(Path(__file__).with_name("filter_program.py"))]
    inherit = [lease.lock.fd for lease in leases_in(fx, root)]
    with tempfile.TemporaryFile() as file:
        file.writelines(f"{sha} {json.dumps(revision)}\n".encode() for sha, revision in revisions.items())
        file.seek(0)
        asked, said = json.dumps(orders | {"revisions": file.fileno()}).encode(), Spool(b"\n")
        inherit.append(file.fileno())
        output = run_child(fx, "filter-repo", program, asked, {}, inherit, _TIME_LIMIT, None, said.write)
    if output.code:
        fx.fail(output.failure())
    sync_directory(layout_of(fx, root).packs)
    new_ids = Spill[str]()
    for old, new in (line.decode().split() for line in said):
        new_ids[old] = new
    return new_ids


def _span(revisions: Mapping[str, Revision]) -> list[str]:
    """The range of just these commits, as git takes it."""
    parents = {parent for revision in revisions.values() for parent in revision.parents}
    tips = [sha for sha in revisions if sha not in parents]
    parents.difference_update(revisions)
    return [*tips, *(f"^{sha}" for sha in parents)]


def run_upkeep(
    fx: GitFx, root: Path, *arguments: str, stdin: bytes = b"", inherit: Sequence[int] = ()
) -> None:
    """Run a child that may lock any ref, or take long. The caller holds the checkout lock."""
    leases = leases_in(fx, root)
    child = partial(
        run_git,
        fx,
        root,
        *arguments,
        stdin=stdin,
        accept=None,
        env={"GIT_REF_PARANOIA": "1"},
        settings=FRUGAL_PACKING,
        inherit=[*(lease.lock.fd for lease in leases), *inherit],
        time_limit=_TIME_LIMIT,
    )
    output = run_claimed(leases, _REF_LOCKS, "", child)
    if output.code:
        fx.fail(output.failure())


def move_refs(
    fx: GitFx, root: Path, refs: Sequence[Ref], new_ids: Mapping[str, str], reword: Callable[[str], str]
) -> None:
    """Move refs to the new commits. An annotated tag is made anew, reworded and unsigned."""

    def moved(sha: str) -> str:
        if sha in new_ids:
            return new_ids[sha]
        [tag] = read_objects(fx, root, [sha])
        assert tag
        header, _, said = decode(tag.content).partition("\n\n")
        target, _, header = header.removeprefix("object ").partition("\n")
        said = re.split(r"(?m)^-----BEGIN [A-Z ]*(?:SIGNATURE|MESSAGE)-----$", said)[0]
        content = encode(f"object {moved(target)}\n{header}\n\n{reword(said)}")
        return run_git(fx, root, "hash-object", "-t", "tag", "-w", "--stdin", stdin=content).line

    if moving := [ref for ref in refs if ref.commit in new_ids]:
        orders = nul_terminated(f"update {ref.name}\0{moved(ref.sha)}\0{ref.sha}" for ref in moving)
        run_upkeep(fx, root, "update-ref", "-z", "--stdin", stdin=orders)
        for ref in moving:
            sync_ref(fx, root, ref.name)
