"""The commands that change records. Each makes at most one commit."""

from __future__ import annotations

from memhtml._api.operations import changes
from memhtml._api.problems import Fx, Problem
from memhtml._cli._commands.writes import require_content
from memhtml._cli._frame import ALLOW_SECRETS, Invocation, Reply, command
from memhtml._cli._terminal import cautioned, short, warned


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
    require_content(fx, request.draft)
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
