"""A log cursor from before a purge."""

from memhtml.failures import RevisionNotFound
from tests.purge.leaks import leak
from tests.store.facts import write
from tests.support import failed, ok


async def test_a_cursor_works_unless_the_purge_replaced_its_commits_and_then_says_so(pair):
    store = pair.a
    await write(store, "First"), await write(store, "Second")
    older = ok(await store.log(limit=1)).next_cursor
    path = await leak(store)
    await write(store, "Third"), await write(store, "Fourth")
    newer = ok(await store.log(limit=1)).next_cursor
    ok(await store.purge(path))
    assert [change.events[0].claim for change in ok(await store.log(cursor=older, limit=1)).changes] == [
        "First holds."
    ]
    failure = failed(await store.log(cursor=newer))
    assert isinstance(failure, RevisionNotFound) and "purge" in str(failure)
    assert "without a cursor" in failure.suggestions[0]
