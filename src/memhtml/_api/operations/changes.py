"""The operations that change records. Each makes at most one commit."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, NamedTuple

import attrs
from returns.result import Failure

from memhtml._api.encoding import answer, plain
from memhtml._api.memory import (
    Memory,
    compared,
    home_of,
    labelled,
    own,
    reason_for,
    require_discreet,
    routed,
    with_hidden_copies,
)
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.drafts import (
    CHANGES,
    CLEARABLE,
    CORRECTION,
    RecordPath,
    filed,
    rel_of,
)
from memhtml._api.problems import Fx, Json, refuse
from memhtml._api.requests import Argument, Flag, Operand, one_of, several
from memhtml._core.format.fields import LISTS
from memhtml._core.format.vocabulary import MEMORY_RELS, TASK_RELS
from memhtml.effect import split
from memhtml.failures import InvalidMemory
from memhtml.record import Draft
from memhtml.store import Store

if TYPE_CHECKING:
    from memhtml.store import Corrected, Edited, Linked, Moved, Updated


_CLEARED = several(one_of(CLEARABLE))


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
    correcting = partial(store.correct, path, draft, reason=reason, if_unchanged=request.if_unchanged)
    done = await with_hidden_copies(memory, name, path, lambda: fx(correcting()))
    return await labelled(memory, name, answer("memory.corrected", done))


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
    editing = partial(
        store.edit,
        path,
        request.old,
        # A model may fill in every argument.
        request.new if request.old or request.new else None,
        append=request.append,
        reason=await reason_for(fx, memory, name, request.reason),
        similar=name is None,
        if_unchanged=request.if_unchanged,
    )
    done = await with_hidden_copies(memory, name, path, lambda: fx(editing()))
    return await compared(memory, await labelled(memory, name, answer("memory.edited", done)), similar=True)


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


@routed
async def move(fx: Fx, store: Store, request: Move) -> "Answer[Moved]":
    return answer("memory.moved", await fx(store.move(request.path, request.to)))


class Archive(NamedTuple):
    path: RecordPath
    reason: Annotated[str, Flag("Why it no longer holds. It goes in the commit."), Argument()]
    if_unchanged: str | None = None


@tool("memory_archive", "replaces")
async def archive(fx: Fx, memory: Memory, request: Archive) -> "Answer[Moved]":
    """Retire a record that no longer holds. It leaves search, and stays readable."""
    name, store, path = await home_of(fx, memory, request.path)
    reason = await reason_for(fx, memory, name, request.reason)
    archiving = partial(store.archive, path, reason=reason, if_unchanged=request.if_unchanged)
    done = await with_hidden_copies(memory, name, path, lambda: fx(archiving()))
    data = {"archivePath" if key == "to" else key: value for key, value in plain(done).items()}
    return await labelled(memory, name, Answer("memory.archived", done, data))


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
@routed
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
@routed
async def restore(fx: Fx, store: Store, request: Restore) -> "Answer[Moved]":
    """Bring back a record from its path under archive/."""
    return answer("memory.restored", await fx(store.restore(request.path, if_unchanged=request.if_unchanged)))
