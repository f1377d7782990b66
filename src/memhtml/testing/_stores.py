"""A real store that lasts as long as a test."""

import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from memhtml._core.git.formats.packs import wait_for_repack
from memhtml._core.landing.commits import TipFailure, at_tip, message
from memhtml.effect import Do, run
from memhtml.store import InitFailure, Store


@contextmanager
def temporary_store(files: Mapping[str, str | bytes] | None = None) -> Iterator[Store]:
    """``with temporary_store() as store:`` makes a real store in a temporary folder, and removes it afterwards.

    It works in synchronous and in async code. ``files`` maps paths to contents, which are committed even if they are
    not valid records. Raises ``RuntimeError`` if the store cannot be made.
    """
    contents = {
        path: text.encode() if isinstance(text, str) else text for path, text in (files or {}).items()
    }
    with tempfile.TemporaryDirectory(prefix="memhtml-") as directory:
        store = Store(Path(directory).resolve() / "store")
        try:
            with ThreadPoolExecutor(1) as pool:  # this thread may already be running an event loop
                pool.submit(run, _fill(store, contents)).result()
            yield store
        finally:
            wait_for_repack(store.root)


async def _fill(store: Store, files: Mapping[str, bytes]) -> None:
    with Do[InitFailure | TipFailure]() as fx:
        await fx(store.init())
        if files:
            await at_tip(
                fx, store.root, lambda tip: tip.commit(files, message("init", "add the test's files"))
            )
        return
    raise RuntimeError(f"the temporary store could not be made: {fx.failure}")
