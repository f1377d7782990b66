"""The operations that change records. Each makes at most one commit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import attrs
from returns.result import Failure, Result

from memhtml._api.encoding import answer, plain
from memhtml._api.memory import (
    PERSONAL,
    Memory,
    compared,
    home_of,
    in_project,
    labelled,
    own,
    reason_for,
    require_discreet,
    routed,
    stores_of,
    team_of,
)
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.drafts import (
    CHANGES,
    CLEARABLE,
    CORRECTION,
    NEW_RECORD,
    ORIGIN,
    RecordPath,
    filed,
    rel_of,
)
from memhtml._api.problems import Fx, Json, Problem, refuse
from memhtml._api.requests import Argument, Flag, Operand, one_of, several
from memhtml._core.format.fields import LISTS
from memhtml._core.format.vocabulary import MEMORY_RELS, TASK_RELS
from memhtml.effect import split
from memhtml.failures import InvalidMemory
from memhtml.record import Draft
from memhtml.store import Applied, BatchRejected, DraftFailure, Store, Written

if TYPE_CHECKING:
    from memhtml.store import ApplyFailure, Corrected, Edited, Linked, Moved, Routed, StoreGroup, Updated


_CLEARED = several(one_of(CLEARABLE))


class Write(NamedTuple):
    draft: Annotated[Draft, NEW_RECORD]
    similar: Annotated[bool, Flag("Also show up to three close records of the same workspace.")] = True


@tool("memory_write", "adds")
async def write(fx: Fx, memory: Memory, request: Write) -> Answer[Written]:
    """Save one fact for later runs. Safe to retry: a fact that is already there comes back deduped. To change a
    fact, use memory_correct. Check similar for a record that this one outdates."""
    [draft] = await filed(fx, own(memory), [in_project(memory, request.draft)])
    name, stores = None, stores_of(memory)
    if not isinstance(memory, Store):
        team = await team_of(own(memory))
        [name] = await fx(team.destinations(own(memory), [draft])) if team else (PERSONAL,)
    done = await fx(stores[name].write(draft, similar=request.similar and name is None))
    data = {
        "path": done.path,
        "id": done.id,
        "created": not done.deduped,
        "deduped": done.deduped,
        "existingPath": done.path if done.deduped else None,
        "commitSha": done.commit_sha,
        "contentHash": done.content_hash,
        "contradicts": list(done.contradicts),
        "similar": plain(done.similar),
        "warnings": list(done.warnings),
    }
    written = await labelled(memory, name, Answer("memory.written", done, data))
    return await compared(memory, written, similar=request.similar)


class Apply(NamedTuple):
    """``origin`` has the provenance of the ops that state none."""

    origin: Annotated[Json, ORIGIN]
    ops: Annotated[tuple[Draft, ...], Argument("Each as memory_write.", required=True, items=NEW_RECORD)] = ()
    continue_on_error: Annotated[
        bool, Flag("Write the sound ops even if others are refused."), Argument("Skip refused ops.")
    ] = False
    detect_conflicts: Annotated[bool, Flag("Report each op's rival claim, if it has one."), Argument()] = (
        False
    )
    detect_near_duplicates: Annotated[
        bool, Flag("Report records that mean nearly the same. Needs vectors."), Argument()
    ] = False
    consolidate: Annotated[
        Literal["last-wins"] | None,
        Flag("Archive the claims that a later one surely contradicts."),
        Argument("Archive the claims that a later one contradicts."),
    ] = None


@tool("memory_write_batch", "replaces")
async def apply(fx: Fx, memory: Memory, request: Apply) -> "Answer[Applied | Routed | BatchRejected]":
    """Save many facts in one commit, all or none."""
    drafts = await filed(fx, own(memory), [in_project(memory, draft) for draft in request.ops])
    if origin := {name: value for name, value in request.origin.items() if value}:
        drafts = [
            attrs.evolve(draft, **{name: getattr(draft, name) or origin[name] for name in origin})
            for draft in drafts
        ]
    result = await _land(memory, drafts, request)
    if isinstance(result, Failure) and isinstance(refusal := result.failure(), BatchRejected):
        rows = [_row(at, refusal.failures.get(at)) for at in range(len(drafts))]
        return Answer("batch.applied", refusal, _batch(rows, None), Problem.of(refusal))
    done = fx.bind(result)
    if not isinstance(done, Applied):
        assert not isinstance(memory, Store)
        return Answer("batch.applied", done, await _routed(memory, done, request))
    data = await _applied(own(memory), done, range(len(drafts)), request)
    return Answer("batch.applied", done, data)


async def _land(
    memory: Memory, drafts: Sequence[Draft], request: Apply
) -> "Result[Applied | Routed, ApplyFailure]":
    lenient, consolidate = request.continue_on_error, request.consolidate
    if not isinstance(memory, Store) and (team := await team_of(own(memory))):
        return split(
            await team.apply(memory.stores, drafts, continue_on_error=lenient, consolidate=consolidate)
        )
    return split(await own(memory).apply(drafts, continue_on_error=lenient, consolidate=consolidate))


async def _routed(memory: "StoreGroup", done: "Routed", request: Apply) -> Json:
    """Report on a batch that two stores took. Its ``commit_sha`` is the team's, if the team has a commit."""
    rows, degraded = list[Json](), False
    for name, applied in done.applied.items():
        places = [at for at, destination in enumerate(done.destinations) if destination == name]
        part = await _applied(memory.stores[name], applied, places, request)
        part = (await labelled(memory, name, Answer("batch.applied", None, part))).data
        rows += (row | {"store": name} for row in part["results"])
        degraded |= part["near_duplicates_degraded"]
    for row in rows if request.detect_conflicts else ():
        if (
            row["ok"]
            and not row["conflict"]
            and (rivals := split(await memory.rivals(row["path"])).value_or(()))
        ):
            row["conflict"] = {"path": rivals[0].name, "batch_index": None, "claim": rivals[0].claim}
    shas = {name: applied.commit_sha for name, applied in done.applied.items()}
    rows.sort(key=lambda row: row["index"])
    return _batch(rows, shas.get("team") or shas.get("personal"), degraded=degraded) | {"commits": shas}


