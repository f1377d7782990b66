"""The suites that commit run twice: by the tuned path, and by the reference's recipe. For a conftest."""

import os

import pytest

from tests.literal import literal_recipe

ON_BOTH_PATHS = {"test_commit", "test_faults"}
if os.environ.get("MEMHTML_TEST_RECIPES") == "all":  # as `nox -s recipes` sets it
    ON_BOTH_PATHS |= {"test_checkout", "test_landing", "test_killed_commits"}


def pytest_generate_tests(metafunc):
    if metafunc.definition.path.stem in ON_BOTH_PATHS:
        tuned_only = metafunc.definition.get_closest_marker("tuned_only")
        metafunc.parametrize(
            "recipe", ["tuned"] if tuned_only else ["tuned", "literal"], indirect=True, scope="module"
        )


@pytest.fixture(autouse=True, scope="module")
def recipe(request):
    """Under ``literal``, the recipe is the default plumbing of commits, of injectors and of `die`."""
    with pytest.MonkeyPatch.context() as patch:
        if getattr(request, "param", None) == "literal":
            for module in ("memhtml._core.git.plumbing", "memhtml.testing._injector"):
                patch.setattr(f"{module}.make_plumbing", lambda root, index=None: literal_recipe(root)(index))
            patch.setenv("MEMHTML_TEST_LITERAL", "1")
        yield getattr(request, "param", "tuned")
