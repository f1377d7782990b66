"""Finds the blocks, links, tags and comments of Markdown. Text with nothing to find is never parsed."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING
from urllib.parse import unquote

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

OBSIDIAN_COMMENT = r"(?s)%%.*?%%"
HTML_COMMENT = r"(?s)<!--(?:(?!<!--).)*?-->"
WIKILINK = r"\[\[([^\[\]\n]++)\]\]"

_MAY_HAVE_CODE = re.compile(r"```|~~~|^(?: {4}|\t)", re.MULTILINE)
_CODE_SPAN = re.compile(r"(?<!`)(`++)(?:[^`\n]++|\n(?!\n)|(?!\1(?!`))`++){1,200}?\1(?!`)")
_DESTINATION = re.compile(
    r"(?m)(?:\]\(|^ {0,3}\[[^\]\n]++\]:) *+(?:<([^<>\n]++)>|((?:[^\s()]|\([^\s()]*+\))++))"
)
_ATTACHMENT = re.compile(
    r"(?i)\.(?:png|jpe?g|gif|svg|webp|avif|bmp|pdf|mp[34]|m4a|wav|mov|webm|canvas|base"
    r"|excalidraw|heic|flac|ogg|mkv|zip|csv|docx|xlsx|pptx|epub)$"
)
_TAG = re.compile(r"(?<!\S)#([^\s\x01-\x1f!-,.:-@\[-^`{-~\u2000-\u200c\u2010-\u206f\u3001\u3002\uff0c]++)")


@functools.cache
def _parser() -> MarkdownIt:
    """Import the parser on first use, because it takes some 15 ms to load and an export never needs it."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("table").disable(["inline", "normalize"])


def blocks(text: str) -> list[Token]:
    """The block tokens of ``text``. Each ``map`` counts lines that end in LF."""
    return _parser().parse(text)


def outside_code(text: str) -> str:
    """``text`` at the same length, with each character of its code replaced by a NUL."""
    if _MAY_HAVE_CODE.search(text):
        lines = text.split("\n")
        for token in blocks(text):
            if token.type in ("fence", "code_block") and token.map:
                span = slice(*token.map)
                lines[span] = ["\0" * len(line) for line in lines[span]]
        text = "\n".join(lines)
    return _CODE_SPAN.sub(lambda found: re.sub(".", "\0", found[0]), text) if "`" in text else text


def without_comments(text: str, comment: str) -> str:
    """``text`` less each match of the pattern ``comment`` that is outside code."""
    if not re.search(comment, text):
        return text
    kept, position = [], 0
    for found in re.finditer(comment, outside_code(text)):
        kept.append(text[position : found.start()])
        position = found.end()
    return "".join(kept) + text[position:]


def link_targets(text: str) -> list[str]:
    """The notes that ``text`` links to or embeds, without labels and headings. Attachments are left out."""
    if not any(mark in text for mark in ("[[", "](", "]:")):
        return []
    prose = outside_code(text)
    names = [re.split(r"\\?\||#", inner)[0].strip() for inner in re.findall(WIKILINK, prose)]
    for bracketed, bare in _DESTINATION.findall(prose):
        path = unquote((bracketed or bare).partition("#")[0])
        if path.lower().endswith((".md", ".markdown")) and not re.match(r"\w+:|//", path):
            names.append(path)
    return [name for name in names if name and "\0" not in name and not _ATTACHMENT.search(name)]


def inline_tags(text: str) -> list[str]:
    """Each ``#tag`` of ``text``. A number such as ``#4`` is not one."""
    if "#" not in text or not _TAG.search(text):
        return []
    prose = re.sub(WIKILINK, "", outside_code(text)).replace("\0", "`")
    return [tag for tag in _TAG.findall(prose) if not tag.isdecimal()]


def first_heading(text: str) -> str:
    """The text of the first heading of level one, or the empty string."""
    if opening := re.match(r"\s*+# ++(.*[^\s#])[ \t]*+(?:\n|\Z)", text):
        return opening[1]
    tokens = blocks(text) if re.search(r"(?m)^ {0,3}(?:#[ \t]|=++ *+$)", text) else []
    return next((tokens[at + 1].content for at, token in enumerate(tokens) if token.tag == "h1"), "")


def section(text: str, name: str) -> str:
    """The text under the first heading that the pattern ``name`` matches, with its subsections."""
    tokens, lines = blocks(text), text.split("\n")
    heads = [
        (token.tag, token.map, tokens[at + 1].content)
        for at, token in enumerate(tokens)
        if token.nesting == 1
    ]
    heads = [head for head in heads if re.fullmatch(r"h\d", head[0])]
    for at, (level, span, words) in enumerate(heads):
        if span and re.fullmatch(rf"(?i)[\W\d_]*+(?:{name})[\W_]*+", words):
            ends = (below[0] for other, below, _ in heads[at + 1 :] if below and other <= level)
            return "\n".join(lines[span[1] : next(ends, None)]).strip()
    return ""


def has_prose(text: str) -> bool:
    """Whether ``text`` has anything but headings, embeds and rules."""
    return bool(re.search(r"(?m)^(?![ \t]*+(?:#++(?: |$)|!\[\[.*\]\][ \t]*+$|[-=*_ ]*+$)).", text))
