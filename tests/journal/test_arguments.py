"""Wrong arguments are refused, and other spellings of right ones are accepted."""

import math
from pathlib import Path

import pytest

from memhtml.failures import StorageFailure
from memhtml.journal import EntryRef, Journal, JournalEntry, UnknownEntryType, open_journal
from tests.journal.entries import entry, file_of, plan_file, put, save
from tests.support import failed, ok


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda journal: journal.update(entry("b"), allow_missing="no"), "allow_missing"),
        (lambda journal: journal.update(entry(body="New."), if_revision=0), "if_revision"),
        (lambda journal: journal.update(entry(body="New."), mask=b"body"), "mask"),
        (lambda journal: journal.update({"name": "a"}), "entry"),
        (lambda journal: journal.delete("b", allow_missing="no"), "allow_missing"),
        (lambda journal: journal.delete("a", if_revision=False), "if_revision"),
        (lambda journal: journal.delete(Path("a")), "name"),
        (lambda journal: journal.brief(budget=math.nan), "budget"),
        (lambda journal: Journal(journal.directory, wait=5), "wait"),
        (lambda _: entry(refs="doc: README.md"), "refs"),
        (lambda _: entry(refs=[("doc", "README.md")]), "refs"),
        (lambda _: entry(references=[2]), "references"),
    ],
)
async def test_a_wrong_argument_is_refused_by_name_and_changes_nothing(journal, call, argument):
    stored = await put(journal)
    with pytest.raises(TypeError, match=f"{argument} must be"):
        await call(journal)
    assert ok(await journal.list()) == (stored,)


@pytest.mark.parametrize("mask", [lambda: "status", lambda: iter(["status"])])
async def test_a_mask_may_be_one_string_or_an_iterator(journal, mask):
    await put(journal, status="open", body="Kept.")
    cleared = ok(await journal.update(JournalEntry(name="a"), mask=mask()))
    assert (cleared.status, cleared.body) == ("", "Kept.")


async def test_an_update_takes_a_type_in_any_case_but_a_file_does_not(journal):
    assert (await put(journal, type="Plan")).type == "plan"
    assert (await put(journal, type="PLAN", body="Again.")).type == "plan"
    assert "type: plan\n" in file_of(journal, "a").read_text()
    save(journal, "b", plan_file().replace("plan", "Plan"))
    assert isinstance(failed(await journal.get("b")), UnknownEntryType)


@pytest.mark.parametrize("budget", [8000.0, math.inf])
async def test_a_budget_may_be_a_float(journal, budget):
    await put(journal)
    assert ok(await journal.brief(budget=budget)) == ok(await journal.brief())


async def test_a_repository_may_be_a_string(journal, repository):
    (repository / "here.md").touch()
    await put(journal, refs=[EntryRef("doc", "here.md"), EntryRef("doc", "gone.md")])
    [issue] = ok(await Journal(journal.directory, repository=str(repository)).verify()).issues
    assert "gone.md" in issue.message


async def test_a_home_that_does_not_exist_is_a_failure(repository):
    failure = failed(await open_journal(directory=Path("~no-such-user-here/journal")))
    assert isinstance(failure, StorageFailure)
    assert "home directory" in str(failure)


async def test_a_bug_while_opening_is_not_taken_for_a_storage_failure(repository, monkeypatch):
    def bug(_):
        raise NotImplementedError

    monkeypatch.setattr("memhtml.journal._journal.top_level", bug)
    with pytest.raises(NotImplementedError):
        await open_journal()
