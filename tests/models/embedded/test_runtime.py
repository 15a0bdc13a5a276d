"""Converting, installing and running a model, on a tiny random checkpoint that a loopback hub serves."""

import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from swarm.models.embedded.inference import decoder, install
from swarm.models.embedded.inference.convert import convert, quantise, widen
from swarm.models.embedded.inference.decoder import Decoder
from swarm.models.embedded.inference.weights import SMOLLM2, SMOLLM3
from swarm.support.errors import ModelError

WIDTH, HEADS, LAYERS, VOCABULARY = 64, 2, 2, 96
CONFIG = {
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": HEADS,
    "num_hidden_layers": LAYERS,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 4096,
    "rope_theta": 10000,
    "rms_norm_eps": 1e-5,
}
TOKENS = [int(token) for token in np.random.default_rng(1).integers(VOCABULARY, size=120)]


@pytest.fixture(scope="module")
def weights():
    """Values that 4 bits hold exactly, so that any difference from the reference is a mistake in the graph."""
    random = np.random.default_rng(0)

    def matrix(rows, columns):
        levels = random.integers(-7, 8, (rows, columns))
        levels[:, ::32] = -8
        return (levels * random.choice([-1, 1], (rows, 1)) / 32).astype(np.float32)

    def gain():
        return (random.integers(4, 12, WIDTH) / 8).astype(np.float32)

    made = {"embed_tokens": matrix(VOCABULARY, WIDTH), "norm": gain()}
    for layer in (f"layers.{number}" for number in range(LAYERS)):
        made |= {f"{layer}.self_attn.{part}_proj": matrix(WIDTH, WIDTH) for part in "qkvo"}
        made |= {f"{layer}.mlp.{part}_proj": matrix(2 * WIDTH, WIDTH) for part in ("gate", "up")}
        made |= {f"{layer}.mlp.down_proj": matrix(WIDTH, 2 * WIDTH)}
        made |= {f"{layer}.{name}_layernorm": gain() for name in ("input", "post_attention")}
    return made


@pytest.fixture(scope="module")
def checkpoint(weights):
    return safetensors(weights)


def safetensors(weights):
    index, data = {}, b""
    for name, tensor in weights.items():
        raw = (tensor.view(np.uint32) >> 16).astype(np.uint16).tobytes()
        offsets = [len(data), len(data) + len(raw)]
        index[f"model.{name}.weight"] = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": offsets}
        data += raw
    header = json.dumps(index).encode()
    return len(header).to_bytes(8, "little") + header + data


@pytest.fixture
def folder(checkpoint, tmp_path):
    (tmp_path / "source").write_bytes(checkpoint)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    convert([tmp_path / "source"], tmp_path)
    return tmp_path


