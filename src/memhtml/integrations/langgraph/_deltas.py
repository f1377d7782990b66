"""A serialised value, stored as the splices that make it from an earlier one.

Working on bytes suits every type that a serialiser knows, and lists or texts at any depth in it.
"""

from __future__ import annotations

from typing import Final, TypeAlias

import attrs

Serialised: TypeAlias = tuple[str, bytes]
"""The name of a format, and bytes in that format."""
Splice: TypeAlias = tuple[int, int, bytes]
"""A range of the old bytes, and what takes its place."""

_PROBE: Final = 48
# Each search that finds nothing scans the old value, so their number is limited.
_MAX_MISSES: Final = 64
# What it costs to replay one more delta, counted in bytes.
_LINK_COST: Final = 32


@attrs.define(eq=False, repr=False)
class Value:
    """``splices`` applied to ``base``, or to no bytes if there is none. ``cost`` is that of replaying them all."""

    format: str
    base: Value | None
    splices: list[Splice]
    cost: int
    _whole: bytes | None = None

    @classmethod
    def of(cls, format: str, base: Value | None, splices: list[Splice]) -> Value:
        cost = _LINK_COST + sum(len(data) for _, _, data in splices)
        return cls(format, base, splices, cost + (base.cost if base else 0))

    def serialised(self, *, keep: bool = False) -> Serialised:
        """With ``keep``, later replays start here, in place of the earlier value that was kept."""
        chain, start = [], self
        while (whole := start._whole) is None:
            chain.append(start)
            if start.base is None:
                break
            start = start.base
        made = bytearray(whole or b"")
        for value in reversed(chain):
            for at, end, data in reversed(value.splices):
                made[at:end] = data
        whole = bytes(made)
        if keep:
            start._whole, self._whole = None, whole
        return self.format, whole


def after(base: Value | None, serialised: Serialised) -> Value:
    """``base`` if nothing changed, or else a delta on it, unless replay would then cost thrice the whole value."""
    format, new = serialised
    if base and base.format == format:
        old = base.serialised(keep=True)[1]
        if old == new:
            return base
        delta = Value.of(format, base, splices(old, new))
        if delta.cost - base.cost < len(new) and delta.cost < 3 * len(new):
            return delta
    return Value.of(format, None, [(0, 0, new)])


def splices(old: bytes, new: bytes) -> list[Splice]:
    """Splices that turn ``old`` into ``new``, in order and not overlapping."""
    found: list[Splice] = []
    view = memoryview(old)
    done_old = done_new = _common_start(view, new, 0)
    step, misses = 0, 0
    while (at := done_new + step) + _PROBE <= len(new) and done_old < len(old) and misses < _MAX_MISSES:
        match = old.find(new[at : at + _PROBE], done_old)
        if match < 0:
            step, misses = 2 * step + _PROBE, misses + 1
            continue
        before = _common_end(view[done_old:match], new[done_new:at])
        found.append((done_old, match - before, new[done_new : at - before]))
        length = _common_start(view[match:], new, at)
        done_old, done_new, step = match + length, at + length, 0
    tail = _common_end(view[done_old:], new[done_new:])
    found.append((done_old, len(old) - tail, new[done_new : len(new) - tail]))
    return [(start, end, data) for start, end, data in found if data or start < end]


def _common_start(old: memoryview, new: bytes, at: int) -> int:
    """How many bytes ``old`` starts with that ``new`` has from ``at``. Bisecting leaves the comparisons to C."""
    low, high = 0, min(len(old), len(new) - at)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if new.startswith(old[low:middle], at + low) else (low, middle - 1)
    return low


def _common_end(old: memoryview, new: bytes) -> int:
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        alike = new.endswith(old[len(old) - middle : len(old) - low], 0, len(new) - low)
        low, high = (middle, high) if alike else (low, middle - 1)
    return low
