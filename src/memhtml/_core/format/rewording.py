"""Gives a record another `text`, and changes as little of its file as it can. It does no I/O.

The text of an article with markup is a rendering, which cannot be mapped back exactly. So candidates are tried from
the smallest change to the largest, and the first that is a valid record with the wanted text is taken.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from difflib import SequenceMatcher
from html import escape
from itertools import islice

import attrs
from returns.result import Failure, Result, Success

from memhtml._core.format.claims.prose import Layout, compacted, lay_out
from memhtml._core.format.claims.standing import is_chosen, keeping_claim
from memhtml._core.format.editors import article_tag, set_meta
from memhtml._core.format.html.checks import block_tag_as_text
from memhtml._core.format.html.dom import content_hash
from memhtml._core.format.html.limits import MAX_RECORD_BYTES, too_large
from memhtml._core.format.html.markdown import GAP, OMITTED, VERBATIM, article_text
from memhtml._core.format.html.tokens import TEXT_ONLY, VOID, tokens
from memhtml._core.format.identity import PROMOTER
from memhtml._core.format.markup import escape_text, write_layout
from memhtml._core.format.model import Record
from memhtml._core.format.parser import invalid, read_fields
from memhtml._core.format.text import flatten, is_blank
from memhtml._core.format.values import with_edited_value
from memhtml.failures import InvalidMemory

_BEFORE = r'(?: data-before="[^"]*+")?'
_TYPED = (
    rf"<p{_BEFORE}>[^<]*+(?:<mark>[^<]*+</mark>[^<]*+)?</p>|<pre{_BEFORE} {VERBATIM}>[^<]*+</pre>"
    rf'|<figure{_BEFORE}><pre><code(?: data-lang="[^"]*+")?>[^<]*+</code></pre></figure>'
)
_WORD = r"[^\W_]++"
# What may stand in the source between two words: tags, references, and characters that are no part of a word.
_BETWEEN = r"(?:<[^<>]*+>|&#?\w++;|[\W_]){0,200}?"
_EMPTIED = r"\s*+<(li|p|em|strong|code|a)\b[^<>]*+></\1>"
_TAG = "<[^<>]*+>"
_BREAKS = r"</?(?:p|li|br|tr|td|dt|dd)\b[^<>]*+>"
# These bound the work, since each candidate is parsed whole.
_MOST_PLACES = 3
_MOST_UNITS = 600
_MOST_STEPS = 12
_LONGEST_STRETCH = 4000


def reworded(record: Record, text: str) -> Result[Record, InvalidMemory]:
    """The record with ``text``, which must be trimmed, as its `text`. Its head stays, but for a true stated hash.

    Fails if the text is blank, or if the record would pass a limit.
    """
    if is_blank(text):
        return Failure(invalid("the edit would leave no text; archive the record instead"))
    if (size := len(text.encode())) > MAX_RECORD_BYTES:
        return Failure(invalid(too_large(size)))
    if record.key:
        return with_edited_value(record, text)
    failure = invalid("its markup has no place for this text; correct the record instead")
    for html in _candidates(record, text):
        # The next promotion tells by the old hash that the memory was edited, and must not be replaced.
        if record.stated_hash == record.content_hash and record.author != PROMOTER:
            html = set_meta(html, "memhtml-content-hash", content_hash(html))
        if isinstance(fields := read_fields(html), InvalidMemory):
            failure = fields
        elif article_text(html) == text and not block_tag_as_text(html):
            return Success(Record(**fields, path=record.path))
    return Failure(failure)


def reworded_markup(record: Record, text: str) -> str | None:
    """The content of the record's article with ``text`` as its text, for a correction to start from.

    ``None`` if it has no markup but what prose gets, or none with a place for this text. What `text` omits is left
    out, since a correction inherits that.
    """
    if record.key or _is_typed(_parts(record.html)[1]):
        return None
    if not (changed := reworded(record, text).value_or(None)):
        return None
    return "".join(block for block in _parts(changed.html)[1] if "<mark" in block or not _is_omitted(block))


def _is_typed(blocks: list[str]) -> bool:
    return all(_is_omitted(block) or re.fullmatch(_TYPED, block.strip()) for block in blocks)


def _candidates(record: Record, text: str) -> Iterator[str]:
    opening, blocks, closing = _parts(record.html)
    omitted = [block for block in blocks if _is_omitted(block) and "<mark" not in block]
    if not _is_typed(blocks):
        if not text.startswith(record.text + GAP):
            yield from (
                opening + article + closing for article in _spliced("".join(blocks), record.text, text)
            )
        yield opening + _with_other_blocks(record, blocks, text) + closing
    layout = _layout(record, text)
    for candidate in (layout, *compacted(layout)):
        yield f"{opening}\n{write_layout(candidate)}{''.join(omitted)}{closing}"


def _parts(html: str) -> tuple[str, list[str], str]:
    """The file before the article's content, each element at its top with what precedes that, and the rest."""
    article = article_tag(html)
    assert article, "a record has an article"
    rest = html[article.end :]
    blocks: list[str] = []
    unclosed: list[str] = []
    position, end = 0, len(rest)
    for token in tokens(rest):
        if token.kind == "end" and token.name in ("article", "body", "html"):
            end = token.start
            break
        if token.kind == "start" and token.name not in VOID and token.name not in TEXT_ONLY:
            unclosed.append(token.name)
        elif token.kind == "end" and token.name in unclosed:
            while unclosed.pop() != token.name:
                pass
            if not unclosed:
                blocks.append(rest[position : token.end])
                position = token.end
    if last := rest[position:end].rstrip():
        blocks.append(last)
    return html[: article.end], blocks, rest[position + len(last) :]


