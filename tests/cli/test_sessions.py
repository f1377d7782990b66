import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from memhtml.record import Draft, render_record
from tests.cli.lines import jsonl, problem, write
from tests.support import assert_clean, cli, cli_process, git, ok

A, B, C = (f"areas/inbox/{name}.html" for name in "abc")


def put(*ops, id="s", **options):
    return cli("session", "put", "--id", id, stdin=jsonl(*ops), **options)


def commit(*flags, id="s", **options):
    return cli("session", "commit", "--id", id, "--message", "land it", *flags, **options)


@pytest.fixture
def started(root):
    cli("apply", stdin=jsonl(write("A", entity="system:old"), write("B"), write("C")))
    cli("link", C, "supports", A)
    cli("link", C, "supports", B)
    assert cli("session", "start", "--id", "s").data["head"]["records"] == 3
    return root


def test_every_kind_of_op_lands_in_one_commit_with_its_repoints(started):
    appended = put(
        write("New"),
        {
            "op": "put",
            "path": "areas/raw.html",
            "html": ok(render_record(Draft(title="R", body="Raw."))).html,
        },
        {"op": "unlabel", "path": A, "entity": "system:old"},
        {"op": "label", "path": A, "entity": "system:new"},
        {"op": "move", "path": A, "to": "projects/x/a.html"},
        {"op": "archive", "path": B},
        {"op": "link", "path": C, "rel": "part_of", "href": "/areas/raw.html"},
        {"op": "unlink", "path": C, "rel": "supports", "href": f"/{B}"},
    ).data
    assert (appended["appended"], appended["violations"]) == (8, [])
    assert appended["paths"] == ["areas/inbox/new.html", "areas/raw.html"]
    assert appended["labels"][0] == {"kind": "unlabel", "path": A, "entity": "system:old"}
    status = cli("session", "status", "--id", "s").data
    assert [status[kind] for kind in ("ops", "puts", "moves", "archives", "behind")] == [8, 2, 1, 1, False]
    changes = {change["path"]: change for change in cli("session", "diff", "--id", "s").data["changes"]}
    assert changes["projects/x/a.html"]["from"] == A
    assert '+<link rel="memhtml-supports" href="/projects/x/a.html">' in changes[C]["diff"]
    assert f"--- a/{C}" in cli("session", "diff", "--id", "s", terminal=True).stdout

    landed = commit()
    assert (landed.status, landed.data["kind"], landed.data["baseSha"]) == (0, "committed", status["baseSha"])
    assert set(landed.data["paths"]) == {*changes, A, B}
    assert git(started, "log", "-1", "--format=%B") == "memhtml(session): land it\n\nMemhtml-Session: s\n"
    assert cli("doctor").data["healthy"]
    assert_clean(started)


def test_a_commit_rebases_unless_told_not_to(started):
    put(write("Mine"))
    cli("apply", stdin=jsonl(write("Theirs")))
    stale = commit("--no-rebase")
    assert problem(stale) == (1, "ERR_WRITE_CONFLICT") and stale.data["kind"] == "rebase-needed"
    assert commit().data["rebased"] == 1
    cli("apply", stdin=jsonl(write("Later")))
    assert [cli("session", "rebase", "--id", "s").data["moved"] for _ in range(2)] == [True, False]


def test_an_empty_log_and_a_dirty_path_do_not_land(started):
    empty = commit()
    assert (problem(empty)[0], empty.data["kind"], empty.data["violations"]) == (1, "refused", [])
    put({"op": "label", "path": A, "entity": "a:b"})
    (started / A).write_text("mine")
    dirty = commit()
    assert problem(dirty) == (1, "ERR_DIRTY_TREE") and dirty.data["paths"] == [A]


def test_two_writes_with_one_title_get_two_names(started):
    assert put(write("T", "One."), write("T", "Two.")).data["paths"] == [
        "areas/inbox/t.html",
        "areas/inbox/t-2.html",
    ]
    assert put(write("T", "Three.")).data["paths"] == ["areas/inbox/t-3.html"]


def test_a_duplicate_is_reported_but_blocks_a_run_bound_put(started):
    assert problem(put(write("A"), env={"MEMHTML_SESSION": "s"})) == (1, "ERR_INVALID_MEMORY")
    reported = put(write("A")).data
    assert (reported["ops"], reported["violations"][0]["kind"], reported["violations"][0]["existing"]) == (
        1,
        "duplicate",
        A,
    )
    assert problem(commit()) == (1, "ERR_INVALID_MEMORY")


@pytest.mark.parametrize(
    "op",
    [
        {"op": "put", "path": "../x.html", "html": "<p>"},
        {"op": "archive", "path": "areas/no.html"},
        {"op": "label", "path": A, "entity": "System:X"},
        {"op": "link", "path": A, "rel": "supports", "href": "/areas/no.html"},
        write("P", path="resources/people/p.html"),
        write("P", type="gossip"),
        write("P", type="task", due="soon"),
    ],
)
def test_an_op_that_could_never_land_blocks_the_whole_call(started, op):
    assert problem(put(write("Good"), op)) == (1, "ERR_INVALID_MEMORY")
    assert cli("session", "status", "--id", "s").data["ops"] == 0


def test_a_put_shows_what_the_store_holds_on_its_subject(started):
    cli("apply", stdin=jsonl(write("Kiln", "The kiln fires at dawn.")))
    data = put(write("Mine", "A kiln needs watching."), write("Else", "Zzzqqq.")).data
    assert [[hit["path"] for hit in it["hits"]] for it in data["neighbors"]] == [
        ["areas/inbox/kiln.html"],
        [],
    ]
    assert not data["vector"]["used"] and "index embed" in data["vector"]["reason"]


