"""The team as a model: the routes that OpenAI's clients call."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from swarm.background import in_thread
from swarm.errors import UsageError
from swarm.events import Event, Turn
from swarm.runtime import Runtime
from swarm.server.access import Caller
from swarm.server.openai_schema import Completion, CompletionWriter, HttpError, json_response, parse
from swarm.server.service import Service, read_body
from swarm.team.edges import guards_into

# A client's older messages are joined into one. Only a summary would read them, and an entry for each takes seconds.
SEPARATE_MESSAGES = 2000


def routes(service: Service) -> list[Route]:
    completions = Completions(service)
    return [
        service.route("/v1/models", completions.models),
        service.route("/v1/models/{name:path}", completions.models),
        service.route("/v1/chat/completions", completions.complete, "POST"),
    ]


class Completions:
    def __init__(self, service: Service) -> None:
        self.runtime, self.turns, self.started = service.runtime, service.turns, service.started

    async def models(self, request: Request, caller: Caller) -> Response:
        self._check_model(name := request.path_params.get("name"))
        model = {"id": self.runtime.team.name, "object": "model", "created": self.started, "owned_by": "ringswarm"}
        return json_response(model if name else {"object": "list", "data": [model]})

    async def complete(self, request: Request, caller: Caller) -> Response:
        self.turns.check_capacity()
        data, key = await read_body(request), request.headers.get("idempotency-key")
        body = await in_thread(lambda: parse(Completion, data))
        self._check_model(body.model)
        if (named := request.headers.get("x-thread-id")) is not None:
            chat = self.runtime.chat(unquote(named.encode("latin-1")), values=body.values, owner=caller.owner)
            stream, headers = chat.stream(body.text, key=key, resend=True), {"x-thread-id": quote(chat.thread_id)}
        elif key:
            raise UsageError("An Idempotency-Key needs an X-Thread-Id, since a request without a thread is not saved.")
        else:
            scratch, history = self.runtime.scratch(), await in_thread(lambda: self._believable(body.history))
            chat = scratch.chat(values=body.values, owner=caller.owner)
            stream, headers = self._unsaved(scratch, chat.stream(body.text, history=history)), {}
        running = self.turns.start(chat, stream, request)
        if not body.stream:
            return self._whole(await running.result(), headers)
        # Until something has happened, a failure can still have its own HTTP status.
        first = await running.next_event()
        if isinstance(first, Turn) and (error := HttpError.of_turn(first)):
            raise error
        chunks = running.sse_chunks(
            first,
            CompletionWriter(self.runtime.team.name),
            bool(body.stream_options and body.stream_options.include_usage),
        )
        headers |= {"cache-control": "no-store", "x-accel-buffering": "no"}
        return StreamingResponse(chunks, headers=headers, media_type="text/event-stream")

    async def _unsaved(self, scratch: Runtime, stream: AsyncGenerator[Event, None]) -> AsyncGenerator[Event, None]:
        """A turn without a thread is saved only if it pauses, since the decision may reach another replica."""
        async with scratch, aclosing(stream):
            async for event in stream:
                if isinstance(event, Turn) and event.pending:
                    await in_thread(partial(scratch.store.copy_to, self.runtime.store, event.thread_id))
                yield event

    @cached_property
    def _unguarded(self) -> set[str]:
        team = self.runtime.team
        return {agent.name for agent in team.agents if not guards_into(team, agent.name)}

    def _believable(self, history: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """A client writes its own history, so a name in it must not put the thread past a guard."""
        recent = [
            message | {"agent": message["agent"] if message["agent"] in self._unguarded else None}
            for message in history[-SEPARATE_MESSAGES:]
        ]
        older = "\n".join(f"{message['role']}: {message['content']}" for message in history[:-SEPARATE_MESSAGES])
        return [{"role": "user", "content": older}, *recent] if older else recent

    def _whole(self, turn: Turn, headers: dict[str, str]) -> Response:
        if error := HttpError.of_turn(turn):
            raise error
        headers = {"x-thread-id": quote(turn.thread_id)} if turn.pending else headers
        return json_response(CompletionWriter(self.runtime.team.name).whole(turn), headers=headers)

    def _check_model(self, name: str | None) -> None:
        if name not in (None, self.runtime.team.name, "swarm"):
            raise HttpError(404, "model_not_found", f'The model here is "{self.runtime.team.name}", not "{name:.80}".')
