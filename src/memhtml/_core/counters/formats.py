"""Parse and render the two committed formats of counters, without I/O.

The sidecar has the totals for each path, in the TypeScript tool's format. Each device also has a file of its own.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Final, NamedTuple

from memhtml._core.counters.ledger import INHERITED, VERSION, Counts, Key, Ledger, absorb, newer_format
from memhtml._core.os.clock import instant
from memhtml.effect import Raise
from memhtml.failures import StorageFailure

FOLDER: Final = ".memhtml/state"
SIDECAR: Final = f"{FOLDER}/access.jsonl"
DEVICES: Final = f"{FOLDER}/access"
ATTRIBUTES: Final = f"{FOLDER}/.gitattributes"

# Device files need a rule too: a copy of a store may export counts that the original exports as well.
MERGE_RULES: Final = (b"access.jsonl merge=union", b"access/*.jsonl merge=union")

_FORMAT = "memhtml.access"
_KEYS = (
    "accessCount",
    "reinforcementCount",
    "outcomeScore",
    "lastAccessedAt",
    "lastReinforcedAt",
    "updatedAt",
)
_MAX_COUNT = 2**53 - 1
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Line(NamedTuple):
    """A row of the sidecar. ``number`` is its line's index in the file."""

    path: str
    counts: Counts
    number: int = 0


def device_file(device: str) -> str:
    return f"{DEVICES}/{device}.jsonl"


def device_of(name: str) -> str | None:
    """The device whose file has this name. Any other file there, such as an editor's backup, is not read."""
    return name.removesuffix(".jsonl") if re.fullmatch(r"[0-9a-f]{16}\.jsonl", name) else None


def is_counter_file(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return path == SIDECAR or (folder == DEVICES and bool(device_of(name)))


def _objects(data: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    """The number and fields of each line that is not blank. A line that is not a JSON object has no fields."""
    # Lines are numbered as git blame numbers them, so those that end in CR alone share a number.
    lines = ((number, part) for number, line in enumerate(data.split(b"\n")) for part in line.split(b"\r"))
    for number, raw in lines:
        try:
            if not (text := raw.decode("utf-8-sig").strip()):
                continue
            value = json.loads(text)
        except (ValueError, RecursionError):
            value = None
        yield number, value if isinstance(value, dict) else {}


def _instant(value: object) -> str:
    if not isinstance(value, str):
        return ""
    try:
        at = datetime.fromisoformat(value)
        return instant(at if at.tzinfo else datetime.fromisoformat(f"{at}Z"))
    except (ValueError, OverflowError):
        return ""


def counts_from(values: Sequence[Any]) -> Counts | None:
    """A row from its six values, or ``None`` if one is out of range. A missing or mistyped one is zero."""
    accesses, reinforcements, score = (value if type(value) in (int, float) else 0 for value in values[:3])
    if -1 <= score <= 1 and all(
        0 <= count <= _MAX_COUNT and count % 1 == 0 for count in (accesses, reinforcements)
    ):
        return Counts(int(accesses), int(reinforcements), float(score), *map(_instant, values[3:]))
    return None


def _row(fields: Mapping[str, Any], key: str) -> tuple[str, Counts] | None:
    name, counts = fields.get(key), counts_from([fields.get(name) for name in _KEYS])
    sound = isinstance(name, str) and name and not re.search("[\0\ud800-\udfff]", name)
    return (str(name), counts) if sound and counts else None


def _fields(counts: Counts, score: float) -> dict[str, object]:
    whole = int(score) if score.is_integer() else score
    instants = (counts.accessed_at or None, counts.reinforced_at or None, counts.updated_at)
    return dict(zip(_KEYS, (counts.accesses, counts.reinforcements, whole, *instants), strict=True))


def _lines(rows: Sequence[Mapping[str, object]]) -> bytes:
    return "".join(f"{_encode(row)}\n" for row in rows).encode()


def rounded(score: float) -> float:
    """To four places, as JavaScript's ``Math.round`` does: a tie goes up."""
    scaled = score * 10_000
    return (math.floor(scaled) + (scaled % 1 >= 0.5)) / 10_000


def parse_sidecar(data: bytes) -> tuple[list[Line], int]:
    """The sidecar's rows, and the number of lines that could not be read."""
    rows = [(number, _row(fields, "path")) for number, fields in _objects(data)]
    lines = [Line(*row, number) for number, row in rows if row]
    return lines, len(rows) - len(lines)


def mistyped_numbers(data: bytes) -> list[str]:
    """The places in the sidecar where something else stands for a number, and so is read as zero."""
    return [
        f"{key} on line {number + 1}"
        for number, fields in _objects(data)
        for key in _KEYS[:3]
        if type(fields.get(key, 0)) not in (int, float)
    ]


def render_sidecar(rows: Mapping[str, Counts]) -> bytes:
    # Code points sort as their UTF-8 bytes do.
    return _lines([{"path": path} | _fields(rows[path], rounded(rows[path].score)) for path in sorted(rows)])


def parse_device(fx: Raise[StorageFailure], device: str, data: bytes) -> tuple[Ledger, int]:
    """The rows of a device's file, its own and inherited ones, and the number of lines that could not be read."""
    ledger: Ledger = {}
    skipped = 0
    for _, fields in _objects(data):
        if fields.get("format") == _FORMAT:
            if fields.get("version") != VERSION:
                fx.fail(newer_format(device_file(device), fields.get("version")))
        elif row := _row(fields, "record"):
            absorb(ledger, [(Key(INHERITED if fields.get("inherited") else device, row[0]), row[1])])
        else:
            skipped += 1
    return ledger, skipped


def render_device(ledger: Ledger) -> bytes:
    rows: list[dict[str, object]] = [{"format": _FORMAT, "version": VERSION}]
    for key, counts in sorted(ledger.items()):
        origin = {"inherited": True} if key.device == INHERITED else {}
        rows.append({"record": key.record, **origin, **_fields(counts, counts.score)})
    return _lines(rows)
