"""One git child, run to its end within a time limit. Everything here blocks, so call it from a thread."""

import fcntl
import os
import re
import select
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, Final, NamedTuple, ParamSpec, TypeAlias, TypeVar

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.files import is_or_becomes_bare, storage_failure
from memhtml._core.os.forks import no_fork, not_inherited
from memhtml._core.os.threads import in_thread, stop_if_abandoned
from memhtml.effect import Do, Raise
from memhtml.effect.events import WARNING, note
from memhtml.failures import (
    GitFailure,
    GitLocked,
    GitTimedOut,
    GitUnavailable,
    StoreDamaged,
    StoreNotFound,
    StoreUntrusted,
)

if TYPE_CHECKING:  # a read of warm caches runs no git, and starts sooner without it
    import subprocess

P = ParamSpec("P")
T = TypeVar("T")
GitFx: TypeAlias = Raise[GitFailure]

GIT_REPO_SELECTION_ENV: Final = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_CEILING_DIRECTORIES",
)
"""Variables that would point git at another repository. No child sees them."""

TIME_LIMIT = 120.0

_DRIPS, _DRIP_BYTES, _DRIP_SECONDS = 200, 4096, 0.0005
_OLDEST = (2, 39)
_INSTALL = "Install git {}.{} or later.".format(*_OLDEST)
_REMOVED = {
    *GIT_REPO_SELECTION_ENV,
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    # A hook that calls us may have these, and they describe the hook's repository.
    "GIT_ATTR_SOURCE",
    "GIT_CONFIG",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_NAMESPACE",
    "GIT_QUARANTINE_PATH",
    "GIT_REFERENCE_BACKEND",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
}
_PINNED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
    # Anyone may push a replace ref. A commit built on the tree that it stands in would drop records.
    "GIT_NO_REPLACE_OBJECTS": "1",
    # Or a stray file such as "refs/heads/main 2" fails every fetch. A purge, which deletes objects, sets it to 1.
    "GIT_REF_PARANOIA": "0",
}
_SETTINGS = (
    # A hook or daemon that git started would inherit the checkout lock, and keep it.
    "core.hooksPath=/dev/null",
    # Hooks that are defined in the configuration ignore that path. These are the events that we can cause.
    *(f"hook.{event}.enabled=false" for event in ("reference-transaction", "post-index-change", "pre-push")),
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    # By default git syncs neither loose objects nor refs.
    "core.fsync=objects,derived-metadata,reference",
    "core.fsyncMethod=fsync",
    "core.filesRefLockTimeout=1000",
    # Or `update-ref` reads `packed-refs` before it has its lock, and can miss a push that was packed meanwhile.
    "core.warnAmbiguousRefs=false",
    "i18n.commitEncoding=UTF-8",
    # That guard is against a bare repository that git comes upon by searching, and a store is always named.
    "safe.bareRepository=all",
)
# These load the index, and fail if a power cut has damaged it, though nothing that we ask of them depends on it.
_NEED_NO_INDEX = {"blame", "diff-tree", "fetch", "log", "ls-tree", "push", "rev-list"}
_DAMAGE = ("index file corrupt", "index file smaller than expected", "is corrupt")
_CAUSES = (
    "No space left on device",
    "Disk quota exceeded",
    "File too large",
    "Read-only file system",
    "Permission denied",
    "insufficient permission",
    "not a git repository",
    *_DAMAGE,
    "bad config",
    "bad object",
    "not a valid object",
    "not uptodate",
    "would be overwritten",
    "Out of diskspace",
)

_paths_with_recent_git: set[str] = set()
_paths_with_unchecked_git: set[str] = set()


class Output(NamedTuple):
    command: str
    code: int
    stdout: bytes
    stderr: str

    @property
    def line(self) -> str:
        return decode(self.stdout).removesuffix("\n")

    @property
    def fields(self) -> list[str]:
        """NUL-terminated output."""
        return decode(self.stdout).split("\0")[:-1]

    def log(self, level: int = WARNING) -> None:
        """Log what git said about its failure."""
        said = re.sub(r"(?<=://)[^/@\s]*@", "", self.stderr)  # without the credentials of a URL
        text = f"git {self.command} exited {self.code}: {said!r}"
        note("git", text, level=level, command=self.command, exit_code=self.code, stderr=said)

    def failure(self) -> GitFailure:
        """This output as a `GitFailure`. git's own text may hold paths, so only a recognised cause is quoted."""
        self.log()
        if lock := re.search(r"Unable to create '(.*\.lock)': File exists", self.stderr):
            return lock_in_the_way(self.command, Path(lock[1]), self.code)
        if foreign := re.search(r"dubious ownership in repository at '(.*)'", self.stderr):
            import shlex

            reason = f"{foreign[1]} belongs to another user, so git does not trust it (dubious ownership)"
            allow = f"git config --global --add safe.directory {shlex.quote(foreign[1])}"
            advice = f"If you trust that user, run `{allow}`."
            return GitFailure(
                command=self.command, exit_code=self.code, reason=reason, advice=advice, cause=StoreUntrusted
            )
        if "promisor remote" in self.stderr:
            reason = "the store is a partial clone, and its remote did not supply an object that it lacks"
            advice = "When the remote can be reached, run `git fetch --refetch --no-filter` in the store."
            return GitFailure(command=self.command, exit_code=self.code, reason=reason, advice=advice)
        if "smudge filter lfs failed" in self.stderr:
            reason = "Git LFS could not download a file"
            advice = "If the remote lacks it, run `git lfs push --all origin` in the clone that committed it."
            return GitFailure(command=self.command, exit_code=self.code, reason=reason, advice=advice)
        said = self.stderr.lower()
        reason = next((cause for cause in _CAUSES if cause.lower() in said), "")
        if self.code < 0:
            reason = signal.strsignal(-self.code) or "killed by a signal"
        if reason in _DAMAGE:
            advice = "Run `git fsck` in the store, and `memhtml doctor --fix`."
            return GitFailure(
                command=self.command, exit_code=self.code, reason=reason, advice=advice, cause=StoreDamaged
            )
        return GitFailure(command=self.command, exit_code=self.code, reason=reason)


