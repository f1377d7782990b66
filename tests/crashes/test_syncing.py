import os
import stat

import pytest

from memhtml import Store
from memhtml.testing import Call, Injector
from tests.session.kit import leave_it_to_git
from tests.store.facts import fact
from tests.support import ok


@pytest.mark.parametrize("through_git", [False, True])
async def test_objects_are_synced_before_the_ref_moves_and_the_ref_before_the_answer(
    tmp_path, monkeypatch, through_git
):
    root, trace, synced = tmp_path / "store", tmp_path / "trace", []
    ok(await Store(root).init())
    old_packs, real = set(root.glob(".git/objects/pack/*")), os.fsync

    def fsync(descriptor):
        found = os.fstat(descriptor)
        real(descriptor)
        # A file's size shows that it was synced once it was whole.
        synced.append((found.st_ino, 0 if stat.S_ISDIR(found.st_mode) else found.st_size))

    def identity(path):
        return path.stat().st_ino, 0 if path.is_dir() else path.stat().st_size

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.delattr("fcntl.F_FULLFSYNC", raising=False)
    monkeypatch.setenv("GIT_TRACE2_EVENT", str(trace))
    trace.touch()
    if through_git:
        leave_it_to_git(monkeypatch)
    plumbing = Injector(root, Call(lambda: synced.append("swap"), before="swap"))
    sha = ok(await Store(root, plumbing=plumbing).write(fact())).commit_sha

    before, after = synced[: synced.index("swap")], synced[synced.index("swap") :]
    objects, packs = root / ".git/objects", set(root.glob(".git/objects/pack/*")) - old_packs
    assert len(packs) == 2
    assert {*map(identity, (*packs, objects / "pack", objects / sha[:2], objects))} <= {*before}
    assert identity(root / ".git/refs/heads") in after
    # git reports its own: one for the commit object and one for the ref, if it wrote them.
    by_git = sum("hardware-flush" in line for line in trace.read_text().splitlines())
    branch = root / ".git/refs/heads/main"  # which is no file with reftable
    by_us = (identity(objects / sha[:2] / sha[2:]) in before) + (
        branch.exists() and identity(branch) in after
    )
    assert by_git + by_us >= 2 and not (through_git and by_us)


async def test_a_bare_store_syncs_its_pack_then_the_branchs_file_then_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "files")
    ok(await (store := Store(tmp_path)).init(bare=True))
    branch, old_packs, steps = tmp_path / "refs/heads/main", set(tmp_path.glob("objects/pack/*")), []
    old_tip = branch.read_text()
    monkeypatch.setattr(
        os, "fsync", lambda fd: steps.append((os.fstat(fd).st_ino, branch.read_text() != old_tip))
    )
    monkeypatch.delattr("fcntl.F_FULLFSYNC", raising=False)
    ok(await store.write(fact()))
    packs = set(tmp_path.glob("objects/pack/*")) - old_packs
    assert len(packs) == 2
    assert {(path.stat().st_ino, False) for path in (*packs, tmp_path / "objects/pack", branch)} <= {*steps}
    assert (branch.parent.stat().st_ino, True) in steps
