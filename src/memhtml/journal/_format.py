"""An entry as a file: YAML frontmatter between two ``---`` lines, then the body."""

import hashlib
import re
from typing import Any

import attrs

from memhtml.journal._failures import quoted
from memhtml.journal._yaml import CORE_TAGS, Fields, Malformed, Node, dump, load, text_node
from memhtml.journal.entry import EntryRef, JournalEntry

MAX_BYTES = 1 << 20

_KEYS = frozenset({"name", "type", "status", "refs", "references", "created", "updated", "excerpt"})
_REF_KEYS = frozenset({"kind", "target"})
_HARMLESS_TAGS = frozenset({None, "!", *(CORE_TAGS + name for name in ("str", "int", "seq", "map"))})
_OPENING = re.compile(r"^---[ \t]*$", re.MULTILINE)
_CLOSING = re.compile(r"^---+", re.MULTILINE)
_SECONDS = re.compile("[-+]?[0-9]{1,18}")


@attrs.frozen
class Document:
    """An entry, with the keys that we do not know: its own, and those of each ref."""

    entry: JournalEntry
    unknown: Fields = attrs.Factory(dict)
    unknown_in_refs: dict[EntryRef, Fields] = attrs.Factory(dict)


def decode(data: bytes) -> str:
    """A file's text, as it was before an editor added a BOM or changed its line ends. Raises `Malformed`."""
    if len(data) > MAX_BYTES:
        raise Malformed("the file is larger than the limit of 1 MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Malformed(f"the file is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    # The first line decides, so that a carriage return in the body of a file of ours stays what it is.
    first = re.search("\r\n?|\n", text)
    return text.replace(first[0], "\n") if first else text


def revision_of(data: bytes) -> str:
    """A token that differs when the file's text does."""
    try:
        return _digest(decode(data).encode())
    except Malformed:
        return _digest(data)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def parse(name: str, data: bytes) -> Document:
    """What the file of entry ``name`` says, which may break the rules for entries. Raises `Malformed`."""
    text = decode(data)
    opening = _OPENING.search(text)
    if not opening or text[: opening.start()].strip():
        raise Malformed("the file does not begin with a --- line" if text.strip() else "the file is empty")
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise Malformed("the frontmatter has no closing --- line")
    # Padded, so that a message gives the line of the file.
    frontmatter = "\n" * text.count("\n", 0, opening.end()) + text[opening.end() : closing.start()]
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
        body=text[closing.end() :].strip(),
        excerpt=_text(fields, "excerpt").rstrip("\n"),
        created=_seconds(fields, "created"),
        updated=_seconds(fields, "updated"),
        revision=_digest(text.encode()),
    )
    unknown_in_refs: dict[EntryRef, Fields] = {}
    for ref, given in zip(entry.refs, refs, strict=True):
        if unknown := _without(given, _REF_KEYS):
            unknown_in_refs.setdefault(ref, {}).update(unknown)
    return Document(entry, _without(fields, _KEYS), unknown_in_refs)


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
    """The file for a valid entry. Unknown keys follow the known ones."""
    entry = document.entry
    refs = [
        _fields(kind=text_node(ref.kind), target=text_node(ref.target))
        | document.unknown_in_refs.get(ref, {})
        for ref in entry.refs
    ]
    known = _fields(
        name=text_node(entry.name),
        type=text_node(entry.type),
        status=text_node(entry.status),
        refs=Node([Node(ref) for ref in refs]),
        references=Node([text_node(name) for name in entry.references]),
        created=Node(str(entry.created or ""), plain=True),
        updated=Node(str(entry.updated or ""), plain=True),
        excerpt=text_node(entry.excerpt.rstrip("\n")),
    )
    body = entry.body.strip()
    return (f"---\n{dump(known | document.unknown)}---\n" + (f"\n{body}\n" if body else "")).encode()


def _fields(**nodes: Node) -> Fields:
    return {key: (Node(key, plain=True), node) for key, node in nodes.items() if node.value}
