"""A purge or an adoption that is killed is finished by running it again. `nox -s soak` tries every step."""

import pytest

from memhtml.effect import run
from tests.purge.killed_purge import OPERATIONS, copied, prepare, survives
from tests.support import ok


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, isolated):
    run(prepare(folder := tmp_path_factory.mktemp("prepared")))
    return folder


@pytest.mark.parametrize(("victim", "step"), [("a", "rename s.json"), ("b", "repack")])
async def test_a_rerun_finishes_it(prepared, tmp_path, victim, step):
    pair = copied(prepared, tmp_path / "pair")
    if victim == "b":
        ok(await OPERATIONS["a"](pair.a))
    assert await survives(pair, victim, step) == step
