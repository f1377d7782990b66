"""Repairs of the index and the working files after a power cut. Neither is synced, as commits hold all they do."""

import math
import os
import stat
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from memhtml._core.git.checkout import is_truncated, rebuilding_index, sync_files, tracked_paths
from memhtml._core.git.history.reflog import first_parent_commits, reflog
from memhtml._core.git.index import index_is_damaged
from memhtml._core.git.lease import is_idle
from memhtml._core.git.objects import (
    FILE_MODE,
    MAX_FILE_BYTES,
    Blob,
    Oversize,
    read_blobs,
    read_objects,
    resolve_commit,
)
from memhtml._core.git.process import GitFx
from memhtml._core.git.refs import REFLOG_MESSAGE, head_ref
from memhtml._core.landing.recovery.note import NOW, LastLanding, Note, read_note, sign_off, write_note
from memhtml._core.landing.recovery.races import landing_now
from memhtml._core.landing.recovery.site import Site
from memhtml.effect import events

_Span: TypeAlias = tuple[float, float]
"""The times between which a file that is now empty may have been emptied by the cut, and not by a person."""

_ANY_TIME = (-math.inf, math.inf)
_NO_TIME = (0.0, 0.0)
_UNSYNCED_SECONDS = 120  # well over the time for which a kernel keeps written data in memory alone
_SCAFFOLD = ("memhtml.config.json", ".gitignore", ".gitattributes")
_PAGE = 4096


def find_damaged_index(fx: GitFx, site: Site, note: Note) -> bool:
    return index_is_damaged(fx, site.root)


async def rebuild_index(site: Site, _: bool) -> None:
    """Rebuild the index from HEAD. What was staged stays in the working tree."""

    def rebuild(fx: GitFx) -> None:
        with rebuilding_index(fx, site.root) as tracked:
            # Before the index is replaced, since its damage may be the only sign of the cut.
            _begin_mending(site.root, _blank_files(site.root, tracked, _ANY_TIME))

    await site.run(rebuild)
    events.note("repair", f"rebuilt git's damaged index in {site.root}", level=events.WARNING, what="index")


def find_power_cut(fx: GitFx, site: Site, note: Note) -> Note | None:
    """The note, if it or the last landing's files show that the power may have been cut."""
    if note.was_damaged or note.mending:
        return note
    if not (last := note.landing):
        return None
    booted_at = time.time() - time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
    return note if last.since < booted_at or _blank_files(site.root, last.files, _unsynced(last)) else None


async def mend_after_power_cut(site: Site, note: Note) -> None:
    """Write blank files again. If someone has staged or committed them since the last landing, that takes a commit."""
    root, cut = site.root, _unsynced(note.landing) if note.landing else _ANY_TIME
    last = note.landing or await site.run(_landing_in_reflog, root)
    if blank := await site.run(lambda fx: _blank_files(root, tracked_paths(fx, root), cut, note.mending)):
        await site.lock_index()
        tip = await site.run(resolve_commit, root, "HEAD")
        if last and tip and (files := await site.run(_committed_blank, root, blank, last, tip)):
            summary = "restore files that were committed blank after a power cut"
            await site.commit(last.ref, [tip], files, summary, lambda sha: _rewrite(site, blank, cut, sha))
        else:
            await _rewrite(site, blank, cut, "HEAD")

    def finish(fx: GitFx) -> None:
        if note.landing:
            checked: LastLanding | None = note.landing._replace(since=NOW)
        else:
            checked = landing_now(fx, root, last.ref, None, last.new, ()) if last else None
        sync_files(root, read_note(root).mending)
        sign_off(root, lambda note: note._replace(landing=checked, mending=(), was_damaged=False))

    await site.run(finish)  # last, so that a kill only repeats the work


async def mend_zeroed_files(site: Site, paths: Sequence[str]) -> bool:
    """Write again those of these files that hold a page of zeros, which no edit leaves. False if none does."""
    if not (zeroed := await site.run(lambda _: _blank_files(site.root, paths, _NO_TIME))):
        return False
    await _rewrite(site, zeroed, _NO_TIME, "HEAD")
    await site.run(lambda _: sync_files(site.root, zeroed))
    await site.run(lambda _: sign_off(site.root, lambda note: note._replace(mending=())))
    return True


def _unsynced(last: LastLanding) -> _Span:
    written_at = last.stamp[1] / 1e9
    return written_at - _UNSYNCED_SECONDS, written_at


