import os
import stat

from memhtml import Store
from memhtml.testing import Call, Injector
from tests.store.facts import fact
from tests.support import ok


async def test_objects_are_synced_before_the_ref_moves_and_the_ref_before_the_answer(tmp_path, monkeypatch):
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
    plumbing = Injector(root, Call(lambda: synced.append("swap"), before="swap"))
    sha = ok(await Store(root, plumbing=plumbing).write(fact())).commit_sha

    before, after = synced[: synced.index("swap")], synced[synced.index("swap") :]
    objects, packs = root / ".git/objects", set(root.glob(".git/objects/pack/*")) - old_packs
    assert len(packs) == 2
    assert {*map(identity, (*packs, objects / "pack", objects / sha[:2], objects))} <= {*before}
    assert identity(root / ".git/refs/heads") in after
    # git reports its own: one for the commit object, and one for the ref.
    assert sum("hardware-flush" in line for line in trace.read_text().splitlines()) >= 2
