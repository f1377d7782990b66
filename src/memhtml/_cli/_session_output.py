"""What the session commands show on a terminal, and the problem that an unlanded commit is."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, assert_never

from memhtml._cli._frame import Problem, table, text
from memhtml._cli._options import short
from memhtml.failures import DirtyTree, StorageFailure
from memhtml.session import CommitOutcome, Committed, PruneReport, RebaseNeeded, Refused, WorktreeDirty
from memhtml.session.preview import FileChange, Listed, Preview

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text


def describe(outcome: CommitOutcome) -> Iterator[Text]:
    heading = text(f"{outcome.kind}: ", "green" if isinstance(outcome, Committed) else "yellow")
    match outcome:
        case Committed():
            yield heading + text(
                short(outcome.sha) + ", by an earlier call that was cut off" * outcome.recovered
            )
            yield from (text(f"  {path}") for path in outcome.paths)
            yield from (
                text(f"  {it.path} contradicts {it.against}", "yellow") for it in outcome.contradictions
            )
            if not outcome.worktree_synced:
                yield text(
                    "  Its branch is not checked out: merge it before you read, search or sync.", "yellow"
                )
        case RebaseNeeded():
            yield heading + text(f"the branch has moved on to {short(outcome.main_sha)}")
        case Refused():
            yield heading + text("nothing was written")
            yield from (text(f"  {it.kind}: {it}") for it in outcome.violations)
        case WorktreeDirty():
            yield heading + text("nothing was written")
        case _:
            assert_never(outcome)


def problem_of(outcome: CommitOutcome, id: str, dropped: bool) -> Problem | None:
    if isinstance(outcome, Committed):
        return None
    if isinstance(outcome, WorktreeDirty):
        return Problem.of(DirtyTree(paths=outcome.paths))
    if isinstance(outcome, RebaseNeeded):
        advice = f"Run `memhtml session rebase --id {id}`, then commit again."
        return Problem(
            "ERR_WRITE_CONFLICT", f"the branch has moved on from the base of session {id}", (advice,)
        )
    if not outcome.violations:
        advice = f"Add some with `memhtml session put --id {id}`."
        return Problem("ERR_INVALID_MEMORY", f"session {id} has no ops to commit", (advice,))
    more = f", and {len(outcome.violations) - 1} more" if outcome.violations[1:] else ""
    advice = "The log keeps its ops. Add --drop-refused to set the refused ones aside and land the rest."
    advice = f"The dropped ops are kept in .memhtml/sessions/{id}.dropped.jsonl." if dropped else advice
    return Problem("ERR_INVALID_MEMORY", f"refused: {outcome.violations[0]}{more}", (advice,))


def unified_diff(change: FileChange) -> str:
    names = (f"a/{change.source}" if change.source else "/dev/null", f"b/{change.path}")
    lines = difflib.unified_diff(
        change.before.splitlines(), change.after.splitlines(), *names, n=1, lineterm=""
    )
    return "\n".join(lines) or f"--- {names[0]}\n+++ {names[1]}"


def show_preview(preview: Preview) -> Iterator[RenderableType]:
    for change in preview.changes:
        for at, line in enumerate(unified_diff(change).split("\n")):
            yield text(line, "bold" if at < 2 else {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], ""))
    if preview.staged.findings:
        yield text("A commit would be refused:", "yellow")
        yield from (f"  {it.kind}: {it}" for it in preview.staged.violations)
    elif not preview.changes:
        yield "A commit would change nothing."


def _age(since: datetime) -> str:
    seconds = max((datetime.now(UTC) - since).total_seconds(), 0)
    size, unit = next((it for it in ((86400, "d"), (3600, "h"), (60, "min")) if seconds >= it[0]), (1, "s"))
    return f"{seconds // size:.0f} {unit}"


def show_sessions(listed: Sequence[Listed]) -> Iterator[RenderableType]:
    rows = [
        (id, _age(at), None, text(log, "red"))
        if isinstance(log, StorageFailure)
        else (
            id,
            _age(at),
            len(log.ops),
            log.ref.removeprefix("refs/heads/") + " (commit pending)" * bool(log.pending),
        )
        for id, at, log in listed
    ]
    yield table(("Session", "Age", "Ops", "Branch"), rows) if rows else "No sessions."


def show_pruned(report: PruneReport) -> Iterator[RenderableType]:
    counts = {
        "empty logs": report.logs,
        "locks": report.locks,
        "index files": report.indexes,
        "refs": report.refs,
    }
    removed = ", ".join(f"{name}: {it.count}" for name, it in counts.items() if it.count) or "nothing"
    yield f"{'Would remove' if report.dry_run else 'Removed'} {removed}."
    for log in report.unlanded:
        yield text(
            f"Kept {log.id}: its ops ({log.ops}) have waited {_age(log.modified_at)} for a commit.", "yellow"
        )
    yield from (text(f"Kept {id}: its log cannot be read.", "red") for id in report.unreadable)
    yield from (f"Skipped {id}: it is in use." for id in report.busy)
