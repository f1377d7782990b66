"""The built-in embedders."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, final

from returns.io import IOResult

from memhtml._core.os.arguments import strings, wrong_argument
from memhtml.search._failures import EmbedderUnavailable
from memhtml.search._models.hub import ONNX, SAFETENSORS, LocalModel, Published, first_file

if TYPE_CHECKING:
    from memhtml.search._vectors.table import Vectors

ModelName: TypeAlias = Literal["english", "multilingual"]
"""One of the built-in embedders."""

_Encoder: TypeAlias = Callable[[str], "Vectors"]


# numpy and the runtime are imported on first use: they belong to an extra, and numpy alone takes 65 ms to import.
def _english(folder: Path) -> _Encoder:
    from memhtml.search._models.runtime import OnnxEncoder

    return OnnxEncoder(folder, 256).states


def _multilingual(folder: Path) -> _Encoder:
    from memhtml.search._models.bert import Bert

    return Bert(folder, 128).states


class _Kind(NamedTuple):
    published: Published
    weights: tuple[str, ...]
    load: Callable[[Path], _Encoder]


MODELS: dict[ModelName, _Kind] = {
    "english": _Kind(
        Published(
            "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9", ONNX[:1], "index embed"
        ),
        ONNX,
        _english,
    ),
    "multilingual": _Kind(
        Published(
            "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
            "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
            SAFETENSORS,
            "index embed --model multilingual",
        ),
        SAFETENSORS[:1],
        _multilingual,
    ),
}


@final
class MiniLM:
    """A MiniLM embedder, run on this machine. It needs the ``embed`` extra.

    ``model`` is ``english``, for all-MiniLM-L6-v2, or ``multilingual``, for paraphrase-multilingual-MiniLM-L12-v2.
    ``folder`` holds ``tokenizer.json``, with ``onnx/model.onnx`` or ``model.onnx`` for the first, and with
    ``model.safetensors`` and ``config.json`` for the second. Without a folder, the model is read from the Hugging
    Face cache, where `SearchIndex.embed` downloads it. Nothing else touches the network.
    """

    def __init__(self, folder: Path | None = None, *, model: ModelName = "english") -> None:
        if model not in MODELS:
            raise wrong_argument("model", " or ".join(map(repr, MODELS)), model)
        self._model, self._kind = model, MODELS[model]
        self._local = LocalModel(self._kind.published, folder, self._kind.load)
        self._name: str | None = None

    def __repr__(self) -> str:
        model = "" if self._model == "english" else f", model={self._model!r}"
        return f"MiniLM({self._local.folder!r}{model})"

    @property
    def name(self) -> str:
        """The model's name and a checksum of its weights, so that other weights get other vectors."""
        plain = self._kind.published.repository.partition("/")[2]
        if self._name is None:
            with (
                suppress(OSError, ImportError),
                first_file(self._local.find(), *self._kind.weights).open("rb") as file,
            ):
                size = file.seek(0, os.SEEK_END)
                file.seek(size // 2)
                self._name = f"{plain}@{zlib.crc32(file.read(1 << 16), size & 0xFFFFFFFF):08x}"
        return self._name or plain

    @property
    def floor(self) -> float:
        """0.35. A query of nonsense words reaches a cosine of about 0.30."""
        return 0.35

    async def embed(
        self, texts: Sequence[str], *, is_query: bool
    ) -> IOResult[Sequence[Sequence[float]], EmbedderUnavailable]:
        """A vector of 384 numbers for the start of each text. Fails without the model or the extra."""
        given = strings("texts", texts)
        # Batches would need padding, which costs time and changes the last digits.
        return await self._local.run(lambda states: [_unit_mean(states(text)) for text in given])


def _unit_mean(tokens: Vectors) -> list[float]:
    import numpy as np

    mean = tokens.mean(axis=0)
    vector: list[float] = (mean / np.linalg.norm(mean)).tolist()
    return vector
