import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from memhtml._cli._commands.journal import journal as commands
from memhtml.journal import Journal
from tests.journal.entries import FIXTURE, plan_file, save
from tests.support import cli, cli_process

PLAN = ("--type", "plan", "--ref", "command: make test")

pytestmark = pytest.mark.usefixtures("repository")


def journal(*arguments, **options):
    return cli("journal", *arguments, **options)


def own_journal():
    return Journal(Path(journal("dir").data["dir"]))


def test_put_answers_the_entry_that_get_and_ls_give(set_clock):
    set_clock(100)
    written = journal("put", "a", *PLAN, "--ref", "node: file:a.py", "--reference", "a", "--status", "no")
    assert written.data == {
        "name": "a",
        "type": "plan",
        "status": "no",
        "refs": [{"kind": "command", "target": "make test"}, {"kind": "node", "target": "file:a.py"}],
        "references": ["a"],
        "created": 100,
        "updated": 100,
        "revision": written.data["revision"],
    }
    assert journal("get", "a").envelope == written.envelope
    assert journal("ls").data == {"records": [written.data], "issues": []}
    assert journal("delete", "a").data == {"deleted": "a"}
    assert journal("ls").data == {"records": [], "issues": []}


def test_an_empty_value_keeps_a_field_and_clear_empties_it():
    journal("put", "a", *PLAN, "--status", "open", "--body", "Kept.")
    assert journal("put", "a", "--amend", "--status", "").data["status"] == "open"
    cleared = journal("put", "a", "--clear", "status", "--reference", "a").data
    assert ("status" in cleared, cleared["body"], cleared["references"]) == (False, "Kept.", ["a"])


@pytest.mark.parametrize(
    ("arguments", "code", "status"),
    [
        (("get", "absent"), "ERR_PATH_NOT_FOUND", 1),
        (("delete", "absent"), "ERR_PATH_NOT_FOUND", 1),
        (("put", "absent", "--amend", *PLAN), "ERR_PATH_NOT_FOUND", 1),
        (("put", "new", "--ref", "doc: x"), "ERR_INVALID_MEMORY", 1),
        (("put", "a", "--ref", "README.md"), "ERR_INVALID_MEMORY", 1),
        (("put", "a", "--type", "decision"), "ERR_INVALID_MEMORY", 1),
        (("put", "a", "--status", "x", "--clear", "status"), "ERR_INVALID_MEMORY", 1),
        (("put", "a", "--body", "\udcff"), "ERR_INVALID_MEMORY", 1),
        (("put", "a", "--status", "x", "--if-revision", "0"), "ERR_ENTRY_CHANGED", 1),
        (("delete", "a", "--if-revision", "0"), "ERR_ENTRY_CHANGED", 1),
        (("brief", "--budget", "10"), "ERR_INVALID_FLAG", 2),
        (("ls", "--dir", ""), "ERR_INVALID_FLAG", 2),
        (("ls", "--dir", FIXTURE / "records"), "ERR_NOT_A_JOURNAL", 1),
        (("cursor", "content"), "ERR_UNEXPECTED_ARGUMENT", 2),
    ],
)
def test_a_failure_has_a_code_and_advice_and_changes_nothing(arguments, code, status):
    stored = journal("put", "a", *PLAN).data
    ran = journal(*arguments)
    assert (ran.status, ran.envelope["code"]) == (status, code)
    assert ran.envelope["suggestions"]
    assert journal("ls").data["records"] == [stored]


@pytest.mark.parametrize(("command", "records"), [("ls", list), ("verify", int)])
def test_only_an_error_makes_the_status_1_and_the_answer_is_still_given(command, records):
    path = save(own_journal(), "hunch", "---\ntype: hunch\n---\n")
    warned = journal(command)
    assert (warned.status, warned.data["records"]) == (0, records())
    assert warned.data["issues"][0].keys() == {"severity", "code", "path", "message", "hint"}
    assert warned.data["issues"][0]["path"] == str(path)
    journal("put", "a", *PLAN, "--reference", "hunch")
    broken = journal(command)
    assert (broken.status, broken.envelope["code"]) == (1, "ERR_INVALID_MEMORY")
    assert broken.data["records"]
    assert broken.data["issues"][1].items() >= {"code": "missing-reference", "record": "a"}.items()


