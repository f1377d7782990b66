"""Make a directory a repository."""

import os
from pathlib import Path

from memhtml._os.files import sync_descriptor
from memhtml.git._layout import layout_of
from memhtml.git._lease import remove_abandoned_locks, remove_if_still, run_writer
from memhtml.git._run import GitFx, run_git


def ensure_repository(fx: GitFx, root: Path, branch: str) -> bool:
    """Create the repository, or complete one that a killed call began. True if there was none.

    Needs the checkout lock.
    """
    # git looks for these three, and writes them in this order.
    created = not (root / ".git").is_file() and not all(
        (root / ".git" / name).exists() for name in ("refs", "HEAD", "objects")
    )
    if created:
        # In what is no repository yet, only a `git init` can have left these.
        for name in ("HEAD.lock", "config.lock"):
            remove_if_still(root / ".git" / name)
        run_git(fx, root, "init", "--quiet", f"--initial-branch={branch}")
    layout = layout_of(fx, root)
    if run_git(fx, root, "config", "--local", "merge.ours.driver", accept=(0, 1)).line != "true":
        remove_abandoned_locks(fx, root)
        locks = [layout.common_dir / "config.lock"]
        output = run_writer(fx, root, "config", "--local", "merge.ours.driver", "true", locks=locks)
        if output.code:
            fx.fail(output.failure())
    if created:
        for path in (layout.git_dir / "HEAD", layout.git_dir / "config", layout.git_dir, root, root.parent):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                sync_descriptor(descriptor)
            finally:
                os.close(descriptor)
    return created
