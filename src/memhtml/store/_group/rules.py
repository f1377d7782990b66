"""What no change may do to a store that other people read."""

from memhtml._core.format.fields import BY_NAME
from memhtml._core.head.confinement import Confinement
from memhtml._core.planning.edits import labels_of
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan

_PINNED, _PRIVATE = BY_NAME["pinned"].key, BY_NAME["private"].key


def obey_shared_rules(
    name: str, inside: Confinement, agent: bool, reviewed: bool, fx: Raise[InvalidMemory], plan: Plan
) -> None:
    """Fail if the plan puts in the store ``name`` what is not for everyone, or if an ``agent``'s touches a pin.

    Edges are no part of what a pin says, so they may follow their targets. If the store is ``reviewed``, an agent may
    change nothing, not even an edge.
    """
    for item in plan.items.values() if agent and reviewed else ():
        if _is_changed(item) or item.edges.keys() != set(item.record.links):
            reason = (
                f"only a person can change the {name} store in this project. Ask the user to do it in their own "
                "terminal or in the pages, or write the right fact as a new record, which they can then share"
            )
            fx.fail(InvalidMemory(path=None if item.new else item.origin, reasons=(reason,)))
    for item in filter(_is_changed, plan.items.values()):
        values, problem = item.all_values(), None
        if agent and (item.record.pinned or values.get(_PINNED) == "true"):
            problem = (
                f"only a person can pin a record in the {name} store, or change one that is pinned there. "
                "Leave pinned out, or ask the user to do it in their own terminal or in the pages"
            )
        elif not inside.holds(item.path):
            problem = f"the {name} store takes only the workspace {inside.names[0]!r}"
        elif values.get(_PRIVATE) == "true" and (item.new or not item.record.private):
            problem = f"a record in the {name} store cannot be private. Write a private one, and archive this"
        elif item.new and item.memory_type == "user_preference":
            problem = f"a preference is one person's, and does not go in the {name} store"
        elif item.new and item.memory_type == "arc":
            problem = f"an arc is one person's, and does not go in the {name} store"
        if problem:
            fx.fail(InvalidMemory(path=None if item.new else item.origin, reasons=(problem,)))


def _is_changed(item: Item) -> bool:
    is_amended = bool(item.values) or item.labels != labels_of(item.record)
    return item.new or item.rewritten or item.path != item.origin or is_amended
