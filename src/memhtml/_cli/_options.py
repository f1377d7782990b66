"""Flags that several commands share, and the store that they all open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import click

from memhtml._cli._frame import Fx, Invocation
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
        facets: dict[str, list[str]] = {}
        for name, equals, value in (facet.partition("=") for facet in given):
            if not (name and equals):
                raise click.BadParameter("write it as NAME=VALUE")
            facets.setdefault(name, []).append(value)
        return facets

    help = "Needs this <dt>/<dd> pair. Repeat a name to allow several values."
    return click.option(
        "--facet", "facets", multiple=True, metavar="NAME=VALUE", callback=by_name, help=help
    )(body)


def short(sha: str | None) -> str:
    return (sha or "")[:10]
