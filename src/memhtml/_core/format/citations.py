"""How a record states the files of a project that it rests on."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from memhtml._core.format.model import Draft, Record

_LINES = r"(?s)(.+?)(?::|#L)([0-9]{1,9})(?:-L?([0-9]{1,9}))?"
_QUOTED = r"`([^`\s]{1,300})`|<code>([^<\s]{1,300})</code>"


class Place(NamedTuple):
    """A file, or with ``first`` and ``last`` its lines, which count from 1. ``str()`` gives the citation."""

    path: str
    first: int | None = None
    last: int | None = None

    def __str__(self) -> str:
        if self.first is None:
            return self.path
        return f"{self.path}:{self.first}" + ("" if self.last == self.first else f"-{self.last}")


def place_in(citation: str) -> Place:
    """The place that ``path``, ``path:10`` or ``path:10-24`` names. ``path#L10-L24`` is understood too."""
    found = re.fullmatch(_LINES, citation)
    return Place(found[1], int(found[2]), int(found[3] or found[2])) if found else Place(citation)


def citation_of(evidence: str) -> str:
    """The citation with which a line of a record's ``evidence`` ends."""
    return evidence.split(" ", 4)[-1]


def has_citations(record: "Record") -> bool:
    return bool(record.cites or record.evidence)


def subjects_of(record: "Record") -> Iterator[str]:
    """Each file that the record cites or watches, and each folder above one."""
    for citation in (*record.cites, *map(citation_of, record.evidence)):
        path = place_in(citation).path[:4096]
        while path:
            yield path
            path = path.rpartition("/")[0]


def quoted_words(draft: "Draft") -> list[str]:
    """What a draft has in backticks that may be a path."""
    texts = (draft.claim, draft.body, draft.article_html)
    text = "\n".join(part for part in texts if isinstance(part, str))
    if "`" not in text and "<code>" not in text:
        return []
    return list(dict.fromkeys(map("".join, re.findall(_QUOTED, text))))
