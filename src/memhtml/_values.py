"""`frozen`, which is ``attrs.frozen`` for the classes that commands import as they start, and `cached_property`.

attrs compiles the source of a class's methods in every process, and a command makes no instance of most classes, such
as the failures. So attrs is asked only at a class's first use, and ``__eq__``, ``__hash__`` and ``__repr__`` are made
with no compiling.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import attrs

__all__ = ["cached_property", "frozen"]

_MADE_LATE = (
    *("__attrs_attrs__", "__attrs_props__", "__match_args__", "__init__", "__setattr__", "__delattr__"),
    *("__getstate__", "__setstate__", "__eq__", "__hash__", "__repr__"),
    *(("__replace__",) if sys.version_info >= (3, 13) else ()),
)


class _Late:
    """Stands in for one of `_MADE_LATE`, until the first use of any puts them all in place."""

    def __init__(self, name: str, finish: Callable[[], Mapping[str, Any]]) -> None:
        self._name, self._finish = name, finish

    def __get__(self, instance: object, owner: type) -> Any:
        member = self._finish()[self._name]
        return member.__get__(instance, owner) if inspect.isfunction(member) else member


def _frozen(kind: type | None = None, /, *, kw_only: bool = False) -> Any:
    """Make a frozen attrs class with slots. The ``eq``, ``hash`` and ``repr`` of its fields may only be true or false.

    Its methods cannot use ``cached_property``, or ``super()`` without arguments.
    """
    if kind is None:
        return partial(_frozen, kw_only=kw_only)
    name, bases, annotations = kind.__name__, kind.__bases__, inspect.get_annotations(kind)
    body = {key: member for key, member in vars(kind).items() if key not in ("__dict__", "__weakref__")}
    body |= {"__qualname__": kind.__qualname__, "__annotations__": annotations}

    @cache
    def finish() -> Mapping[str, Any]:
        """Have attrs make a twin of the class, and take its members."""
        twin = attrs.frozen(kw_only=kw_only, eq=False, repr=False)(type(name, bases, body))
        members = {method.__name__: method for method in _methods_for(attrs.fields(twin))} | dict(vars(twin))
        for key in _MADE_LATE:
            setattr(made, key, members[key])
        return members

    fields = [
        key for key, hint in annotations.items() if not str(hint).startswith(("ClassVar", "typing.ClassVar"))
    ]
    inherited = {slot for base in kind.__mro__ for slot in getattr(base, "__slots__", ())}
    slots = tuple(key for key in (*fields, "__weakref__") if key not in inherited)
    late = {key: _Late(key, finish) for key in _MADE_LATE}
    own = {key: member for key, member in body.items() if key not in fields}
    made = type(name, bases, late | own | {"__slots__": slots})
    return made


def _methods_for(fields: Sequence[Any]) -> Sequence[Callable[..., object]]:
    compared = attrgetter("__class__", *(field.name for field in fields if field.eq))
    hashed = attrgetter(
        "__class__", *(field.name for field in fields if field.eq and field.hash is not False)
    )

    def __eq__(self: object, other: object) -> Any:
        return compared(self) == compared(other) if type(other) is type(self) else NotImplemented

    def __hash__(self: object) -> int:
        return hash(hashed(self))

    def __repr__(self: object) -> str:
        shown = (f"{field.name}={getattr(self, field.name)!r}" for field in fields if field.repr)
        return f"{type(self).__name__}({', '.join(shown)})"

    return __eq__, __hash__, __repr__


class _CachedProperty(functools.cached_property[Any]):  # noqa: TID251
    """The standard one, without the lock that Python 3.11 gives it.

    All instances share that lock. A fork would copy it as another thread held it, and the child would wait for ever.
    """

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or self.attrname is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))


if TYPE_CHECKING:  # checkers know what these decorators make only by the names of the originals
    from functools import cached_property  # noqa: TID251

    from attrs import frozen
else:
    cached_property, frozen = _CachedProperty, _frozen
