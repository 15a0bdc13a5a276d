"""Putting a chat-completions reply together from its chunks, whatever the provider's habits."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from swarm.models.base import MAX_REPLY_CHARACTERS, Reply, Tokens, parse_call
from swarm.models.faults import Fault, classify
from swarm.models.openai.wire import Assembly, read_usage, rejoined
from swarm.record import to_json

_REASONING = ("reasoning_content", "reasoning")


@dataclass
class _Fragmented:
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
        super().__init__(MAX_REPLY_CHARACTERS)
        self.tokens: Tokens | None = None
        self._pieces: list[str] = []
        self._calls: list[_Fragmented] = []
        self._extra: dict[str, Any] = {}
        self._finish: str | None = None

    def reply(self) -> Reply:
        if self._finish is None:
            raise Fault("transient", "the reply was cut off before its end")
        if self._finish in ("error", "abort", "insufficient_system_resource", "network_error"):
            raise Fault("transient", f'the reply ended with "{self._finish}"')
        reply = Reply(rejoined("".join(self._pieces)), extra=self._extra, tokens=self.tokens)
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
            call = _Fragmented(index, given)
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
