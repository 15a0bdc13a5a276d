"""A tiny encoder that only counts words, put where the default one would be downloaded to."""

import json
import re

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from swarm.models.embedded.inference.embedding import DEFAULT
from swarm.models.embedded.inference.files import cache_folder


def install(text, folder=None, seed=0):
    """It knows the words of `text`."""
    folder = folder or cache_folder() / DEFAULT.replace("/", "--")
    vocabulary = {word: number for number, word in enumerate(["[UNK]", *sorted(set(re.findall(r"\w+", text.lower())))])}
    table = np.random.default_rng(seed).normal(size=(len(vocabulary), 96)).astype(np.float32)
    table[0] *= 0.1
    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "length"])
    states = helper.make_tensor_value_info("states", TensorProto.FLOAT, [1, "length", 96])
    lookup = helper.make_node("Gather", ["table", "input_ids"], ["states"])
    graph = helper.make_graph([lookup], "words", [ids], [states], [numpy_helper.from_array(table, "table")])
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), folder / "onnx/model.onnx"
    )
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder
