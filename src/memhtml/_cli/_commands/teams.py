"""The commands that start, join and leave a team's memory, and share records with it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from memhtml._api.memory import is_an_agents_shell, team_of
from memhtml._api.operations import teams as operations
from memhtml._api.problems import Fx, Problem
from memhtml._cli._frame import ALLOW_SECRETS, Invocation, Reply, command, group
from memhtml._cli._terminal import Lines, cautioned, counted, details, show, text, text_block
from memhtml._core.format.times import with_local_times
from memhtml.effect import split

if TYPE_CHECKING:
    from memhtml._api.operation import Answer
    from memhtml.store import Shared, Store, Team, TeamStatus

_NOT_CONFIRMED = Problem(
    "ERR_NOT_CONFIRMED",
    "nothing was done, since a person must agree to who can read the team's memory",
    ("If you agree, run it again with --yes.",),
)
_NOT_BY_AN_AGENT = Problem(
    "ERR_NOT_CONFIRMED",
    "nothing was shared, since only a person can share in this project",
    ("Ask the user to run it in their own terminal, or to use the page Share of `memhtml serve web`.",),
)

team = group(
    "team",
    """Keep a project's memory for its team, beside your own.

    \b
    Example:
      memhtml team init      # one person, who then commits .memhtml.toml
      memhtml team join      # everyone else
    """,
)


def _can_ask(call: Invocation) -> bool:
    return call.for_people and sys.stdin.isatty()


def _agreed(call: Invocation, lines: Lines, question: str) -> bool:
    call.stop_bars()
    show(lines)
    return click.confirm(question)


def _terms(found: Team) -> Lines:
    yield operations.readers_of(found)
    if found.write == "propose":
        yield f"Your facts and tasks of the workspace {found.workspace} go there when you share them."
    else:
        yield f"The facts and tasks that you and your agents write in this project, {found.workspace}, go there."
    yield "They carry your git name and address, this machine's name, and the branch of any code that they cite."
    yield "Preferences, the journal, other workspaces and private records stay personal."


def _declined(call: Invocation, answer: Answer[Any], found: Team, question: str) -> Reply | None:
    """Say what the person would agree to, and ask. Gives the reply unless they agree."""
    if _can_ask(call) and _agreed(call, _terms(found), question):
        return None
    return answer._replace(problem=_NOT_CONFIRMED), () if _can_ask(call) else _terms(found)


@command("init", team)
async def init(fx: Fx, call: Invocation, request: operations.Init) -> Reply:
    """Start a team memory for this project, and write .memhtml.toml.

    It is a branch with no history in common with the code. Commit the file, so that others can join.

    \b
    Example:
      memhtml team init
      memhtml team init --remote git@example.com:acme/memory.git --propose --yes
    """
    store = call.store(fx)
    if not request.yes:
        plan = await operations.init(fx, store, request)
        if reply := _declined(call, plan, plan.result.team, "Start it?"):
            return reply
    answer = await operations.init(fx, store, request._replace(yes=True))
    done = answer.result
    lines = [
        *(_terms(done.team) if request.yes else ()),
        f"{'Started' if done.created else 'Joined'} the team's memory.",
        "Commit .memhtml.toml. Your teammates then run `memhtml team join`.",
        "What you knew before stays personal until you run `memhtml share --workspace`.",
    ]
    return answer, cautioned(lines, done.warnings)


@command("join", team)
async def join(fx: Fx, call: Invocation, request: operations.Join) -> Reply:
    """Join the team memory that this project's .memhtml.toml names.

    Until you do, nothing is fetched from that address or sent to it. If the address changes, join again.

    \b
    Example:
      memhtml team join
    """
    store = call.store(fx)
    offer = await operations.offer(fx, store)
    if not request.yes and (reply := _declined(call, offer, offer.result, "Join?")):
        return reply
    answer = await operations.join(fx, store, request, offer.result)
    lines = [*(_terms(offer.result) if request.yes else ()), "Joined the team's memory."]
    return answer, cautioned(lines, answer.result.warnings)


@command("status", team)
async def status(fx: Fx, call: Invocation) -> Reply:
    """Show where the team's memory is, and what you have not sent. It contacts no remote.

    \b
    Example:
      memhtml team status
    """
    answer = await operations.status(fx, call.store(fx))
    return answer, _show_status(answer.result)


def _show_status(found: TeamStatus) -> Lines:
    known = found.team
    rows: dict[str, object] = {
        name: getattr(known, name) for name in ("remote", "branch", "workspace", "write")
    }
    if known.store:
        rows |= {
            "clone": known.store.root,
            "records": f"{found.records:,}",
            "unsent": counted(found.unsent, "record"),
            "unshared": f"{counted(found.proposed, 'personal record')} of this project",
            "sync": found.last_sync and with_local_times(str(found.last_sync)),
            "push": found.push_refused and f"refused: {found.push_refused}",
        }
    yield details(rows.items())
    if found.changed:
        yield f"The file has another {' and '.join(found.changed)} than you joined with. Run `memhtml team join`."
    elif not known.store:
        yield "You have not joined. Run `memhtml team join`."


@command("leave", team)
async def leave(fx: Fx, call: Invocation, request: operations.Leave) -> Reply:
    """Stop using this project's team memory.

    It syncs once more. Records that cannot be sent are copied to your personal store.

    \b
    Example:
      memhtml team leave
    """
    answer = await operations.leave(fx, call.store(fx), request)
    done = answer.result
    lines = [f"Left the team's memory. Your clone of it stays at {done.root}"]
    if done.kept:
        lines.append(f"Copied {counted(len(done.kept), 'unsent record')} to your personal store.")
    return answer, cautioned(lines, done.warnings)


@command("share")
@ALLOW_SECRETS
async def share(fx: Fx, call: Invocation, request: operations.Share) -> Reply:
    """Move personal records to the team's memory, after a preview.

    Your own copies are archived. Where nobody can be asked, it only shows the preview unless you give --yes.

    \b
    Example:
      memhtml share projects/acme-shop/retry-limit.html
      memhtml share --workspace --yes
    """
    store = call.store(fx)
    if request.yes and is_an_agents_shell():
        await _require_open_to_an_agent(fx, store, request)
    answer = await operations.share(fx, store, request)
    if not request.yes:
        records = [shared.record for shared in answer.result.records if shared.moves]
        if not records or not _can_ask(call):
            return answer, [*_show_shared(answer.result), *(["Add --yes to share."] if records else [])]
        if not _agreed(call, _show_shared(answer.result), f"Share {counted(len(records), 'record')}?"):
            return answer, ["Nothing was shared."]
        seen = {record.path: record.blob_sha for record in records}
        answer = await operations.share(fx, store, operations.Share(tuple(seen), yes=True), seen)
    unsent = await operations.send(fx, store) if answer.result.personal_commit_sha else None
    answer.data["unsent"] = unsent
    return answer, cautioned([*_show_shared(answer.result), *filter(None, [unsent])], answer.result.warnings)


async def _require_open_to_an_agent(fx: Fx, store: Store, request: operations.Share) -> None:
    """Fail in a proposing team, or if a fact is pinned in the team's store, where a share may tag or restore it."""
    known = await team_of(store)
    if not known:
        return
    if known.write == "propose":
        fx.fail(_NOT_BY_AN_AGENT)
    for shared in (await operations.share(fx, store, request._replace(yes=False))).result.records:
        if known.store and shared.state in ("known", "restored"):
            # The copy of an earlier record of this same share is not in the store yet.
            around = split(await known.store.surroundings(f"id:{shared.id}" if shared.id else shared.to))
            if around.map(lambda found: found.record.pinned).value_or(False):
                error = f"nothing was shared, since only a person can change the team's pin {shared.to}"
                advice = f"Name the records without {shared.record.path}, or ask the user to run it."
                fx.fail(Problem("ERR_NOT_CONFIRMED", error, (advice,)))


def _show_shared(done: Shared) -> Lines:
    for shared in done.records:
        record = shared.record
        verb = "Kept" if not shared.moves else "Would share" if done.dry_run else "Shared"
        yield text(f"{verb} {record.path}" + (f" as {shared.to}" if shared.to != record.path else ""), "bold")
        if done.dry_run:
            labels = ", ".join((*record.tags, *record.entities, *record.aliases))
            yield text_block("\n".join(filter(None, (record.title, record.text, labels))))
        yield from (text(f"  Note: {remark}.", "yellow") for remark in shared.remarks)
    yield from (f"{path} is the team's already." for path in done.already)
    if not done.records and not done.already:
        yield "You have no personal record of this project to share."
