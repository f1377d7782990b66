"""`frozen`: ``attrs.frozen`` for the classes that commands import as they start.

attrs compiles the source of a class's ``__eq__``, ``__hash__`` and ``__repr__`` in every process, which is more than
half of what the class costs. These do the same with no compiling.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import attrs

__all__ = ["frozen"]


def _frozen(kind: type | None = None, /, *, kw_only: bool = False) -> Any:
    """Make a frozen attrs class. The ``eq``, ``hash`` and ``repr`` of its fields may only be true or false."""
    if kind is None:
        return partial(_frozen, kw_only=kw_only)
    made = attrs.frozen(kw_only=kw_only, eq=False, repr=False)(kind)
    for method in _methods_for(attrs.fields(made)):
        if method.__name__ not in vars(made):
            setattr(made, method.__name__, method)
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


if TYPE_CHECKING:  # checkers know what attrs makes of a class only by the name of attrs' own decorator
    from attrs import frozen
else:
    frozen = _frozen
