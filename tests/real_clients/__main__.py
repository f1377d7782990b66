"""``python -m tests.real_clients NODE_MODULES [--runs N] [CLIENT ...]``: each client's trial, one after another.

Then the first two clients, or one twice, pass facts to each other as a team. ``--runs 0`` runs only that.

A trial has a new home and a bare environment. Its network has only the loopback interface, and its processes end
with it. That takes Linux, with `unshare` and `ip`. The folder of a trial that fails is kept.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.real_clients.drivers import DRIVERS

_CUT_OFF = ("unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child")


def passes(names, modules, trial, *arguments):
    name = "-".join(names)
    folder = Path(tempfile.mkdtemp(prefix=f"memhtml-{name}-")).resolve()
    for inner in ("home", "shop", "bin", "tmp"):
        (folder / inner).mkdir()
    programs = {
        **{each: min(modules.glob(DRIVERS[each].program), key=lambda path: len(str(path))) for each in names},
        "memhtml": Path(sys.executable).with_name("memhtml"),
        **{tool: shutil.which(tool) for tool in ("node", "git", "ip")},
    }
    for tool, program in programs.items():
        (folder / "bin" / tool).symlink_to(program)
    (folder / "home/.gitconfig").write_text(
        "[user]\nname = Ana\nemail = ana@example.com\n[init]\ndefaultBranch = main\n"
    )
    env = {"HOME": folder / "home", "TMPDIR": folder / "tmp", "PATH": f"{folder}/bin:{os.defpath}"}
    command = [*_CUT_OFF, sys.executable, "-m", f"tests.real_clients.{trial}", *names, *arguments]
    if subprocess.run(command, env=env).returncode:
        print(f"{name} failed. Its output and its last requests are in {folder}")
        return False
    shutil.rmtree(folder)
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tests.real_clients")
    parser.add_argument("modules", type=Path, help="the node_modules folder that holds the clients")
    parser.add_argument("clients", nargs="*", help=f"of {', '.join(DRIVERS)}; by default, all")
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_intermixed_args()
    names, modules = given.clients or list(DRIVERS), given.modules.resolve()
    passed = [passes([name], modules, "trial", str(given.runs)) for name in names if given.runs]
    passed.append(passes((names * 2)[:2], modules, "team"))
    sys.exit(not all(passed))
