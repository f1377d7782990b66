"""Reads CLAUDE.md, AGENTS.md, GEMINI.md and their like, in which each item or paragraph is a fact."""

import re
import textwrap
from collections.abc import Iterator

import attrs

from memhtml._core.notes import syntax
from memhtml._core.notes.model import Note, Ref, Source, distinct, draft_of, first_words, item_key

_MARKER = r" *+(?:[-*+]|\d++[.)])(?:[ \t]++|$)"
_BOLD_LINE = r"(\*\*|__)([^*_\n]+[^*_.!\n])\1:?[ \t]*+(?:\n|\Z)"
_INCLUDE = r"(?<!\S)@((?:[^\s\\]|\\ )+?\.md)\b"
_INDEX_ENTRY = r"\**\[([^\]\n]++)\]\(<?(?:\./)?([^)>\n:]+)\.md>?\)"
_FRAGMENT_WORDS = 3


@attrs.define
class _Item:
    heading: str
    text: str


def includes(body: str) -> list[str]:
    """The Markdown files that ``@path`` brings in."""
    return [path.replace("\\ ", " ") for path in re.findall(_INCLUDE, syntax.outside_code(body))]


def index_labels(body: str) -> dict[str, str]:
    """The label that a MEMORY.md gives each topic file, by the file's stem in lower case."""
    return {stem.replace("%20", " ").casefold(): label for label, stem in re.findall(_INDEX_ENTRY, body)}


def _items(body: str) -> list[_Item]:
    # Text pasted from a web page has a no-break space after its markers.
    body = re.sub(r"(?m)^( *+(?:[-*+]|\d++[.)]|#++))\xa0", r"\1 ", body)
    tokens, lines = syntax.blocks(body), body.split("\n")
    items: list[_Item] = []
    heading, is_open = "", False
    for at, token in enumerate(tokens):
        is_item = token.type == "list_item_open" and token.level == 1
        if not token.map or not (is_item or token.level == 0) or token.tag in ("ul", "ol", "hr"):
            continue
        text = "\n".join(lines[slice(*token.map)]).rstrip()
        if token.type == "heading_open":
            heading, is_open, text = tokens[at + 1].content.strip("*_: "), False, ""
        elif token.type == "paragraph_open" and (bold := re.match(_BOLD_LINE, text)):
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


def read_instructions(source: Source, body: str) -> Iterator[Note]:
    """A note for each top-level item or paragraph, with its children and the code that follows it."""
    is_index = source.stem.upper() == "MEMORY"
    for item in _items(body):
        heading, text = item.heading, item.text
        if not re.sub(_INCLUDE, "", text).strip() or (is_index and re.match(_INDEX_ENTRY, text)):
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
        draft = draft_of(title, text, memory_type=kind, tags=distinct([heading]))
        yield Note(source, item_key(heading, text), draft, refs)
