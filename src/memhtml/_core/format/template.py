"""Read the parts of a file that are still exactly as they were rendered, without building their tree.

Most files are, and the tree is most of the cost of a parse. The patterns admit no character that an HTML parser
would change or act on, so they give what it would.
"""

import re
from typing import NamedTuple

_TEXT = r"[^<&\r\0]*+"
_VALUE = r'[^"&\r\0]*+'
_META = re.compile(rf'<meta name="(memhtml-[a-z-]++)" content="({_VALUE})">\n')
_LINK = re.compile(rf'<link rel="(memhtml-[a-z-]++)" href="(/{_VALUE})">\n')
_HEAD = re.compile(
    rf'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<title>(?P<title>{_TEXT})</title>\n'
    rf"(?P<metas>(?:{_META.pattern})*+)(?P<links>(?:{_LINK.pattern})*+)"
)
_PROSE = re.compile(
    rf"</head>\n<body>\n<article>\n<p><mark>({_TEXT})</mark>({_TEXT})</p>((?:\n<p>{_TEXT}</p>)*+)"
    r"\n</article>\n</body>\n</html>\n"
)


class Prose(NamedTuple):
    """The texts of a file that holds only paragraphs, with their whitespace as written."""

    title: str
    claim: str
    article: str


class Lifted(NamedTuple):
    """The metas and links that lead the head, and what remains: markup for a parser, or plain prose."""

    metas: list[tuple[str, str]]
    links: list[tuple[str, str]]
    rest: str | Prose


def lift(html: str) -> Lifted:
    head = _HEAD.match(html)
    if head is None:
        return Lifted([], [], html)
    metas, links = _META.findall(head["metas"]), _LINK.findall(head["links"])
    if body := _PROSE.fullmatch(html, head.end()):
        claim, lead, paragraphs = body.groups()
        article = claim + lead + paragraphs.replace("<p>", "").replace("</p>", "")
        return Lifted(metas, links, Prose(head["title"], claim, article))
    return Lifted(metas, links, html[: head.start("metas")] + html[head.end() :])
