"""The results of `Store.check` and `Store.confirm`."""

from typing import final

import attrs

from memhtml._core.format.staleness import RecordCheck


@final
@attrs.frozen(kw_only=True)
class Checked:
    """The ``records`` that were asked for, in the order of their paths, out of the number that were ``checked``."""

    records: tuple[RecordCheck, ...]
    checked: int


@final
@attrs.frozen(kw_only=True)
class Confirmed:
    """A record's ``cites`` after `Store.confirm`, and those that were ``dropped``. With no change, no commit."""

    path: str
    id: str | None
    cites: tuple[str, ...]
    dropped: tuple[str, ...]
    commit_sha: str | None
