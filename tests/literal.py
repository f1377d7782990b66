"""The reference's recipe for a commit, git command for git command, behind the same seam as ours.

It shares no code with the tuned path, so it is the oracle of the differential test and the benchmark's baseline.
"""

import os
import subprocess
import tempfile

from returns.io import IOSuccess

from memhtml.git import make_plumbing


def literal_recipe(root):
    """A ``PlumbingFactory``."""
    return lambda index_file: _Literal(root, make_plumbing(root, index_file))


class _Literal:
    def __init__(self, root, rest):
        self._root, self._rest = root, rest

    def __getattr__(self, name):
        return getattr(self._rest, name)

    def _git(self, *arguments, stdin=b"", **env):
        command = ["git", "-C", str(self._root), "--literal-pathspecs", "--no-optional-locks", *arguments]
        done = subprocess.run(command, input=stdin, env=os.environ | env, capture_output=True, check=True)
        return done.stdout.decode().removesuffix("\n")

    async def write_tree_with(self, base, files):
        entries = []
        for path, content in files.items():
            if isinstance(content, bytes):
                entries.append(f"100644 {self._git('hash-object', '-w', '--stdin', stdin=content)}\t{path}\0")
            elif content:
                entries.append(f"100644 {content.sha}\t{path}\0")
        removed = "".join(f"{path}\0" for path, content in files.items() if content is None)
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            self._git("read-tree", base, **index)
            if removed:
                self._git("update-index", "--force-remove", "-z", "--stdin", stdin=removed.encode(), **index)
            self._git("update-index", "--add", "-z", "--index-info", stdin="".join(entries).encode(), **index)
            return IOSuccess(self._git("write-tree", **index))

    async def commit_tree(self, tree, parents, message):
        return IOSuccess(self._git("commit-tree", tree, "-p", *parents, stdin=message.encode()))

    async def obstructions(self, worktree, changes):
        options = ("--porcelain=v1", "-z", "--no-renames", "--untracked-files=all")
        said = self._git("status", *options, "--", *(change.path for change in changes)) if changes else ""
        return IOSuccess([entry[3:] for entry in said.split("\0") if entry])

    async def move_checkout(self, worktree, from_sha, to_sha, changes):
        self._git("read-tree", "-m", "-u", from_sha, to_sha)
        return IOSuccess(None)

    async def update_ref(self, ref, next, expected):
        self._git("update-ref", ref, next, expected)
        return IOSuccess("updated")
