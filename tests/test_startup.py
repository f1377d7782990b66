"""What a command imports as it starts, and what works without the extras."""

import re
import subprocess
import sys

import pytest

from memhtml.failures.advice import install_extra


def package_of(parts):
    return ".".join(parts[: 2 if parts[0] == "_core" else 1])


def test_asking_for_the_version_imports_none_of_the_engine():
    line = [sys.executable, "-X", "importtime", "-m", "memhtml", "--version"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    ours = {package_of(name.split(".")[1:]) for name in loaded if name.startswith("memhtml.")}
    assert "_cli" in ours and ours <= {"_cli", "_api", "_core", "_core.os", "effect", "failures", "_values"}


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


_CHANGING = ("_core.landing.commits", "_core.planning", "store._changing", "store._results")
_RARE = ("store._changing.transactions", "store._edit_results", "store._review", "session", "sync", "journal")


@pytest.mark.parametrize(
    ("arguments", "needed", "unneeded"),
    [
        (
            ["write", "--title", "T", "--type", "task", "--claim", "It holds."],
            "store._results",
            ["store._reading.brief"],
        ),
        (["search", "holds"], "search", ["store", "git", *_CHANGING]),
        (["list"], "store._reading.listing", ["store._reading.brief", *_CHANGING]),
        (["brief", "--hook"], "store._reading.brief", ["store._reading.listing", *_CHANGING]),
    ],
    ids=["write", "search", "list", "hook"],
)
def test_everyday_commands_leave_out_the_code_of_other_operations(
    memhtml_store, tmp_path, arguments, needed, unneeded
):
    # Unlike -X importtime, -v also names what importlib.import_module loads.
    line = [sys.executable, "-v", "-m", "memhtml", *arguments, "--repo", memhtml_store.root]
    done = subprocess.run(line, input="", cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = set(re.findall(r"^import 'memhtml\.([\w.]+)'", done.stderr, re.MULTILINE))
    assert needed in loaded
    assert not loaded & {*unneeded, *_RARE, "effect._retry", "effect._timeout"}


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
