"""The tree under ``/memories``, as values. A file's key is the names in its path, so no path reaches a disk.

A folder exists while a key lies under it. One that is left empty keeps a value named ``""``, as no file is.
"""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple, TypeAlias

from anthropic.lib.tools import ToolError

from memhtml.store import KeyedValue, ValueChanges, Values

_Key: TypeAlias = tuple[str, ...]

ROOT: Final = ("memories",)
_LISTED_LEVELS = 2
_MOST_LEVELS = 256


class Path(NamedTuple):
    """A path as the model wrote it, and its key."""

    given: str
    key: _Key

    def __str__(self) -> str:
        return self.given


def parsed(given: str) -> Path:
    """Raises ``ToolError`` unless the path stays under ``/memories`` at every step."""
    if not f"{given}/".startswith("/memories/"):
        raise ToolError(f"Path must start with /memories, got: {given}")
    names: list[str] = []
    for name in given.split("/"):
        if name == ".." and len(names) == len(ROOT):
            raise ToolError(f"The path {given} leads outside /memories.")
        if name == "..":
            names.pop()
        elif name not in ("", "."):
            names.append(name)
    if len(names) > _MOST_LEVELS:
        raise ToolError(f"A path may be at most {_MOST_LEVELS} levels deep.")
    return Path(given, tuple(names))


def is_folder(values: Values, key: _Key) -> bool:
    return key == ROOT or next(values.keys(key), None) is not None


def text_of(values: Values, path: Path) -> str:
    """The file's text. Raises ``ToolError`` if there is no such file."""
    if found := values.get(path.key):
        return _text(found)
    if is_folder(values, path.key):
        raise ToolError(f"The path {path} is a folder, not a file.")
    raise ToolError(f"The path {path} does not exist. Please provide a valid path.")


def require_free(values: Values, path: Path) -> None:
    """Raises ``ToolError`` unless a new file or folder can have this path."""
    if values.get(path.key) or is_folder(values, path.key):
        raise ToolError(f"The path {path} already exists.")
    for depth in range(len(ROOT) + 1, len(path.key)):
        if values.get(path.key[:depth]):
            raise ToolError(f"The path {path} cannot be used, because {_shown(path.key[:depth])} is a file.")


def leaving(values: Values, path: Path) -> list[_Key]:
    """The keys of the file or the folder that is to be deleted or moved. Raises ``ToolError`` if there are none."""
    if path.key == ROOT:
        raise ToolError("The folder /memories itself cannot be deleted or renamed.")
    if keys := [path.key] if values.get(path.key) else list(values.keys(path.key)):
        return keys
    raise ToolError(f"The path {path} does not exist")


def keep_parent(values: ValueChanges, path: Path, left: Sequence[_Key]) -> None:
    """Keep the folder that held the path, if nothing else is in it."""
    parent = path.key[:-1]
    if parent != ROOT and next(itertools.islice(values.keys(parent), len(left), None), None) is None:
        values.put((*parent, ""), "")


def listing(values: Values, folder: Path) -> Iterator[str]:
    """The size and the path of the folder, and of two levels of what is in it. A folder's size is that of its files."""
    sizes: Counter[tuple[_Key, str]] = Counter()
    depth, total = len(folder.key), 0
    for found in filter(None, map(values.get, values.keys(folder.key))):
        size = len(_text(found).encode(errors="surrogatepass"))
        total += size
        for end, name in enumerate(found.key[depth : depth + _LISTED_LEVELS], depth + 1):
            if not name or name.startswith("."):
                break
            sizes[found.key[:end], "/" if end < len(found.key) else ""] += size
    yield f"{_size(total)}\t{folder}"
    yield from (f"{_size(size)}\t{_shown(key)}{ending}" for (key, ending), size in sorted(sizes.items()))


def _text(found: KeyedValue) -> str:
    return found.value if isinstance(found.value, str) else json.dumps(found.value, indent=2)


def _shown(key: _Key) -> str:
    return "".join(f"/{name}" for name in key)


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 3)
    whole, rest = divmod(size, 1024**power)
    return (f"{size / 1024**power:.1f}" if rest else str(whole)) + "BKMG"[power]
