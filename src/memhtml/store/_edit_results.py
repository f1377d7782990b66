"""The results of changes to records that exist. Their shared fields mean what they do in the results of writes."""

from typing import final

import attrs


@final
@attrs.frozen(kw_only=True)
class Corrected:
    """The new record is at ``path``, and the one whose id it ``replaces`` at ``archived_path``."""

    path: str
    id: str | None
    archived_path: str
    replaces: str | None
    content_hash: str
    commit_sha: str
    warnings: tuple[str, ...] = ()


@final
@attrs.frozen(kw_only=True)
class Linked:
    """The edge that `Store.link` added or `Store.unlink` removed."""

    src_path: str
    rel: str
    dst_path: str
    commit_sha: str | None


@final
@attrs.frozen(kw_only=True)
class Updated:
    """The record at ``path`` has the fields that `Store.update` was given."""

    path: str
    id: str | None
    commit_sha: str | None
    warnings: tuple[str, ...] = ()


@final
@attrs.frozen(kw_only=True)
class Moved:
    """The record that was at ``path`` is at ``to``, which for `Store.archive` lies under ``archive/``."""

    path: str
    to: str
    id: str | None
    commit_sha: str | None
    warnings: tuple[str, ...] = ()
