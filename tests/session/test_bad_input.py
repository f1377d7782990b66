"""Bad input gives a failure that names the cause, and changes nothing."""

import json
import os
import shutil
import subprocess
import sys
from datetime import timedelta

import attrs
import pytest

from memhtml.head import load_head
from memhtml.session import (
    Put,
    append_ops,
    commit_session,
    ensure_excluded,
    land_on_ref,
    land_session,
    prune_sessions,
    replace_ops,
    resume_session,
    save_session,
    session_state_file,
    start_session,
)
from tests.session.kit import CHECKOUT, MAIN, PUT, P, begin, commit, snapshot, status, stored, tip, view
from tests.support import failed, ok


def needing_git(root, sha):
    yield start_session(root, "new", sha)
    yield load_head(root)
    yield prune_sessions(root, timedelta(0))
    yield ensure_excluded(root, ["x"])
    yield land_on_ref(root, ref=MAIN, expected=sha, from_sha=sha, to_sha=sha)


def needing_the_log(session):
    yield resume_session(session.root, "s")
    yield append_ops(session, [PUT])
    yield replace_ops(session, [])
    yield save_session(session)
    yield commit_session(session, view(), "m")
    yield land_session(session.root, "s", "m")


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (Put(P, "<html><p>cut sho"), "article"),
        (Put(P, PUT.html + " " * 2**20), "1 MiB"),
        (Put("../outside.html", PUT.html), "not usable"),
        (Put("areas/../../outside.html", PUT.html), "not usable"),
    ],
)
async def test_a_bad_record_or_path_is_refused(root, tmp_path, op, cause):
    session = await begin(root, op)
    before = snapshot(root)
    [violation] = ok(await commit(session)).violations
    assert cause in str(violation)
    assert (snapshot(root), os.listdir(tmp_path)) == (before, [root.name])


async def test_a_corrupt_log_is_named_and_kept_until_it_is_discarded_on_purpose(root):
    session, file = await begin(root, PUT), session_state_file(root, "s")
    file.write_bytes(file.read_bytes()[:-20])
    before = snapshot(root)
    for operation in needing_the_log(session):
        failure = failed(await operation)
        assert failure.tag == "session.parse" and str(file) in str(failure)
    assert failed(await start_session(root, "s", tip(root))).tag == "session.exists"
    assert snapshot(root) == before
    ok(await start_session(root, "s", tip(root), force=True))


@pytest.mark.parametrize("place", ["absent", "areas", "README.html"])
async def test_a_place_that_is_no_store_is_left_alone_even_inside_one(root, place):
    session, sha = attrs.evolve(await begin(root, PUT), root=root / place), tip(root)
    before = snapshot(root)
    for operation in needing_git(root / place, sha):
        failure = failed(await operation)
        assert "no store" in str(failure) and "memhtml init" in failure.suggestions[0]
    for operation in needing_the_log(session):
        assert failed(await operation).tag == "session.read"
    assert snapshot(root) == before


async def test_without_git_every_operation_says_so(root, tmp_path, monkeypatch):
    await begin(root, PUT)
    root, sha = shutil.copytree(root, tmp_path / "never seen"), tip(root)
    before = snapshot(root)
    monkeypatch.setenv("PATH", str(tmp_path))
    for operation in (*needing_git(root, sha), land_session(root, "s", "m")):
        failure = failed(await operation)
        assert (failure.tag, failure.exit_code, failure.reason) == ("GitFailure", None, "git is not on PATH")
    assert snapshot(root) == before


async def test_a_full_disk_loses_nothing(root, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    session = await begin(root, PUT)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        patch.delattr("fcntl.F_FULLFSYNC", raising=False)
        failures = [failed(await append_ops(session, [PUT])), failed(await commit(session))]
    assert [failure.tag for failure in failures] == ["session.write", "GitFailure"]
    assert all("No space left" in str(failure) for failure in failures)
    assert (await stored(root), status(root)) == (session, [])
    assert os.listdir(root / ".memhtml/sessions") == ["s.json"]


async def test_a_read_only_store_can_be_read_and_every_write_names_the_cause(root):
    command = [sys.executable, "-m", "tests.session.read_only", root]
    if os.geteuid() == 0:
        drop = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        if not shutil.which("setpriv") or subprocess.run([*drop, "true"]).returncode:
            pytest.skip("root ignores permissions, and setpriv cannot take that away here")
        command = [*drop, *command]
    await begin(root, PUT)
    before = snapshot(root)
    subprocess.run(["chmod", "-R", "a-w", root], check=True)
    try:
        done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", root], check=True)
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    assert said["size"] == 4
    assert all("Permission denied" in failure for failure in said["failures"])
    assert snapshot(root) == before
