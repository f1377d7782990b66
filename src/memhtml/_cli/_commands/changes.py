"""The commands that change records. Each makes at most one commit."""

from __future__ import annotations

from typing import Any

import click

from memhtml._api.operation import Fx, Json, Problem
from memhtml._api.operations import changes
from memhtml._api.requests import write_line
from memhtml._cli._frame import (
    ALLOW_SECRETS,
    Invocation,
    Lines,
    Once,
    Reply,
    cautioned,
    command,
    short,
    table,
    text,
    warned,
)
from memhtml._cli._options import (
    MEMORY_TYPE,
    input_options,
    read_ops,
    record_paths,
    together,
    workspace_option,
)
from memhtml._core.format.vocabulary import TASK_STATUSES
from memhtml.store.bridge import MAX_OPS

_PROVENANCE = together(
    click.option("--session-id", metavar="ID", help="The agent session that this came from."),
    click.option("--prompt-id", metavar="ID", help="The prompt that this came from."),
    click.option("--turn-uuid", metavar="ID", help="The turn that this came from."),
)
_EDGE = together(
    click.argument("src", shell_complete=record_paths),
    click.argument("rel"),
    click.argument("dst", shell_complete=record_paths),
)
_METADATA = together(
    click.option("--tag", "tags", multiple=True, metavar="TAG", help="A topic. Repeatable."),
    click.option(
        "--entity", "entities", multiple=True, metavar="TYPE:NAME", help="What it is about. Repeatable."
    ),
    click.option("--importance", type=click.IntRange(1, 10), metavar="N", help="How much it matters."),
    click.option("--confidence", type=click.FloatRange(0, 1), metavar="X", help="How sure it is."),
    click.option(
        "--status",
        "task_status",
        type=click.Choice(TASK_STATUSES, case_sensitive=False),
        help="A task's state.",
    ),
    click.option(
        "--due", "due_at", metavar="DATE", help="A task's deadline: YYYY-MM-DD or any ISO 8601 time."
    ),
)
_CONTENT = together(
    click.option("--title", required=True, help="A few words; they also name the file."),
    click.option(
        "--claim", cls=Once, help="The fact, in one sentence. [default: the first sentence of --body]"
    ),
    click.option("--body", multiple=True, help="A paragraph of detail. Repeatable."),
    click.option(
        "--article-html", metavar="HTML", help="Markup with one <mark>ed claim, instead of those two."
    ),
    _METADATA,
    workspace_option("File it under projects/NAME/."),
    click.option("--path", metavar="PATH", help="File it exactly here, such as areas/ops/retry-limit.html."),
    click.option("--strict-path", is_flag=True, help="Refuse an unusable --path, rather than ignore it."),
)


def _fields(fx: Fx, body: tuple[str, ...], **flags: Any) -> Json:
    """The fields of a draft, from flags that give its content in exactly one way."""
    prose, markup = flags["claim"] or any(body), flags["article_html"]
    advice = ("Give --claim, with any --body; or give --article-html alone.",)
    if not (prose or markup):
        fx.fail(Problem("ERR_MISSING_ARGUMENT", "there is no content", advice, 2))
    if prose and markup:
        fx.fail(Problem("ERR_INVALID_FLAG", "--article-html would replace --claim and --body", advice, 2))
    return flags | {"body": "\n\n".join(body)}


