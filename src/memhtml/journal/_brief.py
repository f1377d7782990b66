"""The brief: a summary of a journal's open entries for the next agent, as Markdown of a bounded size."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, zip_longest
from typing import final

import attrs

from memhtml._core.format.vocabulary import names
from memhtml.journal._entry import JournalEntry
from memhtml.journal._inspection import Inspection

DEFAULT_BUDGET = 8000
"""How long `Journal.brief` may be, in bytes, unless it is told otherwise."""
MIN_BUDGET = 500
"""The smallest budget that `Journal.brief` takes."""

_TITLE = "# Handoff journal\n"
_SECTIONS = {"plan": "Open plans", "decision": "Decisions", "elimination": "Ruled out"}
_WITHDRAWN = names(
    "stale superseded obsolete reverted retracted abandoned dropped archived cancelled canceled"
)
# These statuses close only a plan, because a decision or an elimination that is done still holds.
_FINISHED = names("done closed complete completed finished resolved merged shipped rejected")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@final
@attrs.frozen(kw_only=True)
class Brief:
    """A brief's Markdown, and the names of the open entries that it shows whole, shortens and omits."""

    markdown: str
    whole: tuple[str, ...]
    shortened: tuple[str, ...]
    omitted: tuple[str, ...]


def write_brief(journal: Inspection, budget: int) -> Brief:
    """The brief of a journal, in at most ``budget`` bytes of UTF-8."""
    queue = _by_priority(filter(_is_open, journal.entries))
    others = _not_open(journal)
    frame = _size(_TITLE + "".join(_heading(kind) for kind in {entry.type for entry in queue}))
    blocks: dict[str, str] = {}
    sizes = accumulate(_size(_whole(entry)) for entry in queue)
    if all(size <= budget - frame - _size(_left_out(others)) for size in sizes):
        blocks = {entry.name: _whole(entry) for entry in queue}
    else:
        # Whole entries get two thirds of the room, and one-line summaries of the others get the rest.
        room = budget - frame - _size(_left_out(others, queue, queue))
        _fill(blocks, queue, _whole, room * 2 // 3)
        _fill(blocks, [entry for entry in queue if entry.name not in blocks], _short, room)
        _fill(blocks, [entry for entry in queue if entry.name in blocks], _whole, room)
    shown = [entry for entry in queue if entry.name in blocks]
    shortened = [entry for entry in shown if blocks[entry.name] != _whole(entry)]
    omitted = [entry for entry in queue if entry.name not in blocks]
    markdown = _TITLE if queue else f"{_TITLE}\nNo open plans, decisions or eliminations.\n"
    for kind in _SECTIONS:
        if section := "".join(blocks[entry.name] for entry in shown if entry.type == kind):
            markdown += _heading(kind) + section
    cut = {entry.name for entry in shortened}
    return Brief(
        markdown=markdown + _left_out(others, omitted, shortened),
        whole=tuple(entry.name for entry in shown if entry.name not in cut),
        shortened=tuple(entry.name for entry in shortened),
        omitted=tuple(entry.name for entry in omitted),
    )


def _is_open(entry: JournalEntry) -> bool:
    status = entry.status.strip().lower()
    closed = status in _WITHDRAWN or (entry.type == "plan" and status in _FINISHED)
    return entry.type in _SECTIONS and not closed


def _by_priority(entries: Iterable[JournalEntry]) -> list[JournalEntry]:
    """Order the entries newest first, taking one from each section in turn so that none is crowded out."""
    newest = sorted(entries, key=lambda entry: -entry.updated)
    sections = ([entry for entry in newest if entry.type == kind] for kind in _SECTIONS)
    return [entry for turn in zip_longest(*sections) for entry in turn if entry]


def _fill(
    blocks: dict[str, str], queue: Iterable[JournalEntry], form: Callable[[JournalEntry], str], room: int
) -> None:
    """Set each entry's block to ``form(entry)``, unless the blocks would then exceed ``room`` bytes."""
    room -= sum(map(_size, blocks.values()))
    for entry in queue:
        block = form(entry)
        if (growth := _size(block) - _size(blocks.get(entry.name, ""))) <= room:
            blocks[entry.name] = block
            room -= growth


def _size(text: str) -> int:
    return len(text.encode())


def _heading(kind: str) -> str:
    return f"\n## {_SECTIONS[kind]}\n"


def _whole(entry: JournalEntry) -> str:
    # The body is quoted and the excerpt indented, so their headings and fences cannot restructure the brief.
    bullets = [f"- {ref.kind}: {_code(ref.target)}" for ref in entry.refs]
    if entry.references:
        bullets.append(f"- see also: {', '.join(entry.references)}")
    excerpt = _prefixed("    ", entry.excerpt) if entry.type == "elimination" else ""
    return _block(entry.name, entry.status, _prefixed("> ", entry.body), excerpt, "\n".join(bullets))


def _short(entry: JournalEntry) -> str:
    return _block(entry.name, _line(entry.status)[:40], f"> {_line(entry.body)[:100]} […]".replace("  ", " "))


def _block(name: str, status: str, *parts: str) -> str:
    heading = f"### {name} {_code(status)}" if status.strip() else f"### {name}"
    return _UNPRINTABLE.sub("\ufffd", "".join(f"\n{part}\n" for part in (heading, *parts) if part))


def _prefixed(prefix: str, text: str) -> str:
    return "\n".join((prefix + line).rstrip() for line in text.splitlines())


def _line(text: str) -> str:
    return " ".join(text.split())


def _code(text: str) -> str:
    text = " ".join(text.strip().splitlines())
    if "`" not in text:
        return f"`{text}`"
    ticks = "`" * (1 + max(map(len, re.findall("`+", text))))
    return f"{ticks} {text} {ticks}"


def _not_open(journal: Inspection) -> list[str]:
    pointers = sum(entry.type == "pointer" for entry in journal.entries)
    closed = sum(not _is_open(entry) for entry in journal.entries) - pointers
    unreadable = sum(issue.entry is None for issue in journal.issues)
    nouns = _counts({"pointer": pointers, "unreadable file": unreadable}, "s")
    return _counts({"finished or withdrawn": closed}, "") + nouns


def _counts(counts: dict[str, int], plural: str) -> list[str]:
    return [f"{count} {noun}{plural if count > 1 else ''}" for noun, count in counts.items() if count]


def _left_out(
    others: list[str], omitted: Sequence[JournalEntry] = (), shortened: Sequence[JournalEntry] = ()
) -> str:
    types = Counter[str](entry.type for entry in omitted)
    lines = {
        "No room for": _counts({kind: types[kind] for kind in _SECTIONS}, "s"),
        "Cut short, marked […]": [str(len(shortened))] if shortened else [],
        "Not listed": others,
    }
    bullets = "".join(f"- {label}: {', '.join(counts)}\n" for label, counts in lines.items() if counts)
    advice = "See `memhtml journal ls` and `memhtml journal get NAME`."
    return f"\n## Left out\n\n{bullets}\n{advice}\n" if bullets else ""
