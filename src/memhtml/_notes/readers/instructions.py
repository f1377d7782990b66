"""Reads CLAUDE.md, AGENTS.md, GEMINI.md and their like, in which each item or paragraph is a fact."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote

import attrs

from memhtml._core.format.text import flatten
from memhtml._notes.model import Note, Ref, Source, distinct, draft_of, first_words, item_key
from memhtml._notes.readers import syntax
from memhtml._notes.readers.frontmatter import Properties

if TYPE_CHECKING:
    from markdown_it.token import Token

_MARKER = r" *+(?:[-*+]|\d++[.)])(?:[ \t]++|$)"
_BOLD_LINE = r"(\*\*|__)([^*\n]+[^*_.!\n])\1:?[ \t]*+(?:\n|\Z)"
_INCLUDE = r"(?<!\S)@((?:[^\s\\]|\\ )+?\.md)\b"
_INDEX_ENTRY = r"\**\[([^\]\n]++)\]\(<?(?:\./)?([^)>\n:]+)\.md>?\)"
_BOLD = "h7"  # a bold line is a heading under all others
_FRAGMENT_WORDS = 3
_HEADING_WORDS = 5
# Under a heading or a lead-in with one of these, an item that stood alone would say the opposite of what was meant.
_NEGATING = (
    r"(?i)\b(?:not|no|never|do?n['’]?ts?|avoid\w*|forbidden|prohibited|banned|disallowed|deprecated|anti-?patterns?"
    r"|nicht|nie|niemals|verboten|jamais|pas|interdit|éviter|nunca|não|non|evitar|не|нельзя|никогда|запрещено)\b"
    r"|禁止|不要|ないで|[❌🚫⛔]"
)
_DOS_AND = r"(?i)\W*+do['’]?s? ?(?:and|&|/)"
_UNMISTAKABLE = r"(?i)[*_]*+(?:always|never|no|avoid|do not|don['’]t)[*_]*+\s"
_TOPIC = r"(?i)(?:\w+ing|how|what|why|where|about|notes)\b"
_CONDITIONAL = r"(?i)\W*+(?:if|when|whenever|unless|before|after|only)\b"
_READERS = {
    r"/(?:CLAUDE(?:\.local)?|\.claude/rules/.*)\.md$": ("claude",),
    r"/AGENTS\.md$": ("codex", "opencode", "cursor", "vscode"),
    r"/AGENTS\.override\.md$": ("codex",),
    r"/GEMINI\.md$": ("gemini",),
}


@attrs.define
class _Item:
    """``context`` is the heading or lead-in without which the text would mislead."""

    heading: str
    text: str
    context: str = ""


def readers_of(path: str) -> set[str]:
    """The clients that load the file at ``path`` by themselves."""
    return {client for name, clients in _READERS.items() if re.search(name, path) for client in clients}


def starts_pinned(note: Note, clients: Collection[str]) -> bool:
    """Whether the note is a rule that one of the ``clients`` would not see, or may not if there are none.

    A rule for only some paths is not pinned, since its line in a brief would not say so.
    """
    source, draft = note.source, note.draft
    is_rule = source.is_instructions and note.key and draft.memory_type == "procedural" and not draft.entities
    return bool(is_rule) and not (clients and source.read_by.issuperset(clients))


def starts_private(note: Note) -> bool:
    """Whether the note is from a file such as ``CLAUDE.local.md``, which a person keeps from their team."""
    return note.source.is_instructions and note.source.path.lower().endswith(".local.md")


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
    heading, lead_in, is_open, has_list = "", "", False, False
    above: dict[str, str] = {}  # the headings that are in force, by their tag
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
        following = tokens[at + 3 : at + 4]
        if token.type == "heading_open":
            text, is_open, lead_in = tokens[at + 1].content.strip("*_: "), False, ""
            above = {tag: words for tag, words in above.items() if tag < token.tag}
            if not _is_rule(text, token, following):
                above[token.tag], text = text, ""
            heading = next(reversed(above.values()), "")
        elif token.type == "paragraph_open":
            lead_in = ""
            if bold := _bold_heading(text, following):
                above[_BOLD] = heading = bold[2].strip(": ")
                is_open, text = False, text[bold.end() :]
            elif last := _lead_in(text, following):
                lead_in, text = (
                    flatten(last.replace("**", "")).strip("*_: "),
                    text.removesuffix(last).rstrip(),
                )
        elif is_item:
            line, _, rest = text.partition("\n")
            text = f"{re.sub(_MARKER, '', line, count=1)}\n{textwrap.dedent(rest)}".strip()
        if is_open and token.tag in ("code", "table"):
            items[-1].text += f"\n\n{text}"
        elif text:
            has_list = is_item or (has_list and is_open)
            # A paragraph that follows the list of what is forbidden is no part of it.
            context = _context(text, above, lead_in if is_item else "") if is_item or not has_list else ""
            items.append(_Item(heading, text, context))
            is_open = True
    return items


def _context(text: str, above: Mapping[str, str], lead_in: str) -> str:
    """The nearest heading that forbids what an item says, and its lead-in. A clear order needs no heading."""
    # The file's title, unless it is the only heading, and "Do's and don'ts" say nothing of one item.
    headings = [words for tag, words in above.items() if tag != "h1" or len(above) == 1]
    forbidding = [
        words for words in headings if re.search(_NEGATING, words) and not re.match(_DOS_AND, words)
    ]
    is_clear = re.match(_UNMISTAKABLE, text) or re.search(_NEGATING, lead_in)
    return ": ".join(filter(None, [*([] if is_clear else forbidding[-1:]), lead_in]))


def _is_rule(text: str, heading: Token, following: Sequence[Token]) -> bool:
    """Whether a heading is a sentence with nothing under it, and so a fact in its own right."""
    has_content = any(token.type != "heading_open" or token.tag > heading.tag for token in following)
    if has_content or re.match(_TOPIC, text):
        return False
    words = len(text.split())
    return (words > _FRAGMENT_WORDS and not text.istitle()) or (
        words > 1 and bool(re.search(_NEGATING, text))
    )


def _lead_in(paragraph: str, following: Sequence[Token]) -> str:
    """The paragraph's last sentence, if the items of the list under it are not true without it."""
    if (
        not following
        or following[0].tag not in ("ul", "ol")
        or not paragraph.rstrip("*_").endswith((":", "\uff1a"))
    ):
        return ""
    last = re.split(r"(?<=[.!?])\s++(?![a-z])", paragraph)[-1]
    return last if re.search(_NEGATING, last) or re.match(_CONDITIONAL, last) else ""


