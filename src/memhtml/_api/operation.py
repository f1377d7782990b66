"""What an operation answers, and how one is offered to agents as a tool."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, Literal, NamedTuple, ParamSpec, TypeAlias, TypeVar

from memhtml._api.problems import Json, Problem
from memhtml._api.requests import Parameter, Shape, choices_of, item_of, shape_taken_by
from memhtml._values import cached_property

T = TypeVar("T")
P = ParamSpec("P")
Effect: TypeAlias = Literal["reads", "adds", "replaces", "exchanges"]
"""What a tool does. MCP calls ``replaces`` destructive; ``exchanges`` also reaches beyond this machine."""

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


class Answer(NamedTuple, Generic[T]):
    """An operation's typed ``result``, and the ``type`` and ``data`` of its envelope.

    ``problem`` is set when there is data although the work was refused, or a check found faults.
    """

    type: str
    result: T
    data: Json
    problem: Problem | None = None


class Tool(Generic[P, T]):
    """An operation that agents may call. Its docstring is the description that they read."""

    def __init__(self, name: str, effect: Effect, run: Callable[P, Awaitable[Answer[T]]]) -> None:
        self.name, self.effect, self.run = name, effect, run
        self.description = " ".join((run.__doc__ or "").split())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Awaitable[Answer[T]]:
        return self.run(*args, **kwargs)

    @cached_property
    def shape(self) -> Shape[Any] | None:
        """The shape of its request, if it takes one."""
        return shape_taken_by(self.run)

    @cached_property
    def takes(self) -> frozenset[str]:
        """The names of the operation's parameters."""
        return frozenset(inspect.signature(self.run, follow_wrapped=False).parameters)

    @cached_property
    def arguments(self) -> dict[str, Parameter]:
        return arguments_of(self.shape) if self.shape else {}

    @cached_property
    def schema(self) -> Json:
        """The JSON Schema of its arguments. Each has one plain type, since some clients can use no other."""
        return _object_schema(self.arguments, hints=True)


def tool(name: str, effect: Effect) -> Callable[[Callable[P, Awaitable[Answer[T]]]], Tool[P, T]]:
    """Offer an operation as a tool. It takes the fields of its ``request`` that are marked as an `Argument`."""
    return lambda run: Tool(name, effect, run)


def arguments_of(shape: Shape[Any]) -> dict[str, Parameter]:
    """The parameters that an agent may give, each with the type and the need that it has for an agent."""
    return {
        name: parameter._replace(
            kind=argument.kind or parameter.kind, required=parameter.required or argument.required
        )
        for name, parameter in shape.parameters.items()
        if (argument := parameter.argument) is not None
    }


def _object_schema(parameters: Mapping[str, Parameter], *, hints: bool) -> Json:
    properties = {name: _property(parameter, hints=hints) for name, parameter in parameters.items()}
    schema: Json = {"type": "object", "properties": properties, "additionalProperties": False}
    required = [name for name, parameter in parameters.items() if parameter.required]
    return schema | {"required": required} if required else schema


def _property(parameter: Parameter, *, hints: bool) -> Json:
    argument = parameter.argument
    assert argument
    if argument.items:  # another tool takes one such object, and has the hints
        schema = {"type": "array", "items": _object_schema(arguments_of(argument.items), hints=False)}
    else:
        schema = _type_schema(parameter.kind)
    if hints and argument.hint:
        schema["description"] = argument.hint
    return schema | {rule: limit for rule, limit in parameter.between._asdict().items() if limit is not None}


def _type_schema(kind: Any) -> Json:
    if item := item_of(kind):
        return {"type": "array", "items": _type_schema(item)}
    if choices := choices_of(kind):
        return {"type": "string", "enum": list(choices)}
    return {"type": _JSON_TYPES[kind]}
