"""The check that somebody asked for: with diffs, and perhaps only of what a range of commits touched. It blocks."""

import difflib
from collections.abc import Sequence
from contextlib import suppress

from memhtml._citations.checking import Checker, Judged, result_of
from memhtml._citations.evidence import Evidence
from memhtml._citations.finding import is_in_version, match_in_version
from memhtml._citations.matching.source import lines_of
from memhtml._citations.results import Checked
from memhtml._citations.tree import MAX_TEXT_BYTES, Tree, Unreadable, text_in
from memhtml._core.format.model import Record
from memhtml._core.format.text import quoted
from memhtml.effect import Raise
from memhtml.failures import InvalidQuery

_LONGEST_DIFF = 4000


def report(
    fx: Raise[InvalidQuery], checker: Checker, records: Sequence[Record], since: str | None, everything: bool
) -> Checked:
    """The records that need attention, or ``everything`` that was checked."""
    tree, rows = checker.tree, list(zip(records, checker.judge(records), strict=True))
    if since is not None:
        touched = _Range(fx, tree, since)
        rows = [
            (record, list(filter(touched.includes, map(touched.settled, judged)))) for record, judged in rows
        ]
    rows = [(record, judged) for record, judged in rows if judged]
    shown = [row for row in rows if everything or any(one.finding.state != "holds" for one in row[1])]
    changed = [one for _, judged in shown for one in judged if one.finding.state == "changed"]
    diffs = _diffs(tree, changed) if tree else {}
    results = (
        result_of(record, (one.as_result(diffs.get(one)) for one in judged)) for record, judged in shown
    )
    return Checked(records=tuple(results), checked=len(rows))


class _Range:
    """What has changed since a commit and ``HEAD`` parted, up to the working tree, or between ``A..B``."""

    def __init__(self, fx: Raise[InvalidQuery], tree: Tree | None, since: str) -> None:
        start, dots, end = since.replace("...", "..").partition("..")
        names = (start, end or "HEAD")
        first, last = (tree.git.resolve(name) if tree and name.isprintable() else "" for name in names)
        if not (tree and first and last):
            name = end if first else start
            reason = (
                f"this clone of the project has no commit {quoted(name)}; in a shallow one, fetch it first"
            )
            fx.fail(InvalidQuery(reason=reason))
        self._tree, self._base = tree, tree.git.merge_base(first, last) or first
        paths = tree.git.changed(self._base, last) if dots else tree.changed_since(self._base)
        if paths is None:
            fx.fail(InvalidQuery(reason=f"git cannot tell what has changed since {quoted(since)}"))
        self._paths = set(paths)
        self._old: dict[tuple[str, str], bytes] | None = None

    def _has(self, path: str) -> bool:
        """Whether the range changed this file, a file in this folder, or the submodule that holds it."""
        parts = path.split("/")
        if any("/".join(parts[:end]) in self._paths for end in range(1, len(parts) + 1)):
            return True
        return not self._tree.has(path) and any(other.startswith(f"{path}/") for other in self._paths)

    def settled(self, one: Judged) -> Judged:
        """Code that the range began with has reached this branch, though a shallow clone's history may not show it."""
        evidence, finding, branch = one
        if not (
            finding.unmerged
            and is_in_version(self._before(evidence.place.path), evidence.place.path, evidence)
        ):
            return one
        finding = finding._replace(state="changed" if finding.path else "gone", reason="", unmerged=False)
        return Judged(evidence, finding, branch)

    def includes(self, one: Judged) -> bool:
        """Whether the range touched the citation. It did not, if the code had gone just as stale before it."""
        evidence, finding, _ = one
        is_near = self._has(evidence.place.path) or self._has(finding.path)
        if finding.state not in ("changed", "gone"):
            return is_near
        if not is_near:  # but it may have moved earlier, to a file from which the range removed it
            is_lost = finding.state == "gone"
            return is_lost and any(self._was_whole_in(path, evidence) for path in self._like(evidence))
        if not self._tree.git.is_ancestor(evidence.commit, self._base):
            return True
        path = finding.path if self._has(finding.path) else evidence.place.path
        data = self._before(path)
        if data is None or not evidence.place.first:
            return True
        if not (before := match_in_version(data, path, evidence)):
            return finding.state == "changed" or self._base.startswith(evidence.commit)
        source, match = before
        return match.same or source.lines[match.span.start : match.span.stop] != _lines_now(self._tree, one)

    def _like(self, evidence: Evidence) -> list[str]:
        ending = evidence.place.path.rpartition(".")[2]
        return [path for path in self._paths if path.endswith(ending)]

    def _was_whole_in(self, path: str, evidence: Evidence) -> bool:
        return bool(evidence.place.first) and is_in_version(self._before(path), path, evidence)

    def _before(self, path: str) -> bytes | None:
        if self._old is None:
            self._old = self._tree.git.read(((self._base, path) for path in self._paths), MAX_TEXT_BYTES)
        return self._old.get((self._base, path))


def _lines_now(tree: Tree, one: Judged) -> list[str]:
    with suppress(Unreadable):
        text = text_in(tree.read(one.finding.path, MAX_TEXT_BYTES) or b"")
        return lines_of(text or "")[max(one.finding.first - 1, 0) : one.finding.last]
    return []


def _diffs(tree: Tree, changed: Sequence[Judged]) -> dict[Judged, str]:
    """The diff of each citation whose commit has its file."""
    files = {one: (one.evidence.commit, one.evidence.place.path) for one in changed}
    old, diffs = tree.git.read(files.values(), MAX_TEXT_BYTES), {}
    for one, file in files.items():
        if before := _lines_then(old.get(file), one.evidence):
            lines = difflib.unified_diff(before, _lines_now(tree, one), lineterm="")
            # The first two lines would name the files, and a hunk's numbers would not be the file's.
            text = "\n".join("@@" if line.startswith("@@") else line for line in list(lines)[3:])
            diffs[one] = text if len(text) <= _LONGEST_DIFF else f"{text[:_LONGEST_DIFF]}…"
    return diffs


def _lines_then(data: bytes | None, evidence: Evidence) -> list[str]:
    """The cited lines in a version of their file. It lacks them if they were cited before they were committed."""
    path, first, last = evidence.place
    if data and first and last:
        # The lines alone are much quicker to compare than the whole file, and they are usually in their place.
        lines = lines_of(text_in(data) or "")[first - 1 : last]
        alone = match_in_version("\n".join(lines).encode(), path, evidence._replace(cite=path))
        if alone and alone[1].same:
            return lines
    found = match_in_version(data, path, evidence)
    return found[0].lines[found[1].span.start : found[1].span.stop] if found and found[1].same else []