def reference(weights, tokens, unrotated=()):
    """Llama, written out in numpy."""
    size = WIDTH // HEADS
    angles = np.outer(np.arange(len(tokens)), 10000.0 ** (-np.arange(0, size, 2) / size))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[name]

    def rotate(x):
        a, b = np.split(x, 2, axis=-1)
        return np.concatenate([a * np.cos(angles) - b * np.sin(angles), b * np.cos(angles) + a * np.sin(angles)], -1)

    state = weights["embed_tokens"][tokens]
    for layer in (f"layers.{number}" for number in range(LAYERS)):
        x = norm(state, f"{layer}.input_layernorm")
        q, k, v = (
            (x @ weights[f"{layer}.self_attn.{p}_proj"].T).reshape(len(x), -1, size).swapaxes(0, 1) for p in "qkv"
        )
        k, v = (part.repeat(HEADS // len(part), axis=0) for part in (k, v))
        q, k = (q, k) if layer in unrotated else (rotate(q), rotate(k))
        attention = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.sqrt(size)))
        mixed = (attention / attention.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(-1, WIDTH)
        state = state + mixed @ weights[f"{layer}.self_attn.o_proj"].T
        x = norm(state, f"{layer}.post_attention_layernorm")
        gate, up = (x @ weights[f"{layer}.mlp.{part}_proj"].T for part in ("gate", "up"))
        state = state + (gate / (1 + np.exp(-gate)) * up) @ weights[f"{layer}.mlp.down_proj"].T
    return norm(state[-1], "norm") @ weights["embed_tokens"].T


def agree(left, right):
    # Activations are rounded to 8 bits on the way.
    return np.corrcoef(left, right)[0, 1] > 0.995


def test_the_converted_graph_computes_what_llama_does(folder, weights):
    model = Decoder(folder)
    assert agree(model.logits(TOKENS), reference(weights, TOKENS))
    assert not agree(model.logits(TOKENS[1:]), reference(weights, TOKENS[:-1]))


def test_shards_shared_keys_and_a_layer_without_positions_are_installed_and_computed(hub, weights):
    grouped = {name: t[: WIDTH // HEADS] if name.endswith(("k_proj", "v_proj")) else t for name, t in weights.items()}
    for start, shard in enumerate(SMOLLM3.shards):
        hub.files[shard] = safetensors(dict(list(grouped.items())[start::2]))
    hub.files["config.json"] = json.dumps(CONFIG | {"num_key_value_heads": 1, "no_rope_layers": [1, 0]}).encode()
    errors = start_preparing(weights="SMOLLM3").communicate()[1]
    assert (install.ready(SMOLLM3), install.ready(SMOLLM2)) == (True, False), errors
    logits = Decoder(install.model_folder(SMOLLM3)).logits(TOKENS)
    assert agree(logits, reference(grouped, TOKENS, unrotated=["layers.1"]))
    assert not agree(logits, reference(grouped, TOKENS))


def test_going_back_and_branching_gives_what_a_fresh_start_does(folder, weights):
    model = Decoder(folder)
    model.logits(TOKENS)
    for tokens in ([*TOKENS[:50], 7, 8, 9], TOKENS[:20], TOKENS[:21], [3]):
        assert agree(model.logits(tokens), reference(weights, tokens))


@pytest.mark.parametrize(("bits", "error"), [(4, 0.1), (8, 0.01)])
def test_quantising_keeps_weights_close_and_survives_a_block_of_zeros(bits, error):
    original = np.random.default_rng(2).normal(size=(8, 64)).astype(np.float32)
    original[0, :32] = 0
    packed, scales = quantise(original, bits)
    levels = np.stack([packed & 15, packed >> 4], -1).reshape(8, 2, 32) if bits == 4 else packed
    restored = ((levels.astype(np.float32) - (1 << bits - 1)) * scales[..., None]).reshape(8, 64)
    assert np.linalg.norm(restored - original) < error * np.linalg.norm(original)
    assert widen(np.array([0x3FC0], np.uint16)) == 1.5


def test_a_fixed_opening_is_computed_once_across_processes(folder, weights):
    first = Decoder(folder)
    first.recall(TOKENS[:60])
    first.recall(TOKENS[:110], 60)
    batches = []
    second = Decoder(folder, check=lambda: batches.append(1))
    second.recall(TOKENS[:60])
    second.recall(TOKENS[:110], 60)
    assert not batches
    assert agree(second.logits(TOKENS), reference(weights, TOKENS))


def test_a_damaged_saved_opening_is_computed_again(folder, weights):
    Decoder(folder).recall(TOKENS[:100])
    [saved] = (folder / "prompts").iterdir()
    saved.write_bytes(saved.read_bytes()[:500])
    model = Decoder(folder)
    model.recall(TOKENS[:100])
    assert agree(model.logits(TOKENS), reference(weights, TOKENS))


def test_saved_openings_stay_within_their_room(folder, monkeypatch):
    monkeypatch.setattr(decoder, "SAVED_BYTES", 60_000)
    model = Decoder(folder)
    for start in range(6):
        model.recall(TOKENS[start : start + 50])
    assert 0 < sum(path.stat().st_size for path in (folder / "prompts").iterdir()) <= 60_000


def test_work_that_is_stopped_between_batches_leaves_the_decoder_usable(folder, weights):
    stops = [None, TimeoutError()]

    def check():
        if stops and (stop := stops.pop(0)):
            raise stop

    model = Decoder(folder, check)
    with pytest.raises(TimeoutError):
        model.logits(TOKENS)
    assert agree(model.logits(TOKENS), reference(weights, TOKENS))


def test_a_damaged_model_says_what_to_delete(folder):
    (folder / "model.onnx").write_bytes(b"not a graph")
    with pytest.raises(ModelError, match="delete its folder"):
        Decoder(folder)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        body = self.server.files.get(name, b"{}")
        self.send_response(403 if body is None else 200)
        etag = hashlib.sha256(body or b"").hexdigest()
        headers = {"Content-Length": len(body or b""), "ETag": etag, "X-Repo-Commit": self.path.split("/")[4]}
        for key, value in headers.items():
            self.send_header(key, value)
        self.end_headers()
        return body

    def do_GET(self):
        self.server.fetched.append(self.path.rpartition("/")[2])
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(checkpoint, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {"config.json": json.dumps(CONFIG).encode(), "model.safetensors": checkpoint}
        server.fetched = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("SWARM_CACHE", str(tmp_path / "cache"))
        for name in ("HF_HUB_OFFLINE", "HF_TOKEN", "HF_HUB_CACHE"):
            monkeypatch.delenv(name, raising=False)
        yield server
        server.shutdown()


def start_preparing(setup="", weights="SMOLLM2", kept_gb=0.01):
    """In a process of its own, since the hub's client reads its address at import."""
    script = (
        f"from dataclasses import replace\nfrom swarm.models.embedded.inference import install, weights\n{setup}\n"
        f"install.prepare(replace(weights.{weights}, download_gb=0.01, kept_gb={kept_gb}))"
    )
    return subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_two_processes_share_one_download_and_later_ones_need_none(hub):
    assert not install.ready(SMOLLM2)
    outputs = [process.communicate() for process in [start_preparing(), start_preparing()]]
    assert [out for out, _ in outputs] == ["", ""]
    assert "".join(err for _, err in outputs).count("0.01 GB, once") == 1
    assert hub.fetched.count("model.safetensors") == 1
    assert Decoder(install.model_folder(SMOLLM2)).logits(TOKENS).shape == (VOCABULARY,)
    assert not list(install.cache_folder().rglob("*.safetensors"))
    assert start_preparing().communicate() == ("", "")


def test_a_kill_during_conversion_leaves_no_half_model_and_keeps_the_download(hub):
    kill = "import os, swarm.models.embedded.inference.convert as c; c.save_model = lambda *_: os._exit(9)"
    start_preparing(kill).communicate()
    assert not install.ready(SMOLLM2)
    start_preparing().communicate()
    assert install.ready(SMOLLM2)
    assert hub.fetched.count("model.safetensors") == 1


@pytest.mark.parametrize(("served", "cause"), [(None, "403"), (b"<html>Sign in</html>", "was damaged")])
def test_a_failed_download_names_its_cause_and_can_be_tried_again(hub, checkpoint, served, cause):
    hub.files["model.safetensors"] = served
    last_line = start_preparing().communicate()[1].splitlines()[-1]
    assert "ModelError" in last_line
    assert cause in last_line
    hub.files["model.safetensors"] = checkpoint
    start_preparing().communicate()
    assert install.ready(SMOLLM2)


def test_a_disk_that_is_too_small_is_refused_before_any_download(hub):
    assert "set SWARM_CACHE" in start_preparing(kept_gb=1e9).communicate()[1]
    assert not hub.fetched


def test_importing_the_package_loads_no_heavy_library():
    script = "import sys, swarm.models.embedded; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"numpy", "onnx", "onnxruntime", "langchain_core", "huggingface_hub"} & set(loaded.stdout.split())
