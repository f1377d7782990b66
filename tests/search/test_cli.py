import subprocess
import sys

import pytest

from memhtml._api.encoding import in_snake_case
from memhtml._api.operations.search import answer_data
from memhtml.record import Edge
from tests.support import cli


@pytest.fixture
def memhtml(shelf):
    shelf.put(
        "projects/shop/new", "The retry limit is 5. It was raised.", title="Retries", entities=["service:api"]
    )
    shelf.put(
        "old", "The retry limit is 3.", days_ago=90, links=[Edge("contradicts", "/projects/shop/new.html")]
    )
    shelf.put("archive/2026/areas/gone", "Retry \x1b[2J[bold]for ever.", tags=["gone"])
    return lambda *arguments, **options: cli(*arguments, "--repo", shelf.commit(), **options)


def test_search_prints_the_envelope(memhtml):
    ran = memhtml(
        "search", "retry", "limit", "--workspace", "Shop", "--entity", "service:api", "--type", "semantic"
    )
    assert (ran.status, ran.envelope["type"]) == (0, "memory.hits")
    [hit] = ran.data["hits"]
    assert 0 < hit.pop("score") <= 1
    assert hit == {
        "path": "projects/shop/new.html",
        "id": None,
        "title": "Retries",
        "gist": "The retry limit is 5.",
        "memoryType": "semantic",
        "confidence": 1,
        "updatedAt": "2026-06-01T12:00:00Z",
        "snippet": "The retry limit is 5. It was raised.",
        "matches": [[4, 9], [10, 15]],
        "passages": [{"lines": "1", "headings": []}],
        "entities": ["service:api"],
        "supersededBy": None,
        "contradictedBy": ["areas/old.html"],
        "weak": False,
        "expired": False,
    }
    assert (ran.data["degraded"], ran.data["arms"]) == (True, ["fts", "recency"])
    assert ran.data["entityScope"] == "service:api"


def test_explain_adds_the_shares(memhtml):
    [hit] = memhtml("search", "retry", "--explain", "--as-of", "2026-04-01").data["hits"]
    assert (hit["path"], list(hit["shares"])) == ("areas/old.html", ["fts", "recency"])
    shown = memhtml("search", "retry", "--explain", terminal=True).stdout
    for part in ("+ recency 0.0", "contradicted by areas/old.html", "without usage", "memhtml index embed"):
        assert part in shown


def test_a_terminal_is_told_why_there_are_no_hits_and_gets_inert_text(memhtml):
    assert "Nothing found." in memhtml("search", "zzzqqq", terminal=True).stdout
    assert "--include-archived" in memhtml("search", "retry", "--tag", "gone", terminal=True).stdout
    shown = memhtml("search", "retry", "--tag", "gone", "--include-archived", terminal=True).stdout
    assert r"\x1b[2J[bold]for ever" in shown


@pytest.mark.parametrize(
    "flags", [("--facet", "tier"), ("--as-of", "soon"), ("--limit", "0"), ("--type", "note"), ("x" * 10_001,)]
)
def test_a_bad_flag_is_a_usage_error(memhtml, flags):
    ran = memhtml("search", "retry", *flags)
    assert (ran.status, ran.envelope["code"]) == (2, "ERR_INVALID_FLAG")


def test_rebuild_replaces_both_caches(memhtml, shelf):
    assert memhtml("index", "status").data["files"] == 3
    before = shelf.cache("*.db")
    ran = memhtml("index", "rebuild")
    assert (ran.envelope["type"], ran.data["mode"], ran.data["filesIndexed"]) == (
        "index.report",
        "rebuild",
        3,
    )
    assert len(shelf.cache("*.db")) == 2
    assert not set(before) & set(shelf.cache("*.db"))
    assert "Indexed 3 records" in memhtml("index", "rebuild", terminal=True).stdout


@pytest.mark.parametrize("command", ["search x", "index rebuild", "index embed", "index status"])
def test_without_a_store_each_command_says_to_make_one(command):
    ran = cli(*command.split())
    assert ran.status == 1
    assert "memhtml init" in ran.envelope["suggestions"][0]


async def test_the_same_answer_can_have_snake_case_keys(memhtml, shelf):
    data = in_snake_case(answer_data(await shelf.ask("retry")))
    assert data["hits"][0]["contradicted_by"] == ["areas/old.html"]
    assert all(key.islower() for key in (*data, *data["hits"][0]))


def test_a_search_without_vectors_imports_nothing_heavy(memhtml, shelf):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "memhtml",
        "search",
        "retry",
        "--repo",
        shelf.commit(),
    ]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "memhtml.search" in imported
    assert not imported & {"numpy", "cattrs", "rich", "huggingface_hub", "onnxruntime"}


def test_a_hit_names_lines_that_read_gives_and_a_terminal_marks(memhtml, shelf):
    steps = [
        f"Step {number} is dull, and nobody has anything at all to say about it." for number in range(60)
    ]
    shelf.put("long", "\n\n".join([*steps, "## Keys", "The spare key lies under the flowerpot."]))
    [hit] = memhtml("search", "flowerpot").data["hits"]
    assert hit["passages"][-1] == {"lines": "121-123", "headings": ["Keys"]}
    part = memhtml("read", hit["path"], "--lines", "121-999").data
    assert (part["text"], part["lines"]) == ("## Keys\n\nThe spare key lies under the flowerpot.", "121-123")
    assert "dull" not in str(part | {"gist": ""})
    assert "Step 7" not in memhtml("read", hit["path"], "--lines", "123", terminal=True).stdout
    colours = {"FORCE_COLOR": "1", "NO_COLOR": "", "TERM": "xterm"}
    shown = memhtml("search", "flowerpot", terminal=True, env=colours).stdout
    assert "121-123" in shown
    assert "under the \x1b[1;33mflowerpot\x1b[0m." in shown


@pytest.mark.parametrize("lines", ["0-1", "2", "3-1", "first", "-1"])
def test_a_range_that_holds_no_line_is_a_usage_error(memhtml, lines):
    ran = memhtml("read", "areas/old.html", f"--lines={lines}")
    assert (ran.status, ran.envelope["code"]) == (2, "ERR_INVALID_FLAG")
