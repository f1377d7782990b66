from tests.recipes import pytest_generate_tests, recipe
from tests.session.kit import root, template

__all__ = ["pytest_generate_tests", "recipe", "root", "template"]
