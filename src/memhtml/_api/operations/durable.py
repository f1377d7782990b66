"""The operations that look inside durable state, and that copy it."""

from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

from memhtml import durable
from memhtml._api.encoding import answer
from memhtml._api.operation import Answer
from memhtml._api.problems import Fx, Json, Problem
from memhtml._api.requests import Between, Flag, Operand, shape_of
from memhtml._core.format.secrets import redacted
from memhtml.durable import Address, ConversationId, EntryId, Inspector, StoredRevision, StoredValue

_Newest = Annotated[int, Between(1), Flag("Show the newest N.", "N")]


class Source(NamedTuple):
    file: Annotated[str, Operand()]
    schema: Annotated[str, Flag("The schema, if FILE is a URL.", "NAME")] = "memhtml"

    @property
    def inspector(self) -> Inspector:
        return Inspector(self.file, schema=self.schema)


class Entries(NamedTuple):
    source: Annotated[Source, shape_of(Source)]
    conversation: Annotated[int, Flag("Whose transcript.", "ID")] = 1
    before: Annotated[int | None, Flag("Only entries before this one, to page back.", "ID")] = None
    limit: _Newest = 50


class States(NamedTuple):
    source: Annotated[Source, shape_of(Source)]
    kind: Annotated[str | None, Flag("Only this kind of state.", "KIND")] = None
    retired: Annotated[bool, Flag("Include values that have been retired.")] = False


class History(NamedTuple):
    source: Annotated[Source, shape_of(Source)]
    kind: Annotated[str, Operand()]
    owner: Annotated[int | None, Flag("The conversation or task, if several have this kind.", "ID")] = None
    key: Annotated[str | None, Flag("The member of a family.", "KEY")] = None
    limit: _Newest = 50


class Copy(NamedTuple):
    source: Annotated[str, Operand()]
    target: Annotated[str, Operand()]
    source_schema: Annotated[str, Flag("The schema to read, if SOURCE is a URL.", "NAME")] = "memhtml"
    target_schema: Annotated[str, Flag("The schema to fill, if TARGET is a URL.", "NAME")] = "memhtml"


async def copy(fx: Fx, request: Copy, progress: Callable[[int, int], None]) -> Answer[durable.Copied]:
    return answer("durable.copy", await fx(durable.copy(**request._asdict(), progress=progress)))


def _listing(name: str, rows: list[Json]) -> Answer[list[Json]]:
    return Answer(f"durable.{name}", rows, {name: rows})


async def conversations(fx: Fx, request: Source) -> Answer[list[Json]]:
    counts = await fx(request.inspector.conversations())
    rows = [
        {"id": conversation.id, "parent": conversation.parent, "at": conversation.at, "entries": count}
        for conversation, count in counts.items()
    ]
    return _listing("conversations", rows)


async def entries(fx: Fx, request: Entries) -> Answer[list[Json]]:
    conversation, before = (
        ConversationId(request.conversation),
        None if request.before is None else EntryId(request.before),
    )
    rows = [
        {
            "id": entry.id,
            "conversation": entry.conversation_id,
            "seq": entry.seq,
            "kind": entry.kind,
            "data": entry.data,
        }
        for entry in await fx(
            request.source.inspector.entries(conversation, before=before, limit=request.limit)
        )
    ]
    return _listing("entries", rows)


async def deliveries(fx: Fx, request: Source) -> Answer[list[Json]]:
    rows = [
        {
            "id": delivery.id,
            "seq": delivery.seq,
            "title": redacted(delivery.draft.title),
            "status": delivery.status,
            "path": delivery.path,
            "reason": delivery.reason,
            "warnings": list(delivery.warnings),
        }
        for delivery in await fx(request.inspector.deliveries())
    ]
    return _listing("deliveries", rows)


async def states(fx: Fx, request: States) -> Answer[list[Json]]:
    found = await fx(request.source.inspector.states(request.kind, retired=request.retired))
    return _listing("states", list(map(_state, found)))


async def history(fx: Fx, request: History) -> Answer[Address]:
    """The revisions of the one value that ``kind``, ``owner`` and ``key`` pick out. It fails if none or several do."""
    source, kind = request.source.inspector, request.kind
    known = await fx(source.addresses(kind))
    matches = [found for found in known if request.owner in (None, found.owner) and request.key == found.key]
    if len(matches) != 1:
        fx.fail(_unclear(kind, matches or known, ambiguous=bool(matches)))
    lives = await fx(source.history(matches[0], limit=request.limit))
    rows = [_state(life) | {"revisions": list(map(_revision, life.revisions))} for life in lives]
    return Answer("durable.history", matches[0], {"incarnations": rows})


def _unclear(kind: str, near: Sequence[Address], *, ambiguous: bool) -> Problem:
    advice = [f"Choose with --owner and --key: {', '.join(map(str, near[:5]))}."] if near else []
    advice.append("`memhtml durable states FILE --retired` lists every value.")
    if ambiguous:
        return Problem("ERR_MISSING_ARGUMENT", f"{len(near)} values have the kind {kind!r}", tuple(advice), 2)
    return Problem("ERR_PATH_NOT_FOUND", f"the file holds no such value of the kind {kind!r}", tuple(advice))


def _state(found: StoredValue) -> Json:
    return {
        "incarnation": found.incarnation,
        **found.address._asdict(),
        "owner": found.address.owner or None,
        "history": found.history,
        "fork": found.fork,
        "createdAt": found.created_at,
        "retiredAt": found.retired_at,
        "changedAt": found.changed_at,
        "version": found.version,
        "value": found.value,
    }


def _revision(revision: StoredRevision) -> Json:
    content = {"version": revision.version, "base": revision.content}
    if revision.version is None:
        content = {"patch": revision.content}
    return {"number": revision.number, "seq": revision.seq} | content
