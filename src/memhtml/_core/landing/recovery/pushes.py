"""The repairs of a bare store after a killed push, and of one that git made, as with ``git clone --bare``."""

from collections.abc import Sequence
from pathlib import Path

from memhtml._core.git.bare import (
    add_push_settings,
    add_tip_check,
    missing_push_settings,
    point_head_at_store,
)
from memhtml._core.git.layout import layout_of
from memhtml._core.git.lease import is_left_by_a_push, matching_locks, remove_if_idle
from memhtml._core.git.objects import resolve_commit
from memhtml._core.git.process import GitFx
from memhtml._core.landing.recovery.note import Note
from memhtml._core.landing.recovery.site import Site


def find_killed_push(fx: GitFx, site: Site, note: Note) -> bool:
    """We move a branch without ``HEAD.lock``, so no write would meet it, and it can stop every push."""
    return is_left_by_a_push(site.root / "HEAD.lock")


async def clear_locks_of_push(site: Site, _: bool) -> None:
    def clear(fx: GitFx) -> None:
        for lock in filter(is_left_by_a_push, matching_locks(fx, site.root, ["refs/**/*.lock", "HEAD.lock"])):
            remove_if_idle(lock)

    await site.run(clear)


def find_missing_settings(fx: GitFx, site: Site, note: Note) -> Sequence[str]:
    return missing_push_settings(site.root)


async def take_in_repository(site: Site, keys: Sequence[str]) -> None:
    """A clone has neither the settings nor the hooks of the store that it was made from."""
    # This happens once in a store's life, so no other write pays for the imports.
    from memhtml._core.git.rewriting.push_guard import refuse_pushes_of
    from memhtml._core.lineage.purges.marks import purged_blobs, replaced_by_1_1

    def take_in(fx: GitFx, root: Path) -> None:
        point_head_at_store(fx, root)
        add_tip_check(root)
        if tip := resolve_commit(fx, root, "HEAD"):
            blobs, commits = purged_blobs(fx, root, tip), replaced_by_1_1(fx, root, tip)
            if warning := refuse_pushes_of(fx, layout_of(fx, root), blobs, commits):
                site.notices.append(warning)
        add_push_settings(fx, root, keys)  # last, since the settings say that all this was done

    await site.run(take_in, site.root)
