"""Remove a record from all of history, and follow a remote from which one was removed."""

from collections.abc import Collection
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple, final

import attrs

from memhtml._core.git.rewriting.erasure import still_stored
from memhtml._core.git.rewriting.new_history import (
    list_refs,
    require_filter_repo,
    require_rewritable,
    write_history,
)
from memhtml._core.head.cache import no_commit
from memhtml._core.landing.commits import branch_of
from memhtml._core.lineage.articles import Article
from memhtml._core.lineage.purges.marks import Mark, mark_of, marks_in
from memhtml._core.lineage.purges.standing import Standing, articles_in, doomed, marked
from memhtml._core.lineage.purges.survey import Survey
from memhtml._core.lineage.purges.unfinished import read_note
from memhtml._purge.clone import Clone, Decision
from memhtml._purge.failures import AdoptFailure, PurgedCredentialRepeated, PurgedRecordRestored, PurgeFailure
from memhtml._purge.rewrite import Rewrite
from memhtml.effect import Do, Raise
from memhtml.failures import GitFailure, MissingExtra, PathNotFound, PurgeBlocked
from memhtml.git import PlumbingFactory, make_plumbing
from memhtml.sync import Remote, Synced, exchange, one_at_a_time

__all__ = ["AdoptFailure", "PurgeFailure", "Purged", "Where", "adopt", "purge"]


_ALWAYS = (
    "a credential that was stored must still be rotated, since a purge cannot take back what was read or copied",
    "durable state files, journals, imported notes, exports and backups are not cleaned",
)
_MOST_NAMED = 10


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


async def _open(fx: Raise[AdoptFailure], where: Where) -> Clone:
    root, ref, plumbing, wait, *_ = where
    return Clone(fx, root, await branch_of(fx, make_plumbing(root), ref), plumbing, wait, Survey(fx, root))


async def _preview(fx: Raise[PurgeFailure], clone: Clone, path: str | None) -> Purged:
    """What a purge would do to this clone. Whatever would stop it is a warning."""
    (_, tips), tip = await clone.read(), await _tip(clone)
    if path is not None and await _is_new(clone, path):
        clone.rewrites.append(
            (await clone.run(partial(_purging, fx, clone.survey, path, tip, tips, dry=True))).rewrite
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
    fx: Raise[PurgeFailure], where: Where, path: str | None, *, dry_run: bool, push: bool
) -> Purged:
    """Purge the record at ``path``, or else only finish earlier purges. ``push`` replaces the remote's branch."""
    clone = await _open(fx, where)
    there = await Remote.find(fx, clone.root, clone.branch, where.remote, where.timeout) if push else None
    if dry_run:
        return await _preview(fx, clone, path)
    await clone.run(partial(require_filter_repo, fx))
    async with one_at_a_time(fx, clone.root, clone.wait):
        new = path is not None and await _is_new(clone, path)
        await _finish(clone, always=not new)
        if new and path is not None:
            theirs = await _peek(there) if there else None
            await clone.rewrite(partial(_purging, fx, clone.survey, path, dry=False, theirs=theirs))
        elif path is not None and clone.survey.file(await _surveyed_tip(clone), path):
            clone.warnings.append(
                f"this only finished an earlier purge of {path}; the record that is there now stays"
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
    async with one_at_a_time(clone.fx, clone.root, clone.wait):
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


async def _is_new(clone: Clone, path: str) -> bool:
    """False if the call repeats a purge. Another record may have had that path, or have taken it since."""
    tip, survey = await _tip(clone), clone.survey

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
            path in survey.changes[it] for it in history if it not in before
        )

    return await clone.run(is_new)


def _named(fx: Raise[PathNotFound], survey: Survey, path: str, tip: str) -> Article:
    """The record at ``path``, or the last one there if it was deleted by hand."""
    if article := survey.article(survey.file(tip, path)):
        return article
    held = [it.outline.article for it in survey.sightings(survey.reached([tip])) if it.path == path]
    last = next(filter(None, reversed(held)), None) or fx.fail(PathNotFound(path=path))
    life = survey.with_edits([last])
    if now := next((place for place, it in survey.files(tip).items() if it.article in life), None):
        fx.fail(PathNotFound(path=path, moved_to=now))
    return last


def _purging(
    fx: Raise[PathNotFound],
    survey: Survey,
    path: str,
    tip: str,
    tips: set[str],
    *,
    dry: bool,
    theirs: str | None = None,
) -> Decision:
    survey.read(sides := [tip, *filter(None, [theirs])])
    articles = survey.with_corrected(_named(fx, survey, path, tip), sides)
    # A record of the same text that no branch has any more, such as a duplicate that a sync dropped, goes too.
    live = {it.article for sha in {tip, *_branch_tips(survey)} for it in survey.files(sha).values()}
    articles = survey.with_twins(articles, survey.reached(tips), live)
    return Decision(Rewrite(survey, tips, articles, None, dry=dry), [Mark.new(path, articles)], new=True)


