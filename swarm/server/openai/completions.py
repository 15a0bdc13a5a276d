"""The team as a model: the routes that OpenAI's clients call."""

import json
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swarm.server.access import Caller
from swarm.server.agui.run import AgUi
from swarm.server.clients.streaming import KEEP_ALIVE, event_stream
from swarm.server.openai.conversations import Ask, Conversations
from swarm.server.openai.reply import ClientReply
from swarm.server.openai.response_format import Format
from swarm.server.openai.responses import Responses
from swarm.server.openai.schema import (
    Completion,
    CompletionWriter,
    HttpError,
    history_in,
    json_response,
    last_message,
    parse,
)
from swarm.server.service import Service, read_body
from swarm.support.background import in_thread


def routes(service: Service) -> list[Route]:
    """Those of every protocol that a front end may speak."""
    conversations = Conversations(service)
    completions = Completions(conversations, service.started)
    return [
        service.route("/v1/models", completions.models),
        service.route("/v1/models/{name:path}", completions.models),
        service.route("/v1/chat/completions", completions.complete, "POST"),
        service.route("/v1/responses", Responses(conversations).create, "POST"),
        service.route("/v1/agui", AgUi(service, conversations.histories).run, "POST"),
    ]


class Completions:
    def __init__(self, conversations: Conversations, started: int) -> None:
        self.conversations, self.name, self.started = conversations, conversations.runtime.team.name, started

    async def models(self, request: Request, caller: Caller) -> Response:
        self.conversations.check_model(name := request.path_params.get("name"))
        model = {"id": self.name, "object": "model", "created": self.started, "owned_by": "ringswarm"}
        return json_response(model if name else {"object": "list", "data": [model]})

    async def complete(self, request: Request, caller: Caller) -> Response:
        self.conversations.turns.check_capacity()
        data = await read_body(request, files=True)
        ask, with_usage = await in_thread(lambda: _read(data))
        reply, writer = await self.conversations.start(request, caller, ask), CompletionWriter(self.name)
        if ask.streamed:
            return event_stream(_chunks(reply, writer, with_usage), reply.headers)
        await reply.read()
        return json_response(writer.whole(reply.turn, reply.text, reply.refused), headers=reply.headers)


def _read(data: bytes) -> tuple[Ask, bool]:
    body = parse(Completion, data)
    (text, files), history = last_message(body.messages), history_in(body.messages[:-1])
    wanted = Format.read("response_format", body.response_format)
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    return Ask(
        body.model, text, history, body.values, bool(body.stream), wanted, user=body.user, files=files
    ), with_usage


async def _chunks(reply: ClientReply, writer: CompletionWriter, with_usage: bool) -> AsyncIterator[str]:
    yield _data(writer.chunk({"role": "assistant", "content": None if reply.typed else ""}))
    try:
        async for piece in reply.pieces():
            yield _data(writer.chunk({"refusal" if reply.refused else "content": piece})) if piece else KEEP_ALIVE
        yield "".join(map(_data, writer.last_chunks(reply.turn, with_usage)))
    except HttpError as error:
        yield _data(error.body())
    yield "data: [DONE]\n\n"


def _data(chunk: object) -> str:
    return f"data: {json.dumps(chunk)}\n\n"
