"""The content hash: a record's identity, whatever its head, its attributes and its layout."""

import hashlib

from memhtml.record._dom import parse_article_content, parse_document, read_text
from memhtml.record._limits import cost_problem
from memhtml.record._text import BOM, utf16_key


def content_hash(html: str) -> str:
    """``sha256:`` and the digest of the first ``<article>``'s text, or of all the text if there is none.

    Markup too deep to parse in good time is in no record, and is hashed as it stands.
    """
    # A lone surrogate becomes U+FFFD.
    html = utf16_key(html.removeprefix(BOM)).decode("utf-16-be", "replace")
    if cost_problem(html):
        return digest(html)
    article = parse_document(html).css_first("article") or parse_article_content(html)
    return digest(read_text(article).canonical())


def digest(canonical_text: str) -> str:
    return "sha256:" + hashlib.sha256(canonical_text.encode()).hexdigest()
