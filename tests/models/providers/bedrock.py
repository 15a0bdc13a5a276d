"""Bedrock's Converse API, after botocore's service model and its event-stream parser."""

import base64
import json
import re
import struct
import zlib

from tests.models.providers.claude import BOUND, signature
from tests.models.providers.service import CACHED, INPUT, OUTPUT, WRITTEN, Response, Service, halves, require

STREAM = "application/vnd.amazon.eventstream"
REDACTED = base64.b64encode(b"\x00\xff sealed").decode()
_NO_CACHE = "You invoked an unsupported model or your request did not allow prompt caching."
_ERRORS = {400: "ValidationException", 403: "AccessDeniedException", 429: "ThrottlingException"}


def frame(name, payload, kind="event"):
    """Two lengths and their checksum, the headers, the payload, and a checksum of it all."""
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    data = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + data
    return message + struct.pack(">I", zlib.crc32(message))


def _of(kind, messages):
    return [block[kind] for message in messages for block in message["content"] if kind in block]


class Bedrock(Service):
    model = "bedrock_converse:us.anthropic.claude-sonnet-5-5"
    redacts = False

    @property
    def environment(self):
        keys = {"AWS_ACCESS_KEY_ID": "AKIASTANDINSTANDIN00", "AWS_SECRET_ACCESS_KEY": self.key}
        return keys | {"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": self.url}

    def error(self, status, text):
        status = 403 if status == 401 else status
        name = _ERRORS.get(status, "ServiceUnavailableException")
        return Response({"message": text}, status=status, headers=(("x-amzn-errortype", name),))

    def answer(self, path, headers, body):
        require(re.fullmatch(r"/model/[^/]+/converse(-stream)?", path), "Unknown operation", 404)
        signed_in = "AKIASTANDINSTANDIN00/" in headers["authorization"]
        require(signed_in, "The security token included in the request is invalid.", 403)
        self._check(path, body)
        messages, tools = body["messages"], body.get("toolConfig", {}).get("tools", [])
        move = self.move(
            [tool["toolSpec"]["name"] for tool in tools if "toolSpec" in tool],
            _of("text", [message for message in messages if message["role"] == "user"])[-1],
            [result["content"][0]["text"] for result in _of("toolResult", messages)],
        )
        thought = {"text": "Hmm.", "signature": signature(body.get("system"), tools, messages)}
        reasoning = {"redactedContent": REDACTED} if self.redacts else {"reasoningText": thought}
        said = {"text": move.text}
        if move.tool:
            said = {
                "toolUse": {"toolUseId": f"tooluse_{len(self.requests)}", "name": move.tool, "input": move.arguments}
            }
        cached, written = (CACHED, WRITTEN) if "cachePoint" in json.dumps(body) else (0, 0)
        usage = {"inputTokens": INPUT - cached - written, "outputTokens": OUTPUT, "totalTokens": INPUT + OUTPUT}
        usage |= {"cacheReadInputTokens": cached, "cacheWriteInputTokens": written}
        stop, metadata = {"stopReason": "tool_use" if move.tool else "end_turn"}, {"usage": usage}
        metadata["metrics"] = {"latencyMs": 1}
        if path.endswith("-stream"):
            return self._stream(reasoning, said, stop, metadata)
        message = {"role": "assistant", "content": [{"reasoningContent": reasoning}, said]}
        return Response({"output": {"message": message}} | stop | metadata)

    def _check(self, path, body):
        messages, tools, waiting = body["messages"], body.get("toolConfig", {}).get("tools", []), []
        marks, settings = json.dumps(body).count('"cachePoint"'), body.get("inferenceConfig", {})
        require(not marks or re.search("claude-(?!3-haiku)|nova", path), _NO_CACHE, 403)
        require(marks <= 4, "A maximum of 4 blocks with cache_control may be provided.")
        require("-5-" not in path or "temperature" not in settings, "`temperature` is deprecated for this model.")
        budget = body.get("additionalModelRequestFields", {}).get("thinking", {}).get("budget_tokens", 0)
        require(settings.get("maxTokens", 4096) > budget, "`max_tokens` must be greater than `thinking.budget_tokens`.")
        used = _of("toolUse", messages) or _of("toolResult", messages)
        require(tools or not used, "The toolConfig field must be defined when using toolUse and toolResult blocks.")
        roles = [message["role"] for message in messages]
        require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "A conversation must alternate roles.")
        require(all(text.strip() for text in _of("text", messages)), "The text field in the ContentBlock is blank.")
        for at, message in enumerate(messages):
            results = [result["toolUseId"] for result in _of("toolResult", [message])]
            require(results == waiting, f"Expected toolResult blocks at messages.{at}.content")
            waiting = [use["toolUseId"] for use in _of("toolUse", [message])]
            require(all(re.fullmatch(r"[\w-]{1,64}", one) for one in waiting), "toolUseId failed to satisfy constraint")
            for block in _of("reasoningContent", [message]):
                if "redactedContent" in block:
                    require(block["redactedContent"] == REDACTED, "Invalid `data` in `redacted_thinking` block")
                elif "claude" in path:
                    bound = block["reasoningText"]["signature"] == signature(body.get("system"), tools, messages[:at])
                    require(bound, f"The model returned the following errors: messages.{at}.content.0: {BOUND}")

    def _stream(self, reasoning, said, stop, metadata):
        def delta(index, change):
            return frame("contentBlockDelta", {"contentBlockIndex": index, "delta": change})

        frames = [frame("messageStart", {"role": "assistant"})]
        parts = reasoning.get("reasoningText", reasoning)
        frames += [delta(0, {"reasoningContent": {name: value}}) for name, value in parts.items()]
        frames.append(frame("contentBlockStop", {"contentBlockIndex": 0}))
        if use := said.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            frames.append(frame("contentBlockStart", {"contentBlockIndex": 1, "start": start}))
            frames += [delta(1, {"toolUse": {"input": half}}) for half in halves(json.dumps(use["input"]))]
        else:
            frames += [delta(1, {"text": half}) for half in halves(said["text"])]
        frames.append(frame("contentBlockStop", {"contentBlockIndex": 1}))
        frames += self.ending([frame("messageStop", stop), frame("metadata", metadata)])
        return Response(b"".join(frames), STREAM)


class PlainBedrock(Bedrock):
    model = "bedrock:us.anthropic.claude-sonnet-5-5"
