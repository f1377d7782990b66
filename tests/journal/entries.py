"""Entries and files for the journal's tests."""

from pathlib import Path

from memhtml.journal import EntryRef, JournalEntry
from tests.support import ok

FIXTURE = Path(__file__).parent / "fixtures" / "orchard"
REF = EntryRef("command", "make test")
REFS = "refs:\n  - kind: command\n    target: make test\n"
ALL_FIELDS = ("type", "status", "refs", "references", "body", "excerpt")


def entry(name="a", type="plan", refs=(REF,), **fields):
    return JournalEntry(name=name, type=type, refs=refs, **fields)


async def put(journal, *arguments, **fields):
    return ok(await journal.update(entry(*arguments, **fields), allow_missing=True))


def file_of(journal, name):
    return journal.directory / "records" / f"{name}.md"


def save(journal, name, content):
    """Write an entry's file as an editor would."""
    path = file_of(journal, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def plan_file(more="", body=""):
    return f"---\ntype: plan\n{REFS}{more}---\n{body}"


def names(entries):
    return [each.name for each in entries]
