"""Parse files into the rows of the head cache. A command that finds the cache up to date does not import it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from memhtml._core.format.claims.contradictions import subject_key
from memhtml._core.format.claims.deep import deep_claims
from memhtml._core.format.html.limits import too_large
from memhtml._core.format.identity import text_key
from memhtml._core.format.model import Record
from memhtml._core.format.parser import read_fields
from memhtml._core.format.paths import fold_path, workspace_of
from memhtml._core.format.text import storable
from memhtml._core.git.objects import Oversize
from memhtml._core.head.conditions import COLUMNS, Keys, keys_of
from memhtml._core.head.rows import Rows, counted_under, stored_fields, term_in
from memhtml.failures import InvalidMemory


def rows_of(
    files: Iterable[tuple[str, str, bytes | Oversize | None]],
    extra: Callable[[Sequence[Record], Sequence[Keys]], object] | None = None,
) -> Rows:
    """Parse each `File`. It is pure, so another process can do it."""
    # Each step is taken for all the records before the next, so that its code stays in the processor's caches.
    rows: list[tuple[object, ...]] = []
    parsed: dict[int, Record] = {}
    texts: dict[int, str] = {}
    keys: dict[int, Keys] = {}
    skipped = 0
    for row, (name, blob_sha, content) in enumerate(files, 1):
        path, record = storable(name), None if content is None else _read(name, blob_sha, content)
        common = (row, path, fold_path(path), blob_sha)
        if isinstance(record, Record):
            columns, _ = keys[row] = keys_of(record, path)
            identity = (None, None) if record.archived else (record.content_hash, record.frame_key)
            rows.append((*common, *identity, None, *columns))
            parsed[row], texts[row] = record, text_key(record)  # the article that was read last is remembered
        else:
            rows.append((*common, None, None, record, *[None] * len(COLUMNS)))
            skipped += record is not None
    every = [(row, record, workspace_of(record.path)) for row, record in parsed.items()]
    active = [(row, record, workspace) for row, record, workspace in every if not record.archived]
    terms = _stated_terms(parsed)
    terms += [("text", term_in(workspace, texts[row]), row) for row, _, workspace in every]
    terms += [
        ("subject", term_in(workspace, subject_key(record.claim)), row) for row, record, workspace in active
    ]
    terms += [
        ("deep subject", term_in(workspace, key), row)
        for row, record, workspace in active
        for key in deep_claims(record)
    ]
    return Rows(
        rows,
        [(row, stored_fields(record), record.html) for row, record, _ in every],
        terms,
        [(kind, term, row, record.path) for row, record, _ in every for kind, term in keys[row][1]],
        Counter(name for _, record, workspace in active for name in counted_under(record, workspace)),
        skipped,
        extra(list(parsed.values()), list(keys.values())) if extra else None,
    )


def _stated_terms(parsed: Mapping[int, Record]) -> list[tuple[str, str, int]]:
    """The terms for the edges, entities and ids of records, by their rows."""
    each = parsed.items()
    edges = [(row, edge) for row, record in each for edge in record.links]
    return [
        *[("href", edge.href, row) for row, edge in edges],
        *[("entity", entity, row) for row, record in each for entity in record.entities],
        *[("id", known, row) for row, record in each for known in (record.id, *record.former_ids) if known],
        *[("replaces", record.replaces, row) for row, record in each if record.replaces],
        *[("rel", edge.rel, row) for row, edge in edges if edge.rel == "contradicts"],
    ]


def _read(path: str, blob_sha: str, content: bytes | Oversize) -> Record | str:
    if isinstance(content, Oversize):
        return str(InvalidMemory(reasons=(too_large(content.size),)))
    if storable(path) != path:
        return "the file's name is not UTF-8"
    fields = read_fields(content)
    return (
        str(fields) if isinstance(fields, InvalidMemory) else Record(path=path, blob_sha=blob_sha, **fields)
    )