def test_a_log_takes_200_ops(started):
    assert put(*(write(f"T{n}") for n in range(200))).data["ops"] == 200
    assert "200" in put(write("One more")).envelope["error"]


def test_dropped_ops_are_kept_whole_and_can_be_put_back(started):
    html = ok(render_record(Draft(title="Bad", body="Mine."))).html.replace("</mark>", "")[:200]
    log = started / ".memhtml/sessions/s.json"
    put(write("Good"))
    stored = json.loads(log.read_text())
    bad = [
        {"kind": "put", "path": "areas/p.html", "html": html},
        {"kind": "link", "path": A, "rel": "supports", "href": "/areas/p.html"},
    ]
    log.write_text(json.dumps(stored | {"ops": [*bad, *stored["ops"]]}))
    landed = commit("--drop-refused").data
    assert ([it["kind"] for it in landed["dropped"]], landed["paths"]) == (
        ["put", "link"],
        ["areas/inbox/good.html"],
    )

    lines = [json.loads(line) for line in (log.parent / "s.dropped.jsonl").read_text().splitlines()]
    assert [line["op"] for line in lines] == bad
    lines[0]["op"]["html"] = ok(render_record(Draft(title="Mended", body="Mine."))).html
    assert put(*lines).data["appended"] == 2
    assert commit().data["paths"] == [A, "areas/p.html"]
    assert_clean(started)


def test_the_environments_session_starts_itself_and_takes_parallel_puts(root):
    assert problem(put(write("X"), id="run")) == (1, "ERR_STORAGE")

    def one(number):
        return cli_process(
            "session", "put", stdin=jsonl(write("T", f"N {number}.")), env={"MEMHTML_SESSION": "run"}
        )

    with ThreadPoolExecutor(5) as pool:
        assert sorted(ran.data["started"] for ran in pool.map(one, range(5))) == [False] * 4 + [True]
    assert len(commit(id="run").data["paths"]) == 5
    assert_clean(root)


def test_a_store_without_main_gets_its_sessions_on_its_own_branch(root):
    git(root, "branch", "-m", "master")
    assert cli("session", "start", "--id", "t").data["ref"] == "refs/heads/master"
    cli("session", "put", stdin=jsonl(write("A")), env={"MEMHTML_SESSION": "s"})
    assert commit().data["worktreeSynced"] and cli("read", A).status == 0


def test_a_curate_branch_may_write_people(root):
    assert (
        cli("session", "start", "--id", "s", "--ref", "curate/today").data["ref"] == "refs/heads/curate/today"
    )
    put(write("P", path="resources/people/p.html"))
    assert commit().data["worktreeSynced"] is False
    assert git(root, "log", "-1", "--format=%s", "curate/today") == "memhtml(curate): land it"


@pytest.mark.parametrize(
    ("arguments", "env", "expected"),
    [
        (("status",), {"MEMHTML_SESSION": " "}, (2, "ERR_MISSING_ARGUMENT")),
        (("status",), {"MEMHTML_SESSION": "a/b"}, (2, "ERR_INVALID_FLAG")),
        (("start", "--id", "../x"), {}, (2, "ERR_INVALID_FLAG")),
        (("start", "--id", "t", "--ref", "a..b"), {}, (2, "ERR_INVALID_FLAG")),
        (("start", "--id", "s"), {}, (1, "ERR_STORAGE")),
        (("commit", "--id", "s"), {}, (2, "ERR_MISSING_ARGUMENT")),
        (("prune",), {}, (2, "ERR_MISSING_ARGUMENT")),
        (("prune", "--older-than", "7"), {}, (2, "ERR_INVALID_FLAG")),
        (("prune", "--older-than", "-1d"), {}, (2, "ERR_INVALID_FLAG")),
        (("list", "--repo", "absent"), {}, (1, "ERR_GIT")),
    ],
)
def test_a_mistake_gets_its_code(root, arguments, env, expected):
    cli("session", "start", "--id", "s")
    assert problem(cli("session", *arguments, env=env)) == expected


def test_a_repository_without_a_commit_and_a_bad_config_are_named(root, tmp_path):
    git(tmp_path, "init", "-q", "empty")
    assert problem(cli("session", "start", "--id", "s", "--repo", tmp_path / "empty")) == (
        1,
        "ERR_INVALID_MEMORY",
    )
    cli("session", "start", "--id", "s")
    put(write("A"))
    (root / "memhtml.config.json").write_text('{"writebar": {}}')
    assert problem(put(write("B"))) == problem(commit()) == (1, "ERR_STORE_CONFIG")


def test_list_and_prune_keep_whatever_holds_work(started):
    put(write("Waiting"))
    cli("session", "start", "--id", "empty")
    (started / ".memhtml/sessions/torn.json").write_text("{")
    listed = {row["id"]: row for row in cli("session", "list").data["sessions"]}
    assert (listed["s"]["ops"], listed["empty"]["ops"]) == (1, 0) and "not JSON" in listed["torn"]["error"]
    assert "torn" in cli("session", "list", terminal=True).stdout
    assert cli("session", "prune", "--older-than", "2 Weeks").data["logs"] == {"count": 0}
    assert "empty logs: 1" in cli("session", "prune", "--older-than", "0s", "--dry-run", terminal=True).stdout
    report = cli("session", "prune", "--older-than", "0s").data
    assert (report["logs"], report["unreadable"], report["unlanded"][0]["id"]) == (
        {"count": 1},
        ["torn"],
        "s",
    )
    assert sorted(path.name for path in (started / ".memhtml/sessions").iterdir()) == ["s.json", "torn.json"]
