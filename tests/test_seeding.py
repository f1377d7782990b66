"""Property tests try the same examples in every run. ``conftest.py`` leans on a private part of Hypothesis for that."""

import importlib

from hypothesis import given
from hypothesis import strategies as st


def test_the_examples_do_not_depend_on_what_earlier_tests_imported(tmp_path, monkeypatch):
    def examples():
        drawn = []

        @given(st.lists(st.text(), min_size=5))
        def draw(texts):
            drawn.append(texts)

        draw()
        return drawn

    before = examples()
    (tmp_path / "imported_late.py").write_text(f"WORDS = {[f'word {number}' for number in range(500)]}")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("imported_late")
    assert examples() == before
