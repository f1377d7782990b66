"""Refuse to commit a record where git would first have passed it through a ``clean`` filter.

We store blobs as they are. A filter such as git-crypt's would be skipped, and the record pushed as plain text.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from memhtml._core.format.paths import is_usable_path
from memhtml._core.format.secrets import redacted
from memhtml._core.git.layout import Layout, layout_of
from memhtml._core.git.process import GitFx, nul_terminated, run_git
from memhtml.failures import CleanFilterApplies, GitFailure

ATTRIBUTES = ".gitattributes"

_NAMED_FILE = re.compile(rb"(?im)(?:^|\])[ \t]*(path|attributesfile)[ \t]*=[ \t]*(.*?)[ \t\r]*$")
_PREFIXES = ("", "/usr/local", "/opt/homebrew", "/opt/local")
_MOST_CONFIGS = 50


def require_unfiltered(fx: GitFx, root: Path, paths: Iterable[str], committed: Mapping[str, str]) -> None:
    """Fail if a filter that may clean applies to a record among ``paths``. It blocks.

    ``committed`` has the blob id of each attributes file that the new commit holds in a folder above the paths.
    git is asked only if some file could name a filter, so a store that has none starts no process for this.
    """
    records = [path for path in paths if is_usable_path(path)]
    if not records:
        return
    layout = layout_of(fx, root)
    folders = {path[: slash.end()] for path in records for slash in re.finditer("^|/", path)}
    working = {folder + ATTRIBUTES: _read(f"{root}/{folder}{ATTRIBUTES}") for folder in folders}
    drivers: dict[str, str] = {}
    if any(b"filter" in text for text in working.values()) or _may_be_set_elsewhere(root, layout):
        drivers |= _drivers(fx, root, records, "")
    # In a sparse checkout, or for a branch that is not checked out, the working files do not tell.
    if any(sha not in _ids(layout, working[path]) for path, sha in committed.items() if path in working):
        drivers |= _committed_drivers(fx, root, records, committed)
    for name, path in drivers.items():
        if _may_clean(fx, root, name):
            reason = (
                f"git's filter {name!r} applies to {redacted(path)}, but memhtml runs no clean filter, "
                "so the record would be committed and pushed as plain text"
            )
            advice = "Nothing was written. Encrypt the disk or the remote instead, and remove that filter attribute."
            fx.fail(GitFailure(command="check-attr", reason=reason, advice=advice, cause=CleanFilterApplies))


def _read(path: str) -> bytes:
    try:
        # A clone may hold a link to a device or a pipe.
        return Path(path).read_bytes() if os.path.isfile(path) else b""
    except OSError:
        return b""


def _ids(layout: Layout, text: bytes) -> Iterator[str]:
    """The blobs of which a working file may be the checkout."""
    return (layout.object_id(b"blob", form) for form in (text, text.replace(b"\r\n", b"\n")))


def _may_be_set_elsewhere(root: Path, layout: Layout) -> bool:
    """Whether a filter could come from outside the working tree. In doubt, it says that one could."""
    env = os.environ
    if any("GIT_CONFIG_" + name in env for name in ("COUNT", "PARAMETERS")):
        return True
    user = f"{env.get('XDG_CONFIG_HOME') or os.path.expanduser('~/.config')}/git"
    attributes = [f"{layout.common_dir}/info/attributes", f"{user}/attributes"]
    attributes += [f"{prefix}/etc/gitattributes" for prefix in _PREFIXES]
    configs = [f"{layout.common_dir}/config", f"{layout.git_dir}/config.worktree", f"{user}/config"]
    configs += [env.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig")]
    configs += [env.get("GIT_CONFIG_SYSTEM") or f"{prefix}/etc/gitconfig" for prefix in _PREFIXES]
    for config in configs:  # it grows by each file that one includes
        text = _read(config)
        if b"[attr]" in text.lower() or len(configs) > _MOST_CONFIGS:
            return True
        for key, value in _NAMED_FILE.findall(text):
            if re.search(rb'["\\#;%:]', value):
                return True
            name = os.path.expanduser(os.fsdecode(value))
            if key.lower() == b"path":
                configs.append(os.path.join(os.path.dirname(config), name))
            else:
                attributes.append(os.path.join(root, name))
    return any(b"filter" in _read(path) for path in attributes)


def _drivers(fx: GitFx, root: Path, paths: Sequence[str], index: str, *options: str) -> dict[str, str]:
    """Each filter that applies to some of the paths, with one of those."""
    asked, env = ("check-attr", *options, "-z", "--stdin", "filter"), {"GIT_INDEX_FILE": index}
    fields = run_git(fx, root, *asked, stdin=nul_terminated(paths), env=env).fields
    named = zip(fields[2::3], fields[::3], strict=False)
    return {name: path for name, path in named if name not in ("unspecified", "unset", "set")}


def _committed_drivers(
    fx: GitFx, root: Path, paths: Sequence[str], committed: Mapping[str, str]
) -> dict[str, str]:
    import tempfile  # few commits get here

    with tempfile.TemporaryDirectory(prefix="memhtml-") as folder:
        index = f"{folder}/index"
        entries = nul_terminated(f"100644 {sha}\t{path}" for path, sha in committed.items())
        staging = ("update-index", "--no-split-index", "--add", "-z", "--index-info")
        run_git(fx, root, *staging, stdin=entries, env={"GIT_INDEX_FILE": index})
        return _drivers(fx, root, paths, index, "--cached")


def _may_clean(fx: GitFx, root: Path, name: str) -> bool:
    """False only for a filter that just smudges. One that this clone does not define is like a locked git-crypt."""
    keys: Collection[str] = run_git(fx, root, "config", "-z", "--name-only", "--list").fields
    defined = {step for step in ("clean", "process", "smudge") if f"filter.{name}.{step}" in keys}
    return defined != {"smudge"}
