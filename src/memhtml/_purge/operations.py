"""Remove a record from all of history, and follow a remote from which one was removed."""

from collections.abc import Collection
from datetime import timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeAlias, final

import attrs

from memhtml._core.git.layout import layout_of
from memhtml._core.git.rewriting.erasure import still_stored
from memhtml._core.git.rewriting.new_history import (
    list_refs,
    require_filter_repo,
    require_rewritable,
    write_history,
)
from memhtml._core.head.cache import Progress, consult, load_commit, no_commit
from memhtml._core.head.conditions import Conditions, all_hold
from memhtml._core.head.selection import selected_paths
from memhtml._core.landing.commits import branch_of
from memhtml._core.lineage.ids import id_in
from memhtml._core.lineage.purges.marks import Mark, mark_of, marks_in
from memhtml._core.lineage.purges.standing import Removal, Standing, doomed, marked
from memhtml._core.lineage.purges.survey import Survey
from memhtml._core.lineage.purges.unfinished import read_note
from memhtml._core.lineage.trails import Stay
from memhtml._core.os.threads import run_without_a_loop
from memhtml._purge.clone import Clone, Decision
from memhtml._purge.failures import AdoptFailure, PurgedCredentialRepeated, PurgedRecordRestored, PurgeFailure
from memhtml._purge.rewrite import Rewrite
from memhtml.effect import Do, Raise
from memhtml.failures import GitFailure, MissingExtra, PathNotFound, PurgeBlocked
from memhtml.git import PlumbingFactory, make_plumbing
from memhtml.sync.exchange import Synced, exchange, sync_lock
from memhtml.sync.remote import Remote

__all__ = ["AdoptFailure", "PurgeFailure", "Purged", "Where", "adopt", "purge"]


_ALWAYS = (
    "a credential that was stored must still be rotated, since a purge cannot take back what was read or copied",
    "durable state files, journals, imported notes, exports and backups are not cleaned",
)
_MOST_NAMED = 10

_Target: TypeAlias = str | Conditions
"""The path or id of one record, or what holds for each of any number."""


@final
@attrs.frozen(kw_only=True)
class Purged:
    """What a purge or an adoption removed here or, with ``dry_run``, would remove.

    The records had ``versions`` different files, at ``paths``, and ``rewritten`` commits get new ids. ``synced`` is
    set once the remote has the new history. ``warnings`` say what may still hold the text.
    """

    paths: tuple[str, ...]
    versions: int
    rewritten: int
    head_sha: str
    dry_run: bool = False
    synced: Synced | None = None
    warnings: tuple[str, ...] = ()


class Where(NamedTuple):
    """A store's branch and its remote, as `sync` takes them."""

    root: Path
    ref: str | None
    plumbing: PlumbingFactory | None
    wait: timedelta
    remote: str | None
    timeout: timedelta
    progress: Progress | None


async def _open(fx: Raise[AdoptFailure], where: Where) -> Clone:
    root, ref, plumbing, wait, *_ = where
    branch = await branch_of(fx, make_plumbing(root), ref)
    return Clone(fx, root, branch, plumbing, wait, Survey(fx, root, where.progress))


async def _preview(fx: Raise[PurgeFailure], clone: Clone, target: _Target | None) -> Purged:
    """What a purge would do to this clone. Whatever would stop it is a warning."""
    (_, tips), tip = await clone.read(), await _tip(clone)
    if target is not None and await _is_new(clone, target):
        clone.rewrites.append(
            (await clone.run(partial(_purging, fx, clone, target, tip, tips, dry=True))).rewrite
        )

    def check() -> None:
        with Do[MissingExtra | PurgeBlocked | GitFailure]() as checking:
            require_filter_repo(checking)
            require_rewritable(checking, clone.root)
            return
        obstacle = checking.failure
        clone.warnings.append(
            f"it would fail, because {obstacle.reason}. {obstacle.advice.removesuffix('.')}"
        )

    await clone.run(check)
    return attrs.evolve(await _report(clone, None), dry_run=True)


