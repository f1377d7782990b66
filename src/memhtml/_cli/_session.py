"""``memhtml session``: gather ops over many commands, and land them as one commit."""

import os
import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import click

from memhtml._api import store as _wire
from memhtml._api.encoding import plain
from memhtml._cli import _session_output as output
from memhtml._cli._frame import Fx, Invocation, Reply, command, group, table, text
from memhtml._cli._jsonl import input_options, read_ops, session_op
from memhtml._cli._options import short
from memhtml._core.git.refs import full_ref, is_ref_name
from memhtml.failures import StorageFailure
from memhtml.head import HeadView, load_head
from memhtml.record import parse_record
from memhtml.session import (
    BATCH_CAP,
    Label,
    Put,
    Unlabel,
    is_session_id,
    land_session,
    make_plumbing,
    prune_sessions,
    resume_session,
    start_session,
    touched_paths,
)
from memhtml.session.preview import list_sessions, preview_session
from memhtml.session.requests import default_ref, move_to_tip, put_requests, tip_to_start_on
from memhtml.store import Store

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
_PER_KIND = ("put", "archive", "link", "unlink", "label", "unlabel", "move")


class _Id(NamedTuple):
    """``implied``: it came from the environment. ``run_bound``: it equals the environment's, however given."""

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


async def _head(fx: Fx, call: Invocation, sha: str) -> HeadView:
    with call.progress("Reading records") as progress:
        return await fx(load_head(call.root(fx), sha, progress=progress))


def _about(head: HeadView) -> dict[str, object]:
    return {"sha": head.sha, "records": head.size, "skipped": head.skipped}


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
    root = call.root(fx)
    ref = ref or await default_ref(fx, root)
    head = await _head(fx, call, await tip_to_start_on(fx, root, ref))
    begun = await fx(start_session(root, id.name, head, ref=ref, force=force))
    data = {"id": begun.id, "baseSha": begun.base_sha, "ref": ref, "ops": 0, "head": _about(head)}
    return Reply("session.started", data, lambda: [f"Started {begun.id} at {short(begun.base_sha)}"])


@command("put", session)
@_id_option
@input_options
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
    requests = read_ops(fx, file, session_op, BATCH_CAP)
    with call.progress("Reading records") as progress:
        done = await fx(
            put_requests(
                call.root(fx), id.name, requests, start=id.implied, strict=id.run_bound, progress=progress
            )
        )
        records = {op.path: parse_record(op.html).unwrap() for op in done.ops if isinstance(op, Put)}
        nearby = await _wire.neighbors(Store(done.session.root, progress=progress), records)
    data = {
        "id": id.name,
        "started": done.started,
        "baseSha": done.session.base_sha,
        "appended": len(done.ops),
        "ops": len(done.session.ops),
        "paths": [op.path for op in done.ops if isinstance(op, Put)],
        **nearby,
        "labels": plain([op for op in done.ops if isinstance(op, Label | Unlabel)]),
        "violations": plain(done.violations),
        "head": _about(done.head),
    }
    said = [f"{op.kind} {' -> '.join(touched_paths(op))}" for op in done.ops]
    said.append(f"Ops in {id.name}, not yet committed: {len(done.session.ops)}")
    doomed = [f"A commit would refuse {it}" for it in done.violations]
    return Reply("session.appended", data, lambda: [*said, *(text(line, "yellow") for line in doomed)])


@command("status", session)
@_id_option
async def status(fx: Fx, call: Invocation, id: _Id) -> Reply:
    """Show what a log holds, and whether its branch has moved on.

    \b
    Example:
      memhtml session status --id run-42
    """
    log = await fx(resume_session(call.root(fx), id.name))
    tip, kinds = await fx(make_plumbing(log.root).rev_parse(log.ref)), Counter(op.kind for op in log.ops)
    behind, paths = (
        tip not in (None, log.base_sha),
        sorted({it for op in log.ops for it in touched_paths(op)}),
    )
    data = {
        "id": log.id,
        "ref": log.ref,
        "baseSha": log.base_sha,
        "refSha": tip,
        "behind": behind,
        "ops": len(log.ops),
    }
    data |= {f"{kind}s": sum(op.kind == kind for op in log.ops) for kind in _PER_KIND}
    rows = {
        "session": log.id,
        "branch": log.ref.removeprefix("refs/heads/"),
        "base": short(log.base_sha) + f" (the branch is now at {short(tip)})" * behind,
        "ops": ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none",
        "paths": "\n".join(paths),
        "pending": log.pending and f"{short(log.pending)}; committing again settles it",
    }
    return Reply(
        "session.status",
        {**data, "paths": paths, "pending": log.pending},
        lambda: [table((), ((text(name, "dim"), value) for name, value in rows.items() if value))],
    )


