"""Write to a store on a small filesystem, with ever more of it free: ``python -m tests.crashes.full_disk DIR``."""

import itertools
import os
import sys
from contextlib import suppress
from pathlib import Path

from returns.result import Success

from memhtml import Store
from memhtml.effect import run, split
from memhtml.failures import TaggedFailure
from memhtml.record import Draft
from memhtml.session import Put, append_ops, land_session, resume_session, start_session
from tests.store.facts import html_of
from tests.support import assert_clean, ok


def fill(file, leaving):
    with file.open("wb", buffering=0) as filler:
        with suppress(OSError):
            while filler.write(bytes(4096)):
                pass
        filler.truncate(max(filler.tell() - leaving, 0))


async def main(folder):
    store, filler, failures = Store(folder / "store"), folder / "filler", 0
    ok(await store.init())
    ok(await start_session(store.root, "s", ok(await store.tip())))
    path = ok(await store.write(Draft(title="Version", body="Version 0."))).path
    for pages in itertools.count():
        put = Put(f"areas/{pages}.html", html_of(f"Put {pages}"))
        ok(await append_ops(ok(await resume_session(store.root, "s")), [put]))
        draft, results = Draft(title="Version", body=f"Version {pages + 1}. {'x' * 9000}"), []
        for attempt in (store.correct(path, draft), land_session(store.root, "s", "land")):
            fill(filler, pages * 4096)
            results.append(split(await attempt))
            os.unlink(filler)
        said = [result.failure() for result in results if not isinstance(result, Success)]
        assert all(isinstance(failure, TaggedFailure) for failure in said)
        failures += len(said)
        print(pages, *said, sep=" | ")

        ok(await land_session(store.root, "s", "again"))
        latest = ok(await store.resolve(path))
        assert (latest.claim == f"Version {pages + 1}.") >= isinstance(results[0], Success)
        assert ok(await store.read(put.path)).html == put.html
        assert_clean(store.root)
        path = latest.path
        if not said:
            return failures


if __name__ == "__main__":
    assert run(main(Path(sys.argv[1]))) > 10