def lock_in_the_way(command: str, lock: Path, exit_code: int | None = None) -> GitFailure:
    return GitFailure(
        command=command,
        exit_code=exit_code,
        reason=f"{lock} exists: another git program is at work, or died and left it",
        advice=f"Let that program finish. If none is running, delete {lock} and try again.",
        cause=GitLocked,
    )


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def nul_terminated(items: Iterable[str]) -> bytes:
    return encode("".join(f"{item}\0" for item in items))


def command_line(root: Path, arguments: Sequence[str], settings: Sequence[str] = ()) -> list[str]:
    options = [part for setting in (*_SETTINGS, *settings) for part in ("-c", setting)]
    return ["git", "-C", str(root), *options, *arguments]


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REMOVED} | _PINNED


USERS: Final = "memhtml-users"
"""The folder that holds the stores, in a root that has one for each user."""


def is_bare(root: Path) -> bool:
    """Whether ``root`` is itself a git directory, by the names that git looks for. It starts no process."""
    return is_or_becomes_bare(root) and os.path.isfile(f"{root}/HEAD") and os.path.isdir(f"{root}/refs")


def is_repository(root: Path) -> bool:
    """Whether ``root`` is the top of a work tree, or a bare repository. It starts no process."""
    return os.path.lexists(f"{root}/.git") or is_bare(root)


def holds_users(root: Path) -> bool:
    """Whether ``root`` is not a store, but has one for each user. It starts no process."""
    return os.path.isdir(f"{root}/{USERS}") and not is_repository(root)


def no_store(command: str, root: Path) -> GitFailure:
    return GitFailure(
        command=command,
        exit_code=128,
        reason=f"there is no store at {root} (not a git repository)",
        advice="Create one with `memhtml init`, or name the right one with --repo or MEMHTML_ROOT.",
        cause=StoreNotFound,
    )


def run_git(
    fx: GitFx,
    root: Path,
    *arguments: str,
    stdin: bytes = b"",
    accept: Collection[int] | None = (0,),
    env: Mapping[str, str] | None = None,
    settings: Sequence[str] = (),
    inherit: Sequence[int] = (),
    time_limit: float = TIME_LIMIT,
    meanwhile: Callable[[], object] | None = None,
    into: Callable[[bytes], object] | None = None,
) -> Output:
    """Run ``git <arguments>`` in ``root``. An exit status outside ``accept`` fails; ``None`` accepts any.

    ``meanwhile`` is called once git has its input, so that our work and git's overlap. ``into`` is given git's
    output piece by piece, which the result then lacks.
    """
    command = arguments[0]
    # Without this, git would search upwards and work on whichever repository holds the directory.
    if command not in ("init", "version") and not is_repository(root):
        fx.fail(no_store(command, root))
    if command != "version" and os.environ.get("PATH", "") in _paths_with_unchecked_git:
        require_recent_git(fx)
    index = {"GIT_INDEX_FILE": ""} if command in _NEED_NO_INDEX else {}
    line, env = command_line(root, arguments, settings), index | dict(env or {})
    output = run_child(fx, command, line, stdin, env, inherit, time_limit, meanwhile, into)
    if accept is not None and output.code not in accept:
        fx.fail(output.failure())
    return output