@command("diff", session)
@_id_option
async def diff(fx: Fx, call: Invocation, id: _Id) -> Reply:
    """Show what a commit would change now, or why it would be refused.

    \b
    Example:
      memhtml session diff --id run-42
    """
    preview = await fx(preview_session(call.root(fx), id.name))
    data = {
        "id": id.name,
        "ref": preview.session.ref,
        "baseSha": preview.onto,
        "changes": [
            {"path": it.path, "from": it.source, "diff": output.unified_diff(it)} for it in preview.changes
        ],
        "contradictions": plain(preview.staged.contradictions),
        "violations": plain(preview.staged.violations),
    }
    return Reply("session.diff", data, lambda: output.show_preview(preview))


@command("rebase", session)
@_id_option
async def rebase(fx: Fx, call: Invocation, id: _Id) -> Reply:
    """Move a log's base to the branch's tip, so that `put` sees what others have landed.

    \b
    Example:
      memhtml session rebase --id run-42
    """
    old, new, head = await fx(move_to_tip(call.root(fx), id.name))
    data = {"id": new.id, "ref": new.ref, "from": old, "baseSha": new.base_sha, "moved": old != new.base_sha}
    said = f"{new.id} is {'now' if data['moved'] else 'already'} at {short(new.base_sha)}"
    return Reply("session.rebased", {**data, "ops": len(new.ops), "head": _about(head)}, lambda: [said])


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
    report = await fx(
        land_session(call.root(fx), id.name, message, rebase=not no_rebase, drop_refused=drop_refused)
    )
    dropped = [{"kind": it.op.kind, "path": it.op.path, "reasons": it.reasons} for it in report.dropped]
    data = {"id": id.name, "ref": report.ref, "baseSha": report.base_sha, **plain(report.outcome)}
    said = [f"dropped {it.op.kind}: {'; '.join(it.reasons)}" for it in report.dropped]
    said += [f"To put them back, edit and `put` .memhtml/sessions/{id.name}.dropped.jsonl"] * bool(said)
    return Reply(
        "session.committed",
        {**data, "dropped": dropped, "rebased": report.rebased},
        lambda: [*output.describe(report.outcome), *(text(line, "yellow") for line in said)],
        output.problem_of(report.outcome, id.name, bool(dropped)),
    )


@command("list", session)
async def list_logs(fx: Fx, call: Invocation) -> Reply:
    """List the logs and their ages, oldest first.

    \b
    Example:
      memhtml session list
    """
    listed, now = await fx(list_sessions(call.root(fx))), datetime.now(UTC)
    rows = [
        {"id": id, "modifiedAt": plain(at), "ageMs": _milliseconds(now - at)}
        | (
            {"ref": None, "baseSha": None, "ops": None, "pending": None, "error": str(log)}
            if isinstance(log, StorageFailure)
            else {
                "ref": log.ref,
                "baseSha": log.base_sha,
                "ops": len(log.ops),
                "pending": log.pending,
                "error": None,
            }
        )
        for id, at, log in listed
    ]
    return Reply("session.list", {"sessions": rows}, lambda: output.show_sessions(listed))


def _milliseconds(span: timedelta) -> int:
    return span // timedelta(milliseconds=1)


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
    report = await fx(prune_sessions(call.root(fx), older_than[1], dry_run=dry_run))
    data = plain(report) | {"olderThanMs": _milliseconds(report.older_than), "olderThan": older_than[0]}
    data |= {kind: {"count": data[kind]["count"]} for kind in ("logs", "locks", "refs")}
    for log in data["unlanded"]:
        log["ageMs"] = _milliseconds(log.pop("age"))
    return Reply("session.pruned", data, lambda: output.show_pruned(report))