def _is_omitted(block: str) -> bool:
    return bool(re.match(rf"\s*+<[^<>]*{OMITTED}", block))


def _text_of(content: str) -> str:
    return article_text(f"<article>{content}</article>")


def _layout(record: Record, text: str) -> Layout:
    """The text as new prose. A claim that was chosen stays the claim, with the change if that lies within it."""
    layout, old = lay_out(record.title, text, None, literal=True), record.text
    if not is_chosen(record):
        return layout
    start, old_end, new_end = _differing(old, text)
    at = old.replace("\n", " ").find(record.claim)
    if 0 <= at <= start < at + len(record.claim) >= old_end:
        claim = flatten(text[at : at + len(record.claim) + new_end - old_end])
        return keeping_claim(layout, attrs.evolve(record, claim=claim)) if claim else layout
    return keeping_claim(layout, record)


def _differing(old: str, new: str) -> tuple[int, int, int]:
    """Where two texts begin to differ, and where the difference ends in each."""
    start = _shared(old, new)
    same = _shared(old[start:][::-1], new[start:][::-1])
    return start, len(old) - same, len(new) - same


def _shared(old: str, new: str) -> int:
    """The length of the start that two texts have in common."""
    return bisect_left(range(min(len(old), len(new))), True, key=lambda at: old[: at + 1] != new[: at + 1])


def _spliced(content: str, old: str, new: str) -> Iterator[str]:
    """The content with the changed words replaced where they stand: one stretch after another, or all at once."""
    for steps in (_steps(old, new, rf"(?s){_WORD}|."), [new], _steps(old, new, r".*+\n|.++")):
        edited: str | None = content
        for before, after in zip([old, *steps], steps, strict=False):
            edited = edited and _with_stretch(edited, before, after)
        if edited and steps:
            yield edited


def _steps(old: str, new: str, unit: str) -> list[str]:
    """The texts that lead from one to the other by a run of words or lines each. Empty unless there are a few."""
    start, old_end, new_end = _differing(old, new)
    was, now = (re.findall(unit, part) for part in (old[start:old_end], new[start:new_end]))
    if max(len(was), len(now)) > _MOST_UNITS:
        return []
    changes = [
        code for code in SequenceMatcher(None, was, now, autojunk=False).get_opcodes() if code[0] != "equal"
    ]
    if not 1 < len(changes) <= _MOST_STEPS:
        return []
    return [
        "".join((old[:start], *now[:now_to], *was[was_to:], old[old_end:]))
        for _, _, was_to, _, now_to in changes
    ]


def _with_stretch(content: str, old: str, new: str) -> str | None:
    """The content, whose text is ``old``, with one stretch of its source replaced so that its text is ``new``."""
    start, old_end, new_end = _differing(old, new)
    if old_end - start > _LONGEST_STRETCH:
        return None
    # An insertion or a removal may be read as lying further left, where its ends repeat what is around it.
    same = _shared(old[::-1], new[::-1])
    leftmost = min(start, len(old) - same, len(new) - same), len(old) - same, len(new) - same
    readings = dict.fromkeys(((start, old_end, new_end), leftmost))
    edits = (edited for reading in readings for edited in _rewrites(content, old, new, *reading))
    return next((edited for edited in edits if _text_of(edited) == new), None)


