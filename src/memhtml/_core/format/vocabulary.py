"""The fixed vocabulary of the format: memory types, link rels and task statuses."""

from typing import Final, Literal, TypeAlias, TypeVar, cast, get_args

Word = TypeVar("Word")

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
OPEN_STATUSES: Final = tuple(status for status in TASK_STATUSES if status != "done")
TASK_FILTERS: Final = (*TASK_STATUSES, "open")

PREFIX: Final = "memhtml-"


def follows_corrections(rel: str) -> bool:
    """Whether an edge with this rel is about a record's subject, and so also applies to its correction."""
    return rel not in ("supersedes", "contradicts")


def passes_to_correction(rel: str, old_type: str, new_type: str) -> bool:
    """Whether an edge from or to a record of ``old_type`` carries over to a correction of ``new_type``.

    Memory rels and task rels do not carry over when a task becomes a memory, or a memory becomes a task.
    """
    alike = (old_type == "task") == (new_type == "task")
    return follows_corrections(rel) and (alike or rel not in (*MEMORY_RELS, *TASK_RELS))


def names(spaced: str) -> frozenset[str]:
    """The set of the names in ``spaced``, which are separated by spaces."""
    return frozenset(spaced.split())


def in_listed_case(word: Word, listed: tuple[str, ...]) -> Word:
    """``word`` in lower case if it is then one of ``listed``. Any other value is kept, to be refused later."""
    return cast("Word", word.lower()) if isinstance(word, str) and word.lower() in listed else word


def rel_token(rel: str) -> str:
    """A rel as it is written in a ``<link>``: ``part_of`` becomes ``memhtml-part-of``."""
    return PREFIX + rel.replace("_", "-")


def token_rel(token: str) -> str:
    """The reverse of `rel_token`. The token may have hyphens or underscores."""
    return token.removeprefix(PREFIX).replace("-", "_")
