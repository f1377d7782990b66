"""The commands that change records. Each makes at most one commit."""

from __future__ import annotations

from memhtml._api.operations import changes
from memhtml._api.problems import Fx, Json, Problem
from memhtml._cli._frame import (
    ALLOW_SECRETS,
    Invocation,
    Lines,
    Reply,
    cautioned,
    command,
    short,
    table,
    text,
    warned,
)
from memhtml._cli._input import input_options, read_ops
from memhtml.record import Draft
from memhtml.store import MAX_OPS


def _check_content(fx: Fx, draft: Draft) -> None:
    """Fail unless the flags give the content in exactly one way."""
    prose, markup = draft.claim or draft.body.strip("\n"), draft.article_html
    advice = ("Give --claim, with any --body; or give --article-html alone.",)
    if not (prose or markup):
        fx.fail(Problem("ERR_MISSING_ARGUMENT", "there is no content", advice, 2))
    if prose and markup:
        fx.fail(Problem("ERR_INVALID_FLAG", "--article-html would replace --claim and --body", advice, 2))


@command("write", waits=False)
@ALLOW_SECRETS
async def write(fx: Fx, call: Invocation, request: changes.Write) -> Reply:
    """Add one fact.

    Writing a fact that is already there only adds its new tags and entities. TYPE is semantic (a fact), episodic
    (an event), procedural (how to do something), agent_insight, user_preference, error_pattern, verdict, precedent
    or task. In a team's project it goes to the team, unless it is --private, a preference or of another workspace.

    \b
    Example:
      memhtml write --title "Retry limit" --type semantic --claim "The retry limit of billing is 3." \\
        --workspace billing --entity system:billing
    """
    _check_content(fx, request.draft)
    answer = await changes.write(fx, await call.memory(fx), request)
    done = answer.result
    said = f"Already there: {done.path}" if done.deduped else f"Wrote {done.path} ({short(done.commit_sha)})"
    if store := answer.data.get("store"):
        said += ", in the team's store" if store == "team" else ", in your personal store"
    close = [
        f"  {'This text was corrected by' if near.replaced else 'Similar to'} {near.path}: {near.claim}"
        for near in done.similar
    ]
    lines = warned([said, *close], (f"  It contradicts {path}" for path in done.contradicts))
    return answer, cautioned(lines, done.warnings)


@command("apply", waits=False)
@input_options
@ALLOW_SECRETS
async def apply(fx: Fx, call: Invocation, request: changes.Apply, file: str | None) -> Reply:
    """Add up to 10,000 facts in one commit, all or none.

    Each line of the input is a JSON object with "op": "write", "title", "type", and "body" (whose first sentence
    is the claim) or "article_html". It may also have a key for any other flag of `memhtml write` that describes the
    record, such as workspace, tags, entities, importance, session_id, and for a task status and due.

    \b
    Example:
      echo '{"op":"write","title":"Retry limit","type":"semantic","body":"The retry limit is 3."}' | memhtml apply
    """
    from memhtml._api.lines import write_line  # the other commands start without cattrs

    drafts = tuple(read_ops(fx, file, write_line, MAX_OPS))
    answer = await changes.apply(fx, await call.memory(fx), request._replace(ops=drafts))
    warnings = (
        f"op {row['index']}: {warning}" for row in answer.data["results"] for warning in row["warnings"]
    )
    return answer, cautioned(_show_batch(answer.data), warnings)


def _show_batch(data: Json) -> Lines:
    def outcome(row: Json) -> object:
        if not row["ok"]:
            return text(row["error"], "red")
        rival = f", against {row['conflict']['path']}" if row["conflict"] else ""
        twins = "".join(f", much like {twin['path']}" for twin in row["near_duplicates"] or ())
        store = f" ({row['store']})" if "store" in row else ""
        return f"{'already at ' if row['deduped'] else ''}{row['path']}{store}{rival}{twins}"

    few = len(data["results"]) <= 20
    rows = [
        row
        for row in data["results"]
        if row["error"] or row["conflict"] or row["near_duplicates"] or (few and row["ok"])
    ]
    if rows:
        yield table(("Op", "Result"), ((row["index"], outcome(row)) for row in rows))
    counts = ", ".join(
        f"{count:,} {name}" for name, count in data["summary"].items() if count and name != "total"
    )
    yield counts + (f" ({short(data['commit_sha'])})" if data["commit_sha"] else "")
    if data["near_duplicates_degraded"]:
        yield text("Near duplicates were not looked for: that needs `memhtml index embed`.", "yellow")


@command("correct", waits=False)
@ALLOW_SECRETS
async def correct(fx: Fx, call: Invocation, request: changes.Correct) -> Reply:
    """Replace a fact, and archive the old one.

    The new record keeps the old one's folder, tags, entities and links, and links to the old one pass to it.

    \b
    Example:
      memhtml correct projects/billing/retry-limit.html --title "Retry limit raised" \\
        --claim "The retry limit of billing is 5." --reason "raised after the outage"
    """
    _check_content(fx, request.draft)
    answer = await changes.correct(fx, await call.memory(fx), request)
    done = answer.result
    said = [f"Wrote {done.path} ({short(done.commit_sha)})", f"  It supersedes {done.archived_path}"]
    return answer, cautioned(said, done.warnings)


