"""What a store adds to an article without changing its text: facets, and the note of its origin."""

import re
from collections.abc import Sequence

import attrs
from returns.result import Failure, Result, Success

from memhtml._core.format.editors import set_data, set_meta
from memhtml._core.format.html.dom import content_hash
from memhtml._core.format.html.markdown import OMITTED
from memhtml._core.format.html.tokens import tokens
from memhtml._core.format.identity import ID_GAINED, QUALIFIER, may_be_from_1_0
from memhtml._core.format.markup import escape_text
from memhtml._core.format.model import Facet, Record
from memhtml._core.format.parser import invalid, read_fields
from memhtml._core.format.paths import workspace_of
from memhtml.failures import InvalidMemory


def with_origin(record: Record, was: Record) -> Record:
    """The edited record, noting if `may_be_from_1_0` held for it, which its id can no longer tell."""
    if not (workspace := workspace_of(was.path)) or not may_be_from_1_0(was, workspace):
        return record
    return attrs.evolve(record, html=set_data(record.html, {ID_GAINED: "true"}))


def qualified(record: Record, workspace: str | None) -> Result[Record, InvalidMemory]:
    """The record with its ``workspace`` facet set to ``workspace``, or removed if that is ``None``.

    The facet changes the content hash, and not `text` or `text_key`. ``""`` is a value too, for a copy that is in no
    workspace. A stated hash that was true stays true. Fails if the record would pass the size limit.
    """
    html = re.sub(QUALIFIER, "", record.html)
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
