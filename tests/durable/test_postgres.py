"""What only a server brings: URLs, schemas, lost connections and dead clients."""

import logging
import socket
from datetime import timedelta
from pathlib import Path

import anyio
import pytest
from psycopg.conninfo import conninfo_to_dict
from returns.io import IOSuccess

from memhtml import durable
from memhtml.durable import InvalidLocation, StateStore
from memhtml.failures import StorageFailure
from tests.durable import chaos
from tests.durable.kit import A, N, inspector, opened, plus, put, read, sql, steps
from tests.durable.postgres import PASSWORD, Proxy
from tests.support import cli, failed, ok

add_one = steps(lambda tx: tx.append(A, "message"), lambda tx: tx.update(N, plus(1)))


@pytest.fixture
def path(postgres):
    return postgres.schema()


@pytest.mark.parametrize("scope", [None, A])
@pytest.mark.parametrize(("cut", "lands"), [("before", False), ("silently", False), ("after", True)])
async def test_a_connection_lost_at_commit_gives_the_true_outcome(postgres, path, cut, lands, scope):
    cuts = [None, cut, None]
    with Proxy(postgres, lambda: cuts.pop(0)) as proxy:
        async with await opened(path.replace(postgres.url, proxy.url)) as state:
            ok(await state.commit(add_one, conversation=scope))
            answer = await state.commit(add_one, conversation=scope)
            assert ok(answer).n == 2 if lands else "nothing was stored" in str(failed(answer))
            assert ok(await state.commit(add_one, conversation=scope)).n == 2 + lands
    assert cuts == [] and sql(path, "SELECT count(*) FROM entries") == [(2 + lands,)]


