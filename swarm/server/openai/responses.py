"""OpenAI's Responses API. A stored response's id names its thread."""

import re
import time
from collections.abc import AsyncIterator
from itertools import count
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, ValidationError

from swarm.runtime.runtime import Runtime
from swarm.server.bodies import data_line, event_stream, json_response
from swarm.server.clients.history import THREAD_PREFIX
from swarm.server.clients.messages import ClientMessage, MadeCall
from swarm.server.clients.streaming import KEEP_ALIVE
from swarm.server.clients.unused import undeclared_in
from swarm.server.errors import HttpError
from swarm.server.openai.conversations import CurrentConversation
from swarm.server.openai.reply import ClientReply, finish_reason
from swarm.server.openai.request import Ask, ChatRequest
from swarm.server.openai.response_format import Format
from swarm.server.openapi import TURN_ERRORS, TYPED_EVENT, answers, shapes
from swarm.server.route_class import MessageRoute
from swarm.support.calls import Usage, new_id
from swarm.support.errors import UsageError

_STORED_ID = re.compile(r"(?:resp|msg|fc)_([0-9a-f]{24})_([0-9]{1,11})_\w+")
_CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}
_KNOWN_ITEMS = (None, "message", "item_reference", "function_call", "function_call_output")
# The schema requires these, and some may not be null. The team file decides them, so they are the API's defaults.
_SETTINGS = {
    **dict.fromkeys(("instructions", "reasoning", "max_output_tokens", "max_tool_calls")),
    **dict.fromkeys(("safety_identifier", "prompt_cache_key")),
    **{"temperature": 1, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0, "top_logprobs": 0},
    **{"truncation": "auto", "background": False, "service_tier": "default"},
}

router = APIRouter(route_class=MessageRoute)


class InputItem(ClientMessage):
    type: str | None = None
    role: str = ""
    id: str | None = None
    call_id: str = ""
    output: Any = None

    def as_message(self) -> ClientMessage:
        """A call and its result in the form that chat completions give them."""
        if self.type == "function_call":
            return ClientMessage(role="", tool_calls=[MadeCall(id=self.call_id)])
        if self.type != "function_call_output":
            return self
        try:
            return ClientMessage(role="tool", tool_call_id=self.call_id, content=self.output)
        except ValidationError:
            raise UsageError(f'The output for "{self.call_id:.80}" is text or a list of parts.') from None


class TextOptions(BaseModel, extra="allow"):
    format: dict[str, Any] | None = None


class ResponseRequest(ChatRequest):
    input: str | list[InputItem]
    store: bool | None = True
    previous_response_id: str | None = None
    text: TextOptions | None = None
    conversation: Any = None
    background: bool | None = False
    metadata: dict[str, Any] | None = None

    def unused(self) -> list[str]:
        items = () if isinstance(self.input, str) else self.input
        others = [f'items of the type "{item.type:.80}"' for item in items if item.type not in _KNOWN_ITEMS]
        return super().unused() + undeclared_in(self.text, "text.") + others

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
        messages, store = [item.as_message() for item in items], self.store is not False
        return Ask.of(self, messages, wanted, previous=previous, previous_id=earlier or "", store=store)


@router.post("/v1/responses", responses=answers(shapes.ModelResponse, *TURN_ERRORS, stream=TYPED_EVENT))
async def respond(conversation: CurrentConversation, body: ResponseRequest) -> Response:
    reply = await conversation.start(body)
    writer = _Writer(conversation.runtime, body, reply)
    if body.stream:
        return event_stream(writer.events(), reply.headers)
    await reply.read()
    return json_response(writer.finished(), headers=reply.headers)


