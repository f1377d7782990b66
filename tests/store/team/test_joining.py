"""Starting, joining and leaving a team's memory."""

import pytest

from memhtml import Store
from memhtml.store import NoTeam, TeamRefused
from memhtml.sync import PushRejected, RemoteRewritten, RemoteUnreachable
from tests.support import assert_clean, failed, git, ok
from tests.team_support import (
    FOLDER,
    WORKSPACE,
    Person,
    claims,
    everything_in,
    fact,
    make_origin,
    offline,
    refuse_pushes,
)


def move(origin, person):
    """Copy the repository to another address, and name that in the person's file."""
    moved, file = origin.with_name("moved.git"), person.project / ".memhtml.toml"
    git(origin, "clone", "--quiet", "--bare", origin, moved)
    file.write_text(file.read_text().replace(str(origin), str(moved)))
    return moved


def refs(repository):
    return git(repository, "for-each-ref", "--format=%(refname) %(objectname)").splitlines()


async def test_the_store_is_one_new_branch_and_the_project_only_gains_its_file(tmp_path, origin):
    ana = Person(tmp_path, "ana", origin)
    there, here = refs(origin), refs(ana.project)

    assert ok(await ana.store.init_team(dry_run=True)).team.remote == str(origin)
    assert (refs(origin), ana.store.root.exists()) == (there, False)
    joined = ok(await ana.store.init_team())

    assert joined.created
    assert [ref.split()[0] for ref in refs(origin) if ref not in there] == ["refs/heads/memhtml"]
    assert set(git(origin, "rev-list", "main").split()).isdisjoint(git(origin, "rev-list", "memhtml").split())
    assert refs(ana.project) == here
    assert git(ana.project, "status", "--porcelain") == "?? .memhtml.toml"
    team = ok(await ana.store.team())
    assert (team.workspace, team.branch, team.store.root) == (WORKSPACE, "memhtml", joined.team.store.root)
    assert_clean(team.store.root)
    assert not ok(await ana.store.init_team()).created
    assert "has a team memory already" in failed(await ana.store.init_team(branch="other")).reason


async def test_only_that_branch_travels_even_in_a_purge_and_no_commit_starts_a_build(tmp_path, origin, ana):
    ben = await Person(tmp_path, "ben", origin).join()
    code = [ref for ref in refs(origin) if "memhtml" not in ref]
    git(ben.team.store.root, "tag", "-a", "-m", "Mine", "mine")
    secret = ok(await ana.team.store.write(fact("The vault is in the cellar.")))
    ok(await ben.team.store.write(fact("Tests run with pytest.")))
    ok(await ben.team.store.read(f"{FOLDER}/tests-run-with-pytest.html"))
    for person in (ana, ben, ana):
        ok(await person.team.store.sync())
    purged = ok(await ana.team.store.purge(secret.path, push=True))

    assert not any("other refs" in warning for warning in purged.warnings)
    assert [ref for ref in refs(origin) if "memhtml" not in ref] == code
    assert "RETRY_LIMIT" not in everything_in(ana.team.store.root) + everything_in(ben.team.store.root)
    assert git(ana.team.store.root, "tag") == ""
    messages = git(origin, "log", "-z", "--format=%B", "memhtml").strip("\0").split("\0")
    assert len(messages) > 5
    assert all("[skip ci]" in text[:250] for text in messages)
    assert set(git(origin, "log", "--format=%ae", "memhtml").split()) == {
        "ana@work.example",
        "ben@work.example",
    }


@pytest.mark.parametrize(
    "change", [("shop.git", "other.git"), ('"memhtml"', '"notes"'), ('"acme/shop"', '"x"')]
)
async def test_a_changed_address_branch_or_workspace_needs_a_new_join(ana, change):
    file = ana.project / ".memhtml.toml"
    file.write_text(file.read_text().replace(*change))

    assert ok(await ana.store.team()).store is None
    assert len(ok(await ana.store.team_status()).changed) == 1
    assert isinstance(failed(await ana.store.share()), NoTeam)


async def test_a_join_holds_for_one_project_with_its_worktrees_and_one_personal_store(tmp_path, origin, ana):
    git(ana.project, "worktree", "add", "--quiet", tmp_path / "linked")
    git(tmp_path, "init", "--quiet", "copied")
    (tmp_path / "copied" / ".memhtml.toml").write_bytes((ana.project / ".memhtml.toml").read_bytes())

    assert ok(await ana.store.team(tmp_path / "linked")).store.root == ana.team.store.root
    assert ok(await ana.store.team(tmp_path / "copied")).store is None
    assert ok(await Store(tmp_path / "scratch").team(ana.project)).store is None
    assert ok(await ana.store.confined_to(WORKSPACE).team(ana.project)) is None
    assert ok(await ana.store.team(tmp_path)) is None


