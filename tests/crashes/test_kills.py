"""A writer dies, and the next one, whoever it is, repairs what it left."""

import os
import shutil
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest

from memhtml import Store
from memhtml.effect import run
from memhtml.session import Committed, land_session
from tests.crashes.soak import children_of
from tests.store.facts import commits, fact, write
from tests.support import assert_clean, cli, failed, git, ok

A, B = "areas/inbox/a.html", "areas/inbox/b.html"

# One interpreter forks a victim for each request, which is much quicker than starting one each.
_VICTIMS = """
import ast, os, sys
from memhtml import Store
from memhtml.effect import run
from memhtml.record import Draft
from memhtml.session import land_session
from memhtml.testing import Injector, Kill

for line in sys.stdin:
    root, through, point = ast.literal_eval(line)
    if not os.fork():
        plumbing = Injector(root, Kill(**point))
        if through == "session":
            run(land_session(root, "s", "land", plumbing=plumbing))
        else:
            run(Store(root, plumbing=plumbing).correct("areas/inbox/a.html", Draft(title="New", body="New holds.")))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(scope="module")
def die():
    """``die(root, through, **point)`` says whether the point was reached."""
    with subprocess.Popen(
        [sys.executable, "-c", _VICTIMS], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:

        def ask(root, through="store", **point):
            print(repr((str(root), through, point)), file=server.stdin, flush=True)
            return {"137\n": True, "0\n": False}[server.stdout.readline()]

        yield ask


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """B links to A, and session ``s`` would archive A and add a record."""
    store = Store(tmp_path_factory.mktemp("template"))
    ok(run(store.init()))
    ok(run(store.apply([fact("A"), fact("B")])))
    ok(run(store.link(B, "supports", A)))
    ops = f'{{"op":"archive","path":"{A}"}}\n{{"op":"write","title":"New","type":"semantic","body":"New holds."}}'
    assert cli("session", "put", "--repo", store.root, stdin=ops, env={"MEMHTML_SESSION": "s"}).status == 0
    return store.root


@pytest.fixture
def store(template, tmp_path):
    return Store(shutil.copytree(template, tmp_path / "store"))


@pytest.mark.long
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("through", ["store", "session"])
async def test_a_kill_at_any_step_or_phase_lands_all_or_nothing(template, tmp_path, die, through, when):
    outcomes = set()
    for point in ("built", "pending", "checkout", "swap", "cleared", *range(1, 100)):
        store = Store(shutil.copytree(template, tmp_path / str(point)))
        if not die(store.root, through, **{when: point}):
            break
        await write(store, "Next")
        assert_clean(store.root)
        landed = commits(store) == 5
        outcomes.add(landed)
        titles = {record.title for record in ok(await store.list()).records}
        assert titles == {"New" if landed else "A", "B", "Next"}, point
        if through == "session":
            outcome = ok(await land_session(store.root, "s", "again")).outcome
            assert isinstance(outcome, Committed) or (landed and not outcome.violations)
            assert commits(store) == 5
        assert ok(await store.doctor()).healthy
    assert point > 8 and outcomes == {True, False}


async def test_a_repair_keeps_what_a_user_did_since(store, die):
    assert die(store.root, after="checkout")
    (store.root / B).write_text("my edit")
    (store.root / "areas/inbox/new.html").write_text("mine too")
    await write(store, "Next")
    assert git(store.root, "status", "--porcelain").splitlines() == [f" M {B}", "?? areas/inbox/new.html"]
    assert (store.root / B).read_text() == "my edit" and (store.root / A).is_file()


def _stall_in_the_checkout(store, tmp_path):
    """A writer whose git child has taken index.lock and written some files, and waits for ``go``."""
    script = f"touch '{tmp_path}/inside'; while ! test -e '{tmp_path}/go'; do sleep 0.02; done; cat"
    git(store.root, "config", "filter.stall.smudge", script)
    (store.root / ".git/info").mkdir(exist_ok=True)
    (store.root / ".git/info/attributes").write_text("new.html filter=stall\n")
    arguments = ["correct", A, "--title", "New", "--claim", "New holds.", "--repo", store.root]
    writer = subprocess.Popen([sys.executable, "-m", "memhtml", *arguments], stdout=subprocess.DEVNULL)
    while not (tmp_path / "inside").exists():
        assert writer.poll() is None
        time.sleep(0.01)
    assert (store.root / ".git/index.lock").exists()
    return writer


@pytest.mark.parametrize("child_too", [True, False])
async def test_a_kill_inside_git_is_repaired(store, tmp_path, child_too):
    writer = _stall_in_the_checkout(store, tmp_path)
    [child] = children_of(writer.pid)
    writer.kill()
    writer.wait()
    if child_too:
        os.killpg(child, signal.SIGKILL)
    else:
        impatient = Store(store.root, wait=timedelta(seconds=0.2))
        assert failed(await impatient.write(fact("Too soon"))).tag == "checkout.locked"
    (tmp_path / "go").touch()
    await write(store, "Next")
    assert {record.title for record in ok(await store.list()).records} == {"A", "B", "Next"}
    assert_clean(store.root)


async def test_ctrl_c_lets_the_commit_finish(store, tmp_path):
    writer = _stall_in_the_checkout(store, tmp_path)
    writer.send_signal(signal.SIGINT)
    (tmp_path / "go").touch()
    assert writer.wait() == 130
    assert ok(await store.resolve(A)).title == "New"
    assert_clean(store.root)


@pytest.mark.parametrize(
    "options",
    [
        "--kills 25 --alone",
        "--kills 16 --writers 3 --cut-every 8",
        pytest.param("--kills 16 --writers 3 --cut-every 8 --bare", marks=pytest.mark.long),
    ],
)
def test_a_short_soak_loses_nothing(options):
    done = subprocess.run(
        [sys.executable, "-m", "tests.crashes.soak", *options.split()],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert f"| Kills | {options.split()[1]} |" in done.stdout
