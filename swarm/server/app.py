"""The application. A server keeps nothing between requests, so any replica can take any of them."""

from typing import Any
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response

from swarm.background import in_thread
from swarm.chat import Chat
from swarm.errors import NotFound, SwarmError
from swarm.server import completions, console
from swarm.server.access import Caller
from swarm.server.openai_schema import CompletionWriter, Finish, HttpError, json_response, parse
from swarm.server.service import Service, query_number, read_body
from swarm.threads.rows import ThreadRow

__all__ = ["Service", "create_app"]


def create_app(service: Service) -> Starlette:
    threads, origins = Threads(service), service.access.origins
    routes = [
        service.route("/health", threads.health, signed=False),
        *completions.routes(service),
        service.route("/v1/threads", threads.threads),
        service.route("/v1/threads/{thread:path}/finish", threads.finish, "POST"),
        service.route("/v1/threads/{thread:path}", threads.thread),
        *console.routes(),
    ]
    shared: dict[str, Any] = {
        "allow_methods": ["GET", "POST", "DELETE"],
        "allow_headers": ["*"],
        "expose_headers": ["x-thread-id"],
    }
    cors = [Middleware(CORSMiddleware, allow_origins=origins, **shared)] if origins else []
    return Starlette(routes=routes, middleware=cors, exception_handlers={HTTPException: _no_route, 500: _broken})


class Threads:
    def __init__(self, service: Service) -> None:
        self.runtime, self.turns = service.runtime, service.turns

    async def health(self, request: Request, caller: Caller) -> Response:
        try:
            await in_thread(lambda: self.runtime.threads(limit=1))
        except SwarmError:  # anyone may ask, so the database is not named
            raise HttpError(503, "storage_unavailable", "The database cannot be reached.") from None
        return json_response({"status": "ok"})

    async def threads(self, request: Request, caller: Caller) -> Response:
        limit, offset = query_number(request, "limit", 100, 1, 1000), query_number(request, "offset", 0, 0, 10**9)
        rows = await in_thread(lambda: self.runtime.threads(owner=caller.owner, limit=limit + 1, offset=offset))
        return json_response(
            {"object": "list", "data": [_shown(row) for row in rows[:limit]], "has_more": len(rows) > limit}
        )

    async def thread(self, request: Request, caller: Caller) -> Response:
        chat, row = await self._saved(request.path_params["thread"], caller.owner)
        return json_response(
            await in_thread(lambda: _shown(row.as_dict()) | {"pending": chat.pending, "messages": chat.history()})
        )

    async def finish(self, request: Request, caller: Caller) -> Response:
        body = parse(Finish, await read_body(request))
        chat, _ = await self._saved(request.path_params["thread"], caller.owner)
        stream = chat.stream_finish(
            approve=body.approve,
            decisions=body.decisions,
            answer=body.answer,
            key=request.headers.get("idempotency-key"),
        )
        turn = await self.turns.start(chat, stream, request).result()
        if error := HttpError.of_turn(turn):
            raise error
        headers = {"x-thread-id": quote(turn.thread_id)} if turn.pending else {}
        return json_response(CompletionWriter(self.runtime.team.name).whole(turn), headers=headers)

    async def _saved(self, thread_id: str, owner: str) -> tuple[Chat, ThreadRow]:
        row = await in_thread(lambda: self.runtime.store.get(thread_id))
        if not row or row.owner != owner:
            raise NotFound(f'There is no thread "{thread_id}" of yours.')
        return self.runtime.chat(thread_id, owner=owner), row


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key != "team"}  # that is a path on the server


def _no_route(request: Request, error: Any) -> Response:
    return HttpError(
        error.status_code, "unknown_url", f"There is no {request.method} {request.scope['path']}."
    ).response()


def _broken(request: Request, error: Exception) -> Response:
    return HttpError.of(error).response()
