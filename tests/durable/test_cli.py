"""``memhtml durable``, on the fixture of format 1."""

import shutil

import pytest

from tests.durable.kit import FAMILY, A, only_on, put, set_n
from tests.durable.test_files import FIXTURE, contents
from tests.support import cli, ok


@pytest.fixture
def file(tmp_path):
    return shutil.copy(FIXTURE, tmp_path / "agent.db")


def test_conversations_and_their_entries_are_listed(file):
    assert cli("durable", "conversations", file).data["conversations"] == [
        {"id": 1, "parent": None, "at": None, "entries": 2},
        {"id": 5, "parent": 1, "at": 3, "entries": 0},
    ]
    inherited = {"id": 3, "conversation": 1, "seq": 1, "kind": "user", "data": {"text": "héllo"}}
    assert cli("durable", "entries", file, "--conversation", 5).data == {"entries": [inherited]}
    assert [row["id"] for row in cli("durable", "entries", file, "--limit", 1).data["entries"]] == [4]
    assert cli("durable", "entries", file, "--before", 4).data == {"entries": [inherited]}


def test_states_are_listed_with_their_values(file):
    rows = cli("durable", "states", file).data["states"]
    assert [(row["kind"], row["owner"], row["key"], row["version"], row["value"]) for row in rows] == [
        ("count", 1, None, 2, {"n": 102}),
        ("count", 5, None, 1, {"n": 1}),
        ("of-task", 7, None, 1, {"n": 7}),
        ("family", None, "k", 1, {"n": 4}),
    ]
    (row,) = cli("durable", "states", file, "--retired", "--kind", "latest").data["states"]
    assert (row["retiredAt"], row["value"]) == (5, None)


def test_history_gives_bases_and_deltas(file):
    (life,) = cli("durable", "history", file, "count", "--owner", 1).data["incarnations"]
    assert life["revisions"] == [
        {"number": 1, "seq": 1, "version": 1, "base": {"n": 1}},
        {"number": 2, "seq": 2, "patch": set_n(2)},
        {"number": 3, "seq": 6, "version": 2, "base": {"n": 102}},
    ]
    (last,) = cli("durable", "history", file, "count", "--owner", 1, "--limit", 2).data["incarnations"]
    assert last["revisions"] == life["revisions"][1:]


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (("history", "count"), 2, "count of conversation 5"),
        (("history", "family"), 1, "family['k']"),
        (("history", "nothing"), 1, "durable states"),
        (("entries", "--conversation", 9), 1, "conversations"),
    ],
)
def test_what_cannot_be_found_comes_with_advice(file, arguments, status, says):
    ran = cli("durable", arguments[0], file, *arguments[1:])
    assert ran.status == status and says in " ".join(ran.envelope["suggestions"])


@only_on("sqlite")
def test_a_missing_file_is_not_created(path):
    ran = cli("durable", "states", path)
    assert ran.status == 1 and "No such file" in ran.envelope["error"] and not path.exists()


@pytest.mark.parametrize(
    ("arguments", "shows"),
    [
        (("conversations",), "parent"),
        (("entries",), "héllo"),
        (("states", "--retired"), "retired"),
        (("history", "family", "--key", "k"), 'now {"n": 4}'),
        (("history", "latest"), "retired at seq 5"),
        (("deliveries",), "the title is blank"),
    ],
)
def test_each_command_prints_for_people_and_changes_nothing(file, arguments, shows):
    before = contents(file.parent)
    ran = cli("durable", arguments[0], file, *arguments[1:], terminal=True)
    assert ran.status == 0 and shows in ran.stdout
    assert contents(file.parent) == before


async def test_a_file_in_use_shows_what_is_committed_as_inert_text(state, path):
    await put(state, 1, ref=FAMILY.of("[red]\x9b2J"))
    url, _, schema = str(path).partition("#")
    printed, place = [], (url, *("--schema", schema) * bool(schema))

    def body(tx):
        tx.append(A, "uncommitted")
        printed.extend(cli("durable", name, *place, terminal=True).stdout for name in ("entries", "states"))

    ok(await state.commit(body))
    assert printed[0].startswith("No entries in conversation 1.\n`memhtml durable conversations`")
    assert r"[red]\x9b2J" in printed[1]
