"""A first search finds which records are in scope without reading them all."""

from memhtml.record import Draft
from memhtml.search import SearchIndex
from memhtml.search._text import masks
from tests.support import ok


async def test_the_short_way_to_a_mask_gives_what_a_scan_gives(memhtml_store, monkeypatch):
    store, made = memhtml_store, []
    kinds = [{}, {}, {"memory_type": "task"}, {"valid_until": "2001-01-01"}, {"valid_until": "2999-01-01"}]
    drafts = [
        Draft(title=f"Note {at}", body=f"Note {'abcde'[at]} holds.", **kind) for at, kind in enumerate(kinds)
    ]
    first, *_ = ok(await store.apply(drafts)).results
    ok(await store.search("holds"))
    ok(await store.archive(first.path, reason="It is old."))
    mask_at = masks.Mask.at
    monkeypatch.setattr(masks.Mask, "at", lambda *given: made.append(mask_at(*given)) or made[-1])

    async def first_masks():
        made.clear()
        for archived in False, True:
            ok(
                await SearchIndex(store.root).search(
                    "holds", include_archived=archived, include_expired=archived
                )
            )
        return list(made)

    short = await first_masks()
    monkeypatch.setattr(masks, "_admits_usual_records", lambda condition: False)
    assert short == await first_masks()
    assert (short[0].count(1), short[-1].count(1)) == (2, 4)
