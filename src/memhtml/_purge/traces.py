"""Take purged records out of a clone's own files: session logs, counters, notes and caches."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import attrs

from memhtml._core.counters.usage import forget_counts
from memhtml._core.format.identity import text_key
from memhtml._core.git.objects import FULL_ID, read_objects
from memhtml._core.git.private import private_path
from memhtml._core.git.process import off_loop
from memhtml._core.lineage.purges.survey import targets_of
from memhtml._core.os.cache import DIRECTORY
from memhtml._core.os.files import failing_as, sync_directory, write_atomically
from memhtml._core.os.threads import in_thread
from memhtml._core.planning.ops import Link, OverlayOp, Put, Unlink, Vacate
from memhtml._purge.rewrite import Rewrite, without_references
from memhtml.effect import Raise
from memhtml.failures import GitFailure, StorageFailure
from memhtml.git import make_plumbing
from memhtml.record import parse_record
from memhtml.search.erasing import erase_vectors
from memhtml.session import Session, SessionLocked
from memhtml.session.revising import revise_logs


async def remove_traces(
    fx: Raise[SessionLocked | GitFailure | StorageFailure],
    rewrite: Rewrite,
    new_ids: Mapping[str, str],
    branch: str,
    wait: timedelta,
) -> list[str]:
    """Do so, and make them name the new commits. Gives a warning for each file that could not be cleaned."""
    root = rewrite.survey.root
    warnings: list[str] = []
    git, names = make_plumbing(root), await in_thread(lambda: rewrite.names)

    async def revised(session: Session) -> Session:
        base = await fx(git.rev_parse(new_ids.get(session.base_sha, session.base_sha)))
        tip = await fx(git.rev_parse(session.ref)) or await fx(git.rev_parse(branch)) or session.base_sha
        kept = await fx(git.is_ancestor(base, tip)) if base else False
        if not (base and kept):
            base = tip  # no ref keeps it, so it is about to be deleted
        # A path that the new base holds is another record's.
        files = [f"{base}:{path}" for path in sorted(rewrite.paths)]
        held = await fx(off_loop("cat-file", read_objects, root, files, content=False))
        paths = {path for path, file in zip(sorted(rewrite.paths), held, strict=True) if not file}
        ops = _kept_ops(session.ops, rewrite, paths)
        if any(value in op.html for op in ops if isinstance(op, Put) for value in rewrite.credentials):
            warnings.append(f"the open session {session.id} has another record with the same credential")
        return attrs.evolve(session, base_sha=base, ops=ops)

    unreadable = await revise_logs(fx, root, revised, names.found_in, wait=wait)
    if rewrite.paths:
        await forget_counts(fx, root, rewrite.hashes, rewrite.paths)
    await erase_vectors(fx, root, rewrite.records)
    with failing_as(fx, "purge.clean"):
        await in_thread(_revise_notes, root, rewrite, new_ids)
    warnings += (
        f"the session log {name} names the record, but cannot be read; delete it" for name in unreadable
    )
    return list(dict.fromkeys(warnings))


def _kept_ops(ops: Sequence[OverlayOp], rewrite: Rewrite, paths: set[str]) -> list[OverlayOp]:
    """The ops that are not about a purged record. ``paths`` mean one in the session's base."""
    texts, kept = {seen.outline.text for seen in rewrite.versions}, []
    for op in ops:
        purged = op.path in paths
        if isinstance(op, Put | Vacate):
            record = parse_record(op.html).value_or(None)
            if isinstance(op, Put):
                purged = bool(record and text_key(record) in texts)
            place = op.path if isinstance(op, Put) else op.to
            paths = paths | {place} if purged else paths - {place}
            op = attrs.evolve(op, html=without_references(op.html, paths, rewrite.ids))
        elif isinstance(op, Link | Unlink):
            purged = purged or not targets_of(op.href).isdisjoint(paths)
        if not purged:
            kept.append(op)
    return kept


def _pull_notes(root: Path) -> list[Path]:
    return list(private_path(root, ".memhtml/run").glob("pull-*"))


def noted_commits(root: Path) -> list[str]:
    """The commits that an interrupted pull has noted. It blocks, and raises ``OSError``."""
    return [sha for file in _pull_notes(root) for sha in re.findall(FULL_ID, file.read_text("latin-1"))]


def _revise_notes(root: Path, rewrite: Rewrite, new_ids: Mapping[str, str]) -> None:
    for file in _pull_notes(root):
        note = re.sub(FULL_ID, lambda sha: new_ids.get(sha[0], sha[0]), file.read_text("latin-1"))
        write_atomically(file, note.encode("latin-1"))
    # A failed sync's reason may name a path.
    for file in (root / ".memhtml/run").glob("last-sync.json*"):
        if rewrite.names.found_in(file.read_text("utf-8", "replace")):
            file.unlink(missing_ok=True)


def remove_caches(root: Path) -> None:
    """Delete the caches of commits whole, as rows that died stay in them. It blocks, and raises ``OSError``."""
    folder = private_path(root, DIRECTORY)
    with suppress(FileNotFoundError):
        for file in sorted(folder.iterdir(), key=lambda file: file.suffix != ".current"):
            if not (file.name.startswith((".gitignore", "vectors-")) or file.suffix == ".lock"):
                file.unlink(missing_ok=True)
        sync_directory(folder)
