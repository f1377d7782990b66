"""Ways to open an adapter at a test's ``path``, and to look at all that a database holds."""

import subprocess
import sys

from tests.durable.kit import PROJECT, sql


def located(path):
    """The arguments of an adapter's ``open``."""
    location, _, schema = str(path).partition("#")
    return {"location": location, "schema": schema or "memhtml", "durability": "normal"}


def everything(path):
    tables = ("entries", "incarnations", "bases", "deltas")
    return repr([sql(path, f"SELECT * FROM {table}") for table in tables])


def child(module, *arguments):
    line = [sys.executable, "-m", f"tests.integrations.{module}", *map(str, arguments)]
    return subprocess.run(line, cwd=PROJECT, capture_output=True, text=True, timeout=300)
