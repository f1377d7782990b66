"""Writes HTML: escapes text, builds the tags of a head, and serialises a parsed tree."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memhtml._core.format.dom import TEXT
from memhtml._core.format.text import utf16_key, with_lf
from memhtml._core.format.tokens import RAW_TEXT, VOID
from memhtml._core.format.vocabulary import rel_token

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


def escape_text(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\xa0", "&nbsp;")


def escape_attribute(value: str) -> str:
    value = value.replace("&", "&amp;").replace('"', "&quot;").replace("\xa0", "&nbsp;")
    return value.replace("\r", "&#13;").replace("\n", "&#10;")


def meta_tag(name: str, value: str) -> str:
    return f'<meta name="{name}" content="{escape_attribute(value)}">'


def link_tag(rel: str, href: str) -> str:
    return f'<link rel="{escape_attribute(rel_token(rel))}" href="{escape_attribute(href)}">'


def write_children(element: LexborNode) -> str:
    """The content of ``element``, with attributes sorted and double-quoted."""
    written: list[str] = []
    stack = [("", element.iter(include_text=True))]
    while stack:
        parent, children = stack[-1]
        node = next(children, None)
        if node is None:
            stack.pop()
            written.append(f"</{parent}>" if parent else "")
        elif node.tag == TEXT:
            text = with_lf(node.text_content or "")
            written.append(text if parent in RAW_TEXT else escape_text(text))
        elif not node.is_element_node or node.tag == "template":
            written.append(node.html or "")
        else:
            written.append(_start_tag(node))
            if node.tag not in VOID or node.first_child is not None:
                stack.append((node.tag or "", node.iter(include_text=True)))
    return "".join(written)


def _start_tag(element: LexborNode) -> str:
    attributes = element.attributes
    pairs = (
        f' {name}="{escape_attribute(attributes[name] or "")}"' for name in sorted(attributes, key=utf16_key)
    )
    first = element.first_child
    # A reader drops one LF after these tags, so text that starts with one needs another.
    drops_lf = element.tag in ("pre", "textarea", "listing")
    padding = "\n" if drops_lf and first is not None and (first.text_content or "").startswith("\n") else ""
    return f"<{element.tag}{''.join(pairs)}>{padding}"
