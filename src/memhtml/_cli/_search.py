"""``memhtml search``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from memhtml._api.search import answer_data, parse_facets, successor
from memhtml._cli._frame import Fx, Invocation, Problem, Reply, command, text
from memhtml.effect import Do
from memhtml.record import MEMORY_TYPES
from memhtml.search import Hit, InvalidQuery, SearchAnswer, SearchFailure, SearchIndex

if TYPE_CHECKING:
    from rich.text import Text

_SHOWN_LENGTH = 240


@command("search", waits=False)
@click.argument("words", metavar="QUERY...", nargs=-1, required=True)
@click.option(
    "--limit", type=click.IntRange(1), default=10, show_default=True, metavar="N", help="The most hits."
)
@click.option(
    "--type",
    "memory_types",
    type=click.Choice(MEMORY_TYPES),
    multiple=True,
    metavar="TYPE",
    help=f"Only this type; repeat for any of several. One of {', '.join(MEMORY_TYPES)}. [default: all but task]",
)
@click.option("--workspace", metavar="NAME", help="Only records of this workspace.")
@click.option(
    "--tag", "tags", multiple=True, metavar="TAG", help="Only with this tag; repeat for any of several."
)
@click.option("--entity", metavar="TYPE:NAME", help="Only records that name this entity.")
@click.option(
    "--facet",
    "facets",
    multiple=True,
    metavar="NAME=VALUE",
    help="Only with this <dt> and <dd>. Repeat for any value of one name, and for all of several names.",
)
@click.option("--include-archived", is_flag=True, help="Search archived records too.")
@click.option(
    "--as-of", metavar="DATE", help="Search what was valid then: YYYY-MM-DD or YYYY-MM-DDThh:mm:ssZ."
)
@click.option(
    "--explain", is_flag=True, help="Show each arm's share of a score, and why any arm dropped out."
)
async def search(
    fx: Fx, call: Invocation, words: tuple[str, ...], facets: tuple[str, ...], explain: bool, **options: Any
) -> Reply:
    """Find records by their words and their meaning.

    Meaning counts once `memhtml index embed` has been run.

    The query is plain text: double quotes make a phrase, and nothing else is syntax. Of two equal matches, the
    newer or more used one comes first. Only committed records are found.

    \b
    Example:
      memhtml search "how often do we retry" --workspace checkout --limit 3
    """
    index = SearchIndex(call.root(fx))
    with call.progress("Indexing") as progress, Do[SearchFailure]() as asked:
        options["facets"] = asked.bind(parse_facets(facets))
        answer = await asked(index.search(" ".join(words), progress=progress, **options))
        data = answer_data(answer, entity=options["entity"], explain=explain)
        return Reply("memory.hits", data, lambda: _show(answer, explain))
    failure = asked.failure
    is_usage = isinstance(failure, InvalidQuery)
    fx.fail(
        Problem(failure.code, str(failure), ("Run `memhtml search --help`.",), 2) if is_usage else failure
    )


def _show(answer: SearchAnswer, explain: bool) -> Iterator[Text | str]:
    for place, hit in enumerate(answer.hits):
        if place:
            yield ""
        yield from _show_hit(hit, explain)
    if not answer.hits:
        yield "No record passes these filters." if answer.scope_empty else "Nothing found."
    if answer.archived_matches:
        yield f"Archived records that do: {answer.archived_matches}. Add --include-archived to search them."
    dropped = [(arm, why) for arm, why in answer.dropped.items() if explain or arm == "vector"]
    if dropped:
        yield ""
    for arm, why in dropped:
        yield text(f"No {arm} arm: {why}", "dim")


def _show_hit(hit: Hit, explain: bool) -> Iterator[Text | str]:
    record, shown = hit.record, " ".join(hit.snippet.split())
    yield text(record.title, "bold") + text(
        f"  {record.memory_type}, {record.updated_at[:10]}, {hit.score:.2f}", "dim"
    )
    yield text(f"  {record.path}", "cyan")
    yield f"  {shown if len(shown) <= _SHOWN_LENGTH else shown[:_SHOWN_LENGTH] + '…'}"
    if newer := successor(record):
        yield text(f"  superseded by {newer}", "yellow")
    for rival in hit.contradicted_by:
        yield text(f"  contradicted by {rival}", "red")
    if explain:
        yield text("  " + " + ".join(f"{arm} {share:.3f}" for arm, share in hit.shares.items()), "dim")
