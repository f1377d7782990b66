from tests.surface import PINNED, surface


def test_the_public_surface_only_grows_and_only_on_purpose(tmp_path):
    promised, present = set(PINNED.read_text().splitlines()), surface(tmp_path)
    assert sorted(promised - present) == [], "programs written against a release rely on these"
    assert sorted(present - promised) == [], "if these are meant for ever, run `python -m tests.surface`"
