"""The content hash: a record's identity, whatever its head, its attributes and its layout."""

import hashlib

from memhtml.record._dom import parse_article_content, parse_document, read_text
from memhtml.record._limits import cost_problem
from memhtml.record._text import BOM


def content_hash(html: str) -> str:
    """``sha256:`` and the digest of the first ``<article>``'s text, or of all the text if there is none.

    Markup too deep to parse in good time is in no record, and is hashed as it stands.
    """
    html = html.removeprefix(BOM)
    if cost_problem(html):
        return digest(html)
    article = parse_document(html).css_first("article") or parse_article_content(html)
    return digest(read_text(article).canonical())


def digest(canonical_text: str) -> str:
    return "sha256:" + hashlib.sha256(canonical_text.encode(errors="surrogatepass")).hexdigest()
