"""``memhtml search`` and ``memhtml index``."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from memhtml._api.operation import Answer
from memhtml._api.operations import search as api
from memhtml._api.problems import Fx
from memhtml._cli._frame import Invocation, Reply, command, group
from memhtml._cli._terminal import Lines, counted, origin, text
from memhtml._core.format.times import local_time
from memhtml._core.git.project import project_with_team
from memhtml.search import Hit, IndexStatus, SearchAnswer, SearchIndex

if TYPE_CHECKING:
    from memhtml.store import StoreGroup

_ARMS = {"fts": "words", "vector": "meaning", "salience": "usage", "reranker": "the reranker"}
_SHOWN_LENGTH = 240


@command("search", waits=False)
async def search(fx: Fx, call: Invocation, request: api.Search) -> Reply:
    """Find records by their words and their meaning.

    Meaning counts once `memhtml index embed` has been run.

    The query is plain text: double quotes make a phrase, and nothing else is syntax. Of two equal matches, the
    newer or more used one comes first. Only committed records are found, and tasks only with --type task.

    \b
    Example:
      memhtml search "how often do we retry" --workspace checkout --limit 3
    """
    searched, progress = await _group(fx, call) or _index_of(fx, call), call.progress("Indexing")
    # Indentation would cost an agent a third of what --compact leaves.
    call.dense |= request.compact and not call.for_people
    answer = await api.search(fx, searched, request, progress)
    return answer, _show(answer.result, request.explain, request.compact)


def _index_of(fx: Fx, call: Invocation) -> SearchIndex:
    return SearchIndex(call.root(fx)) if call.user is None else call.store(fx).index


async def _group(fx: Fx, call: Invocation) -> StoreGroup | None:
    """Both stores, if this is a team's project. Elsewhere a search imports none of the store's code."""
    if not project_with_team(Path()):
        return None
    from memhtml.store import Store

    return None if isinstance(memory := await call.memory(fx), Store) else memory


async def _whole_index(fx: Fx, call: Invocation) -> SearchIndex:
    return both.index if (both := await _group(fx, call)) else _index_of(fx, call)


def _show(answer: SearchAnswer, explain: bool, compact: bool) -> Lines:
    for place, hit in enumerate(answer.hits):
        if place and not compact:
            yield ""
        yield from _show_hit(hit, explain, compact)
    if not answer.hits:
        yield "No record passes these filters." if answer.scope_empty else "Nothing found."
    if answer.archived_matches:
        yield f"Archived records that do: {answer.archived_matches}. Add --include-archived to search them."
    dropped = [(arm, why) for arm, why in answer.dropped.items() if explain or arm in ("vector", "reranker")]
    if dropped:
        yield ""
    for arm, why in dropped:
        yield text(f"Ranked without {_ARMS.get(arm, arm)}: {why}", "dim")


def _show_hit(hit: Hit, explain: bool, compact: bool) -> Lines:
    record, weak = hit.record, ", weak" if hit.weak else ""
    if compact:
        yield (
            text("")
            + text(record.name, "cyan")
            + text(origin(record) + weak, "dim")
            + text(f"  {api.gist(record)}")
        )
    else:
        is_whole = hit.snippet == record.text
        lines = "" if is_whole else f"  lines {', '.join(map(api.lines_of, hit.passages))}"
        yield text(record.title, "bold") + text(
            f"  {record.memory_type}, {local_time(record.updated_at)[:10]}, {hit.score:.2f}{origin(record)}{weak}",
            "dim",
        )
        yield text("") + text(f"  {record.name}", "cyan") + text(lines, "dim")
        yield from _show_snippet(hit, is_whole)
    if record.expired and record.valid_until:
        yield text(f"  expired {local_time(record.valid_until)}", "yellow")
    if hit.check and hit.check.stale:
        yield text(f"  stale: {hit.check.remark}", "yellow")
    if newer := api.successor(record):
        yield text(f"  superseded by {newer}", "yellow")
    if hit.outdated_by:
        yield text(f"  outdated by {hit.outdated_by}", "yellow")
    for rival in hit.contradicted_by:
        yield text(f"  contradicted by {rival}", "red")
    if explain:
        yield text("  " + " + ".join(f"{arm} {share:.3f}" for arm, share in hit.shares.items()), "dim")


def _show_snippet(hit: Hit, is_whole: bool) -> Lines:
    """The snippet's lines, with the matches marked. A short record is cut, unless that would hide a match."""
    shown, matches = hit.snippet, hit.matches
    if is_whole and len(shown) > _SHOWN_LENGTH and all(end <= _SHOWN_LENGTH for _, end in matches):
        shown = shown[:_SHOWN_LENGTH] + "…"
    edges = itertools.pairwise([0, *itertools.chain(*matches), len(shown)])
    lines = [text("")]
    for (start, end), style in zip(edges, itertools.cycle(("", "bold yellow"))):
        first, *rest = shown[start:end].split("\n")
        lines[-1] += text(first, style)
        lines += (text("") + text(line, style) for line in rest)
    yield from (text("    ") + line for line in lines if line.plain.strip())


index = group(
    "index",
    """Look after the caches that search reads.

    They follow the store's commits and repair themselves, so only `embed` is ever needed: once, to turn on
    search by meaning.

    \b
    Example:
      memhtml index embed
    """,
)


@command("rebuild", index, waits=False)
async def rebuild(fx: Fx, call: Invocation) -> Reply:
    """Build the head cache and the text index afresh from git. Vectors are kept.

    \b
    Example:
      memhtml index rebuild
    """
    return _report(await api.rebuild(fx, await _whole_index(fx, call), call.progress("Indexing")))


@command("embed", index)
async def embed(fx: Fx, call: Invocation, request: api.Embed) -> Reply:
    """Turn on search by meaning, and give every record a vector.

    It needs the embed extra, and the first run downloads Xenova/all-MiniLM-L6-v2 (90 MB). The
    model runs on this machine. From then on, searches embed new records by themselves. To turn it off, delete
    .memhtml/embed in the store.

    The multilingual model is 470 MB. The reranker, of 90 MB, orders English hits better and makes a search slower.

    \b
    Example:
      memhtml index embed
    """
    team = both.stores["team"].index if (both := await _group(fx, call)) else None
    return _report(await api.embed(fx, call.root(fx), request, call.progress("Embedding"), team))


@command("status", index)
async def status(fx: Fx, call: Invocation) -> Reply:
    """Count the records that search sees, and those that have a vector.

    \b
    Example:
      memhtml index status
    """
    return _report(await api.status(fx, await _whole_index(fx, call), call.progress("Indexing")))


def _report(answer: Answer[IndexStatus]) -> Reply:
    found = answer.result
    lines = [f"Indexed {counted(found.records, 'record')} at {found.head_sha[:12]}."]
    if found.model is None:
        lines.append(f"No search by meaning: {found.why_no_model}")
    else:
        new = f", {found.newly_embedded:,} new" if answer.data["mode"] == "embed" else ""
        lines.append(f"Vectors: {found.embedded:,} of {found.records:,}{new}, from {found.model}.")
    if found.reranks:
        lines.append("The reranker is on.")
    return answer, lines + [f"Skipped {path}: {reason}" for path, reason in found.skipped.items()]
