"""Chat completions: writing a request, and putting its reply together whatever the provider's habits."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, ClassVar

from swarm.models.base import ModelReply, Request, Tokens, Wire, parse_call
from swarm.models.complaint import Complaint
from swarm.models.faults import Fault, classify
from swarm.models.media import out_of_results
from swarm.models.openai.wire import ITEMS, Assembly, Dialect, read_usage, rejoined
from swarm.support.text import to_json

_REASONING = ("reasoning_content", "reasoning")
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
        "prompt_cache_key": "prompt_cache_key",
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
        if request.cache_key:
            body["prompt_cache_key"] = request.cache_key
        body = {key: value for key, value in body.items() if key not in self.dropped} | self._chosen()
        if self.renames_limit:
            body.setdefault("max_completion_tokens", body.pop("max_tokens"))
        messages = self._messages(out_of_results(request.messages) if request.load else request.messages)
        # Claude caches only up to a mark. A summary is asked for once, so caching it would only cost more.
        if "claude" in self.name.lower() and request.agent and "cache_control" not in {*self.dropped, *body}:
            messages = [_marked(messages[0]), *messages[1:-1], _marked(messages[-1])]
        return body | {"messages": messages}

    def assembly(self) -> "ChatAssembly":
        return ChatAssembly()

    def _adapt(self, complaint: Complaint, body: dict[str, Any]) -> str | None:
        if "max_tokens" in body and complaint.mentions(r"use\W+max_completion_tokens"):
            self.renames_limit = True
            return "max_tokens"
        if isinstance(body["messages"][0]["content"], list) and complaint.mentions(_REFUSES_MARKS):
            self.dropped.add("cache_control")
            return "cache_control"
        calling = [message for message in body["messages"] if message.get("tool_calls")]
        unsigned = any("extra_content" not in message["tool_calls"][0] for message in calling)
        if complaint.mentions("thought[_ ]?signatures?") and unsigned:
            self.filled.add("extra_content")
            return "thought_signature"
        unreasoned = any("reasoning_content" not in message for message in calling)
        if complaint.mentions("reasoning_content") and "reasoning_content" not in self.dropped and unreasoned:
            self.filled.add("reasoning_content")
            return "reasoning_content"
        for key in ("reasoning_content", "reasoning_details", "reasoning"):
            if complaint.mentions(key) and any(key in message for message in body["messages"]):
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
    content = message["content"]
    *parts, last = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return message | {"content": [*parts, last | {"cache_control": {"type": "ephemeral"}}]}


@dataclass
class _PartialCall:
    index: Any
    id: Any
    name: str = ""
    arguments: str = ""
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        try:
            return isinstance(json.loads(self.arguments), dict)
        except (ValueError, RecursionError):
            return False


class ChatAssembly(Assembly):
    format = "chat-completions"

    def __init__(self) -> None:
        self.tokens: Tokens | None = None
        self._pieces: list[str] = []
        self._calls: list[_PartialCall] = []
        self._extra: dict[str, Any] = {}
        self._finish: str | None = None

    def reply(self) -> ModelReply:
        if self._finish is None:
            raise Fault("transient", "the reply was cut off before its end")
        if self._finish in ("error", "abort", "insufficient_system_resource", "network_error"):
            raise Fault("transient", f'the reply ended with "{self._finish}"')
        reply = ModelReply(rejoined("".join(self._pieces)), extra=self._extra, tokens=self.tokens)
        reply.calls = [parse_call(call.name, rejoined(call.arguments), call.extra) for call in self._calls]
        renamed = {str(old.id): new.id for old, new in zip(self._calls, reply.calls, strict=True)}
        for detail in self._extra.get("reasoning_details", ()):
            if (named := str(detail.get("id") or "")) and named in renamed:  # a signature names its call
                detail["id"] = renamed[named]
        if re.search("length|max_tokens|context_window", self._finish):
            reply.finish = "length"
        elif re.search("filter|safety|sensitive", self._finish):
            reply.finish = "filter"
        return reply

    def _add(self, chunk: Any) -> str:
        if isinstance(chunk, list) or chunk.get("error") or chunk.get("object") == "error":
            raise classify(None, chunk)
        groq = chunk.get("x_groq") or {}
        if groq.get("error"):
            raise classify(None, groq)
        usage = chunk.get("usage") or groq.get("usage") or {}
        # Each count is a running total, never an increment.
        self.tokens = read_usage(usage, "prompt_tokens", "completion_tokens") or self.tokens
        if not chunk.get("choices"):
            return ""
        choice = chunk["choices"][0]
        if choice.get("error"):
            raise classify(None, choice)
        whole = "message" in choice and "delta" not in choice
        self._finish = (choice.get("finish_reason") or self._finish or ("stop" if whole else "")).lower() or None
        delta = choice.get("message" if whole else "delta") or {}
        self._size += sum(len(str(value)) for key, value in delta.items() if value and key != "role")
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment, whole)
        self._add_extras(delta)
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part.get("text") or "" for part in content if part.get("type") == "text")
        self._pieces.append("" + content)
        return self._pieces[-1]

    def _add_call(self, fragment: dict[str, Any], whole: bool) -> None:
        function = fragment.get("function") or {}
        index, given, name = fragment.get("index"), fragment.get("id"), function.get("name") or ""
        arguments = function.get("arguments")
        arguments = arguments if isinstance(arguments, str) else "" if arguments is None else to_json(arguments)
        alike = [call for call in reversed(self._calls) if index is None or call.index == index]
        call = next((call for call in alike if given and call.id == given), alike[0] if alike else None)
        # Indexes may all be 0, and ids may be missing, repeated or new on every fragment. A name is the best sign of
        # a new call, unless it only repeats that of one whose arguments are under way.
        if call and name and call.name:
            same_id = not given or given == call.id
            goes_on = not call.complete and (same_id or bool(arguments[:1] != "{" if call.arguments else arguments))
            if name != call.name or not (goes_on or (given and same_id and not arguments)):
                call = None
        if call is None or whole:
            call = _PartialCall(index, given)
            self._calls.append(call)
        call.name = call.name or name
        call.arguments += arguments
        if fragment.get("extra_content"):
            call.extra["extra_content"] = fragment["extra_content"]

    def _add_extras(self, delta: dict[str, Any]) -> None:
        for key in _REASONING:
            if delta.get(key) and isinstance(delta[key], str):
                self._extra[key] = self._extra.get(key, "") + delta[key]
        if delta.get("extra_content"):
            self._extra["extra_content"] = delta["extra_content"]
        for detail in delta.get("reasoning_details") or ():
            details = self._extra.setdefault("reasoning_details", [])
            last = details[-1] if details else {}
            key = next((key for key in ("text", "summary") if key in last), "")
            if key and all(last.get(part) == detail.get(part) for part in ("type", "index")):
                joined = (last[key] or "") + (detail.get(key) or "")
                last.update({name: value for name, value in detail.items() if value} | {key: joined})
            else:
                details.append(dict(detail))
