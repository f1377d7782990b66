"""The closed lists of the format."""

from typing import Final, Literal, TypeAlias, get_args

MemoryType: TypeAlias = Literal[
    "episodic",
    "semantic",
    "procedural",
    "agent_insight",
    "user_preference",
    "error_pattern",
    "verdict",
    "precedent",
    "arc",
    "task",
]
Rel: TypeAlias = Literal[
    "supersedes",
    "contradicts",
    "caused_by",
    "leads_to",
    "part_of",
    "relates_to",
    "example_of",
    "supports",
    "laterally_related",
    "about_person",
    "authored_by",
    "from_session",
    "blocks",
    "subtask_of",
]
TaskStatus: TypeAlias = Literal["todo", "doing", "blocked", "done"]

MEMORY_TYPES: Final[tuple[MemoryType, ...]] = get_args(MemoryType)
RELS: Final[tuple[Rel, ...]] = get_args(Rel)
MEMORY_RELS: Final[tuple[Rel, ...]] = RELS[: RELS.index("about_person")]
TASK_RELS: Final[tuple[Rel, ...]] = ("blocks", "subtask_of")
TASK_STATUSES: Final[tuple[TaskStatus, ...]] = get_args(TaskStatus)

PREFIX: Final = "memhtml-"

# Each meta's place in the order of writing.
META_RANKS: Final = {
    PREFIX + name: rank
    for rank, name in enumerate(
        (
            *("type", "status", "created", "updated", "confidence", "importance", "content-hash"),
            *("author", "session", "prompt", "turn", "valid-from", "valid-until", "reprieves", "archived"),
            *("superseded-by", "needs-revision", "task-status", "due", "entity", "tag", "alias"),
        )
    )
}


def follows_corrections(rel: str) -> bool:
    """Whether an edge is about a record's subject, and so passes to its correction."""
    return rel not in ("supersedes", "contradicts")


def passes_to_correction(rel: str, old_type: str, new_type: str) -> bool:
    """Whether an edge of or to a record passes to a correction of that type. Tasks join only tasks."""
    alike = (old_type == "task") == (new_type == "task")
    return follows_corrections(rel) and (alike or rel not in (*MEMORY_RELS, *TASK_RELS))


def names(spaced: str) -> frozenset[str]:
    """The set of the element names in ``spaced``."""
    return frozenset(spaced.split())


def rel_token(rel: str) -> str:
    """``part_of`` as a ``<link>`` writes it: ``memhtml-part-of``."""
    return PREFIX + rel.replace("_", "-")


def token_rel(token: str) -> str:
    """The rel that a ``memhtml-`` token names, in either spelling."""
    return token.removeprefix(PREFIX).replace("-", "_")
