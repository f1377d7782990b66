"""The title and the article of the memory that an entry becomes. Pure."""

import re

from memhtml._core.format.checks import block_tag_as_text
from memhtml._core.format.markup import escape_attribute, escape_text
from memhtml._core.format.renderer import prose_to_article
from memhtml._core.format.text import trim
from memhtml.journal._resolving import memory_path
from memhtml.journal.entry import EntryRef, JournalEntry


def title_of(entry: JournalEntry) -> str:
    """It names the type, so that a search hit does not pass a plan off as a fact."""
    return f"{entry.type.title()}: {entry.name.replace('-', ' ')}"


def article_of(entry: JournalEntry, project: str) -> str:
    """Everything but the entry's times and what becomes a link, so the same words give the same article."""
    facets = {"project": project, "entry": entry.name, "status": entry.status.strip()}
    terms = [f"<dt>{name}</dt><dd>{escape_text(value)}</dd>" for name, value in facets.items() if value]
    terms += [
        f"<dt>{ref.kind}</dt><dd>{_citation(ref)}</dd>"
        for ref in dict.fromkeys(entry.refs)
        if memory_path(ref) is None
    ]
    evidence = [_verbatim(entry.excerpt)] if entry.excerpt.strip() else []
    # HTML cannot carry a NUL, which an excerpt of a program's output may well hold.
    return "\n".join((_prose(entry), *evidence, "<dl>", *terms, "</dl>")).replace("\0", "\ufffd")


def _prose(entry: JournalEntry) -> str:
    heading, body = prose_to_article("", title_of(entry)), trim(entry.body)
    if not body:
        return heading
    prose = prose_to_article(body, title_of(entry) if body.startswith("```") else None)
    # A store refuses a paragraph that spells out a block tag, but takes the same text as code.
    return f"{heading}\n{_verbatim(body)}" if block_tag_as_text(f"<article>{prose}</article>") else prose


def _verbatim(text: str) -> str:
    return f"<figure><pre><code>{escape_text(text)}</code></pre></figure>"


def _citation(ref: EntryRef) -> str:
    shown = escape_text(ref.target)
    if ref.kind in ("command", "query"):
        shown = f"<code>{shown}</code>"
    elif re.fullmatch(r"https?://\S+", ref.target, re.IGNORECASE):
        shown = f'<a href="{escape_attribute(ref.target)}">{shown}</a>'
    return f"<cite>{shown}</cite>"
