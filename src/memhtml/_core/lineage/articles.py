"""Tell which record of the merge base each record of one side is. A path alone never says, since paths are reused.

Moves, archiving and edits to the head keep a record's `Article`. Only an edit by hand changes it, so for a record
whose article is gone, the side's commits are read one by one to see what it became.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from memhtml._core.format.identity import text_key
from memhtml._core.format.model import Record
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import is_archived_path, is_usable_path, parse_slot, workspace_of
from memhtml._core.git.history.ancestry import changes_since
from memhtml._core.git.objects import Blob, Change, diff_trees, read_blobs
from memhtml._core.git.process import GitFx
from memhtml._core.head.rows import should_be_record
from memhtml._core.os.threads import stop_if_abandoned

File: TypeAlias = tuple[str, Blob]
Records: TypeAlias = Mapping[File, Record]

_BATCH = 2000
_ALIKE = 0.5  # the share that git, too, asks of a renamed file
_MOST_RIVALS = 200


class Article(NamedTuple):
    """A record's content hash and when it was created. A damaged file has its blob id and no date."""

    digest: str
    created_at: str


Edits: TypeAlias = dict[Article, set[Article]]
"""What each article was turned into."""


class _Copy(NamedTuple):
    """What tells apart the records that have one text."""

    workspace: str | None
    created_at: str
    digest: str


class Version(NamedTuple):
    """A record as one commit has it."""

    path: str
    blob: Blob
    record: Record

    @property
    def archived(self) -> bool:
        return is_archived_path(self.path)

    @property
    def article(self) -> Article:
        return Article(self.record.content_hash, self.record.created_at)

    @property
    def seniority(self) -> tuple[str, str, str]:
        """A sort key that puts the older record first. It ignores which side is ours, so every clone agrees."""
        return self.record.created_at, self.path, self.blob.sha


def record_files(changes: Iterable[Change]) -> set[File]:
    """The old and new files that should be records."""
    return {
        (path, blob)
        for path, *blobs in changes
        if should_be_record(path) and is_usable_path(path)
        for blob in blobs
        if blob and blob.mode.startswith("100")
    }


def parsed(fx: GitFx, root: Path, files: Iterable[File]) -> Iterator[tuple[File, Record]]:
    """Those of the files that are records, read a batch at a time."""
    wanted = sorted(files)
    for start in range(0, len(wanted), _BATCH):
        batch = wanted[start : start + _BATCH]
        for file, content in zip(batch, read_blobs(fx, root, [it.sha for _, it in batch]), strict=True):
            stop_if_abandoned()
            if isinstance(content, bytes) and (record := parse_record(content).value_or(None)):
                yield file, record


def versions(changes: Sequence[Change], records: Records) -> tuple[list[Version], dict[str, Version]]:
    """The records before the changes, and those after them by path."""

    def found(files: Iterable[tuple[str, Blob | None]]) -> list[Version]:
        return [Version(path, it, records[path, it]) for path, it in files if it and (path, it) in records]

    after = found((change.path, change.new) for change in changes)
    return found((change.path, change.old) for change in changes), {it.path: it for it in after}


def fates(
    before: Sequence[Version], after: dict[str, Version], history: Callable[[], Edits]
) -> dict[str, Version]:
    """Map the path of each old version to what it became. Removes those from ``after``, leaving new records."""
    found: dict[str, Version] = {}
    by_digest: dict[str, list[Version]] = {}
    for version in after.values():
        by_digest.setdefault(version.article.digest, []).append(version)

    def match(
        candidates: Callable[[Article], Iterable[Version]],
        fits: Callable[[Version, Version], bool] | None = None,
    ) -> None:
        pairs = [(old, new) for old in before if old.path not in found for new in candidates(old.article)]
        for old, new in sorted(pairs, key=lambda pair: _distance(*pair)):
            if old.path not in found and new.path in after and (not fits or fits(old, new)):
                found[old.path] = after.pop(new.path)

    def holding(article: Article) -> list[Version]:
        return [it for it in by_digest.get(article.digest, ()) if it.article == article]

    match(holding)
    if after and len(found) < len(before):
        edits = history()
        match(lambda article: [it for later in _descendants(article, edits) for it in holding(later)])
        match(lambda article: by_digest.get(article.digest, ()), _may_be_redated)
    return found


def _may_be_redated(old: Version, new: Version) -> bool:
    """Whether a record with the same text and another date may be the old one, and not another project's new fact."""
    return workspace_of(old.path) == workspace_of(new.path) or new.record.created_at < old.record.created_at


def _distance(old: Version, new: Version) -> tuple[bool, bool, str, str]:
    """Ranks the files that a record may have become. Its archived copy is nearer than one written anew."""
    slot = parse_slot(new.path)
    return not (slot and slot.original == old.path), new.path != old.path, old.path, new.path


