"""The limits on the size and nesting of a record, checked before the HTML parser sees it.

Building the tree takes quadratic time on deep nesting, many attributes or many different names, and quadratic
memory on formatting tags left open. Lexbor cannot be stopped part-way, so a scan estimates those first.
"""

from collections import defaultdict
from typing import Final, NamedTuple

from memhtml._core.format.html.tokens import TEXT_ONLY, VOID, attribute_names, tokens
from memhtml._core.format.vocabulary import names

_FORMATTING = names("a b big code em font i nobr s small strike strong tt u")
_HEADINGS = names("h1 h2 h3 h4 h5 h6")
_TABLE_SECTIONS = names("caption colgroup tbody tfoot thead")
_TABLE_PARTS = _TABLE_SECTIONS | names("td th tr")
_MARKERS = names("applet caption marquee object td template th")
_SCOPES = _MARKERS | {"select", "table"}
_CLOSES_P = _HEADINGS | names(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption figure "
    "footer form header hgroup hr li listing main menu nav ol p pre search section summary ul"
)
_SPECIAL = _CLOSES_P | _SCOPES | _TABLE_PARTS | {"button"}
_RUBY_PARTS = names("rb rp rt")
# Inside <svg> or <math>: the elements that hold HTML, and the tags that lead back out to it.
_HOLD_HTML = names("desc foreignobject mi mn mo ms mtext title")
_ALWAYS_HTML = _HEADINGS | names(
    "b big blockquote br center code dd div dl dt em embed hr i img li listing menu meta nobr ol p pre ruby "
    "s small span strike strong sub sup table tt u ul var"
)

MAX_RECORD_BYTES: Final = 1024 * 1024
MAX_DEPTH: Final = 256
MAX_ATTRIBUTES: Final = 256
_MAX_NAMES = 10_000

TOO_DEEP: Final = f"elements are nested past the limit of {MAX_DEPTH} deep"
TOO_MANY_ATTRIBUTES: Final = f"an element has more than the limit of {MAX_ATTRIBUTES} attributes"
_TOO_MANY_COPIES = "too many formatting tags, such as <b>, are left open across paragraphs; close them"

# Below both of these the worst case takes milliseconds, and the scan is skipped.
_HARMLESS_LENGTH = 16 * 1024
_HARMLESS_TAGS = 256


class _Open(NamedTuple):
    """An open element, with the stack indices of the nearest elements of three kinds at or below it.

    ``special`` and ``scope`` are HTML5's terms. ``container`` is where a new list item looks for an open one.
    """

    name: str
    attributes: str
    special: int
    scope: int
    container: int


