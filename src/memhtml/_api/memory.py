"""`Memory`: the store that an operation works on, or that store with its project's team's beside it.

An operation with a parameter ``memory`` covers both. One with a parameter ``store`` gets the personal store alone.
Only a front end asks `memory_of`, so a server that has a store for each caller never meets a team.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Final, Literal, TypeAlias, TypeVar, cast

import attrs
from returns.result import Failure

from memhtml._api.encoding import plain, snake_case
from memhtml._api.operation import Answer
from memhtml._api.problems import Fx, Json, Problem
from memhtml._core.format.paths import workspace_of
from memhtml._core.git.project import project_with_team
from memhtml.effect import split
from memhtml.failures import InvalidMemory
from memhtml.store import Store

if TYPE_CHECKING:
    from memhtml.record import Draft
    from memhtml.store import StoreGroup, Team

T = TypeVar("T")
R = TypeVar("R")
Memory: TypeAlias = "Store | StoreGroup"

PERSONAL: Final = "personal"
TEAM: Final = "team"
StoreName: TypeAlias = Literal["personal", "team"]
AGENT_MARKS: Final = ("CLAUDECODE", "GEMINI_CLI", "CODEX_SANDBOX", "CODEX_THREAD_ID", "CURSOR_AGENT")
"""The variables that clients set for the commands that their agents run."""
# The fields of results that hold the path of a record, or several.
_PATHS = frozenset(
    (
        *("path", "to", "existing_path", "archived_path", "archive_path", "src_path", "dst_path"),
        *("from_path", "other_path", "superseded_path", "contradicts", "blockers"),
        *("bumped", "cooled_down"),
    )
)


async def memory_of(store: Store, *, agent: bool = False) -> Memory:
    """The store, with the team's if its project has one that was joined. An ``agent`` cannot touch the team's pins."""
    return together(store, await team_of(store), agent)


def is_an_agents_shell() -> bool:
    """Whether a coding agent seems to have run this command. A person in the same editor has a terminal."""
    return any(map(os.environ.get, AGENT_MARKS)) and not (sys.stdin and sys.stdin.isatty())


async def team_of(store: Store) -> Team | None:
    """The team of the store's project, unless its file is refused. Most have none, which takes no thread to see."""
    if store.project is None or not project_with_team(store.project):
        return None
    found = split(await store.team())
    return None if isinstance(found, Failure) else found.unwrap()


def together(store: Store, team: Team | None, agent: bool) -> Memory:
    """`memory_of`, for a caller that has found the team."""
    if not (team and team.store):
        return store
    from memhtml.store import StoreGroup

    return StoreGroup(
        {PERSONAL: store, TEAM: team.store},
        shared={TEAM: team.workspace},
        agent=agent,
        reviewed=[TEAM] if team.write == "propose" else [],
    )


def own(memory: Memory) -> Store:
    """The personal store."""
    return memory if isinstance(memory, Store) else memory.stores[PERSONAL]


def stores_of(memory: Memory) -> Mapping[str | None, Store]:
    """Each store by the ``store`` that its records have."""
    return {None: memory} if isinstance(memory, Store) else dict(memory.stores.items())


async def home_of(fx: Fx, memory: Memory, name: str) -> tuple[str | None, Store, str]:
    """The name of the store that a record's name means, that store, and what it calls the record."""
    if isinstance(memory, Store):
        return None, memory, name
    found = await fx(memory.locate(name))
    return found.name, found.store, found.path


async def reason_for(fx: Fx, memory: Memory, store: str | None, reason: str) -> str:
    """The reason as it may go in a commit of that store. The team's must not get the names of personal records."""
    team = await team_of(own(memory)) if store == TEAM and reason else None
    return await fx(team.discreet(own(memory), reason)) if team else reason


async def require_discreet(fx: Fx, memory: Memory, store: str | None, *words: object) -> None:
    """Fail if these words, which a change would put in a record of the team's, name a personal record."""
    text = "\n".join(map(str, words))
    if store == TEAM and await reason_for(fx, memory, store, text) != text:
        reason = "the team would see the path or id of a personal record. Leave that out, or share it first"
        fx.fail(InvalidMemory(reasons=(reason,)))


