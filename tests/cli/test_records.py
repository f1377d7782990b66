import pytest

from tests.cli.lines import jsonl, problem, write
from tests.support import assert_clean, cli, git

WRITE = ("write", "--title", "Retry limit", "--type", "Semantic", "--claim", "The retry limit is 3.")
PATH = "areas/inbox/retry-limit.html"


def test_a_record_goes_through_its_life_from_the_shell(root):
    written = cli(*WRITE, "--body", "One.", "--body", "Two.", "--entity", "system:x", "--importance", "7")
    assert written.envelope["type"] == "memory.written"
    assert (written.data["path"], written.data["created"]) == (PATH, True)
    detail = cli("read", f"/{PATH}").data
    assert detail["html"] == "<p><mark>The retry limit is 3.</mark> One.</p>\n<p>Two.</p>"
    assert (detail["metas"]["importance"], detail["entities"]) == (7, ["system:x"])

    other = cli("apply", stdin=jsonl(write("Other"))).data["results"][0]["path"]
    assert cli("link", other, "Part-Of", PATH).data["rel"] == "part_of"
    moved = cli("move", PATH, "projects/x/").data["to"]
    corrected = cli("correct", moved, "--title", "Raised", "--claim", "It is 5.", "--reason", "outage").data
    assert cli("read", other).data["links"] == [{"rel": "part_of", "href": f"/{corrected['path']}"}]
    assert cli("unlink", other, "part_of", corrected["path"]).data["commitSha"]
    assert cli("archive", other, "--reason", "done").data["archivePath"].endswith(other)
    assert [it["kind"] for it in cli("history", PATH).data["events"]] == [
        "written",
        "moved",
        "archived",
        "corrected",
    ]
    assert [it["path"] for it in cli("list", "--workspace", "x").data["files"]] == [corrected["path"]]
    status = cli("status").data
    assert (status["countsByType"], status["archivedCount"], status["dirty"]) == ({"semantic": 1}, 2, False)
    assert cli("doctor").data["healthy"]
    assert_clean(root)


def test_a_task_takes_a_status_and_a_due_date(root):
    path = cli("write", "--title", "T", "--type", "task", "--claim", "Do it.", "--due", "2031-01-01").data[
        "path"
    ]
    done = cli("correct", path, "--title", "Done", "--claim", "Did it.", "--status", "Done").data["path"]
    metas = cli("read", done).data["metas"]
    assert (metas["taskStatus"], metas["dueAt"]) == ("done", "2031-01-01")


