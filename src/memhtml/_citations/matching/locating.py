"""Find in one file the lines that have a fingerprint, or those that they became."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from memhtml._citations.matching.fingerprint import BARE, CLOSED, DECORATED, Fingerprint, copies_in
from memhtml._citations.matching.source import Source, Span

_MOST_CANDIDATES = 200
_LIKELY = 0.55
SURE = 1.0
"""The score from which edited code is believed, although another file may have the code as it was."""


class Match(NamedTuple):
    """Lines that are the ``same`` code, or that it probably became. A higher ``score`` is surer."""

    span: Span
    same: bool
    score: float


def locate(source: Source, mark: Fingerprint, near: int, *, at_home: bool = True) -> Match | None:
    """The best match. ``near`` is the line at which it started, and ``at_home`` says that this was its file."""
    copies = list(copies_in(source, mark.digest, mark.length, mark.checksum))
    if not copies:
        return _edited(source, mark, near, at_home, copies)
    expected = copies[mark.nth] if mark.nth < len(copies) == mark.copies else None
    best = max(
        copies[:_MOST_CANDIDATES] + ([expected] if expected else []),
        key=lambda span: (_familiarity(source, mark, span), span == expected, -abs(span.start - near)),
    )
    familiarity = _familiarity(source, mark, best)
    if at_home and familiarity < 1:
        # This may be another copy, while the one that was cited has been edited or removed.
        rival = _edited(source, mark, near, at_home, copies)
        is_named = rival and source.keys[source.head(rival.span)] == mark.key
        if rival and is_named and _familiarity(source, mark, rival.span) > familiarity:
            return rival
        if len(copies) < mark.copies and familiarity < 0.75:
            return rival
    if grown := _grown(source, mark, best):
        return Match(grown, False, SURE + familiarity)
    return Match(_padded(source, mark, best), True, familiarity)


def _familiarity(source: Source, mark: Fingerprint, span: Span) -> float:
    """How much of its surroundings the span has, from 0 to 1."""
    parents, before, after = source.surroundings(span)
    return 0.5 * (parents == mark.parents) + 0.25 * (before == mark.before) + 0.25 * (after == mark.after)


def _grown(source: Source, mark: Fingerprint, span: Span) -> Span | None:
    """The whole block, if the span was one and it has since gained a decorator, or lines at its end."""
    if not mark.shape & CLOSED:
        return None
    head = source.head(span)
    top = source.with_decorators(head) if mark.shape & (BARE | DECORATED) else span.start
    block = Span(min(top, span.start), max(source.block_stop(head), span.stop))
    added = (source.lines[at].lstrip() for at in range(span.stop, block.stop) if source.gists[at])
    has_grown = block.start < span.start or any(not line.startswith(("#", "//")) for line in added)
    return block if has_grown else None


def _padded(source: Source, mark: Fingerprint, span: Span) -> Span:
    """The span with the blank lines and the lone parentheses that belong to the citation."""
    start, stop = span
    while start > max(span.start - mark.lead, 0) and not source.gists[start - 1]:
        start -= 1
    tokens = [token for line in source.tokens[span.start : span.stop] for token in line]
    unclosed = tokens.count("(") - tokens.count(")")
    while stop < len(source.lines) and not source.gists[stop]:
        is_wanted = span.size == mark.size and stop < span.stop + mark.trail
        if not (is_wanted or (span.size != mark.size and unclosed > 0 and source.tokens[stop])):
            break
        unclosed -= source.tokens[stop].count(")")
        stop += 1
    return Span(start, stop)


def _edited(source: Source, mark: Fingerprint, near: int, at_home: bool, copies: list[Span]) -> Match | None:
    """The lines that have most of its name, its tokens and its surroundings, if that is enough."""
    hits = [source.pairs[pair] for pair in mark.pairs if pair in source.pairs]
    namesakes = [at for at, key in enumerate(source.keys) if key == mark.key and source.gists[at]]
    heads = sorted(namesakes, key=lambda at: abs(at - near))[:_MOST_CANDIDATES]
    heads += _dense_heads(source, mark, hits)
    if at_home:
        heads += _heads_between_neighbours(source, mark, near)
    matches = []
    for span in dict.fromkeys(_extent(source, mark, head) for head in heads):
        core = source.core(span)
        if not core.size or core in copies:
            continue
        share = sum(_has_any(lines, span) for lines in hits) / max(len(mark.pairs), 4)
        fit = min(core.size, mark.size) / max(core.size, mark.size)
        key, familiarity = source.keys[source.head(core)], _familiarity(source, mark, core)
        if key == mark.key:
            name = (0.5 if at_home else 0.25) if len(namesakes) == 1 else 0.2
            score = name + share + 0.5 * familiarity if at_home or share >= 0.25 else 0
        elif key in (mark.before, mark.after):  # its neighbour, which has closed the gap
            score = share * fit * 0.6
        else:
            is_between = at_home and familiarity == 1
            score = share * (0.5 + 0.4 * fit) + (0.5 if is_between and hits else 0.2 * familiarity)
        matches.append(Match(span, False, score + 0.05 * fit))
    best = max(matches, key=lambda match: (match.score, -abs(match.span.start - near)), default=None)
    return best if best and best.score >= _LIKELY else None


def _has_any(lines: list[int], span: Span) -> bool:
    at = bisect_left(lines, span.start)
    return at < len(lines) and lines[at] < span.stop


def _dense_heads(source: Source, mark: Fingerprint, hits: list[list[int]]) -> Iterator[int]:
    """The lines at which it may start, if it lies where most of its pairs of tokens are."""
    starts = sorted({at for lines in hits for at in lines[:8]})
    if not starts:
        return
    densest = max(starts, key=lambda at: sum(_has_any(lines, Span(at, at + mark.size)) for lines in hits))
    if not mark.shape & CLOSED:
        yield densest
        return
    level = 1 << 30
    for at in range(densest, -1, -1):  # the line itself, and each that opens a block around it
        indent = source.indents[at]
        if indent is not None and indent < level and source.head(Span(at, source.block_stop(at))) == at:
            if source.gists[at][:1].isalnum() or source.gists[at][:1] in "_$":
                level = indent
            yield at


def _heads_between_neighbours(source: Source, mark: Fingerprint, near: int) -> Iterator[int]:
    """The first statement inside and after each line that is like the one that came before it."""
    earlier = [at for at, key in enumerate(source.keys) if key == mark.before] if mark.before else []
    stops = [0] if not mark.before else []
    for at in sorted(earlier, key=lambda at: abs(at - near))[:8]:
        stops += (at + 1, source.block_stop(at))
    for stop in stops:
        start = next((at for at in range(stop, len(source.lines)) if source.gists[at]), None)
        if start is not None:
            yield source.head(Span(start, len(source.lines)))


def _extent(source: Source, mark: Fingerprint, head: int) -> Span:
    """The lines that the citation has, if its head is now this line."""
    start = source.with_decorators(head) if mark.shape & (BARE | DECORATED) else head
    while start > max(head - mark.head, 0) and source.lines[start - 1].lstrip().startswith(("/", "*", "#")):
        start -= 1
    if mark.shape & CLOSED:
        return Span(start, source.block_stop(head))
    last = min(start + 3 * mark.size + 3, len(source.lines))
    follower = next((at for at in range(head + 1, last) if source.keys[at] == mark.after), None)
    usual = min(max(start + mark.size, head + 1), len(source.lines))
    if follower is None or abs(follower - usual) > mark.size // 2 + 2:
        return Span(start, usual)
    return Span(start, max(source.core(Span(start, follower)).stop, head + 1))
