"""Each example in the manual of the last release runs unchanged, unless the changelog gives its upgrade step."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.examples import examples_of, run_example
from tests.test_docs import MANUAL, TOP

RELEASE, COMMIT = "1.1", "ff64c7fcde0c"

# Each example that no longer runs, with the words by which the changelog names it and gives the step to take.
BROKEN = {
    "fault-injection-python": 'change `Call(rival, before="swap")` to `Call(rival, after="built")`',
    "tutorial": 'change `Call(rival, before="swap")` to `Call(rival, after="built")`',
}


def _old_manual():
    """The text of each page and example by its path. It is empty if the history lacks the release."""
    done = subprocess.run(["git", "-C", TOP, "archive", COMMIT, "docs", "README.md"], capture_output=True)
    if done.returncode:
        return {}
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        files = (entry for entry in archive if Path(entry.name).suffix in (".md", ".py"))
        return {entry.name: archive.extractfile(entry).read().decode() for entry in files}


EXAMPLES = {example.id: example.values for example in examples_of(_old_manual())}
# tests/test_docs.py runs these.
CURRENT = {example.values for example in examples_of(MANUAL)}


def test_every_example_is_found():
    if not EXAMPLES and not os.environ.get("MEMHTML_TEST_REQUIRE_HISTORY"):
        pytest.skip(
            f"release {RELEASE} (commit {COMMIT}) is not in the git history; try `git fetch --unshallow`"
        )
    assert len(EXAMPLES) == 27 and BROKEN.keys() <= EXAMPLES.keys()


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name, example in EXAMPLES.items() if example not in CURRENT])
def test_an_example_runs_or_is_in_the_changelog(name, tmp_path):
    if name not in BROKEN:
        run_example(*EXAMPLES[name], tmp_path)
        return
    assert BROKEN[name] in " ".join((TOP / "CHANGELOG.md").read_text().split())
    with pytest.raises(AssertionError):
        run_example(*EXAMPLES[name], tmp_path)
