"""`share` is killed before and after each phase of each of its two commits."""

import itertools
import subprocess
import sys

import pytest

from tests.support import assert_clean, ok
from tests.team_support import Person, claims, fact, make_origin

# One interpreter forks a victim for each request, which is much quicker than starting one each.
_VICTIMS = """
import os, sys
from memhtml import Store
from memhtml.effect import run
from memhtml.testing import Kill, inject

for line in sys.stdin:
    when, phase, earlier = line.split()
    if not os.fork():
        with inject(Kill(**{when: phase}, skip=int(earlier))):
            run(Store(sys.argv[1], project=sys.argv[2]).share())
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.parametrize(
    "phases", [["swap"], pytest.param(["built", "pending", "checkout", "cleared"], marks=pytest.mark.long)]
)
async def test_a_killed_share_loses_nothing_and_the_next_one_finishes_it(tmp_path, phases):
    ana = await Person(tmp_path, "ana", make_origin(tmp_path)).start()
    stores, written, places = (ana.store, ana.team.store), [], set()
    command = [sys.executable, "-c", _VICTIMS, ana.store.root, ana.project]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as victims:
        for commit, phase, when in itertools.product((0, 1), phases, ("before", "after")):
            new = [f"Note {name} was made {when} {phase} {commit}." for name in "AB"]
            ok(await ana.store.apply(map(fact, new)))
            written += new
            print(when, phase, commit, file=victims.stdin, flush=True)
            assert victims.stdout.readline() == "137\n"

            mine, theirs = [set(new) & set(await claims(store)) for store in stores]
            assert mine | theirs == set(new)
            places.add((bool(mine), bool(theirs)))
            ok(await ana.store.share())
            assert [await claims(store) for store in stores] == [[], sorted(written)]
    assert places == {(True, False), (True, True), (False, True)}
    for store in stores:
        ok(await store.write(fact("The next write works.")))
        assert_clean(store.root)
        assert ok(await store.doctor()).healthy
