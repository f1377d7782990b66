"""The limits on a record, checked before Lexbor sees it.

HTML5 tree building takes quadratic time on deep nesting and on many attributes, and quadratic memory on formatting
tags that are never closed. Lexbor cannot be stopped part-way, so a scan estimates those costs first.
"""

from collections import defaultdict
from typing import Final, NamedTuple

from memhtml.record._tokens import TEXT_ONLY, VOID, Token, count_attributes, tokens
from memhtml.record._vocabulary import names

MAX_RECORD_BYTES: Final = 1024 * 1024
MAX_DEPTH: Final = 256
MAX_ATTRIBUTES: Final = 256

TOO_DEEP: Final = f"elements are nested past the limit of {MAX_DEPTH} deep"
TOO_MANY_ATTRIBUTES: Final = f"an element has more than the limit of {MAX_ATTRIBUTES} attributes"
_TOO_MANY_COPIES = "too many formatting tags, such as <b>, are left open across paragraphs; close them"

# Below both of these the worst case takes milliseconds, and the scan is skipped.
_HARMLESS_LENGTH = 16 * 1024
_HARMLESS_TAGS = 256
# The estimate may run high on sloppy markup, so it has slack. The exact depth is checked on the tree.
_MAX_ESTIMATED_DEPTH = 2 * MAX_DEPTH

_FORMATTING = names("a b big code em font i nobr s small strike strong tt u")
_HEADINGS = names("h1 h2 h3 h4 h5 h6")
_TABLE_SECTIONS = names("caption colgroup tbody tfoot thead")
_TABLE_PARTS = _TABLE_SECTIONS | names("td th tr")
_MARKERS = names("applet caption marquee object td template th")
_SCOPES = _MARKERS | names("desc foreignobject mi mn mo ms mtext select table")
_CLOSES_P = _HEADINGS | names(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption figure footer "
    "form header hgroup hr li listing main menu nav ol p pre search section summary ul"
)
_SPECIAL = _CLOSES_P | _SCOPES | _TABLE_PARTS | {"button"}
_ENDED_BY_SIBLINGS = names("optgroup option rb rp rt")


def too_large(size: int) -> str:
    return f"the record is {size:,} bytes long, and the limit is {MAX_RECORD_BYTES:,} (1 MiB)"


def cost_problem(html: str) -> str | None:
    """Why building the tree of ``html`` would take too long, or ``None``."""
    if len(html) <= _HARMLESS_LENGTH and html.count("<") <= _HARMLESS_TAGS:
        return None
    elements = _OpenElements()
    merged = 0
    for token in tokens(html):
        if token.name in ("html", "body"):
            # A repeated <html> or <body> adds its attributes to the first.
            merged += count_attributes(token)
        elif token.kind == "start":
            elements.start(token)
        elif token.kind == "end":
            elements.end(token.name)
        crowded = len(token.attributes) > 2 * MAX_ATTRIBUTES and count_attributes(token) > MAX_ATTRIBUTES
        if crowded or merged > 2 * MAX_ATTRIBUTES:
            return TOO_MANY_ATTRIBUTES
        if len(elements.stack) > _MAX_ESTIMATED_DEPTH:
            return TOO_DEEP
        if elements.copied > 4 * len(html) + 200_000:
            return _TOO_MANY_COPIES
    return None


class _Open(NamedTuple):
    """An open element, with the stack index of the nearest of each kind at or below it."""

    name: str
    attributes: str
    special: int
    scope: int
    container: int