async def purge(
    fx: Raise[PurgeFailure], where: Where, target: _Target | None, *, dry_run: bool, push: bool
) -> Purged:
    """Purge the ``target`` in one rewrite, or only finish earlier purges. ``push`` replaces the remote's branch."""
    clone = await _open(fx, where)
    there = await Remote.find(fx, clone.root, clone.branch, where.remote, where.timeout) if push else None
    if dry_run:
        return await _preview(fx, clone, target)
    await clone.run(partial(require_filter_repo, fx))
    async with sync_lock(fx, clone.root, clone.wait):
        new = target is not None and await _is_new(clone, target)
        await _finish(clone, always=not new)
        if new and target is not None:
            theirs = await _peek(there) if there else None
            await clone.rewrite(partial(_purging, fx, clone, target, dry=False, theirs=theirs))
        elif isinstance(target, str) and clone.survey.file(await _surveyed_tip(clone), target):
            clone.warnings.append(
                f"this only finished an earlier purge of {target}; the record that is there now stays"
            )
        return await _conclude(clone, there, replace=True)


async def _peek(there: Remote) -> str | None:
    """The remote's commit, in which a record that the purged one corrected may have been restored."""
    with Do[AdoptFailure]() as fx:
        return await attrs.evolve(there, fx=fx).fetch()
    _ = fx.failure  # this clone is purged all the same, and the push then reports the failure
    return None


async def adopt(fx: Raise[AdoptFailure], where: Where) -> Purged:
    """Sync, having first moved this clone's own commits on to the history that a purge left on the remote."""
    clone = await _open(fx, where)
    there = await Remote.find(fx, clone.root, clone.branch, where.remote, where.timeout)
    async with sync_lock(clone.fx, clone.root, clone.wait):
        await _finish(clone, always=False)
        return await _conclude(clone, there, replace=False)


async def _tip(clone: Clone) -> str:
    return await clone.fx(make_plumbing(clone.root).rev_parse(clone.branch)) or clone.fx.fail(
        no_commit(clone.branch)
    )


async def _surveyed_tip(clone: Clone) -> str:
    tip = await _tip(clone)
    await clone.run(partial(clone.survey.read, [tip]))
    return tip


async def _selected(clone: Clone, conditions: Conditions, tip: str) -> list[str]:
    view = await clone.fx(load_commit(clone.root, tip))
    return await consult(clone.fx, clone.root, view, lambda view: selected_paths(view, conditions))


async def _is_new(clone: Clone, target: _Target) -> bool:
    """False if the call repeats a purge. Another record may have had that path, or have taken it since."""
    tip, survey = await _tip(clone), clone.survey
    if not isinstance(target, str):
        if await _selected(clone, target, tip):
            return True
        await clone.run(partial(survey.read, [tip]))
        return bool(await clone.run(partial(survey.deleted, tip, partial(all_hold, target))))
    path = target

    def is_new() -> bool:
        marks = [mark for mark in marks_in(clone.fx, clone.root, tip) if mark.names(path)]
        if not marks:
            return True
        if not read_note(clone.root).purges.isdisjoint(mark.id for mark in marks):
            return False
        survey.read([tip])
        history = survey.reached([tip])
        before = set(survey.reached(sha for sha in history if mark_of(survey.commits[sha]) in marks))
        return bool(survey.file(tip, path)) or any(
            sha not in before for sha in survey.inventory.changes_at(path).keys() & history
        )

    return await clone.run(is_new)


def _named(fx: Raise[PathNotFound], survey: Survey, target: str, tip: str) -> Stay:
    """The record at a path or with an id, or the last such if it was deleted by hand."""
    record_id = id_in(target)

    history, present = survey.reached([tip]), survey.stays(tip)
    if record_id:
        every = survey.sightings(history)
        named = [seen for seen in every if record_id in (seen.outline.id, *seen.outline.former_ids)]
    else:
        named = survey.sightings_with("path", [target], set(history))
    file = survey.files(tip)
    current = (seen for seen in named if (held := file(seen.path)) and held.sha == seen.blob)
    there = list({stay for seen in current if (stay := seen.stay)})
    if len(there) > 1:
        fx.fail(PathNotFound(path=target, shared_by=tuple(sorted(stay.path for stay in there))))
    if there:
        return there[0]
    last = next(filter(None, (seen.stay for seen in reversed(named))), None) or fx.fail(
        PathNotFound(path=target)
    )
    if now := min(present.among(survey.with_namesakes(last, set(history))), key=str, default=None):
        fx.fail(PathNotFound(path=target, moved_to=now.path))
    return last


