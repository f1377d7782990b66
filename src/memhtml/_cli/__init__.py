"""The command line: parse, call, print."""

import atexit
import gc
import os
import sys
from typing import NoReturn

__all__ = ["main"]


def main() -> NoReturn:
    """The ``memhtml`` script."""
    # Start-up allocates much and frees little. At this rate a short command ends before the first collection. The
    # rate is set before anything is imported, since that is where most collections would happen.
    gc.set_threshold(200_000)
    status = None

    # Python waits for its threads, and then calls these functions in reverse, so the imports' own come before it.
    @atexit.register
    def leave_without_freeing_each_object() -> None:
        if status is not None and _flushed():
            os._exit(status)

    from memhtml._cli._main import invoke, start_logging

    start_logging()
    status = invoke(sys.argv[1:])
    sys.exit(status)


def _flushed() -> bool:
    """Whether all output has been written. If not, Python's own exit reports that."""
    try:
        for stream in filter(None, (sys.stdout, sys.stderr, sys.__stdout__)):
            stream.flush()
    except (OSError, ValueError):
        return False
    return True
