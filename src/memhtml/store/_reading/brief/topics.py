"""Sum up the records that a brief leaves out, in words that a search for them can use."""

import re
from collections import Counter
from collections.abc import Iterable

from memhtml._core.head.outlines import Outline
from memhtml.store._reading.brief.lines import inert, is_plain
from memhtml.store._reading.sources import Sources

_MOST_TOPICS = 15
_LONGEST_TOPIC = 40
_WORD = r"[^\W\d_][^\W_]{2,}"
_EMPTY_WORDS = """
    about after all always and any are been before but can does each every for from has have how into its may more must
    never new not now one only our per should than that the their then there they this two under use used uses was
    were what when where which who why will with without you your
"""


def count_topics(sources: Sources, records: Iterable[Outline]) -> Counter[str]:
    """How many records have each topic: a tag, or else a word of the title. Another person's tag must be one word."""
    if any(source.is_shared for source in sources.members):
        records = (
            record._replace(tags=list(filter(is_plain, record.tags)))
            if sources.place(record.path)[0].is_shared
            else record
            for record in records
        )
    find_words, empty = re.compile(_WORD).findall, set(_EMPTY_WORDS.split())
    found: list[str] = []
    for record in records:
        found += set(map(str.lower, record.tags)) or set(find_words(record.title.lower())) - empty
    return Counter(found)


def topics_line(sources: Sources, records: Iterable[Outline], more: Counter[str], room: int) -> str:
    """A line with as many of the records' topics, and of ``more``, as fit."""
    counts = [
        entry for entry in (count_topics(sources, records) + more).items() if len(entry[0]) <= _LONGEST_TOPIC
    ]
    commonest = sorted(counts, key=lambda entry: (-entry[1], entry[0]))[:_MOST_TOPICS]
    topics = [f"{inert(topic, 100)} ({count:,})" for topic, count in commonest]
    lines = (f"Search for their topics: {', '.join(topics[:end])}.\n" for end in range(len(topics), 0, -1))
    return next((line for line in lines if len(line) <= room), "")
