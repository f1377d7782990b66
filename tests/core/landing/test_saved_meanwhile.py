"""A file that a person saves after a landing has checked it is not overwritten."""

import pytest

from memhtml import Store
from memhtml.testing import Call, inject
from tests.session.kit import A, P, leave_it_to_git, shim_git, status, tip
from tests.store.facts import fact
from tests.support import failed, ok

CHANGES = {
    "new": (P, lambda store: store.write(fact("New", path=P))),
    "changed": (A, lambda store: store.update(A, importance=2)),
    "removed": (A, lambda store: store.move(A, P)),
}


def save_during_git(monkeypatch, tmp_path, file):
    once = f'mkdir "{tmp_path}/once" 2>/dev/null && mkdir -p "{file.parent}" && printf mine > "{file}"'
    leave_it_to_git(monkeypatch)
    shim_git(monkeypatch, tmp_path, f'case "$*" in *checkout-index*) {once};; esac')


@pytest.mark.parametrize("kind", CHANGES)
async def test_a_save_after_the_check_fails_the_change(root, kind):
    (path, change), before = CHANGES[kind], tip(root)
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    with inject(Call(lambda: (root / path).write_text("mine"), before="move_checkout")):
        assert path in str(failed(await change(Store(root))))
    assert (root / path).read_text() == "mine" and tip(root) == before
    assert [line[3:] for line in status(root)] == [path]


@pytest.mark.parametrize("kind", ["new", "changed"])
async def test_so_does_a_save_while_git_starts(root, tmp_path, monkeypatch, kind):
    (path, change), before = CHANGES[kind], tip(root)
    save_during_git(monkeypatch, tmp_path, root / path)
    assert path in str(failed(await change(Store(root))))
    assert (root / path).read_text() == "mine" and tip(root) == before
    assert [line[3:] for line in status(root)] == [path]


async def test_a_file_that_is_saved_while_its_record_moves_is_left(root, tmp_path, monkeypatch):
    save_during_git(monkeypatch, tmp_path, root / A)
    ok(await Store(root).move(A, P))
    assert (root / A).read_text() == "mine" and status(root) == [f"?? {A}"]
