from tests.surface import PINNED, surface


def test_the_public_surface_changes_only_on_purpose(tmp_path):
    pinned, present = set(PINNED.read_text().splitlines()), surface(tmp_path)
    changes = [f"- {line}" for line in sorted(pinned - present)] + [
        f"+ {line}" for line in sorted(present - pinned)
    ]
    assert changes == [], "if these are meant, run `python -m tests.surface`; each `-` needs a major release"