def _bold_heading(text: str, following: Sequence[Token]) -> re.Match[str] | None:
    """The bold line that opens a paragraph, unless it is a rule in its own right: long, or with nothing under it."""
    bold = re.match(_BOLD_LINE, text)
    if not bold or len(bold[2].split()) > _HEADING_WORDS:
        return None
    has_content = any(token.type != "heading_open" for token in following)
    return bold if has_content or bold.end() < len(text) else None


def _is_pointer(source: Source, text: str) -> bool:
    """Whether an item is only an include, or only the line of an index for a file that is there."""
    if source.stem.upper() == "MEMORY" and not re.search(rf"\n{_MARKER}", text):
        entries = [re.match(_INDEX_ENTRY, line) for line in text.split("\n")]
        folder = os.path.dirname(source.path)
        # A hint may wrap, so a line that is no entry counts only if it starts a sentence.
        if entries[0] and not re.search(r"\n[A-Z]", text):
            return all(os.path.exists(f"{folder}/{unquote(entry[2])}.md") for entry in entries if entry)
    return not re.sub(_INCLUDE, "", text).strip()


def read_instructions(source: Source, properties: Properties, body: str) -> Iterator[Note]:
    """A note for each top-level item or paragraph, with its children and the code that follows it."""
    # A file of .claude/rules may hold only for some paths. A comma within braces is part of its pattern.
    patterns = (glob for value in properties.get("paths", ()) for glob in re.split(r",(?![^{]*})", value))
    entities = tuple(f"path:{pattern}" for pattern in distinct(patterns))
    items = _items(body)
    if not items:
        source.warnings.append(
            f"it {'holds only headings' if body.strip() else 'is empty'}, so it gave no notes"
        )
    for item in items:
        heading, text = item.heading, item.text
        if _is_pointer(source, text):
            continue
        is_remembered = heading.lower() == "gemini added memories"
        heading = "" if is_remembered else heading
        line, lead = text.partition("\n")[0], item.context or heading
        title = first_words(f"{lead}: {line}" if lead else line)
        is_fragment = len(line.split()) <= _FRAGMENT_WORDS and not line.endswith((".", "!", "。"))
        if lead and text.startswith(("```", "~~~", "|", "    ")):
            title, text = lead, f"{lead}:\n\n{text}"
        elif item.context or (heading and is_fragment):
            text = f"{lead}: {text}"
        kind = "user_preference" if is_remembered else "procedural"
        refs = tuple(Ref("relates_to", target) for target in syntax.link_targets(text))
        draft = draft_of(title, text, memory_type=kind, tags=distinct([heading]), entities=entities)
        yield Note(source, item_key(heading, text), draft, refs)