async def with_hidden_copies(
    memory: Memory, store: str | None, path: str, change: Callable[[], Awaitable[T]]
) -> T:
    """Make a change that retires a record's text. If that is the team's, archive the personal copies that it hid.

    They would otherwise bring the old text back. One that is private, pinned or of no workspace has a use of its own.
    """
    if isinstance(memory, Store) or store != TEAM:
        return await change()
    from memhtml._core.head.copies import stays_own

    copies = split(await memory.copies(f"{TEAM}:{path}")).value_or(())
    done, warnings = cast("Any", await change()), list[str]()
    for copy in copies if done.commit_sha else ():
        if not (copy.private or stays_own(copy)) and workspace_of(copy.path):
            reason = "the team's record of this fact was changed"
            result = split(await own(memory).archive(copy.path, reason=reason, if_unchanged=copy.blob_sha))
            outcome = (
                f"is still active: {result.failure()}" if isinstance(result, Failure) else "was archived"
            )
            warnings.append(f"your personal copy of the old text, {copy.path}, {outcome}")
    return cast("T", attrs.evolve(done, warnings=(*done.warnings, *warnings)))


def in_project(memory: Memory, draft: Draft) -> Draft:
    """In a team's project, a new fact or task that names no place is the project's."""
    has_place = draft.workspace is not None or draft.path
    if isinstance(memory, Store) or has_place or draft.memory_type == "user_preference":
        return draft
    return attrs.evolve(draft, workspace=memory.shared[TEAM])


def send_soon(memory: Memory) -> None:
    """Start a sync of the team's store, if there is one, which this process need not outlive. It blocks briefly."""
    if team := stores_of(memory).get(TEAM):
        from memhtml._api.syncing import sync_soon

        sync_soon(team.root)


def chosen(fx: Fx, memory: Memory, only: str | None) -> tuple[str | None, Store]:
    """The name of the store that the flag ``--only`` chooses, by default the personal one, and that store."""
    if not isinstance(memory, Store):
        return only or PERSONAL, memory.stores[only or PERSONAL]
    if only == TEAM:
        fx.fail(Problem("ERR_NO_TEAM", "no team memory is joined here", ("Run `memhtml team status`.",)))
    return None, memory


def routed(
    operation: Callable[[Fx, Store, R], Awaitable[Answer[T]]],
) -> Callable[[Fx, Memory, R], Awaitable[Answer[T]]]:
    """Make an operation on one record run in the store that the ``path`` of its request means."""

    @functools.wraps(operation)
    async def run(fx: Fx, memory: Memory, request: Any) -> Answer[T]:
        name, store, path = await home_of(fx, memory, request.path)
        await require_discreet(fx, memory, name, *getattr(request, "changes", {}).values())
        changed = {"path": path}
        if reason := getattr(request, "reason", ""):
            changed["reason"] = await reason_for(fx, memory, name, reason)
        return await labelled(memory, name, await operation(fx, store, request._replace(**changed)))

    return run


async def labelled(memory: Memory, store: str | None, answer: Answer[T]) -> Answer[T]:
    """One store's answer with its ``store``, and with names for its paths. It cannot fail, as a change has landed."""
    if isinstance(memory, Store) or store is None:
        return answer
    paths = list(dict.fromkeys(_paths_in(answer.data)))
    found = split(await memory.names(store, paths)).value_or(None) or [f"{store}:{path}" for path in paths]
    names, result = dict(zip(paths, found, strict=True)), answer.result
    if attrs.has(type(result)):
        fields = {
            name: value
            for name, value in attrs.asdict(cast("Any", result), recurse=False).items()
            if name in _PATHS
        }
        result = attrs.evolve(cast("Any", result), **_renamed(fields, names))
    return answer._replace(result=result, data=_renamed(answer.data, names) | {"store": store})


async def compared(memory: Memory, answer: Answer[T], *, similar: bool) -> Answer[T]:
    """The `labelled` answer of a write or an edit, with what it contradicts in the other store.

    With ``similar`` it gets the close records of both, so the store need not be asked for its own.
    """
    if isinstance(memory, Store):
        return answer
    name, done = answer.data["path"], cast("Any", answer.result)
    rivals = split(await memory.rivals(name)).value_or(())
    changed: Json = {"contradicts": (*done.contradicts, *(rival.name for rival in rivals))}
    if similar:
        changed["similar"] = split(await memory.similar(name)).value_or(())
    return answer._replace(result=attrs.evolve(done, **changed), data=answer.data | plain(changed))


def _paths_in(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _paths_in(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _paths_in(item, key)
    elif isinstance(value, str) and snake_case(key) in _PATHS:
        yield value


def _renamed(value: Any, names: Mapping[str, str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _renamed(item, names, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_renamed(item, names, key) for item in value)
    return names.get(value, value) if isinstance(value, str) and snake_case(key) in _PATHS else value
