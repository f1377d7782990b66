"""Hypothesis strategies. Hypothesis is imported by the first call, so the rest of the kit works without it."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import attrs

from memhtml._core.format.vocabulary import MEMORY_RELS
from memhtml._core.os.arguments import strings, whole_number
from memhtml._core.planning.places import Places
from memhtml.failures.advice import install_extra
from memhtml.head import HeadView, memory_head
from memhtml.record import MEMORY_TYPES, Draft, Record, render_record, slugify
from memhtml.session import (
    Archive,
    Label,
    Link,
    Move,
    OverlayOp,
    Put,
    Unlabel,
    Unlink,
    validate_ops,
    with_repoints,
)
from memhtml.testing._faults import PHASES, Call, Fail, Fault, Kill

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

_AT = datetime(2026, 1, 1, tzinfo=UTC)
_FOLDERS = ("areas/inbox", "projects/atlas", "resources/notes/deep", "areas/café menu")
_ENTITIES = ("system:billing", "system:search", "team:red")
# Few frames and few values, so that generated claims often contradict or restate each other.
_FRAMES = ("The owner of the billing queue is", "The cache of the search tier is")
_VALUES = ("team red", "team blue", "redis")
_AWKWARD = ("</title>", "&amp;", "List<T>", "--upload-pack=x", '"quoted"', "Отчёт", "部署", "🚀", "café")
# More than a commit takes, so that the steps of a retry are reached too.
_MOST_STEPS = 16


def _require_hypothesis() -> None:
    try:
        importlib.import_module("hypothesis")
    except ImportError as error:
        raise ImportError(f"The strategies need Hypothesis. {install_extra('testing')}") from error


def drafts() -> SearchStrategy[Draft]:
    """Drafts that every `Store` without a write bar accepts, with markup-like text and many scripts in them.

    Like every strategy here, it raises ``ImportError`` without the ``testing`` extra.
    """
    _require_hypothesis()
    from hypothesis import strategies as st

    word = st.text(st.characters(categories=("L", "N")), min_size=1, max_size=8) | st.sampled_from(_AWKWARD)
    phrase = st.lists(word, min_size=1, max_size=5).map(" ".join)
    framed = st.builds("{} {}.".format, st.sampled_from(_FRAMES), st.sampled_from(_VALUES))
    return st.builds(
        Draft,
        title=phrase,
        claim=framed | phrase,
        body=st.just("") | phrase,
        memory_type=st.sampled_from([kind for kind in MEMORY_TYPES if kind != "arc"]),
        tags=st.lists(st.sampled_from(("ops", "deploy")), unique=True),
        entities=st.lists(st.sampled_from(_ENTITIES), unique=True),
        importance=st.none() | st.integers(1, 10),
    )


def records() -> SearchStrategy[Record]:
    """Valid records without edges, each with a ``path`` that a session may write. Two may share a path."""

    def placed(draft: Draft, folder: str) -> Record:
        record = render_record(draft, at=_AT).unwrap()
        return attrs.evolve(record, path=f"{folder}/{slugify(draft.title)}-{record.content_hash[-6:]}.html")

    _require_hypothesis()
    from hypothesis import strategies as st

    return st.builds(placed, drafts(), st.sampled_from(_FOLDERS))


def op_batches(
    head: HeadView | None = None, *, max_size: int = 8, valid: bool = True
) -> SearchStrategy[tuple[OverlayOp, ...]]:
    """Lists of one or more ops for a session whose base is ``head``, which is an empty store by default.

    Each list passes `validate_ops`, and moves only records that ``head`` has. It includes the ops that make edges
    follow a moved record, which ``max_size`` does not count. With ``valid=False``, refused ops are left in.
    """
    _require_hypothesis()
    from hypothesis import strategies as st

    view, max_size = head or memory_head({}), whole_number("max_size", max_size)
    active = [record for record in view.records() if not record.archived]

    @st.composite
    def batches(draw: DrawFn) -> tuple[OverlayOp, ...]:
        ops: list[OverlayOp] = []
        known = list(active)
        for _ in range(draw(st.integers(1, max_size))):
            op, made = _draw_op(draw, view, known)
            if not (valid and validate_ops(view, with_repoints(view, [*ops, op]))):
                ops.append(op)
                known += made
        return with_repoints(view, ops)

    return batches().filter(bool)


def _draw_op(draw: DrawFn, view: HeadView, known: Sequence[Record]) -> tuple[OverlayOp, list[Record]]:
    """An op on one of the ``known`` records or a new one, and the records that it makes known."""
    from hypothesis.strategies import sampled_from

    kind = draw(sampled_from((Put, Archive, Move, Link, Unlink, Label, Unlabel)))
    # Removals are drawn among the records that have something to remove, or few would be valid.
    able = [
        record
        for record in known
        if (record.links if kind is Unlink else record.entities if kind is Unlabel else True)
    ]
    if kind is Put or not able:
        record = draw(records())
        return Put(record.path, record.html), [record]
    record = draw(sampled_from(able))
    if kind is Archive:
        return Archive(record.path, Places(view).free_slot(record.path, _AT.year), record.html), []
    if kind is Move:
        to = f"{draw(sampled_from(_FOLDERS))}/{record.path.rpartition('/')[2]}"
        return Move(record.path, to, record.html), [attrs.evolve(record, path=to)]
    if kind is Link:
        return Link(record.path, draw(sampled_from(MEMORY_RELS)), f"/{draw(sampled_from(known)).path}"), []
    if kind is Unlink:
        edge = draw(sampled_from(record.links))
        return Unlink(record.path, edge.rel, edge.href), []
    if kind is Label:
        return Label(record.path, draw(sampled_from(_ENTITIES))), []
    return Unlabel(record.path, draw(sampled_from(record.entities))), []


def fault_plans(
    *,
    max_size: int = 3,
    rival: Callable[[], object] | None = None,
    kill: bool = False,
    points: Iterable[str] | None = None,
) -> SearchStrategy[tuple[Fault, ...]]:
    """One to ``max_size`` faults for an `Injector`, each before or after a phase or a numbered step.

    By default each is a `Fail`. If ``rival`` is given, some are a `Call` of that function, and with ``kill=True``
    some are a `Kill`. ``points``, which is `POINTS` or a part of it, places the faults there instead, for `inject`.
    """
    _require_hypothesis()
    from hypothesis import strategies as st

    kinds: list[Callable[..., Fault]] = [Fail]
    if rival:
        kinds.append(partial(Call, rival))
    if kill:
        kinds.append(Kill)

    def fault(kind: Callable[..., Fault], when: str, point: Any) -> Fault:
        return kind(**{when: point})

    in_a_commit = st.sampled_from(PHASES) | st.integers(1, _MOST_STEPS)
    places = in_a_commit if points is None else st.sampled_from(strings("points", points))
    faults = st.builds(fault, st.sampled_from(kinds), st.sampled_from(("before", "after")), places)
    return st.lists(faults, min_size=1, max_size=whole_number("max_size", max_size)).map(tuple)
