"""How a request is declared, so that a command's flags and a tool's schema can both follow from it.

A request is a ``NamedTuple``. A field's type and default hold everywhere, and its marks say who may give it::

    class Archive(NamedTuple):
        path: Annotated[str, Operand(), Argument()]
        reason: Annotated[str, Flag("Why it no longer holds."), Argument()]
        if_unchanged: str | None = None  # only our own code gives this

A field that is marked with a `Shape`, such as a draft, is given as the parameters of that shape.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from types import NoneType, SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    NamedTuple,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from memhtml._api.problems import Fx, Json
from memhtml._values import cached_property

T = TypeVar("T")


class Flag(NamedTuple):
    """An option of the command. ``name`` is by default the field's, and ``kind`` its type.

    ``once`` refuses two different values. ``join`` lets a text be given in parts, and is put between them.
    ``time`` marks one that a person types in their own zone. Only a ``deadline`` keeps a day alone as a whole day.
    """

    help: str
    metavar: str | None = None
    name: str | None = None
    once: bool = False
    join: str | None = None
    kind: object = None
    short: str | None = None
    time: Literal["moment", "deadline"] | None = None


class Operand(NamedTuple):
    """A positional argument of the command. ``completes`` says what the shell offers, and the rest is as for `Flag`."""

    metavar: str | None = None
    completes: Literal["records", "files"] | None = None
    join: str | None = None
    kind: object = None


class Argument(NamedTuple):
    """An argument of the tool. Every byte of its ``hint`` is paid for in each of an agent's prompts.

    ``required`` holds even if the field has a default, and ``kind`` replaces its type. An empty value counts as left
    out, unless ``may_be_empty`` is set. ``items`` makes it a list of objects of that shape.
    """

    hint: str = ""
    required: bool = False
    kind: object = None
    may_be_empty: bool = False
    items: "Shape[Any] | None" = None


class Between(NamedTuple):
    """The least and the greatest value of a number."""

    minimum: float | None = None
    maximum: float | None = None


class Parameter(NamedTuple):
    """One value that a caller gives. ``kind`` is its type, without ``None``."""

    name: str
    kind: Any
    flag: Flag | Operand | None = None
    argument: Argument | None = None
    between: Between = Between()
    required: bool = False
    default: object = None


class Shape(Generic[T]):
    """The parameters of a value, and how to build it from those that were given."""

    def __init__(self, parameters: Iterable[Parameter], build: Callable[[Fx, Json], T]) -> None:
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.required = [name for name, parameter in self.parameters.items() if parameter.required]
        self._build = build

    @cached_property
    def by_flag(self) -> dict[str, Parameter]:
        """The parameters whose flags have other names than their own, by those names."""
        flags = ((parameter.flag, parameter) for parameter in self.parameters.values())
        named = {
            flag.name.replace("-", "_"): each for flag, each in flags if isinstance(flag, Flag) and flag.name
        }
        return {name: parameter for name, parameter in named.items() if name not in self.parameters}

    def typed(self, values: Mapping[str, object]) -> Json:
        """The values that a person gave in a command or a page, with each time taken out of their zone."""
        from memhtml._core.format.times import typed_time  # `--version` starts without the format

        given = dict(values)
        for name, value in values.items():
            parameter = self.parameters.get(name) or self.by_flag.get(name)
            if parameter and isinstance(flag := parameter.flag, Flag) and flag.time:
                given[name] = typed_time(str(value), keep_day=flag.time == "deadline")
        return given

    def build(self, fx: Fx, values: Mapping[str, object]) -> T:
        """The value, from those of ``values`` that are its parameters. They must have their types already."""
        return self._build(fx, {name: value for name, value in values.items() if name in self.parameters})


@cache
def shape_of(request: type[T]) -> Shape[T]:
    """The shape that a request class declares."""
    defaults: Json = vars(request)["_field_defaults"]
    parameters: list[Parameter] = []
    parts: dict[str, Shape[Any]] = {}
    for name, hint in get_type_hints(request, include_extras=True).items():
        kind, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        marked = {type(mark): mark for mark in marks}
        if Shape in marked:
            parts[name] = marked[Shape]
            parameters += parts[name].parameters.values()
            continue
        parameters.append(
            Parameter(
                name,
                without_none(kind),
                marked.get(Flag) or marked.get(Operand),
                marked.get(Argument),
                marked.get(Between, Between()),
                required=name not in defaults,
                default=defaults.get(name),
            )
        )
    own = request.__annotations__.keys() - parts.keys()

    def build(fx: Fx, values: Json) -> T:
        built = {name: part.build(fx, values) for name, part in parts.items()}
        return request(**{name: values[name] for name in own & values.keys()}, **built)

    return Shape(parameters, build)


def shape_taken_by(function: Callable[..., object]) -> Shape[Any] | None:
    """The shape of the function's parameter ``request``, if it has one."""
    function = inspect.unwrap(function)
    if "request" not in function.__annotations__:
        return None
    # Its other annotations may name what is imported only for a type checker.
    alone = SimpleNamespace(__annotations__={"request": function.__annotations__["request"]})
    return shape_of(get_type_hints(alone, function.__globals__)["request"])


def without_none(kind: Any) -> Any:
    """The type ``T`` of ``T | None``, or else the type itself."""
    if get_origin(kind) in (Union, UnionType):
        return next(member for member in get_args(kind) if member is not NoneType)
    return kind


def one_of(choices: Iterable[str]) -> Any:
    """The ``Literal`` type of these values."""
    return cast("Any", Literal)[tuple(choices)]


def several(kind: Any) -> Any:
    """The type of a list of ``kind``."""
    return cast("Any", tuple)[kind, ...]


def choices_of(kind: Any) -> tuple[str, ...]:
    """The values of a ``Literal`` type. Any other type has none."""
    return get_args(kind) if get_origin(kind) is Literal else ()


def item_of(kind: Any) -> Any:
    """The type of a list's items, or ``None`` if ``kind`` is no list."""
    return get_args(kind)[0] if get_origin(kind) is tuple else None