def _branch_tips(survey: Survey) -> list[str]:
    tips = [ref.commit for ref in list_refs(survey.fx, survey.root) if ref.name.startswith("refs/heads/")]
    survey.read(tips)
    return tips


async def _finish(clone: Clone, *, always: bool) -> None:
    """Carry the purges that the branch has through the rest of the clone, if one was interrupted or ``always``."""
    survey, marks = clone.survey, await clone.run(partial(marks_in, clone.fx, clone.root, await _tip(clone)))

    def finishing(tip: str, tips: set[str]) -> Decision:
        articles = marked(survey, tips, marks) - articles_in(survey, [tip])
        return Decision(Rewrite(survey, tips, articles, tip, dry=False), marks)

    if marks and (always or (await clone.run(partial(read_note, clone.root))).among(marks)):
        await clone.rewrite(finishing)


def _adopting(clone: Clone, theirs: str, marks: Collection[Mark], tip: str, tips: set[str]) -> Decision:
    survey = clone.survey
    survey.read([theirs])
    kept = articles_in(survey, [theirs])
    rewrite = Rewrite(survey, tips, doomed(survey, tips, marks, kept), theirs, dry=False)
    if restored := survey.restored(rewrite.articles, rewrite.revisions, tip):
        reason = f"the purge removed what this clone has since restored: {_some(restored)}"
        advice = "Copy any text that you want to keep, `memhtml archive` each of these, and run this again."
        clone.fx.fail(PurgedRecordRestored(reason=reason, advice=advice))
    exempt = kept | rewrite.articles
    leaks = [
        it
        for it in survey.sightings(rewrite.commits)
        if it.outline.article not in exempt and not rewrite.credentials.isdisjoint(it.outline.credentials)
    ]
    if leaks:
        reason = f"{leaks[-1].path}, which is not synced yet, repeats a credential that was purged"
        advice = "Nothing was pushed. Remove it too, and sync, with `memhtml purge PATH --yes --push`."
        clone.fx.fail(PurgedCredentialRepeated(reason=reason, advice=advice))
    return Decision(rewrite, marks)


async def _reconcile(clone: Clone, there: Remote, theirs: str, *, replace: bool) -> str:
    """Rid both sides of what the other has purged. Gives the commit that stands for the remote's."""
    fx, root, ours = clone.fx, clone.root, await _tip(clone)
    standing = await clone.run(partial(Standing, clone.survey, ours, theirs))
    marks = standing.our_marks | standing.their_marks
    if removal := await clone.run(standing.remote_removal):
        if not replace:
            fx.fail(there.rewritten(ours, purged="here"))
        rewrite = await clone.run(partial(Rewrite, clone.survey, [theirs], *removal, dry=False))
        if restored := await clone.run(
            partial(clone.survey.restored, rewrite.articles, rewrite.revisions, theirs)
        ):
            clone.warnings.append(f"it also removed what another clone had restored: {_some(restored)}")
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
    if there and replace:
        refs = await there.other_refs()
        held = await clone.run(partial(still_stored, clone.fx, clone.root, list(refs.values())))
        if others := [ref for ref, sha in refs.items() if sha not in held]:
            warning = f"other refs of {there.name} may still reach the old history: {_some(others)}"
            return attrs.evolve(report, warnings=(warning, *report.warnings))
    return report


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (
        len(names) > _MOST_NAMED
    )


async def _report(clone: Clone, synced: Synced | None) -> Purged:
    survey, rewrites = clone.survey, clone.rewrites
    tip = await (_surveyed_tip if rewrites else _tip)(clone)
    versions = [it for rewrite in rewrites for it in rewrite.versions]

    def repeating() -> list[str]:
        """The records that stay, though they have a purged text, or have ever had a purged credential."""
        gone, texts = {it.outline.article for it in versions}, {it.outline.text for it in versions} - {""}
        credentials = {value for rewrite in rewrites for value in rewrite.credentials}
        seen = list(survey.sightings(survey.reached([tip])))
        holding = {it.outline.article for it in seen if not credentials.isdisjoint(it.outline.credentials)}
        now = {
            it.article: path
            for path, it in survey.files(tip).items()
            if it.text in texts or it.article in holding
        }
        last = {it.outline.article: it.path for it in seen if it.outline.article in holding}
        return [path for article, path in (last | now).items() if article not in gone]

    others = await clone.run(repeating) if versions else []
    warnings = [f"other records have or had the same text or credential, and stay: {_some(others)}"] * bool(
        others
    )
    return Purged(
        paths=tuple(sorted({it.path for it in versions})),
        versions=len({it.blob for it in versions}),
        rewritten=len({sha for rewrite in rewrites for sha in (*rewrite.known, *rewrite.revisions)}),
        head_sha=tip,
        synced=synced,
        warnings=(*clone.warnings, *warnings, *(_ALWAYS if rewrites else ())),
    )
