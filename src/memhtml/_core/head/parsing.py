"""Parse files into the rows of the head cache. A command that finds the cache up to date does not import it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from memhtml._core.format.claims.contradictions import subject_key
from memhtml._core.format.claims.deep import deep_claims
from memhtml._core.format.html.limits import too_large
from memhtml._core.format.identity import text_key
from memhtml._core.format.model import Record
from memhtml._core.format.parser import read_fields
from memhtml._core.format.paths import fold_path, is_archived_path, workspace_of
from memhtml._core.git.objects import Oversize
from memhtml._core.head.conditions import COLUMNS, columns_of, terms_of
from memhtml._core.head.rows import Rows, counted_under, storable, stored_fields, term_in
from memhtml.failures import InvalidMemory


def rows_of(
    files: Iterable[tuple[str, str, bytes | Oversize | None]],
    extra: Callable[[Sequence[Record]], object] | None = None,
) -> Rows:
    """Parse each `File`. It is pure, so another process can do it."""
    rows: list[tuple[object, ...]] = []
    records: list[tuple[int, str, str]] = []
    terms: list[tuple[str, str, int]] = []
    filtered: list[tuple[str, str, int, str]] = []
    counted: list[tuple[str, str]] = []
    parsed: list[Record] = []
    skipped = 0
    for row, (name, blob_sha, content) in enumerate(files, 1):
        path, record = storable(name), None if content is None else _read(name, blob_sha, content)
        common = (row, path, fold_path(path), blob_sha)
        if not isinstance(record, Record):
            rows.append((*common, None, None, record, *[None] * len(COLUMNS)))
            skipped += record is not None
            continue
        parsed.append(record)
        is_active = not is_archived_path(path)
        keys = (record.content_hash, record.frame_key) if is_active else (None, None)
        rows.append((*common, *keys, None, *columns_of(record, path)))
        records.append((row, stored_fields(record), record.html))
        terms += [("href", edge.href, row) for edge in record.links]
        terms += [("entity", entity, row) for entity in record.entities]
        terms += [("id", known, row) for known in (record.id, *record.former_ids) if known]
        if record.replaces:
            terms.append(("replaces", record.replaces, row))
        terms += [("rel", edge.rel, row) for edge in record.links if edge.rel == "contradicts"]
        filtered += [(kind, term, row, path) for kind, term in terms_of(record)]
        workspace = workspace_of(path)
        terms.append(("text", term_in(workspace, text_key(record)), row))
        if is_active:
            terms.append(("subject", term_in(workspace, subject_key(record.claim)), row))
            terms += [("deep subject", term_in(workspace, key), row) for key in deep_claims(record)]
            counted += counted_under(record, workspace)
    return Rows(rows, records, terms, filtered, Counter(counted), skipped, extra(parsed) if extra else None)


def _read(path: str, blob_sha: str, content: bytes | Oversize) -> Record | str:
    if isinstance(content, Oversize):
        return str(InvalidMemory(reasons=(too_large(content.size),)))
    if storable(path) != path:
        return "the file's name is not UTF-8"
    fields = read_fields(content)
    return (
        str(fields) if isinstance(fields, InvalidMemory) else Record(path=path, blob_sha=blob_sha, **fields)
    )
