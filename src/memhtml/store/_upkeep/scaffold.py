"""Create a store, or complete one."""

from contextlib import suppress
from pathlib import Path
from typing import final

import attrs

from memhtml._core.git.bare import (
    begin_bare_repository,
    branch_with_store,
    ensure_bare_repository,
    strangers_in,
)
from memhtml._core.git.checkout import configure_repository, ensure_repository
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import MAX_FILE_BYTES, read_objects
from memhtml._core.git.process import GitFx, is_bare, off_loop, require_recent_git
from memhtml._core.git.refs import DEFAULT_REF
from memhtml._core.landing.checkout import require_ref
from memhtml._core.landing.commits import Tip, message
from memhtml._core.landing.locks import checkout_lock
from memhtml._core.os.files import storage_failure
from memhtml._core.os.links import UntrustedFile, read_file, unlinked_path
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.failures import StorageFailure
from memhtml.store._branch import Branch
from memhtml.store._failures import BareRepository, InitFailure

_FOLDERS = ("projects", "areas", "resources", "archive", "areas/arcs", "resources/people", "areas/inbox")
_IGNORED = (
    "index.db",
    "state.db",
    "index.db-*",
    "state.db-*",
    "sessions/",
    "snapshots/",
    "vectors/",
    "head.sock",
)
_README = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<title>A memhtml store</title>
</head>
<body>
<h1>A memhtml store</h1>
<p>Each HTML file under <code>projects/</code>, <code>areas/</code> and <code>resources/</code> states one fact,
in its <code>mark</code> element. A fact that no longer holds lies under <code>archive/</code>, and git keeps the
history of all of them.</p>
<p>Run <code>memhtml --help</code> to search them or add to them.</p>
</body>
</html>
"""
_SCAFFOLD = {
    **{f"{folder}/.gitkeep": "" for folder in (*_FOLDERS, ".memhtml/state", ".memhtml/sleep")},
    ".gitignore": "".join(f".memhtml/{name}\n" for name in _IGNORED),
    ".gitattributes": "index.html merge=ours\nsitemap.xml merge=ours\n*.html diff=html\n",
    "README.html": _README,
}


@final
@attrs.frozen(kw_only=True)
class Initialized:
    """``created`` says that there was no repository. ``wrote`` lists the scaffold's files that were missing."""

    root: Path
    created: bool
    head_sha: str
    wrote: tuple[str, ...]


async def init(fx: Raise[InitFailure], branch: Branch, *, bare: bool = False) -> Initialized:
    root, ref = branch.root, branch.ref or DEFAULT_REF
    require_ref(fx, ref)

    async def scaffold(tip: Tip) -> Initialized:
        # After the repairs, since a killed `init` may have left config.lock.
        if not bare:
            await fx(off_loop("config", configure_repository, root, created=created))
        missing, present = await fx(off_loop("cat-file", _survey, root, tip.sha))
        files = {path: present.get(path, _SCAFFOLD[path].encode()) for path in missing}
        text = message("init", "scaffold the memory repository")
        sha = tip.sha if tip.sha and not files else await tip.commit(files, text, adopted=list(present))
        wrote = tuple(path for path in missing if path not in present)
        return Initialized(root=root, created=created, head_sha=sha, wrote=wrote)

    await fx(off_loop("init", require_recent_git))  # with no git, create nothing
    if is_bare(root):
        await fx(off_loop("rev-parse", layout_of, root))  # fails for the git directory of a checkout
        bare = bare or bool(await fx(off_loop("cat-file", branch_with_store, root, branch.ref or "HEAD")))
        if not bare:
            advice = "Pass --bare to make it a bare store, or clone it and use the clone."
            fx.fail(BareRepository(reason=f"{root} is a bare repository, and holds no store", advice=advice))
    await in_thread(_make_root, fx, root, bare)
    ensure = ensure_bare_repository if bare else ensure_repository
    async with checkout_lock(fx, root, wait=branch.wait):
        created = await fx(off_loop("init", ensure, root, ref.removeprefix("refs/heads/")))
        return await branch.at_tip(fx, scaffold)


def _make_root(fx: Raise[StorageFailure], root: Path, bare: bool) -> None:
    try:
        root.mkdir(parents=True, exist_ok=True)
        if bare and (found := strangers_in(root)):
            reason = f"a bare store needs a folder of its own, and {root} holds {found[0]}"
            advice = "Name a new folder. `git clone --bare` makes a bare copy of a store."
            fx.fail(StorageFailure(operation="store.init", reason=reason, advice=advice))
        if bare:
            begin_bare_repository(root)
    except (OSError, ValueError) as error:  # the second for a name that no file can have
        fx.fail(storage_failure("store.init", error))


def _survey(fx: GitFx, root: Path, sha: str | None) -> tuple[list[str], dict[str, bytes]]:
    """The scaffold's files that the commit lacks, and the content of those that the working tree has."""
    missing = []
    for path in _SCAFFOLD:
        with suppress(UntrustedFile):  # a commit would replace the link
            unlinked_path(root, path)
            missing.append(path)
    if sha:
        found = read_objects(fx, root, [f"{sha}:{path}" for path in missing], content=False)
        missing = [path for path, held in zip(missing, found, strict=True) if not held]
    present = {}
    for path in () if is_bare(root) else missing:
        with suppress(FileNotFoundError):
            present[path] = read_file(root, path, MAX_FILE_BYTES)
    return missing, present
