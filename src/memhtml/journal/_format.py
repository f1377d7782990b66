"""The text of an entry file: YAML frontmatter between two ``---`` lines, then the body.

PyYAML supplies only parser events, from which this module builds a tree of strings. So ``no`` stays a word, and a
YAML tag constructs nothing. This module also writes the YAML, since PyYAML cannot indent lists as the format does.
"""

import codecs
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote

import attrs
from returns.result import Failure, Result, Success

from memhtml.effect import split
from memhtml.journal._entry import EntryRef, JournalEntry, validate_entry
from memhtml.journal._failures import UnknownEntryType, UnreadableEntry, quoted
from memhtml.journal._usual import usual_entry

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_ALIASED = 100_000
CORE_TAGS = "tag:yaml.org,2002:"

# Unquoted, these words are booleans or null to other YAML readers.
_NOT_WORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})
_BREAKS_PLAIN = re.compile(r"""\A(?:[ ?:,\[\]{}#&*!|>'"%@`]|-(?![\w.])|\.\.\.)|: | #|[: ]\Z""")
# Characters that YAML forbids, or reads as a line break, unless they are escaped.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

_KEYS = frozenset({"name", "type", "status", "refs", "references", "created", "updated", "excerpt"})
_REF_KEYS = frozenset({"kind", "target"})
_HARMLESS_TAGS = frozenset({None, "!", *(CORE_TAGS + name for name in ("str", "int", "seq", "map"))})
_OPENING = re.compile(r"^---[ \t]*$", re.MULTILINE)
_CLOSING = re.compile(r"^---+", re.MULTILINE)
_SECONDS = re.compile("[-+]?[0-9]{1,18}")


class Node(NamedTuple):
    """A YAML value. ``plain`` marks a scalar without quotes, which other readers may take for a number."""

    value: "str | list[Node] | Fields"
    plain: bool = False
    tag: str | None = None

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in ("", "~", "null", "Null", "NULL")


Fields: TypeAlias = dict[str, tuple[Node, Node]]
"""A YAML mapping. It maps the text of each key to the key's node and the value's node."""


class Malformed(Exception):
    """The text is not what the format allows. The message says why."""


