"""The passages of an article that a hit shows."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from memhtml._core.format.text import utf16_len
from memhtml._core.os.threads import stop_if_abandoned
from memhtml.search._text.context import SPEAKER_LIFT, Scores, with_loans
from memhtml.search._text.marks import Mark, marks_in
from memhtml.search._text.passages import Span, speakers_of, split_text
from memhtml.search._text.query import Term, fold

UNITS = 700
# A passage that does not fit is cut if this much of it does. So much is kept before a match at which it is cut.
_LEAST_PART, _LEAD = 60, 30
_MOST_TRIED = 24
_VECTOR_WEIGHT = 0.4
# What follows a match is often its answer, so without any of the words it still gets this share of that score.
_SPREAD = 0.6


class Excerpt(NamedTuple):
    """What is shown of a text, and for each unbroken part of it the first line, the last line and the headings."""

    text: str
    parts: tuple[tuple[int, int, tuple[str, ...]], ...]


def excerpt_of(text: str, terms: Sequence[Term], cosines: Sequence[float], units: int) -> Excerpt:
    """The whole text if it has at most so many UTF-16 ``units``, or else its best passages, in their order.

    ``cosines`` are those of the passages to the query, if they are known.
    """
    if utf16_len(text) <= units:
        return Excerpt(text, ((1, text.count("\n") + 1, ()),))
    stop_if_abandoned()
    spans, marks = split_text(text), marks_in(text, terms)
    scores = _scores(text, spans, marks, terms, cosines)
    best = max(range(len(spans)), key=scores.__getitem__)
    # Of equals, those that follow the best passage come first, and then those just before it.
    order = sorted(range(len(spans)), key=lambda at: (-scores[at], at < best, abs(at - best)))
    chosen: list[Span] = []
    for span in (spans[at] for at in order[:_MOST_TRIED]):
        if utf16_len(_shown(text, [*chosen, span])) <= units:
            chosen.append(span)
        elif part := _part_that_fits(text, chosen, span, marks, units):
            chosen.append(part)
            break
    parts = tuple(
        (text.count("\n", 0, run.start) + 1, text.count("\n", 0, run.end - 1) + 1, run.titles)
        for run in _runs(text, chosen)
    )
    return Excerpt(_shown(text, chosen), parts)


def _scores(
    text: str, spans: Sequence[Span], marks: Sequence[Mark], terms: Sequence[Term], cosines: Sequence[float]
) -> list[float]:
    """A score for each passage. A term weighs more if it is rare in the store, and if it is rare in this text."""
    starts = [span.start for span in spans]
    held: dict[int, Scores] = {}
    for mark in marks:
        worths, at = held.setdefault(mark.term, {}), bisect.bisect(starts, mark.start) - 1
        worths[at] = max(worths.get(at, 0.0), mark.worth)
    # A heading's terms count for all that is under it.
    above = {
        heading: marks_in(heading, terms) for heading in {line for span in spans for line in span.headings}
    }
    for at, span in enumerate(spans):
        for mark in (mark for heading in span.headings for mark in above[heading]):
            held.setdefault(mark.term, {}).setdefault(at, mark.worth)
    by_term = []
    for number, worths in held.items():
        weight = terms[number].weight + math.log((len(spans) + 1) / len(worths))
        by_term.append({at: weight * worth for at, worth in worths.items()})
    by_words, named = with_loans(by_term), {form for term in terms for form in term.forms}
    scores = [by_words.get(at, _SPREAD * by_words.get(at - 1, 0.0)) for at in range(len(spans))]
    for at, span in enumerate(spans):
        if scores[at] and not named.isdisjoint(fold(speakers_of(text[span.start : span.end])).split()):
            scores[at] *= 1 + SPEAKER_LIFT
    if len(cosines) != len(spans):
        return scores
    top, top_cosine = max(scores) or 1.0, max(1e-6, *cosines)
    return [
        (1 - _VECTOR_WEIGHT) * score / top + _VECTOR_WEIGHT * cosine / top_cosine
        for score, cosine in zip(scores, cosines, strict=True)
    ]


def _part_that_fits(
    text: str, chosen: Sequence[Span], span: Span, marks: Sequence[Mark], units: int
) -> Span | None:
    """As much of the passage as there is room for: its start, or else the part from its best match on."""
    inside = [mark for mark in marks if span.start <= mark.start < span.end]
    match = max(inside, key=lambda mark: mark.worth, default=None)

    def longest_from(start: int) -> Span:
        def size(end: int) -> int:
            return utf16_len(_shown(text, [*chosen, span._replace(start=start, end=end)]))

        end = start + bisect.bisect(range(start + 1, span.end + 1), units, key=size)
        space = text.rfind(" ", max(start + 1, end - _LEAD), end + 1) if end < span.end else -1
        return span._replace(start=start, end=end if space < 0 else space)

    part = longest_from(span.start)
    if match and match.end > part.end:
        # From a match near the passage's end, the part would be too short to be shown.
        latest = max(span.start, min(match.start, span.end - _LEAST_PART))
        space = text.find(" ", max(span.start, latest - _LEAD), latest)
        part = longest_from(latest if space < 0 else space + 1)
        if match.end > part.end >= part.start + _LEAST_PART and latest < match.start:
            part = longest_from(match.start)
    return part if part.end - part.start >= _LEAST_PART or not chosen else None


def _runs(text: str, spans: Sequence[Span]) -> list[Span]:
    """The spans in order, with those of one section that only a little space parts made one."""
    runs: list[Span] = []
    for span in sorted(spans):
        if runs and runs[-1].headings == span.headings and _adjoin(text, runs[-1].end, span.start):
            runs[-1] = runs[-1]._replace(end=span.end)
        else:
            runs.append(span)
    return runs


def _adjoin(text: str, end: int, start: int) -> bool:
    return start - end <= _LEAD and not text[end:start].strip()


def _shown(text: str, spans: Sequence[Span]) -> str:
    """The spans under their headings, with an ellipsis wherever text is left out."""
    shown, end, headings = "", 0, tuple[str, ...]()
    for run in _runs(text, spans):
        passage = text[run.start : run.end]
        is_next = _adjoin(text, end, run.start)
        heading = run.headings[-1] if run.headings and run.headings != headings else ""
        if shown:
            shown += "\n\n" if is_next else "…\n\n"
        if not passage.lstrip().startswith(heading):
            shown += f"{heading}\n…"
        elif not (shown or is_next or heading):
            shown += "…"
        shown, end, headings = shown + passage, run.end, run.headings
    return shown if end >= len(text) else f"{shown}…"
