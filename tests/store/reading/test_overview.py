"""What the pages show of a store is there for any program."""

from datetime import date, timedelta

import pytest

from memhtml.effect import run
from memhtml.record import Draft
from memhtml.store import acting_as
from memhtml.testing import temporary_store
from tests.support import failed, git, ok


@pytest.fixture
def store():
    with temporary_store() as made:
        with acting_as("scribe"):
            ok(run(made.write(Draft(title="Port", claim="The port is 80.", workspace="shop", tags=["Net"]))))
            ok(
                run(
                    made.write(
                        Draft(
                            title="Outage",
                            claim="The shop was down.",
                            path="areas/inbox/outage.html",
                            tags=["net", "ops"],
                        )
                    )
                )
            )
            ok(run(made.link("areas/inbox/outage.html", "caused_by", "projects/shop/port.html")))
        yield made


async def test_counts_keep_the_largest_names(store):
    ok(await store.archive("projects/shop/port.html"))
    ok(await store.write(Draft(title="Cable", claim="The cable is new.", tags=["net"])))
    counts = ok(await store.counts(limit=1))
    assert (counts.tags, counts.types, counts.active, counts.archived) == ({"net": 2}, {"semantic": 2}, 2, 1)
    with pytest.raises(TypeError, match="limit"):
        await store.counts(limit=-1)


async def test_surroundings_have_both_ends_and_say_where_a_record_went(store):
    [incoming] = ok(await store.surroundings("projects/shop/port.html")).incoming
    [outgoing] = ok(await store.surroundings(incoming.path)).outgoing
    assert (incoming.rel, incoming.record.title, outgoing.record.title) == ("caused_by", "Outage", "Port")
    ok(await store.move("projects/shop/port.html", "areas/net/"))
    assert failed(await store.surroundings("projects/shop/port.html")).moved_to == "areas/net/port.html"


async def test_a_correction_is_one_revision_with_both_versions(store):
    done = ok(await store.correct("projects/shop/port.html", Draft(title="New", claim="The port is 81.")))
    written, corrected = ok(await store.revisions(done.path))
    assert (written.event.kind, written.before) == ("written", None)
    assert (corrected.before.claim, corrected.after.claim) == ("The port is 80.", "The port is 81.")


async def test_a_commit_is_found_by_any_name_if_it_changed_a_record(store):
    assert [event.path for event in ok(await store.logged_change("HEAD~1")).events] == [
        "areas/inbox/outage.html"
    ]
    assert ok(await store.logged_change("HEAD~3")) is ok(await store.logged_change("absent")) is None


async def test_activity_counts_changes_and_not_upkeep(store):
    days = ok(await store.activity(date.today() - timedelta(days=1)))
    assert {author: counts.total() for author, counts in days.items()} == {"scribe": 3}


async def test_sync_state_counts_what_was_not_sent(store, tmp_path):
    assert ok(await store.sync_state()).remotes == ()
    git(tmp_path, "init", "-q", "--bare", "remote")
    git(store.root, "remote", "add", "origin", str(tmp_path / "remote"))
    git(store.root, "push", "-qu", "origin", "main")
    ok(await store.archive("projects/shop/port.html"))
    state = ok(await store.sync_state())
    assert (state.upstream, state.unsent) == ("origin/main", 1)