@command("write", waits=False)
@click.option("--type", "memory_type", required=True, type=MEMORY_TYPE, metavar="TYPE", help="See above.")
@_CONTENT
@_PROVENANCE
@click.option("--similar", is_flag=True, help="Also show up to three close records of the same workspace.")
@ALLOW_SECRETS
async def write(fx: Fx, call: Invocation, similar: bool, **flags: Any) -> Reply:
    """Add one fact.

    Writing a fact that is already there only adds its new tags and entities. TYPE is semantic (a fact), episodic
    (an event), procedural (how to do something), agent_insight, user_preference, error_pattern, verdict, precedent
    or task.

    \b
    Example:
      memhtml write --title "Retry limit" --type semantic --claim "The retry limit of billing is 3." \\
        --workspace billing --entity system:billing
    """
    draft = _fields(fx, **flags)
    answer = await changes.write(fx, call.store(fx), similar, **draft)
    done = answer.result
    said = f"Already there: {done.path}" if done.deduped else f"Wrote {done.path} ({short(done.commit_sha)})"
    close = [
        f"  {'This text was corrected by' if it.replaced else 'Similar to'} {it.path}: {it.claim}"
        for it in done.similar
    ]
    lines = warned([said, *close], (f"  It contradicts {path}" for path in done.contradicts))
    return answer, cautioned(lines, done.warnings)


@command("apply", waits=False)
@input_options
@click.option("--continue-on-error", is_flag=True, help="Write the sound ops even if others are refused.")
@click.option("--detect-conflicts", is_flag=True, help="Report each op's rival claim, if it has one.")
@click.option(
    "--detect-near-duplicates", is_flag=True, help="Report records that mean nearly the same. Needs vectors."
)
@click.option(
    "--consolidate",
    type=click.Choice(["last-wins"], case_sensitive=False),
    help="Archive the claims that a later one rivals. "
    'Beware: "allergic to shellfish" then replaces "allergic to peanuts".',
)
@_PROVENANCE
@ALLOW_SECRETS
async def apply(fx: Fx, call: Invocation, file: str | None, **options: Any) -> Reply:
    """Add up to 10,000 facts in one commit, all or none.

    Each line of the input is a JSON object with "op": "write", "title", "type", and "body" (whose first sentence
    is the claim) or "article_html". It may also have path, strict_path, workspace, tags, entities, importance,
    confidence, session_id, prompt_id, turn_uuid, and for a task status and due.

    \b
    Example:
      echo '{"op":"write","title":"Retry limit","type":"semantic","body":"The retry limit is 3."}' | memhtml apply
    """
    drafts = read_ops(fx, file, write_line, MAX_OPS)
    answer = await changes.apply(fx, call.store(fx), drafts, **options)
    warnings = (f"op {row['index']}: {it}" for row in answer.data["results"] for it in row["warnings"])
    return answer, cautioned(_show_batch(answer.data), warnings)


def _show_batch(data: Json) -> Lines:
    def outcome(row: Json) -> object:
        if not row["ok"]:
            return text(row["error"], "red")
        rival = f", against {row['conflict']['path']}" if row["conflict"] else ""
        twins = "".join(f", much like {twin['path']}" for twin in row["near_duplicates"] or ())
        return f"{'already at ' * row['deduped']}{row['path']}{rival}{twins}"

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
@click.argument("target", shell_complete=record_paths)
@click.option("--reason", default="", help="Why the old record was wrong. It goes in the commit.")
@click.option("--type", "memory_type", type=MEMORY_TYPE, metavar="TYPE", help="[default: the old record's]")
@_CONTENT
@_PROVENANCE
@ALLOW_SECRETS
async def correct(fx: Fx, call: Invocation, target: str, reason: str, **flags: Any) -> Reply:
    """Replace a fact, and archive the old one.

    The new record keeps the old one's folder, tags, entities and links, and links to the old one pass to it.

    \b
    Example:
      memhtml correct projects/billing/retry-limit.html --title "Retry limit raised" \\
        --claim "The retry limit of billing is 5." --reason "raised after the outage"
    """
    draft = _fields(fx, **flags)
    answer = await changes.correct(fx, call.store(fx), target, reason, **draft)
    done = answer.result
    said = [f"Wrote {done.path} ({short(done.commit_sha)})", f"  It supersedes {done.archived_path}"]
    return answer, cautioned(said, done.warnings)