class OpenElements:
    """A model of the HTML5 tree builder's stack of open elements, with its main rules for closing them.

    ``copied`` estimates the size, in characters, of the formatting tags that the builder would reopen.
    """

    def __init__(self) -> None:
        self.copied = 0
        self._stack = [_Open("html", "", 0, 0, 0)]
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        # Formatting elements that the end of a block closed, to be reopened. Each open cell has its own list.
        self._cut_short: list[list[_Open]] = [[]]

    @property
    def depth(self) -> int:
        return len(self._stack)

    def start(self, name: str, attributes: str) -> None:
        while name in _ALWAYS_HTML and self._in_foreign():
            self._pop()
        if not self._in_foreign():
            if name in _TABLE_PARTS and not self._last("table"):
                return
            self._close_what_is_implied(name)
            if name not in _CLOSES_P and name not in _TABLE_PARTS:
                self.reopen_formatting()
            if name not in ("svg", "math"):
                if name not in VOID and name not in TEXT_ONLY:
                    self._push(name, attributes, is_special=name in _SPECIAL)
                return
        if not attributes.endswith("/"):
            self._push(name, attributes, is_special=name in _HOLD_HTML)

    def end(self, name: str) -> None:
        top, waiting = self._stack[-1], self._cut_short[-1]
        if name in _FORMATTING:
            for index in reversed(range(len(waiting))):
                if waiting[index].name == name:
                    del waiting[index]
                    return
        if name == top.name and self.depth > 1:
            self._pop()
            return
        place = max(map(self._last, _HEADINGS)) if name in _HEADINGS else self._last(name)
        if not place or place < self._barrier(name):
            return
        if name in _FORMATTING and place < top.special:
            # The blocks inside a misnested formatting element stay open.
            self._copy([self._pop() for _ in self._stack[place:]][-2::-1])
        else:
            self._close_above(place)
            self._pop()

    def reopen_formatting(self) -> None:
        """Reopen the formatting that the end of a block closed, as happens before text or an inline tag."""
        if waiting := self._cut_short[-1]:
            self._cut_short[-1] = []
            self._copy(waiting)

    def _barrier(self, name: str) -> int:
        """The stack index below which an end tag does not look for its element."""
        top = self._stack[-1]
        if name in _TABLE_PARTS or name == "table":
            return max(self._last("table"), self._last("template"))
        if name == "template":
            return 0
        if name == "li":
            return max(top.scope, self._last("ul"), self._last("ol"))
        if name == "p":
            return max(top.scope, self._last("button"))
        return top.scope if name in _SPECIAL or name in _FORMATTING else top.special

    def _close_what_is_implied(self, name: str) -> None:
        if name in _TABLE_PARTS:
            parents = ("table",) if name in _TABLE_SECTIONS else ("table", "tbody", "thead", "tfoot")
            row = self._last("tr") if name in ("td", "th") else 0
            self._close_above(max(row, *map(self._last, parents)))
        elif name in ("li", "dd", "dt"):
            container = self._stack[self._stack[-1].container].name
            if container in (("li",) if name == "li" else ("dd", "dt")):
                self.end(container)
        elif name in ("a", "nobr", "button"):
            self.end(name)
        elif name in ("option", "optgroup"):
            self._pop_if("option")
            if name == "optgroup" and self._last("select"):
                self._pop_if("optgroup")
        elif name in _RUBY_PARTS and self._last("ruby"):
            self._pop_if(*_RUBY_PARTS)
        if name in _CLOSES_P:
            self.end("p")
        if name in _HEADINGS:
            self._pop_if(*_HEADINGS)

    def _close_above(self, place: int) -> None:
        """Close the elements above ``place``. At most three identical formatting elements will reopen."""
        alike: defaultdict[tuple[str, str], int] = defaultdict(int)
        while self.depth > place + 1:
            element = self._pop()
            if element.name in _FORMATTING:
                alike[element.name, element.attributes] += 1
                if alike[element.name, element.attributes] <= 3:
                    self._cut_short[-1].insert(0, element)
            elif element.name in _MARKERS:
                alike.clear()

    def _copy(self, elements: list[_Open]) -> None:
        for element in elements:
            self.copied += 8 + len(element.attributes)
            self._push(element.name, element.attributes, is_special=element.name in _SPECIAL)

    def _in_foreign(self) -> bool:
        return max(self._last("svg"), self._last("math")) > self._stack[-1].special

    def _last(self, name: str) -> int:
        places = self._places.get(name)
        return places[-1] if places else 0

    def _push(self, name: str, attributes: str, *, is_special: bool) -> None:
        here = len(self._stack)
        _, _, special, scope, container = self._stack[-1]
        if is_special:
            special = here
            scope = here if name in _SCOPES or name in _HOLD_HTML else scope
            container = container if name in ("address", "div", "p") else here
        if name in _MARKERS:
            self._cut_short.append([])
        self._places[name].append(here)
        self._stack.append(_Open(name, attributes, special, scope, container))

    def _pop(self) -> _Open:
        element = self._stack.pop()
        self._places[element.name].pop()
        if element.name in _MARKERS:
            self._cut_short.pop()
        return element

    def _pop_if(self, *closed: str) -> None:
        if self._stack[-1].name in closed:
            self._pop()


def too_large(size: int) -> str:
    return f"the record is {size:,} bytes long, and the limit is {MAX_RECORD_BYTES:,} (1 MiB)"


def cost_problem(html: str) -> str | None:
    """Why building the tree of ``html`` would take too long, or ``None``.

    The estimate can run high on sloppy markup, so it allows twice each limit. The parser checks exactly.
    """
    if len(html) <= _HARMLESS_LENGTH and html.count("<") <= _HARMLESS_TAGS:
        return None
    elements = OpenElements()
    seen_names: set[str] = set()
    merged = position = 0
    for token in tokens(html):
        if position < token.start:
            elements.reopen_formatting()
        position = token.end
        attributes = attribute_names(token)
        seen_names.update(attributes, (token.name,))
        if token.name in ("html", "body"):
            # A repeated <html> or <body> adds its attributes to the first.
            merged += len(attributes)
        elif token.kind == "start":
            elements.start(token.name, token.attributes)
        elif token.kind == "end":
            elements.end(token.name)
        if max(len(attributes), merged) > 2 * MAX_ATTRIBUTES:
            return TOO_MANY_ATTRIBUTES
        if len(seen_names) > _MAX_NAMES:
            return f"the markup has more than the limit of {_MAX_NAMES:,} different tag and attribute names"
        if elements.depth > 2 * MAX_DEPTH:
            return TOO_DEEP
        if elements.copied > MAX_RECORD_BYTES:
            return _TOO_MANY_COPIES
    return None
