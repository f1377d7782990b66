"""Render a record's untrusted text as Markdown: with no raw HTML, no images, and no link that can run anything."""

import re
from urllib.parse import unquote, urlencode

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup

_LONGEST = 100_000
_LONGEST_LINE = 400
_FENCE_LANGUAGE = re.compile(r"^(`{3,})[\w+#.-]+$", re.MULTILINE)
_ELSEWHERE = re.compile("https?://|mailto:", re.IGNORECASE)
_RECORD = re.compile(r"/?((?:projects|areas|resources|archive)/[^?#]+\.html)")


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Any other link stays the text that it was."""
        return bool(_ELSEWHERE.match(url) or _RECORD.fullmatch(url))


def _fit_to_page(state: StateCore) -> None:
    for token in state.tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 1, 6)}"  # the record's title is the h1
        if alignment := token.attrs.pop("style", None):  # the page's policy allows no inline style
            token.attrs["class"] = str(alignment).removeprefix("text-align:")
        if token.children:
            token.children = [part for child in token.children for part in _without_image(child)]
            for link in (child for child in token.children if child.type == "link_open"):
                _aim(link)


def _without_image(token: Token) -> list[Token]:
    """An image becomes a link, which fetches nothing until it is followed."""
    if token.type != "image":
        return [token]
    return [
        Token("link_open", "a", 1, attrs={"href": token.attrs["src"]}),
        Token("text", "", 0, content=f"Image: {token.content or token.attrs['src']}"),
        Token("link_close", "a", -1),
    ]


def _aim(link: Token) -> None:
    if record := _RECORD.fullmatch(str(link.attrs["href"])):
        link.attrs["href"] = f"./record?{urlencode({'path': unquote(record[1])})}"
    else:
        link.attrs["rel"] = "noreferrer"


_parser = _Markdown("commonmark", {"html": False}).enable(["table", "strikethrough"])
_parser.core.ruler.push("fit_to_page", _fit_to_page)


def markdown(text: str) -> Markup:
    """A text of more than 100,000 characters is shown as it stands, since parsing it could take seconds."""
    if len(text) > _LONGEST:
        return Markup('<pre class="plain">{}</pre>').format(text)
    return Markup(_parser.render(text))


def markdown_line(text: str) -> Markup:
    """The start of a text, with its code spans, emphasis and links but no blocks."""
    start = _FENCE_LANGUAGE.sub(r"\1", text[:_LONGEST_LINE])
    return Markup(_parser.renderInline(start + ("…" if len(text) > _LONGEST_LINE else "")))
