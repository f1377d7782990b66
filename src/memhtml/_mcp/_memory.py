"""The tools that work on the store."""

from typing import Any, Literal, TypeAlias

from returns.result import Failure

from memhtml._api import store as _wire
from memhtml._api.encoding import plain
from memhtml._api.search import answer_data, parse_facets
from memhtml._core.format.paths import BUCKETS
from memhtml._core.format.vocabulary import MEMORY_RELS, TASK_RELS
from memhtml._mcp._tool import Json, Partly, choice, fields, flag, in_snake_case, string, strings, tool, typed
from memhtml.access import Signal
from memhtml.effect import Raise, split
from memhtml.failures import InvalidMemory, TaggedFailure
from memhtml.record import MEMORY_TYPES, Draft, Rel
from memhtml.store import BatchRejected, Store

Fx: TypeAlias = Raise[TaggedFailure]

_TYPE = choice(kind for kind in MEMORY_TYPES if kind != "arc")
_FACETS = strings("name=value")
_PROVENANCE = {"session_id": string(), "prompt_id": string(), "turn_uuid": string()}
_CONTENT = {
    "body": string("Prose. Its first sentence is the claim."),
    "article_html": string("Instead of body: HTML with one <mark>ed claim in the first <p>."),
}
_DRAFT = {
    "title": string(),
    "memory_type": _TYPE,
    **_CONTENT,
    "path": string("Chosen for you if left out."),
    "strict_path": flag(),
    "workspace": string("The project."),
    "tags": strings(),
    "entities": strings("type:name, as in system:billing"),
    "importance": typed("integer", minimum=1, maximum=10),
    "confidence": typed("number", minimum=0, maximum=1),
    **_PROVENANCE,
}
_UNDESCRIBED = {
    name: {key: rule[key] for key in rule if key != "description"} for name, rule in _DRAFT.items()
}


def _draft(fx: Fx, arguments: Json) -> Draft:
    if arguments.get("body", "").strip() and arguments.get("article_html", "").strip():
        fx.fail(InvalidMemory(reasons=(f"{arguments['title']!r} has both body and article_html; give one",)))
    return Draft(**arguments)


@tool("adds", "title", "memory_type", **_DRAFT)
async def memory_write(fx: Fx, store: Store, **arguments: Any) -> Json:
    """Save one fact for later runs. Safe to retry: a fact that is already there comes back deduped. To change a
    fact, use memory_correct."""
    return {"existing_path": None} | in_snake_case(
        _wire.written(await fx(store.write(_draft(fx, arguments))))
    )


@tool(
    "replaces",
    "ops",
    ops=typed("array", "Each as memory_write.", items=fields("title", "memory_type", **_UNDESCRIBED)),
    continue_on_error=flag("Skip refused ops."),
    detect_conflicts=flag(),
    detect_near_duplicates=flag(),
    consolidate=choice(["last-wins"], "Archive the claims that a later one rivals."),
    **_PROVENANCE,
)
async def memory_write_batch(
    fx: Fx,
    store: Store,
    ops: list[Json],
    continue_on_error: bool = False,
    detect_conflicts: bool = False,
    detect_near_duplicates: bool = False,
    consolidate: Literal["last-wins"] | None = None,
    **provenance: str,
) -> Json | Partly:
    """Save many facts in one commit, all or none."""
    drafts = [_draft(fx, provenance | op) for op in ops]
    result = split(await store.apply(drafts, continue_on_error=continue_on_error, consolidate=consolidate))
    if isinstance(result, Failure) and isinstance(refusal := result.failure(), BatchRejected):
        return Partly(refusal, _wire.rejected(refusal, len(drafts)))
    return await _wire.applied(
        store, fx.bind(result), conflicts=detect_conflicts, near=detect_near_duplicates
    )


@tool("reads", "path", path=string(), session_id=string("Unused."))
async def memory_read(fx: Fx, store: Store, path: str, session_id: str = "") -> Json:
    """The whole text of one record, with its links."""
    record = await fx(store.read(path))
    data = _wire.detail(record)
    del data["html"]
    return {"memory_type": record.memory_type, "meta": data.pop("metas")} | data


