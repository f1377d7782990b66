"""The results of writes. A ``commit_sha`` of ``None`` means that the store already was as asked.

``id`` is the record's id. Only a record that another tool or an earlier release wrote, and that was left unchanged,
has none. ``warnings`` name each place in the request that seems to hold a credential, which was stored all the same.
They also name an earlier write that git has taken back, as `DroppedWrite` describes.
"""

from typing import final

from memhtml._values import frozen
from memhtml.store._failures import DraftFailure


@final
@frozen(kw_only=True)
class Similar:
    """An active record that is close to a written one.

    ``replaced`` is set if the written text is that of a record which this one corrected, and is that record's path.
    From a `StoreGroup` it has ``store``, and ``path`` is the record's `Record.name`.
    """

    path: str
    claim: str
    replaced: str | None = None
    id: str | None = None
    store: str | None = None


@final
@frozen(kw_only=True)
class Written:
    """The fact is at ``path``. If ``deduped``, it was there already, and gained the draft's tags and entities.

    If it had expired, it is valid again, for the period that the draft gives.

    ``contradicts`` are the live records that it disagrees with, and ``supersedes`` those that it retired.
    """

    path: str
    id: str | None
    content_hash: str
    deduped: bool
    commit_sha: str | None
    contradicts: tuple[str, ...] = ()
    supersedes: tuple[str, ...] = ()
    similar: tuple[Similar, ...] = ()
    warnings: tuple[str, ...] = ()


@final
@frozen(kw_only=True)
class Applied:
    """One result for each draft, in order. Only ``continue_on_error`` leaves failures among them."""

    results: tuple[Written | DraftFailure, ...]
    commit_sha: str | None
