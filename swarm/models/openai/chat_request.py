"""A chat-completions request."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from swarm.models.base import Request, Wire
from swarm.models.complaint import Complaint
from swarm.models.openai.chat_reply import ChatAssembly
from swarm.models.openai.wire import ITEMS, Dialect

_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# A server that takes only plain text complains of the list that holds a cache mark, and not of the mark.
_REFUSES_MARKS = r"cache_control|(prompt )?caching|content\b.{0,60}\b(string|str|array|list)|expected (a )?string"


@dataclass
class ChatDialect(Dialect):
    """`filled` names the fields that the endpoint demands on every call, and that get a placeholder where missing."""

    filled: set[str] = field(default_factory=set)
    renames_limit: bool = False
    optional: ClassVar[dict[str, str]] = {
        "stream_options": "stream_options|include_usage",
        "tool_choice": "tool[_ ]choice",
        "response_format": "response_format|json_schema|structured outputs?",
    }

    def body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.name}
        if self.settings.get("stream", True) and "stream" not in self.dropped:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if request.tools:
            body["tools"] = request.tools
            if request.must_call:
                body["tool_choice"] = "required"
        if request.response_format:
            body["response_format"] = request.response_format
        body = {key: value for key, value in body.items() if key not in self.dropped} | self._chosen()
        if self.renames_limit:
            body.setdefault("max_completion_tokens", body.pop("max_tokens"))
        messages = self._messages(request.messages)
        # Claude caches only up to a mark. A summary is asked for once, so caching it would only cost more.
        if "claude" in self.name.lower() and request.agent and "cache_control" not in {*self.dropped, *body}:
            messages = [_marked(messages[0]), *messages[1:-1], _marked(messages[-1])]
        return body | {"messages": messages}

    def assembly(self) -> ChatAssembly:
        return ChatAssembly()

    def _adapt(self, complaint: Complaint, body: dict[str, Any]) -> str | None:
        if "max_tokens" in body and complaint.names(r"use\W+max_completion_tokens"):
            self.renames_limit = True
            return "max_tokens"
        if isinstance(body["messages"][0]["content"], list) and complaint.names(_REFUSES_MARKS):
            self.dropped.add("cache_control")
            return "cache_control"
        calling = [message for message in body["messages"] if message.get("tool_calls")]
        unsigned = any("extra_content" not in message["tool_calls"][0] for message in calling)
        if complaint.names("thought[_ ]?signatures?") and unsigned:
            self.filled.add("extra_content")
            return "thought_signature"
        unreasoned = any("reasoning_content" not in message for message in calling)
        if complaint.names("reasoning_content") and "reasoning_content" not in self.dropped and unreasoned:
            self.filled.add("reasoning_content")
            return "reasoning_content"
        for key in ("reasoning_content", "reasoning_details", "reasoning"):
            if complaint.names(key) and any(key in message for message in body["messages"]):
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
        return {key: value for key, value in message.items() if key not in self.dropped and key != ITEMS}


def _marked(message: Wire) -> Wire:
    part = {"type": "text", "text": message["content"], "cache_control": {"type": "ephemeral"}}
    return message | {"content": [part]}
