"""Add to the hits of several stores what the search index does not know. It blocks."""

import attrs

from memhtml._core.format.citations import has_citations
from memhtml.record import Record
from memhtml.search import SearchAnswer
from memhtml.store._reading.crossings import rivals_of
from memhtml.store._reading.outdated import outdated
from memhtml.store._reading.sources import Sources


def completed(sources: Sources, answer: SearchAnswer, now: str) -> SearchAnswer:
    """The answer with names, people, the rivals in other stores that are live at ``now``, and checks.

    An outdated copy comes last.
    """
    hits, records = [], sources.signed(_named(sources, [hit.record for hit in answer.hits]))
    newer = {name: latest.name for name, latest in outdated(sources, records).items()}
    for hit, record in zip(answer.hits, records, strict=True):
        within = sources.names(sources.of(record), hit.contradicted_by)
        across = (rival.name for rival in rivals_of(sources, record, now))
        rivals, latest = (*within, *across), newer.get(record.name)
        hits.append(attrs.evolve(hit, record=record, contradicted_by=rivals, outdated_by=latest))
    hits.sort(key=lambda hit: hit.outdated_by is not None)
    answer = attrs.evolve(answer, hits=tuple(hits), archived=tuple(_named(sources, list(answer.archived))))
    if not any(has_citations(hit.record) for hit in hits):
        return answer
    from memhtml._citations.hits import stale_last

    checks = {
        source.name: source.states.of(hit.record for hit in hits if hit.store == source.name)
        for source in sources.members
    }
    return stale_last(answer, [checks[hit.store].get(hit.path) for hit in hits])


def _named(sources: Sources, records: list[Record]) -> list[Record]:
    each = {
        source.name: iter(
            sources.named(source, (record for record in records if record.store == source.name))
        )
        for source in sources.members
    }
    return [next(each[record.store]) for record in records]
