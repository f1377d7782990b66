"""Reads CLAUDE.md, AGENTS.md, GEMINI.md and their like, in which each item or paragraph is a fact."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote

import attrs

from memhtml._core.notes import syntax
from memhtml._core.notes.frontmatter import Properties
from memhtml._core.notes.model import Note, Ref, Source, distinct, draft_of, first_words, item_key

if TYPE_CHECKING:
    from markdown_it.token import Token

_MARKER = r" *+(?:[-*+]|\d++[.)])(?:[ \t]++|$)"
_BOLD_LINE = r"(\*\*|__)([^*\n]+[^*_.!\n])\1:?[ \t]*+(?:\n|\Z)"
_INCLUDE = r"(?<!\S)@((?:[^\s\\]|\\ )+?\.md)\b"
_INDEX_ENTRY = r"\**\[([^\]\n]++)\]\(<?(?:\./)?([^)>\n:]+)\.md>?\)"
_FRAGMENT_WORDS = 3
_HEADING_WORDS = 5


@attrs.define
class _Item:
    heading: str
    text: str


def includes(body: str) -> list[str]:
    """The Markdown files that ``@path`` brings in."""
    return [path.replace("\\ ", " ") for path in re.findall(_INCLUDE, syntax.outside_code(body))]


def index_labels(body: str) -> dict[str, str]:
    """The label that a MEMORY.md gives each topic file, by the file's stem in lower case."""
    entries = (
        (unquote(stem).casefold(), label.strip("*` ")) for label, stem in re.findall(_INDEX_ENTRY, body)
    )
    return {stem: "" if label.casefold() == f"{stem}.md" else label for stem, label in entries}


def _tidied(body: str) -> str:
    """``body`` with what its writer meant as a bullet or a heading made one for Markdown too."""
    lines = body.split("\n")
    for at, visible in enumerate(syntax.outside_code(body).split("\n")):
        if re.match(_BOLD_LINE, visible):
            lines[at] = f"\n{lines[at]}"
        elif not visible.startswith("\0"):
            # Text pasted from a web page has round bullets, or a no-break space after its markers.
            line = re.sub(r"^(\s*+)\u2022\s", r"\1- ", lines[at])
            lines[at] = re.sub(r"^( *+(?:[-*+]|\d++[.)]|#++))\xa0", r"\1 ", line)
    return "\n".join(lines)


def _items(body: str) -> list[_Item]:
    body = _tidied(body)
    tokens, lines = syntax.blocks(body), body.split("\n")
    items: list[_Item] = []
    heading, is_open = "", False
    margin: int | None = None  # the indentation of the last item, while it can take children
    for at, token in enumerate(tokens):
        is_item = token.type == "list_item_open" and token.level == 1
        if not token.map or not (is_item or token.level == 0) or token.tag in ("ul", "ol", "hr"):
            continue
        text = "\n".join(lines[slice(*token.map)]).rstrip()
        indent = len(text) - len(text.lstrip(" "))
        # Markdown wants three spaces under "1.", and people type two.
        if is_item and is_open and margin is not None and indent > margin + 1:
            items[-1].text += f"\n{textwrap.dedent(text)}"
            continue
        margin = indent if is_item else None
        if token.type == "heading_open":
            heading, is_open, text = tokens[at + 1].content.strip("*_: "), False, ""
        elif token.type == "paragraph_open" and (bold := _bold_heading(text, tokens[at + 3 : at + 4])):
            heading, is_open, text = bold[2].strip(": "), False, text[bold.end() :]
        elif is_item:
            line, _, rest = text.partition("\n")
            text = f"{re.sub(_MARKER, '', line, count=1)}\n{textwrap.dedent(rest)}".strip()
        if is_open and token.tag in ("code", "table"):
            items[-1].text += f"\n\n{text}"
        elif text:
            items.append(_Item(heading, text))
            is_open = True
    return items


def _bold_heading(text: str, following: Sequence[Token]) -> re.Match[str] | None:
    """The bold line that opens a paragraph, unless it is a rule in its own right: long, or with nothing under it."""
    bold = re.match(_BOLD_LINE, text)
    if not bold or len(bold[2].split()) > _HEADING_WORDS:
        return None
    return bold if bold.end() < len(text) or any(it.type != "heading_open" for it in following) else None


def _is_pointer(source: Source, text: str) -> bool:
    """Whether an item is only an include, or only the line of an index for a file that is there."""
    if source.stem.upper() == "MEMORY" and not re.search(rf"\n{_MARKER}", text):
        entries = [re.match(_INDEX_ENTRY, line) for line in text.split("\n")]
        folder = os.path.dirname(source.path)
        # A hint may wrap, so a line that is no entry counts only if it starts a sentence.
        if entries[0] and not re.search(r"\n[A-Z]", text):
            return all(os.path.exists(f"{folder}/{unquote(it[2])}.md") for it in entries if it)
    return not re.sub(_INCLUDE, "", text).strip()


def read_instructions(source: Source, properties: Properties, body: str) -> Iterator[Note]:
    """A note for each top-level item or paragraph, with its children and the code that follows it."""
    # A file of .claude/rules may hold only for some paths. A comma within braces is part of its pattern.
    patterns = (it for value in properties.get("paths", ()) for it in re.split(r",(?![^{]*})", value))
    entities = tuple(f"path:{pattern}" for pattern in distinct(patterns))
    for item in _items(body):
        heading, text = item.heading, item.text
        if _is_pointer(source, text):
            continue
        is_remembered = heading.lower() == "gemini added memories"
        heading = "" if is_remembered else heading
        line = text.partition("\n")[0]
        title = first_words(f"{heading}: {line}" if heading else line)
        if heading and text.startswith(("```", "~~~", "|", "    ")):
            title, text = heading, f"{heading}:\n\n{text}"
        elif heading and len(line.split()) <= _FRAGMENT_WORDS and not line.endswith((".", "!", "。")):
            text = f"{heading}: {text}"
        kind = "user_preference" if is_remembered else "procedural"
        refs = tuple(Ref("relates_to", target) for target in syntax.link_targets(text))
        draft = draft_of(title, text, memory_type=kind, tags=distinct([heading]), entities=entities)
        yield Note(source, item_key(heading, text), draft, refs)
