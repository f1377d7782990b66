"""The keywords of `Store.update`, which follow from the table of fields."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, TypedDict, TypeVar

import attrs

from memhtml._core.format.fields import UPDATABLE, Updatable

P = ParamSpec("P")
R = TypeVar("R")
Expiry: TypeAlias = str | date | timedelta | None

if TYPE_CHECKING:
    UpdateOptions: TypeAlias = dict[str, Any]
    """The fields that `Store.update` takes as keywords, as a ``TypedDict`` that is made from the table of fields.

    The manual's page on fields lists them. A type checker checks their names and types in the call itself.
    """

    @attrs.frozen
    class UpdateArguments(Updatable):
        """The arguments of `Store.update`, for `typed_as`."""

        path: str
        title: str = attrs.field(default="", kw_only=True)
        expires: Expiry = attrs.field(default=None, kw_only=True)
        reason: str = attrs.field(default="", kw_only=True)
        if_unchanged: str | None = attrs.field(default=None, kw_only=True)

else:
    UpdateArguments = object  # only type checkers look at it
    UpdateOptions = TypedDict(
        "UpdateOptions",
        {field.name: Sequence[str] if field.is_list else field.type for field in UPDATABLE}
        | {"expires": Expiry},
        total=False,
    )


def typed_as(
    arguments: Callable[P, object],
) -> Callable[[Callable[..., R]], Callable[Concatenate[Any, P], R]]:
    """Tell type checkers that a method takes the arguments of this class. The method itself is not changed.

    No ``TypedDict`` can be derived from the table of fields in a way that they follow, but a signature can.
    """
    return lambda method: method
