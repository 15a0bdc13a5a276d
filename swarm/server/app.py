"""The routes. A server keeps nothing between requests, so any replica can take any of them."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote, unquote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from swarm.background import in_thread
from swarm.chat import Chat
from swarm.errors import NotFound, SwarmError, UsageError
from swarm.events import Event, Turn
from swarm.runtime import Runtime
from swarm.server.access import Access
from swarm.server.openai_schema import Completion, CompletionWriter, Finish, HttpError, json_response, parse
from swarm.server.turns import RunningTurns
from swarm.team.edges import guards_into
from swarm.threads.rows import ThreadRow

MAX_BODY_BYTES = 8_000_000
BODY_SECONDS = 30
# A client's older messages are joined into one. Only a summary would read them, and an entry for each takes seconds.
SEPARATE_MESSAGES = 2000
Handler = Callable[[Request, str], Awaitable[Response]]


@dataclass
class Service:
    runtime: Runtime
    access: Access
    turns: RunningTurns
    started: int = field(default_factory=lambda: int(time.time()))

    def app(self) -> Starlette:
        routes = [
            Route("/health", self._guarded(self.health, signed=False)),
            Route("/v1/models", self._guarded(self.models)),
            Route("/v1/models/{name:path}", self._guarded(self.models)),
            Route("/v1/chat/completions", self._guarded(self.complete), methods=["POST"]),
            Route("/v1/threads", self._guarded(self.threads)),
            Route("/v1/threads/{thread:path}/finish", self._guarded(self.finish), methods=["POST"]),
            Route("/v1/threads/{thread:path}", self._guarded(self.thread)),
        ]
        shared: dict[str, Any] = {
            "allow_methods": ["GET", "POST"],
            "allow_headers": ["*"],
            "expose_headers": ["x-thread-id"],
        }
        cors = [Middleware(CORSMiddleware, allow_origins=self.access.origins, **shared)] if self.access.origins else []
        return Starlette(routes=routes, middleware=cors, exception_handlers={HTTPException: _no_route, 500: _broken})

    async def health(self, request: Request, owner: str) -> Response:
        try:
            await in_thread(lambda: self.runtime.threads(limit=1))
        except SwarmError:  # anyone may ask, so the database is not named
            raise HttpError(503, "storage_unavailable", "The database cannot be reached.") from None
        return json_response({"status": "ok"})

    async def models(self, request: Request, owner: str) -> Response:
        self._check_model(name := request.path_params.get("name"))
        model = {"id": self.runtime.team.name, "object": "model", "created": self.started, "owned_by": "ringswarm"}
        return json_response(model if name else {"object": "list", "data": [model]})

    async def threads(self, request: Request, owner: str) -> Response:
        limit, offset = _number(request, "limit", 100, 1, 1000), _number(request, "offset", 0, 0, 10**9)
        rows = await in_thread(lambda: self.runtime.threads(owner=owner, limit=limit + 1, offset=offset))
        return json_response(
            {"object": "list", "data": [_shown(row) for row in rows[:limit]], "has_more": len(rows) > limit}
        )

    async def thread(self, request: Request, owner: str) -> Response:
        chat, row = await self._saved(request.path_params["thread"], owner)
        return json_response(
            await in_thread(lambda: _shown(row.as_dict()) | {"pending": chat.pending, "messages": chat.history()})
        )

    async def finish(self, request: Request, owner: str) -> Response:
        body = parse(Finish, await _read(request))
        chat, _ = await self._saved(request.path_params["thread"], owner)
        stream = chat.stream_finish(
            approve=body.approve,
            decisions=body.decisions,
            answer=body.answer,
            key=request.headers.get("idempotency-key"),
        )
        return self._whole(await self.turns.start(chat, stream, request).result(), {})

    async def complete(self, request: Request, owner: str) -> Response:
        self.turns.check_capacity()
        data, key = await _read(request), request.headers.get("idempotency-key")
        body = await in_thread(lambda: parse(Completion, data))
        self._check_model(body.model)
        if (named := request.headers.get("x-thread-id")) is not None:
            chat = self.runtime.chat(unquote(named.encode("latin-1")), values=body.values, owner=owner)
            stream, headers = chat.stream(body.text, key=key, resend=True), {"x-thread-id": quote(chat.thread_id)}
        elif key:
            raise UsageError("An Idempotency-Key needs an X-Thread-Id, since a request without a thread is not saved.")
        else:
            scratch, history = self.runtime.scratch(), await in_thread(lambda: self._believable(body.history))
            chat = scratch.chat(values=body.values, owner=owner)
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

    async def _saved(self, thread_id: str, owner: str) -> tuple[Chat, ThreadRow]:
        row = await in_thread(lambda: self.runtime.store.get(thread_id))
        if not row or row.owner != owner:
            raise NotFound(f'There is no thread "{thread_id}" of yours.')
        return self.runtime.chat(thread_id, owner=owner), row

    def _whole(self, turn: Turn, headers: dict[str, str]) -> Response:
        if error := HttpError.of_turn(turn):
            raise error
        headers = {"x-thread-id": quote(turn.thread_id)} if turn.pending else headers
        return json_response(CompletionWriter(self.runtime.team.name).whole(turn), headers=headers)

    def _check_model(self, name: str | None) -> None:
        if name not in (None, self.runtime.team.name, "swarm"):
            raise HttpError(404, "model_not_found", f'The model here is "{self.runtime.team.name}", not "{name:.80}".')

    def _guarded(self, handler: Handler, signed: bool = True) -> Callable[[Request], Awaitable[Response]]:
        async def route(request: Request) -> Response:
            try:
                self.access.check_source(request)
                return await handler(request, self.access.owner(request) if signed else "")
            except (HttpError, SwarmError) as error:
                return HttpError.of(error).response()

        return route


async def _read(request: Request) -> bytes:
    too_large = HttpError(413, "request_too_large", f"A request may be {MAX_BODY_BYTES // 10**6} MB at most.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for block in request.stream():
                body += block
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HttpError(408, "request_timeout", f"The request did not arrive within {BODY_SECONDS} seconds.") from None
    return bytes(body)


def _number(request: Request, name: str, default: int, least: int, most: int) -> int:
    text = request.query_params.get(name, str(default))
    if not (text.isdecimal() and len(text) < 12 and least <= int(text) <= most):
        raise UsageError(f"{name} is a whole number from {least} to {most:,}.")
    return int(text)


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key != "team"}  # that is a path on the server


def _no_route(request: Request, error: Any) -> Response:
    return HttpError(
        error.status_code, "unknown_url", f"There is no {request.method} {request.scope['path']}."
    ).response()


def _broken(request: Request, error: Exception) -> Response:
    return HttpError.of(error).response()
