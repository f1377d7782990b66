"""What promoting an entry answers."""

from typing import Literal, final

import attrs


@final
@attrs.frozen(kw_only=True)
class Promotion:
    """The entry's memory is at ``path``, which is under ``archive/`` if it has since been retired.

    ``not_carried`` has a pair for each ref (``node: memory:<path>``) or reference (``reference: <name>``) that
    could not become a link: that text, and why.
    """

    name: str
    outcome: Literal["created", "updated", "unchanged"]
    path: str
    commit_sha: str | None
    not_carried: tuple[tuple[str, str], ...]
