"""`Fingerprint`: hashes by which some lines are known again. None of the text can be read from it."""

import re
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memhtml._citations.matching.canonical import digest_of
from memhtml._citations.matching.source import Source, Span, short_hash

_MOST_PAIRS = 24
_MOST_CLUES = 6
_FORM = r"[0-9a-f]{16}(?:\.[0-9a-f]{1,8}){13}(?:\.(?:[0-9a-f]{5}){0,32}){2}"

CLOSED, BARE, DECORATED = 1, 2, 4
"""The bits of ``shape``. The lines ended with their block, had no decorator above them, or began with one."""


class Fingerprint(NamedTuple):
    """What is kept of some lines, apart from ``lead`` and ``trail`` lines at their ends that have no gist.

    ``digest`` says whether code is the same. ``length`` and ``checksum`` are of its gist, and find it quickly.
    It had ``size`` lines, and was copy number ``nth`` of ``copies`` in its file. ``key`` is that of its head, and
    ``parents``, ``before`` and ``after`` are its surroundings. ``pairs`` samples the pairs of tokens that were nowhere
    else in the file, and ``clues`` its longest words.
    """

    digest: str
    length: int
    checksum: int
    size: int
    lead: int
    trail: int
    shape: int
    copies: int
    nth: int
    key: int
    parents: int
    before: int
    after: int
    head: int
    pairs: tuple[int, ...]
    clues: tuple[int, ...]

    def __str__(self) -> str:
        numbers = (f"{number:x}" for number in self[1:-2])
        return ".".join((self.digest, *numbers, _packed(self.pairs), _packed(self.clues)))


def _packed(hashes: Iterable[int]) -> str:
    return "".join(f"{number:05x}" for number in hashes)


def read_fingerprint(text: str) -> Fingerprint | None:
    """The fingerprint that ``str()`` wrote, or ``None`` for any other text."""
    if not re.fullmatch(_FORM, text):
        return None
    digest, *numbers, pairs, clues = text.split(".")
    lists = (tuple(int(part, 16) for part in re.findall(".....", packed)) for packed in (pairs, clues))
    found = Fingerprint._make((digest, *(int(number, 16) for number in numbers), *lists))
    return found if found.size and found.length else None


def fingerprint_of(source: Source, cited: Span) -> Fingerprint | None:
    """The fingerprint of these lines, or ``None`` if they are blank."""
    span = source.core(cited)
    if not span.size:
        return None
    gist = source.gist[source.offsets[span.start] : source.offsets[span.stop]]
    digest, checksum, head = digest_of(source, span), zlib.crc32(gist.encode()), source.head(span)
    copies = list(copies_in(source, digest, len(gist), checksum))
    own = (pair for pair, lines in source.pairs.items() if span.start <= lines[0] and lines[-1] < span.stop)
    longest = sorted(source.words(span), key=lambda word: (-len(word), word))[:_MOST_CLUES]
    return Fingerprint(
        digest,
        len(gist),
        checksum,
        span.size,
        span.start - cited.start,
        cited.stop - span.stop,
        shape_of(source, span),
        len(copies),
        copies.index(span),
        source.keys[head],
        *source.surroundings(span),
        head - span.start,
        tuple(sorted(own)[:_MOST_PAIRS]),
        tuple(map(short_hash, longest)),
    )


def shape_of(source: Source, span: Span) -> int:
    head = source.head(span)
    is_closed = source.core(Span(head, source.block_stop(head))).stop == span.stop
    top = source.with_decorators(head)
    return (CLOSED if is_closed else 0) | (BARE if top == head else DECORATED if top >= span.start else 0)


def copies_in(source: Source, digest: str, length: int, checksum: int) -> Iterator[Span]:
    """Each run of whole lines that is the same code, however it is laid out."""
    gist, stops = source.gist, source.stops
    for start, (offset, line) in enumerate(zip(source.offsets, source.gists, strict=False)):
        if line and (stop := stops.get(offset + length)):
            if zlib.crc32(gist[offset : offset + length].encode()) != checksum:
                continue
            if digest_of(source, span := Span(start, stop)) == digest:
                yield span
