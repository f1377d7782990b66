"""Make a bare store refuse a push that would bring a purged record back. It blocks, and raises ``OSError``.

A stale clone that merges the new history pushes a fast-forward, so no setting of git's stops it. Only ``pre-receive``
runs while a push's objects are still apart, where git deletes them if the push is refused.
"""

import os
from collections.abc import Collection
from pathlib import Path

from memhtml._core.git.layout import Layout
from memhtml._core.git.settings import may_set, text_of
from memhtml._core.os.files import sync_directory, write_atomically

_BLOBS = "memhtml-purged-blobs"
_GUARD = "hooks/memhtml-purged"
_SCRIPT = f"""\
#!/bin/sh
# Written by `memhtml purge`. It takes the input of a pre-receive hook, and fails if a push holds a purged file.
cut -d ' ' -f 2 | grep '[^0]' |
    git --no-replace-objects rev-list --objects --no-object-names --stdin --not --all |
    grep -q -F -f {_BLOBS} || exit 0
echo 'memhtml: this push holds a record that was purged. Run `memhtml sync --adopt` in your clone.' >&2
echo 'If you have rebased the record on to the new history, run `memhtml purge PATH --yes --push` there.' >&2
exit 1
""".encode()
_HOOK = f"#!/bin/sh\nexec {_GUARD}\n".encode()


def refuse_pushes_of(layout: Layout, blobs: Collection[str]) -> str | None:
    """Add these ids of blobs, or ends of ids, to those that no push may bring. Warns if git may not run the check."""
    if not (layout.bare and blobs):
        return None
    root = layout.common_dir
    listed = {*text_of(f"{root}/{_BLOBS}").split(), *(blob.encode() for blob in blobs)}
    (hook := root / "hooks/pre-receive").parent.mkdir(exist_ok=True)
    _install(root / _BLOBS, b"".join(blob + b"\n" for blob in sorted(listed)), 0o644)
    _install(root / _GUARD, _SCRIPT, 0o755)
    if not os.path.lexists(hook):
        _install(hook, _HOOK, 0o755)
    if (
        _GUARD.encode() in text_of(str(hook))
        and os.access(hook, os.X_OK)
        and not may_set(layout, b"hookspath")
    ):
        return None
    return f"a stale clone can push the record back, unless git's pre-receive hook here runs {root / _GUARD}"


def _install(file: Path, content: bytes, mode: int) -> None:
    write_atomically(file, content, mode=mode)
    file.chmod(mode)  # whatever the umask, since git passes over a hook that the pusher may not run
    sync_directory(file)  # which syncs a plain file just as well