@command("edit", waits=False)
@ALLOW_SECRETS
async def edit(fx: Fx, call: Invocation, request: changes.Edit) -> Reply:
    """Replace one piece of a record's text, or append to it.

    The record keeps its id and path. Use this when the wording was wrong, and `memhtml correct` when the world changed.

    \b
    Example:
      memhtml edit projects/billing/runbook.html --old "restrat the worker" --new "restart the worker"
    """
    advice = ("Give --old with --new; or give --append alone.",)
    if request.append is None and None in (request.old, request.new):
        fx.fail(Problem("ERR_MISSING_ARGUMENT", "an edit needs both --old and --new, or --append", advice, 2))
    if request.append is not None and (request.old, request.new) != (None, None):
        fx.fail(Problem("ERR_INVALID_FLAG", "--append cannot be given with --old or --new", advice, 2))
    answer = await changes.edit(fx, await call.memory(fx), request)
    done = answer.result
    said = (
        f"Edited {done.path} ({short(done.commit_sha)})" if done.commit_sha else "It already has this text."
    )
    close = (f"  Similar to {near.path}: {near.claim}" for near in done.similar)
    lines = warned([said, *close], (f"  It contradicts {path}" for path in done.contradicts))
    return answer, cautioned(lines, done.warnings)


@command("link", waits=False)
async def link(fx: Fx, call: Invocation, request: changes.Link) -> Reply:
    """Add an edge from one record to another.

    REL is supersedes, contradicts, caused_by, leads_to, part_of, relates_to, example_of, supports,
    laterally_related, about_person or authored_by; or, between two tasks, blocks or subtask_of.

    \b
    Example:
      memhtml link projects/billing/retry-limit.html caused_by projects/billing/outage.html
    """
    answer = await changes.link(fx, await call.memory(fx), request)
    sha = answer.result.commit_sha
    return answer, [f"Linked ({short(sha)})" if sha else "That edge was already there."]


@command("unlink", waits=False)
async def unlink(fx: Fx, call: Invocation, request: changes.Link) -> Reply:
    """Remove an edge. `memhtml read SRC` lists them.

    \b
    Example:
      memhtml unlink projects/billing/retry-limit.html caused_by projects/billing/outage.html
    """
    answer = await changes.unlink(fx, await call.memory(fx), request)
    sha = answer.result.commit_sha
    return answer, [f"Unlinked ({short(sha)})" if sha else "There was no such edge."]


@command("move", waits=False)
@ALLOW_SECRETS
async def move(fx: Fx, call: Invocation, request: changes.Move) -> Reply:
    """Move a record. Edges to it follow.

    TO is the new path, or a folder if it ends in a slash.

    \b
    Example:
      memhtml move areas/inbox/retry-limit.html projects/billing/
    """
    answer = await changes.move(fx, await call.memory(fx), request)
    sha = answer.result.commit_sha
    said = f"Moved to {answer.result.to} ({short(sha)})" if sha else "It is already there."
    return answer, cautioned([said], answer.result.warnings)


@command("archive", waits=False)
@ALLOW_SECRETS
async def archive(fx: Fx, call: Invocation, request: changes.Archive) -> Reply:
    """Retire a record, or a finished task, to archive/. Edges to it follow.

    \b
    Example:
      memhtml archive projects/billing/retry-limit.html --reason "billing no longer retries"
    """
    answer = await changes.archive(fx, await call.memory(fx), request)
    done = answer.result
    return answer, cautioned([f"Archived as {done.to} ({short(done.commit_sha)})"], done.warnings)


@command("update", waits=False)
@ALLOW_SECRETS
async def update(fx: Fx, call: Invocation, request: changes.Update) -> Reply:
    """Change a record's metadata in place.

    A list that you give replaces the record's, and the file keeps its name. To change what it says, use
    `memhtml edit` or `memhtml correct`.

    \b
    Example:
      memhtml update projects/billing/retry-limit.html --importance 8 --tag retries
    """
    if not (request.changes or request.clear):
        fx.fail(
            Problem(
                "ERR_MISSING_ARGUMENT", "there is nothing to change", ("Give a field, such as --title.",), 2
            )
        )
    answer = await changes.update(fx, await call.memory(fx), request)
    sha = answer.result.commit_sha
    said = f"Updated {answer.result.path} ({short(sha)})" if sha else "It already has these values."
    return answer, cautioned([said], answer.result.warnings)


@command("restore", waits=False)
async def restore(fx: Fx, call: Invocation, request: changes.Restore) -> Reply:
    """Bring an archived record back. Edges to it follow.

    \b
    Example:
      memhtml restore archive/2031/projects/billing/retry-limit.html
    """
    answer = await changes.restore(fx, await call.memory(fx), request)
    return answer, [f"Restored as {answer.result.to} ({short(answer.result.commit_sha)})"]
