"""A client's settings file, read, edited in memory and written back with all else unchanged. It blocks."""

import itertools
import json
import os
import stat
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from memhtml._api.problems import Fx, Problem
from memhtml._api.setup import jsonc, toml
from memhtml._api.setup.receipts import Addition, Receipt, read_receipt, write_receipt
from memhtml._core.os.files import ChangedMeanwhile, failing_as, write_atomically

_BOM = "\ufeff"


class ClientFile:
    """A file that need not exist. One that cannot be understood fails, and is left alone.

    ``blank`` is what a new JSON file starts as. ``trailing_commas`` says that the client accepts those.
    """

    def __init__(self, fx: Fx, path: Path, *, blank: str = "{}\n", trailing_commas: bool = False) -> None:
        self._fx, self.path, self._trailing_commas = fx, path, trailing_commas
        self._is_json = path.suffix in (".json", ".jsonc")
        self._blank = blank if self._is_json else ""
        with failing_as(fx, "setup.read"), self._understanding():
            self._found = self._read()
            found = self._found.decode()
        self._bom = _BOM if found.startswith(_BOM) else ""
        self._newline = "\r\n" if found.count("\r\n") == found.count("\n") > 0 else "\n"
        text = found.removeprefix(_BOM).replace(self._newline, "\n")
        self.text = self._original = text if text.strip() or not self._is_json else self._blank
        self.receipt = read_receipt(path)
        self._loaded: dict[str, Any] = {}

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""

    def _is_unchanged(self) -> bool:
        """A client that is running rewrites its settings at any time, and takes no lock of ours."""
        return self._read() == self._found

    def get(self, kind: type, *path: str | int) -> Any:
        """The value at ``path``, which must be of this kind, or ``None`` if there is none."""
        with self._understanding():
            value = self._load()
            for depth, key in enumerate(path):
                if isinstance(key, str):
                    _require(dict, value, path[:depth])
                    if key not in value:
                        return None
                value = value[key]
            _require(kind, value, path)
            return value

    def put(self, path: tuple[str | int, ...], value: object) -> None:
        """Set a value, and make the containers that are missing. A list grows by the position after its last."""
        for depth in range(1, len(path)):
            if (container := self.get(object, *path[:depth])) is None:
                break
            if container in ({}, []):
                self.receipt.empty.append(path[:depth])
                break
        with self._understanding():
            self.text = (jsonc.put if self._is_json else toml.edit)(self.text, path, value)
            self._load()  # a file that the client could not read is never written

    def remove(self, path: tuple[str | int, ...]) -> None:
        """Remove a value, and the containers that were made for it."""
        with self._understanding():
            if self._is_json:
                self.text = jsonc.remove(self.text, path, self.receipt.empty)
            else:
                self.text = toml.edit(self.text, path, None)
            self._load()

    def add(self, addition: Addition) -> bool:
        """Make the addition unless the file has it already, and say whether that is a change."""
        if self.has(addition):
            return False
        was = self.get(list if addition.listed else object, *addition.keys)
        self.put((*addition.keys, len(was or ())) if addition.listed else addition.keys, addition.value)
        others = [added for added in self.receipt.added if added != addition]
        self.receipt.added = [*others, attrs.evolve(addition, was=None if addition.listed else was)]
        return True

    def take_back(self, added: Addition) -> bool:
        """Undo an addition of the receipt, unless the user has changed it since, and say whether that is a change."""
        self.receipt.added.remove(added)
        if not self.has(added):
            return False
        if added.listed:
            self.remove((*added.keys, self.get(list, *added.keys).index(added.value)))
        elif added.was is None:
            self.remove(added.keys)
        else:
            self.put(added.keys, added.was)
        return True

    def has(self, addition: Addition) -> bool:
        if addition.listed:
            return addition.value in (self.get(list, *addition.keys) or ())
        return bool(self.get(object, *addition.keys) == addition.value)

    def save(self) -> None:
        """Write the file if it has changed. If setup made it, and nothing is left in it, it goes.

        Fails, and leaves the file alone, if another program has changed it since it was read.
        """
        if self.text == self._original:
            return
        with failing_as(self._fx, "setup.write"), self._understanding():
            made = itertools.takewhile(
                lambda path: not os.path.lexists(path), (self.path, *self.path.parents)
            )
            self.receipt.created = list(dict.fromkeys([*self.receipt.created, *map(str, made)]))
            # If we die between the two writes, the receipt covers the file both as it was and as it will be.
            earlier = [added for added in read_receipt(self.path).added if added not in self.receipt.added]
            write_receipt(self.path, attrs.evolve(self.receipt, added=self.receipt.added + earlier))
            is_blank = self.text.split() == self._blank.split()
            if is_blank and str(self.path) in self.receipt.created and not self.path.is_symlink():
                if not self._is_unchanged():
                    raise ChangedMeanwhile(self.path)
                self.path.unlink()
            else:
                self._write()
            write_receipt(self.path, self.receipt)

    def forget(self) -> None:
        """Once all of ours is out, remove the folders that setup made, if they are empty, and the receipt."""
        for folder in self.receipt.created:
            with suppress(OSError):
                Path(folder).rmdir()
        with failing_as(self._fx, "setup.write"):
            write_receipt(self.path, Receipt())

    def _write(self) -> None:
        """A symbolic link stays one, and the file keeps its permissions."""
        data = (self._bom + self.text.replace("\n", self._newline)).encode()
        real = Path(os.path.realpath(self.path))
        mode = stat.S_IMODE(real.stat().st_mode) if real.exists() else 0o600
        real.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(real, data, mode=mode, only_if=self._is_unchanged)
        self._found = data
        real.chmod(mode)  # whatever the umask

    def _load(self) -> Any:
        """The text's data, which is kept, since Claude Code's file may have megabytes."""
        if self.text not in self._loaded:
            load = (
                partial(jsonc.load, trailing_commas=self._trailing_commas) if self._is_json else tomllib.loads
            )
            self._loaded = {self.text: load(self.text)}
        return self._loaded[self.text]

    @contextmanager
    def _understanding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError) as error:
            advice = "Correct the file and run this again, or add by hand what `memhtml setup print` shows."
            reason = f"{self.path} cannot be understood, so it was left alone: {error}"
            self._fx.fail(Problem("ERR_STORAGE", reason, (advice,)))


def _require(kind: type, value: object, path: jsonc.Keys) -> None:
    if not isinstance(value, kind):
        where = json.dumps(".".join(map(str, path))) if path else "its content"
        raise ValueError(f"{where} is not {'a list' if kind is list else 'an object'}")
