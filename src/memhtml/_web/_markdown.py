"""Render a record's untrusted text: with no raw HTML, no images, and no link that can run anything.

Markdown adds style and hides no character, apart from markup that is unmistakable: a fence, a heading's marks, an
anchor, a rule, a table's rules, and the brackets and target of a link that works.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, urlencode

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

from memhtml._core.format.model import Record
from memhtml._web._blocks import keep_characters
from memhtml._web._names import target_of

_LONGEST = 100_000
_LONGEST_LINE = 400
_MARKUP = re.compile(r"[*_~`\[]")
_RUN = re.compile(r"[^*_~`\[\]!]+")
_ELSEWHERE = re.compile("https?://|mailto:", re.IGNORECASE)
_RECORD = re.compile(r"/?((?:projects|areas|resources|archive)/[^?#]+\.html)")
_NOTE = re.compile(r"(?i)(?!//)([^:?#]+\.(?:md|markdown))?(?:#(.+))?")
_WIKILINK = re.compile(r"\[\[(?=[^\[\]\n]{0,300}?[^\W\d])(?!\s)([^\[\]\n]{1,300})(?<!\s)\]\]")
_EMPTY_TAG = r"""<a (?:id|name)=["']([^"'<>]+)["']></a>"""
_IN_TEXT = re.compile(rf"""(https?://[^\s<>"`]*[^\s<>"`.,;:!?'*)\]])|{_EMPTY_TAG}""")
_ANCHOR = re.compile(rf"\{{#([\w:.-]+)\}}$|{_EMPTY_TAG}")
_SPOT = '<span id="{}"></span>'


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Any other link stays the text that it was."""
        return bool(url and (_ELSEWHERE.match(url) or _RECORD.fullmatch(url) or _NOTE.fullmatch(url)))


def _text(content: str) -> Token:
    return Token("text", "", 0, content=content)


def _html(template: str, *values: object) -> Token:
    # A plain string, since adding a `Markup` to what has been rendered would escape that.
    return Token("html_inline", "", 0, content=str(Markup(template).format(*values)))


@lru_cache(32)
def _mark(characters: str) -> Token:
    """Characters that may be markup or may be meant. They are shown, in a quieter colour."""
    return _html('<span class="mark">{}</span>', characters)


def _anchor(heading: str) -> str:
    """An id that is the same for a heading and for each editor's way to link to it, and is none of the page's own."""
    return "at-" + "".join(filter(str.isalnum, heading.casefold()))


def _plain_run(state: StateInline, silent: bool) -> bool:
    found = _RUN.match(state.src, state.pos, state.posMax)
    if found:
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return bool(found)


def _wikilink(state: StateInline, silent: bool) -> bool:
    if silent or state.linkLevel or not (found := _WIKILINK.match(state.src, state.pos, state.posMax)):
        return False
    state.push("wikilink", "", 0).content = found[1]
    state.pos = found.end()
    return True


def _inline(state: StateCore) -> None:
    """Parse the text of each block, unless it has no markup, as most have none."""
    for token in state.tokens:
        if token.type == "inline":
            token.children = []
            if _MARKUP.search(token.content):
                state.md.inline.parse(token.content, state.md, state.env, token.children)
            else:
                token.children.append(_text(token.content))


def _fit_to_page(state: StateCore) -> None:
    for token in state.tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 1, 6)}"  # the record's title is the h1
        if alignment := token.attrs.pop("style", None):  # the page's policy allows no inline style
            token.attrs["class"] = str(alignment).removeprefix("text-align:")
        if token.level == 0 and token.nesting == 1:
            token.attrs["dir"] = "auto"
        if token.children:
            token.children = list(_styled(token.children, state.env.get("path", "")))


def _styled(tokens: Sequence[Token], path: str) -> Iterator[Token]:
    """The inline tokens of the record at ``path``, with the marks that the parser took."""
    is_styled: list[bool] = []
    in_link, before = False, " "
    for place, token in enumerate(tokens):
        if token.type in ("em_open", "strong_open", "s_open"):
            # The stars of 2*60*1000 and the underscores of __init__ are no emphasis.
            is_styled.append(before in " \n\t([\"'" and token.markup != "__")
            yield from (_mark(token.markup), token) if is_styled[-1] else [_text(token.markup)]
            continue
        if token.type in ("em_close", "strong_close", "s_close"):
            yield from (token, _mark(token.markup)) if is_styled.pop() else [_text(token.markup)]
        elif token.type == "code_inline":
            yield from (_mark(token.markup), token, _mark(token.markup))
        elif token.type == "wikilink":
            name, _, heading = re.split(r"\\?\|", token.content)[0].partition("#")
            link = _html('<a href="{}">{}</a>', _to_note(path, name.strip(), heading), token.content)
            yield from (_mark("[["), link, _mark("]]"))
        elif token.type == "image":  # a link fetches nothing until it is followed
            source = str(token.attrs["src"])
            label = _text(f"Image: {token.content or source}")
            yield from (
                [label] if in_link else (_link(source, path, token.attrs.get("title")), label, _html("</a>"))
            )
        elif token.type == "link_open":
            in_link = True
            yield _link(str(token.attrs["href"]), path, token.attrs.get("title"))
            if tokens[place + 1].type == "link_close":
                yield _text(str(token.attrs["href"]))
        elif token.type == "text" and not in_link and ("://" in token.content or "<a " in token.content):
            yield from _with_addresses(token.content)
        else:
            in_link = in_link and token.type != "link_close"
            yield token
        before = token.content[-1:] or before


def _with_addresses(text: str) -> Iterator[Token]:
    """Plain text, in which an address becomes a link, and an empty ``<a>`` an anchor."""
    end = 0
    for found in _IN_TEXT.finditer(text):
        yield _text(text[end : found.start()])
        address, name = found.groups()
        yield (
            _html('<a href="{0}" rel="noreferrer">{0}</a>', address)
            if address
            else _html(_SPOT, _anchor(name))
        )
        end = found.end()
    yield _text(text[end:])


def _link(target: str, path: str, title: str | float | None) -> Token:
    attributes: dict[str, str | int | float] = {"href": target, "rel": "noreferrer"}
    if record := _RECORD.fullmatch(target):
        attributes = {"href": f"./record?{urlencode({'path': unquote(record[1])})}"}
    elif note := _NOTE.fullmatch(target):
        attributes = {"href": _to_note(path, unquote(note[1] or ""), unquote(note[2] or ""))}
    return Token("link_open", "a", 1, attrs={**attributes, "title": title} if title else attributes)


def _to_note(path: str, name: str, heading: str) -> str:
    page = f"./follow?{urlencode({'path': path, 'name': name})}" if name else ""
    return f"{page}#{_anchor(heading.rpartition('#')[2])}" if heading else page


def _name_headings(state: StateCore) -> None:
    """Give each heading the ids that links may use, and leave out a first one that only repeats the title."""
    tokens, taken = state.tokens, set[str]()
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open":
            stated = [_anchor(braced or tagged) for braced, tagged in _ANCHOR.findall(inline.content)]
            inline.content = _ANCHOR.sub("", inline.content).strip()
            names = dict.fromkeys([_anchor(inline.content), *stated])
            opening.meta["ids"] = [name for name in names if name not in taken]
            taken.update(names)
    if tokens and tokens[0].type == "heading_open" and tokens[1].content == state.env.get("title"):
        del tokens[:3]


def _render_heading(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    anchors = "".join(map(_SPOT.format, tokens[at].meta["ids"]))  # an id has only letters and digits
    return f'<{tokens[at].tag} dir="auto">{anchors}'


def _render_item(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    return f'<li><span class="marker">{escape(tokens[at].info + tokens[at].markup)} </span><div>'


def _render_code(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    label = tokens[at].info.strip()
    caption = f'<span class="language">{escape(label)}\n</span>' if label else ""
    return f'<pre tabindex="0">{caption}<code>{escape(tokens[at].content)}</code></pre>\n'


_parser = _Markdown("commonmark", {"html": False}).enable(["table", "strikethrough"])
_parser.disable(["escape", "entity", "newline", "autolink", "html_inline", "html_block", "text_join"])
# The usual rule for text stops at many characters that start no markup here, and every rule is then tried.
_parser.inline.ruler.at("text", _plain_run)
keep_characters(_parser)
_parser.inline.ruler.before("link", "wikilink", _wikilink)
_parser.core.ruler.at("inline", _inline)
_parser.core.ruler.before("inline", "name_headings", _name_headings)
_parser.core.ruler.push("fit_to_page", _fit_to_page)
_parser.add_render_rule("heading_open", _render_heading)
_parser.add_render_rule("list_item_open", _render_item)
_parser.add_render_rule("list_item_close", lambda *_: "</div></li>")
_parser.add_render_rule("bullet_list_close", lambda *_: "</ul>")
_parser.add_render_rule("ordered_list_close", lambda *_: "</ol>")
_parser.add_render_rule("table_open", lambda *_: '<table dir="auto" tabindex="0">')
_parser.add_render_rule("fence", _render_code)
_parser.add_render_rule("code_block", _render_code)


def markdown(text: str, record: Record | None = None) -> Markup:
    """A text, or the start of the text of ``record``, whose title is shown above it.

    One of more than 100,000 characters is shown as it stands, since parsing it could take seconds.
    """
    if len(text) > _LONGEST:
        return Markup('<pre class="plain">{}</pre>').format(text)
    about = {"path": target_of(record.path, record.id, record.store), "title": record.title} if record else {}
    return Markup(_parser.render(text, about))


def markdown_line(text: str, target: str = "") -> Markup:
    """The start of a text of the record ``target``, with its code spans, emphasis and links but no blocks."""
    start = text[:_LONGEST_LINE] + ("…" if len(text) > _LONGEST_LINE else "")
    if not (_MARKUP.search(start) or _IN_TEXT.search(start)):
        return escape(start.replace("\0", "\ufffd"))
    return Markup(_parser.renderInline(start, {"path": target}))
