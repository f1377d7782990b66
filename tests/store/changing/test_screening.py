"""Every way into a store refuses a credential unless asked not to, and no answer repeats it."""

import asyncio
import json

import pytest

from memhtml import Store
from memhtml._api.tools import registry as tools
from memhtml._core.planning import screening
from memhtml.durable import StateStore
from memhtml.effect import Do
from memhtml.failures import CredentialRefused
from memhtml.journal import EntryRef, Journal, JournalEntry
from memhtml.session import Put, append_ops, commit_session, start_at_tip
from memhtml.store import StoredSecret, acting_as
from tests.store.facts import commit_by_hand, commits, fact, html_of, write
from tests.support import assert_clean, cli, failed, git, ok

VALUE = "q7Zk2Lm9Xw4Rt6Vb" * 2 + "c3Nd"
TOKEN = "ghp_" + VALUE
PATH, RIVAL = "areas/inbox/port.html", "areas/inbox/new-port.html"


def holds(place):
    return f"{place} seems to hold a GitHub token"


def setting(root, value):
    git(root, "config", "memhtml.secrets", value)


def assert_hidden(*said):
    assert VALUE[:6].lower() not in str(said).lower()


def line(**fields):
    return json.dumps({"op": "write", "title": "Key", "type": "semantic", "body": "It is a key."} | fields)


WRITE = ("write", "--type", "semantic")
PUT = ("session", "put", "--id", "run")
NOTE = ("journal", "put", "key", "--type", "plan")
COMMANDS = [
    ("the title", (*WRITE, "--title", f"Key {TOKEN}", "--claim", "It is a key."), ""),
    ("the claim", (*WRITE, "--title", "Key", "--claim", f"It is {TOKEN}."), ""),
    ("the article", (*WRITE, "--title", "Key", "--article-html", f"<p><mark>It is {TOKEN}.</mark></p>"), ""),
    ("a tag", (*WRITE, "--title", "Key", "--claim", "It is a key.", "--tag", TOKEN), ""),
    ("an entity", ("apply",), line(entities=[f"key:{TOKEN}"])),
    ("the body", ("correct", PATH, "--title", "Key", "--body", f"It is {TOKEN}."), ""),
    ("the reason", ("correct", PATH, "--title", "Key", "--claim", "It is gone.", "--reason", TOKEN), ""),
    ("the title", ("update", PATH, "--title", TOKEN), ""),
    ("a tag", ("update", PATH, "--tag", TOKEN), ""),
    ("the reason", ("archive", PATH, "--reason", TOKEN), ""),
    ("the reason", ("settle", RIVAL, PATH, "--reason", TOKEN), ""),
    ("the reason", ("undo", "HEAD", "--reason", TOKEN), ""),
    ("op 1: the title", PUT, line(title=TOKEN)),
    ("op 1: the record", PUT, json.dumps({"op": "put", "path": "areas/k.html", "html": html_of("K", TOKEN)})),
    ("the body", (*NOTE, "--ref", "command: make", "--body", TOKEN), ""),
    ("a ref", (*NOTE, "--ref", f"command: login {TOKEN}"), ""),
]


@pytest.mark.parametrize(
    ("place", "arguments", "stdin"), COMMANDS, ids=[f"{it[1][0]}-{it[0]}" for it in COMMANDS]
)
async def test_a_command_is_refused_until_it_is_overridden(store, tmp_path, place, arguments, stdin):
    await write(store, "Port", "The port of billing is 80.")
    await write(store, "New port", "The port of billing is 443.")
    ok(await start_at_tip(store.root, "run"))
    book = ("--dir", tmp_path / "journal") if arguments[0] == "journal" else ()
    arguments, before = (*arguments, *book, "--repo", store.root), commits(store)
    refused = cli(*arguments, stdin=stdin)
    # A batch is refused as a whole, and each of its ops has a code of its own.
    cause = refused.data["results"][0] if arguments[0] == "apply" else refused.envelope
    assert (refused.status, cause["code"]) == (1, "ERR_CREDENTIAL_REFUSED")
    assert holds(place) in refused.stdout
    assert commits(store) == before
    assert not [it for it in tmp_path.rglob("*") if it.is_file() and VALUE.encode() in it.read_bytes()]
    data = cli(*arguments, "--allow-secrets", stdin=stdin).data
    assert data.get("results", [data])[0]["warnings"] == [holds(place)]
    # The journal answers with the entry itself.
    assert_hidden(refused, None if book else data, git(store.root, "log", "--format=%s", "--name-only"))
    assert_clean(store.root)


@pytest.mark.parametrize("value", ["refuse", "", "false", "wran"])
async def test_only_the_setting_warn_lets_one_through_and_a_clone_refuses_again(store, tmp_path, value):
    draft = fact("Key", f"It is {TOKEN}.")
    setting(store.root, " Warn")
    git(tmp_path, "clone", "-q", store.root, "clone")
    ok(await store.write(draft))
    setting(store.root, value)
    for refusing in (store, Store(tmp_path / "clone")):
        assert isinstance(failed(await refusing.write(draft)), CredentialRefused)