def _purging(
    fx: Raise[PathNotFound],
    clone: Clone,
    target: _Target,
    tip: str,
    tips: set[str],
    *,
    dry: bool,
    theirs: str | None = None,
) -> Decision:
    survey = clone.survey
    survey.read(sides := [tip, *filter(None, [theirs])])
    if isinstance(target, str):
        path, named = target, [_named(fx, survey, target, tip)]
    else:
        file, paths = survey.files(tip), run_without_a_loop(_selected(clone, target, tip))
        path, named = "", [stay for path in paths if (stay := survey.stay(path, file(path)))]
        named += survey.deleted(tip, partial(all_hold, target))
    clone.named.update(named)
    stays, branches = survey.with_corrected(named, sides), set(_branch_tips(survey)) - {tip}
    if restoring := [sha for sha in branches if Removal(stays, tip).restores(survey, sha)]:
        stays = survey.with_corrected(named, [*sides, *restoring])
    # A record of the same text and workspace that no branch has any more, such as one deleted by hand, goes too.
    stays = survey.with_twins(stays, survey.reached(tips), survey.stays(tip, *branches))
    return Decision(Rewrite(survey, tips, stays, None, dry=dry), [Mark.new(path, stays)], new=True)


def _branch_tips(survey: Survey) -> list[str]:
    tips = [ref.commit for ref in list_refs(survey.fx, survey.root) if ref.name.startswith("refs/heads/")]
    survey.read(tips)
    return tips


async def _finish(clone: Clone, *, always: bool) -> None:
    """Carry the purges that the branch has through the rest of the clone, if one was interrupted or ``always``."""
    survey, marks = clone.survey, await clone.run(partial(marks_in, clone.fx, clone.root, await _tip(clone)))

    def finishing(tip: str, tips: set[str]) -> Decision:
        stays = marked(survey, tips, marks)
        stays -= survey.stays_ever([tip]).among(stays)
        return Decision(Rewrite(survey, tips, stays, tip, dry=False), marks)

    if marks and (always or (await clone.run(partial(read_note, clone.root))).among(marks)):
        await clone.rewrite(finishing)


def _adopting(clone: Clone, theirs: str, marks: Collection[Mark], tip: str, tips: set[str]) -> Decision:
    survey = clone.survey
    survey.read([theirs])
    kept = survey.stays_ever([theirs])
    rewrite = Rewrite(survey, tips, doomed(survey, tips, marks, kept), theirs, dry=False)
    if restored := survey.restored(rewrite.stays, rewrite.revisions, tip):
        reason = f"the purge removed what this clone has since restored: {_some(restored)}"
        advice = "Copy any text that you want to keep, `memhtml archive` each of these, and run this again."
        clone.fx.fail(PurgedRecordRestored(reason=reason, advice=advice))
    leaks = [
        seen
        for seen in survey.sightings_with("has_credential", ["yes"], set(rewrite.commits))
        if not rewrite.credentials.isdisjoint(seen.outline.credentials)
        and not (seen.stay in kept or seen.stay in rewrite.stays)
    ]
    if leaks:
        reason = f"{leaks[-1].path}, which is not synced yet, repeats a credential that was purged"
        advice = "Nothing was pushed. Remove it too, and sync, with `memhtml purge PATH --yes --push`."
        clone.fx.fail(PurgedCredentialRepeated(reason=reason, advice=advice))
    return Decision(rewrite, marks)


def _replacing(clone: Clone, theirs: str, removal: Removal, marks: Collection[Mark]) -> Rewrite:
    """The remote's history without what was purged. A record that someone has restored since stays, unless named."""
    survey, restores = clone.survey, removal.restores(clone.survey, theirs)
    restored = set[Stay]().union(*restores.values())
    spared = restored - survey.around(clone.named)
    if paths := survey.active_paths(restored - spared, theirs):
        clone.warnings.append(f"another clone had restored the record that you named, as {_some(paths)}")
    if paths := sorted(stay.path for stay in survey.stays(theirs).among(spared)):
        clone.warnings.append(
            f"what another clone had restored stays, until you purge it too: {_some(paths)}"
        )
    sparing = {sha: marks for sha, stays in restores.items() if not spared.isdisjoint(stays)}
    return Rewrite(survey, [theirs], removal.stays - spared, removal.onto, dry=False, sparing=sparing)


