"""Some work is cut short after a few seconds, which a busy machine may need for anything. Tests allow it a minute."""

import subprocess
import time

LIMITS = (
    "memhtml._api.setup.hook.PATIENCE_SECONDS",
    "memhtml._api.setup.hook._PULL_SECONDS",
    "memhtml._citations.checking._PATIENCE_SECONDS",
    "memhtml.search._caches._CATCH_UP_SECONDS",
    "memhtml.search.scratch._CATCH_UP_SECONDS",
)
"""In the tests' own process, ``conftest.py`` raises these."""


def patient_program(*limits):
    """Python's arguments in place of ``-m memhtml``, for a process in which these limits are raised."""
    lines = [f"import {limit.rpartition('.')[0]}; {limit} = 60" for limit in limits]
    return "-c", "\n".join([*lines, "from memhtml._cli import main", "main()"])


def answer_in_time(command, request, **options):
    """What a registered hook prints once it has had time for the brief. Its command line cannot raise the limit."""
    deadline = time.monotonic() + 60
    while True:
        done = subprocess.run(
            command, shell=True, input=request, capture_output=True, text=True, check=True, **options
        )
        if "it was not ready in time" not in done.stdout:
            return done.stdout
        assert time.monotonic() < deadline
