"""How a plan gives records their citations. Only one that has some to take imports the code that reads a project."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from memhtml._core.format.citations import has_citations, place_in, quoted_words
from memhtml._core.format.fields import BY_NAME
from memhtml._core.git.project.files import project_root
from memhtml._values import cached_property
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory
from memhtml.record import Draft, Record

if TYPE_CHECKING:
    from memhtml._citations.citing import Citer
    from memhtml._citations.evidence import Evidence
    from memhtml.store._changing.overlay import Item

_CITES, _EVIDENCE = BY_NAME["cites"].key, BY_NAME["evidence"].key


class Citing:
    """The citations of one plan, which lead into the project around ``folder``. With no folder they are refused."""

    def __init__(self, root: Path, folder: Path | None) -> None:
        self._root, self._folder = root, folder

    @cached_property
    def _citer(self) -> Citer:
        from memhtml._citations.citing import Citer

        return Citer(self._root, self._folder)

    @cached_property
    def _watched_roots(self) -> tuple[Path, ...]:
        """Where a path in backticks may start. Only a repository is watched, and never the store itself."""
        top = project_root(self._folder) if self._folder else None
        is_watched = top and os.path.exists(top / ".git") and top != Path(os.path.realpath(self._root))
        return (top, self._folder) if top and self._folder and is_watched else ()

    def evidence_for(self, fx: Raise[InvalidMemory], draft: Draft) -> list[Evidence]:
        """The evidence for a draft's citations, and for the paths that it has in backticks."""
        cited = self._citer.cite(fx, draft.cites) if draft.cites else []
        words = [word for word in quoted_words(draft) if self._may_be_path(place_in(word).path)]
        return cited + self._citer.watch(words, cited) if words else cited

    def rewatch(self, item: Item, was: Record) -> None:
        """After an edit, watch the paths that came into backticks, and no longer those that left. The rest stays."""
        before, after = (
            set(quoted_words(Draft(title="", body=record.text))) for record in (was, item.record)
        )
        if before == after:
            return
        from memhtml._citations.evidence import evidence_of

        held = [line for lines in evidence_of(was).values() for line in lines]
        left = {place_in(word).path.strip("./") for word in before} - {
            place_in(word).path.strip("./") for word in after
        }
        kept = [line for line in held if not (line.is_watched and line.cite.strip("./") in left)]
        words = [word for word in sorted(after - before) if self._may_be_path(place_in(word).path)]
        added = self._citer.watch(words, kept) if words else []
        for line in held:
            if line not in kept:
                item.labels.pop((_EVIDENCE, str(line)), None)
        item.labels |= {(_EVIDENCE, str(line)): None for line in added}

    def _may_be_path(self, word: str) -> bool:
        return any(os.path.lexists(os.path.join(folder, word)) for folder in self._watched_roots)

    def with_inherited(self, own: Sequence[Evidence], old: Record, *, watched: bool) -> list[Evidence]:
        """The evidence of a draft that corrects or restates ``old``, which is thereby said of the code as it is now.

        The old citations are taken again, but the draft's own replace those that no longer hold.
        """
        if not has_citations(old):
            return list(own)
        judged = [one for one in self._citer.judge(old) if watched or not one.evidence.is_watched]
        has_own = any(not line.is_watched for line in own)
        return [*self._citer.renew(judged, drop=("changed", "gone") if has_own else ()).evidence, *own]

    def confirm(
        self, fx: Raise[InvalidMemory], item: Item, record: Record, cites: Sequence[str] | None
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Take new evidence for the record's citations, or for ``cites`` in their place. Gives those kept and lost."""
        judged = self._citer.judge(record)
        if cites is None and not judged:
            fx.fail(
                InvalidMemory(path=item.path, reasons=("it has no citations; give it some to confirm it",))
            )
        given = self._citer.cite(fx, cites or ())
        old = [one for one in judged if cites is None or one.evidence.is_watched]
        evidence, dropped = self._citer.renew(old, drop=("gone",))
        unchecked = [one for one in old if one.finding.state == "unknown" and one.evidence in evidence]
        if cites is None and len(unchecked) == len(judged):
            fx.fail(InvalidMemory(path=item.path, reasons=tuple(str(one.as_result()) for one in unchecked)))
        kept = set_citations(item, [*given, *evidence])
        replaced = () if cites is None else (cite for cite in record.cites if cite not in kept)
        return kept, (*replaced, *dropped)


def set_citations(item: Item, evidence: Iterable[Evidence]) -> tuple[str, ...]:
    """Give a record this evidence in place of its own, and return what it then cites."""
    had = {label for label in item.labels if label[0] in (_CITES, _EVIDENCE)}
    by_cite: dict[str, Evidence] = {}
    for line in evidence:
        by_cite[line.cite] = line.or_earlier(by_cite.get(line.cite))
    cites = tuple(cite for cite, line in by_cite.items() if not line.is_watched)
    new = [(_CITES, cite) for cite in cites]
    new += [(_EVIDENCE, str(line)) for line in by_cite.values() if line.fingerprint]
    if set(new) != had:
        item.labels = dict.fromkeys([label for label in item.labels if label not in had] + new)
    return cites
