"""A sentence encoder in ONNX. Importing this needs the ``embed`` extra, and is slow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation

_MAX_TOKENS = 256


class Encoder:
    """Safe across threads. Raises whatever its libraries do."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        editable = Tokenizer.from_file(tokenizer)
        editable.truncation = Truncation(_MAX_TOKENS)
        editable.padding = None
        self._tokenizer = editable.compile()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Idle workers would spin through the matrix product that follows each query.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]

    def encode(self, texts: Sequence[str]) -> list[list[float]]:
        # One at a time, so that no padding is computed and a text's companions cannot change its last digits.
        return [self._encode(text) for text in texts]

    def _encode(self, text: str) -> list[float]:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        [tokens] = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        mean = tokens.mean(axis=0)
        vector: list[float] = (mean / np.linalg.norm(mean)).tolist()
        return vector
