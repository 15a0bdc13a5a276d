"""A Llama or SmolLM3 checkpoint in safetensors, rewritten as a 4-bit ONNX graph with numpy and onnx alone."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, save_model

from swarm.models.embedded.inference.files import CONFIG, GRAPH, TOKEN_VECTORS, WEIGHTS

BLOCK = 32
POSITIONS = 8192
ROWS_AT_ONCE = 256
# onnxruntime maps external data only from offsets that every platform's pages divide.
ALIGNMENT = 65536
MICROSOFT = "com.microsoft"

Bfloat16 = NDArray[np.uint16]
Floats = NDArray[np.float32]


def widen(halves: Bfloat16) -> Floats:
    """bfloat16, which numpy lacks, is the upper half of a float32."""
    return (halves.astype(np.uint32) << 16).view(np.float32)


def quantise(weights: Floats, bits: int) -> tuple[NDArray[np.uint8], Floats]:
    """Packed levels and a scale for each block of a row, in the layout of MatMulNBits."""
    blocks = weights.reshape(len(weights), -1, BLOCK)
    zero = 1 << (bits - 1)
    # The range reaches one level further below zero than above it, so the largest weight is put there.
    extreme = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=2, keepdims=True), axis=2)
    step = np.where(extreme == 0, np.float32(1), extreme / np.float32(-zero))
    levels = np.clip(np.rint(blocks / step), -zero, zero - 1)
    scales = np.einsum("rbk,rbk->rb", blocks, levels) / np.maximum(np.einsum("rbk,rbk->rb", levels, levels), 1)
    packed = (levels + zero).astype(np.uint8)
    if bits == 4:
        packed = packed[..., 0::2] | (packed[..., 1::2] << 4)
    return packed, scales.astype(np.float32)


class Checkpoint:
    """The tensors of bfloat16 safetensors files, read one at a time so that memory stays low."""

    def __init__(self, shards: Sequence[Path]) -> None:
        self._index: dict[str, tuple[Path, int, dict[str, Any]]] = {}
        for path in shards:
            with path.open("rb") as file:
                size = int.from_bytes(file.read(8), "little")
                if size > path.stat().st_size:
                    raise ValueError("it is not a safetensors file")
                self._index |= {name: (path, 8 + size, entry) for name, entry in json.loads(file.read(size)).items()}

    def __getitem__(self, name: str) -> Bfloat16:
        path, start, entry = self._index[f"model.{name}.weight"]
        if entry["dtype"] != "BF16":
            raise ValueError(f"{name} is {entry['dtype']}, not BF16")
        first, last = entry["data_offsets"]
        flat = np.fromfile(path, np.uint16, (last - first) // 2, offset=start + first)
        return flat.reshape(entry["shape"])


class _Graph:
    def __init__(self, config: dict[str, Any], checkpoint: Checkpoint, data: BinaryIO) -> None:
        self.config = config
        self.checkpoint = checkpoint
        self.data = data
        self.nodes: list[Any] = []
        self.tensors: list[TensorProto] = []

    def store(self, array: NDArray[Any]) -> str:
        self.data.write(bytes(-self.data.tell() % ALIGNMENT))
        tensor = TensorProto(
            name=f"weight{len(self.tensors)}",
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in (("location", WEIGHTS), ("offset", self.data.tell()), ("length", array.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        self.data.write(array.tobytes())
        self.tensors.append(tensor)
        return tensor.name

    def add(self, operator: str, *inputs: str, also: tuple[str, ...] = (), **attributes: Any) -> str:
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output, *also], **attributes))
        return output

    def norm(self, value: str, name: str) -> str:
        gain = self.store(widen(self.checkpoint[name]))
        return self.add("SimplifiedLayerNormalization", value, gain, axis=-1, epsilon=self.config["rms_norm_eps"])

    def project(self, value: str, *names: str, bits: int = 4) -> str:
        matrix = np.concatenate([self.checkpoint[name] for name in names])
        parts = [quantise(widen(matrix[at : at + ROWS_AT_ONCE]), bits) for at in range(0, len(matrix), ROWS_AT_ONCE)]
        levels = self.store(np.concatenate([part[0] for part in parts]))
        scales = self.store(np.concatenate([part[1] for part in parts]).ravel())
        sizes: dict[str, Any] = {"N": matrix.shape[0], "K": matrix.shape[1], "bits": bits, "block_size": BLOCK}
        return self.add("MatMulNBits", value, levels, scales, domain=MICROSOFT, accuracy_level=4, **sizes)

    def rotations(self) -> tuple[str, str]:
        width = self.config["hidden_size"] // self.config["num_attention_heads"]
        speeds = float(self.config["rope_theta"]) ** (-np.arange(0, width, 2) / width)
        angles = np.outer(np.arange(min(self.config["max_position_embeddings"], POSITIONS)), speeds)
        return self.store(np.cos(angles).astype(np.float32)), self.store(np.sin(angles).astype(np.float32))

    def layer(self, state: str, number: int, rotations: tuple[str, str]) -> str:
        name = f"layers.{number}"
        normed = self.norm(state, f"{name}.input_layernorm")
        packed = self.project(normed, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        # Every fourth layer of SmolLM3 has no rotary embedding. Despite its name, `no_rope_layers` is 1 where one does.
        rotates = self.config["no_rope_layers"][number] if "no_rope_layers" in self.config else 1
        past = f"past{2 * number}", f"past{2 * number + 1}"
        # The key and value inputs stay empty, because `packed` holds them with the query.
        inputs = packed, "", "", *past, "last", "total", *(rotations if rotates else ())
        attended = self.add(
            "GroupQueryAttention",
            *inputs,
            also=(f"present{2 * number}", f"present{2 * number + 1}"),
            domain=MICROSOFT,
            num_heads=self.config["num_attention_heads"],
            kv_num_heads=self.config["num_key_value_heads"],
            do_rotary=rotates,
        )
        state = self.add("Add", state, self.project(attended, f"{name}.self_attn.o_proj"))
        normed = self.norm(state, f"{name}.post_attention_layernorm")
        gate = self.project(normed, f"{name}.mlp.gate_proj")
        gate = self.add("Mul", gate, self.add("Sigmoid", gate))
        mixed = self.add("Mul", gate, self.project(normed, f"{name}.mlp.up_proj"))
        return self.add("Add", state, self.project(mixed, f"{name}.mlp.down_proj"))

    def head(self, state: str) -> None:
        final = self.add("Gather", state, self.add("Constant", value_ints=[-1]), axis=1)
        logits = self.project(self.norm(final, "norm"), "embed_tokens", bits=8)
        self.nodes.append(helper.make_node("Identity", [logits], ["logits"]))

    def save(self, path: Path) -> None:
        value, config = helper.make_tensor_value_info, self.config
        shape = [1, config["num_key_value_heads"], "room", config["hidden_size"] // config["num_attention_heads"]]
        caches = range(2 * config["num_hidden_layers"])
        inputs = [
            value("vectors", TensorProto.FLOAT, [1, "tokens", config["hidden_size"]]),
            value("last", TensorProto.INT32, [1]),
            value("total", TensorProto.INT32, []),
            *(value(f"past{number}", TensorProto.FLOAT, shape) for number in caches),
        ]
        outputs = [
            value("logits", TensorProto.FLOAT, [1, 1, config["vocab_size"]]),
            *(value(f"present{number}", TensorProto.FLOAT, shape) for number in caches),
        ]
        graph = helper.make_graph(self.nodes, "decoder", inputs, outputs, self.tensors)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        save_model(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def convert(
    shards: Sequence[Path], folder: Path, report: Callable[[int, int], object] = lambda done, total: None
) -> None:
    """Write the graph of a checkpoint with a tied head, beside its config.json in `folder`."""
    config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
    checkpoint = Checkpoint(shards)
    layers = config["num_hidden_layers"]
    # Looked up outside the graph, only the rows of tokens that occur are ever read into memory.
    np.save(folder / TOKEN_VECTORS, checkpoint["embed_tokens"])
    with (folder / WEIGHTS).open("wb") as data:
        graph = _Graph(config, checkpoint, data)
        state, rotations = "vectors", graph.rotations()
        for number in range(layers):
            report(number, layers + 1)
            state = graph.layer(state, number, rotations)
        graph.head(state)
    graph.save(folder / GRAPH)
    report(layers + 1, layers + 1)
