"""The operations that add records. Each makes at most one commit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import attrs
from returns.result import Failure, Result

from memhtml._api.encoding import plain
from memhtml._api.memory import (
    PERSONAL,
    Memory,
    compared,
    in_project,
    labelled,
    own,
    stores_of,
    team_of,
)
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.drafts import (
    NEW_RECORD,
    ORIGIN,
    filed,
)
from memhtml._api.problems import Fx, Json, Problem
from memhtml._api.requests import Argument, Flag
from memhtml.effect import split
from memhtml.record import Draft
from memhtml.store import Applied, BatchRejected, DraftFailure, Store, Written

if TYPE_CHECKING:
    from memhtml.store import ApplyFailure, Routed, StoreGroup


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