async def _applied(store: Store, result: Applied, places: Sequence[int], request: Apply) -> Json:
    """Report on the ops at ``places``, which have landed. What cannot be looked up about them is left out."""
    conflicts, near = request.detect_conflicts, request.detect_near_duplicates
    results = dict(zip(places, result.results, strict=True))
    sound = {at: done for at, done in results.items() if isinstance(done, Written)}
    positions = {done.path: at for at, done in reversed(sound.items()) if not done.deduped}
    winners = {path: at for at, done in sound.items() for path in done.supersedes}
    head = split(await store.head()).value_or(None) if conflicts or near else None
    alike = split(await store.index.near_duplicates(positions)).value_or(None) if near else None

    def about(path: str) -> Json:
        record = head.get(path) if head else None
        return {"path": path, "batch_index": positions.get(path), "claim": record and record.claim}

    rows = {at: _row(at, None if isinstance(done, Written) else done) for at, done in results.items()}
    for at, done in sound.items():
        rivals = (*done.contradicts, *done.supersedes) if conflicts else ()
        twins = [
            about(twin.path) | {"similarity": twin.similarity} for twin in (alike or {}).get(done.path, ())
        ]
        rows[at] |= {
            "ok": True,
            "skipped": False,
            "path": done.path,
            "id": done.id,
            "deduped": done.deduped,
            "existing_path": done.path if done.deduped else None,
            "conflict": about(rivals[0]) if rivals else None,
            "near_duplicates": twins or None,
            "consolidated_into": winners.get(done.path),
            "superseded_path": next(iter(done.supersedes), None),
            "warnings": list(done.warnings),
        }
    return _batch(list(rows.values()), result.commit_sha, degraded=near and alike is None)


