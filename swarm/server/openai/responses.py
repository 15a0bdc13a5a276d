"""OpenAI's Responses API, for a plain conversation. A stored response's id names its thread."""

import re
import time
from collections.abc import AsyncIterator
from itertools import count
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel

from swarm.events import Turn
from swarm.server.bodies import data_line, event_stream, json_response
from swarm.server.clients.history import THREAD_PREFIX
from swarm.server.clients.messages import ClientMessage
from swarm.server.clients.streaming import KEEP_ALIVE
from swarm.server.errors import HttpError
from swarm.server.openai.conversations import Ask, ChatRequest, CurrentConversation
from swarm.server.openai.reply import ClientReply, finish_reason
from swarm.server.openai.response_format import Format
from swarm.server.openapi import TURN_ERRORS, TYPED_EVENT, answers, shapes
from swarm.server.route_class import MessageRoute
from swarm.support.calls import new_id
from swarm.support.errors import UsageError

_STORED_ID = re.compile(r"(?:resp|msg)_([0-9a-f]{24})_([0-9]{1,11})_\w+")
_CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}


router = APIRouter(route_class=MessageRoute)


class InputItem(ClientMessage):
    type: str | None = None
    role: str = ""
    id: str | None = None


class TextOptions(BaseModel):
    format: dict[str, Any] | None = None


class ResponseRequest(ChatRequest):
    input: str | list[InputItem]
    store: bool | None = True
    previous_response_id: str | None = None
    text: TextOptions | None = None
    conversation: Any = None
    background: bool | None = False

    def ask(self) -> Ask:
        if self.conversation or self.background:
            raise UsageError("conversation and background are not offered. Use previous_response_id or X-Thread-Id.")
        items = [InputItem(role="user", content=self.input)] if isinstance(self.input, str) else self.input
        # The Vercel AI SDK sends each earlier reply as a reference to its id.
        references = (item.id for item in reversed(items) if item.type in ("item_reference", None) and not item.role)
        previous = None
        if earlier := self.previous_response_id or next(references, None):
            found = _STORED_ID.fullmatch(earlier)
            previous = (THREAD_PREFIX + found[1], int(found[2])) if found else ("", 0)
        wanted = Format.read("text.format", self.text.format if self.text else None)
        return Ask.of(self, items, wanted, previous=previous, store=self.store is not False)


@router.post("/v1/responses", responses=answers(shapes.ModelResponse, *TURN_ERRORS, stream=TYPED_EVENT))
async def respond(conversation: CurrentConversation, body: ResponseRequest) -> Response:
    reply = await conversation.start(body)
    writer = _Writer(conversation.runtime.team.name, body, reply)
    if body.stream:
        return event_stream(writer.events(), reply.headers)
    await reply.read()
    return json_response(writer.finished(), headers=reply.headers)


class _Writer:
    def __init__(self, model: str, body: ResponseRequest, reply: ClientReply) -> None:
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
        begun = False  # The part is announced with the first piece, which shows whether it is a refusal.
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
        for index, one in enumerate(self._part(text).get("annotations", ())):
            yield self._event("output_text.annotation.added", **self._place, annotation_index=index, annotation=one)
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
        annotations = [{"type": "url_citation", **one} for one in self._reply.citations] if text else []
        return {"type": "output_text", "text": text, "annotations": annotations}

    def _part_added(self) -> str:
        return self._event("content_part.added", **self._place, part=self._part(""))

    def _text_event(self, step: str, **fields: Any) -> str:
        if self._reply.refused:
            return self._event(f"refusal.{step}", **self._place, **fields)
        return self._event(f"output_text.{step}", **self._place, **fields, logprobs=[])

    def _event(self, name: str, **fields: Any) -> str:
        data = {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}
        return f"event: response.{name}\n{data_line(data)}"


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
