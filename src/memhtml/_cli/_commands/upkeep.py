"""The commands that create a store, check on it, and exchange it with other machines."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memhtml._api.operations import exchange, upkeep
from memhtml._api.problems import Fx
from memhtml._cli._frame import Invocation, Reply, command, group
from memhtml._cli._terminal import Lines, counted, details, short, stacked, text, warned
from memhtml._core.format.times import local_time, with_local_times
from memhtml._core.head.tasks import ring_in_words

if TYPE_CHECKING:
    from memhtml.store import DoctorReport, Purged, Status
    from memhtml.sync import Synced

_MOST_SHOWN = 50
_RESOLUTIONS = {
    "merged": "has the edits of both sides",
    "renamed": "was renamed, since another record has {}",
    "deduped": "also stands for the same fact from {}",
    "repointed": "has edges that followed their targets",
    "contradicts": "contradicts {}",
    "reopened": "stays active, since the two sides chose differently",
}


@command("init")
async def init(fx: Fx, call: Invocation, request: upkeep.Init) -> Reply:
    """Create a store. It is safe to run again.

    \b
    Example:
      memhtml init --repo ~/team-memory
      memhtml init --bare --repo /srv/memory.git
    """
    answer = await upkeep.init(fx, call.store(fx), request)
    done = answer.result
    did = "Created a" if done.created else "Completed the" if done.wrote else "There is already a"
    return answer, [f"{did} store at {done.root}"]


@command("status")
async def status(fx: Fx, call: Invocation) -> Reply:
    """Show what the store holds.

    \b
    Example:
      memhtml status
    """
    answer = await upkeep.status(fx, await call.memory(fx))
    return answer, (line for name, found in answer.result.items() for line in _show_status(name, found))


def _show_status(name: str | None, found: Status) -> Lines:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in found.counts_by_type.items())
    rows = {
        f"{name} store" if name else "store": found.root,
        "branch": f"{(found.ref or 'none').removeprefix('refs/heads/')} at {short(found.head_sha)}",
        "active": f"{sum(found.counts_by_type.values()):,}" + (f" ({kinds})" if kinds else ""),
        "archived": f"{found.archived_count:,}",
        "edges": f"{found.edges:,}",
        "uncommitted": stacked(_first(list(found.dirty_paths)) or ["nothing"]),
        "sync": found.last_sync and with_local_times(str(found.last_sync)),
        "lock": (since := found.lock_since)
        and f"process {found.lock_pid}, since {since.astimezone():%F %T %Z}",
    }
    yield details(rows.items())


def _first(lines: list[str], most: int = 20) -> list[str]:
    more = len(lines) - most
    return [*lines[:most], f"and {more:,} more; --json lists them all"] if more > 0 else lines


@command("doctor")
async def doctor(fx: Fx, call: Invocation, request: upkeep.Doctor) -> Reply:
    """Check every record and edge, and compare the caches with git.

    It exits 1 if a file or a cache is damaged, an edge dangles or files share an id. The rest of the report is advice.

    \b
    Example:
      memhtml doctor --fix
    """
    from memhtml._api.setup.checks import with_registrations

    answer = await with_registrations(await upkeep.doctor(fx, await call.memory(fx), request))
    stale = (
        f"{entry['file']} names {entry['missing']}, which no longer exists. "
        f"Run `memhtml setup {entry['client']}` again."
        for entry in answer.data["staleRegistrations"]
    )
    unused = (entry["advice"] for entry in answer.data["unusedRegistrations"])
    return answer, warned(_show_reports(answer.result), (*stale, *unused))


def _show_reports(reports: dict[str | None, DoctorReport]) -> Lines:
    for name, report in reports.items():
        if name:
            yield text(f"The {name} store, at {report.root}", "bold")
        yield from _show_report(report)


def _show_report(report: DoctorReport) -> Lines:
    if report.repaired:
        yield f"Edges rewritten: {report.repaired.rewritten}, removed: {report.repaired.dropped}"
        yield from (f"Rebuilt the {name} cache" for name in report.repaired.rebuilt_caches)
        yield from (f"Gave {path} an id of its own" for path in report.repaired.parted)
        yield from (f"Restored {path}; see `memhtml conflicts`" for path in report.repaired.reopened)
    sections = {
        ("Caches that disagree with git", "red"): list(report.damaged_caches),
        ("Damaged files", "red"): [f"{path}: {why}" for path, why in report.unparseable.items()],
        ("Copies that share an id", "red"): [", ".join(paths) for paths in report.shared_ids.values()],
        ("Facts that were archived by opposite choices", "red"): [
            ", ".join(paths) for paths in report.crossed
        ],
        ("Dangling edges", "red"): [
            f"{edge.src_path} {edge.rel} {edge.dst_path}"
            + (f" (now {edge.rewrite_to})" if edge.rewrite_to else "")
            for edge in report.dangling
        ],
        ("Credentials, which must be rotated if they are real; `memhtml purge PATH` removes one", "red"): [
            f"{secret.path}: {'; '.join(secret.warnings)}" for secret in report.secrets
        ],
        ("Overdue tasks", "yellow"): [
            f"{task.path} (due {local_time(task.due_at or '')})" for task in report.overdue_tasks
        ],
        ("Tasks that block each other; `memhtml unlink` one edge of each ring", "yellow"): [
            ring_in_words(ring) for ring in report.task_rings
        ],
        ("Tasks blocked by finished ones", "yellow"): [
            f"{task.path}, by {task.blocker_path} ({task.blocker_state})" for task in report.stale_blockers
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
    for dropped in report.dropped:
        yield text("Taken back by git", "bold yellow")
        yield from (f"  {line}" for line in _first(list(dropped.paths)))
        yield f"  Unless you meant that, run: {dropped.command}"
    if report.healthy:
        yield text("Healthy.", "green") + text(
            f" Records in the inbox: {report.inbox_depth + report.inbox_task_depth:,}"
        )


state = group(
    "state",
    """Keep the counts of reads and ratings in git.

    They live in .memhtml/state.db, which git ignores. `memhtml sync` exports and imports them by itself.

    \b
    Example:
      memhtml state export
    """,
)


@command("export", state)
async def export_state(fx: Fx, call: Invocation) -> Reply:
    """Commit this machine's counters. With nothing new it commits nothing, so it can run on a schedule.

    \b
    Example:
      memhtml state export
    """
    answer = await upkeep.export_state(fx, call.store(fx))
    done = answer.result
    rows = counted(done.rows, "row")
    commit = f" in {short(done.commit_sha)}" if done.commit_sha else ""
    said = f"Exported {rows} to {done.path}{commit}" if done.written else f"{done.path} is up to date: {rows}"
    return answer, [said]


@command("import", state)
async def import_state(fx: Fx, call: Invocation) -> Reply:
    """Take in the counters that git has, as after a clone or a pull. No count falls or doubles.

    \b
    Example:
      git pull && memhtml state import
    """
    answer = await upkeep.import_state(fx, call.store(fx))
    done = answer.result
    ahead = "; this machine is ahead on the rest" if done.restored < done.rows else ""
    said = f"Restored {done.restored:,} of {counted(done.rows, 'row')} from {done.path}{ahead}"
    skipped = f"Skipped {counted(done.skipped, 'line')} that could not be read"
    return answer, warned([said], [skipped] if done.skipped else [])


@command("sync")
async def sync(fx: Fx, call: Invocation, request: exchange.Sync) -> Reply:
    """Exchange records and counters with a git remote.

    It fetches, merges and pushes, and never prompts or forces a push. What it cannot merge it reports, and leaves
    the store as it was. In a team's project it syncs both stores, and the personal one needs no remote.

    \b
    Example:
      git -C ~/memhtml remote add origin git@example.com:me/memory.git
      memhtml sync
      git clone -b main git@example.com:me/memory.git ~/memhtml    # elsewhere
    """
    answer = await exchange.sync(fx, call.store(fx), request)
    return answer, warned(_show_exchanged(answer.result), answer.result.warnings)


def _show_exchanged(exchanged: exchange.Exchanged) -> Lines:
    from memhtml.sync import Synced

    for name, done in exchanged.done.items():
        if "team" in exchanged.done:
            yield text(f"The {name} store", "bold")
        yield from _show_synced(done) if isinstance(done, Synced) else show_purged(done)
    if not exchanged.done:
        yield "Pulled the team's memory. Your own changes stay on this machine."


def _show_synced(done: Synced) -> Lines:
    moved = (
        f": pulled {counted(done.pulled, 'commit')}, pushed {done.pushed:,}"
        if done.pulled or done.pushed
        else ""
    )
    yield f"In step with {done.remote}/{done.branch} at {short(done.head_sha)}{moved}"
    for resolution in done.resolutions[:_MOST_SHOWN]:
        yield f"  {resolution.path} {_RESOLUTIONS[resolution.kind].format(resolution.other)}"
    if (more := len(done.resolutions) - _MOST_SHOWN) > 0:
        yield f"  and {more:,} more"


def show_purged(done: Purged) -> Lines:
    if done.paths:
        did, new = ("Would remove", "rewrite") if done.dry_run else ("Removed", "rewrote")
        yield f"{did} {counted(done.versions, 'version')} and {new} {counted(done.rewritten, 'commit')}. The paths:"
        yield from (f"  {path}" for path in _first(list(done.paths)))
    else:
        yield "No purged record is left in this store's history."
    yield from warned(
        _show_synced(done.synced) if done.synced else (),
        (f"Warning: {warning}." for warning in done.warnings),
    )
