"""Counters that merge in any order. Pure.

A ledger holds one row for each device and record, and one more for what the record inherited from a sidecar.
Rows only grow, so two versions of a row merge by taking the larger values, and a total is the sum of the rows.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Final, NamedTuple, TypeAlias

INHERITED: Final = ""
"""Stands in for a device in the rows that no device counted."""


class Counts(NamedTuple):
    """Instants are ``YYYY-MM-DDThh:mm:ssZ``, or empty for never, so that they sort as text."""

    accesses: int = 0
    reinforcements: int = 0
    score: float = 0.0
    accessed_at: str = ""
    reinforced_at: str = ""
    updated_at: str = ""


class Key(NamedTuple):
    """``record`` is a content hash, or the href of a sidecar row that names no record."""

    device: str
    record: str


Ledger: TypeAlias = dict[Key, Counts]


def join(a: Counts, b: Counts) -> Counts:
    """The row that knows all that two versions of it know. The score is that of the more rated one."""
    rated = max(a, b, key=lambda row: (row.reinforcements, row.reinforced_at, row.score))
    return Counts(max(a.accesses, b.accesses), rated.reinforcements, rated.score, *map(max, a[3:], b[3:]))


def absorb(ledger: Ledger, rows: Iterable[tuple[Key, Counts]]) -> Ledger:
    """Join rows into ``ledger``, and give those of its rows that grew."""
    grown = {}
    for key, counts in rows:
        known = ledger.get(key)
        if known != counts and known != (joined := join(known, counts) if known else counts):
            ledger[key] = grown[key] = joined
    return grown


def total(rows: list[Counts]) -> Counts:
    """The sum of one record's rows. The score is their mean, weighted by reinforcements."""
    if len(rows) == 1:
        return rows[0]
    accesses, weights, scores, *instants = zip(*rows, strict=True)
    weight = sum(weights)
    # fsum gives the same bits in any order, so every machine exports the same bytes.
    score = (
        math.fsum(row.score * (row.reinforcements / weight) for row in rows) if weight else math.fsum(scores)
    )
    return Counts(sum(accesses), weight, clamp(score), *map(max, instants))


def totals(ledger: Mapping[Key, Counts]) -> dict[str, Counts]:
    rows: dict[str, list[Counts]] = {}
    for key, counts in ledger.items():
        rows.setdefault(key.record, []).append(counts)
    return {record: total(found) for record, found in rows.items()}


def unexplained(line: Counts, devices: Counts | None, inherited: Counts | None) -> Counts | None:
    """What a sidecar's line holds beyond the devices' sum, unless ``inherited`` already accounts for it."""
    known = [row for row in (devices, inherited) if row]
    if not known:
        return line
    whole, devices = total(known), devices or Counts()
    if join(whole, line)._replace(score=whole.score) == whole:
        return None
    accesses = max(0, line.accesses - devices.accesses)
    if line.reinforcements <= whole.reinforcements:
        return line._replace(accesses=accesses, reinforcements=0, score=0.0)
    # The score with which the weighted mean comes out as the line has it.
    weight = line.reinforcements - devices.reinforcements
    score = line.score + (line.score - devices.score) * devices.reinforcements / weight
    return line._replace(accesses=accesses, reinforcements=weight, score=clamp(score))


def clamp(score: float) -> float:
    return max(-1.0, min(1.0, score))
