"""The Responses API: writing a request, and putting its reply together from events.

Nothing is stored at the provider, so each request carries the conversation and its reasoning.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from swarm.models.base import ModelReply, Request, Wire, parse_call
from swarm.models.complaint import Complaint
from swarm.models.faults import Fault, classify
from swarm.models.openai.wire import ITEMS, Assembly, Dialect, read_usage, rejoined

Item = dict[str, Any]
_BETWEEN_MESSAGES = "\n\n"
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_UNREADABLE = r"invalid_encrypted_content|encrypted[_ ]content|decrypt\w*|rs_\w+|reasoning item|type 'reasoning'"


@dataclass
class ResponsesDialect(Dialect):
    """`unreadable` holds the fingerprints of reasoning that the endpoint has refused to take back."""

    unreadable: set[int] = field(default_factory=set)
    optional: ClassVar[dict[str, str]] = {
        "include": r"^include|(?<=['\"`])include|reasoning\.encrypted_content|encrypted content is not supported",
        "tool_choice": "tool[_ ]choice",
        "prompt_cache_key": "prompt_cache_key",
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
        if request.cache_key:
            body["prompt_cache_key"] = request.cache_key
        body = {key: value for key, value in body.items() if key not in self.dropped}
        self._add_settings(body)
        messages = request.messages
        if messages[0]["role"] == "system":
            body["instructions"], messages = messages[0]["content"], messages[1:]
        return body | {"input": [item for message in messages for item in self._items(message)]}

    def assembly(self) -> "ResponsesAssembly":
        return ResponsesAssembly()

    def _add_settings(self, body: dict[str, Any]) -> None:
        """Settings may have their chat-completions names, since the API is often chosen automatically."""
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
        if reasoning and ("invalid_encrypted_content" in complaint.codes or complaint.mentions(_UNREADABLE)):
            # A complaint names only the first such item. Reasoning that is written from now on is still sent.
            self.unreadable.update(map(_fingerprint, reasoning))
            return "earlier reasoning"
        if complaint.mentions("phase") and any("phase" in item for item in body["input"]):
            self.dropped.add("phase")
            return "phase"
        return None

    def _items(self, message: Wire) -> list[Item]:
        if message["role"] == "tool":
            return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": _input(message)}]
        if message["role"] != "assistant":
            return [{"type": "message", "role": message["role"], "content": _input(message)}]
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


def _input(message: Wire) -> Any:
    content = message["content"]
    return [_input_part(part) for part in content] if isinstance(content, list) else content


def _input_part(part: Wire) -> Item:
    match part["type"]:
        case "text":
            return {"type": "input_text", "text": part["text"]}
        case "image_url":
            return {"type": "input_image", "detail": "auto", "image_url": part["image_url"]["url"]}
        case "file":
            return {"type": "input_file", **part["file"]}
    return part


def _call(call: Wire, place: Item) -> Item:
    item = {"type": "function_call", "call_id": call["id"], **call["function"]}
    return item | {"id": place["id"]} if place.get("id") else item


def _split(text: str, lengths: list[int]) -> list[str]:
    """The messages that a reply's text was joined from. Text that has changed since then all goes in the last."""
    gap = len(_BETWEEN_MESSAGES)
    if sum(lengths) + gap * (len(lengths) - 1) != len(text):
        return [*[""] * (len(lengths) - 1), text]
    parts = []
    for length in lengths:
        parts.append(text[:length])
        text = text[length + gap :]
    return parts


def _fingerprint(reasoning: Item) -> int:
    return hash((reasoning.get("id"), reasoning.get("encrypted_content")))


class ResponsesAssembly(Assembly):
    """Deltas are only shown. The reply is made of finished items, so half a call can never be part of it."""

    format = "Responses"

    def __init__(self) -> None:
        self._begun = 0
        self._done: list[Item] = []
        self._pieces: list[str] = []
        self._writing: Any = None
        self._reply: ModelReply | None = None

    def reply(self) -> ModelReply:
        if self._reply is None:
            raise Fault("transient", "the reply was cut off before its end")
        return self._reply

    def _add(self, chunk: Any) -> str:
        if isinstance(chunk, list) or chunk.get("error") or chunk.get("type") == "error":
            raise classify(None, chunk)
        kind = chunk.get("type") or ""
        if kind in _ENDINGS or "output" in chunk:
            return self._end(chunk.get("response", chunk), kind.removeprefix("response."))
        if kind == "response.output_item.added":
            self._begun += 1
            self._size += 1
        elif kind == "response.output_item.done":
            self._done.append(chunk["item"])
            self._size += 1
        elif kind.endswith(".delta"):
            self._size += len(chunk["delta"])
            if kind in ("response.output_text.delta", "response.refusal.delta") and chunk["delta"]:
                return self._write(chunk["delta"], chunk.get("output_index"))
        return ""

    def _write(self, text: str, index: Any) -> str:
        gap = _BETWEEN_MESSAGES if self._pieces and index != self._writing else ""
        self._writing = index
        self._pieces.append(gap + text)
        return self._pieces[-1]

    def _end(self, response: dict[str, Any], event: str) -> str:
        status = response.get("status") or event or "completed"
        if response.get("error"):
            raise classify(None, {"error": response["error"]})
        if status not in ("completed", "incomplete"):
            raise Fault("transient", f'the reply ended with "{status}"')
        output = response.get("output") or []
        items = output if len(output) > len(self._done) else self._done  # some servers send only one of the two
        reply = _read(items)
        reply.tokens = read_usage(response.get("usage") or {}, "input_tokens", "output_tokens")
        streamed = rejoined("".join(self._pieces))
        if status == "incomplete" or any(item.get("status") == "incomplete" for item in items):
            reason = (response.get("incomplete_details") or {}).get("reason")
            reply.finish = "filter" if reason == "content_filter" else "length"
        elif len(items) < self._begun:
            raise Fault("transient", "the reply was cut off before its end")
        reply.text = reply.text or streamed
        self._reply, self.ended = reply, True
        unseen = reply.text[len(streamed) :] if reply.text.startswith(streamed) else ""
        self._size += len(unseen)
        return unseen


def _read(items: list[Item]) -> ModelReply:
    reply, texts = ModelReply(), []
    layout: list[Item] = []
    for item in items:
        place = {"type": item["type"], "id": item.get("id")}
        if item["type"] == "reasoning":
            kept = {key: item[key] for key in ("id", "encrypted_content", "content") if item.get(key)}
            layout.append({"type": "reasoning", "summary": item.get("summary") or [], **kept})
        elif item["type"] == "function_call":
            reply.calls.append(parse_call(item["name"], item["arguments"]))
            layout.append(place)
        elif item["type"] == "message" and (text := _text(item)):
            texts.append(text)
            layout.append(place | {"phase": item.get("phase"), "length": len(text)})
    reply.text = _BETWEEN_MESSAGES.join(texts)
    if any(place["type"] == "reasoning" or place.get("phase") for place in layout):
        reply.extra = {ITEMS: layout}
    return reply


def _text(message: Item) -> str:
    return rejoined("".join(part.get("text") or part.get("refusal") or "" for part in message.get("content") or ()))
