"""``memhtml session``: gather ops over many commands, and land them as one commit."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, assert_never

import click

from memhtml._api.operation import Fx, Json
from memhtml._api.operations import sessions
from memhtml._api.requests import session_line
from memhtml._cli._frame import (
    ALLOW_SECRETS,
    Invocation,
    Lines,
    Reply,
    cautioned,
    command,
    details,
    group,
    short,
    table,
    text,
    warned,
)
from memhtml._cli._options import input_options, read_ops
from memhtml._core.git.refs import full_ref, is_ref_name
from memhtml._core.os.clock import utc_now
from memhtml.failures import StorageFailure
from memhtml.session import (
    BATCH_CAP,
    CommitOutcome,
    Committed,
    ListedSession,
    PruneReport,
    RebaseNeeded,
    Refused,
    Session,
    SessionPreview,
    WorktreeDirty,
    is_session_id,
    touched_paths,
)

if TYPE_CHECKING:
    from rich.text import Text

session = group(
    "session",
    """Gather changes, and land them later as one commit.

    A session is a log of ops on a base commit. The log survives any crash, and nothing in it is seen by others
    until it is committed. With MEMHTML_SESSION set, --id may be left out and `put` starts the session.

    \b
    Example:
      export MEMHTML_SESSION=run-42
      echo '{"op":"write","title":"Retry limit","type":"semantic","body":"The retry limit is 3."}' |
        memhtml session put
      memhtml session commit --message "note the retry limit"
    """,
)

_DAY = 86_400
_SECONDS = {
    "ms msec msecs millisecond milliseconds": 0.001,
    "s sec secs second seconds": 1,
    "m min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": _DAY,
    "w week weeks": 7 * _DAY,
    "y yr yrs year years": 365.25 * _DAY,
}


class _Id(NamedTuple):
    """A session id. It is ``implied`` if --id was left out, and ``run_bound`` if it equals $MEMHTML_SESSION."""

    name: str
    implied: bool
    run_bound: bool


def _id_option(body: Callable[..., Any]) -> Callable[..., Any]:
    def resolve(ctx: click.Context, option: click.Parameter, given: str | None) -> _Id:
        bound = os.environ.get("MEMHTML_SESSION", "").strip()
        name = bound if given is None else given
        if given is None and not bound and not ctx.resilient_parsing:
            raise click.MissingParameter("Or set MEMHTML_SESSION.", ctx, option)
        if not is_session_id(name) and not ctx.resilient_parsing:
            rule = "use up to 128 letters, digits, dots, hyphens and underscores, starting with a letter or digit"
            raise click.BadParameter(f"{name[:140]!r}{' (MEMHTML_SESSION)' * (given is None)}: {rule}")
        return _Id(name, given is None, name == bound)

    return click.option(
        "--id", metavar="ID", callback=resolve, help="The session. [default: $MEMHTML_SESSION]"
    )(body)


def _ref(ctx: click.Context, option: click.Parameter, name: str | None) -> str | None:
    if name is not None and not is_ref_name(full_ref(name)):
        raise click.BadParameter(f"{name!r} is not a name that git allows a branch")
    return name and full_ref(name)


def _duration(ctx: click.Context, option: click.Parameter, typed: str | None) -> tuple[str, timedelta]:
    found = re.fullmatch(r" *([0-9]*\.?[0-9]+) *([a-z]+) *", (typed or "").lower())
    for names, seconds in _SECONDS.items():
        if typed and found and found[2] in names.split():
            return typed, timedelta(seconds=min(float(found[1]) * seconds, 999_999 * _DAY))
    raise click.BadParameter("give a number and a unit, such as 90m, 12h or 2 weeks")


@command("start", session)
@_id_option
@click.option(
    "--ref", metavar="BRANCH", callback=_ref, help="Where it lands. [default: main, if the store has one]"
)
@click.option("--force", is_flag=True, help="Discard the log that this id already has.")
async def start(fx: Fx, call: Invocation, id: _Id, ref: str | None, force: bool) -> Reply:
    """Begin an empty log at the branch's tip.

    A session on a curate/ branch may also write under areas/arcs/ and resources/people/.

    \b
    Example:
      memhtml session start --id run-42
    """
    answer = await sessions.start(
        fx, call.root(fx), id.name, ref=ref, force=force, progress=call.progress("Reading records")
    )
    return answer, [f"Started {id.name} at {short(answer.result.base_sha)}"]


@command("put", session)
@_id_option
@input_options
@ALLOW_SECRETS
async def put(fx: Fx, call: Invocation, id: _Id, file: str | None) -> Reply:
    """Add ops to the log, all or none. A log takes 200.

    \b
    Each line of the input is a JSON object, with "op" and these fields:
      write             title, type, body; and the rest that `memhtml apply --help` lists
      put               path, html (a whole record)
      move              path, to
      archive           path
      link, unlink      path, rel, href (the target's path, with a leading slash)
      label, unlabel    path, entity (type:name)
    A line of a session's .dropped.jsonl file is an op too.

    \b
    Example:
      echo '{"op":"archive","path":"areas/inbox/retry-limit.html"}' | memhtml session put --id run-42
    """
    requests = read_ops(fx, file, session_line, BATCH_CAP)
    options = {"start": id.implied, "strict": id.run_bound, "progress": call.progress("Reading records")}
    answer = await sessions.put(
        fx, call.store(fx), id.name, requests, allow_secrets=call.allow_secrets, **options
    )
    done = answer.result
    said = [f"{op.kind} {' -> '.join(touched_paths(op))}" for op in done.ops]
    said.append(f"Ops in {id.name}, not yet committed: {len(done.session.ops)}")
    lines = warned(said, (f"A commit would refuse {it}" for it in done.violations))
    return answer, cautioned(lines, done.warnings)


@command("status", session)
@_id_option
async def status(fx: Fx, call: Invocation, id: _Id) -> Reply:
    """Show what a log holds, and whether its branch has moved on.

    \b
    Example:
      memhtml session status --id run-42
    """
    answer = await sessions.status(fx, call.root(fx), id.name)
    return answer, _show_status(answer.result, answer.data)


def _show_status(log: Session, data: Json) -> Lines:
    kinds = Counter(op.kind for op in log.ops)
    rows = {
        "session": log.id,
        "branch": log.ref.removeprefix("refs/heads/"),
        "base": short(log.base_sha) + f" (the branch is now at {short(data['refSha'])})" * data["behind"],
        "ops": ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none",
        "paths": "\n".join(data["paths"]),
        "pending": log.pending and f"{short(log.pending)}; committing again settles it",
    }
    yield details(rows.items())


@command("diff", session)
@_id_option
async def diff(fx: Fx, call: Invocation, id: _Id) -> Reply:
    """Show what a commit would change now, or why it would be refused.

    \b
    Example:
      memhtml session diff --id run-42
    """
    answer = await sessions.diff(fx, call.root(fx), id.name)
    return answer, _show_preview(answer.result, answer.data)


def _show_preview(preview: SessionPreview, data: Json) -> Lines:
    for change in data["changes"]:
        for at, line in enumerate(change["diff"].split("\n")):
            yield text(line, "bold" if at < 2 else {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], ""))
    if preview.violations:
        yield text("A commit would be refused:", "yellow")
        yield from (f"  {it.kind}: {it}" for it in preview.violations)
    elif not preview.changes:
        yield "A commit would change nothing."


@command("rebase", session)
@_id_option
async def rebase(fx: Fx, call: Invocation, id: _Id) -> Reply:
    """Move a log's base to the branch's tip.

    After that, `put` sees what others have landed.

    \b
    Example:
      memhtml session rebase --id run-42
    """
    answer = await sessions.rebase(fx, call.root(fx), id.name)
    when = "now" if answer.data["moved"] else "already"
    return answer, [f"{id.name} is {when} at {short(answer.result.base_sha)}"]


@command("commit", session)
@_id_option
@click.option("-m", "--message", required=True, help="What the commit does.")
@click.option(
    "--drop-refused", is_flag=True, help="Save refused ops to <id>.dropped.jsonl, and land the rest."
)
@click.option("--no-rebase", is_flag=True, help="Answer rebase-needed if the branch has moved on.")
async def commit(
    fx: Fx, call: Invocation, id: _Id, message: str, drop_refused: bool, no_rebase: bool
) -> Reply:
    """Land the log as one commit at the branch's tip.

    Edges to records that it moves or archives are repointed. After any failure or crash, run it again: the log
    lands exactly once. It exits 1 unless the log landed.

    \b
    Example:
      memhtml session commit --id run-42 --message "note the retry limit"
    """
    answer = await sessions.commit(
        fx, call.root(fx), id.name, message, rebase=not no_rebase, drop_refused=drop_refused
    )
    said = [f"dropped {it.op.kind}: {'; '.join(it.reasons)}" for it in answer.result.dropped]
    said += [f"To put them back, edit and `put` .memhtml/sessions/{id.name}.dropped.jsonl"] * bool(said)
    return answer, warned(describe(answer.result.outcome), said)


def describe(outcome: CommitOutcome) -> Iterator[Text]:
    """The outcome of a commit, for a terminal."""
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


@command("list", session)
async def list_logs(fx: Fx, call: Invocation) -> Reply:
    """List the logs and their ages, oldest first.

    \b
    Example:
      memhtml session list
    """
    answer = await sessions.list_logs(fx, call.root(fx))
    return answer, _show_sessions(answer.result)


def _show_sessions(listed: Sequence[ListedSession]) -> Lines:
    def cells(log: Session | StorageFailure) -> tuple[object, object]:
        if isinstance(log, StorageFailure):
            return None, text(log, "red")
        return len(log.ops), log.ref.removeprefix("refs/heads/") + " (commit pending)" * bool(log.pending)

    rows = [(it.id, _age(it.modified_at), *cells(it.log)) for it in listed]
    yield table(("Session", "Age", "Ops", "Branch"), rows) if rows else "No sessions."


def _age(since: datetime) -> str:
    seconds = max((utc_now() - since).total_seconds(), 0)
    size, unit = next((it for it in ((86400, "d"), (3600, "h"), (60, "min")) if seconds >= it[0]), (1, "s"))
    return f"{seconds // size:.0f} {unit}"


@command("prune", session)
@click.option(
    "--older-than", required=True, metavar="AGE", callback=_duration, help="Such as 12h, or 2 weeks."
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
async def prune(fx: Fx, call: Invocation, older_than: tuple[str, timedelta], dry_run: bool) -> Reply:
    """Remove old empty logs and abandoned locks. A log with ops is always kept.

    \b
    Example:
      memhtml session prune --older-than 7d
    """
    answer = await sessions.prune(fx, call.root(fx), *older_than, dry_run)
    return answer, _show_pruned(answer.result)


def _show_pruned(report: PruneReport) -> Lines:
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
