"""The form of a request: the one that is safe everywhere, and what an endpoint turns out to want instead."""

import re
from dataclasses import dataclass, field
from typing import Any

from swarm.models.base import Request, Wire
from swarm.models.faults import Fault
from swarm.team.settings import ModelSettings

# A request means the same without these, and some servers or models refuse each.
_OPTIONAL = ("stream_options", "temperature", "tool_choice", "response_format")
_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


@dataclass
class Dialect:
    name: str
    settings: ModelSettings
    dropped: set[str] = field(default_factory=set)
    filled: set[str] = field(default_factory=set)

    def body(self, request: Request) -> dict[str, Any]:
        settings: dict[str, Any] = dict(self.settings)
        body: dict[str, Any] = {"model": self.name, "temperature": settings.get("temperature", 0)}
        body |= {key: settings[key] for key in ("max_tokens", "max_completion_tokens") if key in settings}
        if settings.get("stream", True):
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if request.tools:
            body["tools"] = request.tools
            if request.must_call:
                body["tool_choice"] = "required"
        if request.response_format:
            body["response_format"] = request.response_format
        body = {key: value for key, value in body.items() if key not in self.dropped}
        return body | self.settings.get("extra_body", {}) | {"messages": self._messages(request.messages)}

    def adapt(self, fault: Fault, body: dict[str, Any]) -> str | None:
        """Learn from a refusal that names part of the request, and return that part's name."""
        if fault.sort not in ("permanent", "transient") or fault.status not in (400, 404, 422, 500, 501):
            return None
        said = re.sub(r"include_usage", "stream_options", fault.said.lower())
        said = re.sub(r"json_schema|structured output", "response_format", said).replace("tool choice", "tool_choice")
        chosen = {*self.settings, *self.settings.get("extra_body", ())}
        for key in _OPTIONAL:
            if key in said and key in body and key not in chosen:
                self.dropped.add(key)
                return key
        calling = [message for message in body["messages"] if message.get("tool_calls")]
        unsigned = any("extra_content" not in message["tool_calls"][0] for message in calling)
        if re.search("thought[_ ]?signature", said) and unsigned:
            self.filled.add("extra_content")
            return "thought_signature"
        unreasoned = any("reasoning_content" not in message for message in calling)
        if "reasoning_content" in said and "reasoning_content" not in self.dropped and unreasoned:
            self.filled.add("reasoning_content")
            return "reasoning_content"
        for key in ("reasoning_content", "reasoning_details", "reasoning"):
            if key in said and any(key in message for message in body["messages"]):
                self.dropped.add(key)
                return key
        return None

    def _messages(self, messages: list[Wire]) -> list[Wire]:
        # A provider that has sent reasoning or signatures demands them on the calls of other providers too.
        for message in messages:
            if "reasoning_content" in message:
                self.filled.add("reasoning_content")
            if "tool_calls" in message and "extra_content" in message["tool_calls"][0]:
                self.filled.add("extra_content")
        style = self.settings.get("content_with_calls", "text")
        if style == "text" and not self.filled and not self.dropped:
            return messages
        return [self._assistant(message, style) if message["role"] == "assistant" else message for message in messages]

    def _assistant(self, message: Wire, style: str) -> Wire:
        message = dict(message)
        if calls := message.get("tool_calls"):
            if style != "text":
                message["content"] = None if style == "none" else message["content"] or ""
            if "reasoning_content" in self.filled:
                message.setdefault("reasoning_content", "(none)")  # Kimi reads "" as missing
            if "extra_content" in self.filled:
                message["tool_calls"] = [{"extra_content": _SIGNATURE} | calls[0], *calls[1:]]
        return {key: value for key, value in message.items() if key not in self.dropped}
