"""Where a team's two stores meet: the same text in both, a personal name, and a checkout with no file."""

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
