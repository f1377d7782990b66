"""What an operation is: its answer, its problem, and the schema of its request as a tool.

Schemas are written by hand, since every byte of them is paid for in each prompt.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Generic, Literal, NamedTuple, ParamSpec, TypeAlias, TypeVar

from memhtml.effect import Raise
from memhtml.failures import TaggedFailure

T = TypeVar("T")
P = ParamSpec("P")
Json: TypeAlias = dict[str, Any]
Effect: TypeAlias = Literal["reads", "adds", "replaces", "exchanges"]
"""What a tool does. MCP calls ``replaces`` destructive; ``exchanges`` also reaches beyond this machine."""


class Problem(NamedTuple):
    """Why an operation did not do its job. ``status`` is a command's exit status: 2 for a malformed request."""

    code: str
    error: str
    suggestions: tuple[str, ...] = ()
    status: int = 1

    @classmethod
    def of(cls, failure: TaggedFailure | Problem) -> Problem:
        if isinstance(failure, Problem):
            return failure
        return cls(failure.code, str(failure), failure.suggestions)


Fx: TypeAlias = Raise[TaggedFailure | Problem]


class Answer(NamedTuple, Generic[T]):
    """The ``type`` and ``data`` of an envelope, with the library's ``result`` for a front end to show.

    ``problem`` is set when there is data although the work was refused, or a check found faults. ``tool_data``
    stands in for ``data`` where a tool's result has other keys than the envelope.
    """

    type: str
    result: T
    data: Json
    problem: Problem | None = None
    tool_data: Json | None = None


class Tool(Generic[P, T]):
    """An operation that agents may call. Its docstring is the description that they read."""

    def __init__(
        self, name: str, effect: Effect, schema: Json, run: Callable[P, Awaitable[Answer[T]]]
    ) -> None:
        self.name, self.effect, self.schema, self.run = name, effect, schema, run
        self.description = " ".join((run.__doc__ or "").split())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Awaitable[Answer[T]]:
        return self.run(*args, **kwargs)


def tool(
    name: str, effect: Effect, /, *required: str, **properties: Json
) -> Callable[[Callable[P, Awaitable[Answer[T]]]], Tool[P, T]]:
    """Offer an operation as a tool. ``properties`` are the schemas of the parameters that agents may give."""
    return lambda run: Tool(name, effect, fields(*required, **properties), run)


def fields(*required: str, **properties: Json) -> Json:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def typed(kind: str, description: str = "", **rules: object) -> Json:
    return {"type": kind, **({"description": description} if description else {}), **rules}


def string(description: str = "") -> Json:
    return typed("string", description)


def strings(description: str = "") -> Json:
    return typed("array", description, items=string())


def choice(values: Iterable[str], description: str = "") -> Json:
    return typed("string", description, enum=list(values))


def flag(description: str = "") -> Json:
    return typed("boolean", description)
