"""Run a BERT model that is published as safetensors. Importing this module needs the ``embed`` extra.

The weights are made into an ONNX graph as they are loaded. Users' folders hold these models in that format, and
their cached vectors come from this rounding of the weights, which a published ONNX export would not repeat.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from memhtml.search._models.hub import SAFETENSORS, first_file
from memhtml.search._models.runtime import session_of, tokenizer_of
from memhtml.search._vectors.table import Vectors

# Weights are rounded to seven bits, because x86 processors without VNNI overflow on eight.
_LARGEST_WEIGHT = 63
_CONTRIB = "com.microsoft"


class Bert:
    """A model whose matrices are rounded to integers. It is thread-safe.

    It raises whatever its libraries raise. The tables of embeddings, which are most of the file, stay on disk,
    and only the rows in use are read.
    """

    def __init__(self, folder: Path, most_tokens: int) -> None:
        weights, config = (first_file(folder, name) for name in SAFETENSORS)
        self._tokenizer = tokenizer_of(folder, most_tokens)
        self._weights = _mapped(weights)
        self._session = session_of(_Graph(self._weights, json.loads(config.read_bytes())).serialised())

    def states(self, text: str | tuple[str, str]) -> Vectors:
        """The last layer's vector for each token of a text, or of a pair of texts."""
        tokens = self._tokenizer.encode(text)
        rows = {"word": tokens.ids, "token_type": tokens.type_ids, "position": range(len(tokens))}
        tables = [
            self._weights[f"embeddings.{kind}_embeddings.weight"][list(ids)] for kind, ids in rows.items()
        ]
        states: Vectors = self._session.run(None, {"embeddings": np.sum(tables, axis=0)[np.newaxis]})[0][0]
        return states

    def logit(self, pair: tuple[str, str]) -> float:
        """The output of a classifier of one label."""
        pooled = np.tanh(self._dense("pooler.dense", self.states(pair)[0]))
        return float(self._dense("classifier", pooled)[0])

    def _dense(self, name: str, state: Vectors) -> Vectors:
        # A matrix product would wake numpy's threads, which then spin against those of onnxruntime.
        matrix, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        output: Vectors = (matrix * state).sum(axis=1) + bias
        return output


def _mapped(file: Path) -> dict[str, Vectors]:
    """The float tensors of a safetensors file: eight bytes of length, that much JSON, and then the data."""
    content = np.asarray(np.memmap(file, np.uint8, "r"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    return {
        name.removeprefix("bert."): content[start:][slice(*tensor["data_offsets"])]
        .view("<f4")
        .reshape(tensor["shape"])
        for name, tensor in json.loads(content[8:start].tobytes()).items()
        if tensor.get("dtype") == "F32"
    }


class _Graph:
    """Builds the encoder as an ONNX graph. Each method adds nodes and returns the name of their output."""

    def __init__(self, weights: dict[str, Vectors], config: dict[str, Any]) -> None:
        self._weights, self._config = weights, config
        self._nodes: list[Any] = []
        self._constants: dict[str, NDArray[Any]] = {}

    def serialised(self) -> bytes:
        state = self._normalised("embeddings", "embeddings")
        for layer in range(self._config["num_hidden_layers"]):
            state = self._layer(f"encoder.layer.{layer}", state)
        shape: list[int | str] = [1, "tokens", self._config["hidden_size"]]
        graph = helper.make_graph(
            self._nodes,
            "bert",
            [helper.make_tensor_value_info("embeddings", TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(state, TensorProto.FLOAT, shape)],
            [numpy_helper.from_array(value, name) for name, value in self._constants.items()],
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())

    def _layer(self, name: str, state: str) -> str:
        views = [self._dense(f"{name}.attention.self.{view}", state) for view in ("query", "key", "value")]
        heads = self._config["num_attention_heads"]
        attended = self._node("MultiHeadAttention", *views, domain=_CONTRIB, num_heads=heads)
        state = self._output(f"{name}.attention.output", attended, state)
        widened = self._node("Gelu", self._dense(f"{name}.intermediate.dense", state), domain=_CONTRIB)
        return self._output(f"{name}.output", widened, state)

    def _output(self, name: str, state: str, residual: str) -> str:
        return self._normalised(name, self._node("Add", self._dense(f"{name}.dense", state), residual))

    def _normalised(self, name: str, state: str) -> str:
        scale, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return self._node("LayerNormalization", state, scale, bias, epsilon=self._config["layer_norm_eps"])

    def _dense(self, name: str, state: str) -> str:
        matrix, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        scales = np.maximum(np.abs(matrix).max(axis=1), np.float32(1e-12)) / _LARGEST_WEIGHT
        rounded = np.rint(matrix.T / scales).astype(np.int8)
        return self._node("DynamicQuantizeMatMul", state, rounded, scales, "", bias, domain=_CONTRIB)

    def _node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        output, names = f"node {len(self._nodes)}", []
        for place, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{output} input {place}")
            if not isinstance(given, str):
                self._constants[names[-1]] = given
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output
