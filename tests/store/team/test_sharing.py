"""Moving personal records to the team."""

import pytest

from memhtml import Store
from memhtml.failures import CredentialRefused, InvalidMemory, PathNotFound
from memhtml.record import Edge
from memhtml.store import RecordChanged
from tests.support import assert_clean, failed, git, ok
from tests.team_support import FOLDER, WORKSPACE, claims, everything_in, fact


async def test_the_workspace_is_shared_without_a_trace_of_what_stays(tmp_path, origin, ana):
    store, team = ana.store, ana.team.store
    diary = ok(await store.write(fact("Zebra diary.", private=True)))
    ok(await store.write(fact("Zebra tabs.", memory_type="user_preference")))
    ok(await store.write(fact("The retry limit is 5.", title="Limit", workspace="zebra-corp")))
    base = ok(await store.write(fact("Tests run with pytest.", pinned=True, cites=["app.py"], tags=["ci"])))
    wrong = ok(await store.write(fact("Zebra limit is 3.")))
    limit = ok(await store.correct(wrong.path, fact("The retry limit is 5."), reason="zebra"))
    for target in (base, diary):
        ok(await store.link(limit.path, "relates_to", target.path))
    (tmp_path / "zebra-notes").mkdir()
    (tmp_path / "zebra-notes" / "zebra.md").write_text("# Deploys\n\nDeploys go out on Mondays.\n")
    ok(await store.import_files(tmp_path / "zebra-notes", workspace=WORKSPACE))
    tips = ok(await store.tip()), ok(await team.tip())

    preview = ok(await store.share(dry_run=True))
    assert (ok(await store.tip()), ok(await team.tip())) == tips
    assert {shown.record.path: shown.remarks for shown in preview.records if shown.remarks} == {
        base.path: ("its pin is left behind",),
        limit.path: (f"its relates_to edge to {diary.path} is left behind",),
    }
    shared = ok(await store.share())
    ok(await team.sync())

    assert shared.records == preview.records
    assert await claims(team) == [
        "Deploys go out on Mondays.",
        "Tests run with pytest.",
        "The retry limit is 5.",
    ]
    assert await claims(store) == ["The retry limit is 5.", "Zebra diary.", "Zebra tabs."]
    head = ok(await team.head())
    assert head.get(limit.path).links == (Edge("relates_to", f"/{base.path}"),)
    moved = head.get(base.path)
    assert (moved.id, moved.tags, moved.cites, moved.pinned) == (base.id, ("ci",), ("app.py",), None)
    published = everything_in(origin).lower()
    assert not [word for word in ("zebra", diary.id, wrong.id) if word in published]
    assert str(tmp_path) not in everything_in(team.root)
    for each in (store, team):
        assert ok(await each.doctor()).healthy
        assert_clean(each.root)


async def test_a_named_record_is_refiled_and_its_preview_says_what_it_is(origin, ana):
    diary = ok(await ana.store.write(fact("My diary.", private=True)))
    draft = fact(
        f"Run make, as {diary.path} says.", title="Make", workspace="zebra", private=True, cites=["app.py"]
    )
    other = ok(await ana.store.write(draft))
    task = ok(await ana.store.write(fact("Ship it.", workspace=None, memory_type="task")))
    ok(await ana.team.store.write(fact("Make is GNU make.", title="Make")))

    first, second = ok(await ana.store.share([other.path, f"id:{task.id}"])).records
    assert (first.to, second.to) == (f"{FOLDER}/make-2.html", f"{FOLDER}/tasks/ship-it.html")
    assert first.remarks == (
        "it was written as private",
        "it is from another workspace",
        "its citations are left behind",
        f"its text names the personal record {diary.path}",
    )
    copy = ok(await ana.team.store.read(first.to))
    assert (copy.private, copy.cites, copy.evidence) == (None, (), ())
    assert "zebra" not in everything_in(ana.team.store.root)
    assert ok(await ana.store.share([other.path, first.to])).already == (other.path, first.to)


async def test_one_refused_record_stops_the_whole_share(ana):
    sound = ok(await ana.store.write(fact("Tests run with pytest.")))
    taste = ok(await ana.store.write(fact("I like tabs.", memory_type="user_preference")))
    lax = Store(ana.store.root, allow_secrets=True)
    key = ok(await lax.write(fact("Use ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8" + ".", title="Key")))
    seen = {sound.path: ok(await ana.store.read(sound.path)).blob_sha}
    ok(await ana.store.edit(sound.path, append="And in private, with nose."))

    assert isinstance(failed(await ana.store.share([sound.path, taste.path])), InvalidMemory)
    assert isinstance(failed(await ana.store.share([sound.path, key.path])), CredentialRefused)
    assert isinstance(failed(await ana.store.share([sound.path, f"{FOLDER}/none.html"])), PathNotFound)
    assert isinstance(failed(await ana.store.share(sound.path, if_unchanged=seen)), RecordChanged)
    assert await claims(ana.team.store) == []
    assert len(await claims(ana.store)) == 3


