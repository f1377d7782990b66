"""An estimate of how deep markup nests, from its tags alone."""

from collections import defaultdict
from typing import NamedTuple

from memhtml.record._tokens import TEXT_ONLY, VOID
from memhtml.record._vocabulary import names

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


class _Open(NamedTuple):
    """An open element, with the stack index of the nearest of each kind at or below it."""

    name: str
    attributes: str
    special: int
    scope: int
    container: int


class OpenElements:
    """The HTML5 tree builder's stack of open elements, kept by the main rules for what closes what.

    ``copied`` is about what it would take, in characters, to write out the formatting tags opened again.
    """

    def __init__(self) -> None:
        self.copied = 0
        self._stack = [_Open("html", "", 0, 0, 0)]
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        # Formatting that a block's end cut short. Each open table cell has a list of its own.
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
        """Text or an inline element has come, so the formatting that was cut short goes on."""
        if waiting := self._cut_short[-1]:
            self._cut_short[-1] = []
            self._copy(waiting)

    def _barrier(self, name: str) -> int:
        """The place below which an end tag does not look for its element."""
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
        """Of the formatting elements that this closes, at most three alike open again."""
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
