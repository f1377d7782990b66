"""Talk to a remote. No call to it moves a ref of this repository, takes a lock, or can ask a question."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import attrs

from memhtml._core.git.bare import OVERTAKEN
from memhtml._core.git.formats.packs import FRUGAL_PACKING
from memhtml._core.git.history.reflog import reaches
from memhtml._core.git.layout import layout_of
from memhtml._core.git.lease import remove_if_idle, run_writer
from memhtml._core.git.process import GitFx, Output, environment, run_git
from memhtml._core.git.refs import swap_ref
from memhtml._core.git.remote import lfs
from memhtml.effect.events import INFO, WARNING
from memhtml.failures import GitFailure

# git runs without a terminal. These turn off the other ways in which it and ssh could prompt.
_UNATTENDED = {
    "GIT_ASKPASS": "",
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
_STAND_IN = "memhtml-untracked"
# git has no exit code for these. They only word a failure, and never decide what a sync does.
_CAUSES = {
    "unable to get password": "it asks for credentials, and no credential helper has them",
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
    "hash algorithm": "it uses another hash algorithm than this store",
    "object format": "it uses another hash algorithm than this store",
    "no space left": "a disk is full",
}
# A rival push that still holds the remote's lock has not moved the branch yet, so only these words show it.
_LOCKED = r"failed to update ref|cannot lock|failed to lock"

# How hosts turn away someone who may fetch and not push. On a public repository that is anyone without credentials.
_DENIED = (
    r"(?i)permission.*denied|access.*(denied|not granted)|not allowed to (push|upload)|error: 403|read[ -]only"
    r"|not authorized|unauthorized|service not enabled|authentication failed|could not read username"
    r"|unable to get password|need the git '\w+' permission"
)


class Upstream(NamedTuple):
    """The URL of each remote, and the remote and ref that a branch is set to pull from."""

    remotes: dict[str, str]
    remote: str | None
    ref: str | None


class Refusal(NamedTuple):
    """Why a push did not land. ``raced`` says that another one came first, and ``locked`` that its lock is there."""

    reason: str
    raced: bool
    locked: bool = False


def _config(fx: GitFx, root: Path) -> list[tuple[str, str]]:
    """The settings of every remote and branch, in order."""
    fields = run_git(fx, root, "config", "-z", "--get-regexp", r"^(remote|branch)\.", accept=(0, 1)).fields
    return [field.partition("\n")[::2] for field in fields]


def upstream_of(fx: GitFx, root: Path, branch: str) -> Upstream:
    config = dict(_config(fx, root))
    remotes = {
        found[1]: url for key, url in config.items() if (found := re.fullmatch(r"remote\.(.+)\.url", key))
    }
    return Upstream(remotes, config.get(f"branch.{branch}.remote"), config.get(f"branch.{branch}.merge"))


def set_upstream(fx: GitFx, root: Path, branch: str, remote: str, ref: str) -> None:
    for key, value in (("merge", ref), ("remote", remote)):
        arguments = ("config", "--local", "--", f"branch.{branch}.{key}", value)
        _require(fx, run_writer(fx, root, *arguments, locks=[layout_of(fx, root).common_dir / "config.lock"]))


def move_tracking_ref(fx: GitFx, root: Path, ref: str, sha: str, old: str | None) -> None:
    """Move a ref that only mirrors the remote, so the idle lock of anyone's killed fetch or push may go."""
    remove_if_idle(layout_of(fx, root).common_dir / f"{ref}.lock")
    swap_ref(fx, root, ref, sha, old)


def _call(
    fx: GitFx, root: Path, remote: str, limit: float, *arguments: str, env: Mapping[str, str] = _UNATTENDED
) -> Output:
    settings = (
        *FRUGAL_PACKING,
        "credential.interactive=false",
        "fetch.writeCommitGraph=false",
        f"remote.{remote}.mirror=false",
        f"remote.{remote}.followRemoteHEAD=never",
    )
    return run_git(fx, root, *arguments, accept=None, env=env, settings=settings, time_limit=limit)


