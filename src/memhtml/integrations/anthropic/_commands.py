"""The commands of the memory tool. Each reads and changes the files under one lock, so none overwrites another.

The SDK does not check the commands that a model gives. Answers are worded as those of its own file backend, since that
is what models know.
"""

from collections.abc import Callable
from typing import TypeVar

from anthropic.lib.tools import ToolError
from returns.io import IOResult
from returns.result import Failure

from memhtml._core.format.values import key_text, name_of
from memhtml._core.os.arguments import instance_of
from memhtml.effect import split
from memhtml.failures import CredentialRefused, TaggedFailure
from memhtml.integrations.anthropic import _files as files
from memhtml.integrations.anthropic._files import ROOT, Path
from memhtml.store import Store, ValueChanges, Values

T = TypeVar("T")

_NUMBER_WIDTH = 6
_CONTEXT_LINES = 2
_MOST_PLACES = 100


class Commands:
    """The commands on one store. Each gives the text for the model, or raises ``ToolError``."""

    def __init__(self, store: Store) -> None:
        self._store = instance_of("store", store, Store)

    async def view(self, command: object) -> str:
        path, wanted = _path(command, "path"), getattr(command, "view_range", None)
        if wanted and not (isinstance(wanted, list | tuple) and [type(end) for end in wanted] == [int, int]):
            raise ToolError("`view_range` must be two line numbers, such as [1, 20]. The second may be -1.")

        def view(values: Values) -> str:
            if not values.get(path.key) and files.is_folder(values, path.key):
                header = f"Here're the files and directories up to 2 levels deep in {path}, excluding hidden items:"
                return "\n".join([header, *files.listing(values, path)])
            lines = files.text_of(values, path).split("\n")
            first, last = wanted or (1, -1)
            shown = _numbered(lines, max(first, 1) - 1, len(lines) if last == -1 else last)
            return f"Here's the content of {path} with line numbers:\n{shown}"

        return _answer(await self._store.read_values(view))

    async def create(self, command: object) -> str:
        path, text = _path(command, "path"), _given(command, "file_text", str)

        def create(values: ValueChanges) -> None:
            files.require_free(values, path)
            values.put(path.key, text)

        await self._change("create", create, path)
        return f"File created successfully at: {path}"

    async def str_replace(self, command: object) -> str:
        path, old, new = (
            _path(command, "path"),
            _given(command, "old_str", str),
            _given(command, "new_str", str),
        )

        def replace(values: ValueChanges) -> str:
            text = files.text_of(values, path)
            if old not in text:
                raise ToolError(
                    f"No replacement was performed, old_str `{old}` did not appear verbatim in {path}."
                )
            if text.count(old) > 1:
                raise ToolError(
                    f"No replacement was performed. Multiple occurrences of old_str `{old}` in lines: "
                    f"{_lines_with(text, old)}. Please ensure it is unique"
                )
            values.put(path.key, edited := text.replace(old, new))
            line = text.count("\n", 0, text.index(old))
            return _numbered(edited.split("\n"), max(line - _CONTEXT_LINES, 0), line + _CONTEXT_LINES + 1)

        snippet = await self._change("edit", replace, path)
        header = (
            "The memory file has been edited. Here is the snippet showing the change (with line numbers):"
        )
        return f"{header}\n{snippet}"

    async def insert(self, command: object) -> str:
        path, after = _path(command, "path"), _given(command, "insert_line", int)
        addition = _given(command, "insert_text", str).rstrip("\n")

        def insert(values: ValueChanges) -> None:
            text = files.text_of(values, path)
            lines = text.removesuffix("\n").split("\n") if text else []
            if not 0 <= after <= len(lines):
                raise ToolError(
                    f"Invalid `insert_line` parameter: {after}. It should be within the range [0, {len(lines)}]."
                )
            values.put(
                path.key, "\n".join([*lines[:after], addition, *lines[after:]]).removesuffix("\n") + "\n"
            )

        await self._change("edit", insert, path)
        return f"The file {path} has been edited."

    async def delete(self, command: object) -> str:
        path = _path(command, "path")

        def delete(values: ValueChanges) -> None:
            keys = files.leaving(values, path)
            for key in keys:
                values.delete(key)
            files.keep_parent(values, path, keys)

        await self._change("delete", delete, path)
        return f"Successfully deleted {path}"

    async def rename(self, command: object) -> str:
        old, new = _path(command, "old_path"), _path(command, "new_path")

        def rename(values: ValueChanges) -> None:
            keys = files.leaving(values, old)
            files.require_free(values, new)
            if new.key[: len(old.key)] == old.key:
                raise ToolError(f"The folder {old} cannot be moved into itself.")
            for key in keys:
                values.rename(key, (*new.key, *key[len(old.key) :]))
            if new.key[: len(old.key) - 1] != old.key[:-1]:
                files.keep_parent(values, old, keys)

        await self._change("rename", rename, old, new)
        return f"Successfully renamed {old} to {new}"

    async def clear(self) -> str:
        def clear(values: ValueChanges) -> None:
            for key in list(values.keys(ROOT)):
                values.delete(key)

        _answer(
            await self._store.change_values(
                clear, "all of /memories", operation="delete", include_expired=True
            )
        )
        return "All memory cleared"

    async def _change(self, operation: str, changer: Callable[[ValueChanges], T], *paths: Path) -> T:
        summary = " -> ".join(name_of(key_text(path.key)) for path in paths)
        return _answer(await self._store.change_values(changer, summary, operation=operation))


def _answer(result: IOResult[T, TaggedFailure]) -> T:
    plain = split(result)
    if not isinstance(plain, Failure):
        return plain.unwrap()
    if isinstance(failure := plain.failure(), CredentialRefused):
        raise ToolError(
            f"Nothing was saved, because {'; '.join(failure.findings)}. Leave the credential out, and say only where "
            "it is kept."
        )
    raise ToolError(f"The command failed: {failure}")


def _given(command: object, name: str, kind: type[T]) -> T:
    value = getattr(command, name, None)
    if not isinstance(value, kind) or isinstance(value, bool):
        raise ToolError(
            f"`{name}` is required, and must be {'a string' if kind is str else 'a whole number'}."
        )
    return value


def _path(command: object, name: str) -> Path:
    return files.parsed(_given(command, name, str))


def _numbered(lines: list[str], start: int, end: int) -> str:
    return "\n".join(f"{at:{_NUMBER_WIDTH}}\t{line}" for at, line in enumerate(lines[start:end], start + 1))


def _lines_with(text: str, piece: str) -> str:
    """The line of each place where the piece starts, up to a hundred of them."""
    lines: list[str] = []
    line, counted, start = 1, 0, text.find(piece)
    while start >= 0 and len(lines) < _MOST_PLACES:
        line, counted = line + text.count("\n", counted, start), start
        lines.append(str(line))
        start = text.find(piece, start + 1)
    return ", ".join(lines) + (" and more" if start >= 0 else "")
