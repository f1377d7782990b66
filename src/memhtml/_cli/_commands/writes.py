"""The commands that add records. Each makes at most one commit."""

from __future__ import annotations

from memhtml._api.operations import writes
from memhtml._api.problems import Fx, Json, Problem
from memhtml._cli._frame import ALLOW_SECRETS, Invocation, Reply, command
from memhtml._cli._input import input_options, read_ops
from memhtml._cli._terminal import Lines, cautioned, short, table, text, warned
from memhtml.record import Draft
from memhtml.store import MAX_OPS


def require_content(fx: Fx, draft: Draft) -> None:
    """Fail unless the flags give the content in exactly one way."""
    prose, markup = draft.claim or draft.body.strip("\n"), draft.article_html
    advice = ("Give --claim, with any --body; or give --article-html alone.",)
    if not (prose or markup):
        fx.fail(Problem("ERR_MISSING_ARGUMENT", "there is no content", advice, 2))
    if prose and markup:
        fx.fail(Problem("ERR_INVALID_FLAG", "--article-html would replace --claim and --body", advice, 2))


@command("write", waits=False)
@ALLOW_SECRETS
async def write(fx: Fx, call: Invocation, request: writes.Write) -> Reply:
    """Add one fact.

    Writing a fact that is already there only adds its new tags and entities. TYPE is semantic (a fact), episodic
    (an event), procedural (how to do something), agent_insight, user_preference, error_pattern, verdict, precedent
    or task. In a team's project it goes to the team, unless it is --private, a preference or of another workspace.

    \b
    Example:
      memhtml write --title "Retry limit" --type semantic --claim "The retry limit of billing is 3." \\
        --workspace billing --entity system:billing
    """
    require_content(fx, request.draft)
    answer = await writes.write(fx, await call.memory(fx), request)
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
async def apply(fx: Fx, call: Invocation, request: writes.Apply, file: str | None) -> Reply:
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
    answer = await writes.apply(fx, await call.memory(fx), request._replace(ops=drafts))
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
