from memhtml.effect import split
from memhtml.record import Draft
from memhtml.session import (
    append_requests,
    land_session,
    list_sessions,
    preview_session,
    rebase_to_tip,
    start_at_tip,
)
from memhtml.testing import temporary_store


async def ok(operation):
    return split(await operation).unwrap()


async def test_a_stored_log_is_started_filled_rebased_and_previewed_by_its_id():
    with temporary_store() as store:
        root = str(store.root)
        begun, base = await ok(start_at_tip(root, "run", ref="main"))
        assert (begun.ref, begun.base_sha) == ("refs/heads/main", base.sha)
        added = await ok(append_requests(root, "run", [Draft(title="Retries", claim="We retry 3 times.")]))
        other = await ok(store.write(Draft(title="Region", claim="We run in Dublin.")))
        moved = await ok(rebase_to_tip(root, "run"))
        assert (moved.old_base_sha, moved.session.base_sha) == (base.sha, other.commit_sha)
        assert [(it.id, it.log.ops) for it in await ok(list_sessions(root))] == [("run", added.ops)]
        (change,) = (await ok(preview_session(root, "run"))).changes
        await ok(land_session(root, "run", "note the retries"))
        assert change.source is None and (await ok(store.read(change.path))).html == change.after
