"""What makes two records the same fact besides the content hash, and the facets that a store adds to an article."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence

import attrs
from returns.result import Failure, Result, Success

from memhtml._core.format.claims.prose import lay_out
from memhtml._core.format.editors import set_data, set_meta
from memhtml._core.format.html.dom import content_hash, digest, parse_document
from memhtml._core.format.html.markdown import OMITTED, article_text
from memhtml._core.format.html.plain import plain_article
from memhtml._core.format.html.tokens import tokens
from memhtml._core.format.legacy import legacy_article
from memhtml._core.format.markup import escape_text
from memhtml._core.format.model import Draft, Facet, Record
from memhtml._core.format.parser import article_attributes, invalid, read_fields
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.text import BOM, is_blank
from memhtml.failures import InvalidMemory

ID_GAINED = "memhtml-id-gained"
_QUALIFIER = rf"<dl {OMITTED}>\s*<dt>workspace</dt>\s*<dd>([^<]*)</dd>\s*</dl>(?:\r?\n)?"
# The authors that release 1.1 gave by itself: its own front ends, and the agents that it set up.
_CLIENTS = frozenset(("cli", "web", "mcp", "claude-code", "codex-mcp-client", "gemini-cli-mcp-client"))


def text_key(record: Record) -> str:
    """A digest of the record's `text` in NFC. Records with the same key say the same thing."""
    return digest_of_text(record.text, record.key)


def digest_of_text(text: str, key: str | None) -> str:
    """The `text_key` of a text. A value under a key is exact, and says the same as no value under another key."""
    return digest(f"{key}\0{text}" if key else unicodedata.normalize("NFC", text))


def derived_id(workspace: str | None, created_at: str, content_hash: str) -> str:
    """The id that every clone gives a record which was written without one."""
    parts = "\0".join((workspace or "", created_at, content_hash))
    return hashlib.sha256(parts.encode(errors="replace")).hexdigest()[:16]


def may_be_from_1_0(record: Record, workspace: str | None) -> bool:
    """Whether release 1.0 can have filed the record, or the one that it corrects, in the folder ``workspace``.

    1.0 gave no id, though the record may have gained one since. It had no import, and named no client as the author.
    """
    is_own_id = record.id and record.id != derived_id(workspace, record.created_at, record.content_hash)
    if is_own_id and not (ID_GAINED in record.html and ID_GAINED in article_data(record)):
        return False
    is_later = record.author in _CLIENTS or (
        "data-import-digest" in record.html and "import-digest" in article_data(record)
    )
    return not is_later or any(edge.rel == "supersedes" for edge in record.links)


def with_origin(record: Record, was: Record) -> Record:
    """The edited record, noting if `may_be_from_1_0` held for it, which its id can no longer tell."""
    if not (workspace := workspace_of(was.path)) or not may_be_from_1_0(was, workspace):
        return record
    return attrs.evolve(record, html=set_data(record.html, {ID_GAINED: "true"}))


def legacy_hash(draft: Draft) -> str | None:
    """The hash that release 1.0 gave this valid draft, or ``None`` for markup, whose hash has not changed.

    That hash ignores indentation, so confirm a record that has it with `is_legacy_copy`.
    """
    if not is_blank(draft.article_html or ""):
        return None
    article = legacy_article(draft.body, draft.claim)
    if plain := plain_article(f"<article>\n{article}\n</article>\n</body>\n</html>\n", 0):
        return digest(plain.text().canonical())
    return content_hash(f"<article>{article}</article>")


def keeps_legacy_hash(record: Record, draft: Draft) -> bool:
    """Whether the record of this draft surely has its `legacy_hash`: it is paragraphs of ASCII, with no code."""
    is_prose = not any(sign in record.html for sign in ("<pre", OMITTED, "```"))
    return is_prose and bool(re.fullmatch("[ -~\n]*+", draft.body + (draft.claim or "")))


def is_legacy_copy(record: Record, draft: Draft) -> bool:
    """Whether ``record``, found by `legacy_hash`, is what 1.0 made of this draft and not of another indentation."""
    written = article_text(f"<article>\n{legacy_article(draft.body, draft.claim)}\n</article>")
    if written != record.text:
        return False
    # 1.0 dropped the indentation of a paragraph's first line. With none left, the record may be the flush text.
    typed = lay_out(draft.title, draft.body, draft.claim).text
    return _is_indented(written) or not _is_indented(typed)


def _is_indented(text: str) -> bool:
    return bool(re.search(r"\n[ \t]++\S", text))


def qualifier_of(record: Record) -> str | None:
    """The workspace that `qualified` put in the record's article, if any."""
    found = re.search(_QUALIFIER, record.html) if OMITTED in record.html else None
    return parse_document(found[0]).text().strip().removeprefix("workspace").strip() if found else None


def qualified(record: Record, workspace: str | None) -> Result[Record, InvalidMemory]:
    """The record with its ``workspace`` facet set to ``workspace``, or removed if that is ``None``.

    The facet changes the content hash, and not `text` or `text_key`. ``""`` is a value too, for a copy that is in no
    workspace. A stated hash that was true stays true. Fails if the record would pass the size limit.
    """
    html = re.sub(_QUALIFIER, "", record.html)
    if workspace is None:
        return _first_with_same_text(record, [html])
    facet = f"<dl {OMITTED}>{_definition(Facet('workspace', workspace))}</dl>\n"
    return _first_with_same_text(record, _with_block(html, facet))


def with_facets(record: Record, facets: Sequence[Facet]) -> Result[Record, InvalidMemory]:
    """The record with these facets added. As with `qualified`, they are no part of its `text`."""
    if not facets:
        return Success(record)
    block = f"<section {OMITTED}><dl>{''.join(map(_definition, facets))}</dl></section>\n"
    return _first_with_same_text(record, _with_block(record.html, block))


def _definition(facet: Facet) -> str:
    return f"<dt>{escape_text(facet.name)}</dt><dd>{escape_text(facet.value)}</dd>"


def _with_block(html: str, block: str) -> list[str]:
    """The file with ``block`` at the end of its article, and with it at the start."""
    tags = [token for token in tokens(html) if token.name == "article"]
    # The end of the article is the better place, but an element left open there would take the block in.
    places = [tag.start for tag in tags if tag.kind == "end"][:1] + [tag.end for tag in tags[:1]]
    return [html[:place] + block + html[place:] for place in places]


def _first_with_same_text(record: Record, candidates: Sequence[str]) -> Result[Record, InvalidMemory]:
    failure = invalid("its article has no place for a facet")
    for candidate in candidates:
        if record.stated_hash == record.content_hash:
            candidate = set_meta(candidate, "memhtml-content-hash", content_hash(candidate))
        fields = read_fields(candidate)
        if isinstance(fields, InvalidMemory):
            failure = fields
        elif (changed := Record(**fields)).text == record.text:
            return Success(record if candidate == record.html else attrs.evolve(changed, path=record.path))
    return Failure(failure)


def article_data(record: Record) -> dict[str, str]:
    """The ``data-`` attributes of the record's ``<article>``, named as in `Draft.article_data`."""
    attributes = article_attributes(record.html.removeprefix(BOM))
    return {name[5:]: value or "" for name, value in attributes.items() if name.startswith("data-")}
