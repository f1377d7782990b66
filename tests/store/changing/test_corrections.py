"""A correction keeps all that its draft does not replace. tests/test_fields.py has the rows of the table."""

import pytest

from memhtml._core.format.identity import article_data
from memhtml._core.planning.edits import with_value
from memhtml.record import Draft, Facet
from tests.store.facts import commit_by_hand, edges, fact, write
from tests.support import ok

FACETS = (
    "<p><mark>The kiln fires on Monday.</mark></p>"
    "<dl><dt>owner</dt><dd>Ana &amp; Bo</dd><dt>glaze</dt><dd>celadon</dd><dd>shino</dd></dl>"
)
OWNER, GLAZES = Facet("owner", "Ana & Bo"), [Facet("glaze", "celadon"), Facet("glaze", "shino")]
CLAIM = "The limit is 3."


async def corrected(store, path, body="", **fields):
    done = ok(await store.correct(path, Draft(title="Corrected", body=body, **fields)))
    return ok(await store.read(done.path))


async def test_only_what_was_about_the_old_wording_stays_behind(store):
    path = await write(
        store,
        aliases=["kiln two"],
        confidence=0.7,
        author="ana",
        session_id="s1",
        valid_until="2099-01-01",
        article_data=(("source", "wiki"), ("shelf", "4")),
    )
    html = with_value(with_value(ok(await store.read(path)).html, "reprieves", "2"), "needs-revision", "true")
    commit_by_hand(store, {path: html})
    new = await corrected(store, path, "It is otherwise.", article_data=(("shelf", "5"),))
    assert (new.aliases, new.confidence, new.reprieves) == (("kiln two",), 0.7, 2)
    assert article_data(new).items() >= {"source": "wiki", "shelf": "5"}.items()
    assert (new.author, new.session_id, new.valid_until, new.needs_revision) == (None, None, None, None)
    assert new.stated_hash == new.content_hash


async def test_facets_outlast_corrections_in_prose_and_an_export(store, tmp_path):
    path = await write(store, article_html=FACETS)
    for text in ("The kiln fires on Tuesday.", "The kiln fires on Friday."):
        new = await corrected(store, path, text)
        assert (new.text, new.facets, new.warnings) == (text, (OWNER, *GLAZES), ())
        assert new.stated_hash == new.content_hash
        path = new.path
    assert [record.path for record in ok(await store.list(facets={"glaze": "shino"})).records] == [path]
    assert ok(await store.write(fact("Again", text))).path == path
    ok(await store.export_files(tmp_path / "vault"))
    other = type(store)(tmp_path / "other")
    ok(await other.init())
    ok(await other.import_files(tmp_path / "vault"))
    assert ok(await other.read(path)).facets == new.facets


async def test_a_facet_is_replaced_by_one_with_its_name(store):
    path = await write(store, article_html=FACETS)
    markup = "<p><mark>The kiln fires on Friday.</mark></p><dl><dt>glaze</dt><dd>ash</dd></dl>"
    assert (await corrected(store, path, article_html=markup)).facets == (Facet("glaze", "ash"), OWNER)


async def test_a_facet_that_was_edited_in_the_text_has_the_new_value(store):
    old = ok(await store.read(await write(store, article_html=FACETS)))
    new = await corrected(store, old.path, old.text.replace("Ana & Bo", "Cy"))
    assert new.facets == (*GLAZES, Facet("owner", "Cy"))


async def test_the_facet_that_tells_copies_apart_is_not_kept(store):
    await write(store, body=CLAIM, workspace="one")
    copy = await write(store, body=CLAIM, workspace="two")
    assert ok(await store.read(copy)).facets == (Facet("workspace", "two"),)
    assert (await corrected(store, copy, "The limit is 5.")).facets == ()


@pytest.mark.parametrize(
    ("text", "claim"),
    [
        ("We looked again. The limit is 3. Log each try.", CLAIM),
        ("We looked again.\r\n\r\n- The limit\r\nis 3.\r\n- Log each try.", CLAIM),
        ("We looked again. The limit is 5.", "We looked again."),
        ("We looked again. The limit is 3.5 now.", "We looked again."),
        ("We looked again. Nobody thinks The limit is 3.", "We looked again."),
        ("We looked again.\n\n```\nThe limit is 3.\n```", "We looked again."),
    ],
)
async def test_a_chosen_claim_is_kept_while_it_stands_in_the_text(store, text, claim):
    path = await write(store, article_html=f"<p>We had a look. <mark>{CLAIM}</mark></p>")
    new = await corrected(store, path, text)
    assert (new.claim, new.text) == (claim, text.replace("\r\n", "\n"))


async def test_a_chosen_claim_need_not_be_a_sentence(store):
    old = ok(
        await store.read(await write(store, claim="Fire slowly", body="or the pots crack. It took 9 h."))
    )
    new = await corrected(store, old.path, old.text.replace("9 h", "12 h"))
    assert new.claim == "Fire slowly"
    assert (await corrected(store, new.path, "Fire slowly at first.")).claim == "Fire slowly at first."


async def test_a_claim_that_nobody_chose_is_the_first_sentence_again(store):
    path = await write(store, body=f"{CLAIM} Log each try.")
    assert (await corrected(store, path, f"Retries are off. {CLAIM}")).claim == "Retries are off."


async def test_a_given_claim_replaces_a_chosen_one(store):
    path = await write(store, article_html=f"<p>We had a look. <mark>{CLAIM}</mark></p>")
    assert (await corrected(store, path, CLAIM, claim="Retries are off.")).claim == "Retries are off."


ADR = "# {}\n\n## Status\n\n{}\n\n## Context\n\nWe need a database.\n\n## Decision\n\nWe will use {}.\n"


@pytest.fixture
async def decisions(store, tmp_path):
    """The folder of two imported decisions, the first one's record, and that of the one which supersedes it."""
    folder = tmp_path / "adr"
    folder.mkdir()
    (folder / "0001-mysql.md").write_text(ADR.format("MySQL", "Accepted", "MySQL"))
    (folder / "0002-postgres.md").write_text(ADR.format("Postgres", "Accepted. Supersedes ADR 1", "Postgres"))
    ok(await store.import_files(folder))
    by_title = {record.title: record for record in ok(await store.head()).records()}
    return folder, by_title["MySQL"], by_title["Postgres"]


async def test_an_imported_note_keeps_its_claim_and_its_supersedes_edge(store, decisions):
    _, first, second = decisions
    path = second.path
    for need in ("a good database", "a fast database"):
        done = ok(await store.correct(path, fact(need, second.text.replace("a database", need))))
        path, new = done.path, ok(await store.read(done.path))
        assert new.claim == "We will use Postgres."
        assert await edges(store, path) == [("supersedes", first.path), ("supersedes", done.archived_path)]
    assert "data-import" not in new.html
    assert ok(await store.resolve(first.path)).path == first.path


async def test_an_edge_that_an_edited_note_has_lost_is_not_kept(store, decisions):
    folder, first, second = decisions
    (folder / "0002-postgres.md").write_text(ADR.format("Postgres", "Accepted", "Postgres 17"))
    ok(await store.import_files(folder))
    new = ok(await store.resolve(second.path))
    assert new.claim == "We will use Postgres 17."
    assert ("supersedes", first.path) not in await edges(store, new.path)
