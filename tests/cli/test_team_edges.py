"""Where a team's two stores meet: the same text in both, a personal name, and a checkout with no file."""

from unittest import mock

import pytest

from tests.cli.test_team import as_agent, op, started, write
from tests.support import git
from tests.team_support import FOLDER, Person, everything_in, make_origin


@pytest.fixture
def origin(tmp_path):
    return make_origin(tmp_path)


def listed(person):
    return sorted((row["store"], row["gist"]) for row in person.did("list")["files"])


def test_the_path_that_a_personal_record_once_had_is_kept_from_the_team(tmp_path, origin):
    ana = started(tmp_path, origin)
    archived, moved = (write(ana, text, "--workspace", "zebra")["path"] for text in ("One.", "Two."))
    ana.did("archive", archived, "--reason", "wrong")
    ana.did("move", moved, "areas/inbox/")
    ours, shared = write(ana, "The limit is 3.")["path"], write(ana, "Three.", "--private")["path"]
    ana.did("share", shared, "--yes")
    ana.did("archive", shared, "--reason", "wrong")

    for name in (archived, moved):
        assert write(ana, f"See {name} too.")["store"] == "personal"
        assert "of a personal record" in ana.run("edit", ours, "--append", name).envelope["error"]
    ana.did("archive", ours, "--reason", f"{archived}, {moved}, {shared}, resources/views/home.html")

    clone = ana.did("team", "status")["root"]
    assert "zebra" not in everything_in(clone)
    assert f"{shared}, resources/views/home.html" in git(clone, "log", "-1")


async def test_a_private_text_is_not_sent_by_its_repeat(tmp_path, origin):
    ana = started(tmp_path, origin)
    write(ana, "Zebra notes.", "--private", "--path", "areas/inbox/notes.html")
    ops = [
        op("Zebra doubts."),
        op("Zebra doubts.", private=True),
        op("Zebra notes."),
        op("The limit is 3."),
    ]
    rows = (await as_agent(ana, "memory_write_batch", ops=ops))["results"]
    assert [row["store"] for row in rows] == ["personal", "personal", "personal", "team"]
    assert "Zebra doubts." not in ana.run("share", "--workspace").stdout
    assert "Zebra" not in everything_in(ana.did("team", "status")["root"])


def test_a_correction_cannot_give_the_team_a_personal_type(tmp_path, origin):
    ana = started(tmp_path, origin)
    path = write(ana, "The limit is 3.")["path"]
    for kind in ("arc", "user_preference"):
        refused = ana.run("correct", path, "--title", "Mine", "--claim", "Zebra.", "--type", kind)
        assert "does not go in the team store" in refused.envelope["error"]


@pytest.mark.long
def test_a_change_to_a_fact_that_both_stores_have_leaves_no_old_copy(tmp_path, origin):
    ana = Person(tmp_path, "ana", origin)
    ana.did("init")
    texts = ["One is old.", "Two is old.", "Three is old.", "The port of billing is 80.", "Five is mine."]
    for text in texts:
        write(ana, text, "--workspace", "auto")
    ana.did("team", "init", "--yes")
    one, two, three, port, five = (write(ana, text)["path"] for text in texts)
    ana.did("update", five.replace("team:", "personal:"), "--private")

    [warning] = ana.did("correct", one, "--title", "One", "--claim", "One, corrected.")["warnings"]
    assert f"{FOLDER}/one-is-old.html" in warning
    ana.did("edit", two, "--old", "is old", "--new", "was edited")
    ana.did("archive", three, "--reason", "wrong")
    ana.did("settle", write(ana, "The port of billing is 443.")["path"], port)
    ana.did("archive", five, "--reason", "it is private")

    assert listed(ana) == [
        ("personal", "Five is mine."),
        ("team", "One, corrected."),
        ("team", "The port of billing is 443."),
        ("team", "Two was edited."),
    ]


def test_a_checkout_without_the_file_says_that_the_team_is_not_used(tmp_path, origin):
    ana = started(tmp_path, origin)
    git(ana.project, "switch", "--quiet", "--detach", "v1")

    assert "has no .memhtml.toml" in ana.did("brief")["markdown"]
    for command in (("team", "status"), ("share", "--workspace"), ("team", "join"), ("sync",)):
        said = ana.run(*command).stdout
        assert "has no .memhtml.toml" in said and "team init" not in said

    ana.did("team", "leave")
    assert "team" not in ana.did("brief")["markdown"]


