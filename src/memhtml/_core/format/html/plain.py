"""Reads an article of paragraphs and code, exactly as `markup` writes them, without building a tree.

Most articles are of that kind. The patterns match no character that an HTML parser would change or act on, apart from
the three references that `markup` writes, so a tree gives the same text.
"""

import re
from typing import NamedTuple

from memhtml._core.format.html.checks import LANGUAGE
from memhtml._core.format.html.dom import Text

_CHARACTERS = r"[^<&\r\0]*+(?:&(?:amp|lt|gt);[^<&\r\0]*+)*+"
_CODE = r'\n<figure><pre><code(?: data-lang="{}")?>{}</code></pre></figure>'
_ARTICLE = re.compile(
    rf"<article>\n<p><mark>(?![\s<])({_CHARACTERS})</mark>({_CHARACTERS})</p>"
    rf"((?:\n<p>(?![\s<]){_CHARACTERS}</p>|{_CODE.format(LANGUAGE, _CHARACTERS)})*+)\n</article>\n</body>\n</html>\n"
)
_BLOCK = re.compile(r"\n<p>([^<]*+)</p>|" + _CODE.format('([^"]*+)', "([^<]*+)"))


class Plain(NamedTuple):
    """An article's claim, and its blocks in order. A block of code has a language, which may be empty."""

    claim: str
    blocks: list[tuple[str | None, str]]

    def text(self) -> Text:
        """What `read_text` gives for the article."""
        pieces: list[str] = []
        verbatim = []
        for language, block in self.blocks:
            if language is not None and block:
                verbatim.append(len(pieces))
            pieces += block, " "
        return Text(pieces, verbatim)


def plain_article(html: str, start: int) -> Plain | None:
    """The article that runs from ``start`` to the end of the file, or ``None`` if it needs a tree."""
    found = _ARTICLE.fullmatch(html, start)
    if found is None:
        return None
    claim, lead, rest = found.groups()
    blocks: list[tuple[str | None, str]] = [(None, claim + lead)]
    for paragraph, language, code in _BLOCK.findall(rest):
        blocks.append((None, paragraph) if paragraph else (language, code))
    if "&" in found[0]:
        return Plain(_unescaped(claim), [(language, _unescaped(block)) for language, block in blocks])
    return Plain(claim, blocks)


def _unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
