"""What has become of the code that a record cites."""

from typing import Literal, TypeAlias, final

import attrs

CitationState: TypeAlias = Literal["holds", "changed", "gone", "unknown"]
"""Whether cited code is as it was, was edited, was removed, or cannot be judged here."""

_WORST_FIRST: tuple[CitationState, ...] = ("gone", "changed", "unknown", "holds")


@final
@attrs.frozen(kw_only=True)
class CitationCheck:
    """One citation, compared with the working tree. ``now`` is its present place, as ``path:first-last``.

    ``commit`` and ``branch`` are where the project stood when it was cited. ``reason`` says why the state is
    ``unknown``, and ``unmerged`` that this is because the code has not reached this branch. A ``watched`` path was
    only named in backticks. Only `Store.check` gives a ``diff``, for changed code whose commit this clone has.
    """

    cite: str
    state: CitationState
    now: str | None = None
    reason: str | None = None
    unmerged: bool = False
    watched: bool = False
    commit: str | None = None
    branch: str | None = None
    diff: str | None = None

    def __str__(self) -> str:
        if self.state == "unknown":
            return f"{self.cite} {'is not here' if self.unmerged else 'was not checked'}: {self.reason}"
        if self.state == "changed":
            return f"{self.cite} changed" + (f", see {self.now}" if self.now else "")
        return f"{self.cite} is gone" if self.state == "gone" else f"{self.cite} holds at {self.now}"


@final
@attrs.frozen(kw_only=True)
class RecordCheck:
    """A record's citations. Its ``state`` is the worst of theirs: gone, then changed, then unknown.

    From a `StoreGroup` it has ``store``, and ``path`` is the record's `Record.name`.
    """

    path: str
    id: str | None
    title: str
    state: CitationState = attrs.field(init=False)
    cites: tuple[CitationCheck, ...]
    store: str | None = None

    def __attrs_post_init__(self) -> None:
        worst = min((cite.state for cite in self.cites), key=_WORST_FIRST.index, default="unknown")
        object.__setattr__(self, "state", worst)

    @property
    def stale(self) -> bool:
        """Whether some of its code has changed, is gone, or has not reached this branch."""
        return self.state in ("changed", "gone") or any(cite.unmerged for cite in self.cites)

    @property
    def remark(self) -> str:
        """One line on what does not hold, with the places to look at. It is empty if all holds."""
        troubles = [cite for cite in self.cites if cite.state != "holds"]
        troubles.sort(key=lambda cite: (_WORST_FIRST.index(cite.state), not cite.unmerged))
        more = f", and {len(troubles) - 2} more" if len(troubles) > 2 else ""
        return "; ".join(map(str, troubles[:2])) + more