def test_a_sync_with_nothing_but_a_team_to_join_says_so(tmp_path, origin):
    started(tmp_path, origin)
    ben = Person(tmp_path, "ben", origin)
    ben.did("init")
    assert "have not joined" in ben.run("sync").envelope["error"]
    assert "Sync" not in ben.did("brief")["markdown"]


@pytest.mark.long
async def test_with_propose_an_agent_changes_nothing_that_the_team_sees(tmp_path, origin):
    ana = started(tmp_path, origin, "--propose")
    one, two, old = (write(ana, text)["path"] for text in ("One.", "Two.", "Old."))
    ana.did("share", "--workspace", "--yes")
    archived = ana.did("archive", old, "--reason", "wrong")["archivePath"]
    own, clone = write(ana, "Mine.")["path"], ana.did("team", "status")["root"]
    tip = git(clone, "rev-parse", "HEAD")

    for tool, arguments in {
        "memory_update": {"path": one, "tags": ["ops"]},
        "memory_link": {"src_path": one, "rel": "contradicts", "dst_path": two},
        "memory_archive": {"path": one, "reason": "wrong"},
        "memory_restore": {"path": archived},
        "memory_keep": {"path": one, "item": "unread-01234567"},
    }.items():
        assert "only a person can" in (await as_agent(ana, tool, **arguments)).get("error", ""), tool
    with mock.patch.dict(ana.env, CLAUDECODE="1"):
        for command in (
            ("move", one, f"{FOLDER}/first.html"),
            ("undo", "team:HEAD"),
            ("purge", one, "--only", "team", "--yes"),
            ("share", own, "--yes"),
        ):
            assert "only a person can" in ana.run(*command).envelope.get("error", ""), command
        assert ana.did("share", own)["dryRun"]
        assert ana.did("update", own, "--tag", "ops")["store"] == "personal"
        assert ana.did("read", one)["store"] == "team"
    assert git(clone, "rev-parse", "HEAD") == tip
    assert ana.did("undo", "team:HEAD")["store"] == "team"


def test_an_undo_of_a_share_never_leaves_the_fact_in_neither_store(tmp_path, origin):
    ana = started(tmp_path, origin)
    path = write(ana, "The limit is 3.", "--workspace", "zebra")["path"]
    shared = ana.did("share", path, "--yes")

    [warning] = ana.did("undo", shared["commitSha"])["warnings"]
    assert "personal again" in warning
    assert [(row["store"], row["path"]) for row in ana.did("list")["files"]] == [("personal", path)]
    assert "zebra" not in everything_in(ana.did("team", "status")["root"])

    [warning] = ana.did("undo", ana.did("share", path, "--yes")["personalCommitSha"])["warnings"]
    assert listed(ana) == [("personal", "The limit is 3."), ("team", "The limit is 3.")]
    assert ana.did(*warning.split("`")[1].split()[1:])["warnings"] == []
    assert listed(ana) == [("personal", "The limit is 3.")]


@pytest.mark.long
def test_an_undo_of_a_share_says_what_it_could_not_bring_back(tmp_path, origin):
    ana = started(tmp_path, origin, "--propose")
    mine = write(ana, "One.")["path"]
    shared = ana.did("share", mine, "--yes")
    [event] = ana.did("log", "--only", "personal")["changes"][0]["events"]
    again = ana.did("restore", f"personal:{event['path']}")
    ana.did("edit", again["to"], "--append", "Or so.")
    [warning] = ana.did("undo", shared["commitSha"])["warnings"]
    assert f"memhtml undo personal:{shared['personalCommitSha'][:10]}" in warning

    shared = ana.did("share", write(ana, "Two.")["path"], "--yes")
    ben = Person(tmp_path, "ben", origin)
    ben.did("team", "join", "--yes")
    [warning] = ben.did("undo", shared["commitSha"])["warnings"]
    assert "whoever shared" in warning
    for person in (ben, ana):
        person.did("sync")
    assert ana.did("undo", shared["personalCommitSha"])["warnings"] == []
    brief = ana.did("brief")["markdown"]
    assert "Two." in brief and "OUTDATED" not in brief
