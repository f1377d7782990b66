"""The journal's refs to lines are checked as citations are."""

from memhtml.journal import EntryRef, JournalEntry, open_journal
from tests.citations.projects import CITE, FUNCTION, HEADER, RETRY
from tests.support import ok


async def test_a_ref_to_lines_follows_its_code(project, tmp_path):
    journal = ok(await open_journal(directory=tmp_path / "journal"))
    entry = JournalEntry(name="retries", type="pointer", refs=[EntryRef("node", f"file:{CITE}")])

    async def issues():
        return [(issue.code, issue.message.rpartition(" ")[2]) for issue in ok(await journal.verify()).issues]

    ok(await journal.update(entry, allow_missing=True))
    project.write({"src/retry.py": None, "lib/calls.py": FUNCTION})
    ok(await journal.update(entry))
    assert await issues() == []
    project.write({"src/retry.py": RETRY.replace("30", "45"), "lib/calls.py": None})
    [(code, place)] = await issues()
    assert code == "changed-ref" and CITE in place
    ok(await journal.update(entry))
    assert await issues() == []
    project.write({"src/retry.py": HEADER})
    assert [code for code, _ in await issues()] == ["unresolvable-ref"]
    ok(await journal.delete("retries"))
    assert not list(journal.directory.glob("evidence/*"))
