"""Tell this machine's own files under ``.memhtml`` from committed ones that pose as them. All of it blocks."""

import itertools
import re
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.layout import Layout, layout_of
from memhtml._core.git.objects import compare_entries, recent_builds, resolve_commit
from memhtml._core.git.process import GitFx, attempt, is_bare, run_git
from memhtml._core.git.reading import AskGit, Reader
from memhtml._core.os.links import UntrustedFile, unlinked_path
from memhtml.effect import split

_FOLDER = ".memhtml"
# A file system that ignores letter case checks all of these out into one folder.
_SPELLINGS = sorted(set(map("".join, itertools.product(*zip(_FOLDER, _FOLDER.upper(), strict=True)))))
# A person's `git add -A` can catch a folder's ignore file while it is being made. It holds no data.
_HARMLESS = re.compile(r"/\.gitignore(\.\d+)?$")

_known: dict[Path, tuple[str, list[str]]] = {}


def private_path(root: Path, relative: str) -> Path:
    """The path of a file or folder that git must not hold, such as ``.memhtml/cache``.

    Raises `UntrustedFile` if it lies behind a link, or if ``HEAD`` has a file there, below it or named as one of
    SQLite's side files. If git cannot be asked, the caller's own next call of git reports that.
    """
    path = unlinked_path(root, relative)
    if is_bare(root):  # nothing that is committed is checked out there
        return path
    for held in split(attempt("ls-tree", _committed, Path(root).absolute())).value_or([]):
        if re.match(rf"{re.escape(relative)}($|/|-)", held.casefold()):
            advice = (
                f"Remove it with `git rm -rf {relative}*` in the store, and commit that. "
                "If it is this machine's own, add `--cached` to keep it."
            )
            raise UntrustedFile(root / held, "a file that is private to one machine is committed", advice)
    return path


def _committed(fx: GitFx, root: Path) -> list[str]:
    """The files that ``HEAD`` has under ``.memhtml``. git is not asked again after a commit that left them alone."""
    if not (tip := resolve_commit(fx, root, "HEAD")):
        return []
    last, paths = _known.get(root, (None, []))
    if tip != last:
        layout = layout_of(fx, root)
        changes = recent_builds(layout.common_dir).diff(last, tip)
        if changes is None or any(change.path.lower().startswith(_FOLDER) for change in changes):
            paths = [path for path in _listed(fx, root, layout, tip) if not _HARMLESS.search(path)]
        if len(_known) > 256:
            _known.clear()
        _known[root] = tip, paths
    return paths


def _listed(fx: GitFx, root: Path, layout: Layout, tip: str) -> list[str]:
    with suppress(AskGit):
        reader, name = Reader(layout, 1 << 18), f" {_FOLDER}\0".encode()
        ours = (entry for entry in reader.entries(reader.top_tree(tip)) if name in entry.lower())
        return [change.path for change in compare_entries(layout, reader, (), ours)]
    return run_git(fx, root, "ls-tree", "-r", "-z", "--name-only", tip, "--", *_SPELLINGS).fields
