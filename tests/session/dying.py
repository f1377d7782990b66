"""Commit a stored session, and die on the way: ``ROOT ID before|after POINT``."""

import os
import signal
import sys
from pathlib import Path

from memhtml.effect import run
from memhtml.head import load_head
from memhtml.session import commit_session, resume_session
from memhtml.testing import Injector, Kill
from tests.literal import literal_recipe
from tests.support import ok

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    root, id, when, point = sys.argv[1:]
    session = ok(run(resume_session(Path(root), id)))
    head = ok(run(load_head(session.root, session.base_sha)))
    inner = literal_recipe(root) if os.environ.get("MEMHTML_TEST_LITERAL") else root
    print(run(commit_session(session, head, "a summary", plumbing=Injector(inner, Kill(**{when: point})))))
