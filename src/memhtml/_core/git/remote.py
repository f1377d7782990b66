"""Talk to a remote. No call here moves a ref of this repository, takes a lock, or can ask a question."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

import attrs

from memhtml._core.git.process import GitFx, Output, run_git

# git runs without a terminal. These turn off the other ways in which it and ssh could prompt.
_UNATTENDED = {
    "GIT_ASKPASS": "",
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
_CAUSES = {
    "terminal prompts disabled": "it asks for credentials, and no credential helper has them",
    "authentication failed": "it refused the credentials",
    "host key verification failed": "ssh does not know its host key",
    "permission denied": "permission was denied",
    "returned error: 403": "permission was denied",
    "could not resolve host": "its host name was not found",
    "connection refused": "the connection was refused",
    "failed to connect": "the connection failed",
    "timed out": "the connection timed out",
    "does not appear to be a git repository": "there is no repository at its address",
    "not found": "there is no repository at its address",
    "certificate": "its certificate was not accepted",
    "mismatched algorithms": "it uses another hash algorithm than this store",
    "no space left": "a disk is full",
}
_RACES = r"fetch first|non-fast-forward|failed to update ref|cannot lock|failed to lock|incorrect old value"


class Upstream(NamedTuple):
    """The URL of each remote, and the remote and ref that a branch is set to pull from."""

    remotes: dict[str, str]
    remote: str | None
    ref: str | None


class Refusal(NamedTuple):
    """Why a push did not land. ``raced`` says that another one came first."""

    reason: str
    raced: bool


def upstream_of(fx: GitFx, root: Path, branch: str) -> Upstream:
    fields = run_git(fx, root, "config", "-z", "--get-regexp", r"^(remote|branch)\.", accept=(0, 1)).fields
    config = {key: value for key, _, value in (field.partition("\n") for field in fields)}
    remotes = {
        found[1]: url for key, url in config.items() if (found := re.fullmatch(r"remote\.(.+)\.url", key))
    }
    return Upstream(remotes, config.get(f"branch.{branch}.remote"), config.get(f"branch.{branch}.merge"))


def set_upstream(fx: GitFx, root: Path, branch: str, remote: str, ref: str) -> None:
    for key, value in (("merge", ref), ("remote", remote)):
        run_git(fx, root, "config", "--local", "--", f"branch.{branch}.{key}", value)


def _call(fx: GitFx, root: Path, remote: str, limit: float, *arguments: str) -> Output:
    settings = ("credential.interactive=false", f"remote.{remote}.mirror=false")
    return run_git(fx, root, *arguments, accept=None, env=_UNATTENDED, settings=settings, time_limit=limit)


def _require(fx: GitFx, output: Output) -> Output:
    """Fail if git did. Its stderr may hold a URL with a token, so only a recognised cause is reported."""
    if output.code:
        failure, said = output.failure(), output.stderr.lower()
        cause = next((cause for words, cause in _CAUSES.items() if words in said), failure.reason)
        fx.fail(attrs.evolve(failure, reason=cause))
    return output


def remote_branches(fx: GitFx, root: Path, remote: str, limit: float) -> dict[str, str]:
    """The commit of each of the remote's branches, by full ref name."""
    listed = _require(fx, _call(fx, root, remote, limit, "ls-remote", "--heads", "--", remote)).line
    return {ref: sha for sha, ref in re.findall(r"^(\w+)\t(.+)$", listed, re.MULTILINE)}


def fetch_objects(fx: GitFx, root: Path, remote: str, ref: str, limit: float) -> None:
    """Fetch the objects of a remote's branch. No ref is written, so a kill leaves no lock file."""
    options = ("--quiet", "--refmap=", "--no-write-fetch-head", "--no-tags", "--no-prune")
    output = _call(fx, root, remote, limit, "fetch", *options, "--no-recurse-submodules", "--", remote, ref)
    _require(fx, output)


def push(fx: GitFx, root: Path, remote: str, sha: str, ref: str, limit: float) -> Refusal | None:
    """Move a remote's branch forwards to ``sha``. git then moves the tracking ref, if it can."""
    options = ("--porcelain", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
    output = _call(fx, root, remote, limit, "push", *options, "--", remote, f"{sha}:{ref}")
    if refused := re.search(r"^!\t\S+\t\[(?:remote )?rejected\] \((.*)\)$", output.line, re.MULTILINE):
        logging.getLogger("memhtml").info("git push was refused: %r", output.stderr)
        return Refusal(refused[1], bool(re.search(_RACES, refused[1])))
    _require(fx, output)
    return None