async def test_a_store_reconnects_after_its_connections_are_ended(state, path):
    for n in (1, 2):
        await put(state, n)
        sql(path, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'memhtml'")
        assert await read(state) == n


async def test_a_silent_clients_lock_times_out_and_its_commit_is_not_stored(rival, path):
    entered, overtaken = anyio.Event(), anyio.Event()

    async def stall(tx):
        tx.update(N, plus(100))
        entered.set()
        await overtaken.wait()

    async def overtake():
        await entered.wait()
        await put(rival, 1)
        overtaken.set()

    async with (
        await opened(path, idle_timeout=timedelta(milliseconds=500)) as silent,
        anyio.create_task_group() as group,
    ):
        group.start_soon(overtake)
        failure = failed(await silent.commit(stall))
        assert "nothing was stored" in str(failure) and "idle_timeout" in failure.suggestions[0]
        assert await read(silent) == 1


async def test_a_cancelled_wait_for_another_clients_lock_leaves_nothing_held(state, rival):
    async def hold(tx):
        tx.update(N, plus(1))
        entered.set()
        await release.wait()

    entered, release = anyio.Event(), anyio.Event()
    async with anyio.create_task_group() as group:
        group.start_soon(rival.commit, hold)
        await entered.wait()
        with anyio.move_on_after(0.1) as waiting:
            await state.commit(lambda tx: tx.update(N, plus(100)))
        release.set()
    with anyio.fail_after(15):
        assert [ok(await store.commit(add_one)).n for store in (rival, state)] == [
            2,
            3,
        ] and waiting.cancelled_caught


async def test_many_more_commits_than_connections_take_turns(path):
    async with await opened(path, connections=2) as state:
        ids = ok(
            await state.commit(
                lambda tx: IOSuccess([tx.create_conversation().unwrap().id for _ in range(40)])
            )
        )

        async def append(own):
            async def body(tx):
                assert ok(await state.entries(own)) == ()
                return tx.append(own, "message")

            ok(await state.commit(body, conversation=own))

        async with anyio.create_task_group() as group:
            for own in ids:
                group.start_soon(append, own)
    assert sql(path, "SELECT count(DISTINCT conversation) FROM entries") == [(40,)]


async def test_no_failure_and_no_log_shows_the_password(postgres, caplog):
    caplog.set_level(logging.DEBUG)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        urls = {
            postgres.url.replace(PASSWORD, f"{PASSWORD}-wrong"): "password authentication failed",
            postgres.url.replace(str(postgres.port), str(unused.getsockname()[1])): "refused",
            f"{postgres.url}_missing": "does not exist",
            **{
                postgres.url.replace(PASSWORD, f"x{mark}{PASSWORD}"): "malformed"
                for mark in ("%zz", "@", "/")
            },
            postgres.url.replace("postgresql:", "postgresql+psycopg:"): "malformed",
        }
        for url, says in urls.items():
            failure = failed(await StateStore.connect(url))
            assert isinstance(failure, InvalidLocation if says == "malformed" else StorageFailure)
            assert says in str(failure)
            ran = cli("durable", "states", url)
            assert ran.status == 1 and PASSWORD not in f"{failure!r} {ran.stdout} {ran.envelope}"
    for mistaken in (postgres.url, Path(postgres.url)):
        assert "StateStore.connect" in failed(await StateStore.open(mistaken)).suggestions[0]
    async with await opened(postgres.schema()) as state:
        await put(state, 1)
        assert PASSWORD not in f"{state!r} {state.path} {caplog.text}"


@pytest.mark.parametrize(
    ("change", "tag"),
    [
        ("UPDATE memhtml_meta SET format = 2", "durable.newer-format"),
        ("DELETE FROM memhtml_meta", "durable.corrupt"),
        ("DROP TABLE memhtml_meta", "durable.not-a-state-file"),
    ],
)
async def test_a_schema_that_is_foreign_newer_or_damaged_is_refused_by_name(state, path, change, tag):
    sql(path, change)
    url, _, schema = path.partition("#")
    assert failed(await StateStore.connect(url, schema=schema)).tag == tag
    assert failed(await inspector(path).states()).tag == tag


async def test_a_schemas_name_stays_text_and_stores_stay_apart(postgres, state):
    await put(state, 1)
    assert isinstance(
        failed(await durable.Inspector(postgres.url, schema="absent").states()), durable.NotAStateFile
    )
    assert "63 bytes" in str(failed(await StateStore.connect(postgres.url, schema="s" * 64)))
    async with await opened(f'{postgres.url}#A "b"; 100%s ?') as other:
        assert await read(other) is None
        await put(other, 2)
    assert await read(state) == 1


@pytest.mark.parametrize("made_by", ["1.1", "now"])
async def test_commits_work_when_all_tables_are_published(path, made_by):
    if made_by == "1.1":
        await (await opened(path)).close()
        sql(path, "ALTER TABLE memhtml_meta REPLICA IDENTITY DEFAULT")
    sql(path, "CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        async with await opened(path) as state:
            made = ok(await state.commit(lambda tx: tx.create_conversation()))
            await put(state, 1, 2)
            ok(await state.delete_conversation(made.id))
    finally:
        sql(path, "DROP PUBLICATION everything")


async def test_a_role_that_lacks_a_grant_is_told_which(state, path):
    url, _, schema = path.partition("#")
    sql(path, f"CREATE ROLE {schema} LOGIN PASSWORD '{PASSWORD}'")
    sql(path, "ALTER TABLE memhtml_meta REPLICA IDENTITY DEFAULT")  # which this role may not mend
    theirs = path.replace("tester", schema)

    def assert_names_the_grant(result):
        assert isinstance(failure := failed(result), StorageFailure) and "permission denied" in str(failure)
        assert f'GRANT USAGE ON SCHEMA "{schema}"' in failure.suggestions[0]

    assert_names_the_grant(await StateStore.connect(url.replace("tester", schema), schema=schema))
    assert_names_the_grant(await inspector(theirs).states())
    for what in ("TABLES", "SEQUENCES"):
        sql(path, f"GRANT ALL ON ALL {what} IN SCHEMA {schema} TO {schema}")
    sql(path, grant := f"GRANT USAGE ON SCHEMA {schema} TO {schema}")
    async with await opened(theirs) as limited:
        sql(path, f"REVOKE USAGE ON SCHEMA {schema} FROM {schema}")
        assert_names_the_grant(await limited.commit(add_one))
        assert_names_the_grant(await limited.snapshot(N))
        sql(path, grant)
        assert ok(await limited.commit(add_one)).n == 1


@pytest.mark.long
def test_kills_crashes_and_cut_connections_lose_and_double_nothing(postgres):
    report = chaos.run_chaos(writers=3, kills=4, crashes=1)
    assert report["acknowledged"] and report["delivered"] and report["cut"]


async def test_libpqs_other_form_is_no_path_and_a_usage_error_hides_its_password(postgres):
    address = " ".join(f"{key}={value}" for key, value in conninfo_to_dict(postgres.url).items())
    assert "connect" in failed(await StateStore.open(address)).suggestions[0]
    await ok(await StateStore.connect(address)).close()
    assert cli("durable", "conversations", address).status == 0
    for given in (address, postgres.url):
        ran = cli("durable", "conversations", "agent.db", given)
        assert ran.status == 2 and PASSWORD not in f"{ran.stdout} {ran.envelope}"
