import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import memhtml
from memhtml.failures.advice import install_extra

SOURCE = Path(memhtml.__file__).parent
# From the bottom up. A package imports only those before it.
LAYERS = [
    *(
        "failures",
        "effect",
        "_core.os",
        "_core.format",
        "_core.git",
        "_core.head",
        "_core.lineage",
        "_core.planning",
        "_core.landing",
    ),
    *(
        "_notes",
        "record",
        "git",
        "head",
        "session",
        "access",
        "search",
        "sync",
        "_purge",
        "store",
        "durable",
        "journal",
    ),
    *("_api", "testing", "integrations", "_mcp", "_web", "_cli", "__main__"),
]


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(parts):
    return ".".join(parts[: 2 if parts[0] == "_core" else 1])


def modules():
    """Each file below the top, with its layer."""
    found = [
        (file, layer_of(file.relative_to(SOURCE).with_suffix("").parts)) for file in SOURCE.rglob("*.py")
    ]
    return [(file, layer) for file, layer in found if not layer.endswith("__init__")]


def our_imports(file):
    """Each name that a file imports from memhtml, as its parts below ``memhtml``."""
    names = (name for name in imports(file) if name.startswith("memhtml.") and name != "memhtml.__version__")
    return [name.split(".")[1:] for name in names]


def test_a_package_imports_only_those_before_it():
    for file, layer in modules():
        assert set(map(layer_of, our_imports(file))) <= set(LAYERS[: LAYERS.index(layer) + 1]), file


def test_a_private_module_or_name_is_imported_only_by_its_own_package():
    reaching = [
        (str(file.relative_to(SOURCE)), ".".join(parts))
        for file, layer in modules()
        for parts in our_imports(file)
        if layer_of(parts) != layer and any(part.startswith("_") for part in parts[1:])
    ]
    assert reaching == []


def test_a_module_with_a_plain_name_is_one_that_another_package_needs():
    shared = {
        tuple(parts[:2])
        for file, layer in modules()
        for parts in our_imports(file)
        if layer_of(parts) != layer
    }
    # Each adapter is a public module, so that importing one does not need the other's framework.
    plain = {(layer, file.stem) for file, layer in modules() if "_" not in (layer[0], file.name[0])}
    assert {(layer, name) for layer, name in plain if layer not in (name, "integrations")} <= shared


def test_only_the_git_package_starts_processes():
    starting = {layer for file, layer in modules() if any("subprocess" in name for name in imports(file))}
    assert starting == {"_core.git"}


def test_asking_for_the_version_imports_none_of_the_engine():
    line = [sys.executable, "-X", "importtime", "-m", "memhtml", "--version"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    ours = {layer_of(name.split(".")[1:]) for name in loaded if name.startswith("memhtml.")}
    assert "_cli" in ours and ours <= {"_cli", "_api", "_core", "_core.os", "effect", "failures"}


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
    assert "asyncio" not in loaded


_WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys("mcp jsonschema numpy onnxruntime tokenizers huggingface_hub hypothesis".split()))
sys.modules["uvicorn"] = None
import memhtml.durable, memhtml.journal, memhtml.sync, memhtml.testing
from memhtml._cli._main import invoke

assert invoke(["init"]) == invoke(["write", "--title", "T", "--type", "task", "--claim", "It holds."]) == 0
assert invoke(["search", "holds"]) == invoke(["index", "rebuild"]) == invoke(["--help"]) == 0
assert invoke(["serve", "mcp"]) == invoke(["serve", "web"]) == invoke(["index", "embed"]) == 1
memhtml.testing.drafts()
"""


def test_without_an_extra_its_feature_says_how_to_install_it_and_the_rest_works(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMHTML_ROOT", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", _WITHOUT_EXTRAS], capture_output=True, text=True)
    assert "Install the web extra" in done.stdout
    for extra, package in {"mcp": "mcp", "embed": "onnxruntime", "testing": "hypothesis"}.items():
        assert re.search(rf"Install the {extra} extra with `[^`]*'{package}[<>]", done.stdout + done.stderr)


@pytest.mark.parametrize(
    ("pip", "command"),
    [(object(), "/env/python -m pip install"), (None, "uv pip install --python /env/python")],
)
def test_an_extra_is_installed_with_uv_where_there_is_no_pip(monkeypatch, pip, command):
    monkeypatch.setattr(sys, "executable", "/env/python")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: pip)
    assert f"`{command} 'git-filter-repo>=" in install_extra("purge")