def _descendants(article: Article, edits: Edits) -> set[Article]:
    found, waiting = {article}, [article]
    while waiting:
        waiting += (new := edits.get(waiting.pop(), set()) - found)
        found |= new
    return found


def new_hashes(fx: GitFx, root: Path, old: str, new: str) -> dict[str, str]:
    """The old content hash to the new, for each record of ``old`` whose text has another hash in ``new``.

    That happens when its ``workspace`` facet changes, and when it gives way to a duplicate with other markup.
    """

    def copies(changes: Iterable[Change]) -> Iterator[tuple[str, _Copy]]:
        for (path, _), record in parsed(fx, root, record_files(changes)):
            yield text_key(record), _Copy(workspace_of(path), record.created_at, record.content_hash)

    changes = diff_trees(fx, root, old, new)
    before = list(copies(change._replace(new=None) for change in changes))
    after: dict[str, list[_Copy]] = {key: [] for key, _ in before}
    for key, copy in copies(change._replace(old=None) for change in changes if before):
        after.get(key, []).append(copy)
    found = {}
    for key, was in before:
        ranked = [
            (
                it.workspace == was.workspace,
                it.created_at == was.created_at,
                it.digest == was.digest,
                it.digest,
            )
            for it in after[key]
            if it.workspace == was.workspace or it.created_at == was.created_at
        ]
        if ranked and (digest := max(ranked)[-1]) != was.digest:
            found[was.digest] = digest
    return found


def edits_since(fx: GitFx, root: Path, base: str, tip: str) -> Edits:
    """Every change to an article in the commits that ``tip`` has and ``base`` lacks."""
    edits: Edits = {}
    for diffs in changes_since(fx, root, base, tip):
        if any(change.old and should_be_record(change.path) for diff in diffs for change in diff):
            records = dict(parsed(fx, root, record_files(change for diff in diffs for change in diff)))
            for old, new in edits_of_commit(diffs, records):
                if old != new:
                    edits.setdefault(old, set()).add(new)
    return edits


def edits_of_commit(diffs: Sequence[Sequence[Change]], records: Records) -> Iterator[tuple[Article, Article]]:
    """The articles before and after one commit, given its diff from each parent."""
    rests = []
    for diff in diffs:
        before, after = versions(diff, records)
        kept = fates(before, after, dict)
        yield from ((it.article, kept[it.path].article) for it in before if it.path in kept)
        rests.append(([it for it in before if it.path not in kept], after))
    # What a merge took from one of its parents is not its own work.
    fresh = {path: it for path, it in rests[0][1].items() if all(path in after for _, after in rests)}
    for gone, _ in rests:
        yield from ((old.article, new.article) for old, new in _rewritten(gone, dict(fresh)))
    # A file that is damaged and later repaired is still the same record.
    for path, old, new in diffs[0] if len(diffs) == 1 else ():
        if old and new and not ((path, old) in records and (path, new) in records):
            first, second = (
                Version(path, it, records[path, it]).article if (path, it) in records else Article(it.sha, "")
                for it in (old, new)
            )
            yield first, second


def _rewritten(gone: Sequence[Version], fresh: dict[str, Version]) -> Iterator[tuple[Version, Version]]:
    """Pair the articles that one commit removed with those that it added, the most alike first."""
    born: dict[str, list[Version]] = {}
    for new in fresh.values():
        born.setdefault(new.record.created_at, []).append(new)
    pieces = {it.blob: _pieces(it.record) for it in (*gone, *fresh.values())}
    ranked, titles = [], {it.record.title for it in gone}
    for old in gone:
        peers = born.get(old.record.created_at, [])
        in_place = [fresh[old.path]] if old.path in fresh else []
        for new in (*in_place, *(peers if min(len(peers), len(gone)) <= _MOST_RIVALS else ())):
            a, b = pieces[old.blob], pieces[new.blob]
            share = 2 * len(a & b) / (len(a) + len(b))
            signs = (
                new.path == old.path,
                new.record.created_at == old.record.created_at,
                share >= _ALIKE,
                new.record.title == old.record.title and _name(new) == _name(old) and new.path != old.path,
            )
            # Records of one batch share their creation time, so one that took another's path has two signs too.
            is_anothers = (
                share < _ALIKE and new.record.title in titles and new.record.title != old.record.title
            )
            if sum(signs) >= 2 and not is_anothers:
                ranked.append((share < _ALIKE, -sum(signs[:2]) / 10 - share, old.path, new.path, old))
    paired = set()
    for *_, source, target, old in sorted(ranked, key=lambda it: it[:4]):
        if source not in paired and target in fresh:
            paired.add(source)
            yield old, fresh.pop(target)


def _name(version: Version) -> str:
    return version.path.rpartition("/")[2]


def _pieces(record: Record) -> set[str]:
    """Runs of three characters, which compare texts in any script."""
    text = f"  {record.text}  "
    return {text[at : at + 3] for at in range(len(text) - 2)}
