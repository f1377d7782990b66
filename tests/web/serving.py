"""Run the real command, for the tests and the benchmark."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile


@contextlib.contextmanager
def serving(root, *flags, program=("-m", "memhtml")):
    """Gives the address that ``memhtml serve web`` prints. Ctrl-C must then end it quietly."""
    line = [sys.executable, *program, "serve", "web", "--dense", "--repo", str(root), *flags]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(line, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            yield json.loads(server.stdout.readline())["data"]["url"]
        finally:
            server.send_signal(signal.SIGINT)
            said = server.communicate(timeout=30)[0]
        log.seek(0)
        said += log.read()
        assert (server.returncode, said) == (0, ""), said[-2000:]
