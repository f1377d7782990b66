"""The manual's examples run, its links lead somewhere, and its generated pages are current."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

TOP = Path(__file__).parent.parent
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S))


def run(command, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {"PATH": path, "MEMHTML_ROOT": str(folder / "memory"), "XDG_STATE_HOME": str(folder / "state")}
    (folder / "work").mkdir()
    options = {"cwd": folder / "work", "env": os.environ | env, "stdin": subprocess.DEVNULL, "timeout": 300}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr


@pytest.mark.parametrize(
    ("page", "language"),
    [(page, language) for page in PAGES for language in ("python", "sh") if blocks(page, language)],
    ids=lambda value: getattr(value, "stem", value),
)
def test_a_pages_blocks_run_in_order(page, language, tmp_path):
    (tmp_path / "script").write_text(blocks(page, language))
    run([*([sys.executable] if language == "python" else ["bash", "-e"]), tmp_path / "script"], tmp_path)


@pytest.mark.parametrize("example", sorted(TOP.glob("docs/examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs(example, tmp_path):
    run([sys.executable, example], tmp_path)


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings], (
                    page.name,
                    anchor,
                )


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(TOP / "docs/generate.py"))["pages"]().items():
        assert (TOP / "docs" / name).read_text() == text, "run `nox -s docs`"


def test_ci_runs_the_readmes_test_command():
    [command] = re.findall(r"^\$ (.*pytest.*)", (TOP / "README.md").read_text(), re.M)
    assert command in (TOP / ".ci/run").read_text()