def _row(index: int, failure: DraftFailure | None) -> Json:
    return {
        "index": index,
        "ok": False,
        "path": None,
        "id": None,
        "deduped": False,
        "existing_path": None,
        "code": failure and failure.code,
        "error": failure and str(failure),
        "skipped": failure is None,
        "conflict": None,
        "near_duplicates": None,
        "consolidated_into": None,
        "superseded_path": None,
        "warnings": [],
    }


def _batch(rows: Sequence[Json], sha: str | None, *, degraded: bool = False) -> Json:
    summary = dict.fromkeys(("written", "deduped", "failed", "skipped", "consolidated"), 0)
    for row in rows:
        if not row["ok"]:
            summary["skipped" if row["skipped"] else "failed"] += 1
        elif row["consolidated_into"] is not None:
            summary["consolidated"] += 1
        else:
            summary["deduped" if row["deduped"] else "written"] += 1
    return {
        "results": rows,
        "summary": {"total": len(rows), **summary},
        "commit_sha": sha,
        "near_duplicates_degraded": degraded,
    }


class Correct(NamedTuple):
    target_path: Annotated[str, Operand("TARGET", "records"), Argument()]
    draft: Annotated[Draft, CORRECTION]
    reason: Annotated[
        str, Flag("Why the old record was wrong. It goes in the commit."), Argument(required=True)
    ] = ""
    if_unchanged: str | None = None


@tool("memory_correct", "replaces")
async def correct(fx: Fx, memory: Memory, request: Correct) -> "Answer[Corrected]":
    """Replace a wrong or outdated fact. The old record is archived; its workspace, tags, entities and links pass
    to the new one."""
    name, store, path = await home_of(fx, memory, request.target_path)
    [draft] = await filed(fx, own(memory), [request.draft])
    await require_discreet(fx, memory, name, *attrs.astuple(attrs.evolve(draft, path=None)))
    reason = await reason_for(fx, memory, name, request.reason)
    corrected = store.correct(path, draft, reason=reason, if_unchanged=request.if_unchanged)
    return await labelled(memory, name, answer("memory.corrected", await fx(corrected)))


class Edit(NamedTuple):
    path: RecordPath
    old: Annotated[
        str | None,
        Flag(
            "The piece to replace, exactly as `memhtml read` shows it. It must be there once.",
            "TEXT",
            once=True,
        ),
        Argument("Must be in the text exactly once."),
    ] = None
    new: Annotated[
        str | None,
        Flag("What to put in its place. It may be empty.", "TEXT", once=True),
        Argument(may_be_empty=True),
    ] = None
    append: Annotated[
        str | None,
        Flag("A paragraph or list item to add, instead of those two. Repeatable.", "TEXT", join="\n\n"),
        Argument(),
    ] = None
    reason: Annotated[str, Flag("What was wrong. It goes in the commit."), Argument()] = ""
    if_unchanged: str | None = None


@tool("memory_edit", "replaces")
async def edit(fx: Fx, memory: Memory, request: Edit) -> "Answer[Edited]":
    """Fix a record's wording in place: replace old with new, or append. If the world changed, use memory_correct."""
    name, store, path = await home_of(fx, memory, request.path)
    await require_discreet(fx, memory, name, request.new, request.append)
    edited = store.edit(
        path,
        request.old,
        # A model may fill in every argument.
        request.new if request.old or request.new else None,
        append=request.append,
        reason=await reason_for(fx, memory, name, request.reason),
        similar=name is None,
        if_unchanged=request.if_unchanged,
    )
    return await compared(
        memory, await labelled(memory, name, answer("memory.edited", await fx(edited))), similar=True
    )


