"""LangGraph's rules for which items a filter means, and which namespaces a condition means."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from langgraph.store.base import MatchCondition

_ORDERS: Mapping[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", *_ORDERS)


def _has_operators(wanted: Mapping[Any, Any]) -> bool:
    return any(str(name).startswith("$") for name in wanted)


def check_filter(wanted: object) -> None:
    """Raises ``ValueError`` if what is wanted of a field has an unknown operator, whether or not any item is tested."""
    if isinstance(wanted, Mapping) and _has_operators(wanted):
        if unknown := [name for name in wanted if name not in _OPERATORS]:
            raise ValueError(
                f"Unsupported operator: {unknown[0]}. The operators are {', '.join(_OPERATORS)}."
            )
    elif isinstance(wanted, Mapping | list | tuple):
        for part in wanted.values() if isinstance(wanted, Mapping) else wanted:
            check_filter(part)


def has_fields(value: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Whether each wanted field fits. One that is missing counts as ``None``."""
    return all(_fits(value.get(name), part) for name, part in wanted.items())


def _fits(value: object, wanted: object) -> bool:
    if isinstance(wanted, Mapping):
        if _has_operators(wanted):
            return all(_holds(value, name, operand) for name, operand in wanted.items())
        return isinstance(value, dict) and has_fields(value, wanted)
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_fits, value, wanted))
    return value == wanted


def _holds(value: object, name: str, operand: object) -> bool:
    if name not in _ORDERS:
        return (value == operand) == (name == "$eq")
    numbers = _number(value), _number(operand)
    if None not in numbers:
        return _ORDERS[name](*numbers)
    # Such as two dates in ISO 8601.
    is_text = isinstance(value, str) and isinstance(operand, str) and numbers[1] is None
    return is_text and _ORDERS[name](value, operand)


def _number(value: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return value if isinstance(value, int) else float(value)
    return None


def meets(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    """Whether the namespace starts or ends as the condition says. ``*`` stands for any one label."""
    size = len(condition.path)
    labels = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return len(namespace) >= size and all(
        wanted in ("*", label) for label, wanted in zip(labels, condition.path, strict=True)
    )
