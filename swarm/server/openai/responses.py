"""OpenAI's Responses API, for a plain conversation. A stored response's id names its thread."""

import json
import re
import time
from collections.abc import AsyncIterator
from itertools import count
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from swarm.events import Turn
from swarm.server.access import Caller
from swarm.server.clients.history import THREAD_PREFIX
from swarm.server.clients.streaming import KEEP_ALIVE, event_stream
from swarm.server.openai.conversations import Ask, Conversations
from swarm.server.openai.reply import ClientReply
from swarm.server.openai.response_format import Format
from swarm.server.openai.schema import (
    ClientMessage,
    HttpError,
    finish_reason,
    history_in,
    json_response,
    last_message,
    parse,
)
from swarm.server.service import read_body
from swarm.support.background import in_thread
from swarm.support.calls import new_id
from swarm.support.errors import UsageError

_STORED_ID = re.compile(r"(?:resp|msg)_([0-9a-f]{24})_([0-9]{1,11})_\w+")
_CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}


class _Item(ClientMessage):
    type: str | None = None
    role: str = ""
    id: str | None = None


class _Text(BaseModel):
    format: dict[str, Any] | None = None


class _Body(BaseModel):
    """Other fields, such as instructions and tools, are ignored: the team file decides those."""

    model: str | None = None
    input: str | list[_Item]
    stream: bool | None = False
    store: bool | None = True
    previous_response_id: str | None = None
    text: _Text | None = None
    conversation: Any = None
    background: bool | None = False
    values: dict[str, Any] | None = None
    user: Any = None


class Responses:
    def __init__(self, conversations: Conversations) -> None:
        self.conversations = conversations

    async def create(self, request: Request, caller: Caller) -> Response:
        self.conversations.turns.check_capacity()
        data = await read_body(request, files=True)
        body = await in_thread(lambda: parse(_Body, data))
        reply = await self.conversations.start(request, caller, await in_thread(lambda: _ask(body)))
        writer = _Writer(self.conversations.runtime.team.name, body, reply)
        if body.stream:
            return event_stream(writer.events(), reply.headers)
        await reply.read()
        return json_response(writer.finished(), headers=reply.headers)


def _ask(body: _Body) -> Ask:
    if body.conversation or body.background:
        raise UsageError("conversation and background are not offered. Use previous_response_id or X-Thread-Id.")
    items = [_Item(role="user", content=body.input)] if isinstance(body.input, str) else body.input
    # The Vercel AI SDK sends each earlier reply as a reference to its id.
    references = (item.id for item in reversed(items) if item.type in ("item_reference", None) and not item.role)
    previous = None
    if earlier := body.previous_response_id or next(references, None):
        found = _STORED_ID.fullmatch(earlier)
        previous = (THREAD_PREFIX + found[1], int(found[2])) if found else ("", 0)
    wanted = Format.read("text.format", body.text.format if body.text else None)
    (text, files), history = last_message(items), history_in(items[:-1])
    streamed, store = bool(body.stream), body.store is not False
    return Ask(body.model, text, history, body.values, streamed, wanted, previous, store, body.user, files)


class _Writer:
    def __init__(self, model: str, body: _Body, reply: ClientReply) -> None:
        self._reply, self._numbers = reply, count()
        stored = reply.unnamed and reply.thread_id
        name = f"{stored.removeprefix(THREAD_PREFIX)}_{reply.seq}_{new_id()}" if stored else new_id()
        self._place = {"item_id": f"msg_{name}", "output_index": 0, "content_index": 0}
        self._begun = {
            "id": f"resp_{name}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "parallel_tool_calls": False,
            "previous_response_id": body.previous_response_id,
            "text": {"format": (body.text and body.text.format) or {"type": "text"}},
            "tool_choice": "none",
            "tools": [],
            "usage": None,
        }

    def finished(self) -> dict[str, Any]:
        turn = self._reply.turn
        reason = _CUT_SHORT.get(finish_reason(turn))
        status = "incomplete" if reason else "completed"
        return self._begun | {
            "status": status,
            "incomplete_details": {"reason": reason} if reason else None,
            "output": [self._item(status, [self._part(self._reply.text)])],
            "usage": _usage(turn),
            "swarm": turn.as_dict(),
        }

    async def events(self) -> AsyncIterator[str]:
        yield self._event("created", response=self._begun) + self._event("in_progress", response=self._begun)
        yield self._event("output_item.added", output_index=0, item=self._item("in_progress", []))
        begun = False  # only the first piece shows whether the part is a refusal
        try:
            async for piece in self._reply.pieces():
                if piece and not begun:
                    begun = True
                    yield self._part_added()
                yield self._text_event("delta", delta=piece) if piece else KEEP_ALIVE
        except HttpError as error:
            failure = {"code": error.code, "message": str(error)}
            yield self._event("failed", response=self._begun | {"status": "failed", "error": failure})
            return
        response, text = self.finished(), self._reply.text
        if not begun:
            yield self._part_added()
        yield self._text_event("done", **{"refusal" if self._reply.refused else "text": text})
        yield self._event("content_part.done", **self._place, part=self._part(text))
        yield self._event("output_item.done", output_index=0, item=response["output"][0])
        yield self._event(response["status"], response=response)

    def _item(self, status: str, content: list[dict[str, Any]]) -> dict[str, Any]:
        name = self._place["item_id"]
        return {"id": name, "type": "message", "role": "assistant", "status": status, "content": content}

    def _part(self, text: str) -> dict[str, Any]:
        if self._reply.refused:
            return {"type": "refusal", "refusal": text}
        return {"type": "output_text", "text": text, "annotations": []}

    def _part_added(self) -> str:
        return self._event("content_part.added", **self._place, part=self._part(""))

    def _text_event(self, step: str, **fields: Any) -> str:
        if self._reply.refused:
            return self._event(f"refusal.{step}", **self._place, **fields)
        return self._event(f"output_text.{step}", **self._place, **fields, logprobs=[])

    def _event(self, name: str, **fields: Any) -> str:
        data = {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}
        return f"event: response.{name}\ndata: {json.dumps(data)}\n\n"


def _usage(turn: Turn) -> dict[str, Any] | None:
    if turn.input_tokens is None or turn.output_tokens is None:
        return None
    return {
        "input_tokens": turn.input_tokens,
        "input_tokens_details": {"cached_tokens": turn.cached_tokens or 0},
        "output_tokens": turn.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": turn.input_tokens + turn.output_tokens,
    }