@command("link", waits=False)
@_EDGE
async def link(fx: Fx, call: Invocation, src: str, rel: str, dst: str) -> Reply:
    """Add an edge from one record to another.

    REL is supersedes, contradicts, caused_by, leads_to, part_of, relates_to, example_of, supports,
    laterally_related, about_person or authored_by; or, between two tasks, blocks or subtask_of.

    \b
    Example:
      memhtml link projects/billing/retry-limit.html caused_by projects/billing/outage.html
    """
    answer = await changes.link(fx, call.store(fx), src, rel, dst)
    sha = answer.result.commit_sha
    return answer, [f"Linked ({short(sha)})" if sha else "That edge was already there."]


@command("unlink", waits=False)
@_EDGE
async def unlink(fx: Fx, call: Invocation, src: str, rel: str, dst: str) -> Reply:
    """Remove an edge. `memhtml read SRC` lists them.

    \b
    Example:
      memhtml unlink projects/billing/retry-limit.html caused_by projects/billing/outage.html
    """
    answer = await changes.unlink(fx, call.store(fx), src, rel, dst)
    sha = answer.result.commit_sha
    return answer, [f"Unlinked ({short(sha)})" if sha else "There was no such edge."]


@command("move", waits=False)
@click.argument("path", shell_complete=record_paths)
@click.argument("to", shell_complete=record_paths)
@ALLOW_SECRETS
async def move(fx: Fx, call: Invocation, path: str, to: str) -> Reply:
    """Move a record. Edges to it follow.

    TO is the new path, or a folder if it ends in a slash.

    \b
    Example:
      memhtml move areas/inbox/retry-limit.html projects/billing/
    """
    answer = await changes.move(fx, call.store(fx), path, to)
    sha = answer.result.commit_sha
    said = f"Moved to {answer.result.to} ({short(sha)})" if sha else "It is already there."
    return answer, cautioned([said], answer.result.warnings)


@command("archive", waits=False)
@click.argument("path", shell_complete=record_paths)
@click.option("--reason", required=True, help="Why it no longer holds. It goes in the commit.")
@ALLOW_SECRETS
async def archive(fx: Fx, call: Invocation, path: str, reason: str) -> Reply:
    """Retire a record, or a finished task, to archive/. Edges to it follow.

    \b
    Example:
      memhtml archive projects/billing/retry-limit.html --reason "billing no longer retries"
    """
    answer = await changes.archive(fx, call.store(fx), path, reason)
    done = answer.result
    return answer, cautioned([f"Archived as {done.to} ({short(done.commit_sha)})"], done.warnings)


@command("update", waits=False)
@click.argument("path", shell_complete=record_paths)
@click.option("--title", help="A new title. The file keeps its name.")
@_METADATA
@ALLOW_SECRETS
async def update(fx: Fx, call: Invocation, path: str, **flags: Any) -> Reply:
    """Change a record's metadata in place.

    The tags or entities that you give replace the record's. To change what it says, use `memhtml correct`.

    \b
    Example:
      memhtml update projects/billing/retry-limit.html --importance 8 --tag retries
    """
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if not given:
        fx.fail(
            Problem(
                "ERR_MISSING_ARGUMENT", "there is nothing to change", ("Give a field, such as --title.",), 2
            )
        )
    answer = await changes.update(fx, call.store(fx), path, **given)
    sha = answer.result.commit_sha
    said = f"Updated {answer.result.path} ({short(sha)})" if sha else "It already has these values."
    return answer, cautioned([said], answer.result.warnings)


@command("restore", waits=False)
@click.argument("path", shell_complete=record_paths)
async def restore(fx: Fx, call: Invocation, path: str) -> Reply:
    """Bring an archived record back. Edges to it follow.

    \b
    Example:
      memhtml restore archive/2031/projects/billing/retry-limit.html
    """
    answer = await changes.restore(fx, call.store(fx), path)
    return answer, [f"Restored as {answer.result.to} ({short(answer.result.commit_sha)})"]