def load(text: str) -> Node:
    """Parse the single YAML document in ``text``, and expand its aliases. Raises `Malformed`."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        return _Composer(iter(loader(text).get_event, None)).document()
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise Malformed(f"{where}the frontmatter is not YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # The last two come from a bad \U escape.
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
            items = [self._node(item, depth + 1) for item in self._until("SequenceEndEvent")]
            node = Node(items, tag=event.tag)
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
        """Count what one use of an alias expands to against the limits."""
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
    """A scalar for ``text``, quoted if a YAML reader could take it for anything but a string."""
    return Node(text, plain=(text[:1].isalpha() or text[:1] == "/") and text.lower() not in _NOT_WORDS)


def dump(fields: Fields) -> str:
    """Write the mapping in block style, indented by four spaces. No line starts with ``---``."""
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
        margin = " " * (indent + 4)
        yield from (margin + line if line else "" for line in value.split("\n"))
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


@attrs.frozen
class Document:
    """An entry with the unknown keys of its frontmatter and of each ref, which an update must keep."""

    entry: JournalEntry
    unknown: Fields = attrs.Factory(dict)
    unknown_in_refs: dict[EntryRef, Fields] = attrs.Factory(dict)


def decode(data: bytes) -> str:
    """Decode a file, dropping a BOM and turning its line ends into LF. Raises `Malformed`."""
    if len(data) > MAX_BYTES:
        raise Malformed("the file is larger than the limit of 1 MiB")
    try:
        text = data.removeprefix(codecs.BOM_UTF8).decode()
    except UnicodeDecodeError as error:
        raise Malformed(f"the file is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    # Only the kind of line end that the first line has is replaced, so a CR in the body of an LF file is kept.
    first = re.search("\r\n?|\n", text) if "\r" in text else None
    return text.replace(first[0], "\n") if first else text


def revision_of(data: bytes) -> str:
    """The revision of a file: a hash of its decoded text, or of its bytes if they cannot be decoded."""
    try:
        return _digest(decode(data).encode())
    except Malformed:
        return _digest(data)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def read_document(path: Path, data: bytes) -> Result[Document, UnreadableEntry | UnknownEntryType]:
    """Parse and validate ``data``, which is the content of the entry file at ``path``."""
    try:
        document = parse(path.name.removesuffix(".md"), data)
    except Malformed as error:
        return Failure(UnreadableEntry(path=path, reason=str(error)))
    verdict = split(validate_entry(document.entry))
    if isinstance(verdict, Success):
        return Success(document)
    if isinstance(verdict.failure(), UnknownEntryType):
        return Failure(UnknownEntryType(type=document.entry.type, path=path))
    return Failure(UnreadableEntry(path=path, reason=str(verdict.failure())))


def parse(name: str, data: bytes) -> Document:
    """Parse the file of the entry ``name``, without validating the entry. Raises `Malformed`."""
    text = decode(data)
    revision = _digest(text.encode())
    if usual := usual_entry(name, text, revision):
        return Document(usual)
    start, end = frontmatter_span(text)
    # Leading newlines make the line numbers in YAML errors match those of the file.
    frontmatter = "\n" * text.count("\n", 0, start) + text[start:end]
    fields = _mapping(load(frontmatter), "the frontmatter")
    if (named := _text(fields, "name") or name) != name:
        raise Malformed(f"the entry is named {quoted(named)}, but its file is {quoted(name + '.md')}")
    refs = [_mapping(item, "each ref") for item in _list(fields, "refs")]
    entry = JournalEntry(
        name=name,
        type=_text(fields, "type"),
        status=_text(fields, "status"),
        refs=[EntryRef(_text(ref, "kind"), _text(ref, "target")) for ref in refs],
        references=[_shaped(item, "each reference", str, "text") for item in _list(fields, "references")],
        body=text[end:].lstrip("-").strip(),
        excerpt=_text(fields, "excerpt").rstrip("\n"),
        created=_seconds(fields, "created"),
        updated=_seconds(fields, "updated"),
        revision=revision,
    )
    unknown_in_refs: dict[EntryRef, Fields] = {}
    for ref, given in zip(entry.refs, refs, strict=True):
        if unknown := _without(given, _REF_KEYS):
            unknown_in_refs.setdefault(ref, {}).update(unknown)
    return Document(entry, _without(fields, _KEYS), unknown_in_refs)


def frontmatter_span(text: str) -> tuple[int, int]:
    """From the end of the first ``---`` to the start of the second. Raises `Malformed`."""
    opening = _OPENING.search(text)
    if not opening or text[: opening.start()].strip():
        raise Malformed("the file does not begin with a --- line" if text.strip() else "the file is empty")
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise Malformed("the frontmatter has no closing --- line")
    return opening.end(), closing.start()


def _shaped(node: Node, what: str, shape: type, shape_name: str) -> Any:
    if node.tag not in _HARMLESS_TAGS:
        raise Malformed(f"{what} has the YAML tag {quoted(node.tag)}, which is not supported")
    if node.is_null and not node.tag:
        return shape()
    if not isinstance(node.value, shape):
        raise Malformed(f"{what} must be {shape_name}")
    return node.value


def _mapping(node: Node, what: str) -> Fields:
    return dict(_shaped(node, what, dict, "`key: value` lines"))


def _text(fields: Fields, key: str) -> Any:
    return _shaped(fields[key][1], key, str, "text") if key in fields else ""


def _list(fields: Fields, key: str) -> list[Node]:
    return _shaped(fields[key][1], key, list, "a list") if key in fields else []


def _seconds(fields: Fields, key: str) -> int:
    text = _text(fields, key) or "0"
    if not _SECONDS.fullmatch(text):
        raise Malformed(f"{key} must be whole seconds since 1970, not {quoted(text)}")
    return int(text)


def _without(fields: Fields, known: frozenset[str]) -> Fields:
    return {key: field for key, field in fields.items() if key not in known}


def render(document: Document) -> bytes:
    """Write a valid entry as the bytes of its file. Unknown keys follow the known ones."""
    body, fields = document.entry.body.strip(), fields_of(document) | document.unknown
    return (f"---\n{dump(fields)}---\n" + (f"\n{body}\n" if body else "")).encode()


def fields_of(document: Document) -> Fields:
    """The known keys of the frontmatter, without those that are empty."""
    entry = document.entry
    refs = [
        _fields(kind=text_node(ref.kind), target=text_node(ref.target))
        | document.unknown_in_refs.get(ref, {})
        for ref in entry.refs
    ]
    return _fields(
        name=text_node(entry.name),
        type=text_node(entry.type),
        status=text_node(entry.status),
        refs=Node([Node(ref) for ref in refs]),
        references=Node([text_node(name) for name in entry.references]),
        created=Node(str(entry.created or ""), plain=True),
        updated=Node(str(entry.updated or ""), plain=True),
        excerpt=text_node(entry.excerpt.rstrip("\n")),
    )


def _fields(**nodes: Node) -> Fields:
    return {key: (Node(key, plain=True), node) for key, node in nodes.items() if node.value}
