"""Updates an entry that a person has laid out, by rewriting only the lines of the fields that change.

Every comment is kept. One in lines that are rewritten stays at the end of their first, or goes above them.
"""

import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import attrs
import yaml

from memhtml.journal._entry import JournalEntry
from memhtml.journal._format import (
    Document,
    Fields,
    Malformed,
    Node,
    decode,
    dump,
    fields_of,
    frontmatter_span,
    parse,
    render,
)

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ORDER = ("name", "type", "status", "refs", "references", "created", "updated", "excerpt")


def revised(data: bytes, stored: Document, entry: JournalEntry) -> bytes:
    """The file ``data``, which holds ``stored``, changed to hold the valid ``entry``."""
    text, wanted = decode(data), attrs.evolve(stored, entry=entry)
    start, end = frontmatter_span(text)
    typed, plain = _Frontmatter(text[start:end]), render(wanted)
    body = entry.body.strip()
    rest = text[end:] if body == stored.entry.body else "---\n" + (f"\n{body}\n" if body else "")
    # An anchor that other fields use, or a mapping in braces, cannot be changed line by line.
    with suppress(Malformed, yaml.YAMLError):
        edited = f"{text[:start]}{typed.changed(fields_of(stored), fields_of(wanted))}{rest}".encode()
        if render(parse(entry.name, edited)) == plain:
            return edited
    return plain.replace(b"\n", f"\n{typed.comments_in(0, len(typed.text))}".encode(), 1)


class _Lines(NamedTuple):
    """The whole lines of a field or of a list's item, whose key or dash is at ``column``."""

    start: int
    end: int
    column: int


class _Frontmatter:
    """YAML that loads, and ends with a line break."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._comments = dict(self._find_comments())

    def _find_comments(self) -> Iterator[tuple[int, str]]:
        """Each comment and where it starts. They are between the tokens, or follow the ``|`` of a block of text."""
        position = 0
        for token in yaml.scan(self.text, _LOADER):
            assert token.start_mark and token.end_mark  # the scanner marks every token
            is_block = getattr(token, "style", None) in ("|", ">")
            end = self.text.index("\n", token.start_mark.index) if is_block else token.start_mark.index
            for comment in re.finditer("#.*", self.text[position:end]):
                yield position + comment.start(), comment[0]
            position = max(position, token.end_mark.index)

    def comments_in(self, start: int, end: int, column: int = 0) -> str:
        """The comments of that part of the text, each on a line of its own."""
        return "".join(f"{' ' * column}{text}\n" for at, text in self._comments.items() if start <= at < end)

    def changed(self, old: Fields, new: Fields) -> str:
        """The text with its known fields changed from ``old`` to ``new``. Raises `Malformed` if it has no fields."""
        root = yaml.compose(self.text, _LOADER)
        if not isinstance(root, yaml.MappingNode):
            raise Malformed("the frontmatter has no fields")
        typed = {key.value: (self._lines_of(key.start_mark.index, node), node) for key, node in root.value}
        first = next(iter(typed.values()))[0]
        edits, after = [], first.start
        for key in _ORDER:
            field = {key: new[key]} if key in new else {}
            if key not in typed:
                edits.append((after, after, textwrap.indent(dump(field), " " * first.column)))
                continue
            lines, node = typed[key]
            after = lines.end
            if old.get(key) == new.get(key):
                continue
            if field and isinstance(node, yaml.SequenceNode) and not node.flow_style:
                edits.append(self._with_items(lines, node, old[key][1].value, new[key][1].value))
            else:
                edits.append((lines.start, lines.end, self._rewritten(lines, dump(field))))
        edits.sort(key=lambda edit: edit[:2])
        ends = [0, *(end for _, end, _ in edits)]
        pieces = (self.text[done:start] + text for done, (start, _, text) in zip(ends, edits, strict=False))
        return "".join(pieces) + self.text[ends[-1] :]

    def _lines_of(self, start: int, node: Any) -> _Lines:
        """From the line of ``start`` to the last that holds a part of ``node``."""
        # The end of a block collection is marked at the next token, past any comments.
        while not (isinstance(node, yaml.ScalarNode) or node.flow_style):
            node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        first = self.text.rfind("\n", 0, start) + 1
        last = self.text.index("\n", max(start, node.end_mark.index - 1))
        return _Lines(first, last + 1, start - first)

    def _rewritten(self, lines: _Lines, new: str) -> str:
        """``new`` in the place of ``lines``, with their comments."""
        head, newline, rest = textwrap.indent(new, " " * lines.column).partition("\n")
        head_end = self.text.index("\n", lines.start) if new else lines.start
        at = next((at for at in self._comments if lines.start <= at < head_end), head_end)
        trailing = self.text[len(self.text[:at].rstrip(" \t")) : head_end] if at < head_end else ""
        return self.comments_in(head_end, lines.end, lines.column) + head + trailing + newline + rest

    def _with_items(self, field: _Lines, node: Any, old: Any, new: Any) -> tuple[int, int, str]:
        """The edit of a list with a dash for each item. An item that stays takes along the comments above it."""
        start = self.text.index("\n", field.start) + 1
        ends = [start, *(self._lines_of(item.start_mark.index, item).end for item in node.value)]
        left = list(zip(old, pairwise(ends), strict=True))
        dash = re.search("(?m)^ *(?=-)", self.text[start:])
        margin, items = dash[0] if dash else "", []
        for item in new:
            kept = next((typed for typed in left if typed[0] == item), None)
            if kept:
                left.remove(kept)
            items.append(self.text[slice(*kept[1])] if kept else textwrap.indent(_item(item), margin))
        orphans = (self.comments_in(*span, len(margin)) for _, span in left)
        return start, field.end, "".join((*items, *orphans))


def _item(item: Node) -> str:
    field = dump({"list": (Node("list", plain=True), Node([item]))})
    return textwrap.dedent(field.partition("\n")[2])
