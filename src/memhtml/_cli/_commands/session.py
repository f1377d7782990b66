"""``memhtml session``: gather ops over many commands, and land them as one commit."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, assert_never

import click
from click.core import ParameterSource

from memhtml._api.operations import sessions
from memhtml._api.problems import Fx, Json
from memhtml._cli._frame import ALLOW_SECRETS, Invocation, Reply, command, group
from memhtml._cli._input import input_options, read_ops
from memhtml._cli._terminal import Lines, cautioned, details, short, stacked, table, text, warned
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


def _bound_id() -> str:
    return os.environ.get("MEMHTML_SESSION", "").strip()


def _id_option(body: Callable[..., Any]) -> Callable[..., Any]:
    def resolve(ctx: click.Context, option: click.Parameter, given: str | None) -> str:
        bound = _bound_id()
        name = bound if given is None else given
        if given is None and not bound and not ctx.resilient_parsing:
            raise click.MissingParameter("Or set MEMHTML_SESSION.", ctx, option)
        if not is_session_id(name) and not ctx.resilient_parsing:
            rule = "use up to 128 letters, digits, dots, hyphens and underscores, starting with a letter or digit"
            source = " (MEMHTML_SESSION)" if given is None else ""
            raise click.BadParameter(f"{name[:140]!r}{source}: {rule}")
        return name

    return click.option(
        "--id", metavar="ID", callback=resolve, help="The session. [default: $MEMHTML_SESSION]"
    )(body)


@command("start", session)
@_id_option
async def start(fx: Fx, call: Invocation, request: sessions.Start) -> Reply:
    """Begin an empty log at the branch's tip.

    A session on a curate/ branch may also write under areas/arcs/ and resources/people/.

    \b
    Example:
      memhtml session start --id run-42
    """
    answer = await sessions.start(fx, call.root(fx), request, call.progress("Reading records"))
    return answer, [f"Started {request.id} at {short(answer.result.base_sha)}"]


@command("put", session)
@_id_option
@input_options
@ALLOW_SECRETS
async def put(fx: Fx, call: Invocation, request: sessions.Append, file: str | None) -> Reply:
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
    from memhtml._api.lines import session_line  # the other commands start without cattrs

    request = request._replace(
        ops=tuple(read_ops(fx, file, session_line, BATCH_CAP)),
        start=click.get_current_context().get_parameter_source("id") is ParameterSource.DEFAULT,
        strict=request.id == _bound_id(),
        allow_secrets=call.allow_secrets,
    )
    call.root(fx)  # which fails for a user who has no store
    answer = await sessions.put(fx, call.store(fx), request, call.progress("Reading records"))
    done = answer.result
    said = [f"{op.kind} {' -> '.join(touched_paths(op))}" for op in done.ops]
    said.append(f"Ops in {request.id}, not yet committed: {len(done.session.ops)}")
    lines = warned(said, (f"A commit would refuse {violation}" for violation in done.violations))
    return answer, cautioned(lines, done.warnings)


@command("status", session)
@_id_option
async def status(fx: Fx, call: Invocation, request: sessions.Named) -> Reply:
    """Show what a log holds, and whether its branch has moved on.

    \b
    Example:
      memhtml session status --id run-42
    """
    answer = await sessions.status(fx, call.root(fx), request)
    return answer, _show_status(answer.result, answer.data)


def _show_status(log: Session, data: Json) -> Lines:
    moved = f" (the branch is now at {short(data['refSha'])})" if data["behind"] else ""
    kinds = Counter(op.kind for op in log.ops)
    rows = {
        "session": log.id,
        "branch": log.ref.removeprefix("refs/heads/"),
        "base": short(log.base_sha) + moved,
        "ops": ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none",
        "paths": stacked(data["paths"]) or None,
        "pending": log.pending and f"{short(log.pending)}; committing again settles it",
    }
    yield details(rows.items())


@command("diff", session)
@_id_option
async def diff(fx: Fx, call: Invocation, request: sessions.Named) -> Reply:
    """Show what a commit would change now, or why it would be refused.

    \b
    Example:
      memhtml session diff --id run-42
    """
    answer = await sessions.diff(fx, call.root(fx), request)
    return answer, _show_preview(answer.result, answer.data)


def _show_preview(preview: SessionPreview, data: Json) -> Lines:
    for change in data["changes"]:
        for at, line in enumerate(change["diff"].split("\n")):
            yield text(line, "bold" if at < 2 else {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], ""))
    if preview.violations:
        yield text("A commit would be refused:", "yellow")
        yield from (f"  {violation.kind}: {violation}" for violation in preview.violations)
    elif not preview.changes:
        yield "A commit would change nothing."


@command("rebase", session)
@_id_option
async def rebase(fx: Fx, call: Invocation, request: sessions.Named) -> Reply:
    """Move a log's base to the branch's tip.

    After that, `put` sees what others have landed.

    \b
    Example:
      memhtml session rebase --id run-42
    """
    answer = await sessions.rebase(fx, call.root(fx), request)
    when = "now" if answer.data["moved"] else "already"
    return answer, [f"{request.id} is {when} at {short(answer.result.base_sha)}"]


@command("commit", session)
@_id_option
@ALLOW_SECRETS
async def commit(fx: Fx, call: Invocation, request: sessions.Commit) -> Reply:
    """Land the log as one commit at the branch's tip.

    Edges to records that it moves or archives are repointed. After any failure or crash, run it again: the log
    lands exactly once. It exits 1 unless the log landed.

    \b
    Example:
      memhtml session commit --id run-42 --message "note the retry limit"
    """
    answer = await sessions.commit(fx, call.root(fx), request._replace(allow_secrets=call.allow_secrets))
    said = [f"dropped {drop.op.kind}: {'; '.join(drop.reasons)}" for drop in answer.result.dropped]
    if said:
        said.append(f"To put them back, edit and `put` .memhtml/sessions/{request.id}.dropped.jsonl")
    return answer, warned(describe(answer.result.outcome), said)


def describe(outcome: CommitOutcome) -> Iterator[Text]:
    """The outcome of a commit, for a terminal."""
    heading = text(f"{outcome.kind}: ", "green" if isinstance(outcome, Committed) else "yellow")
    match outcome:
        case Committed():
            earlier = ", by an earlier call that was cut off" if outcome.recovered else ""
            yield heading + text(short(outcome.sha) + earlier)
            yield from (text(f"  {path}") for path in outcome.paths)
            yield from (
                text(f"  {pair.path} contradicts {pair.against}", "yellow") for pair in outcome.contradictions
            )
            if not outcome.worktree_synced:
                yield text(
                    "  Its branch is not checked out: merge it before you read, search or sync.", "yellow"
                )
        case RebaseNeeded():
            yield heading + text(f"the branch has moved on to {short(outcome.main_sha)}")
        case Refused():
            yield heading + text("nothing was written")
            yield from (text(f"  {violation.kind}: {violation}") for violation in outcome.violations)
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
        return len(log.ops), log.ref.removeprefix("refs/heads/") + (
            " (commit pending)" if log.pending else ""
        )

    rows = [(entry.id, _age(entry.modified_at), *cells(entry.log)) for entry in listed]
    yield table(("Session", "Age", "Ops", "Branch"), rows) if rows else "No sessions."


def _age(since: datetime) -> str:
    seconds = max((utc_now() - since).total_seconds(), 0)
    units = {86400: "d", 3600: "h", 60: "min", 1: "s"}
    size = next((size for size in units if seconds >= size), 1)
    return f"{seconds // size:.0f} {units[size]}"


@command("prune", session)
async def prune(fx: Fx, call: Invocation, request: sessions.Prune) -> Reply:
    """Remove old empty logs and abandoned locks. A log with ops is always kept.

    \b
    Example:
      memhtml session prune --older-than 7d
    """
    answer = await sessions.prune(fx, call.root(fx), request)
    return answer, _show_pruned(answer.result)


def _show_pruned(report: PruneReport) -> Lines:
    counts = {
        "empty logs": report.logs,
        "locks": report.locks,
        "index files": report.indexes,
        "refs": report.refs,
    }
    removed = (
        ", ".join(f"{name}: {pruned.count}" for name, pruned in counts.items() if pruned.count) or "nothing"
    )
    yield f"{'Would remove' if report.dry_run else 'Removed'} {removed}."
    for log in report.unlanded:
        yield text(
            f"Kept {log.id}: its ops ({log.ops}) have waited {_age(log.modified_at)} for a commit.", "yellow"
        )
    yield from (text(f"Kept {id}: its log cannot be read.", "red") for id in report.unreadable)
    yield from (f"Skipped {id}: it is in use." for id in report.busy)
