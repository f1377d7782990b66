"""Tell where git would convert a file, and refuse to commit a record that a ``clean`` filter applies to.

We store blobs as they are. A filter such as git-crypt's would be skipped, and the record pushed as plain text.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from memhtml._core.format.paths import is_usable_path
from memhtml._core.format.secrets import redacted
from memhtml._core.git.layout import Layout, layout_of
from memhtml._core.git.objects import read_blobs
from memhtml._core.git.process import GitFx, attempt, nul_terminated, run_git
from memhtml._core.git.settings import PREFIXES, config_texts, files_named, may_set, text_of, user_folder
from memhtml.effect import split
from memhtml.failures import CleanFilterApplies, GitFailure

ATTRIBUTES = ".gitattributes"

_free_of_filters: set[str] = set()


def require_unfiltered(fx: GitFx, root: Path, paths: Iterable[str], committed: Mapping[str, str]) -> None:
    """Fail if a filter that may clean applies to a record among ``paths``. It blocks.

    ``committed`` has the blob id of each attributes file that the new commit holds in a folder above the paths.
    git is asked only if some file could name a filter, so a store that has none starts no process for this.
    """
    records = [path for path in paths if is_usable_path(path)]
    if not records:
        return
    layout = layout_of(fx, root)
    working = _working_attributes(root, records)
    drivers: dict[str, str] = {}
    if any(b"filter" in text for text in working.values()) or _may_be_set_elsewhere(root, layout):
        drivers |= _drivers(fx, root, records, "")
    # In a sparse checkout, or for a branch that is not checked out, the working files do not tell.
    is_unseen = any(
        sha not in _ids(layout, working[path]) for path, sha in committed.items() if path in working
    )
    if is_unseen and (
        _may_be_set_elsewhere(root, layout)
        or any(_may_name_a_filter(root, sha) for sha in committed.values())
    ):
        drivers |= _committed_drivers(fx, root, records, committed)
    for name, path in drivers.items():
        if _may_clean(fx, root, name):
            reason = (
                f"git's filter {name!r} applies to {redacted(path)}, but memhtml runs no clean filter, "
                "so the record would be committed and pushed as plain text"
            )
            advice = "Nothing was written. Encrypt the disk or the remote instead, and remove that filter attribute."
            fx.fail(GitFailure(command="check-attr", reason=reason, advice=advice, cause=CleanFilterApplies))


def is_checked_out_unchanged(root: Path, layout: Layout, paths: Iterable[str]) -> bool:
    """Whether git would surely write these files as their blobs are. It blocks, and starts no process."""
    elsewhere = _attributes_elsewhere(root, layout)
    if elsewhere is None:
        return False
    attributes = b"\n".join([*elsewhere, *_working_attributes(root, paths).values()])
    converts = re.search(rb"text|eol|crlf|ident|filter|encoding", attributes)
    return not converts and not may_set(layout, b"autocrlf")


def _working_attributes(root: Path, paths: Iterable[str]) -> dict[str, bytes]:
    """The content of the attributes file of each folder above the paths, by its path."""
    folders = {path[: slash.end()] for path in paths for slash in re.finditer("^|/", path)}
    return {folder + ATTRIBUTES: text_of(f"{root}/{folder}{ATTRIBUTES}") for folder in folders}


def _ids(layout: Layout, text: bytes) -> Iterator[str]:
    """The blobs of which a working file may be the checkout."""
    return (layout.object_id(b"blob", form) for form in (text, text.replace(b"\r\n", b"\n")))


def _may_be_set_elsewhere(root: Path, layout: Layout) -> bool:
    """Whether a filter could come from outside the working tree. In doubt, it says that one could."""
    texts = _attributes_elsewhere(root, layout)
    return texts is None or any(b"filter" in text for text in texts)


def _attributes_elsewhere(root: Path, layout: Layout) -> list[bytes] | None:
    """The content of the attributes files outside the working tree, or ``None`` if only git can tell."""
    if any("GIT_CONFIG_" + name in os.environ for name in ("COUNT", "PARAMETERS")):
        return None
    texts = config_texts(layout)
    settings = b"\n".join(texts or ())
    named = files_named(settings, b"attributesfile")
    if texts is None or named is None or b"[attr]" in settings.lower():
        return None
    attributes = [f"{layout.common_dir}/info/attributes", f"{user_folder()}/attributes"]
    attributes += [f"{prefix}/etc/gitattributes" for prefix in PREFIXES]
    attributes += [os.path.join(root, name) for name in named]
    return list(map(text_of, attributes))


def _may_name_a_filter(root: Path, sha: str) -> bool:
    """Whether a committed attributes file could. An id names its content, so the answer holds in any store."""
    if sha not in _free_of_filters:
        [text] = split(attempt("cat-file", read_blobs, root, [sha])).value_or(
            [None]
        )  # it may be yet to be stored
        if not isinstance(text, bytes) or b"filter" in text:
            return True
        if len(_free_of_filters) > 256:
            _free_of_filters.clear()
        _free_of_filters.add(sha)
    return False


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
