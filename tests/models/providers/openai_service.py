"""OpenAI and Azure OpenAI on loopback. What they send is checked against the response types of OpenAI's SDK."""

import json
import re
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from openai.types.chat import ChatCompletionChunk
from openai.types.responses import Response

from tests.models.providers.conversation import next_move
from tests.models.providers.openai_rules import Refusal, check_chat, check_responses, seal

KEY = "key-of-the-openai-stand-in"
USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 0},
    "output_tokens": 10,
    "output_tokens_details": {"reasoning_tokens": 4},
    "total_tokens": 110,
}


class Received(NamedTuple):
    path: str
    query: dict
    headers: dict
    body: dict


def message(text, phase="final_answer"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return _item("msg", "message", role="assistant", status="completed", phase=phase, content=content)


def function_call(name, arguments):
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return _item("fc", "function_call", call_id=f"call_{uuid4().hex[:24]}", name=name, arguments=written)


def _item(prefix, kind, **fields):
    return {"id": f"{prefix}_{uuid4().hex}", "type": kind, **fields}


class OpenAI(ThreadingHTTPServer):
    """Answers from `script`, or else as the shared conversation goes. Each of `edits` rewrites one reply's events.

    A scripted reply is a list of Responses items, or a Refusal. `deployments` maps Azure's names to models.
    """

    def __init__(self, deployments=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.deployments, self.key, self.has_responses = deployments, KEY, True
        self.requests, self.refusals = [], []
        self.script, self.edits = deque(), deque()
        self._led_to = {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def wires(self):
        return ["responses" if request.path.endswith("/responses") else "chat" for request in self.requests]

    def answer(self, request):
        """A whole body, or a list of events."""
        self.requests.append(request)
        model = self._openai_model(request) if self.deployments is None else self._azure_model(request)
        reasons, body = not model.startswith("gpt-4"), request.body
        if self.wires[-1] == "chat":
            check_chat(body, reasons, responses_only=model.startswith(("gpt-5.6", "gpt-6")))
            tools = [tool["function"] for tool in body.get("tools", ())]
            return _chunks(body, self._next(tools, body["messages"]))
        check_responses(body, reasons, self.key, self._led_to)
        items = []
        for item in self._next(body.get("tools", ()), body["input"]):
            if reasons:
                thought = _item("rs", "reasoning", summary=[])
                items.append(thought | {"encrypted_content": seal(thought["id"], self.key)})
                self._led_to[thought["id"]] = item["id"]
            items.append(item)
        whole = _item("resp", "response", object="response", created_at=1, model=model, status="completed", error=None)
        whole |= {"output": items, "usage": USAGE, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        del whole["type"]
        Response.model_validate(whole)
        reply = list(_events(whole)) if body.get("stream") else whole
        return self.edits.popleft()(reply) if self.edits else reply

    def _openai_model(self, request):
        if request.path not in ("/v1/chat/completions", *["/v1/responses"] * self.has_responses):
            raise Refusal(f"Invalid URL (POST {request.path})", status=404)
        if request.headers.get("authorization") != f"Bearer {self.key}":
            raise Refusal("Incorrect API key provided.", code="invalid_api_key", status=401)
        return request.body["model"]

    def _azure_model(self, request):
        version = request.query.get("api-version", "")
        v1 = request.path in ("/openai/v1/chat/completions", "/openai/v1/responses")
        named = re.fullmatch(r"/openai/deployments/([^/]+)/chat/completions", request.path)
        if not (v1 or (version and (named or request.path == "/openai/responses"))):
            raise Refusal("Resource not found", code="404", status=404)
        if v1 and version not in ("", "v1", "preview"):
            raise Refusal("API version not supported", code="BadRequest")
        if request.path == "/openai/responses" and version < "2025-03-01":
            raise Refusal("Azure OpenAI Responses API is enabled only for api-version 2025-03-01-preview and later")
        bearer = v1 and request.headers.get("authorization") == f"Bearer {self.key}"
        if not bearer and request.headers.get("api-key") != self.key:
            raise Refusal("Access denied due to invalid subscription key or wrong API endpoint.", None, "401", 401)
        if not (model := self.deployments.get(named[1] if named else request.body["model"])):
            raise Refusal("The API deployment for this resource does not exist.", None, "DeploymentNotFound", 404)
        return model

    def _next(self, tools, history):
        if self.script:
            if isinstance(reply := self.script.popleft(), Refusal):
                raise reply
            return reply
        said = " ".join(item["content"] for item in history if item.get("role") == "user")
        results = [item.get("output") or item["content"] for item in history if {"output", "tool_call_id"} & set(item)]
        move = next_move([tool["name"] for tool in tools], said, results)
        return [function_call(move.tool, move.arguments) if move.tool else message(move.text)]


def _events(whole):
    yield {"type": "response.created", "response": whole | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {key: item[key][:0] for key in ("content", "arguments", "encrypted_content") if key in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        for part in item.get("content", ()):
            kind = "refusal" if "refusal" in part else "output_text"
            for word in re.findall(r"\S+\s*", part.get("text") or part["refusal"]):
                yield {"type": f"response.{kind}.delta", "content_index": 0, "delta": word, **at}
        for letter in item.get("arguments", ""):
            yield {"type": "response.function_call_arguments.delta", "delta": letter, **at}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": whole}


def _chunks(body, items):
    [item] = items
    if item["type"] == "message":
        deltas, finish = [{"content": item["content"][0]["text"]}], "stop"
    else:
        head = {"index": 0, "id": item["call_id"], "type": "function", "function": {"name": item["name"]}}
        tail = {"index": 0, "function": {"arguments": item["arguments"]}}
        deltas, finish = [{"tool_calls": [head]}, {"tool_calls": [tail]}], "tool_calls"
    chunks = [{"choices": []}]  # Azure opens with the results of its prompt filter, and no choice
    chunks += [{"choices": [{"index": 0, "delta": delta}]} for delta in [{"role": "assistant"}, *deltas]]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        chunks.append({"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": 60}}})
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
    return [ChatCompletionChunk.model_validate(head | chunk).to_dict() for chunk in chunks]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        url, headers = urlsplit(self.path), {name.lower(): value for name, value in self.headers.items()}
        try:
            status, reply = 200, self.server.answer(Received(url.path, dict(parse_qsl(url.query)), headers, body))
        except Refusal as refusal:
            self.server.refusals.append(refusal.body["error"]["message"])
            status, reply = refusal.status, refusal.body
        kind, text = "application/json", json.dumps(reply)
        if isinstance(reply, list) and url.path.endswith("/responses"):
            kind, text = "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in reply)
        elif isinstance(reply, list):
            kind, text = "text/event-stream", "".join(f"data: {e}\n\n" for e in [*map(json.dumps, reply), "[DONE]"])
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
