"""An update changes the fields that it names, and leaves the rest of a file as a person wrote it."""

import re

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml._core.os import files
from memhtml.journal import EntryChanged, EntryRef, JournalEntry
from memhtml.journal._format import parse
from memhtml.journal._revising import revised
from tests.journal.entries import REF, plan_file, put, save
from tests.journal.test_format import valid_entries
from tests.support import failed, ok

TYPED = """\
---
# Café: ask Ana first
owner: 'ana'   # until May
type: "elimination"
name: a
status: open  # not yet # really

refs:  # newest first
  # the quick one
  - {kind: command, target: make test}
  - kind: doc  # stale?
    target: "a # b"
    line: 7
references: [x, y]  # both
excerpt: |  # from the log
  # no comment
  text
updated: 5
created: 5
      # the end
---
    indented body
"""
COMMENTS = ["Café: ask Ana first", "until May", "not yet # really", "newest first", "the quick one"]
COMMENTS += ["stale?", "both", "from the log", "the end"]
DOC = EntryRef("doc", "a # b")


def changed(text, **fields):
    stored = parse("a", text.encode())
    entry = attrs.evolve(stored.entry, **fields)
    data = revised(text.encode(), stored, entry)
    again = parse("a", data)
    assert again.entry == attrs.evolve(entry, body=entry.body.strip(), excerpt=entry.excerpt.rstrip("\n"))
    assert again.unknown == stored.unknown
    return data.decode()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_an_update_changes_only_the_lines_of_its_fields(journal, newline):
    path = save(journal, "a", TYPED.replace("\n", newline))
    updated = ok(await journal.update(JournalEntry(name="a", status="done"))).updated
    expected = TYPED.replace("status: open", "status: done").replace("updated: 5", f"updated: {updated}")
    assert path.read_text() == expected


def test_the_items_that_stay_in_a_list_keep_their_lines():
    text = changed(TYPED, refs=[DOC, EntryRef("doc", "new"), REF])
    assert text[text.index("refs:") : text.index("references:")] == (
        'refs:  # newest first\n  - kind: doc  # stale?\n    target: "a # b"\n    line: 7\n'
        "  - kind: doc\n    target: new\n  # the quick one\n  - {kind: command, target: make test}\n"
    )


def test_a_new_field_takes_its_usual_place():
    text = changed(plan_file("# mine\nowner: ana\n"), status="open", updated=9)
    assert re.findall(r"(?m)^(?:\w+|#)", text) == ["name", "type", "status", "refs", "updated", "#", "owner"]


@pytest.mark.parametrize(
    "text",
    [
        "---\n{type: plan, status: a, # kept\n refs: [{kind: doc, target: x}]}\n---\n",
        plan_file("status: &s a # kept\nwas: *s\n"),
        plan_file("was: &s a\nstatus: *s # kept\n"),
        plan_file("? status # kept\n: a\n"),
        plan_file("status: # kept\n"),
        plan_file("status: 'a\n  b' # kept\n...\n"),
        "---\n  type: plan # kept\n  refs:\n  -\n    kind: doc\n    target: x\n---\n",
    ],
)
def test_a_comment_outlives_any_layout(text):
    assert changed(text, status="b", refs=[REF], excerpt="x\ny").count("# kept") == 1


@settings(max_examples=100)
@given(valid_entries, st.sets(st.sampled_from(["status", "refs", "references", "excerpt", "body"])))
def test_no_update_drops_or_doubles_a_comment(entry, names):
    text = changed(TYPED, **{name: getattr(entry, name) for name in names})
    assert [text.count(f"# {comment}\n") for comment in COMMENTS] == [1] * len(COMMENTS)


@pytest.fixture
def saved_meanwhile(journal, monkeypatch):
    """An entry that an editor saves while the next update waits for the disk."""
    path, sync = save(journal, "a", plan_file()), files.sync_descriptor

    def saving(descriptor):
        monkeypatch.setattr(files, "sync_descriptor", sync)
        path.write_text(plan_file(body="By hand."))

    monkeypatch.setattr(files, "sync_descriptor", saving)
    return path


async def test_an_edit_that_is_saved_during_an_update_is_kept(journal, saved_meanwhile):
    updated = await put(journal, status="done")
    assert (updated.status, updated.body) == ("done", "By hand.")
    assert ok(await journal.get("a")) == updated and [*saved_meanwhile.parent.iterdir()] == [saved_meanwhile]


async def test_such_an_edit_fails_an_update_of_the_revision_before_it(journal, saved_meanwhile):
    before = ok(await journal.get("a"))
    assert isinstance(failed(await journal.update(before, if_revision=before.revision)), EntryChanged)
    assert ok(await journal.get("a")).body == "By hand."
