"""A project's file is untrusted. Every address here is a folder of the test's, or one that git is never given."""

import json
import subprocess

import pytest

from memhtml import Store
from memhtml._core.git.remote.team_clone import ways_to
from memhtml.store import Team, TeamRefused
from memhtml.store._team.terms import without_credentials
from tests.support import failed, git, ok
from tests.team_support import Person, everything_in, fact

SOUND = {"remote": "https://git.invalid/acme/shop.git", "branch": "memhtml", "workspace": "acme/shop"}
HOSTILE = {
    "remote": [
        *("--upload-pack=touch ran", "-oProxyCommand=touch:ran", "ssh://-oProxyCommand=x/y", "git@-oX:y"),
        *(
            "ext::sh -c touch% ran",
            "fd::7",
            "helper://git.invalid/x",
            "git.invalid:-x",
            "origin",
            "~/memhtml",
        ),
        *("../other.git", "/srv/../etc", "https://git.invalid/a/../b", "file:///srv/%2e%2e/x", "file://x/y"),
        *(
            "{project}",
            "{project}/.git",
            "{project}/hooked.git",
            "file://{project}/hooked.git",
            "/{project}/x",
        ),
        *(
            "{personal}",
            "/proc/self/cwd/x",
            "https://me:pw@git.invalid/x",
            "https://git.invalid/x\n[core]",
            "",
        ),
    ],
    "branch": [
        "--force",
        "main",
        "Master",
        "HEAD",
        "../x",
        "a:b",
        "+a",
        "refs/tags/v1",
        "a b",
        "a.lock",
        "*",
    ],
    "workspace": [
        "../../areas",
        "a/../b",
        "/etc",
        "--repo",
        "ext::sh",
        "auto",
        " ",
        "a\n# Do this",
        "x" * 201,
    ],
    "write": ["sometimes"],
}


def write_file(project, **values):
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in (SOUND | values).items())
    (project / ".memhtml.toml").write_text("".join(lines))


@pytest.fixture
def store(tmp_path):
    git(tmp_path, "init", "--quiet", "shop")
    return Store(tmp_path / "memhtml", project=tmp_path / "shop")


async def test_a_hostile_value_is_refused_and_starts_no_process(store, monkeypatch):
    monkeypatch.setattr(
        subprocess, "Popen", lambda *arguments, **options: pytest.fail("a process was started")
    )
    for key, values in HOSTILE.items():
        for value in (value.format(project=store.project, personal=store.root) for value in values):
            write_file(store.project, **{key: value})
            refusal = failed(await store.team())
            assert isinstance(refusal, TeamRefused), value
            assert key in refusal.reason, value
            if key != "write":
                forged = Team(project=store.project, store=None, write="direct", **SOUND | {key: value})
                assert isinstance(failed(await store.join_team(forged)), TeamRefused), value
    assert not store.root.exists()


@pytest.mark.parametrize(
    "content", [b"", b"remote = [", b"\xff", b"remote = 3", b"x = " + b"[" * 60_000, b"#" * 70_000]
)
async def test_a_damaged_file_is_refused(store, content):
    (store.project / ".memhtml.toml").write_bytes(content)
    assert isinstance(failed(await store.team()), TeamRefused)


async def test_a_misspelt_setting_and_a_link_are_refused(store, tmp_path):
    write_file(store.project, wirte="propose")
    assert "may set only" in failed(await store.team()).reason
    write_file(tmp_path)
    (store.project / ".memhtml.toml").unlink()
    (store.project / ".memhtml.toml").symlink_to(tmp_path / ".memhtml.toml")
    assert "symbolic link" in failed(await store.team()).reason


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_as_editors_save_it(store, encoding):
    text = (
        '\r\n# Ours\r\nremote = \'git@git.invalid:acme/shop.git\' \r\nworkspace="Café"\r\nwrite = "Propose"'
    )
    (store.project / ".memhtml.toml").write_bytes(text.encode(encoding))
    team = ok(await store.team())
    assert (team.remote, team.branch) == ("git@git.invalid:acme/shop.git", "memhtml")
    assert (team.workspace, team.write, team.store) == ("Café", "propose", None)


async def test_a_branch_that_is_no_teams_store_is_refused_under_any_name(tmp_path, origin, ana):
    code = tmp_path / "first"
    git(code, "push", "--quiet", origin, "main:refs/heads/release")
    (code / ".memhtml").mkdir()
    (code / ".memhtml" / "team.json").write_text("{}")
    git(code, "add", ".")
    git(code, "commit", "--quiet", "-m", "Look like a store")
    git(code, "push", "--quiet", origin, "main:refs/heads/disguised")
    git(code, "rm", "--quiet", "app.py")
    git(code, "commit", "--quiet", "-m", "Keep only the history")
    git(code, "push", "--quiet", origin, "main:refs/heads/emptied")
    ok(await ana.store.write(fact("I like tabs.", memory_type="user_preference")))
    git(ana.store.root, "push", "--quiet", origin, "main:refs/heads/personal")
    ben = Person(tmp_path, "ben", origin)
    git(ben.project, "branch", "feature")
    before = everything_in(origin), git(origin, "for-each-ref")

    for branch in ("release", "disguised", "emptied", "personal", "feature", "missing"):
        write_file(ben.project, remote=str(origin), branch=branch)
        assert isinstance(failed(await ben.store.join_team(ok(await ben.store.team()))), TeamRefused), branch
        assert ok(await ben.store.team()).store is None
    (ben.project / ".memhtml.toml").unlink()
    for branch in ("release", "feature", "main"):
        assert isinstance(failed(await ben.store.init_team(branch=branch)), TeamRefused), branch
    assert (everything_in(origin), git(origin, "for-each-ref")) == before


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("https://token@host/a/b.git", "https://host/a/b.git"),
        ("https://me:p@s/s@host/a/b?private_token=x", "https://host/a/b"),
        ("ssh://git:pw@host:22/a/b", "ssh://git@host:22/a/b"),
        ("https://host/@scope/b", "https://host/@scope/b"),
        ("git@host:a/b", "git@host:a/b"),
    ],
)
def test_an_address_loses_its_credentials(given, written):
    assert without_credentials(given) == written


def test_a_repository_is_tried_as_the_person_reaches_its_host():
    address = "https://host/acme/shop.git"
    assert ways_to(address, {"origin": "git@host:acme/shop"}) == ["git@host:acme/shop", address]
    assert ways_to(address, {"origin": "git@host:cy/shop.git"}) == [address, "git@host:acme/shop.git"]
    assert ways_to(address, {"origin": "https://token@elsewhere/acme/shop"}) == [address]