@pytest.mark.long
async def test_the_file_may_hold_more_back_than_was_agreed_but_never_less(ana):
    file = ana.project / ".memhtml.toml"
    direct = file.read_text()
    file.write_text(direct.replace('write = "direct"', 'write = "propose"'))
    assert not ok(await ana.store.team()).takes(fact("A fact."))
    await ana.join()
    file.write_text(direct)
    assert not ok(await ana.store.team()).takes(fact("A fact."))
    assert ok(await ana.store.team_status()).changed == ("write",)
    await ana.join()
    assert ok(await ana.store.team()).takes(fact("A fact."))


async def test_a_teammate_on_a_fork_gets_the_same_memory(tmp_path, origin, ana):
    fork = tmp_path / "host" / "cy" / "my-shop.git"
    git(tmp_path, "clone", "--quiet", "--bare", origin, fork)
    before = refs(fork)
    cy = Person(tmp_path, "cy", fork)
    ok(await cy.store.init())
    own = ok(await cy.store.workspace_for(cy.project, remember="always")).name
    ok(await cy.store.write(fact("My own note.", workspace=own)))
    ok(await ana.team.store.write(fact("Tests run with pytest.")))
    ok(await ana.team.store.sync())

    await cy.join()
    assert await claims(cy.team.store) == ["Tests run with pytest."]
    ok(await cy.team.store.write(fact("The retry limit is 3.", cites=["app.py"])))
    ok(await cy.team.store.sync())
    ok(await ana.team.store.sync())

    assert await claims(ana.team.store) == ["Tests run with pytest.", "The retry limit is 3."]
    assert refs(fork) == before
    assert "my-shop" not in everything_in(origin)
    assert (own, ok(await cy.store.workspace_for(cy.project)).name) == ("cy/my-shop", WORKSPACE)
    assert ok(await cy.store.team_status()).proposed == 1
    ok(await ana.team.store.write(fact("The app is one file.", cites=["app.py"])))
    ok(await ana.team.store.sync())
    ok(await cy.team.store.sync())
    for person in (ana, cy):
        (person.project / "app.py").write_text("print('something else entirely')\n")
        assert [found.stale for found in ok(await person.team.store.check()).records] == [True, True]


async def test_a_team_cannot_take_the_workspace_of_another_project(tmp_path, origin, ana):
    file = ana.project / ".memhtml.toml"
    file.write_text(file.read_text().replace(f'"{WORKSPACE}"', '"Side Business"'))
    ok(await ana.store.write(fact("We launch in May.", workspace="side-business")))

    refusal = failed(await ana.store.join_team(ok(await ana.store.team())))
    assert "something other than this project" in refusal.reason


async def test_a_password_reaches_the_clone_but_not_the_file(tmp_path, origin):
    ana = Person(tmp_path, "ana", origin)
    address = "https://ana:hunter2@git.invalid/acme/shop.git"
    (tmp_path / "config").write_text(f'[url "{origin}"]\ninsteadOf = {address}\n')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
        joined = ok(await ana.store.init_team(remote=address))

    assert joined.team.remote == "https://git.invalid/acme/shop.git"
    assert "hunter2" not in (ana.project / ".memhtml.toml").read_text() + everything_in(origin)
    assert git(joined.team.store.root, "config", "remote.origin.url") == address
    assert joined.team.store.root.stat().st_mode & 0o077 == 0


@pytest.mark.long
async def test_a_remote_with_another_hash_algorithm(tmp_path, origin):
    (tmp_path / "other").mkdir()
    other = make_origin(tmp_path / "other", "--object-format=sha256")
    ana = await Person(tmp_path, "ana", origin).start(remote=str(other))
    ok(await ana.team.store.write(fact("Tests run with pytest.")))
    ok(await ana.team.store.sync())

    ben = await Person(tmp_path, "ben", origin).join()
    assert await claims(ben.team.store) == ["Tests run with pytest."]


@pytest.mark.long
async def test_a_start_that_cannot_push_leaves_nothing_behind(tmp_path, origin):
    ana = Person(tmp_path, "ana", origin)
    with offline(origin):
        assert isinstance(failed(await ana.store.init_team()), RemoteUnreachable)
    refuse_pushes(origin)
    assert isinstance(failed(await ana.store.init_team()), PushRejected)
    assert ok(await ana.store.team()) is None
    git(ana.project, "remote", "remove", "origin")
    assert isinstance(failed(await ana.store.init_team()), TeamRefused)


