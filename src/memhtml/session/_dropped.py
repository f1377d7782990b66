"""What becomes of the rest of a log when an archive or a move is dropped from it. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, final

import attrs

from memhtml.head import HeadView
from memhtml.record._paths import is_archived_path
from memhtml.session._ops import HeadOp, Link, Move, OverlayOp, Put, Unlink, Vacate, touched_paths
from memhtml.session._repoints import retarget


@final
@attrs.frozen(kw_only=True)
class VacateFollower:
    """An op that was taken or rewritten because ``vacate`` was dropped.

    ``path`` is the op's as the log held it, ``detail`` its rel or entity, and ``home`` the path that the
    record still has.
    """

    kind: Literal["put", "archive", "move", "link", "unlink", "label", "unlabel"]
    path: str
    detail: str
    vacate: OverlayOp
    home: str | None = None


@final
@attrs.frozen(kw_only=True)
class KeptOps:
    """The log that remains, and how it came about.

    ``removed`` are repoint pairs, ``retargeted`` are edges aimed back at a record, and ``returned`` are edits
    now made where it stayed. ``homes`` maps the destination of each dropped move to that place.
    """

    keep: tuple[OverlayOp, ...]
    removed: tuple[VacateFollower, ...]
    retargeted: tuple[VacateFollower, ...]
    returned: tuple[VacateFollower, ...]
    homes: Mapping[str, str] = attrs.field(hash=False)


def after_dropped_vacates(view: HeadView, keep: Sequence[OverlayOp], dropped: Sequence[OverlayOp]) -> KeptOps:
    """Adjust ``keep`` for each archive and move in ``dropped``.

    Its repoint pairs go. If nothing holds its destination and it names one record that is still live, edits at
    a move's destination are made at that record instead, and edges to the destination are aimed back at it.
    """
    vacates = [op for op in dropped if isinstance(op, Vacate)]
    pairs = own_pairs(keep, vacates)
    ends = _homes(view, keep, dropped, vacates)
    aims = {to: home for to, (home, _) in ends.items()}
    homes = {to: home for to, (home, vacate) in ends.items() if isinstance(vacate, Move)}
    kept, removed, retargeted, returned = [], [], [], []
    for op in keep:
        if op in pairs and isinstance(op, Link | Unlink):
            removed.append(VacateFollower(kind=op.kind, path=op.path, detail=op.rel, vacate=pairs[op]))
            continue
        rewritten, edges = retarget(op, aims)
        for edge in edges:
            home, vacate = ends[edge.href[1:]]
            retargeted.append(
                VacateFollower(kind=op.kind, path=op.path, detail=edge.rel, vacate=vacate, home=home)
            )
        if isinstance(op, HeadOp) and op.path in homes:
            home, vacate = ends[op.path]
            detail = op.rel if isinstance(op, Link | Unlink) else op.entity
            returned.append(
                VacateFollower(kind=op.kind, path=op.path, detail=detail, vacate=vacate, home=home)
            )
            rewritten = attrs.evolve(rewritten, path=home)
        kept.append(rewritten)
    return KeptOps(
        keep=tuple(kept),
        removed=tuple(removed),
        retargeted=tuple(retargeted),
        returned=tuple(returned),
        homes=homes,
    )


def own_pairs(keep: Sequence[OverlayOp], vacates: Sequence[Vacate]) -> dict[OverlayOp, Vacate]:
    """Each half of a repoint pair, with the vacate that it serves."""
    unlinks = {op for op in keep if isinstance(op, Unlink)}
    links = [op for op in keep if isinstance(op, Link)]
    pairs: dict[OverlayOp, Vacate] = {}
    for vacate in reversed(vacates):
        for link in links:
            if (
                link.href == f"/{vacate.to}"
                and (unlink := Unlink(link.path, link.rel, f"/{vacate.path}")) in unlinks
            ):
                pairs[link] = pairs[unlink] = vacate
    return pairs


def _homes(
    view: HeadView, keep: Sequence[OverlayOp], dropped: Sequence[OverlayOp], vacates: Sequence[Vacate]
) -> dict[str, tuple[str, Vacate]]:
    """Destination -> where its record really is, and the vacate that would have taken it there."""
    arriving: dict[str, list[Vacate]] = defaultdict(list)
    leaving: dict[str, list[Vacate]] = defaultdict(list)
    for vacate in {(op.kind, op.path, op.to): op for op in vacates}.values():
        arriving[vacate.to].append(vacate)
        leaving[vacate.path].append(vacate)
    put = {op.path for op in (*keep, *dropped) if isinstance(op, Put)}
    held = {touched_paths(op)[-1] for op in keep if isinstance(op, Put | Vacate)}

    def origin(path: str) -> str | None:
        for _ in vacates:  # a chain is no longer than this, unless it is a circle
            if len(leaving[path]) > 1 and (arriving[path] or path in put):
                break
            if not is_archived_path(path) and view.get(path):
                return path
            if len(arriving[path]) != 1 or path in held:
                break
            path = arriving[path][0].path
        return None

    return {
        op.to: (home, op)
        for op in vacates
        if len(arriving[op.to]) == 1
        and op.to not in held
        and not view.get(op.to)
        and (home := origin(op.path))
    }
