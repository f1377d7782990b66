"""Make a bare store refuse a push that would bring a purged record back. It blocks, and raises ``OSError``.

A stale clone that merges the new history pushes a fast-forward, so no setting of git's stops it. Only ``pre-receive``
runs while a push's objects are still apart, where git deletes them if the push is refused.
"""

import os
from collections.abc import Collection
from pathlib import Path

from memhtml._core.git.bare import runs_hook
from memhtml._core.git.layout import Layout
from memhtml._core.git.process import GitFx
from memhtml._core.git.settings import text_of
from memhtml._core.os.files import sync_directory, write_atomically

_BLOBS = "memhtml-purged-blobs"
_COMMITS = "memhtml-purged-commits"
_GUARD = "hooks/memhtml-purged"
# The first commit that a purge replaced has only parents that it kept, so no other commit of a push needs a digest.
_SCRIPT = f"""\
#!/bin/sh
# Written by `memhtml purge`. It takes the input of a pre-receive hook, and fails if a push holds a purged file.
tips=$(cut -d ' ' -f 2 | grep '[^0]') || exit 0
pushed() {{ echo "$tips" | git --no-replace-objects rev-list "$@" --stdin --not --all; }}
has_file() {{ test -s {_BLOBS} && pushed --objects --no-object-names | grep -q -F -f {_BLOBS}; }}
has_commit() {{
    test -s {_COMMITS} && pushed --topo-order --reverse --parents |
        awk '{{ seen[$1] = 1; for (i = 2; i <= NF; i++) if ($i in seen) next; print $1 }}' |
        while read -r commit; do
            printf 'memhtml purge %s' "$commit" | {{ sha256sum 2>/dev/null || shasum -a 256; }}
        done | grep -q -F -f {_COMMITS}
}}
has_file || has_commit || exit 0
echo 'memhtml: this push holds a record that was purged. Run `memhtml sync --adopt` in your clone.' >&2
echo 'If you have rebased the record on to the new history, run `memhtml purge PATH --yes --push` there.' >&2
exit 1
""".encode()
_HOOK = f"#!/bin/sh\nexec {_GUARD}\n".encode()


def refuse_pushes_of(
    fx: GitFx, layout: Layout, blobs: Collection[str], commits: Collection[str] = ()
) -> str | None:
    """Add to what no push may bring, and give a warning if git may not run the check.

    ``blobs`` are ids or the ends of ids. ``commits`` are named as in a ``Memhtml-Was`` trailer.
    """
    if not (layout.bare and (blobs or commits)):
        return None
    root = layout.common_dir
    (hook := root / "hooks/pre-receive").parent.mkdir(exist_ok=True)
    for file, names in ((root / _BLOBS, blobs), (root / _COMMITS, commits)):
        if names:
            listed = {*text_of(str(file)).split(), *(name.encode() for name in names)}
            _install(file, b"".join(name + b"\n" for name in sorted(listed)), 0o644)
    _install(root / _GUARD, _SCRIPT, 0o755)
    if not os.path.lexists(hook):
        _install(hook, _HOOK, 0o755)
    if runs_hook(fx, layout, hook.name, _GUARD):
        return None
    return f"a stale clone can push the record back, unless git's pre-receive hook here runs {root / _GUARD}"


def _install(file: Path, content: bytes, mode: int) -> None:
    write_atomically(file, content, mode=mode)
    file.chmod(mode)  # whatever the umask, since git passes over a hook that the pusher may not run
    sync_directory(file)  # which syncs a plain file just as well
