"""The team as a model: OpenAI's list of models, and chat completions."""

import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, Literal

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel

from swarm.events import Turn
from swarm.log.views.sources import with_sources
from swarm.server.bodies import data_line, event_stream, json_response
from swarm.server.clients.messages import ClientMessage, paragraphs
from swarm.server.clients.streaming import KEEP_ALIVE
from swarm.server.clients.unused import undeclared_in
from swarm.server.dependencies import CurrentService, current_caller
from swarm.server.errors import HttpError
from swarm.server.openai.conversations import CurrentConversation, check_model
from swarm.server.openai.reply import ClientReply, finish_reason, url_citations, waiting_text
from swarm.server.openai.request import Ask, ChatRequest
from swarm.server.openai.response_format import Format
from swarm.server.openapi import TURN_ERRORS, answers, object_with, shapes
from swarm.server.route_class import MessageRoute
from swarm.server.service import Service
from swarm.support.calls import Usage, new_id

_CHUNK = {
    "anyOf": [object_with(id={"type": "string"}, choices={"type": "array"}), {"$ref": "#/components/schemas/Error"}]
}

router = APIRouter(route_class=MessageRoute)


class ChatMessage(ClientMessage):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]


class StreamOptions(BaseModel, extra="allow"):
    include_usage: bool | None = None


class CompletionRequest(ChatRequest):
    messages: list[ChatMessage]
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = 1
    response_format: dict[str, Any] | None = None

    def unused(self) -> list[str]:
        return super().unused() + undeclared_in(self.stream_options, "stream_options.")

    def ask(self) -> Ask:
        return Ask.of(self, self.messages, Format.read("response_format", self.response_format))


@router.get("/v1/models", dependencies=[Depends(current_caller)], responses=answers(shapes.Models))
async def list_models(service: CurrentService) -> Response:
    return json_response({"object": "list", "data": [_model(service)]})


@router.get("/v1/models/{name:path}", dependencies=[Depends(current_caller)], responses=answers(shapes.Model, 404))
async def read_model(service: CurrentService, name: str) -> Response:
    if not name:
        return await list_models(service)
    check_model(service.runtime, name)
    return json_response(_model(service))


@router.post("/v1/chat/completions", responses=answers(shapes.Completion, *TURN_ERRORS, stream=_CHUNK, last="[DONE]"))
async def complete(conversation: CurrentConversation, body: CompletionRequest) -> Response:
    reply, writer = await conversation.start(body), CompletionWriter(conversation.runtime.team.name)
    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return event_stream(writer.chunks(reply, with_usage), reply.headers)
    await reply.read()
    return json_response(writer.whole(reply.turn, reply), headers=reply.headers)


@dataclass
class CompletionWriter:
    """One turn as a completion, or as its chunks."""

    model: str
    id: str = field(default_factory=lambda: f"chatcmpl-{new_id()}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, turn: Turn, reply: ClientReply | None = None) -> dict[str, Any]:
        text = reply.text if reply else paragraphs(with_sources(turn.text, turn.sources), waiting_text(turn))
        said: dict[str, Any] = {"content": None, "refusal": text}
        if not (reply and reply.refused):
            said = {"content": text} | _annotations(reply.citations if reply else url_citations(text, [turn.sources]))
        if calls := _tool_calls(reply):
            said |= {"content": text or None, "tool_calls": calls}
        message, finish = (
            {"role": "assistant", **said, "name": turn.agent},
            "tool_calls" if calls else finish_reason(turn),
        )
        choice = {"index": 0, "message": message, "finish_reason": finish, "logprobs": None}
        usage = _usage(reply.usage if reply else Usage(input=turn.input_tokens, output=turn.output_tokens))
        return self._head("chat.completion") | {"choices": [choice], "usage": usage, "swarm": turn.as_dict()}

    async def chunks(self, reply: ClientReply, with_usage: bool) -> AsyncIterator[str]:
        yield self._chunk({"role": "assistant", "content": None if reply.typed else ""})
        try:
            async for piece in reply.pieces():
                yield self._chunk({"refusal" if reply.refused else "content": piece}) if piece else KEEP_ALIVE
            for index, call in enumerate(_tool_calls(reply)):
                yield self._chunk({"tool_calls": [{"index": index, **call}]})
            finish = "tool_calls" if reply.calls else finish_reason(reply.turn)
            last = {"name": reply.turn.agent} | _annotations([] if reply.refused else reply.citations)
            yield self._chunk(last, finish, swarm=reply.turn.as_dict())
            if with_usage:
                yield data_line(self._head("chat.completion.chunk") | {"choices": [], "usage": _usage(reply.usage)})
        except HttpError as error:
            yield data_line(error.body())
        yield "data: [DONE]\n\n"

    def _chunk(self, delta: dict[str, Any], finish: str | None = None, **fields: Any) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return data_line(self._head("chat.completion.chunk") | {"choices": [choice]} | fields)

    def _head(self, kind: str) -> dict[str, Any]:
        return {"id": self.id, "object": kind, "created": self.created, "model": self.model}


def _annotations(citations: list[dict[str, Any]]) -> dict[str, Any]:
    return {"annotations": [{"type": "url_citation", "url_citation": one} for one in citations]} if citations else {}


def _model(service: Service) -> dict[str, Any]:
    return {"id": service.runtime.team.name, "object": "model", "created": service.started, "owned_by": "ringswarm"}


def _tool_calls(reply: ClientReply | None) -> list[dict[str, Any]]:
    calls = reply.calls if reply else ()
    return [{"id": call.pop("id"), "type": "function", "function": call} for call in calls]


def _usage(used: Usage) -> dict[str, int] | None:
    if used.input is None or used.output is None:
        return None
    return {"prompt_tokens": used.input, "completion_tokens": used.output, "total_tokens": used.input + used.output}