def _rewrites(content: str, old: str, new: str, start: int, old_end: int, new_end: int) -> Iterator[str]:
    """The content with each source that ``old[start:old_end]`` may have, replaced in each way that may be right."""
    # The stretch may need the word before it or after it, to be found or to stay on the right side of a tag.
    reaches = (r"[^\W_]*+", rf"[\W_]*+(?:{_WORD})?")
    lefts = [_reach(pattern, old[:start][::-1]) for pattern in reaches]
    rights = [_reach(pattern, old[old_end:]) for pattern in reaches]
    for left, right in dict.fromkeys((left, right) for right in rights for left in lefts):
        was, now = old[start - left : old_end + right], new[start - left : new_end + right]
        for place in _places(content, was, old[: start - left]):
            for source in dict.fromkeys(_replacements(place[0], now)):
                yield content[: place.start()] + source + content[place.end() :]
    if start == new_end and (words := re.search(r"(?s)[^\W_](?:.*[^\W_])?", old[start:old_end])):
        for place in _places(content, words[0], old[: start + words.start()]):
            tags = "".join(re.findall(_TAG, place[0]))
            emptied = content[: place.start()] + tags + content[place.end() :]
            yield re.sub(_EMPTIED, "", re.sub(_EMPTIED, "", emptied))
    if start == old_end:  # at the end of an item, whatever markup that ends with
        ends = [end.start() for end in re.finditer("</(?:li|p)>", content)]
        first = bisect_left(ends, start, key=lambda end: len(_text_of(content[:end])))
        for end in ends[first : first + 1]:
            yield from (
                content[:end] + source + content[end:] for source in _replacements("", new[start:new_end])
            )


def _reach(pattern: str, text: str) -> int:
    found = re.match(pattern, text[:80])
    return found.end() if found else 0


def _places(content: str, stretch: str, before: str) -> list[re.Match[str]]:
    """Where the source may have a stretch of the text that follows ``before``, the likeliest first."""
    if not stretch:
        return []
    patterns = ["".join(map(_source_of, re.findall(r"\s++|.", stretch)))]
    if re.fullmatch(r"(?s)[^\W_].*[^\W_]", stretch):
        patterns.append(_BETWEEN.join(map(re.escape, re.findall(_WORD, stretch))))
    places: dict[tuple[int, int], re.Match[str]] = {}
    for pattern in patterns:
        earlier = len(re.findall(pattern, before))
        found = list(islice(re.finditer(pattern, content), earlier + _MOST_PLACES))
        places |= {place.span(): place for place in found[earlier:] + found[:earlier][-1:]}
    return list(places.values())


def _source_of(piece: str) -> str:
    if piece.isspace():
        return r"(?:\s|&nbsp;)++"
    forms = dict.fromkeys((escape(piece), piece))
    return (
        re.escape(piece)
        if piece.isascii() and piece.isalnum()
        else f"(?:{'|'.join(map(re.escape, forms))}|&#?\\w++;)"
    )


def _replacements(source: str, text: str) -> Iterator[str]:
    """Ways to write ``text`` in place of ``source``. Of its tags, only those that break the text may be dropped."""
    typed, tags = escape_text(text), "".join(re.findall(_TAG, source))
    yield typed + tags
    kept = re.sub(_BREAKS, "", tags)
    broken = re.sub(r"\n *+(?:-|\d++\.) ", "</li>\n<li>", typed.replace(GAP, "</p><p>"))
    yield broken + kept
    yield kept + broken
    yield typed.replace(" |\n| ", "</td></tr>\n<tr><td>").replace(" | ", "</td><td>") + kept


def _with_other_blocks(record: Record, blocks: list[str], text: str) -> str:
    """The content with prose in place of just those blocks whose text changes."""
    shown = ["" if _is_omitted(block) else _text_of(block) for block in blocks]
    first, last, start, end = 0, len(blocks), 0, len(text)
    padded = GAP + text + GAP
    while first < last and (not shown[first] or padded.startswith(shown[first] + GAP, start + len(GAP))):
        start += len(shown[first] + GAP) if shown[first] else 0
        first += 1
    while first < last and (
        not shown[last - 1] or padded.endswith(GAP + shown[last - 1], start, end + len(GAP))
    ):
        last -= 1
        end -= len(GAP + shown[last]) if shown[last] else 0
    middle, replaced = text[start : max(start, end)], blocks[first:last]
    layout = lay_out(record.title, middle, None, literal=True)
    if not any("<mark" in block for block in replaced):
        layout = layout._replace(claim=(-1, -1))  # a span that lies in no block, so that nothing is marked
    omitted = [block for block in replaced if _is_omitted(block) and "<mark" not in block]
    return "".join((*blocks[:first], f"\n{write_layout(layout)}" if middle else "", *omitted, *blocks[last:]))
