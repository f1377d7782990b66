"""The operations that look inside durable state."""

from collections.abc import Sequence

from memhtml._api.operation import Answer, Fx, Json, Problem
from memhtml._core.format.secrets import redacted
from memhtml.durable import Address, ConversationId, EntryId, Inspector, StoredRevision, StoredValue


def _listing(name: str, rows: list[Json]) -> Answer[list[Json]]:
    return Answer(f"durable.{name}", rows, {name: rows})


async def conversations(fx: Fx, source: Inspector) -> Answer[list[Json]]:
    counts = await fx(source.conversations())
    rows = [{"id": it.id, "parent": it.parent, "at": it.at, "entries": count} for it, count in counts.items()]
    return _listing("conversations", rows)


async def entries(
    fx: Fx, source: Inspector, conversation: ConversationId, before: EntryId | None, limit: int
) -> Answer[list[Json]]:
    rows = [
        {"id": it.id, "conversation": it.conversation_id, "seq": it.seq, "kind": it.kind, "data": it.data}
        for it in await fx(source.entries(conversation, before=before, limit=limit))
    ]
    return _listing("entries", rows)


async def deliveries(fx: Fx, source: Inspector) -> Answer[list[Json]]:
    rows = [
        {
            "id": it.id,
            "seq": it.seq,
            "title": redacted(it.draft.title),
            "status": it.status,
            "path": it.path,
            "reason": it.reason,
            "warnings": list(it.warnings),
        }
        for it in await fx(source.deliveries())
    ]
    return _listing("deliveries", rows)


async def states(fx: Fx, source: Inspector, kind: str | None, retired: bool) -> Answer[list[Json]]:
    return _listing("states", list(map(_state, await fx(source.states(kind, retired=retired)))))


async def history(
    fx: Fx, source: Inspector, kind: str, owner: int | None, key: str | None, limit: int
) -> Answer[Address]:
    """The revisions of the one value that ``kind``, ``owner`` and ``key`` pick out. It fails if none or several do."""
    known = await fx(source.addresses(kind))
    matches = [found for found in known if owner in (None, found.owner) and key == found.key]
    if len(matches) != 1:
        fx.fail(_unclear(kind, matches or known, ambiguous=bool(matches)))
    lives = await fx(source.history(matches[0], limit=limit))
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