def _landing_in_reflog(fx: GitFx, root: Path) -> LastLanding | None:
    """What the reflog knows of the last landing, which is enough to find a reset that rewound the branch."""
    ref = head_ref(fx, root)
    landings = [sha for sha, action in reflog(fx, root, ref) if action == REFLOG_MESSAGE] if ref else []
    return LastLanding(ref, None, landings[0], (), ()) if ref and landings else None


def _begin_mending(root: Path, paths: Iterable[str]) -> None:
    note = read_note(root)
    if new := set(paths).difference(note.mending):
        write_note(root, note._replace(mending=(*note.mending, *sorted(new))))


async def _rewrite(site: Site, blank: Sequence[str], cut: _Span, commit: str) -> None:
    """Write blank files again from the index, or from ``commit`` if they were staged blank."""
    root = site.root

    def choose(fx: GitFx) -> tuple[Mapping[str, Blob], list[str]]:
        staged = _with_content(fx, root, ":0", blank)
        committed = _with_content(fx, root, commit, [path for path in blank if path not in staged])
        begun = set(read_note(root).mending)

        def needs(path: str, blob: Blob) -> bool:
            if not is_idle(file := root / path):
                return path in begun and not os.path.lexists(file)
            if _is_blank(file, cut):
                return True
            return path in begun and file.is_file() and is_truncated(fx, root, path, [blob])

        files = {path: blob for path, blob in (staged | committed).items() if needs(path, blob)}
        _begin_mending(root, files)
        return files, [path for path in files if path in committed]

    files, to_stage = await site.run(choose)
    if files:
        await site.fx(site.git.restore_files(root, files, stage=to_stage))
        text = f"restored {len(files)} empty or zeroed files in {root}"
        events.note("repair", text, level=events.WARNING, what="files")


def _committed_blank(
    fx: GitFx, root: Path, blank: Sequence[str], last: LastLanding, tip: str
) -> dict[str, Blob]:
    """What the ``blank`` files held before someone committed them blank, between the last landing and ``tip``.

    One that is only staged blank counts too. A ``git commit`` of it may be under way, and fails if the branch moves.
    """
    if head_ref(fx, root) != last.ref:
        return {}
    at_tip, staged = (_with_content(fx, root, rev, blank) for rev in (tip, ":0"))
    files = {path: blob for path, blob in at_tip.items() if path not in staged}
    if paths := set(blank) - set(at_tip):
        for commit in first_parent_commits(fx, root, last.new, tip):
            files |= _with_content(fx, root, f"{commit}^", sorted(paths - set(files)))
    return files


def _with_content(fx: GitFx, root: Path, rev: str, paths: Sequence[str]) -> dict[str, Blob]:
    """The files of a commit, or of a stage of the index, that are not blank there."""
    objects = read_objects(fx, root, [f"{rev}:{path}" for path in paths], content=False)
    shas = {path: found.sha for path, found in zip(paths, objects, strict=True) if found}
    contents = zip(shas.items(), read_blobs(fx, root, list(shas.values())), strict=True)
    return {
        path: Blob(FILE_MODE, sha)
        for (path, sha), content in contents
        if isinstance(content, Oversize) or (content and not _is_zeroed(content))
    }


def _blank_files(root: Path, paths: Iterable[str], cut: _Span, mending: Collection[str] = ()) -> list[str]:
    """The files of ours among ``paths`` that a power cut blanked, or that a killed repair was ``mending``."""
    ours = (
        path for path in paths if path.endswith(".html") or path.startswith(".memhtml/") or path in _SCAFFOLD
    )
    begun = set(mending)
    return [path for path in ours if path in begun or _is_blank(root / path, cut)]


def _is_blank(file: Path, cut: _Span) -> bool:
    """Nobody fills a page with zeros, but a person may empty a file. So an empty one counts only within ``cut``."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := file.lstat()).st_mode):
            if not found.st_size:
                return cut[0] < found.st_mtime_ns / 1e9 <= cut[1]
            with file.open("rb", buffering=0) as opened:
                return _is_zeroed(opened.read(min(found.st_size, MAX_FILE_BYTES)))
    return False


def _is_zeroed(content: bytes) -> bool:
    """Whether any page of a file holds nothing but zeros, since each reaches the disk by itself."""
    pages = (content[at : at + _PAGE] for at in range(0, len(content), _PAGE)) if b"\0" in content else ()
    return any(not page.strip(b"\0") for page in pages)