@tool(
    "reads",
    "query",
    query=string("Words, or a question. Double quotes make a phrase."),
    limit=typed("integer", "10 by default.", minimum=1),
    memory_types=typed("array", "Tasks are left out unless named.", items=_TYPE),
    workspace=string(),
    tags=strings(),
    entity=string(),
    facets=_FACETS,
    include_archived=flag(),
    as_of=string("An ISO date or instant: what was held true then."),
)
async def memory_search(fx: Fx, store: Store, query: str, **options: Any) -> Json:
    """Find the records that best match a query. Search before you start work and before you write. A hit's
    contradicted_by lists live records that disagree with it."""
    options["facets"] = fx.bind(parse_facets(options.get("facets", ())))
    return in_snake_case(answer_data(await fx(store.search(query, **options)), entity=options.get("entity")))


@tool(
    "replaces",
    *("target_path", "title", "reason"),
    target_path=string(),
    title=string(),
    reason=string(),
    **_CONTENT,
    session_id=string(),
)
async def memory_correct(fx: Fx, store: Store, target_path: str, reason: str, **arguments: Any) -> Json:
    """Replace a wrong or outdated fact. The old record is archived; its workspace, tags, entities and links pass
    to the new one."""
    done = await fx(store.correct(target_path, _draft(fx, arguments), reason=reason))
    return in_snake_case(plain(done)) | {"superseded": [done.archived_path], "archived": [done.archived_path]}


@tool(
    "adds",
    *("src_path", "rel", "dst_path"),
    src_path=string(),
    rel=choice((*MEMORY_RELS, *TASK_RELS)),
    dst_path=string(),
    strength=typed("number", "Unused: edges have no weight."),
)
async def memory_link(
    fx: Fx, store: Store, src_path: str, rel: Rel, dst_path: str, strength: float = 1
) -> Json:
    """Add an edge between two records. blocks and subtask_of join tasks; the others join memories."""
    return {"ok": True} | in_snake_case(plain(await fx(store.link(src_path, rel, dst_path))))


@tool("replaces", "path", "reason", path=string(), reason=string())
async def memory_archive(fx: Fx, store: Store, path: str, reason: str) -> Json:
    """Retire a record that no longer holds. It leaves search, and stays readable."""
    return in_snake_case(_wire.archived(await fx(store.archive(path, reason=reason))))


@tool("adds", "paths", "signal", paths=strings(), signal=choice(["positive", "negative", "neutral"]))
async def memory_reinforce(fx: Fx, store: Store, paths: list[str], signal: Signal) -> Json:
    """Say whether records helped. Helpful ones rank higher among equal matches."""
    return in_snake_case(plain(await fx(store.reinforce(paths, signal))))


@tool(
    "reads",
    memory_type=_TYPE,
    workspace=string(),
    tag=string(),
    entity=string(),
    facets=_FACETS,
    para=choice(BUCKETS, "The top folder."),
    limit=typed("integer", "At most 500.", minimum=1),
    cursor=string("A next_cursor."),
)
async def memory_list(fx: Fx, store: Store, limit: int = 50, **options: Any) -> Json:
    """Page through records in the order of their paths."""
    options["facets"] = fx.bind(parse_facets(options.get("facets", ())))
    return in_snake_case(_wire.listed(await fx(store.list(limit=min(limit, _wire.MOST_LISTED), **options))))


@tool("reads")
async def memory_status(fx: Fx, store: Store) -> Json:
    """Counts of what the store holds."""
    return in_snake_case(await _wire.status(store, await fx(store.status())))


@tool("reads", "path", path=string("Any path that the record has had."))
async def memory_history(fx: Fx, store: Store, path: str) -> Json:
    """A record's life across moves and corrections, with the reasons, and where it is now."""
    return in_snake_case(_wire.history(await fx(store.history(path))))


@tool("exchanges", remote=string("The name of a git remote."))
async def memory_sync(fx: Fx, store: Store, remote: str | None = None) -> Json:
    """Exchange records and usage counts with other machines, through the store's git remote."""
    return in_snake_case(plain(await fx(store.sync(remote=remote))))
