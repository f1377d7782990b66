"""Finds tags and their offsets in the source text, which the HTML parser (Lexbor) does not report.

This follows the HTML5 tokenizer and builds no tree. Its patterns never backtrack, so a scan is linear.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Final, Literal, NamedTuple

from memhtml._core.format.vocabulary import names

VOID: Final = names(
    "area base basefont bgsound br col embed frame hr img input keygen link meta param source track wbr"
)
# Elements whose content is not markup. In the first set, character references are not read either.
RAW_TEXT: Final = names("iframe noembed noframes noscript plaintext script style xmp")
TEXT_ONLY: Final = RAW_TEXT | {"textarea", "title"}

_SPACE = r"\t\n\f\r "
_NAME = rf"[^{_SPACE}/>][^{_SPACE}/>=]*+"
_VALUE = rf"""(?:[{_SPACE}]*+=[{_SPACE}]*+(?:"[^"]*+"?+|'[^']*+'?+|[^{_SPACE}>]*+))?+"""
_MARKUP = (
    rf"<(?:(/?)([A-Za-z][^{_SPACE}/>]*+)((?:[{_SPACE}/]++|{_NAME}{_VALUE})*+)(>?)"
    r"|!--(?:-?>|.*?--!?>|(.*))"
    r"|[!?/][^>]*+(?:>|()))"
)


class Token(NamedTuple):
    """A tag, a comment or doctype, or markup that the text ends inside. Text is what lies between tokens."""

    kind: Literal["start", "end", "comment", "unfinished"]
    name: str
    attributes: str
    start: int
    end: int


def tokens(html: str) -> Iterator[Token]:
    """Yield the tokens in order. A text-only element, such as ``<title>``, is one token from end to end."""
    search = _pattern(_MARKUP).search
    position = foreign = 0
    while found := search(html, position):
        start, position = found.span()
        slash, name, attributes, closed, open_comment, open_declaration = found.groups()
        if closed == "" or open_comment is not None or open_declaration is not None:
            yield Token("unfinished", "", "", start, position)
            return
        if name is None:
            yield Token("comment", "", "", start, position)
            continue
        name = name.lower()
        if name in ("svg", "math") and not attributes.endswith("/"):
            foreign = max(0, foreign + (-1 if slash else 1))
        elif name in TEXT_ONLY and not slash and not foreign:
            closing = _pattern(rf"(?ai)</{name}(?=[{_SPACE}/>])[^>]*+>?").search(html, position)
            if not closing or name == "plaintext" or not closing[0].endswith(">"):
                yield Token("unfinished", "", "", start, len(html))
                return
            position = closing.end()
        yield Token("end" if slash else "start", name, attributes, start, position)


def attribute_names(token: Token) -> list[str]:
    return _pattern(rf"({_NAME}){_VALUE}").findall(token.attributes) if token.attributes else []


def attribute_spans(token: Token) -> Iterator[tuple[str, int, int]]:
    """Each attribute of a start tag: its name in lower case, and its span in the document with the space before."""
    offset = token.end - len(">") - len(token.attributes)
    for found in _pattern(rf"[{_SPACE}]*+({_NAME}){_VALUE}").finditer(token.attributes):
        yield found[1].lower(), offset + found.start(), offset + found.end()


@cache
def _pattern(source: str) -> re.Pattern[str]:
    """Compile a pattern on first use, because most processes never tokenize."""
    return re.compile(source, re.DOTALL)
