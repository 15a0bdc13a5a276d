"""A request to the Responses API. Nothing is stored there, so each one carries the conversation and its reasoning."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from swarm.models.base import Request, Wire
from swarm.models.complaint import Complaint
from swarm.models.openai.responses_reply import BETWEEN_MESSAGES, Item, ResponsesAssembly
from swarm.models.openai.wire import ITEMS, Dialect

_UNREADABLE = r"invalid_encrypted_content|encrypted[_ ]content|decrypt\w*|rs_\w+|reasoning item|type 'reasoning'"


@dataclass
class ResponsesDialect(Dialect):
    """`unreadable` holds the fingerprints of reasoning that the endpoint has refused to take back."""

    unreadable: set[int] = field(default_factory=set)
    optional: ClassVar[dict[str, str]] = {
        "include": r"^include|(?<=['\"`])include|reasoning\.encrypted_content|encrypted content is not supported",
        "tool_choice": "tool[_ ]choice",
        "text": r"text\.format|json_schema|structured outputs?",
    }

    def body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.name, "store": False, "include": ["reasoning.encrypted_content"]}
        if self.settings.get("stream", True):
            body["stream"] = True
        if request.tools:
            # Tools are strict by default on this wire, which would make every optional parameter required.
            body["tools"] = [{"type": "function", **tool["function"], "strict": False} for tool in request.tools]
            if request.must_call:
                body["tool_choice"] = "required"
        if wanted := request.response_format:
            body["text"] = {"format": {"type": wanted["type"], **wanted.get("json_schema", {})}}
        body = {key: value for key, value in body.items() if key not in self.dropped}
        self._add_settings(body)
        messages = request.messages
        if messages[0]["role"] == "system":
            body["instructions"], messages = messages[0]["content"], messages[1:]
        return body | {"input": [item for message in messages for item in self._items(message)]}

    def assembly(self) -> ResponsesAssembly:
        return ResponsesAssembly()

    def _add_settings(self, body: dict[str, Any]) -> None:
        """Settings may have their chat-completions names, since the wire is often not the user's choice."""
        for key, value in self._chosen().items():
            match key, value:
                case "max_tokens" | "max_completion_tokens", _:
                    body["max_output_tokens"] = value
                case "reasoning_effort", _:
                    body["reasoning"] = body.get("reasoning", {}) | {"effort": value}
                case "verbosity", _:
                    body["text"] = body.get("text", {}) | {"verbosity": value}
                case "reasoning" | "text", dict():
                    body[key] = body.get(key, {}) | value
                case "include", list():
                    body[key] = [*value, *(part for part in body.get(key, ()) if part not in value)]
                case _:
                    body[key] = value

    def _adapt(self, complaint: Complaint, body: dict[str, Any]) -> str | None:
        reasoning = [item for item in body["input"] if item["type"] == "reasoning"]
        if reasoning and ("invalid_encrypted_content" in complaint.codes or complaint.names(_UNREADABLE)):
            # A complaint names only the first such item. Reasoning that is written from now on is still sent.
            self.unreadable.update(map(_fingerprint, reasoning))
            return "earlier reasoning"
        if complaint.names("phase") and any("phase" in item for item in body["input"]):
            self.dropped.add("phase")
            return "phase"
        return None

    def _items(self, message: Wire) -> list[Item]:
        if message["role"] == "tool":
            return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
        if message["role"] != "assistant":
            return [{"type": "message", "role": message["role"], "content": message["content"]}]
        layout = message.get(ITEMS, [])
        reasoning = [item for item in layout if item["type"] == "reasoning"]
        # The endpoint refuses the id of a message or a call unless the reasoning that led to it comes too.
        if not reasoning or not all(map(self._is_readable, reasoning)):
            layout = [item | {"id": None} for item in layout if item["type"] != "reasoning"]
        items = list(self._in_order(message, layout))
        while items and items[-1]["type"] == "reasoning":  # it also refuses reasoning that leads to nothing
            items.pop()
        return items

    def _is_readable(self, reasoning: Item) -> bool:
        whole = reasoning.get("encrypted_content") or reasoning.get("content")
        return bool(whole) and _fingerprint(reasoning) not in self.unreadable

    def _in_order(self, message: Wire, layout: list[Item]) -> Iterator[Item]:
        """The message's text and calls, each in the place that it had among the reasoning."""
        places = [item for item in layout if item["type"] == "message"]
        texts = _split(message["content"] or "", [place["length"] for place in places])
        calls = list(message.get("tool_calls", ()))
        if not places and texts[0]:
            yield self._message(texts[0], {})
        for place in layout:
            if place["type"] == "reasoning":
                yield place
            elif place["type"] == "function_call" and calls:
                yield _call(calls.pop(0), place)
            elif place["type"] == "message" and (text := texts.pop(0)):
                yield self._message(text, place)
        yield from (_call(call, {}) for call in calls)

    def _message(self, text: str, place: Item) -> Item:
        item: Item = {"type": "message", "role": "assistant", "content": text}
        if place.get("id"):
            content = [{"type": "output_text", "text": text, "annotations": []}]
            item |= {"id": place["id"], "status": "completed", "content": content}
        if place.get("phase") and "phase" not in self.dropped:
            item["phase"] = place["phase"]
        return item


def _call(call: Wire, place: Item) -> Item:
    item = {"type": "function_call", "call_id": call["id"], **call["function"]}
    return item | {"id": place["id"]} if place.get("id") else item


def _split(text: str, lengths: list[int]) -> list[str]:
    """The messages that a reply's text was joined from. Text that has changed since then all goes in the last."""
    gap = len(BETWEEN_MESSAGES)
    if sum(lengths) + gap * (len(lengths) - 1) != len(text):
        return [*[""] * (len(lengths) - 1), text]
    parts = []
    for length in lengths:
        parts.append(text[:length])
        text = text[length + gap :]
    return parts


def _fingerprint(reasoning: Item) -> int:
    return hash((reasoning.get("id"), reasoning.get("encrypted_content")))
