"""The examples in the manual of release 1.0 run, unchanged, on this release."""

import pytest

from tests.compatibility.releases import old_files, require_old_files
from tests.examples import examples_of, run_example

pytestmark = pytest.mark.long
EXAMPLES = list(examples_of(old_files()))


def test_every_example_is_found():
    require_old_files()
    assert len(EXAMPLES) == 18


@pytest.mark.parametrize(("language", "source"), EXAMPLES)
def test_an_example_runs(language, source, tmp_path):
    run_example(language, source, tmp_path)
