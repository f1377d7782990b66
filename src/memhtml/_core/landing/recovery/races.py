"""Put back a landing that a git command dropped by accident, in the ways that no lock of git's prevents.

``git reset``, which ``git stash`` runs, reads HEAD before it locks the index and sets the branch to that commit after
unlocking it, as ``git rebase --abort`` does to the commit at which the rebase began. ``git commit`` and ``git stash
pop`` read the index before they lock it, and may write that copy back. A merge that fails resets the checkout to the
HEAD that it began with.
"""

import os
import re
import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.checkout import blob_id, working_id
from memhtml._core.git.history.reflog import parents_of_lost_commits, reaches, reflog
from memhtml._core.git.index import index_stamp, staged_ids, was_left_by_a_commit
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import Change, Files, diff_trees, resolve_commit
from memhtml._core.git.process import GitFx, attempt
from memhtml._core.git.refs import REFLOG_MESSAGE, head_ref
from memhtml._core.landing.recovery.bystanders import may_be_overtaking, may_have_overtaken
from memhtml._core.landing.recovery.doubts import DroppedWrite, keep_doubt, recent, still_dropped
from memhtml._core.landing.recovery.note import Doubt, LastLanding, Note, read_note, sign_off, write_note
from memhtml._core.landing.recovery.site import Site
from memhtml.effect import events, split

_SAMPLE = 8
# The entries of the reflog that are meant to leave the branch where it is, and those that only add to it.
_IN_PLACE = r"reset: moving to HEAD$|[^:]*\(abort\):|rebase: aborting"
_ONWARD = ("commit", "pull", "merge", "rebase", "cherry-pick", "revert", "am:", REFLOG_MESSAGE)


def landing_now(
    fx: GitFx, root: Path, ref: str, old: str | None, new: str, changes: Sequence[Change]
) -> LastLanding:
    """The note's entry for a landing that the checkout has just been given."""
    files = [change.path for change in changes if change.new][-_SAMPLE:]
    return LastLanding(ref, old, new, index_stamp(fx, root), files, may_be_overtaking(root))


def note_landing(root: Path, ref: str, old: str | None, new: str, changes: Sequence[Change]) -> None:
    """Note that a move has ended in this landing. It blocks. It cannot fail, as the commit stands without it."""
    landing = split(attempt("update-ref", landing_now, root, ref, old, new, changes)).value_or(None)
    sign_off(root, lambda note: note._replace(move=None, landing=landing))


def forget_replaced_commit(fx: GitFx, root: Path) -> None:
    """Keep the note from naming a commit that a rewrite of history is about to delete. Raises ``OSError``."""
    note = read_note(root)
    if note.doubts:
        head = resolve_commit(fx, root, "HEAD")
        doubts = [doubt for doubt in note.doubts if head and reaches(fx, root, head, doubt.new)]
        write_note(root, note := note._replace(doubts=doubts), sync=True)
    if not (last := note.landing):
        return
    tip = resolve_commit(fx, root, last.ref)
    if not (tip and reaches(fx, root, tip, last.new)):
        write_note(root, note._replace(landing=None), sync=True)
    elif last.old and not reaches(fx, root, tip, last.old):
        write_note(root, note._replace(landing=last._replace(old=None)), sync=True)


class Dropped(NamedTuple):
    """The changes from ``old`` to ``new`` were dropped. They include the ``last`` landing.

    Unless it ``is_accident``, someone may have meant it.
    """

    last: LastLanding
    old: str
    new: str
    is_accident: bool = True


def find_dropped_landing(fx: GitFx, site: Site, note: Note) -> Dropped | None:
    """What a racing git command dropped. It starts no child unless another program changed the index or branch."""
    return _dropped(fx, site.root, note.landing, site.tips) if note.landing else None


def dropped_writes(fx: GitFx, root: Path) -> list[DroppedWrite]:
    """The writes that git has taken back, and that no repair will put back. It needs no lock."""
    try:
        note = read_note(root)
    except OSError:  # the next write fails for it, and says why
        return []
    doubts = recent(note.doubts)
    if note.landing and (dropped := _dropped(fx, root, note.landing, {})) and not dropped.is_accident:
        doubts.append(Doubt(dropped.old, dropped.new, time.time()))
    return still_dropped(fx, root, doubts)


def _dropped(fx: GitFx, root: Path, last: LastLanding, tips: Mapping[str, str | None]) -> Dropped | None:
    tip = tips.get(last.ref) or resolve_commit(fx, root, last.ref)
    same_index = index_stamp(fx, root) == last.stamp
    if not tip or (tip == last.new and same_index) or head_ref(fx, root) != last.ref:
        return None
    rewound = _rewound(fx, root, last) if tip != last.new else None
    if rewound and not reaches(fx, root, tip, rewound.new):
        return rewound
    return None if same_index else _unstaged(fx, root, last, tip)


