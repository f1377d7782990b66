"""The commands that create a store and check on it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from memhtml._api import store as _wire
from memhtml._api.encoding import plain
from memhtml._cli._frame import Fx, Invocation, Problem, Reply, command, table, text
from memhtml._cli._options import opened, short
from memhtml.store import DoctorReport, Status

if TYPE_CHECKING:
    from rich.console import RenderableType


@command("init")
async def init(fx: Fx, call: Invocation) -> Reply:
    """Create a store. It is safe to run again.

    \b
    Example:
      memhtml init --repo ~/team-memory
    """
    with opened(fx, call) as store:
        result = await fx(store.init())
    did = "Created a" if result.created else "Completed the" if result.wrote else "There is already a"
    return Reply("repo.init", plain(result), lambda: [f"{did} store at {result.root}"])


@command("status")
async def status(fx: Fx, call: Invocation) -> Reply:
    """Show what the store holds.

    \b
    Example:
      memhtml status
    """
    with opened(fx, call) as store:
        found = await fx(store.status())
        data = await _wire.status(store, found)
    return Reply("status.health", data, lambda: _show_status(found))


def _show_status(found: Status) -> Iterator[RenderableType]:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in found.counts_by_type.items())
    rows = {
        "store": found.root,
        "branch": f"{(found.ref or 'none').removeprefix('refs/heads/')} at {short(found.head_sha)}",
        "active": f"{sum(found.counts_by_type.values()):,}" + (f" ({kinds})" if kinds else ""),
        "archived": f"{found.archived_count:,}",
        "edges": f"{found.edges:,}",
        "uncommitted": "\n".join(_first(list(found.dirty_paths))) or "nothing",
    }
    yield table((), ((text(name, "dim"), value) for name, value in rows.items()))


def _first(lines: list[str], most: int = 20) -> list[str]:
    return (
        lines
        if len(lines) <= most
        else [*lines[:most], f"and {len(lines) - most:,} more; --json lists them all"]
    )


@command("doctor")
@click.option(
    "--fix", is_flag=True, help="Aim each dangling edge at where its target went, or else remove it."
)
async def doctor(fx: Fx, call: Invocation, fix: bool) -> Reply:
    """Check every record and edge.

    It exits 1 if a file is damaged or an edge dangles. The rest of the report is advice.

    \b
    Example:
      memhtml doctor --fix
    """
    with opened(fx, call) as store:
        report = await fx(store.doctor(fix=fix))
        data = await _wire.doctor(store, report)
    advice = ["Run `memhtml doctor --fix` to mend the edges."] * bool(report.dangling)
    advice += ["Repair or remove each damaged file, and commit that with git."] * bool(report.unparseable)
    found = f"damaged files: {len(report.unparseable)}, dangling edges: {len(report.dangling)}"
    problem = None if report.healthy else Problem("ERR_INVALID_MEMORY", found, tuple(advice))
    return Reply("doctor.report", data, lambda: _show_report(report), problem)


def _show_report(report: DoctorReport) -> Iterator[RenderableType]:
    if report.repaired:
        yield f"Edges rewritten: {report.repaired.rewritten}, removed: {report.repaired.dropped}"
    sections = {
        ("Damaged files", "red"): [f"{path}: {why}" for path, why in report.unparseable.items()],
        ("Dangling edges", "red"): [
            f"{it.src_path} {it.rel} {it.dst_path}" + (f" (now {it.rewrite_to})" if it.rewrite_to else "")
            for it in report.dangling
        ],
        ("Overdue tasks", "yellow"): [f"{task.path} (due {task.due_at})" for task in report.overdue_tasks],
        ("Tasks blocked by finished ones", "yellow"): [
            f"{it.path}, by {it.blocker_path} ({it.blocker_state})" for it in report.stale_blockers
        ],
        ("Entities without a type: prefix", "yellow"): list(report.untyped_entities),
        ("Markup warnings", "yellow"): [
            f"{path}: {'; '.join(said)}" for path, said in report.warnings.items()
        ],
        ("Uncommitted, so not checked", "yellow"): list(report.dirty_paths),
    }
    for (heading, colour), lines in sections.items():
        if lines:
            yield text(heading, f"bold {colour}")
            yield from (f"  {line}" for line in _first(lines))
    if report.healthy:
        yield text("Healthy.", "green") + text(
            f" Records in the inbox: {report.inbox_depth + report.inbox_task_depth:,}"
        )