def _stand_in(fx: GitFx, root: Path, remote: str) -> dict[str, str]:
    """An environment that defines a copy of the remote without tracking refs, which a push would lock.

    Arguments would show a URL's token to every user of the machine.
    """
    count = environment().get("GIT_CONFIG_COUNT", "")
    env, number = dict(_UNATTENDED), int(count) if count.isdecimal() else 0
    for key, value in _config(fx, root):
        section, _, name = key.rpartition(".")
        if section == f"remote.{remote}" and name not in ("fetch", "promisor", "partialclonefilter"):
            env[f"GIT_CONFIG_KEY_{number}"] = f"remote.{_STAND_IN}.{name}"
            env[f"GIT_CONFIG_VALUE_{number}"] = value
            number += 1
    return env | {"GIT_CONFIG_COUNT": str(number)}


def _require(fx: GitFx, output: Output) -> Output:
    """Fail if git did. Its stderr may hold a URL with a token, so only a recognised cause is reported."""
    if output.code:
        failure, said = output.failure(), output.stderr.lower()
        cause = next((cause for words, cause in _CAUSES.items() if words in said), failure.reason)
        fx.fail(attrs.evolve(failure, reason=cause))
    return output


def remote_branches(fx: GitFx, root: Path, remote: str, limit: float) -> dict[str, str]:
    """The commit of each of the remote's branches, by full ref name."""
    branches = remote_refs(fx, root, remote, limit, "--heads")
    if any(len(sha) != len(layout_of(fx, root).null_id) for sha in branches.values()):
        fx.fail(GitFailure(command="ls-remote", reason=_CAUSES["hash algorithm"]))
    return branches


def remote_refs(fx: GitFx, root: Path, remote: str, limit: float, *options: str) -> dict[str, str]:
    """The commit of each of the remote's refs, by full name. ``options`` are those of ``git ls-remote``."""
    listed = _require(fx, _call(fx, root, remote, limit, "ls-remote", *options, "--", remote)).line
    # An annotated tag is listed twice, the second time with what it names.
    return {ref: sha for sha, ref in re.findall(r"^(\w+)\t(refs/[^^\n]+)", listed, re.MULTILINE)}


def fetch_objects(fx: GitFx, root: Path, remote: str, ref: str, limit: float) -> None:
    """Fetch the objects of a remote's branch. No ref is written, so a kill leaves no lock file."""
    options = ("--quiet", "--refmap=", "--no-write-fetch-head", "--no-tags", "--no-prune")
    output = _call(fx, root, remote, limit, "fetch", *options, "--no-recurse-submodules", "--", remote, ref)
    _require(fx, output)


def push(
    fx: GitFx,
    root: Path,
    remote: str,
    sha: str,
    ref: str,
    seen: str | None,
    limit: float,
    *,
    replace: bool = False,
) -> Refusal | None:
    """Move a remote's branch forwards to ``sha``. ``seen`` is where it was when last fetched.

    With ``replace`` it may move anywhere, but only if it is still at ``seen``. Files of Git LFS go first.
    """
    if obstacle := lfs.upload(fx, root, remote, sha, seen, limit, _UNATTENDED):
        return Refusal(obstacle, raced=False)
    options = ["--porcelain", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"]
    env = _stand_in(fx, root, remote)
    addresses = sum(
        value in (f"remote.{_STAND_IN}.url", f"remote.{_STAND_IN}.pushurl") for value in env.values()
    )
    # A plain push would bring back what was dropped since the fetch. But a lease lets any commit through, and a
    # second address may be a mirror that is not at ``seen``.
    if replace or (seen and addresses == 1 and reaches(fx, root, sha, seen)):
        options.append(f"--force-with-lease={ref}:{seen}")
    arguments = ("push", *options, "--", _STAND_IN, f"{sha}:{ref}")
    output = _call(fx, root, _STAND_IN, limit, *arguments, env=env)
    if refused := re.search(r"^!\t\S+\t\[(?:remote )?rejected\] \((.*)\)$", output.line, re.MULTILINE):
        # A member of a team who may not push is told that once, and not by every sync.
        output.log(INFO if layout_of(fx, root).is_teams else WARNING)
        if re.search(_LOCKED, f"{refused[1]} {output.stderr}"):
            way_out = (
                f"if no push is running, delete any {ref}.lock, HEAD.lock or reftable/tables.list.lock there"
            )
            return Refusal(
                f"{refused[1]}; a killed push may have left its lock, so {way_out}", raced=True, locked=True
            )
        return Refusal(refused[1], remote_branches(fx, root, remote, limit).get(ref) != seen)
    if output.code and OVERTAKEN in output.stderr:
        return Refusal("the branch has moved", raced=True)
    if output.code and re.search(_DENIED, output.stderr):
        return Refusal("permission to push was denied", raced=False)
    _require(fx, output)
    return None
