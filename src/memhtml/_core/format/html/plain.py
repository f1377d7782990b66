"""Reads an article of paragraphs and code, exactly as `markup` writes them, without building a tree.

Most articles are of that kind. The patterns match no character that an HTML parser would change or act on, apart from
the few references that `markup` writes, so a tree gives the same text.
"""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from memhtml._core.format.html.checks import LANGUAGE
from memhtml._core.format.html.dom import Text

# A class of one character is matched several times as quickly, so what else the text must lack is sought apart.
_CHARACTERS = r"[^<]*+"
_OTHER_REFERENCE = re.compile("&(?!amp;|lt;|gt;)")
_CODE = r'\n<figure><pre><code(?: data-lang="{}")?>{}</code></pre></figure>'
_VALUE = r'[^"&\r\n\0]*+(?:&(?:amp|quot|nbsp|#10);[^"&\r\n\0]*+)*+'
_DATA = rf'(?: data-(?!lang=)[a-z0-9-]++="{_VALUE}"){{0,64}}+'
_ATTRIBUTE = re.compile(r' ([^=]++)="([^"]*+)"')
_ARTICLE = re.compile(
    rf"<article({_DATA})>\n<p><mark>(?![\s<])({_CHARACTERS})</mark>({_CHARACTERS})</p>"
    rf"((?:\n<p>(?![\s<]){_CHARACTERS}</p>|{_CODE.format(LANGUAGE, _CHARACTERS)})*+)\n</article>\n</body>\n</html>\n"
)
_BLOCK = re.compile(r"\n<p>([^<]*+)</p>|" + _CODE.format('([^"]*+)', "([^<]*+)"))


class Plain(NamedTuple):
    """An article's claim, and its blocks in order. A block of code has a language, which may be empty.

    ``data`` is the source text of the article's attributes.
    """

    claim: str
    blocks: Sequence[tuple[str | None, str]]
    data: str

    def attributes(self) -> dict[str, str]:
        """The article's attributes, decoded. As in a browser, the first of two with one name counts."""
        return _decoded(self.data)

    def text(self) -> Text:
        """What `read_text` gives for the article."""
        pieces: list[str] = []
        verbatim = []
        for language, block in self.blocks:
            if language is not None and block:
                verbatim.append(len(pieces))
            pieces += block, " "
        return Text(pieces, verbatim)


# A record's text is mostly asked for just after it was parsed.
@functools.lru_cache(1)
def plain_article(html: str, start: int) -> Plain | None:
    """The article that runs from ``start`` to the end of the file, or ``None`` if it needs a tree."""
    found = _ARTICLE.fullmatch(html, start)
    if found is None or html.find("\r", start) >= 0 or html.find("\0", start) >= 0:
        return None
    data, claim, lead, rest = found.groups()
    blocks: list[tuple[str | None, str]] = [(None, claim + lead)]
    for paragraph, language, code in _BLOCK.findall(rest):
        blocks.append((None, paragraph) if paragraph else (language, code))
    if html.find("&", found.end(1)) >= 0:
        if _OTHER_REFERENCE.search(html, found.end(1)):
            return None
        return Plain(_unescaped(claim), [(language, _unescaped(block)) for language, block in blocks], data)
    return Plain(claim, blocks, data)


def plain_attributes(html: str, start: int) -> dict[str, str] | None:
    """The attributes of the article at ``start``, whatever it holds, or ``None`` if they need a tree."""
    found = re.compile(f"<article({_DATA})>").match(html, start)
    return _decoded(found[1]) if found else None


def _decoded(data: str) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for name, value in _ATTRIBUTE.findall(data):
        attributes.setdefault(name, _unescaped_value(value) if "&" in value else value)
    return attributes


def _unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _unescaped_value(value: str) -> str:
    return value.replace("&quot;", '"').replace("&nbsp;", "\xa0").replace("&#10;", "\n").replace("&amp;", "&")