async def put_back(site: Site, dropped: Dropped) -> None:
    root, (last, old, new, is_accident) = site.root, dropped
    if not is_accident:
        return await site.run(_name_dropped, site, old, new)

    def missing(fx: GitFx) -> tuple[list[str], Files]:
        if not (tip := resolve_commit(fx, root, last.ref)):
            return [], {}
        since = {change.path for change in diff_trees(fx, root, old, tip)}
        files = {path: blob for path, _, blob in diff_trees(fx, root, old, new) if path not in since}
        return [tip] if reaches(fx, root, tip, new) else [tip, new], files

    async def check_out(sha: str) -> None:
        await site.fx(site.git.restore_checkout(root, old, new, torn=True, to=sha))

    await site.lock_index()
    parents, files = await site.run(missing)
    if not parents:  # the branch has just been deleted
        return
    if files or len(parents) > 1:
        summary = "restore what a racing git command dropped"
        ends = parents[0], await site.commit(last.ref, parents, files, summary, check_out)
    else:
        await check_out(parents[0])
        ends = old, last.new
    # The command may still be at work, and drop this repair, or the landing once more.
    await site.run(lambda fx: note_landing(root, last.ref, *ends, diff_trees(fx, root, *ends)))
    text = f"put back what a racing git command dropped in {root}"
    events.note("repair", text, level=events.WARNING, what="dropped-write")


def _name_dropped(fx: GitFx, site: Site, old: str, new: str) -> None:
    notices = list(map(str, still_dropped(fx, site.root, [Doubt(old, new, time.time())])))
    site.notices += notices
    if notices and keep_doubt(site.root, old, new):
        events.note("repair", notices[0], level=events.WARNING, what="doubtful-write")


def _rewound(fx: GitFx, root: Path, last: LastLanding) -> Dropped | None:
    """The commits that a reset to ``HEAD`` or an abort moved the branch back over. It moves only in a race."""
    dropped = None
    for (sha, action), (before, _) in pairwise(reflog(fx, root, last.ref)):
        if (sha, action) == (last.new, REFLOG_MESSAGE):
            return dropped
        if re.match(_IN_PLACE, action):
            dropped = Dropped(last, sha, before) if sha != before else dropped
        elif not action.startswith(_ONWARD):
            break  # someone has moved the branch on purpose
    return None


def _unstaged(fx: GitFx, root: Path, last: LastLanding, tip: str) -> Dropped | None:
    """The last landings, if a git command that they overtook has put back the index from before them.

    ``git rm`` can leave the same entries, on purpose. So it is an accident only with a sign of that command.
    """
    bases = _unstaged_bases(fx, root, last, with_files=True)
    if not (bases and reaches(fx, root, tip, last.new)):
        return None
    if last.overtaking:
        return Dropped(last, bases[-1], last.new)
    # A racing `git commit` leaves the working files alone.
    index_only = _unstaged_bases(fx, root, last, with_files=False)
    if index_only and (
        (tip == last.new and was_left_by_a_commit(fx, root))
        or not parents_of_lost_commits(fx, root).isdisjoint(index_only)
    ):
        return Dropped(last, index_only[-1], last.new)
    if _was_removed_on_purpose(fx, root, last, bases[-1], tip):
        return None
    return Dropped(last, bases[-1], last.new, is_accident=False)


def _was_removed_on_purpose(fx: GitFx, root: Path, last: LastLanding, base: str, tip: str) -> bool:
    """Whether the landings since ``base`` are gone just as ``git rm`` leaves them, with no trace of another command."""
    if not last.stamp or may_have_overtaken(layout_of(fx, root), landed_ns=last.stamp[1]):
        return False
    if tip == last.new and was_left_by_a_commit(fx, root):  # or by the checkout of an older one
        return False
    changes = diff_trees(fx, root, base, last.new)
    return not any(change.old or os.path.lexists(root / change.path) for change in changes)


def _unstaged_bases(fx: GitFx, root: Path, last: LastLanding, *, with_files: bool) -> list[str]:
    """The parent of each of the last commits that `_is_unstaged`, the latest first."""
    bases: list[str] = []
    old = last.old
    while old and _is_unstaged(fx, root, bases[-1] if bases else last.new, old, with_files=with_files):
        bases.append(old)
        old = resolve_commit(fx, root, f"{old}^")
    return bases


def _is_unstaged(fx: GitFx, root: Path, new: str, old: str, *, with_files: bool) -> bool:
    """Whether, where two commits differ, the index is wholly as the old, and the working files are as the new.

    ``with_files``, they may have been put back too.
    """
    changes = diff_trees(fx, root, old, new)
    if not changes or staged_ids(fx, root, changes) != [blob_id(change.old) for change in changes]:
        return False
    for path, before, after in changes:
        allowed = [blob_id(after), blob_id(before)] if with_files else [blob_id(after)]
        if working_id(fx, root, path, allowed) not in allowed:
            return False
    return True