class _Writer:
    def __init__(self, runtime: Runtime, body: ResponseRequest, reply: ClientReply) -> None:
        self._reply, self._numbers = reply, count()
        stored = reply.unnamed and reply.thread_id
        self._name = f"{stored.removeprefix(THREAD_PREFIX)}_{reply.seq}_{new_id()}" if stored else new_id()
        self._place = {"item_id": f"msg_{self._name}", "output_index": 0, "content_index": 0}
        offered = body.functions() if runtime.compile().roster.takes_client_tools else []
        self._begun = _SETTINGS | {
            "id": f"resp_{self._name}",
            "object": "response",
            "created_at": int(time.time()),
            "completed_at": None,
            "model": runtime.team.name,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "metadata": body.metadata or {},
            "output": [],
            "parallel_tool_calls": body.parallel_tool_calls is not False,
            "previous_response_id": body.previous_response_id,
            "store": bool(reply.thread_id),
            "text": {"format": _echoed(body.text.format if body.text else None)},
            "tool_choice": "auto" if offered else "none",
            "tools": [{"type": "function", **tool.declared(), "strict": False} for tool in offered],
            "usage": None,
        }

    def finished(self) -> dict[str, Any]:
        reply = self._reply
        reason = _CUT_SHORT.get(finish_reason(reply.turn))
        status = "incomplete" if reason else "completed"
        said = [self._item(status, [self._part(reply.text)])] if reply.text or not reply.calls else []
        return self._begun | {
            "status": status,
            "completed_at": None if reason else int(time.time()),
            "incomplete_details": {"reason": reason} if reason else None,
            "output": said + self._calls(),
            "store": bool(reply.thread_id),
            "usage": _usage(reply.usage),
            "swarm": reply.turn.as_dict(),
        }

    async def events(self) -> AsyncIterator[str]:
        yield self._event("created", response=self._begun) + self._event("in_progress", response=self._begun)
        begun = False  # The message is announced with its first piece, which shows whether it is a refusal.
        try:
            async for piece in self._reply.pieces():
                if piece and not begun:
                    begun = True
                    yield self._message_added()
                yield self._text_event("delta", delta=piece) if piece else KEEP_ALIVE
        except HttpError as error:
            failure = {"code": error.code, "message": str(error)}
            yield self._event("failed", response=self._begun | {"status": "failed", "error": failure})
            return
        response = self.finished()
        for index, item in enumerate(response["output"]):
            if item["type"] == "message":
                yield ("" if begun else self._message_added()) + self._text_done()
            else:
                yield self._call_events(index, item)
            yield self._event("output_item.done", output_index=index, item=item)
        yield self._event(response["status"], response=response)

    def _calls(self) -> list[dict[str, Any]]:
        item = {"type": "function_call", "status": "completed"}
        calls = enumerate(self._reply.calls)
        return [item | call | {"id": f"fc_{self._name}{index}", "call_id": call["id"]} for index, call in calls]

    def _call_events(self, index: int, item: dict[str, Any]) -> str:
        place, arguments = {"item_id": item["id"], "output_index": index}, item["arguments"]
        begun = item | {"arguments": "", "status": "in_progress"}
        return (
            self._event("output_item.added", output_index=index, item=begun)
            + self._event("function_call_arguments.delta", **place, delta=arguments)
            + self._event("function_call_arguments.done", **place, name=item["name"], arguments=arguments)
        )

    def _text_done(self) -> str:
        part = self._part(text := self._reply.text)
        events = [
            self._event("output_text.annotation.added", **self._place, annotation_index=index, annotation=one)
            for index, one in enumerate(part.get("annotations", ()))
        ]
        events.append(self._text_event("done", **{"refusal" if self._reply.refused else "text": text}))
        return "".join(events) + self._event("content_part.done", **self._place, part=part)

    def _item(self, status: str, content: list[dict[str, Any]]) -> dict[str, Any]:
        name = self._place["item_id"]
        return {"id": name, "type": "message", "role": "assistant", "status": status, "content": content}

    def _part(self, text: str) -> dict[str, Any]:
        if self._reply.refused:
            return {"type": "refusal", "refusal": text}
        annotations = [{"type": "url_citation", **one} for one in self._reply.citations] if text else []
        return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}

    def _message_added(self) -> str:
        item = self._event("output_item.added", output_index=0, item=self._item("in_progress", []))
        return item + self._event("content_part.added", **self._place, part=self._part(""))

    def _text_event(self, step: str, **fields: Any) -> str:
        if self._reply.refused:
            return self._event(f"refusal.{step}", **self._place, **fields)
        return self._event(f"output_text.{step}", **self._place, **fields, logprobs=[])

    def _event(self, name: str, /, **fields: Any) -> str:
        data = {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}
        return f"event: response.{name}\n{data_line(data)}"


def _echoed(given: dict[str, Any] | None) -> dict[str, Any]:
    """A request may leave out fields of its format that a response must have."""
    if given and given["type"] == "json_schema":
        return {"name": "answer", "description": None, **given, "strict": bool(given.get("strict"))}
    return given or {"type": "text"}


def _usage(used: Usage) -> dict[str, Any] | None:
    if used.input is None or used.output is None:
        return None
    return {
        "input_tokens": used.input,
        "input_tokens_details": {"cached_tokens": used.cached or 0, "cache_write_tokens": 0},
        "output_tokens": used.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": used.input + used.output,
    }
