"""``nox`` runs lint, types, tests and build. The long sessions run when named, as in ``nox -s soak``."""

import argparse
import json
import os
import tempfile
from pathlib import Path

import nox

PROJECT = nox.project.load_toml()
PYTHONS = nox.project.python_versions(PROJECT)
EXTRAS = [name for name in PROJECT["project"]["optional-dependencies"] if name != "dev"]
PYTEST = ["pytest", "-m", ""]  # with the tests that are marked long
nox.options.default_venv_backend = "uv|virtualenv"


@nox.session
def lint(session):
    """ruff, on all code, and the rules for imports in pyproject.toml."""
    session.install("-e", ".[dev]")
    session.run("lint-imports", "--no-cache")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session):
    """Strict mypy, on the source."""
    session.install("-e", ".[dev]")
    session.run("mypy")


@nox.session(python=PYTHONS)
def tests(session):
    """The test suite, with its long tests. Arguments after -- go to pytest."""
    session.install("-e", ".[dev]")
    session.run(*PYTEST, "-n", "auto", *session.posargs)


@nox.session(python=PYTHONS[0], venv_backend="uv", default=False)
def lowest(session):
    """The test suite, on the lowest version that we declare of each dependency."""
    session.install("--resolution", "lowest-direct", "-e", ".[dev]")
    session.run(*PYTEST, "-n", "auto", *session.posargs)


@nox.session(venv_backend="venv")
def build(session):
    """Build the wheel, then use it, and an install from a git URL, outside the checkout and with no extra."""
    checkout = Path.cwd()
    with tempfile.TemporaryDirectory() as outside:
        session.install("build")
        session.run("python", "-m", "build", "--outdir", outside, silent=True)
        session.chdir(outside)
        for source in (*Path(outside).glob("*.whl"), f"git+{checkout.as_uri()}"):
            session.run("pip", "uninstall", "--quiet", "--yes", "memhtml-py")
            session.install(str(source))
            told = json.loads(session.run("memhtml", "quickstart", silent=True))["data"]
            assert [step["kind"] for step in told["steps"]].count("committed") == 2, told
            installed = session.run("pip", "show", "--files", "memhtml-py", silent=True)
            assert "_web/templates/base.html" in installed and "_web/static/site.css" in installed
        session.chdir(checkout)


@nox.session(default=False)
@nox.parametrize("extra", EXTRAS, ids=EXTRAS)
def extras(session, extra):
    """Each extra alone, installed by the command that memhtml gives when it is missing."""
    session.install(".")
    if extra == "postgres":
        session.install("pytest")  # the helper that starts a server imports it
    session.run("python", "-m", "tests.extras", extra)


@nox.session(default=False)
def docs(session):
    """Write the reference pages from the source, and build the manual as a site in build/manual."""
    session.install("-e", ".[dev]")
    session.run("python", "docs/generate.py")
    session.run("mkdocs", "build", "--config-file", "docs/site/mkdocs.yml")


@nox.session(default=False)
def recipes(session):
    """Every suite that commits, by the tuned path and by the reference's recipe."""
    session.install("-e", ".[dev]")
    session.run(
        *PYTEST, "tests/session", "tests/core/landing", *session.posargs, env={"MEMHTML_TEST_RECIPES": "all"}
    )


@nox.session(default=False)
def soak(session):
    """3,000 kills beside other git commands and power cuts, 2,000 runs on three clones, and the longer tests."""
    session.install("-e", ".[dev]")
    session.run("python", "-m", "tests.crashes.soak", *session.posargs)
    session.run("python", "-m", "tests.crashes.soak", "--bare", "--kills", "1000", *session.posargs)
    session.run("python", "-m", "tests.purge.killed_purge")
    session.run("python", "-m", "tests.sync.soak")
    session.run(*PYTEST, "tests/crashes/test_server_kills.py", env={"MEMHTML_TEST_SERVER_KILLS": "100"})
    session.run(
        *PYTEST, "tests/crashes", "tests/sync", "tests/purge", env={"MEMHTML_TEST_SYNC_EXAMPLES": "100"}
    )


