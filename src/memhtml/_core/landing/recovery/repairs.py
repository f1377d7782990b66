"""The ordered list of repairs. Every writer goes through it once it has the checkout lock, as ``doctor --fix`` does."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Final, Generic, NamedTuple, TypeVar

from memhtml._core.git.plumbing import Plumbing
from memhtml._core.git.private import private_path
from memhtml._core.git.process import GitFx, is_bare
from memhtml._core.landing.recovery import lock_files, moves, older_notes, power_cuts, pushes, races
from memhtml._core.landing.recovery.note import FOLDER, Note, read_note
from memhtml._core.landing.recovery.site import Site
from memhtml._core.os.files import failing_as
from memhtml.effect import Do, Raise, events
from memhtml.failures import GitFailure, StorageFailure

T = TypeVar("T")

_TRIES = 5


class Repair(NamedTuple, Generic[T]):
    """One kind of damage. ``find`` blocks, changes nothing, and gives something false if there is no such damage.

    ``mend`` is given what was found. If it is killed, ``find`` must find what is left.
    """

    find: Callable[[GitFx, Site, Note], T | None]
    mend: Callable[[Site, T], Awaitable[None]]


_CLAIM = Repair(lock_files.find_claim, lock_files.clear_claim)
_SWAP = Repair(lock_files.find_killed_swap, lock_files.clear_swap)
_INDEX_LOCK = Repair(lock_files.find_index_to_lock, lock_files.take_over_index)
_POWER_CUT = Repair(power_cuts.find_power_cut, power_cuts.mend_after_power_cut)
_DROPPED_LANDING = Repair(races.find_dropped_landing, races.put_back)

REPAIRS: Final[Sequence[Repair[Any]]] = (
    Repair(older_notes.find_older_notes, older_notes.take_in_older_notes),
    # git's lock files come first, since they would stop the git commands of every other repair.
    _CLAIM,
    _SWAP,
    Repair(lock_files.find_killed_move, lock_files.clear_locks_of_move),
    _INDEX_LOCK,
    # Then the index, which all that follow read.
    Repair(power_cuts.find_damaged_index, power_cuts.rebuild_index),
    # The branch is put right before the checkout is made to match it.
    Repair(moves.find_move_without_commits, moves.forget_move),
    Repair(moves.find_partial_commit, moves.undo_partial_commit),
    Repair(moves.find_unfinished_move, moves.restore_checkout),
    # Blank files would look like edits to the last, which may also need the landing that this finds in the reflog.
    _POWER_CUT,
    _DROPPED_LANDING,
)

BARE_REPAIRS: Final[Sequence[Repair[Any]]] = (
    _CLAIM,
    _SWAP,
    Repair(pushes.find_killed_push, pushes.clear_locks_of_push),
    _INDEX_LOCK,
    Repair(pushes.find_missing_settings, pushes.take_in_repository),
)
"""A bare store changes in one step, so a killed writer can leave only lock files."""


async def recover(
    fx: Raise[GitFailure | StorageFailure], root: Path, git: Plumbing, *, torn: bool = True
) -> Sequence[str]:
    """Repair what a kill, a power cut or a racing git command left. The caller holds the checkout lock.

    ``torn`` is false only if the caller knows that the interrupted move wrote its files whole. It gives the
    `Site.notices`.
    """
    repairs = BARE_REPAIRS if is_bare(root) else REPAIRS
    await _go_through(repairs, site := Site(fx, root, git, torn), trusted=False)
    return site.notices


async def review_last_landing(site: Site) -> None:
    """Repeat the repairs that need the note's last landing, just before the next one takes its place."""
    await _go_through((_POWER_CUT, _DROPPED_LANDING), site)


async def _go_through(repairs: Sequence[Repair[Any]], site: Site, *, trusted: bool = True) -> None:
    """Make each repair that is due, in order. If none is, that costs one visit to a thread.

    Unless the note's folder is ``trusted``, it is checked that git did not bring it.
    """

    def next_due(fx: GitFx, remaining: Iterator[Repair[Any]]) -> tuple[Repair[Any], object] | None:
        with failing_as(site.fx, "checkout.record"):
            if not trusted:
                private_path(site.root, FOLDER)
            note = read_note(site.root)
        return next(((repair, found) for repair in remaining if (found := repair.find(fx, site, note))), None)

    async with site.held:
        # A repair that commits keeps git's index locked, so only the commands that were under way can overtake it.
        for tries in range(_TRIES):
            remaining = iter(repairs)
            with Do[GitFailure]() as race:
                site.race = race
                while due := await site.run(next_due, remaining):
                    repair, found = due
                    await repair.mend(site, found)
                return
            events.note("retry", f"{race.failure.reason}; trying again", attempt=tries + 1, tag="raced")
        site.fx.fail(race.failure)
