"""The clone of a team's store: a repository of our own that knows one branch of one remote. All of it blocks."""

import os
import re
from pathlib import Path

from memhtml._core.format.paths import BUCKETS, LISTINGS, is_usable_path
from memhtml._core.git.history.queries import list_folder, merge_bases
from memhtml._core.git.history.reflog import reaches
from memhtml._core.git.layout import TEAM_SETTINGS
from memhtml._core.git.objects import diff_trees, resolve_commit
from memhtml._core.git.process import GitFx, encode, run_git
from memhtml._core.git.project import _host_and_path, remote_mark
from memhtml._core.git.remote import fetch_objects, remote_refs
from memhtml._core.os.files import append_durably, sync_directory, write_atomically

REMOTE = "origin"
MARKER = ".memhtml/team.json"
OWN_FILES = {
    MARKER: b'{"format": "memhtml.team", "version": 1}\n',
    # Vercel builds every branch, and ignores what a commit's message says.
    "vercel.json": b'{"git": {"deploymentEnabled": false}}\n',
}
"""What a team's store has that no other store does."""

_OF_A_STORE = {
    *BUCKETS,
    *LISTINGS,
    ".memhtml",
    ".gitignore",
    ".gitattributes",
    "memhtml.config.json",
    *OWN_FILES,
}
_IDENTITY = r"user\.(name|email)"
_SIGN_IN = r"core\.sshcommand|(credential|http)\..*"


def remotes_of(fx: GitFx, project: Path) -> dict[str, str]:
    """The address of each of a project's remotes, as git expands it. A path is made absolute."""
    listed = re.findall(r"(?m)^(.+?)\t(.+) \(fetch\)", run_git(fx, project, "remote", "--verbose").line)
    return {name: absolute(address, project) for name, address in listed}


def absolute(address: str, folder: Path) -> str:
    """The address, with a path that starts at ``folder`` or at ``~`` spelled out."""
    is_path = not address.startswith("-") and ":" not in address.partition("/")[0]
    return os.path.abspath(folder / os.path.expanduser(address)) if is_path else address


def ways_to(address: str, remotes: dict[str, str]) -> list[str]:
    """The addresses at which to try a repository. People sign in differently, and their own remotes show how."""
    host, path = _host_and_path(address)
    own = [url for url in remotes.values() if remote_mark(url) == remote_mark(address)]
    alike = []
    for url in remotes.values():
        own_host, own_path = _host_and_path(url)
        before, found, after = url.rpartition(own_path.strip("/") or "/")
        if host and host == own_host and found and not own:
            alike.append(before + path.strip("/") + after)
    return list(dict.fromkeys((*own, address, *alike)))


def create(fx: GitFx, root: Path, branch: str, object_format: str) -> None:
    """Make an empty clone in a new folder that only this user can read. `configure` gives it its remote."""
    root.mkdir(mode=0o700)
    run_git(fx, root, "init", "--quiet", f"--initial-branch={branch}", f"--object-format={object_format}")
    write_atomically(root / ".git" / TEAM_SETTINGS, b"")
    append_durably(root / ".git" / "config", encode(_setting("include.path", TEAM_SETTINGS)), end=b"\n")
    for path in (root / ".git" / "HEAD", root):
        sync_directory(path)


def configure(fx: GitFx, root: Path, project: Path, address: str, branch: str) -> None:
    """Aim the clone at one branch. It commits as the person does in the project, and signs in as they do there.

    The settings are written as a file, since arguments would show a token to every user of the machine.
    """
    hosts = {_host_and_path(url)[0] for url in remotes_of(fx, project).values()}
    # What signs in to the project's host must not be offered to another.
    keys = f"^({_IDENTITY}|{_SIGN_IN})$" if _host_and_path(address)[0] in hosts else f"^{_IDENTITY}$"
    everywhere = [setting for scope, setting in _settings(fx, root, keys) if scope != "local"]
    in_project = [setting for _, setting in _settings(fx, project, keys)]
    settings = [
        *(setting for setting in in_project if setting not in everywhere),
        (f"remote.{REMOTE}.url", address),
        (f"remote.{REMOTE}.fetch", f"+refs/heads/{branch}:refs/remotes/{REMOTE}/{branch}"),
        (f"remote.{REMOTE}.tagOpt", "--no-tags"),
        (f"branch.{branch}.remote", REMOTE),
        (f"branch.{branch}.merge", f"refs/heads/{branch}"),
        ("merge.ours.driver", "true"),
    ]
    text = "".join(_setting(key, value) for key, value in settings)
    write_atomically(root / ".git" / TEAM_SETTINGS, encode(text), mode=0o600)