def test_writing_again_says_where_the_fact_is(root):
    cli(*WRITE)
    again = cli(*WRITE)
    assert (again.status, again.data["existingPath"], again.data["commitSha"]) == (0, PATH, None)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("wrte",), (2, "ERR_UNKNOWN_COMMAND")),
        (("write", "--type", "semantic"), (2, "ERR_MISSING_ARGUMENT")),
        (WRITE[:5], (2, "ERR_MISSING_ARGUMENT")),
        ((*WRITE, "--article-html", "<p>x</p>"), (2, "ERR_INVALID_FLAG")),
        ((*WRITE, "--confidence", "2"), (2, "ERR_INVALID_FLAG")),
        ((*WRITE, "--confidence", "nan"), (1, "ERR_INVALID_MEMORY")),
        ((*WRITE, "--path", "../x.html", "--strict-path"), (1, "ERR_INVALID_MEMORY")),
        (("status", "extra"), (2, "ERR_UNEXPECTED_ARGUMENT")),
        (("apply", "ops.jsonl"), (2, "ERR_UNEXPECTED_ARGUMENT")),
        (("apply", "--file", "absent.jsonl"), (2, "ERR_PATH_NOT_FOUND")),
        (("list", "--facet", "env"), (2, "ERR_INVALID_FLAG")),
        (("read", "areas/no.html"), (1, "ERR_PATH_NOT_FOUND")),
        (("status", "--repo", "absent"), (1, "ERR_NO_STORE")),
    ],
)
def test_a_mistake_gets_its_code_and_changes_nothing(root, arguments, expected):
    assert problem(cli(*arguments)) == expected
    assert git(root, "rev-list", "--count", "HEAD") == "1"


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        ("", "ERR_MISSING_ARGUMENT", "no ops"),
        (jsonl(write("A")) + "\n{", "ERR_INVALID_FLAG", "line 3: not JSON"),
        ("[]", "ERR_INVALID_FLAG", "object"),
        ("[" * 100_000, "ERR_INVALID_FLAG", "not JSON"),
        ('{"op":"write","op":"write"}', "ERR_INVALID_FLAG", "twice"),
        ('{"Op":"write"}', "ERR_INVALID_FLAG", "'Op'"),
        (jsonl({"op": "erase"}), "ERR_INVALID_FLAG", "erase"),
        (jsonl(write(" ")), "ERR_MISSING_ARGUMENT", '"title"'),
        (jsonl(write("A", colour="red")), "ERR_INVALID_FLAG", "colour"),
        (jsonl(write("A", tags=[1])), "ERR_INVALID_FLAG", "tags: 1 is not of type 'string'"),
        (jsonl(write("A", importance=True)), "ERR_INVALID_FLAG", "importance: True is not of type 'integer'"),
        (jsonl(write("A")).encode("utf-16"), "ERR_INVALID_FLAG", "UTF-8"),
        (jsonl(write("A", "x" * 8_000_000)), "ERR_INVALID_FLAG", "too long"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_input_is_refused_by_line(root, text, code, said):
    ran = cli("apply", stdin=text)
    assert problem(ran) == (2, code) and said in ran.envelope["error"]
    assert git(root, "rev-list", "--count", "HEAD") == "1"


def test_input_reads_the_same_however_it_was_saved(root, tmp_path):
    clean = jsonl(
        write("Á", "Line\u2028separator.", tag="b", tags=["", "c"], importance="7", due=None), write("B")
    )
    paths = [row["path"] for row in cli("apply", "-", stdin=clean).data["results"]]
    record = cli("read", paths[0]).data
    assert (record["tags"], record["metas"]["importance"]) == (["b", "c"], 7)
    saved = "\ufeff\r\n" + clean.replace("\n", "\r\n \r\n").rstrip().replace('"semantic"', '"Semantic"')
    (tmp_path / "ops").write_bytes(saved.encode())
    assert [row["existing_path"] for row in cli("apply", "--file", tmp_path / "ops").data["results"]] == paths


def test_an_aborted_batch_exits_1_and_keeps_its_data(root):
    ops = jsonl(write("A"), write("B", type="gossip"))
    aborted = cli("apply", stdin=ops)
    assert problem(aborted) == (1, "ERR_INVALID_MEMORY") and aborted.envelope["type"] == "batch.applied"
    assert [(row["skipped"], row["code"]) for row in aborted.data["results"]] == [
        (True, None),
        (False, "ERR_INVALID_MEMORY"),
    ]
    partly = cli("apply", "--continue-on-error", "--session-id", "run-1", stdin=ops)
    assert (partly.status, partly.data["summary"]["written"], partly.data["summary"]["failed"]) == (0, 1, 1)
    assert cli("read", "areas/inbox/a.html").data["metas"]["sessionId"] == "run-1"


def test_a_batch_reports_conflicts_and_consolidation(root):
    ports = [write(f"P{n}", f"The port of billing is {n}.") for n in range(4)]
    rows = cli("apply", "--detect-conflicts", stdin=jsonl(*ports[:2])).data["results"]
    conflict = {"path": "areas/inbox/p0.html", "batch_index": 0, "claim": "The port of billing is 0."}
    assert [row["conflict"] for row in rows] == [None, conflict]
    data = cli("apply", "--consolidate", "last-wins", stdin=jsonl(*ports[2:])).data
    assert [row["consolidated_into"] for row in data["results"]] == [1, None]
    assert (data["summary"]["written"], data["summary"]["consolidated"]) == (1, 1)


def test_an_unhealthy_doctor_exits_1_until_it_is_fixed(root):
    cli("apply", stdin=jsonl(write("A"), write("B")))
    cli("link", "areas/inbox/a.html", "supports", "areas/inbox/b.html")
    git(root, "mv", "areas/inbox/b.html", "areas/b.html")
    git(root, "commit", "-qm", "tidy")
    sick = cli("doctor")
    assert sick.status == 1 and sick.data["dangling"][0]["rewriteTo"] == "areas/b.html"
    assert "now areas/b.html" in cli("doctor", terminal=True).stdout
    fixed = cli("doctor", "--fix")
    assert (fixed.status, fixed.data["repaired"]["rewritten"]) == (0, 1)


def test_a_users_text_cannot_act_on_the_terminal(root):
    typed = "\x1b[2J[bold]x\x9b"
    cli("write", "--title", typed, "--type", "semantic", "--claim", typed, "--path", f"areas/{typed}.html")
    path = f"areas/{typed}.html"
    for arguments in (("read", path), ("list",), ("history", path), ("archive", path, "--reason", typed)):
        for terminal in (True, False) if arguments[0] != "archive" else (True,):
            ran = cli(*arguments, terminal=terminal, env={"TERM": "dumb"})
            assert ran.status == 0 and "[2J[bold]x" in ran.stdout
            assert "\x1b[2J" not in ran.stdout and "\x9b" not in ran.stdout


def test_dense_output_is_one_line_without_nulls(root):
    assert cli("list", "--dense").stdout == '{"apiVersion":"1","type":"memory.list","data":{"files":[]}}\n'
    assert cli("--json", "list", terminal=True).data == {"files": [], "nextCursor": None}
    assert problem(cli("list", env={"MEMHTML_REFUSE_ENV_ROOT": "1"})) == (2, "ERR_REPO_REQUIRED")
