"""The result of a sync."""

from typing import Literal, final

import attrs


@final
@attrs.frozen(kw_only=True)
class Resolution:
    """What a merge decided about the file that is now at ``path``.

    ``merged``: both sides edited it. ``renamed``: another record took its path, ``other``. ``deduped``: it also
    stands for the same fact that was at ``other``. ``repointed``: its edges followed their targets.
    ``contradicts``: it got that edge to ``other``.
    """

    kind: Literal["merged", "renamed", "deduped", "repointed", "contradicts"]
    path: str
    other: str | None = None


@final
@attrs.frozen(kw_only=True)
class Synced:
    """The store and ``branch`` of ``remote`` both hold ``head_sha``. ``pulled`` and ``pushed`` count commits."""

    remote: str
    branch: str
    head_sha: str
    pulled: int
    pushed: int
    resolutions: tuple[Resolution, ...] = ()
