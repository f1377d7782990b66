"""What a command imports as it starts, and what works without the extras."""

import json
import re
import subprocess
import sys

import pytest

from memhtml.effect import run
from memhtml.failures.advice import install_extra
from tests.support import ok


def package_of(parts):
    return ".".join(parts[: 2 if parts[0] == "_core" else 1])


def test_asking_for_the_version_imports_none_of_the_engine():
    line = [sys.executable, "-X", "importtime", "-m", "memhtml", "--version"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    ours = {package_of(name.split(".")[1:]) for name in loaded if name.startswith("memhtml.")}
    assert "_cli" in ours and ours <= {"_cli", "_api", "_core", "_core.os", "effect", "failures", "_values"}


_HEAVY = (
    "rich",
    "cattrs",
    "numpy",
    "yaml",
    "mcp",
    "hypothesis",
    "trio",
    "asyncio",
    "anyio.lowlevel",
    "difflib",
    "logging",
)
_CHANGING = ("_core.landing.commits", "_core.planning", "store._changing", "store._results")
_FOR_CHILDREN = ("subprocess", "locale")
_RARE = (
    *("store._changing.transactions", "store._edit_results", "store._review", "store._group", "store._team"),
    *("store._users", "session", "sync", "journal", "effect._retry", "effect._timeout"),
    *("effect._combinators", "_api.operations.changes"),
)
_OP = '{"op": "write", "title": "T", "type": "semantic", "body": "It holds. So it is."}'
# Runs the command, and lists its modules and the classes whose ``repr`` attrs had to compile.
_LISTING = """
import json, sys
from memhtml._cli._main import invoke

if "--hook" in sys.argv:
    from memhtml._api.setup import hook

    hook.PATIENCE_SECONDS = 60  # a hook that is late ends the process
assert invoke(sys.argv[1:]) == 0
ours = [module for name, module in sys.modules.items() if name.startswith("memhtml")]
members = [member for module in ours for member in vars(module).values()]
reprs = {kind.__name__: getattr(kind.__repr__, "__code__", None) for kind in members if isinstance(kind, type)}
compiled = [name for name, code in reprs.items() if code and code.co_filename.startswith("<attrs")]
print(json.dumps([list(sys.modules), compiled]), file=sys.stderr)
"""


@pytest.mark.parametrize(
    ("arguments", "most", "unneeded"),
    [
        (
            ["write", "--title", "T", "--type", "task", "--claim", "It holds."],
            180,
            ["search", "store._reading", *_FOR_CHILDREN],
        ),
        (["apply"], 180, ["search", "store._reading", *_FOR_CHILDREN]),
        (
            ["search", "holds"],
            123,
            ["store", "git", "_core.format.markup", "_core.format.parser", *_CHANGING, *_FOR_CHILDREN],
        ),
        (["list"], 137, ["search", "store._reading.brief", *_CHANGING]),
        (["brief", "--hook"], 170, ["store._reading.listing", *_CHANGING]),
    ],
    ids=["write", "apply", "search", "list", "hook"],
)
def test_everyday_commands_import_little(memhtml_store, tmp_path, arguments, most, unneeded):
    """Each of our modules costs a start about 0.2 ms, so ``most`` should grow only for a reason."""
    ok(run(memhtml_store.search("warm the caches")))
    line = [sys.executable, "-c", _LISTING, *arguments, "--repo", memhtml_store.root]
    given = _OP if arguments == ["apply"] else ""
    done = subprocess.run(line, input=given, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded, compiled = json.loads(done.stderr.splitlines()[-1])
    ours = {name.removeprefix("memhtml.") for name in loaded if name.startswith("memhtml.")}
    assert "_core.head.view" in ours and len(ours) <= most
    assert not ours & {*unneeded, *_RARE}
    assert not {*loaded} & {*_HEAVY, *(name for name in unneeded if name in _FOR_CHILDREN)}
    assert not compiled, "make these with memhtml._values.frozen"


@pytest.mark.parametrize(
    ("flags", "level", "is_verbose"), [([], "", False), (["-v"], "", True), ([], "info", True)]
)
def test_the_log_has_its_form_and_level_though_it_is_set_up_late(
    tmp_path, monkeypatch, flags, level, is_verbose
):
    if level:
        monkeypatch.setenv("MEMHTML_LOG", level)
    (tmp_path / ".git").write_text("no repository")
    line = [sys.executable, "-m", "memhtml", "search", "holds", "--repo", tmp_path, *flags]
    said = subprocess.run(line, capture_output=True, text=True).stderr
    assert said.startswith("memhtml: git rev-parse exited 128")
    assert ("memhtml: search: failure" in said) == is_verbose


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
