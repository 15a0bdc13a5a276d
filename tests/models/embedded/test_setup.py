"""What can stand between a machine and the embedded model: a missing library, a stale token, a refused transfer."""

import json
import os
import time

import pytest

from swarm.models.embedded.inference import install
from swarm.models.embedded.inference.weights import SMOLLM2
from tests.models.embedded.test_runtime import Hub, checkpoint, hub, start_preparing, weights  # noqa: F401

pytestmark = pytest.mark.usefixtures("hub")


@pytest.fixture
def server(request):
    return request.getfixturevalue("hub")


class Answering(Hub):
    def answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        return body


class RefusingTokens(Answering):
    def do_HEAD(self):
        return self.answer(401) if self.headers["Authorization"] else super().do_HEAD()


class Private(Answering):
    def do_HEAD(self):
        return self.answer(401)


class RefusingXet(Answering):
    """Offers the checkpoint through Xet, whose storage then answers 403."""

    def do_POST(self):
        self.answer(403)

    def do_HEAD(self):
        url = os.environ["HF_ENDPOINT"]
        if "xet-read-token" in self.path:
            expiry = int(time.time()) + 3600
            headers = {"X-Xet-Cas-Url": f"{url}/cas", "X-Xet-Access-Token": "t", "X-Xet-Token-Expiration": expiry}
            body = json.dumps({"casUrl": f"{url}/cas", "accessToken": "t", "exp": expiry}).encode()
            return self.answer(200, headers, body)
        if self.path.startswith("/cas"):
            self.server.fetched.append("refused")
            return self.answer(403)
        return super().do_HEAD()

    def end_headers(self):
        if self.path.endswith(".safetensors"):
            self.send_header("X-Xet-Hash", "ab" * 32)
            self.send_header("X-Xet-Refresh-Route", f"{os.environ['HF_ENDPOINT']}/api/models/a/b/xet-read-token/main")
        super().end_headers()


def test_a_stale_token_does_not_stop_a_public_download(server):
    server.RequestHandlerClass = RefusingTokens
    os.environ["HF_TOKEN"] = "hf_stale"
    errors = start_preparing().communicate()[1]
    assert install.ready(SMOLLM2), errors


def test_a_repository_that_wants_a_token_names_the_variable(server):
    server.RequestHandlerClass = Private
    os.environ["HF_TOKEN"] = "hf_stale"
    assert "HF_TOKEN to a valid token" in start_preparing().communicate()[1].splitlines()[-1]


def test_a_refused_xet_transfer_falls_back_to_a_plain_download(server):
    server.RequestHandlerClass = RefusingXet
    os.environ.pop("HF_HUB_DISABLE_XET", None)
    errors = start_preparing().communicate()[1]
    assert install.ready(SMOLLM2), errors
    assert "refused" in server.fetched


def break_library(folder, name, error):
    (folder / "broken").mkdir()
    (folder / "broken" / f"{name}.py").write_text(f"raise {error}")
    os.environ["PYTHONPATH"] = str(folder / "broken")


@pytest.mark.parametrize(
    ("name", "error", "reason"),
    [
        ("onnxruntime", "ModuleNotFoundError(name='onnxruntime')", "onnxruntime is not installed"),
        ("onnx", "ImportError('DLL load failed')", "onnx is installed but does not load: DLL load failed"),
        ("llguidance", "OSError('GLIBC_2.31 not found')", "GLIBC_2.31"),
    ],
)
@pytest.mark.slow
def test_the_embedded_model_says_why_it_cannot_run_before_any_download(server, swarm, tmp_path, name, error, reason):
    break_library(tmp_path, name, error)
    said = swarm("ask", "Hello", "--model", "local", code=1).stderr
    assert (reason in said, "OPENAI_API_KEY" in said, server.fetched) == (True, True, [])


def test_a_hosted_model_answers_and_fast_routing_says_why_it_is_skipped(server, provider, swarm, tmp_path):
    break_library(tmp_path, "onnxruntime", "ModuleNotFoundError(name='onnxruntime')")
    said = swarm("ask", "What is 2 + 2?", "--team", "assistant", "--fast-routing").stderr
    assert "Fast routing was skipped. onnxruntime is not installed" in said
    assert (bool(provider.requests), server.fetched) == (True, [])
