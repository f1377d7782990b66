import os

import pytest
from returns.io import IOFailure, IOSuccess

from memhtml.journal import EntryRef, Verification, open_journal
from tests.journal.entries import REFS, file_of, names, plan_file, put, save
from tests.support import ok


def summary(issues):
    return [(issue.code, issue.severity, issue.path.name, issue.entry) for issue in issues]


async def test_issues_come_in_order_and_hide_no_readable_entry(journal):
    await put(journal, "s-b", status="STALE", references=["gone", "hunch", "s", "gone"])
    await put(journal, "s", status="stale", references=["a"])
    await put(journal, "old", status="not stale")
    save(journal, "a", plan_file("name: b\n"))
    save(journal, "a-untyped", f"---\n{REFS}---\n")
    save(journal, "hunch", "---\ntype: hunch\n---\n")
    save(journal, "z", b"\xff")
    found = ok(await journal.inspect())
    assert names(found.entries) == names(ok(await journal.list())) == ["old", "s", "s-b"]
    assert summary(found.issues) == [
        ("unknown-entry-type", "warning", "a-untyped.md", None),
        ("invalid-entry", "error", "a.md", None),
        ("unknown-entry-type", "warning", "hunch.md", None),
        ("invalid-entry", "error", "z.md", None),
        ("stale-entry", "warning", "s.md", "s"),
        ("stale-entry", "warning", "s-b.md", "s-b"),
        ("missing-reference", "error", "s.md", "s"),
        *[("missing-reference", "error", "s-b.md", "s-b")] * 3,
    ]
    assert ok(await journal.verify()) == Verification(entries=3, issues=found.issues)


async def test_every_kind_of_bad_file_is_one_issue_and_can_be_deleted(journal):
    await put(journal, "good")
    save(journal, "empty", "")
    save(journal, "hunch", "---\ntype: hunch\n---\n")
    save(journal, "My Notes", plan_file())
    file_of(journal, "dangling").symlink_to("nowhere")
    file_of(journal, "loop").symlink_to("loop.md")
    os.mkfifo(file_of(journal, "pipe"))
    found = ok(await journal.inspect())
    assert (names(found.entries), len(found.issues)) == (["good"], 6)
    for issue in found.issues:
        assert ok(await journal.delete(issue.path.stem)) is True
    assert os.listdir(journal.directory / "records") == ["good.md"]


async def test_a_scan_skips_directories_and_other_files(journal):
    await put(journal)
    file_of(journal, "folder").mkdir()
    (journal.directory / "records/a.md.tmp.123").write_text("half")
    found = ok(await journal.inspect())
    assert (names(found.entries), found.issues) == (["a"], ())


async def test_deleting_does_not_look_for_entries_that_refer_to_it(journal):
    await put(journal, "a", references=["b"])
    await put(journal, "b")
    assert ok(await journal.delete("b")) is True
    assert [issue.code for issue in ok(await journal.inspect()).issues] == ["missing-reference"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dns", ["not-dns"]),
        ("PARSE THE CAFE\u0301", ["next"]),
        ("部署", ["next"]),
        ("a[0].*", ["not-dns"]),
        ("blocked", ["next"]),
        ("src/app", ["not-dns"]),
        ("next", ["next", "not-dns"]),
        ("blocked parse", []),
        ("p.rse", []),
    ],
)
async def test_grep_finds_literal_text_in_any_field(journal, text, expected):
    await put(journal, "next", status="blocked", body="Parse the\ncafé 讨论部署方案")
    evidence = {"refs": [EntryRef("node", "file:src/app.py")], "references": ["next"]}
    await put(journal, "not-dns", "elimination", body="No.", excerpt="a[0].* = 1", **evidence)
    found = ok(await journal.inspect(grep=text))
    assert (names(found.entries), found.issues) == (expected, ())


async def test_a_resolver_is_asked_about_every_ref_and_its_words_are_dropped(journal):
    refs = (EntryRef("output", "o1"), EntryRef("query", "q"), EntryRef("output", "o1"))
    await put(journal, refs=refs, status="stale")
    asked = []

    async def resolve(ref):
        asked.append(ref)
        return IOFailure("private words") if ref.kind == "output" else IOSuccess(None)

    found = ok(await journal.verify(resolve=resolve))
    assert (found.entries, tuple(asked)) == (1, refs)
    assert summary(found.issues)[1:] == [("unresolvable-ref", "warning", "a.md", "a")] * 2
    assert "private" not in repr(found)


async def test_by_default_files_resolve_against_the_repository(repository, tmp_path):
    (repository / "docs").mkdir()
    for name in ("docs/a b.md", "c#.md", "app.py", "../outside.md"):
        (repository / name).write_text("")
    docs = ["docs", "docs/a b.md#usage", "c#.md", "/docs/a b.md", "./app.py:12", str(repository / "app.py")]
    docs += ["file:app.py", f"file://{repository}/docs/a%20b.md", "https://example.invalid/x"]
    nodes = ["file:app.py:3:7", "file: app.py::test_it", "symbol:gone", "memory:unchecked.html"]
    there = [EntryRef("doc", target) for target in docs] + [EntryRef("node", target) for target in nodes]
    gone = [EntryRef("doc", target) for target in ("gone.md", "../outside.md", str(tmp_path), "a\0b", "#x")]
    gone += [EntryRef("node", target) for target in ("file:gone.py", "file:", "file:" + "x" * 5000)]
    journal = ok(await open_journal(repository / "docs"))
    for index, ref in enumerate(there):
        await put(journal, f"there-{index}", refs=[ref])
    for index, ref in enumerate(gone):
        await put(journal, f"gone-{index}", refs=[ref])
    found = ok(await journal.verify())
    assert [issue.entry for issue in found.issues] == [f"gone-{index}" for index in range(len(gone))]


async def test_verify_never_runs_a_command(repository):
    journal = ok(await open_journal())
    await put(journal, refs=[EntryRef(kind, "touch ran") for kind in ("command", "query", "output")])
    assert ok(await journal.verify()).issues == ()
    assert not (repository / "ran").exists()
