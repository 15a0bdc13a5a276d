"""A BERT encoder in NumPy, for a repository that has its weights only as safetensors."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarm.support.errors import UsageError

Floats = NDArray[np.float32]
_TYPES = {"F32": np.float32, "F16": np.float16}


class Bert:
    def __init__(self, weights: Path, config: Path) -> None:
        try:
            self._config = json.loads(config.read_text("utf-8"))
            self._weights = _read(weights)
        except (OSError, ValueError, KeyError) as error:
            raise UsageError(f"The encoder in {weights.parent} cannot be read: {error}.") from error
        if (self._config.get("model_type"), self._config.get("hidden_act")) != ("bert", "gelu"):
            raise UsageError(f"The encoder in {weights.parent} is not a plain BERT, so it needs onnx/model.onnx.")

    def states(self, ids: list[int]) -> Floats:
        """A row for each token."""
        words, places, kinds = (
            self._weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        states = self._norm("embeddings", (words[ids] + places[: len(ids)] + kinds[0]).astype(np.float32))
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._linear(f"{layer}.attention.output.dense", self._attend(f"{layer}.attention.self", states))
            states = self._norm(f"{layer}.attention.output", states + attended)
            wide = self._linear(f"{layer}.intermediate.dense", states)
            wide *= 0.5 + 0.5 * np.tanh(math.sqrt(2 / math.pi) * wide * (1 + 0.044715 * wide * wide))
            states = self._norm(f"{layer}.output", states + self._linear(f"{layer}.output.dense", wide))
        return states

    def _attend(self, name: str, states: Floats) -> Floats:
        shape = len(states), self._config["num_attention_heads"], -1
        query, key, value = (
            self._linear(f"{name}.{part}", states).reshape(shape).swapaxes(0, 1) for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / math.sqrt(query.shape[2])
        odds = np.exp(scores - scores.max(axis=2, keepdims=True))
        mixed: Floats = (odds / odds.sum(axis=2, keepdims=True) @ value).swapaxes(0, 1).reshape(len(states), -1)
        return mixed

    def _linear(self, name: str, states: Floats) -> Floats:
        return states @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, name: str, states: Floats) -> Floats:
        centred = states - states.mean(axis=1, keepdims=True)
        scaled: Floats = centred / np.sqrt(centred.var(axis=1, keepdims=True) + self._config["layer_norm_eps"])
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _read(path: Path) -> dict[str, Floats]:
    """The large table of words stays on disk. The rest is copied, since a mapped tensor may not be aligned."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    tensors = {}
    for name, about in json.loads(data[8:start].tobytes()).items():
        if about.get("dtype") in _TYPES:
            first, last = (start + offset for offset in about["data_offsets"])
            tensor = np.asarray(data[first:last]).view(_TYPES[about["dtype"]]).reshape(about["shape"])
            tensors[name.removeprefix("bert.")] = tensor if "word_embeddings" in name else tensor.astype(np.float32)
    return tensors
