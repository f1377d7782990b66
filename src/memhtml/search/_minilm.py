"""The built-in embedder, and the file in which a store notes that it is turned on."""

from __future__ import annotations

import json
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final, final

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.private import private_path
from memhtml._core.os.arguments import strings
from memhtml._core.os.files import ignored_directory, storage_failure, write_atomically
from memhtml._core.os.threads import in_abandonable_thread, in_thread
from memhtml.failures import StorageFailure
from memhtml.search._failures import EmbedderUnavailable, extra_missing

REPOSITORY: Final = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 256
_FETCH = "Run `memhtml index embed` to download it, or name its folder with --model-dir."


@final
class MiniLM:
    """all-MiniLM-L6-v2, an English model, run on this machine. It needs the ``embed`` extra.

    ``folder`` holds ``tokenizer.json``, and ``onnx/model.onnx`` or ``model.onnx``. Without one, the model is read
    from the Hugging Face cache, where `SearchIndex.embed` downloads it. Nothing else touches the network.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = None if folder is None else Path(folder).absolute()
        self._name: str | None = None
        self._encoder: _Encoder | None = None
        self._loading = threading.Lock()

    def __repr__(self) -> str:
        return f"MiniLM({self._folder!r})"

    @property
    def name(self) -> str:
        """The model's name and a checksum of its weights, so that other weights get other vectors."""
        if self._name is None:
            with suppress(OSError, ImportError), _weights(self._find()).open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(size // 2)
                self._name = f"all-MiniLM-L6-v2@{zlib.crc32(file.read(1 << 16), size & 0xFFFFFFFF):08x}"
        return self._name or "all-MiniLM-L6-v2"

    @property
    def floor(self) -> float:
        """0.35. A query of nonsense words reaches a cosine of about 0.30."""
        return 0.35

    async def embed(
        self, texts: Sequence[str], *, is_query: bool
    ) -> IOResult[Sequence[Sequence[float]], EmbedderUnavailable]:
        """A vector of 384 numbers for the first 256 tokens of each text. Fails without the model or the extra."""
        return await in_thread(self._embed, strings("texts", texts))

    async def _fetch(self) -> IOResult[Path, EmbedderUnavailable]:
        """The model's folder, downloaded if none was given and the hub's cache lacks it."""
        return await in_abandonable_thread(self._download)

    def _download(self) -> IOResult[Path, EmbedderUnavailable]:
        try:
            with suppress(FileNotFoundError):
                return IOSuccess(self._find())
            from huggingface_hub import hf_hub_download

            for file in (_TOKENIZER, _WEIGHTS[0]):
                hf_hub_download(REPOSITORY, file, revision=_REVISION)
            return IOSuccess(self._find())
        except ImportError as error:
            return IOFailure(extra_missing(error))
        except Exception as error:  # huggingface_hub passes on the errors of whichever HTTP library it uses
            reason = f"{REPOSITORY} cannot be downloaded: {_first_line(error)}"
            advice = (
                "Check the network and try again, or name a folder that holds the model with --model-dir."
            )
            return IOFailure(EmbedderUnavailable(reason=reason, advice=advice))

    def _find(self) -> Path:
        if self._folder is not None:
            return self._folder
        from huggingface_hub import try_to_load_from_cache

        found = [
            try_to_load_from_cache(REPOSITORY, file, revision=_REVISION) for file in (_TOKENIZER, _WEIGHTS[0])
        ]
        if not all(isinstance(file, str) for file in found):
            raise FileNotFoundError(f"{REPOSITORY} is not downloaded")
        return Path(str(found[0])).absolute().parent

    def _embed(self, texts: Sequence[str]) -> IOResult[Sequence[Sequence[float]], EmbedderUnavailable]:
        try:
            with self._loading:
                if self._encoder is None:
                    self._encoder = _Encoder(self._find)
            return IOSuccess([self._encoder.encode(text) for text in texts])
        except ImportError as error:
            return IOFailure(extra_missing(error))
        except Exception as error:  # onnxruntime's errors have no narrower base class
            reason = f"the model cannot be used: {_first_line(error)}"
            return IOFailure(EmbedderUnavailable(reason=reason, advice=_FETCH))


class _Encoder:
    """The tokenizer and the ONNX model, loaded. It is thread-safe, and raises whatever its libraries raise."""

    def __init__(self, find_folder: Callable[[], Path]) -> None:
        # Without this, onnxruntime sends telemetry from the moment it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        folder = find_folder()
        weights, editable = _weights(folder), Tokenizer.from_file(_first_file(folder, _TOKENIZER))
        editable.truncation = Truncation(_MAX_TOKENS)
        editable.padding = None
        self._tokenizer = editable.compile()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Spinning idle threads would take CPU from the matrix product that follows each query.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]

    def encode(self, text: str) -> list[float]:
        """One text's vector. Batches would need padding, which costs time and changes the last digits."""
        import numpy as np

        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        [tokens] = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        mean = tokens.mean(axis=0)
        vector: list[float] = (mean / np.linalg.norm(mean)).tolist()
        return vector


def _weights(folder: Path) -> Path:
    return _first_file(folder, *_WEIGHTS)


def _first_file(folder: Path, *names: str) -> Path:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise FileNotFoundError(f"there is no {' or '.join(names)} in {folder}")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


_VERSION = 1
# The note lies outside .memhtml/cache, so that deleting the cache does not turn vectors off.
_NOTE = ".memhtml/embed/model.json"
_ADVICE = "Run `memhtml index embed`."
_UNREADABLE = (OSError, ValueError, TypeError, KeyError, RecursionError)


def _read(root: Path) -> Path | EmbedderUnavailable:
    """The model's folder from the note, or a failure if the note has a newer version."""
    (root / _NOTE).lstat()  # most stores have no note, and then git need not be asked
    note = json.loads(private_path(root, _NOTE).read_bytes().decode("utf-8-sig"))
    if note["version"] > _VERSION:
        reason = f"{_NOTE} has version {note['version']}, and this memhtml reads up to {_VERSION}"
        return EmbedderUnavailable(reason=reason, advice="Upgrade memhtml.")
    return Path(note["folder"])


def chosen_folder(root: Path) -> Path | EmbedderUnavailable:
    """The folder of the model that this store uses, or the reason why it has none."""
    try:
        return _read(root)
    except (FileNotFoundError, NotADirectoryError):
        return EmbedderUnavailable(reason="vectors are off", advice=_ADVICE)
    except _UNREADABLE as error:
        return EmbedderUnavailable(reason=f"{_NOTE} cannot be read ({error})", advice=_ADVICE)


def choose_folder(root: Path, folder: Path) -> IOResult[None, EmbedderUnavailable | StorageFailure]:
    """Turn vectors on for this store, with the model in ``folder``. A note of a newer version is kept."""
    with suppress(*_UNREADABLE):
        if isinstance(newer := _read(root), EmbedderUnavailable):
            return IOFailure(newer)
    try:
        private_path(root, _NOTE)
        ignored_directory(root, "embed")
        write_atomically(
            root / _NOTE, json.dumps({"version": _VERSION, "folder": str(folder)}).encode() + b"\n"
        )
    except OSError as error:
        return IOFailure(storage_failure("search.model", error))
    return IOSuccess(None)