def _settings(fx: GitFx, root: Path, keys: str) -> list[tuple[str, tuple[str, str]]]:
    """The scope, key and value of each setting whose key matches. A key with no value is true."""
    fields = run_git(fx, root, "config", "-z", "--show-scope", "--get-regexp", keys, accept=(0, 1)).fields
    pairs = (field.partition("\n") for field in fields[1::2])
    settings = ((key, value if has_value else "true") for key, has_value, value in pairs)
    return list(zip(fields[::2], settings, strict=True))


def _setting(key: str, value: str) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'

    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    heading = f"{section} {quoted(subsection)}" if subsection else section
    return f"[{heading}]\n\t{name} = {quoted(value)}\n"


def probe(fx: GitFx, root: Path, branch: str, limit: float) -> tuple[str | None, str | None]:
    """The commit of the remote's branch, if it has that, and the remote's hash algorithm, if it has any branch."""
    refs = remote_refs(fx, root, REMOTE, limit, "--heads")
    object_format = next(("sha256" if len(sha) == 64 else "sha1" for sha in refs.values()), None)
    return refs.get(f"refs/heads/{branch}"), object_format


def object_format_of(fx: GitFx, project: Path) -> str:
    return run_git(fx, project, "rev-parse", "--show-object-format").line


def is_for_code(fx: GitFx, project: Path, branch: str) -> bool:
    """Whether the project has a branch of this name that is not a team's store."""
    ref = f"refs/heads/{branch}"
    is_current = run_git(fx, project, "symbolic-ref", "--quiet", "HEAD", accept=None).line == ref
    return is_current or (_has(fx, project, ref) and not _has(fx, project, f"{ref}:{MARKER}"))


def holds_a_team(fx: GitFx, root: Path, sha: str, project: Path) -> bool:
    """Whether a fetched commit is a team's store and nothing else, with no history in common with the project."""
    names = list_folder(fx, root, f"{sha}:", files_only=False)
    if not _has(fx, root, f"{sha}:{MARKER}") or any(
        name not in _OF_A_STORE and not re.match("(?i)readme|licen[cs]e", name) for name in names
    ):
        return False
    firsts = run_git(fx, root, "rev-list", "--max-parents=0", sha, "--").line.split()
    of_the_code = run_git(fx, project, "rev-list", "--max-parents=0", "HEAD", "--", accept=None).line.split()
    return set(firsts).isdisjoint(of_the_code)


def _has(fx: GitFx, root: Path, name: str) -> bool:
    return not run_git(fx, root, "rev-parse", "--verify", "--quiet", name, accept=None).code


def start_from(fx: GitFx, root: Path, sha: str, earlier: Path, branch: str, limit: float) -> bool:
    """Give an empty clone the unsent commits of the clone of an earlier address, and say whether it got any.

    The new remote, at ``sha``, must have all that the earlier one had. Otherwise it is another store, or has been
    rid of something that these commits would bring back.
    """
    ours, sent = (resolve_commit(fx, earlier, name) for name in ("HEAD", f"refs/remotes/{REMOTE}/{branch}"))
    if not ours or not sent or ours == sent or not reaches(fx, root, sha, sent):
        return False
    fetch_objects(fx, root, str(earlier), "HEAD", limit)
    run_git(fx, root, "reset", "--quiet", "--hard", ours, "--")
    return True


def has_all_of(fx: GitFx, root: Path, earlier: Path) -> bool:
    """Whether a clone has every commit of another's branch."""
    return reaches(fx, root, "HEAD", resolve_commit(fx, earlier, "HEAD") or "HEAD")


def unsent_paths(fx: GitFx, root: Path, branch: str) -> list[str]:
    """The records, archived ones too, that the clone has added or changed since the remote last took its commits."""
    if not (ours := resolve_commit(fx, root, "HEAD")):
        return []
    theirs = resolve_commit(fx, root, f"refs/remotes/{REMOTE}/{branch}")
    base = next(iter(merge_bases(fx, root, ours, theirs)), None) if theirs else None
    return [
        change.path
        for change in diff_trees(fx, root, base, ours)
        if change.new and is_usable_path(change.path)
    ]