def test_bare_output_holds_only_names_and_errors_go_aside():
    assert journal("put", "b", *PLAN, "--body", "About DNS.", "-o", "name").stdout == "b\n"
    journal("put", "a", *PLAN)
    assert journal("ls", "--grep", "dns", "-o", "name") == (0, "b\n", "")
    save(own_journal(), "broken", "?")
    listed, missing = journal("ls", "-o", "name"), journal("get", "c", "-o", "name")
    assert (listed.status, listed.stdout, missing.status, missing.stdout) == (1, "a\nb\n", 1, "")
    assert "broken.md" in listed.stderr
    assert "no entry 'c'" in missing.stderr
    assert journal("verify", "-o", "name").stdout == "broken\n"
    assert journal("get", "a", "-o", "json", terminal=True).data["name"] == "a"


def test_dir_opens_any_journal_from_anywhere_and_renames_nothing(tmp_path, monkeypatch):
    theirs = shutil.copytree(FIXTURE, tmp_path / "state/magus/memory/orchard-bdf82dd73378")
    monkeypatch.chdir(tmp_path)
    assert journal("ls").envelope["code"] == "ERR_REPO_REQUIRED"
    assert journal("--dir", theirs, "verify").data == {"records": 4, "issues": []}
    assert journal("put", "keep-sqlite", "--status", "done", "--dir", theirs).status == 0
    assert journal("cursor", "--dir", theirs).data["cursor"] == "Stopped halfway through the import work.\n\n"
    assert sorted(path.name for path in theirs.iterdir()) == ["cursor.md", "records"]
    assert [path.name for path in (tmp_path / "state").iterdir()] == ["magus"]


def test_the_brief_is_the_same_markdown_in_every_form():
    data = journal("brief", "--dir", FIXTURE).data
    assert (data["whole"], data["shortened"], data["omitted"]) == (3, 0, 0)
    assert journal("brief", "--dir", FIXTURE, "-o", "markdown").stdout == data["markdown"]
    assert journal("brief", "--dir", FIXTURE, terminal=True).stdout == data["markdown"]


@pytest.mark.parametrize("arguments", [("ls",), ("get", "a"), ("verify",), ("brief",), ("cursor",)])
def test_text_is_inert_on_a_terminal(arguments):
    book = own_journal()
    fields = '  - {kind: doc, target: "[red]\\e[2J"}\nstatus: "\\e[2J"\nupdated: 999999999999999999\n'
    save(book, "a", plan_file(fields, "[red]\x1b[2J"))
    (book.directory / "cursor.md").write_text("[red]\x1b[2J")
    ran = journal(*arguments, terminal=True)
    assert ran.status == 0
    assert "[red]" in ran.stdout
    assert "\x1b[2J" not in ran.stdout


def test_a_long_list_on_a_terminal_has_an_inert_line_for_each_entry():
    book = own_journal()
    for number in range(201):
        save(book, f"a{number}", plan_file('  - {kind: doc, target: x}\nstatus: "\\e[2J"\n', "Next."))
    shown = journal("ls", terminal=True).stdout
    assert shown.count("Next.\n") == 201 and "\x1b[2J" not in shown


@pytest.mark.parametrize("name", commands.commands)
def test_every_help_has_an_example(name):
    assert f"memhtml journal {name}" in journal(name, "--help").stdout.partition("Example:")[2]


def test_a_process_in_a_subdirectory_finds_the_journal(repository):
    journal("put", "a", *PLAN)
    (repository / "src").mkdir()
    assert cli_process("journal", "ls", "-o", "name", cwd=repository / "src").stdout == "a\n"


def test_importing_the_journal_loads_neither_the_store_nor_yaml():
    script = "import sys, memhtml.journal, memhtml._cli._commands.journal; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "memhtml.journal" in loaded
    assert not {"memhtml.store", "memhtml.record", "yaml", "rich"} & set(loaded)