async def test_a_clients_name_a_device_and_a_delivery_id_bring_none_into_git(store, monkeypatch):
    monkeypatch.setenv("MEMHTML_DEVICE", TOKEN)
    with acting_as(f"agent {TOKEN}"):
        await write(store, "Port", "The port of billing is 80.")
    refused = await store.deliver(fact("Host", "The host is alpha."), delivery_id=TOKEN)
    assert isinstance(failed(refused), CredentialRefused)
    assert ok(await store.read(PATH)).author == "agent ghp_REDACTED"
    assert VALUE not in git(store.root, "log", "--patch")


async def test_a_session_whose_message_holds_one_keeps_its_log(store):
    ok(await start_at_tip(store.root, "run"))
    cli(*PUT, "--repo", store.root, stdin=line())
    commit = ("session", "commit", "--id", "run", "-m", TOKEN, "--repo", store.root)
    assert cli(*commit).envelope["code"] == "ERR_CREDENTIAL_REFUSED"
    assert cli(*commit, "--allow-secrets").status == 0 and len(ok(await store.list()).records) == 1


async def test_with_the_setting_warn_it_is_stored_with_a_warning(store):
    setting(store.root, "warn")
    done = ok(await store.write(fact(f"Key {TOKEN}", "It is a key.")))
    assert (done.path, done.warnings) == ("areas/inbox/key-ghp-redacted.html", (holds("the title"),))
    assert ok(await store.read(done.path)).title == f"Key {TOKEN}"
    shown = cli("update", done.path, "--tag", TOKEN, "--repo", store.root, terminal=True)
    assert f"Warning: {holds('a tag')}. If it is real, rotate it." in shown.stdout


async def test_the_setting_is_read_once_and_only_for_a_credential(store, monkeypatch):
    asked, real = [], screening.refuses_secrets
    monkeypatch.setattr(screening, "refuses_secrets", lambda root: asked.append(root) or real(root))
    assert ok(await store.write(fact())).warnings == () and not asked
    drafts = [fact("A", TOKEN), fact("B"), fact("C", tags=[TOKEN])]
    first, second, third = ok(await store.apply(drafts, continue_on_error=True)).results
    assert (first.findings[0], second.warnings, third.findings[0]) == (holds("the body"), (), holds("a tag"))
    assert asked == [store.root]


async def test_an_override_does_not_reach_the_writes_that_land_with_it(store):
    stores = [Store(store.root, allow_secrets=True), store] * 3
    drafts = [fact(f"Key {at}", f"Key {at} is {TOKEN}.") for at in range(len(stores))]
    *results, clean = await asyncio.gather(*map(Store.write, stores, drafts), store.write(fact()))
    assert [ok(it).warnings for it in results[::2]] == [(holds("the body"),)] * 3
    assert [failed(it).findings[0] for it in results[1::2]] == [holds("the body")] * 3
    assert ok(clean).warnings == ()


async def test_a_transaction_is_checked_with_its_message_and_reasons(store):
    async def change():
        with Do() as fx:
            async with store.transaction(fx, f"keep {TOKEN}") as tx:
                tx.archive(tx.write(fact("Key", f"It is {TOKEN}.")), reason=TOKEN)
            return tx.result
        return fx.failure

    setting(store.root, "warn")
    assert (await change()).warnings == tuple(map(holds, ("the message", "a reason", "the body")))
    setting(store.root, "refuse")
    before = commits(store)
    assert isinstance(await change(), CredentialRefused) and commits(store) == before


async def test_a_record_that_holds_one_can_still_be_put_right(store):
    path = await write(Store(store.root, allow_secrets=True), "Key", f"It is {TOKEN}.", tags=["keys", TOKEN])
    ok(await store.update(path, importance=2))
    path = ok(await store.correct(path, fact("Key", "It is in the vault."))).path
    ok(await store.update(path, tags=iter(["keys"])))
    assert ok(await store.read(path)).tags == ("keys",)


async def test_an_imported_note_is_skipped_or_warned_of(store, tmp_path):
    notes = tmp_path / "notes"
    notes.mkdir()
    (notes / "CLAUDE.md").write_text(f"- {TOKEN}{VALUE} is the key.\n- Deploy on Mondays.\n")
    (notes / "alias.md").write_text(f"---\naliases: [{TOKEN}]\n---\nIt has a second name.\n")
    for dry_run in (True, False):
        done = ok(await store.import_files(notes, dry_run=dry_run))
        reasons = " ".join(it.reason for it in done.skipped)
        assert (done.imported, len(done.skipped)) == (1, 2)
        assert holds("the body") in reasons and holds("an alias") in reasons
        assert_hidden(done)
    data = cli("import", notes, "--allow-secrets", "--repo", store.root).data
    assert (data["imported"], len(data["warnings"]), data["skipped"]) == (2, 2, [])
    assert_hidden(data, git(store.root, "log", "--name-only"))