def run_child(
    fx: GitFx,
    command: str,
    line: Sequence[str],
    stdin: bytes,
    env: Mapping[str, str],
    inherit: Sequence[int],
    time_limit: float,
    meanwhile: Callable[[], object] | None = None,
    into: Callable[[bytes], object] | None = None,
) -> Output:
    """Run git, or a program that runs git, whatever its exit status. ``command`` names it in a failure."""
    try:
        with no_fork:
            import subprocess

            child = subprocess.Popen(
                line,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment() | dict(env),
                pass_fds=inherit,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
            assert child.stdin
            not_inherited.add(child.stdin)
    except FileNotFoundError:
        fx.fail(
            GitFailure(command=command, reason="git is not on PATH", advice=_INSTALL, cause=GitUnavailable)
        )
    except (OSError, ValueError) as error:
        fx.fail(GitFailure(command=command, reason=f"git could not start: {error}"))
    with child:
        try:
            stdout, stderr = _exchange(child, stdin, time.monotonic() + time_limit, meanwhile, into)
        except BaseException as error:
            _stop(child)
            if isinstance(error, TimeoutError):
                reason = f"no answer within {time_limit:g} s"
                fx.fail(GitFailure(command=command, reason=reason, advice="Try again.", cause=GitTimedOut))
            raise
    return Output(command, child.returncode, stdout, decode(stderr))


def require_git(fx: GitFx) -> None:
    """Fail if git is missing. `require_recent_git` is put off until git is run, which a read may never need."""
    if any(os.access(os.path.join(folder, "git"), os.X_OK) for folder in os.get_exec_path()):
        _paths_with_unchecked_git.add(os.environ.get("PATH", ""))
    else:
        require_recent_git(fx)


def require_recent_git(fx: GitFx) -> None:
    """Fail if git is missing or too old. An old one would silently ignore the settings that sync our commits."""
    if (path := os.environ.get("PATH", "")) in _paths_with_recent_git:
        return
    found = re.search(r"(\d+)\.(\d+)\S*", run_git(fx, Path("/"), "version").line)
    if found and (int(found[1]), int(found[2])) < _OLDEST:
        fx.fail(
            GitFailure(
                command="version", reason=f"git {found[0]} is too old", advice=_INSTALL, cause=GitUnavailable
            )
        )
    _paths_with_recent_git.add(path)


def _exchange(
    child: "subprocess.Popen[bytes]",
    stdin: bytes,
    deadline: float,
    meanwhile: Callable[[], object] | None,
    into: Callable[[bytes], object] | None,
) -> tuple[bytes, bytes]:
    """Like ``Popen.communicate``, but without its sleep at exit, which would cost a commit about 10 ms."""
    assert child.stdin and child.stdout and child.stderr
    received: dict[int, list[bytes]] = {child.stdout.fileno(): [], child.stderr.fileno(): []}
    unsent, feed = memoryview(stdin), child.stdin.fileno()
    os.set_blocking(feed, False)
    if sys.platform == "linux" and meanwhile:
        with suppress(OSError):  # git can run ahead of us only as far as the pipe holds its answer
            fcntl.fcntl(child.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
    poll = select.poll()
    for fd in (*received, feed):
        poll.register(fd, select.POLLOUT if fd == feed else select.POLLIN)
    open_pipes, drips = 3, 0
    while open_pipes:
        stop_if_abandoned()
        if time.monotonic() > deadline:
            raise TimeoutError
        ready = poll.poll(100)
        if not ready and child.poll() is not None and not poll.poll(0):
            break  # a grandchild, such as an ssh master, holds the pipes
        for fd, _ in ready:
            if fd == feed:
                try:
                    unsent = unsent[os.write(fd, unsent) :]
                except BrokenPipeError:
                    unsent = unsent[:0]
                finished = not unsent
            else:
                received[fd].append(os.read(fd, 1 << 16))
                finished = not received[fd][-1]
                # git writes each blob by itself, and to wake for every one would cost more than all of git's work.
                if 0 < len(received[fd][-1]) < _DRIP_BYTES and (drips := drips + 1) > _DRIPS:
                    time.sleep(_DRIP_SECONDS)
                if into and fd == child.stdout.fileno():
                    into(received[fd].pop())
            if finished:
                poll.unregister(fd)
                open_pipes -= 1
                if fd == feed:
                    with no_fork:
                        child.stdin.close()
                    if meanwhile:
                        started = time.monotonic()
                        meanwhile()
                        deadline += time.monotonic() - started
    stdout, stderr = map(b"".join, received.values())
    return stdout, stderr


def _stop(child: "subprocess.Popen[bytes]") -> None:
    import subprocess

    # SIGTERM first: git then removes its own lock files.
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, number)
            child.wait(2)
            return


def attempt(
    command: str, work: Callable[Concatenate[GitFx, P], T], /, *args: P.args, **kwargs: P.kwargs
) -> IOResult[T, GitFailure]:
    """Run blocking git work and give a result. An I/O error of its own becomes a failure of ``command``."""
    with Do[GitFailure]() as fx:
        try:
            return IOSuccess(work(fx, *args, **kwargs))
        except (OSError, UnicodeError) as error:
            failure = storage_failure(command, error)
            fx.fail(GitFailure(command=command, reason=failure.reason, advice=failure.advice))
    return IOFailure(fx.failure)


async def off_loop(
    command: str, work: Callable[Concatenate[GitFx, P], T], /, *args: P.args, **kwargs: P.kwargs
) -> IOResult[T, GitFailure]:
    """`attempt`, in a worker thread."""
    return await in_thread(lambda: attempt(command, work, *args, **kwargs))
