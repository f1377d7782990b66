"""Repairs of the lock files of git's that a killed writer left."""

import os

from memhtml._core.git.index import index_lock_of
from memhtml._core.git.lease import matching_locks, remove_locks
from memhtml._core.git.process import TIME_LIMIT, GitFx
from memhtml._core.git.refs import NEXT_TIP, clear_next_tip, ref_locks
from memhtml._core.landing.recovery.note import Claim, Move, Note, sign_off
from memhtml._core.landing.recovery.site import Site


def find_claim(fx: GitFx, site: Site, note: Note) -> tuple[Claim, bool] | None:
    return (note.claim, note.was_damaged) if note.claim else None


async def clear_claim(site: Site, found: tuple[Claim, bool]) -> None:
    """Remove the lock files that a killed child of ours left. It has ended, since it held the checkout lock too."""
    claim, was_damaged = found

    def clear(fx: GitFx) -> None:
        if was_damaged:  # the note's time is no surer than its content
            remove_locks(matching_locks(fx, site.root, claim.locks), claim.since - TIME_LIMIT, claim.commit)
        remove_locks(matching_locks(fx, site.root, claim.locks), claim.since, claim.commit)
        sign_off(site.root, lambda note: note._replace(claim=None))

    await site.run(clear)


def find_killed_swap(fx: GitFx, site: Site, note: Note) -> bool:
    return os.path.lexists(site.root / NEXT_TIP)


async def clear_swap(site: Site, _: bool) -> None:
    await site.run(clear_next_tip, site.root)


def find_killed_move(fx: GitFx, site: Site, note: Note) -> Move | None:
    return note.move if site.torn else None


async def clear_locks_of_move(site: Site, move: Move) -> None:
    await site.run(lambda fx: remove_locks(ref_locks(fx, site.root, move.ref), move.since, move.new))


def find_index_to_lock(fx: GitFx, site: Site, note: Note) -> bool:
    """Whether a killed writer left ``index.lock``, or a move that no git command should see half undone."""
    return note.move is not None or index_lock_of(fx, site.root).is_abandoned(fx)


async def take_over_index(site: Site, _: bool) -> None:
    await site.lock_index()