async def test_a_fact_that_the_team_has_or_disputes_and_an_edge_to_one_shared_earlier(ana):
    theirs = ok(await ana.team.store.write(fact("Tests run with pytest.", title="Tests")))
    rival = ok(await ana.team.store.write(fact("The retry limit is 3.")))
    same = ok(await ana.store.write(fact("Tests run with pytest.", tags=["ci"])))
    early = ok(await ana.store.write(fact("Builds use make.")))
    late = ok(await ana.store.write(fact("The retry limit is 5.", links=[Edge("part_of", f"/{early.path}")])))

    known, _ = ok(await ana.store.share([same.path, early.path])).records
    ok(await ana.store.share(late.path))

    head = ok(await ana.team.store.head())
    assert (known.state, known.to, head.get(theirs.path).tags) == ("known", theirs.path, ("ci",))
    assert set(head.get(late.path).links) == {
        Edge("part_of", f"/{early.path}"),
        Edge("contradicts", f"/{rival.path}"),
    }


@pytest.mark.long
async def test_either_commit_can_be_undone_and_the_share_repeated(ana):
    store, team = ana.store, ana.team.store
    path = ok(await store.write(fact("The retry limit is 3."))).path
    shared = ok(await store.share(path))
    assert ok(await store.share(path)).already == (path,)

    ok(await store.undo(shared.personal_commit_sha))
    again = ok(await store.share(path))
    assert (again.records[0].state, again.commit_sha, await claims(store)) == ("known", None, [])

    ok(await store.undo(again.personal_commit_sha))
    ok(await team.undo(shared.commit_sha))
    assert ok(await store.share()).records[0].state == "retired"
    again = ok(await store.share(path))
    assert await claims(team) == ["The retry limit is 3."]

    ok(await store.undo(again.personal_commit_sha))
    ok(await team.correct(path, fact("The retry limit is 5.")))
    assert ok(await store.share(path)).records[0].state == "retired"
    assert (await claims(store), await claims(team)) == (["The retry limit is 3."], ["The retry limit is 5."])

    ok(await store.edit(path, "3", "7"))
    [edited] = ok(await store.share(path)).records
    assert (edited.state, edited.id != shared.records[0].id) == ("new", True)
    assert ok(await team.doctor()).healthy


@pytest.mark.long
async def test_the_personal_store_still_syncs_and_exports(tmp_path, ana):
    path = ok(await ana.store.write(fact("The retry limit is 3."))).path
    git(tmp_path, "init", "--quiet", "--bare", "--initial-branch=main", "mine.git")
    git(ana.store.root, "remote", "add", "origin", tmp_path / "mine.git")
    ok(await ana.store.sync())
    git(tmp_path, "clone", "--quiet", "mine.git", "laptop")
    laptop = Store(tmp_path / "laptop")
    ok(await laptop.update(path, tags=["http"]))
    ok(await ana.store.share(path))

    for store in (laptop, ana.store, laptop):
        ok(await store.sync())
    assert await claims(laptop) == await claims(ana.store) == []
    ok(await laptop.export_files(tmp_path / "notes"))
    [note] = (tmp_path / "notes" / "archive").rglob("*.md")
    assert "http" in note.read_text()


async def test_a_shared_record_is_filed_by_how_full_the_teams_folder_is(ana, monkeypatch):
    for number in range(3):
        ok(await ana.store.write(fact(f"Fact {number} holds.", path=f"{FOLDER}/_1/07/{number}.html")))
    monkeypatch.setattr("memhtml._core.planning.folders.LARGE", 2)
    ok(await ana.store.share())
    paths = {path for path in ok(await ana.team.store.head()).paths() if path.startswith(FOLDER)}
    assert sorted(path.rpartition("/")[0] for path in paths) == [FOLDER, FOLDER, f"{FOLDER}/_1/00"]


async def test_a_record_that_the_team_refuses_does_not_hold_up_the_others(ana):
    token = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0iL2oR4"
    lenient = Store(ana.store.root, allow_secrets=True)
    texts = ["Builds use make.", f"The token is {token}.", "Tests run with pytest."]
    paths = [ok(await lenient.write(fact(text, title=text[:5]))).path for text in texts]

    for dry_run in (True, False):
        *moved, refused = ok(await ana.store.share(dry_run=dry_run)).records
        assert [(shared.record.path, shared.moves) for shared in moved] == [
            (paths[0], True),
            (paths[2], True),
        ]
        assert (refused.record.path, refused.state, refused.moves) == (paths[1], "refused", False)
        assert "GitHub token" in refused.remarks[0] and token not in refused.remarks[0]
    assert (await claims(ana.team.store), await claims(ana.store)) == (texts[::2], texts[1:2])
    assert [shared.state for shared in ok(await ana.store.share()).records] == ["refused"]
    assert isinstance(failed(await ana.store.share(paths[1])), CredentialRefused)


async def test_a_text_that_the_team_has_since_retired_is_shared_only_by_name(ana):
    store, team = ana.store, ana.team.store
    mine = ok(await store.write(fact("The retry limit is 3.")))
    theirs = ok(await team.write(fact("The retry limit is 3.")))
    ok(await team.correct(theirs.path, fact("The retry limit is 5."), reason="raised"))

    assert [shared.state for shared in ok(await store.share()).records] == ["retired"]
    assert await claims(team) == ["The retry limit is 5."]
    assert [shared.state for shared in ok(await store.share(mine.path)).records] == ["new"]
