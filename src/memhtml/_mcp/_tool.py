"""What a tool is. Schemas are written by hand, since every byte of them is paid for in each prompt."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from memhtml._api.encoding import snake_case
from memhtml.failures import TaggedFailure

Json: TypeAlias = dict[str, Any]
Effect: TypeAlias = Literal["reads", "adds", "replaces", "exchanges"]
"""``replaces`` is what MCP calls destructive; ``exchanges`` also reaches beyond this machine."""


class Partly(NamedTuple):
    """A failure that still has data to show."""

    failure: TaggedFailure
    data: Json


Handler: TypeAlias = Callable[..., Awaitable[Json | Partly]]
"""``async def name(fx, store, **arguments)``. Its docstring is the tool's description."""


class Tool(NamedTuple):
    handler: Handler
    effect: Effect
    schema: Json

    @property
    def name(self) -> str:
        return self.handler.__name__

    @property
    def hints(self) -> Json:
        changes = {"readOnlyHint": False, "destructiveHint": self.effect != "adds"}
        return ({"readOnlyHint": True} if self.effect == "reads" else changes) | {
            "openWorldHint": self.effect == "exchanges"
        }


def tool(effect: Effect, *required: str, **properties: Json) -> Callable[[Handler], Tool]:
    return lambda handler: Tool(handler, effect, fields(*required, **properties))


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


def in_snake_case(data: Mapping[str, Any]) -> Json:
    """The envelope's data with MCP's spelling of its keys, in the objects of its lists too."""

    def respelled(value: object) -> object:
        if isinstance(value, list):
            return [in_snake_case(item) if isinstance(item, dict) else item for item in value]
        return value

    return {snake_case(key): respelled(value) for key, value in data.items()}