async def test_an_exported_record_is_checked_when_it_comes_back(store, tmp_path):
    setting(store.root, "warn")
    ok(await store.archive(await write(store, "Old key", f"It was {TOKEN}.")))
    await write(store, "Key", author=TOKEN)
    ok(await store.export_files(tmp_path / "export"))
    ok(await (other := Store(tmp_path / "other")).init())
    done = ok(await other.import_files(tmp_path / "export"))
    assert done.imported == 0 and ["a GitHub token" in it.reason for it in done.skipped] == [True] * 2


async def test_a_delivery_is_refused_and_can_be_offered_again(store, tmp_path):
    async with ok(await StateStore.open(tmp_path / "state.db")) as state:
        ok(await state.commit(lambda tx: tx.remember(fact("Key", f"It is {TOKEN}."))))
        [refused] = ok(await state.deliver(store))
        [landed] = ok(await state.deliver(Store(store.root, allow_secrets=True), retry_refused=True))
    assert refused.status == "refused" and refused.reason.startswith(holds("the body"))
    assert (landed.status, landed.warnings) == ("delivered", (holds("the body"),))


async def test_the_journal_follows_its_repository_and_promotion_the_store(store, tmp_path):
    git(tmp_path, "init", "-q", "project")
    book = Journal(tmp_path / "journal", repository=tmp_path / "project")
    entry = JournalEntry(name="key", type="plan", refs=[EntryRef("command", "make")], body=f"Use {TOKEN}.")
    for unset in (book, Journal(tmp_path / "journal")):
        assert isinstance(failed(await unset.update(entry, allow_missing=True)), CredentialRefused)
    setting(tmp_path / "project", "warn")
    done = ok(await book.update(entry, allow_missing=True, store_root=tmp_path / "no-store"))
    assert done.warnings == (holds("the body"),)
    setting(store.root, "refuse")
    assert isinstance(failed(await book.update(entry, store_root=store.root)), CredentialRefused)
    ok(await book.update(JournalEntry(name="key", status="done")))
    assert failed(await book.promote("key", store=store)).findings[0] == holds("the article")
    promoted = ok(await book.promote("key", store=Store(store.root, allow_secrets=True)))
    assert promoted.warnings == (holds("the article"),)


async def test_a_tool_is_refused_and_has_no_override(store, tmp_path, monkeypatch):
    git(tmp_path, "init", "-q", "project")
    monkeypatch.chdir(tmp_path / "project")
    calls = {
        "memory_write": {"title": "Key", "memory_type": "semantic", "body": TOKEN},
        "journal_put": {"name": "key", "type": "plan", "refs": ["command: make"], "body": TOKEN},
    }
    for name, arguments in calls.items():
        result = await tools.call(tools.TOOLS[name], store, arguments)
        assert result.problem.error.startswith(holds("the body"))
        assert_hidden(result)
    for tool in tools.TOOLS.values():
        assert tool.schema["additionalProperties"] is False and "allow_secrets" not in str(tool.schema)


async def test_the_ported_session_calls_check_nothing(store):
    session, head = ok(await start_at_tip(store.root, "run"))
    session = ok(await append_ops(session, [Put("areas/key.html", html_of("Key", f"It is {TOKEN}."))]))
    assert ok(await commit_session(session, head, "key")).kind == "committed"


async def test_doctor_finds_those_that_are_stored(store):
    link = f'<p><mark>It is <a href="https://host.test/?key={TOKEN}">here</a>.</mark></p>'
    files = {
        f"areas/key-ghp-{VALUE.lower()}.html": html_of(f"Key {TOKEN}", "It is a key.", entities=[TOKEN]),
        "areas/link.html": html_of("Link", article_html=link),
        "areas/sound.html": html_of(),
        "areas/old.html": html_of("Old", f"It was {TOKEN}."),
    }
    commit_by_hand(store, files)
    archived = ok(await store.archive("areas/old.html")).to
    report = ok(await store.doctor())
    assert report.healthy and report.secrets == (
        StoredSecret(path=archived, warnings=(holds("the text"),)),
        StoredSecret(path="areas/key-ghp-*.html", warnings=(holds("the title"), holds("an entity"))),
        StoredSecret(path="areas/link.html", warnings=(holds("the markup"),)),
    )
    piped, shown = (cli("doctor", "--repo", store.root, terminal=it) for it in (False, True))
    assert len(piped.data["secrets"]) == 3 and "must be rotated" in shown.stdout
    assert_hidden(piped, shown)


def test_a_malformed_request_does_not_repeat_it(tmp_path):
    ran = cli(*NOTE, "--ref", f"login {TOKEN}", "--dir", tmp_path)
    assert "has no kind" in ran.envelope["error"]
    assert_hidden(ran)