class _OpenElements:
    """An estimate of the tree builder's stack: the main rules for what closes what, each in constant time."""

    def __init__(self) -> None:
        self.stack = [_Open("html", "", 0, 0, 0)]
        self.copied = 0  # the characters that it would take to write out the formatting tags opened again
        self._places: defaultdict[str, list[int]] = defaultdict(list)

    def start(self, token: Token) -> None:
        name = token.name
        if name in _TABLE_PARTS:
            if not self._start_table_part(name):
                return
        elif name in ("li", "dd", "dt"):
            container = self.stack[-1].container
            if self.stack[container].name in (("li",) if name == "li" else ("dd", "dt")):
                self._close(container)
        elif name in ("a", "nobr", "button"):
            self.end(name)
        elif name in _ENDED_BY_SIBLINGS:
            while self.stack[-1].name in _ENDED_BY_SIBLINGS:
                self._pop()
        if name in _CLOSES_P:
            self.end("p")
        if name in _HEADINGS and self.stack[-1].name in _HEADINGS:
            self._pop()
        foreign = max(self._last("svg"), self._last("math"))
        is_foreign = name in ("svg", "math") or (foreign > self.stack[-1].special and name not in _SPECIAL)
        if not (token.attributes.endswith("/") if is_foreign else name in VOID or name in TEXT_ONLY):
            self._push(name, token.attributes)

    def end(self, name: str) -> None:
        top = self.stack[-1]
        place = max(map(self._last, _HEADINGS)) if name in _HEADINGS else self._last(name)
        if name in _TABLE_PARTS or name == "table":
            barrier = max(self._last("table"), self._last("template"))
        elif name == "template":
            barrier = 0
        elif name == "li":
            barrier = max(top.scope, self._last("ul"), self._last("ol"))
        elif name == "p":
            barrier = max(top.scope, self._last("button"))
        else:
            barrier = top.scope if name in _SPECIAL or name in _FORMATTING else top.special
        if place < barrier or not place:
            return
        if place == len(self.stack) - 1:
            self._pop()
        elif place < top.special and name in _FORMATTING:
            # The blocks inside a misnested formatting element stay open.
            self._reopen(self._cut(place)[1:])
        else:
            self._close(place)

    def _start_table_part(self, name: str) -> bool:
        """Close all that a row, cell or section ends. Outside a table the tag is ignored."""
        parent = self._last("table")
        if not parent:
            return False
        if name not in _TABLE_SECTIONS:
            parent = max(parent, *map(self._last, ("tbody", "thead", "tfoot")))
        if name in ("td", "th"):
            parent = max(parent, self._last("tr"))
        self._close(parent + 1, first_is_ended=False)
        return True

    def _close(self, place: int, *, first_is_ended: bool = True) -> None:
        """Close the element at ``place``. Formatting left open inside it opens again, at most three alike."""
        again: list[_Open] = []
        alike: defaultdict[tuple[str, str], int] = defaultdict(int)
        for index, element in enumerate(self._cut(place)):
            if element.name in _MARKERS:
                break
            if element.name in _FORMATTING and (index or not first_is_ended):
                alike[element.name, element.attributes] += 1
                again.append(element)
        self._reopen([element for element in again if not self._has_three_like(element)])

    def _has_three_like(self, element: _Open) -> bool:
        recent = self._places[element.name][-3:]
        return len(recent) == 3 and all(
            self.stack[place].attributes == element.attributes for place in recent
        )

    def _reopen(self, elements: list[_Open]) -> None:
        for element in elements:
            self.copied += 8 + len(element.attributes)
            self._push(element.name, element.attributes)

    def _cut(self, place: int) -> list[_Open]:
        removed = self.stack[place:]
        for _ in removed:
            self._pop()
        return removed

    def _last(self, name: str) -> int:
        places = self._places.get(name)
        return places[-1] if places else 0

    def _push(self, name: str, attributes: str) -> None:
        here = len(self.stack)
        _, _, special, scope, container = self.stack[-1]
        if name in _SPECIAL:
            special = here
            scope = here if name in _SCOPES else scope
            container = container if name in ("address", "div", "p") else here
        self._places[name].append(here)
        self.stack.append(_Open(name, attributes, special, scope, container))

    def _pop(self) -> None:
        self._places[self.stack.pop().name].pop()
