"""The command line: parse, call, print."""

import gc
import sys
from typing import NoReturn

__all__ = ["main"]


def main() -> NoReturn:
    """The ``memhtml`` script."""
    # Start-up allocates much and frees little. At this rate a short command ends before the first collection. The
    # rate is set before anything is imported, since that is where most collections would happen.
    gc.set_threshold(200_000)
    from memhtml._cli._main import invoke, start_logging

    start_logging()
    status = invoke(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
