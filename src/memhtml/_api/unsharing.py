"""What the undo of one of a share's two commits means for the other.

The personal commit names the team's in a trailer. The team's says nothing of the personal one.
"""

from returns.result import Failure

from memhtml._api.memory import PERSONAL, TEAM, Memory, own, stores_of
from memhtml._core.git.history.log import commit_with_trailer, entries_named
from memhtml._core.git.process import off_loop
from memhtml.effect import Do, Raise, split
from memhtml.store import Store, Undone

_TRAILER = "Shared"


async def follow_undo(memory: Memory, store: str | None, done: Undone) -> list[str]:
    """Bring back the personal records if the team's half was undone, and say what became of the other half.

    The undo of the personal half leaves the team's store alone. This cannot fail, as an undo has landed.
    """
    personal = own(memory)
    with Do[object]() as fx:
        if store != TEAM:
            entries = await fx(off_loop("rev-list", entries_named, personal.root, [done.undone_sha]))
            sha, team = entries[done.undone_sha].commit.trailer(_TRAILER), stores_of(memory).get(TEAM)
            if not sha or (team and await _is_undone(fx, team, sha)):
                return []
            return [
                "this took nothing from the team's store. To take back what was shared, run "
                f"`memhtml undo {TEAM}:{sha[:10]}` in the project"
            ]
        tip = await fx(personal.tip())
        archiving = await fx(
            off_loop("rev-list", commit_with_trailer, personal.root, None, tip, _TRAILER, done.undone_sha)
        )
        if not archiving:
            return ["whoever shared these records has them archived in their own store, and can restore them"]
        if await _is_undone(fx, personal, archiving.sha):
            return []
        result = split(await personal.undo(archiving.sha, reason="the share was undone"))
        if isinstance(result, Failure):
            undo = f"memhtml undo {PERSONAL}:{archiving.sha[:10]}"
            return [f"your own copies were not brought back: {result.failure()}. `{undo}` tries again"]
        return [f"the records are personal again, by {result.unwrap().commit_sha[:10]} in your own store"]
    return [f"the share's commit in the other store could not be looked up: {fx.failure}"]


async def _is_undone(fx: Raise[object], store: Store, sha: str) -> bool:
    change = await fx(store.logged_change(sha))
    return bool(change and change.undone_by)