@nox.session(default=False)
def chaos(session):
    """Durable state on PostgreSQL: 8 writers, 200 kills, 20 crashes of the server, and connections cut at COMMIT."""
    session.install("-e", ".[dev]")
    session.run("python", "-m", "tests.durable.chaos", *session.posargs)


@nox.session(default=False)
def failover(session):
    """Durable state when a standby takes over, with two hosts in a URL, and behind PgBouncer."""
    session.install("-e", ".[dev]")
    session.run(*PYTEST, "tests/durable/test_failover.py", *session.posargs)


@nox.session(default=False)
def clients(session):
    """The newest real clients, cut off from the network: ``nox -s clients -- [--runs N] [CLIENT ...]``."""
    packages = ("@anthropic-ai/claude-code", "@openai/codex", "@google/gemini-cli", "opencode-ai")
    session.install(".[mcp]")
    with tempfile.TemporaryDirectory() as outside:
        options = ("--prefix", outside, "--ignore-scripts", "--no-audit", "--no-fund")
        session.run("npm", "install", *options, *packages, external=True)
        session.run("python", "-m", "tests.real_clients", f"{outside}/node_modules", *session.posargs)


@nox.session(default=False)
def conformance(session):
    """The server scenarios of MCP's conformance suite that apply to a server of tools, on a loopback port."""
    session.install(".[mcp]")
    with tempfile.TemporaryDirectory() as outside:
        # The suite needs a newer Node than many systems have, and npm has that too.
        options = ("--prefix", outside, "--no-audit", "--no-fund")
        session.run("npm", "install", *options, "@modelcontextprotocol/conformance", "node@22", external=True)
        programs = f"{outside}/node_modules/.bin"
        path = os.pathsep.join((session.bin, programs, os.environ["PATH"]))
        session.run(
            "python", "-m", "tests.mcp.http.conformance", f"{programs}/conformance", env={"PATH": path}
        )


@nox.session(default=False)
def bench(session):
    """The benchmarks: ``nox -s bench -- [--peer COMMAND] [--retrieval FILE] [NAME ...]``."""
    parser = argparse.ArgumentParser("nox -s bench --")
    parser.add_argument("--peer", help="the command to compare with, such as the TypeScript tool")
    parser.add_argument(
        "--retrieval", action="append", help="LoCoMo or a test collection, as JSON; repeatable"
    )
    parser.add_argument("names", nargs="*", help="modules of tests/benchmarks; by default, all that can run")
    given = parser.parse_args(session.posargs)
    stores, peer = ["--stores", session.create_tmp()], ["--peer", given.peer] if given.peer else []
    benchmarks = {
        "commit": stores,
        "writers": stores,
        "values": [],
        "sync": stores,
        "million": stores,
        "commands": [*stores, *peer],
        "server": [*stores, *peer],
        "fleet": stores,
        "users": [],
        "hook": stores,
        "citations": [],
        "checks": [],
        "web": stores,
        "search": [*stores, *peer],
        **({"retrieval": given.retrieval} if given.retrieval else {}),
        **(
            {"retrieval:split": [*given.retrieval, "--split", "--searches", "text"]}
            if given.retrieval
            else {}
        ),
        "languages": [],
        "secrets": stores,
        "imports": [],
        "durable": [],
        "postgres": [],
        "langgraph": [],
        "journal": [],
    }
    if unknown := set(given.names) - set(benchmarks):
        session.error(
            f"cannot run {', '.join(unknown)}; with these options there are {', '.join(benchmarks)}"
        )
    # Not editable, so that start-up is timed as a user's is.
    session.install("--compile-bytecode" if session.venv_backend == "uv" else "--compile", ".[dev]")
    session.install("langgraph-checkpoint-postgres", "langgraph-checkpoint-sqlite")
    session.install("tree-sitter", "tree-sitter-c", "tree-sitter-javascript", "clang-format")
    for name in given.names or benchmarks:
        session.run("python", "-m", f"tests.benchmarks.{name.partition(':')[0]}", *benchmarks[name])
