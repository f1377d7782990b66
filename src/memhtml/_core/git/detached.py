"""A command that outlives the process that asks for it."""

import select
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from memhtml._core.os.forks import no_fork, not_inherited

# The shell ends at once, so its background job is no descendant of ours, and whoever kills those does not find it.
# The job holds standard output open until the command has ended.
_SCRIPT = 'exec 3<&0; (read -r dismissed <&3 || "$@" >/dev/null 3<&-; exit) &'


class Detached:
    """Runs ``line`` once `start` is called, or else once this process has ended, even by SIGKILL.

    Until then a shell waits for the end of a pipe that only we hold. Creating one raises ``OSError``.
    """

    def __init__(self, line: Sequence[str]) -> None:
        with no_fork:
            shell = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "sh", *line],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            assert shell.stdin and shell.stdout
            self._waiting, self._running = shell.stdin, shell.stdout
            not_inherited.add(self._waiting)
        shell.wait()

    def start(self) -> None:
        with no_fork:
            self._waiting.close()

    def dismiss(self) -> None:
        """Have the command never run."""
        with suppress(BrokenPipeError):
            self._waiting.write(b"\n")
        self.start()
        self._running.close()

    def wait(self, seconds: float) -> None:
        """Block until the command has ended, for at most this long. It goes on if it has not."""
        with self._running:
            ended = select.poll()
            ended.register(self._running, select.POLLIN)
            ended.poll(max(seconds, 0) * 1000)
