"""Putting a chat-completions reply together from its chunks, whatever the provider's habits."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from swarm.models.base import MAX_REPLY_CHARACTERS, Reply, Tokens, parse_call
from swarm.models.faults import Fault, classify
from swarm.record import to_json
from swarm.secrets import redact_error

_REASONING = ("reasoning_content", "reasoning")
_THINK, _THOUGHT = "<think>", "</think>"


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


def _rejoined(text: str) -> str:
    """A server that cuts text by UTF-16 units may send the halves of an emoji in two chunks."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Assembly:
    """Takes the chunks of a stream, or a whole response as one chunk."""

    def __init__(self) -> None:
        self.tokens: Tokens | None = None
        self._pieces: list[str] = []
        self._held: str | None = ""
        self._calls: list[_Fragmented] = []
        self._extra: dict[str, Any] = {}
        self._finish: str | None = None
        self._size = 0

    def add(self, data: str) -> str | None:
        """Take a chunk, and return the text that it adds to the answer: None if it only keeps the connection open."""
        before = self._size
        try:
            text = self._add(json.loads(data))
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            start = redact_error(data)[:120]
            raise Fault("transient", f"the reply was not in the chat-completions format: {start!r}") from None
        if self._size > MAX_REPLY_CHARACTERS:
            raise Fault("permanent", f"the reply ran past {MAX_REPLY_CHARACTERS:,} characters")
        return text if self._size > before else None

    def reply(self) -> Reply:
        if self._finish is None:
            raise Fault("transient", "the reply was cut off before its end")
        if self._finish in ("error", "abort", "insufficient_system_resource", "network_error"):
            raise Fault("transient", f'the reply ended with "{self._finish}"')
        unsaid = self._held if self._held and not self._held.lstrip().startswith(_THINK) else ""
        reply = Reply(_rejoined("".join(self._pieces) + unsaid), extra=self._extra, tokens=self.tokens)
        reply.calls = [parse_call(call.name, _rejoined(call.arguments), call.extra) for call in self._calls]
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
        usage = chunk.get("usage") or {}
        read, wrote = usage.get("prompt_tokens"), usage.get("completion_tokens")
        # A server that does not count sends zeros. One that does sends a running total, never an increment.
        if isinstance(read, int) and isinstance(wrote, int) and 0 < read < 2**32 and 0 <= wrote < 2**32:
            self.tokens = Tokens(read, wrote)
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
        self._pieces.append(self._without_thoughts("" + content))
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

    def _without_thoughts(self, text: str) -> str:
        """Hold back the start of a reply until it is clear whether it opens with inline reasoning."""
        if self._held is None:
            return text
        self._held += text
        start = self._held.lstrip()
        if _THINK.startswith(start) or (start.startswith(_THINK) and _THOUGHT not in start):
            return ""
        text = start.partition(_THOUGHT)[2].lstrip() if start.startswith(_THINK) else self._held
        self._held = None if text else _THINK + _THOUGHT  # the blank lines after it are not the answer's either
        return text