async def _reconcile(clone: Clone, there: Remote, theirs: str, *, replace: bool) -> str:
    """Rid both sides of what the other has purged. Gives the commit that stands for the remote's."""
    fx, root, ours = clone.fx, clone.root, await _tip(clone)
    standing = await clone.run(partial(Standing, clone.survey, ours, theirs, even_if_equal=True))
    marks = standing.our_marks | standing.their_marks
    if removal := await clone.run(standing.remote_removal):
        if not replace:
            fx.fail(there.rewritten(ours, purged="here"))
        rewrite = await clone.run(partial(_replacing, clone, theirs, removal, marks))
        await clone.run(partial(clone.note, rewrite, marks))
        theirs = (await clone.run(partial(write_history, fx, root, rewrite.revisions, rewrite.known)))[theirs]
        clone.rewrites.append(rewrite)
    if standing.behind or standing.their_marks - standing.our_marks:
        await clone.rewrite(partial(_adopting, clone, theirs, marks))
        await there.recall()
    return theirs


async def _conclude(clone: Clone, there: Remote | None, *, replace: bool) -> Purged:
    """Sync, if there is a remote, and erase the old history here whether that works or not."""
    synced = failure = None
    if there:
        with Do[AdoptFailure]() as fx:
            remote = attrs.evolve(there, fx=fx)
            reconcile = partial(_reconcile, attrs.evolve(clone, fx=fx), remote, replace=replace)
            synced = await exchange(fx, remote, reconcile, plumbing=clone.plumbing, wait=clone.wait)
        failure = None if synced else fx.failure
    report = await _report(clone, synced)
    if clone.rewrites:
        # A push that failed is run again, and must then find this purge and not a later record at that path.
        await clone.erase(finished=not (failure and replace))
    if failure:
        clone.fx.fail(failure)
    # The other refs of a team's remote are the project's, and have no history in common with its store.
    if there and replace and not (await clone.run(partial(layout_of, clone.fx, clone.root))).is_teams:
        refs = await there.other_refs()
        held = await clone.run(partial(still_stored, clone.fx, clone.root, list(refs.values())))
        if others := [ref for ref, sha in refs.items() if sha not in held]:
            warning = f"other refs of {there.name} may still reach the old history: {_some(others)}"
            return attrs.evolve(report, warnings=(warning, *report.warnings))
    return report


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


async def _report(clone: Clone, synced: Synced | None) -> Purged:
    survey, rewrites = clone.survey, clone.rewrites
    tip = await (_surveyed_tip if rewrites else _tip)(clone)
    versions = [seen for rewrite in rewrites for seen in rewrite.versions]

    def repeating() -> list[str]:
        """The last path of each record that stays, though it has ever had a purged text or credential."""
        gone, texts = {seen.stay for seen in versions}, {seen.outline.text for seen in versions} - {""}
        credentials = {value for rewrite in rewrites for value in rewrite.credentials}
        present, paths = survey.stays(tip), []
        history = set(survey.reached([tip]))
        holders = survey.sightings_with("has_credential", ["yes"] if credentials else [], history)
        leaks = [seen for seen in holders if not credentials.isdisjoint(seen.outline.credentials)]
        places = survey.commits.places
        repeats = sorted(
            (*survey.sightings_with("text", texts, history), *leaks), key=lambda seen: places[seen.sha]
        )
        for seen in reversed(repeats):
            if seen.stay and seen.stay not in gone:
                life = survey.life(seen.stay, present)
                gone |= life
                paths.append(next(iter(present.among(life)), seen.stay).path)
        return sorted(set(paths))

    def rewritten() -> int:
        places = survey.commits.places
        return len({places[sha] for rewrite in rewrites for sha in chain(rewrite.known, rewrite.revisions)})

    warnings = []
    if others := await clone.run(repeating) if versions else []:
        warnings.append(f"other records have or had the same text or credential, and stay: {_some(others)}")
    if doubtful := survey.perhaps_earlier(versions):
        warnings.append(
            f"it may have been renamed by hand from {_some(doubtful)}, which has no id to tell that and stays"
        )
    return Purged(
        paths=tuple(sorted({seen.path for seen in versions})),
        versions=len({seen.blob for seen in versions}),
        rewritten=await clone.run(rewritten),
        head_sha=tip,
        synced=synced,
        warnings=(*clone.warnings, *warnings, *(_ALWAYS if rewrites else ())),
    )
