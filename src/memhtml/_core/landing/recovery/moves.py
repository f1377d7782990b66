"""Repairs of a move that was begun and not finished."""

from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from memhtml._core.git.history.reflog import reaches
from memhtml._core.git.objects import Blob, Files, diff_trees, read_contents, resolve_commit
from memhtml._core.git.process import GitFx
from memhtml._core.git.refs import head_ref, sync_ref
from memhtml._core.landing.recovery.note import Move, Note, sign_off
from memhtml._core.landing.recovery.site import Site
from memhtml._core.os.threads import in_thread
from memhtml.effect import events


def find_move_without_commits(fx: GitFx, site: Site, note: Note) -> bool:
    """Whether a commit of the move has been deleted, so that nothing can tell what the move wrote."""
    ends = (note.move.new, note.move.old) if note.move else ()
    return not all(resolve_commit(fx, site.root, sha) for sha in ends if sha)


async def forget_move(site: Site, _: object) -> None:
    await in_thread(sign_off, site.root, lambda note: note._replace(move=None))


class PartialCommit(NamedTuple):
    """Someone has committed a part of ``move``, up to ``tip``. ``files`` is what those paths held before."""

    move: Move
    tip: str
    files: Files


def find_partial_commit(fx: GitFx, site: Site, note: Note) -> PartialCommit | None:
    """The part of the move that someone has committed, if it loses or tears a record."""
    if not (move := note.move) or not (old := move.old):
        return None
    root, tip = site.root, resolve_commit(fx, site.root, move.ref)
    if not tip or tip in (old, move.new) or head_ref(fx, root) != move.ref:
        return None
    if reaches(fx, root, tip, move.new) or not reaches(fx, root, tip, old):
        return None
    files = _to_take_back(fx, root, old, move.new, tip)
    return PartialCommit(move, tip, files) if files else None


def _to_take_back(fx: GitFx, root: Path, old: str, new: str, tip: str) -> Files:
    changes = diff_trees(fx, root, old, new)
    since = {change.path: change.new for change in diff_trees(fx, root, old, tip)}
    taken = [change for change in changes if change.path in since]
    added_since = {basename(path) for path, blob in since.items() if blob}
    half_moved = any(not change.old and not since.get(change.path) for change in changes)

    def is_lost(path: str, after: Blob | None) -> bool:
        if not (held := since[path]):
            return after is not None or (half_moved and basename(path) not in added_since)
        if not after or held.sha == after.sha:
            return False
        committed, whole = read_contents(fx, root, [held.sha, after.sha])
        return whole.startswith(committed.rstrip(b"\0"))

    if not (lost := {change.path for change in taken if is_lost(change.path, change.new)}):
        return {}
    return {path: before for path, before, after in taken if path in lost or since[path] == after}


async def undo_partial_commit(site: Site, found: PartialCommit) -> None:
    move, tip, files = found

    async def check_out(sha: str) -> None:
        await site.fx(site.git.restore_checkout(site.root, sha, tip, torn=False, keep=move.adopted, to=sha))

    summary = "undo the part of an unfinished change that was committed"
    await site.commit(move.ref, [tip], files, summary, check_out)
    site.torn = True
    text = f"undid the committed part of an unfinished change in {site.root}"
    events.note("repair", text, level=events.WARNING, what="partial-commit")


def find_unfinished_move(fx: GitFx, site: Site, note: Note) -> Move | None:
    return note.move


async def restore_checkout(site: Site, move: Move) -> None:
    """Make the paths of the move match HEAD, whether or not the ref had moved."""
    root = site.root
    await site.fx(site.git.restore_checkout(root, move.old, move.new, torn=site.torn, keep=move.adopted))
    # The dead writer may have moved the ref without syncing it, and a retry is about to acknowledge that.
    await site.run(sync_ref, root, move.ref)
    events.note("repair", f"put the checkout in {root} back in step with its branch", what="checkout")
    await forget_move(site, move)