class Link(NamedTuple):
    src_path: Annotated[str, Operand("SRC", "records"), Argument()]
    rel: Annotated[str, Operand(), Argument(kind=one_of((*MEMORY_RELS, *TASK_RELS)))]
    dst_path: Annotated[str, Operand("DST", "records"), Argument()]
    strength: Annotated[float, Argument("Unused: edges have no weight.")] = 1


@tool("memory_link", "adds")
async def link(fx: Fx, memory: Memory, request: Link) -> "Answer[Linked]":
    """Add an edge between two records. blocks and subtask_of join tasks; the others join memories."""
    name, store, src, dst = await _ends(fx, memory, request)
    return await labelled(
        memory, name, answer("memory.linked", await fx(store.link(src, rel_of(request.rel), dst)))
    )


async def unlink(fx: Fx, memory: Memory, request: Link) -> "Answer[Linked]":
    name, store, src, dst = await _ends(fx, memory, request)
    return await labelled(
        memory, name, answer("memory.unlinked", await fx(store.unlink(src, rel_of(request.rel), dst)))
    )


async def _ends(fx: Fx, memory: Memory, request: Link) -> tuple[str | None, Store, str, str]:
    """The store of an edge's source, and the two ends as it calls them. A bare target is looked for there first."""
    name, store, src = await home_of(fx, memory, request.src_path)
    if name is None or await _has(store, request.dst_path):
        return name, store, src, request.dst_path
    other, its_store, dst = await home_of(fx, memory, request.dst_path)
    if other != name and await _has(its_store, dst):
        reason = (
            f"no edge joins two stores: the source is in the {name} one, and the target in the {other} one"
        )
        fx.fail(InvalidMemory(reasons=(reason,)))
    return name, store, src, dst


async def _has(store: Store, path: str) -> bool:
    return not isinstance(split(await store.surroundings(path)), Failure)


class Move(NamedTuple):
    path: RecordPath
    to: RecordPath


@routed()
async def move(fx: Fx, store: Store, request: Move) -> "Answer[Moved]":
    return answer("memory.moved", await fx(store.move(request.path, request.to)))


class Archive(NamedTuple):
    path: RecordPath
    reason: Annotated[str, Flag("Why it no longer holds. It goes in the commit."), Argument()]
    if_unchanged: str | None = None


@tool("memory_archive", "replaces")
@routed()
async def archive(fx: Fx, store: Store, request: Archive) -> "Answer[Moved]":
    """Retire a record that no longer holds. It leaves search, and stays readable."""
    done = await fx(store.archive(request.path, reason=request.reason, if_unchanged=request.if_unchanged))
    data = {"archivePath" if key == "to" else key: value for key, value in plain(done).items()}
    return Answer("memory.archived", done, data)


class Update(NamedTuple):
    path: RecordPath
    changes: Annotated[Json, CHANGES]
    clear: Annotated[
        tuple[str, ...],
        Flag("Empty this field. Repeatable.", kind=_CLEARED),
        Argument("Fields to empty.", kind=_CLEARED),
    ] = ()
    if_unchanged: str | None = None
    reason: str = ""


@tool("memory_update", "replaces")
@routed()
async def update(fx: Fx, store: Store, request: Update) -> "Answer[Updated]":
    """Change a record's metadata in place. A list replaces the old one."""
    for name in request.clear:
        if name in request.changes:
            refuse(fx, f"{name} is both given and cleared")
    lists = {field.name for field in LISTS}
    changes: Json = request.changes | {name: () if name in lists else None for name in request.clear}
    updated = store.update(request.path, reason=request.reason, if_unchanged=request.if_unchanged, **changes)
    return answer("memory.updated", await fx(updated))


class Restore(NamedTuple):
    path: RecordPath
    if_unchanged: str | None = None


@tool("memory_restore", "adds")
@routed()
async def restore(fx: Fx, store: Store, request: Restore) -> "Answer[Moved]":
    """Bring back a record from its path under archive/."""
    return answer("memory.restored", await fx(store.restore(request.path, if_unchanged=request.if_unchanged)))
