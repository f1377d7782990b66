"""What an import remembers of each note and each earlier record. They may be millions, so most is on shelves."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from memhtml._core.os.shelf import Shelf, Shelved
from memhtml._notes.files import Reading
from memhtml._notes.model import Note
from memhtml._notes.stamps import Stamp

Outcome: TypeAlias = Literal["new", "corrected", "unchanged", "skipped"]


class Earlier:
    """A record of an earlier import. ``file`` is where its note should be, if its folder is known here.

    It ``is_rejected`` if someone archived it in favour of the version before, whose path is ``restored``.
    """

    __slots__ = ("is_archived", "is_paired", "is_rejected", "number", "shelves")

    path = Shelved[str]()
    stamp = Shelved[Stamp]()
    file = Shelved[str]()
    restored = Shelved[str]()

    def __init__(self, shelves: Mapping[str, Shelf[Any]], path: str, stamp: Stamp) -> None:
        self.shelves, self.number = shelves, len(shelves["path"])
        self.path, self.stamp = path, stamp
        self.is_archived = path.startswith("archive/")
        self.is_paired = self.is_rejected = False


def shelves_for_earlier() -> Mapping[str, Shelf[Any]]:
    stamps = Shelf[Stamp](Stamp(), tuple, Stamp._make)
    return {"path": Shelf(""), "stamp": stamps, "file": Shelf(""), "restored": Shelf("")}


class Link(NamedTuple):
    """``label`` is the rel and the target as the note spells them. ``target`` is a note, or a record's path."""

    label: str
    target: "Job | str"

    @property
    def rel(self) -> str:
        return self.label.partition(" ")[0]


class Job:
    """A note on its way into the store. ``path`` is its record's, and ``linked`` the labels that have an edge.

    ``former`` is the path of a record that the note has shared. ``undone`` is the stamp of an edit in place that
    was taken back. ``size`` is the length of the note's text. It ``is_intact`` if the note is where and as
    its earlier record remembers it.
    """

    __slots__ = ("earlier", "is_intact", "number", "outcome", "shelves")

    note = Shelved[Note]()
    digest = Shelved[str]()
    size = Shelved[int]()
    links = Shelved[tuple[Link, ...]]()
    path = Shelved[str]()
    linked = Shelved[tuple[str, ...]]()
    former = Shelved[str]()
    undone = Shelved[Stamp | None]()

    def __init__(self, shelves: Mapping[str, Shelf[Any]], number: int) -> None:
        self.shelves, self.number = shelves, number
        self.earlier: Earlier | None = None
        self.outcome: Outcome | None = None
        self.is_intact = False

    @property
    def text_digest(self) -> str:
        return self.digest.partition(".")[0]


def jobs_for(reading: Reading) -> list[Job]:
    """A job for each note, in order."""

    def pack(links: Sequence[Link]) -> list[tuple[str, int | str]]:
        return [(label, target if isinstance(target, str) else target.number) for label, target in links]

    def unpack(links: Sequence[tuple[str, int | str]]) -> Sequence[Link]:
        return tuple(
            Link(label, target if isinstance(target, str) else jobs[target]) for label, target in links
        )

    shelves: dict[str, Shelf[Any]] = {"note": reading.notes, "digest": reading.digests, "size": reading.sizes}
    shelves |= {"links": Shelf[Sequence[Link]]((), pack, unpack), "linked": Shelf(())}
    shelves |= {"path": Shelf(""), "former": Shelf(""), "undone": Shelf(None)}
    jobs = [Job(shelves, number) for number in range(len(reading.notes))]
    return jobs
