"""Find records that say nearly the same thing in other words."""

from collections.abc import Sequence
from functools import partial

from memhtml.effect import Do
from memhtml.head import HeadFailure, HeadView
from memhtml.search._embedder import Embedder
from memhtml.search._failures import EmbedderUnavailable
from memhtml.search._index import SearchIndex
from memhtml.search._scope import Scope
from memhtml.search._searching import Meaning
from memhtml.search._tables import passage_of
from memhtml.search._text import Snapshot
from memhtml.search.results import COVERAGE_FLOOR

Near = dict[str, list[tuple[str, float]]]

_ALIKE = 0.9
_MOST = 3
_ACTIVE = Scope("1", (), live_only=True)


async def near_duplicates(index: SearchIndex, paths: Sequence[str]) -> Near | None:
    """For each path, the nearest other active records and their cosines. ``None`` if vectors cannot tell."""

    def nearest(path: str, meaning: Meaning, text: Snapshot) -> list[tuple[str, float]] | None:
        cosines = meaning.matrix.cosines(text, meaning.query, index._searcher._mask(text, _ACTIVE))
        close = {id: cosine for id, cosine in cosines.best(_MOST + 1).items() if cosine >= _ALIKE}
        others = [(other, round(close[id], 4)) for id, other in text.rows("id, path", close) if other != path]
        others.sort(key=lambda found: (-found[1], found[0]))
        return others[:_MOST] if cosines.coverage >= COVERAGE_FLOOR else None

    async def compare(head: HeadView, embedder: Embedder | EmbedderUnavailable) -> Near | None:
        near = {}
        for record in filter(None, map(head.get, paths)):
            meaning = await index._meaning(head, embedder, passage_of(record), None)
            if isinstance(meaning, str):
                return None
            if (found := await index._read(head, partial(nearest, record.path, meaning), None)) is None:
                return None
            near[record.path] = found
        return near

    with Do[HeadFailure]() as fx:
        return await index._at_tip(fx, compare, None)
    return None
