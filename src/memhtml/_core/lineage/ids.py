"""The ids of records: how one is made, and how the record that has one is found."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Final, Protocol

from memhtml._core.format.html.limits import MAX_RECORD_BYTES
from memhtml._core.format.identity import derived_id, text_key
from memhtml._core.format.markup import data_attribute
from memhtml._core.format.model import Record
from memhtml._core.format.paths import workspace_of
from memhtml._core.head.view import HeadView, by_key, by_prefix
from memhtml.effect import Raise
from memhtml.failures import PathNotFound

ID: Final = "memhtml-id"
REPLACES: Final = "memhtml-replaces"
FORMER_ID: Final = "memhtml-former-ids"
ID_KEYS: Final = (ID, REPLACES, FORMER_ID)
"""The keys, in the table of fields, of a record's `id`, `replaces` and `former_ids`."""

PREFIX: Final = "id:"


class Identified(Protocol):
    """What is known of one file of a record. A `Record` that has its path is one."""

    @property
    def path(self) -> str: ...
    @property
    def id(self) -> str | None: ...
    @property
    def former_ids(self) -> tuple[str, ...]: ...
    @property
    def created_at(self) -> str: ...
    @property
    def content_hash(self) -> str: ...


def new_ids(microsecond: int | None = None, seed: bytes | None = None) -> Iterator[str]:
    """Ids for new records. They are random, but a plan that is made again from one ``seed`` gets the same.

    A record's time has whole seconds. So its id starts with the ``microsecond``, and orders those of one second.
    """
    seed = seed or os.urandom(16)
    for number in count():
        digest = _digest(seed, number)
        yield digest if microsecond is None else f"{min(microsecond + number, 0xFFFFF):05x}{digest[5:]}"


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def id_of(record: Identified) -> str:
    """The record's id or, if it has none, the one that every clone would give it."""
    return record.id or derived_id(workspace_of(record.path), record.created_at, record.content_hash)


def ids_of(record: Identified) -> set[str]:
    """Every id that means this record: `id_of`, and those of the duplicates that a sync folded into it."""
    return {id_of(record), *record.former_ids}


def gained_id(view: HeadView, record: Record) -> str:
    """The id with which to store a changed record of ``view``. That is `id_of`, unless another has a right to it."""
    if record.id:
        return record.id
    paths = by_key(view, "text", workspace_of(record.path), text_key(record))
    others = filter(None, (view.get(path) for path in paths if path != record.path))
    usual = id_of(record)
    if not relatives(view, usual) and all(id_of(other) != usual for other in others):
        return usual
    salted = (_digest(usual, record.path, attempt) for attempt in count())
    return next(candidate for candidate in salted if not relatives(view, candidate))


def has_room_for_id(record: Record) -> bool:
    """Whether an id would leave the record within the size limit. One that is fuller can still be moved."""
    return len(record.html.encode()) + len(data_attribute(ID, id_of(record))) <= MAX_RECORD_BYTES


def is_unnoted_correction(heir: Record, archived: Record) -> bool:
    """Whether ``heir``, which supersedes ``archived``, was written to replace it, and does not name its id."""
    was_born_then = heir.created_at == archived.archived_at
    return was_born_then and bool(archived.superseded_by) and not heir.replaces


def stem_of(record_id: str) -> str:
    """The part of an id that a file shares with the copies that were parted from it."""
    return record_id.partition("-")[0]


def parted_id(view: HeadView, copy: Record) -> str:
    """An id of its own for a file that shares another's. It keeps the stem, so that its past can still be told."""
    shared = id_of(copy)
    candidates = (f"{stem_of(shared)}-{_digest(shared, copy.path, attempt)[:6]}" for attempt in count())
    return next(candidate for candidate in candidates if not holders(view, candidate))


def former_ids(kept: str, known: Iterable[str]) -> list[str]:
    """Those of the ids that a record's versions had which must still lead to it, now that its id is ``kept``."""
    return sorted({former for former in known if stem_of(former) != stem_of(kept)})


def relatives(view: HeadView, record_id: str) -> list[Record]:
    """The records that have or once had this id, and the copies that were parted from them."""
    return list(filter(None, map(view.get, by_prefix(view, "id", stem_of(record_id)))))


def holders(view: HeadView, record_id: str) -> list[Record]:
    """The records that an id names. There are several only if a file was copied by hand."""
    found = relatives(view, record_id)
    own = [record for record in found if record.id == record_id]
    return own or [record for record in found if record_id in record.former_ids]


def id_in(target: str) -> str | None:
    """The id in a target of the form ``id:ID``, or ``None`` for a path."""
    text = target.strip().lower()
    return text.removeprefix(PREFIX).strip() if text.startswith(PREFIX) and "/" not in text else None


def target_of(path: str, record_id: str | None) -> str:
    """The most lasting way to name a record: by its id if it has one, and otherwise by its path."""
    return PREFIX + record_id if record_id else path


def record_named(view: HeadView, target: str) -> Record | None:
    """The record at a path, or the only one that ``id:ID`` names."""
    if record_id := id_in(target):
        found = holders(view, record_id)
        return found[0] if len(found) == 1 else None
    return view.get(target)


def path_of(fx: Raise[PathNotFound], view: HeadView, target: str) -> str:
    """The path of the record that ``id:ID`` names. A path, or an id that no record has, is given back as it is.

    Fails if several files share the id.
    """
    record_id = id_in(target)
    paths = tuple(record.path for record in holders(view, record_id)) if record_id else ()
    if len(paths) > 1:
        fx.fail(PathNotFound(path=target, shared_by=paths))
    return paths[0] if paths else target
