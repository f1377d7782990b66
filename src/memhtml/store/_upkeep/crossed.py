"""Find and reopen the facts that a sync by release 1.1 archived whole, because two clones had chosen differently."""

from collections.abc import Iterable, Sequence

from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import is_archived_path, workspace_of
from memhtml._core.head.view import by_key
from memhtml._core.landing.commits import message
from memhtml._core.lineage.tracer import Tracer
from memhtml._core.lineage.versions import Versions
from memhtml.effect import Do, Raise
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.head import HeadView
from memhtml.store._branch import Branch
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import ChangeFailure, DuplicateContent


def crossed_choices(
    tracer: Tracer, view: HeadView, superseding: Iterable[str]
) -> tuple[tuple[str, ...], ...]:
    """The paths of each such fact's records. ``superseding`` are the archived records that supersede another."""
    groups = Versions(view, tracer).crossed(list(filter(None, map(view.get, superseding))))
    return tuple(
        tuple(record.path for record in group)
        for group in groups
        # Someone may have written one of them again.
        if all(
            is_archived_path(path)
            for record in group
            for path in by_key(view, "text", workspace_of(record.path), text_key(record))
        )
    )


async def reopen(
    fx: Raise[ChangeFailure], branch: Branch, groups: Sequence[Sequence[str]]
) -> tuple[tuple[str, ...], str | None]:
    """Restore these records, which puts each group in conflict. Gives their new paths, and the commit."""

    def restored(plan: Plan, path: str) -> str | None:
        with Do[InvalidMemory | PathNotFound | DuplicateContent]() as restoring:
            return plan.restore(restoring, path).path
        _ = restoring.failure  # it has come back meanwhile
        return None

    def planning(plan: Plan) -> tuple[str, ...]:
        return tuple(filter(None, (restored(plan, path) for group in groups for path in group)))

    done = await branch.change(
        fx, planning, message("doctor", "reopen conflicts that were settled both ways")
    )
    return done.value, done.commit_sha
