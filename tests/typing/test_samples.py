"""Both type checkers accept every ``*_sample.py``, but for exactly the lines that end with ``# rejected``.

They accept the tutorial's program too.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples import files_of

TUTORIAL = files_of((Path(__file__).parents[2] / "docs/products/tutorial.md").read_text())
SAMPLES = sorted(Path(__file__).parent.glob("*_sample.py"))


def check(checker, *arguments, cwd):
    env = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or its wrapper asks PyPI for a newer release
    program = [cwd / name for name in ("first.py", "pipeline.py", "main.py")]
    for file in program:
        file.write_text(TUTORIAL[file.name])
    command = [sys.executable, "-m", checker, *arguments, *SAMPLES, *program]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and done.stdout, done.stdout + done.stderr
    return done.stdout


def mypy(directory):
    """In an empty directory, so that no configuration or plugin of ours helps."""
    said = check("mypy", "--strict", "--config-file=", "--output=json", cwd=directory)
    found = [json.loads(line) for line in said.splitlines()]
    return {
        (Path(finding["file"]).name, finding["line"]): finding["message"]
        for finding in found
        if finding["severity"] == "error"
    }


def pyright(directory):
    (directory / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    said = check(
        "pyright", "--outputjson", "--project", directory, "--pythonpath", sys.executable, cwd=directory
    )
    found = json.loads(said)["generalDiagnostics"]
    return {
        (Path(finding["file"]).name, finding["range"]["start"]["line"] + 1): finding["message"]
        for finding in found
    }


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_strict_checker_rejects_the_marked_lines_and_no_others(checker, tmp_path):
    marked = {
        (sample.name, number)
        for sample in SAMPLES
        for number, line in enumerate(sample.read_text().splitlines(), 1)
        if line.endswith("# rejected")
    }
    errors = checker(tmp_path)
    assert {place: message for place, message in errors.items() if place not in marked} == {}
    assert marked - set(errors) == set()
