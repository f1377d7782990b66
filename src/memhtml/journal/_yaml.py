"""YAML as a tree of text.

PyYAML only parses. Nothing is resolved or constructed, so ``no`` stays a word and a tag stays a label.
Writing is done here, because PyYAML cannot indent lists as the format does.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote

from memhtml.journal._failures import quoted

MAX_DEPTH = 32
MAX_ALIASED = 100_000
CORE_TAGS = "tag:yaml.org,2002:"

_NOT_WORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})
_BREAKS_PLAIN = re.compile(r"""\A(?:[ ?:,\[\]{}#&*!|>'"%@`]|-(?![\w.])|\.\.\.)|: | #|[: ]\Z""")
# Characters that YAML forbids, or reads as a line break, unless they are escaped.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Node(NamedTuple):
    """A value. ``plain`` is a scalar written without quotes, which other readers may take for a number."""

    value: "str | list[Node] | Fields"
    plain: bool = False
    tag: str | None = None

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in ("", "~", "null", "Null", "NULL")


Fields: TypeAlias = dict[str, tuple[Node, Node]]
"""A mapping: the text of each key, to the key and its value."""


class Malformed(Exception):
    """The text is not what the format allows. The message says why."""


def load(text: str) -> Node:
    """The one document in ``text``, with its aliases filled in. Raises `Malformed`."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        return _Composer(iter(loader(text).get_event, None)).document()
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise Malformed(f"{where}the frontmatter is not YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise Malformed(f"the frontmatter is not YAML: {str(error).splitlines()[0]}") from None


class _Composer:
    """Builds the tree from parser events, and stops as soon as it is too deep or its aliases too large."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._aliased = 0

    def document(self) -> Node:
        starts = (event for event in self._events if type(event).__name__ == "DocumentStartEvent")
        root = self._node(next(self._events), 0) if next(starts, None) else Node("", plain=True)
        if next(starts, None):
            raise Malformed("the frontmatter holds more than one YAML document")
        return root

    def _node(self, event: Any, depth: int) -> Node:
        _check_depth(depth)
        kind = type(event).__name__
        if kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise Malformed(f"{_line(event)}the alias {quoted(event.anchor)} has no anchor before it")
            self._charge(self._anchors[event.anchor], depth)
            return self._anchors[event.anchor]
        if kind == "ScalarEvent":
            node = Node(event.value, not event.style, event.tag)
        elif kind == "SequenceStartEvent":
            node = Node(
                [self._node(item, depth + 1) for item in self._until("SequenceEndEvent")], tag=event.tag
            )
        else:
            node = Node(self._fields(depth + 1), tag=event.tag)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _fields(self, depth: int) -> Fields:
        fields: Fields = {}
        for event in self._until("MappingEndEvent"):
            key = self._node(event, depth)
            if not isinstance(key.value, str):
                raise Malformed(f"{_line(event)}a key must be text")
            if key.value in fields:
                raise Malformed(f"{_line(event)}the key {quoted(key.value)} appears twice")
            fields[key.value] = (key, self._node(next(self._events), depth))
        return fields

    def _until(self, end: str) -> Iterator[Any]:
        while type(event := next(self._events)).__name__ != end:
            yield event

    def _charge(self, node: Node, depth: int) -> None:
        _check_depth(depth)
        self._aliased += 1 + len(node.value)
        if self._aliased > MAX_ALIASED:
            raise Malformed(f"the frontmatter's aliases expand to more than {MAX_ALIASED:,} characters")
        if isinstance(node.value, list):
            for item in node.value:
                self._charge(item, depth + 1)
        elif isinstance(node.value, dict):
            for key, item in node.value.values():
                self._charge(key, depth + 1)
                self._charge(item, depth + 1)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Malformed(f"the frontmatter is nested more than {MAX_DEPTH} deep")


def _line(event: Any) -> str:
    return f"line {event.start_mark.line + 1}: "


def text_node(text: str) -> Node:
    """A scalar that every YAML reader takes for text."""
    return Node(text, plain=(text[:1].isalpha() or text[:1] == "/") and text.lower() not in _NOT_WORDS)


def dump(fields: Fields) -> str:
    """The mapping in block style, indented by four spaces. No line of it starts with ``---``."""
    return "".join(f"{line}\n" for line in _lines(fields, 0))


def _lines(collection: list[Node] | Fields, indent: int) -> Iterator[str]:
    margin = " " * indent
    if isinstance(collection, dict):
        for key, node in collection.values():
            yield from _value(f"{margin}{_words(_tag(key), _scalar(key) or '~')}:", node, indent)
        return
    for node in collection:
        if isinstance(node.value, dict) and node.value and not node.tag:
            lines = _lines(node.value, indent + 2)
            yield f"{margin}- {next(lines).lstrip(' ')}"
            yield from lines
        else:
            yield from _value(f"{margin}-", node, indent)


def _value(lead: str, node: Node, indent: int) -> Iterator[str]:
    lead, value = _words(lead, _tag(node)), node.value
    if not isinstance(value, str):
        yield lead if value else _words(lead, json.dumps(value))
        yield from _lines(value, indent + 4)
    elif "\n" in value and not value.endswith("\n") and not _NEEDS_ESCAPE.search(value):
        # A reader finds the indentation from the first line, unless that starts with whitespace of its own.
        yield _words(lead, "|4-" if value[0].isspace() else "|-")
        yield from (line and " " * (indent + 4) + line for line in value.split("\n"))
    else:
        yield _words(lead, _scalar(node))


def _scalar(node: Node) -> str:
    text = str(node.value)
    if node.plain and text.isprintable() and not _BREAKS_PLAIN.search(text):
        return text
    return _NEEDS_ESCAPE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))


def _tag(node: Node) -> str:
    tag = node.tag or ""
    if tag.startswith(CORE_TAGS):
        return "!!" + quote(tag.removeprefix(CORE_TAGS), "/:")
    if tag.startswith("!"):
        return "!" + quote(tag[1:], "/:")
    return tag and f"!<{quote(tag, '/:,')}>"


def _words(*words: str) -> str:
    return " ".join(filter(None, words))
