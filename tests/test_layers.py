import ast
import subprocess
import sys
from pathlib import Path

import pytest

import memhtml

SOURCE = Path(memhtml.__file__).parent
LAYERS = [
    *("effect", "failures", "_os", "_json", "record", "git", "head", "session", "access", "search", "sync"),
    *("store", "durable", "journal", "testing", "_mcp", "_cli", "__main__"),
]


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def modules():
    """Each file below the top, with its layer."""
    return [(file, file.relative_to(SOURCE).parts[0].removesuffix(".py")) for file in SOURCE.rglob("*.py")]


def test_a_package_imports_only_those_before_it():
    for file, layer in modules():
        if layer != "__init__":
            allowed = {*LAYERS[: LAYERS.index(layer) + 1], "__version__"}
            used = {name.split(".")[1] for name in imports(file) if name.startswith("memhtml.")}
            assert used <= allowed, file


def test_only_the_git_package_starts_processes():
    assert {layer for file, layer in modules() if any("subprocess" in name for name in imports(file))} == {
        "git"
    }


def test_every_module_of_a_public_package_is_private():
    assert [file for file, layer in modules() if "_" not in (layer[0], file.name[0])] == []


@pytest.mark.parametrize("command", ["write", "search"])
def test_everyday_commands_import_nothing_heavy(tmp_path, command):
    flags = (
        ["--title", "T", "--type", "semantic", "--claim", "It holds."] if command == "write" else ["holds"]
    )
    for arguments in (["init"], [command, *flags]):
        line = [sys.executable, "-X", "importtime", "-m", "memhtml", *arguments, "--repo", tmp_path]
        done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded and not loaded & {"rich", "cattrs", "numpy", "yaml", "mcp", "hypothesis", "trio"}
    assert ("asyncio" in loaded) == (command == "write")


_WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys("mcp jsonschema numpy onnxruntime tokenizers huggingface_hub hypothesis".split()))
import memhtml.durable, memhtml.journal, memhtml.sync, memhtml.testing
from memhtml._cli._main import invoke

assert invoke(["init"]) == invoke(["write", "--title", "T", "--type", "task", "--claim", "It holds."]) == 0
assert invoke(["search", "holds"]) == invoke(["index", "rebuild"]) == invoke(["--help"]) == 0
assert invoke(["serve", "mcp"]) == invoke(["index", "embed"]) == 1
memhtml.testing.drafts()
"""


def test_without_an_extra_its_feature_says_how_to_install_it_and_the_rest_works(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMHTML_ROOT", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", _WITHOUT_EXTRAS], capture_output=True, text=True)
    for extra in ("mcp", "embed", "testing"):
        assert f"pip install 'memhtml-py[{extra}]'" in done.stdout + done.stderr
