"""Flags that several commands share, and the store that they all open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import click
from returns.result import Failure

from memhtml._cli._frame import Fx, Invocation
from memhtml.effect import split
from memhtml.record import MEMORY_TYPES
from memhtml.store import Store

Body: TypeAlias = Callable[..., Any]

MEMORY_TYPE = click.Choice(MEMORY_TYPES, case_sensitive=False)


@contextmanager
def opened(fx: Fx, call: Invocation) -> Iterator[Store]:
    """This run's store, with a progress bar should its cache have to be built."""
    with call.progress("Reading records") as progress:
        yield Store(call.root(fx), progress=progress)


def together(*options: Callable[[Body], Body]) -> Callable[[Body], Body]:
    def decorate(body: Body) -> Body:
        for option in reversed(options):
            body = option(body)
        return body

    return decorate


def facet_option(body: Body) -> Body:
    """``--facet NAME=VALUE``, repeatable, as a mapping from each name to its values."""

    def by_name(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
        if not given:
            return {}
        from memhtml._api.search import parse_facets

        if isinstance(parsed := split(parse_facets(given)), Failure):
            raise click.BadParameter(str(parsed.failure()))
        return parsed.unwrap()

    help = "Needs this <dt>/<dd> pair. Repeat a name to allow several values."
    return click.option(
        "--facet", "facets", multiple=True, metavar="NAME=VALUE", callback=by_name, help=help
    )(body)


def short(sha: str | None) -> str:
    return (sha or "")[:10]
