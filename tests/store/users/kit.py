"""What the tests of `Stores` share."""

import os
import subprocess
from pathlib import Path

from tests.support import ok


def files_under(root):
    return sorted(Path(folder, name) for folder, _, names in os.walk(root) for name in names)


def everything_under(root):
    """Every path and every file's bytes, with the objects of each repository unpacked."""
    parts = [os.fsencode(path.relative_to(root)) for path in root.rglob("*")]
    for file in files_under(root):
        parts.append(file.read_bytes())
        if file.name == "HEAD":
            command = ["git", "--git-dir", file.parent, "cat-file", "--batch-all-objects", "--batch"]
            parts.append(subprocess.run(command, capture_output=True, check=False).stdout)
    return b"\n".join(parts)


async def claims(store):
    return sorted(record.claim for record in ok(await store.list()).records)
