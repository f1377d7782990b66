"""`memhtml token`: a token is shown once, and its digest is kept where nothing but a revocation removes it."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from memhtml._api.tokens import Token, Tokens, new_secret
from tests.support import assert_clean, cli, git


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMHTML_ROOT", str(tmp_path / "store"))
    cli("init")
    return tmp_path / "store"


def token_named(name, expires_at=None):
    return Token(
        name=name, read_only=False, workspaces=(), created_at="2020-01-01T00:00:00Z", expires_at=expires_at
    )


def test_a_token_is_shown_once_and_can_be_listed_and_revoked(root):
    made = cli("token", "create", "CI", "--read-only", "--workspace=b", "--workspace=a", "--expires=2d").data
    secret = made.pop("token")
    assert cli("token", "list").data == {"tokens": [made]}
    assert (made["name"], made["readOnly"], made["workspaces"], made["expired"]) == (
        "CI",
        True,
        ["b", "a"],
        False,
    )
    assert datetime.fromisoformat(made["expiresAt"]) - datetime.fromisoformat(made["createdAt"]) == timedelta(
        2
    )
    assert datetime.fromisoformat(made["expiresAt"]) > datetime.now(UTC)
    assert "b, a" in cli("token", "list", terminal=True).stdout
    assert not any(secret[8:].encode() in file.read_bytes() for file in root.rglob("*") if file.is_file())
    assert cli("token", "create", "ci").envelope["code"] == "ERR_TOKEN_EXISTS"
    by_its_text = cli("token", "revoke", secret)
    assert by_its_text.envelope["code"] == "ERR_TOKEN_NOT_FOUND" and secret not in by_its_text.stdout
    assert "memhtml token" in cli("write", "--title=T", "--type=semantic", f"--claim=Use {secret}.").stdout
    assert cli("token", "revoke", "ci").data == made and cli("token", "list").data == {"tokens": []}
    assert Tokens(root / ".git").find(secret) is None


@pytest.mark.parametrize(
    "given",
    [[""], ["a\nb"], ["x" * 101], ["a", "--workspace="], ["a", "--expires=soon"], ["a", "--expires=0d"]],
)
def test_a_malformed_request_makes_no_token(root, given):
    assert cli("token", "create", *given).status == 2 and cli("token", "list").data == {"tokens": []}


def test_without_a_store_nothing_is_made(tmp_path):
    assert cli("token", "create", "ci", "--repo", tmp_path).status == 1 and not list(tmp_path.iterdir())


def test_the_digests_are_private_and_outlast_every_cleaning(root):
    secret, tokens = cli("token", "create", "ci").data["token"], Tokens(root / ".git")
    folder = root / ".git/memhtml-tokens"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.glob("?" * 64))] == [0o700, 0o600]
    assert_clean(root)
    path = cli("write", "--title=T", "--type=semantic", "--claim=It is so.").data["path"]
    for command in (["purge", path, "--yes"], ["index", "rebuild"], ["doctor", "--fix"]):
        assert cli(*command).status == 0
    git(root, "clean", "-xfdq")
    git(root, "gc", "-q", "--prune=now")
    shutil.rmtree(root / ".memhtml/cache", ignore_errors=True)
    git(root.parent, "clone", "-q", "--mirror", root, "copy.git")
    assert tokens.find(secret).name == "ci" and Tokens(root.parent / "copy.git").all() == []


def test_tokens_that_are_made_at_once_are_all_kept_and_a_name_is_given_once(tmp_path):
    wanted = [(token_named(f"agent-{number % 16}"), new_secret()) for number in range(64)]
    with ThreadPoolExecutor(16) as pool:
        added = list(pool.map(lambda pair: Tokens(tmp_path).add(*pair), wanted))
    assert [Tokens(tmp_path).find(secret) is not None for _, secret in wanted] == added
    assert sum(added) == len({token.name for token in Tokens(tmp_path).all()}) == 16


@pytest.mark.parametrize("syncs", range(3))
def test_a_kill_at_any_sync_spoils_no_token(tmp_path, syncs):
    tokens, left = Tokens(tmp_path), iter(range(syncs))
    tokens.add(token_named("first"), first := new_secret())
    if not (child := os.fork()):
        os.fsync = lambda _: next(left, None) is None and os._exit(9)
        tokens.add(token_named("killed"), new_secret())
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert tokens.find(first) and tokens.add(token_named("next"), new_secret())
    assert {token.name for token in tokens.all()} - {"killed"} == {"first", "next"}


def test_an_expired_token_gives_up_its_name_and_a_damaged_one_allows_nothing(root):
    tokens = Tokens(root / ".git")
    tokens.add(token_named("ci", "2020-01-02T00:00:00Z"), old := new_secret())
    assert cli("token", "list").data["tokens"][0]["expired"]
    secret = cli("token", "create", "ci").data["token"]
    assert tokens.find(old) is None
    [file] = (root / ".git/memhtml-tokens").glob("?" * 64)
    file.write_text(file.read_text().replace('"workspaces": [], ', ""))
    with pytest.raises(OSError, match="damaged"):
        tokens.find(secret)
    assert file.name in cli("token", "list").envelope["error"]
