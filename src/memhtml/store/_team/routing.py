"""Send each new record to the store in which it belongs, and keep the names of personal ones from the team."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias, final

import attrs
from returns.result import Failure

from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import workspace_folder
from memhtml._core.head.view import by_key
from memhtml._core.lineage.ids import record_named
from memhtml._core.lineage.tracer import Tracer
from memhtml.effect import Raise, split
from memhtml.head import HeadView
from memhtml.record import Draft, render_record
from memhtml.store._branch import Branch
from memhtml.store._failures import ApplyFailure, BatchRejected, DraftFailure, StoreFailure
from memhtml.store._results import Applied

if TYPE_CHECKING:
    from memhtml.store import Store

Destination: TypeAlias = Literal["personal", "team"]

RECORD_NAME = re.compile(
    r"\b(?:personal:)?(?:(?:archive|projects|areas|resources)/[^\s\"'<>]+?\.html|id:[0-9a-f]{16}\b)"
)


@final
@attrs.frozen(kw_only=True)
class Routed:
    """The store to which each draft went, in order, and what each store that got any did with its own."""

    destinations: tuple[Destination, ...]
    applied: Mapping[Destination, Applied] = attrs.field(hash=False)


async def personal_names(fx: Raise[StoreFailure], personal: Branch, team: Branch, text: str) -> set[str]:
    """The paths and ids in a text that say that they are personal, or mean a personal record and none of the team's.

    A path still means the record that was moved or archived from it.
    """

    async def traced(branch: Branch, names: set[str]) -> set[str]:
        def trace(view: HeadView) -> set[str]:
            return set(filter(Tracer(fx, branch.root, view).whereabouts, names))

        return await branch.look(fx, trace) if names else set()

    found = set(RECORD_NAME.findall(text))
    stated = {name for name in found if name.startswith("personal:")}
    if names := found - stated:
        names = await team.look(fx, lambda view: {name for name in names if not record_named(view, name)})
    names = await traced(personal, names)
    return (names - await traced(team, names)) | stated


async def held_back(
    fx: Raise[StoreFailure],
    personal: Branch,
    team: Branch,
    workspace: str,
    drafts: Mapping[int, Draft],
    private: Iterable[Draft],
) -> set[int]:
    """Those of the team's drafts that would give a personal record away: by naming it, or repeating a private one.

    ``private`` are the private drafts of the same batch.
    """
    places = workspace_folder(workspace), None

    def key_of(draft: Draft) -> str | None:
        return render_record(draft).map(text_key).value_or(None)

    def repeating(view: HeadView) -> set[int]:
        found, in_batch = set(), set(map(key_of, private))
        for at, draft in drafts.items():
            if key := key_of(draft):
                paths = (path for place in places for path in by_key(view, "text", place, key))
                copies = filter(None, map(view.get, paths))
                if key in in_batch or any(copy.private and not copy.archived for copy in copies):
                    found.add(at)
        return found

    texts = {at: "\n".join(map(str, attrs.astuple(draft))) for at, draft in drafts.items()}
    names = await personal_names(fx, personal, team, "\n".join(texts.values()))
    naming = {at for at, text in texts.items() if names and not names.isdisjoint(RECORD_NAME.findall(text))}
    return naming | await personal.look(fx, repeating)


async def apply_across(
    fx: Raise[ApplyFailure],
    stores: Mapping[str, Store],
    drafts: Sequence[Draft],
    destinations: Sequence[Destination],
    continue_on_error: bool,
    consolidate: Literal["last-wins"] | None,
) -> Routed:
    """One commit in each store. The personal one is first, so that a failure between the two has published nothing."""
    from memhtml.store._changing.batches import refusals, require_within_cap

    require_within_cap(fx, len(drafts))
    names: list[Destination] = sorted(set(destinations)) or ["personal"]
    places = {name: [at for at, to in enumerate(destinations) if to == name] for name in names}
    parts = {name: [drafts[at] for at in places[name]] for name in names}
    if len(names) > 1:
        failures: dict[int, DraftFailure] = {}
        for name in names:
            found = await refusals(fx, stores[name]._branch, parts[name])
            failures |= {places[name][at]: failure for at, failure in found.items()}
        if failures and not continue_on_error:
            fx.fail(BatchRejected(failures=dict(sorted(failures.items()))))
    applied = {}
    for name in names:
        result = split(
            await stores[name].apply(
                parts[name], continue_on_error=continue_on_error, consolidate=consolidate
            )
        )
        if isinstance(result, Failure) and isinstance(refusal := result.failure(), BatchRejected):
            fx.fail(BatchRejected(failures={places[name][at]: why for at, why in refusal.failures.items()}))
        applied[name] = fx.bind(result)
    return Routed(destinations=tuple(destinations), applied=applied)
