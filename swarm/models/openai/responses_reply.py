"""Putting a reply of the Responses API together from its events."""

from typing import Any

from swarm.models.base import MAX_REPLY_CHARACTERS, Reply, parse_call
from swarm.models.faults import Fault, classify
from swarm.models.openai.wire import ITEMS, Assembly, read_usage, rejoined

Item = dict[str, Any]
BETWEEN_MESSAGES = "\n\n"
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesAssembly(Assembly):
    """Deltas are only shown. The reply is made of finished items, so half a call can never be part of it."""

    format = "Responses"

    def __init__(self) -> None:
        super().__init__(MAX_REPLY_CHARACTERS)
        self._begun = 0
        self._done: list[Item] = []
        self._pieces: list[str] = []
        self._writing: Any = None
        self._reply: Reply | None = None

    def reply(self) -> Reply:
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
        gap = BETWEEN_MESSAGES if self._pieces and index != self._writing else ""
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
        self._reply = reply
        unseen = reply.text[len(streamed) :] if reply.text.startswith(streamed) else ""
        self._size += len(unseen)
        return unseen


def _read(items: list[Item]) -> Reply:
    reply, texts = Reply(), []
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
    reply.text = BETWEEN_MESSAGES.join(texts)
    if any(place["type"] == "reasoning" or place.get("phase") for place in layout):
        reply.extra = {ITEMS: layout}
    return reply


def _text(message: Item) -> str:
    return rejoined("".join(part.get("text") or part.get("refusal") or "" for part in message.get("content") or ()))
