"""Run a model that is published as ONNX, on onnxruntime. Importing this module needs the ``embed`` extra."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tokenizers import Tokenizer, Truncation

from memhtml.search._models.hub import ONNX, TOKENIZER, first_file
from memhtml.search._vectors.table import Vectors

if TYPE_CHECKING:
    from onnxruntime import InferenceSession
    from tokenizers import CompiledTokenizer


def tokenizer_of(folder: Path, most_tokens: int) -> "CompiledTokenizer":
    """The folder's tokenizer, which cuts its input to ``most_tokens`` and never pads it."""
    editable = Tokenizer.from_file(first_file(folder, TOKENIZER))
    editable.truncation = Truncation(most_tokens)
    editable.padding = None
    return editable.compile()


def session_of(model: str | bytes) -> "InferenceSession":
    """Load an ONNX model, given as a path or as bytes."""
    # Without this, onnxruntime sends telemetry from the moment it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Spinning idle threads would take CPU from the matrix product that follows each query.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class OnnxEncoder:
    """A text encoder that is read from an ONNX file. It is thread-safe, and raises whatever its libraries raise."""

    def __init__(self, folder: Path, most_tokens: int) -> None:
        self._session = session_of(str(first_file(folder, *ONNX)))
        self._tokenizer = tokenizer_of(folder, most_tokens)
        self._inputs = [given.name for given in self._session.get_inputs()]

    def states(self, text: str) -> Vectors:
        """The last layer's vector for each token of a text."""
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states: Vectors = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        return states
