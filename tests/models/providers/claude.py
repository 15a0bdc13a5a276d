"""Anthropic's Messages API, after its reference and the `anthropic` package's types."""

import hashlib
import json
import re

from tests.models.providers.service import CACHED, INPUT, OUTPUT, WRITTEN, Response, Service, events, halves, require

BOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation. Remove the block."
_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def signature(system, tools, messages):
    """Claude signs its thinking with all that came before it, other than cache marks."""
    return hashlib.sha256(json.dumps(_unmarked([system, tools, messages]), sort_keys=True).encode()).hexdigest()


def _unmarked(value):
    if isinstance(value, list):
        return [_unmarked(item) for item in value if not (isinstance(item, dict) and "cachePoint" in item)]
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items() if key != "cache_control"}
    return value


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _of(kind, blocks):
    return [block for block in blocks if block["type"] == kind]


class Anthropic(Service):
    model = "anthropic:claude-sonnet-5-5"

    @property
    def environment(self):
        return {"ANTHROPIC_API_KEY": self.key, "ANTHROPIC_BASE_URL": self.url}

    def error(self, status, text):
        error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": text}
        return Response({"type": "error", "error": error}, status=status)

    def answer(self, path, headers, body):
        require(path.partition("?")[0] == "/v1/messages", "Not found", 404)
        signed_in = headers["x-api-key"] == self.key or headers["authorization"] == f"Bearer {self.key}"
        require(signed_in, "invalid x-api-key", 401)
        self._check(body)
        blocks = [block for message in body["messages"] for block in _blocks(message["content"])]
        asked = [_blocks(message["content"]) for message in body["messages"] if message["role"] == "user"]
        move = self.move(
            [tool["name"] for tool in body.get("tools", ())],
            [block["text"] for content in asked for block in _of("text", content)][-1],
            [_blocks(block["content"])[0]["text"] for block in _of("tool_result", blocks)],
        )
        signed = signature(body.get("system"), body.get("tools"), body["messages"])
        said = {"type": "text", "text": move.text}
        if move.tool:
            said = {"type": "tool_use", "id": f"toolu_{len(self.requests)}", "name": move.tool, "input": move.arguments}
        cached, written = (CACHED, WRITTEN) if "cache_control" in json.dumps(body) else (0, 0)
        usage = {"input_tokens": INPUT - cached - written, "output_tokens": OUTPUT}
        usage |= {"cache_read_input_tokens": cached, "cache_creation_input_tokens": written}
        # Current models leave the text of their thinking out unless they are asked for it.
        content = [{"type": "thinking", "thinking": "", "signature": signed}, said]
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
        message |= {"content": content, "stop_reason": "tool_use" if move.tool else "end_turn"}
        return self._stream(message) if body.get("stream") else Response(message)

    def _check(self, body):
        messages, waiting, seen = body["messages"], [], []
        require(body.get("max_tokens", 0) > body.get("thinking", {}).get("budget_tokens", 0), "max_tokens is too low")
        require("-5-" not in body["model"] or "temperature" not in body, "`temperature` is deprecated for this model.")
        require(json.dumps(body).count('"cache_control"') <= 4, "A maximum of 4 blocks with cache_control is allowed.")
        require(messages[0]["role"] == messages[-1]["role"] == "user", "The conversation must end with a user message.")
        for at, message in enumerate(messages):
            blocks = _blocks(message["content"])
            require(blocks and all(block["text"].strip() for block in _of("text", blocks)), "text must be non-empty")
            results = [block["tool_use_id"] for block in _of("tool_result", blocks)]
            require(results == waiting, "`tool_use` ids were found without `tool_result` blocks immediately after")
            waiting = [block["id"] for block in _of("tool_use", blocks)]
            seen += waiting
            for block in _of("thinking", blocks):
                require("thinking" in block, f"messages.{at}.content.0.thinking.thinking: Field required")
                expected = signature(body.get("system"), body.get("tools"), messages[:at])
                require(block["signature"] == expected, f"messages.{at}.content.0: {BOUND}")
        require(len(set(seen)) == len(seen), "`tool_use` ids must be unique")
        require(all(re.fullmatch(r"[\w-]+", one) for one in seen), "tool_use.id: String should match pattern")

    def _stream(self, message):
        thinking, said = message["content"]
        if said["type"] == "text":
            start, deltas = {"text": ""}, [{"type": "text_delta", "text": half} for half in halves(said["text"])]
        else:
            pieces = halves(json.dumps(said["input"]))
            start, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in pieces]
        blocks = [
            (thinking | {"signature": ""}, [{"type": "signature_delta", "signature": thinking["signature"]}]),
            (said | start, deltas),
        ]
        items = [{"type": "message_start", "message": message | {"content": [], "stop_reason": None}}]
        for index, (block, changes) in enumerate(blocks):
            items.append({"type": "content_block_start", "index": index, "content_block": block})
            items += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in changes]
            items.append({"type": "content_block_stop", "index": index})
        last = {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
        return events(items + self.ending([last, {"type": "message_stop"}]), named=True)
