"""The thread in which a `MemhtmlSaver` does its work."""

import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

import anyio
from anyio.from_thread import BlockingPortal

from memhtml.integrations.langgraph._threads import Threads

T = TypeVar("T")


class Worker:
    """An event loop in a thread of its own, which does all the work on the database.

    With the work on a caller's loop, a blocking call from that loop would wait for a commit that cannot go on.
    anyio's ``start_blocking_portal`` will not do: if it is never left, it hangs the interpreter at exit.
    """

    def __init__(self, connect: Callable[[], Awaitable[Threads]]) -> None:
        self._connect = connect
        self._portal: BlockingPortal | None = None
        self._process = 0
        self.threads: Threads | None = None

    def start(self) -> Future[None]:
        ready: Future[BlockingPortal] = Future()

        async def serve() -> None:
            async with BlockingPortal() as portal:
                ready.set_result(portal)
                await portal.sleep_until_stopped()

        def run() -> None:
            try:
                anyio.run(serve)
            except BaseException as error:
                if ready.done():
                    raise
                ready.set_exception(error)

        async def connect() -> None:
            self.threads = await self._connect()
            await self.threads.deliver()

        if self._portal and self._process == os.getpid():
            raise RuntimeError("this saver is already open")
        self._thread = threading.Thread(target=run, name="memhtml-saver", daemon=True)
        self._thread.start()
        self._portal, self._process, self.threads = ready.result(), os.getpid(), None
        return self._portal.start_task_soon(connect)

    def submit(self, work: Callable[[Threads], Awaitable[T]]) -> Future[T]:
        if self._portal is None or self.threads is None or self._process != os.getpid():
            raise RuntimeError("this saver is not open in this process: use `with MemhtmlSaver.open(...)`")
        return self._portal.start_task_soon(work, self.threads)

    def stop(self) -> None:
        portal, self._portal = self._portal, None
        # A forked process has no such thread, and would wait for it for ever.
        if portal and self._process == os.getpid():
            try:
                if self.threads:
                    portal.call(self.threads.state.close)
            finally:
                portal.call(portal.stop)
                self._thread.join()
        self.threads = None