async def test_someone_who_may_not_push_is_told_once_and_loses_nothing(tmp_path, origin, ana):
    ok(await ana.team.store.write(fact("Tests run with pytest.")))
    ok(await ana.team.store.sync())
    ben = Person(tmp_path, "ben", origin)
    # As a host's server does, it turns the push away before any ref is offered.
    await ben.join()
    git(
        ben.team.store.root,
        "config",
        "remote.origin.receivepack",
        "echo Permission to shop denied >&2; false",
    )
    notices = []
    for text in ("The retry limit is 3.", "Releases stop on Fridays."):
        ok(await ben.team.store.write(fact(text)))
        assert isinstance(failed(await ben.team.store.sync()), PushRejected)
        notices.append(await ben.team.notice())

    assert [bool(notice) for notice in notices] == [True, False]
    status = ok(await ben.store.team_status())
    assert (status.records, status.unsent, status.last_sync.blocked_by) == (3, 2, None)
    assert status.push_refused == "permission to push was denied"
    git(ben.team.store.root, "config", "--unset", "remote.origin.receivepack")
    ok(await ben.team.store.sync())
    status = ok(await ben.store.team_status())
    assert (status.unsent, status.push_refused) == (0, None)


@pytest.mark.long
async def test_leaving_sends_what_it_can_and_keeps_the_rest(origin, ana):
    ok(await ana.team.store.write(fact("Tests run with pytest.")))
    assert ok(await ana.store.leave_team()).kept == ()
    assert "pytest" in everything_in(origin)
    assert isinstance(failed(await ana.store.leave_team()), NoTeam)

    await ana.join()
    ok(await ana.team.store.write(fact("The retry limit is 3.")))
    (ana.project / ".memhtml.toml").rename(ana.home / "file")
    with offline(origin):
        left = ok(await ana.store.leave_team())
    assert left.kept == (f"{FOLDER}/the-retry-limit-is-3.html",)
    assert await claims(ana.store) == ["The retry limit is 3."]
    (ana.home / "file").rename(ana.project / ".memhtml.toml")
    assert ok(await ana.store.team()).store is None
    await ana.join()
    assert "retry limit" in everything_in(origin)


@pytest.mark.long
async def test_unsent_changes_follow_a_store_that_has_moved(tmp_path, origin, ana):
    team, ben = ana.team.store, await Person(tmp_path, "ben", origin).join()
    wrong, old = [ok(await team.write(fact(text))).path for text in ("We use gcc.", "We use make.")]
    ok(await team.sync())
    ok(await team.correct(wrong, fact("We use clang."), reason="switched"))
    ok(await team.archive(old, reason="dropped"))
    ok(await ben.team.store.write(fact("Tests run with pytest.")))
    ok(await ben.team.store.sync())
    moved = move(origin, ana)

    joined = ok(await ana.store.join_team(ok(await ana.store.team())))
    assert await claims(joined.team.store) == ["Tests run with pytest.", "We use clang."]
    assert "We use clang." in everything_in(moved) and "We use clang." not in everything_in(origin)
    assert not joined.warnings and not await claims(ana.store)
    assert_clean(joined.team.store.root)


@pytest.mark.long
@pytest.mark.parametrize("obstacle", ["no push", "dropped commits"])
async def test_what_cannot_follow_a_changed_address_is_kept(origin, ana, obstacle):
    if obstacle == "dropped commits":
        ok(await ana.team.store.write(fact("Zebra secret.")))
        ok(await ana.team.store.sync())
    ok(await ana.team.store.write(fact("The retry limit is 3.")))
    moved = move(origin, ana)
    if obstacle == "no push":
        refuse_pushes(moved)
    else:
        git(moved, "branch", "--force", "memhtml", "memhtml~")

    joined = ok(await ana.store.join_team(ok(await ana.store.team())))
    assert "never reached the earlier address" in joined.warnings[0]
    assert not await claims(joined.team.store)
    ok(await ana.store.share())
    assert await claims(joined.team.store) == ["The retry limit is 3."]


@pytest.mark.long
async def test_a_deleted_branch_is_not_put_back_unasked(origin, ana):
    git(origin, "branch", "-D", "memhtml")

    assert "no longer has the branch" in failed(await ana.store.init_team()).reason
    assert isinstance(failed(await ana.team.store.sync()), RemoteRewritten)
    assert git(origin, "branch", "--list", "memhtml") == ""


async def test_a_copy_that_leaving_made_does_not_outlive_a_second_join(origin, ana):
    path = ok(await ana.team.store.write(fact("The retry limit is 3."))).path
    ok(await ana.store.write(fact("Builds use make.")))
    for _ in range(2):
        with offline(origin):
            assert ok(await ana.store.leave_team()).kept == (path,)
        assert await claims(ana.store) == ["Builds use make.", "The retry limit is 3."]
        hook = refuse_pushes(origin)
        await ana.join()
        hook.unlink()
        assert await claims(ana.store) == ["Builds use make."]
        assert await claims(ana.team.store) == ["The retry limit is 3."]
