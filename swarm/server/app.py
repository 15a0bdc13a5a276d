"""The application. A server keeps nothing between requests, so any replica can take any of them."""

from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response

from swarm.documents.attachments import MAX_BYTES, MAX_FILES, MAX_MESSAGE_BYTES, PICTURES
from swarm.server.a2a import routes as a2a
from swarm.server.access import Caller
from swarm.server.api import actions, threads
from swarm.server.console import routes as console
from swarm.server.openai import completions
from swarm.server.openai.schema import HttpError, json_response
from swarm.server.own_threads import audience_of
from swarm.server.service import Service
from swarm.support.background import in_thread
from swarm.support.errors import SwarmError
from swarm.team.edges import edges_of
from swarm.team.spec import has_memory, members

__all__ = ["Service", "create_app"]


def create_app(service: Service) -> Starlette:
    routes = [
        service.route("/health", partial(_health, service), signed=False),
        service.route("/v1/team", partial(_team, service)),
        *completions.routes(service),
        *actions.routes(service),
        *threads.routes(service),
        *a2a.routes(service),
        *console.routes(),
    ]
    shared: dict[str, Any] = {
        "allow_methods": ["GET", "POST", "DELETE"],
        "allow_headers": ["*"],
        "expose_headers": ["x-thread-id"],
    }
    origins = service.access.origins
    cors = [Middleware(CORSMiddleware, allow_origins=origins, **shared)] if origins else []
    return Starlette(routes=routes, middleware=cors, exception_handlers={HTTPException: _no_route, 500: _broken})


async def _health(service: Service, request: Request, caller: Caller) -> Response:
    try:
        await in_thread(lambda: service.runtime.threads(limit=1))
    except SwarmError:  # anyone may ask, so the database is not named
        raise HttpError(503, "storage_unavailable", "The database cannot be reached.") from None
    return json_response({"status": "ok"})


async def _team(service: Service, request: Request, caller: Caller) -> Response:
    runtime, team = service.runtime, service.runtime.team
    roster, audience, agents = runtime.compile().roster, audience_of(runtime, caller.may_operate), []
    for name, member in members(team).items():
        running = roster.members.get(name) if runtime.routing != "single" else None
        tools = list((running or member).tools)  # A running member also has its MCP servers' tools.
        tools = [tool for tool in tools if audience.sees_tool(name if running else roster.entry, tool)]
        agents += [
            {"name": name, "description": member.agent.description, "human": member.kind.is_staff, "tools": tools}
        ]
    edges = [dict(zip(("source", "target", "label"), edge, strict=True)) for edge in edges_of(team, runtime.routing)]
    about = {"name": team.name, "routing": runtime.routing, "entry": team.entry, "ring": list(team.ring)}
    access = {"operator": caller.may_operate, "tokens": service.access.needs_token}
    limits = {"bytes": MAX_BYTES, "files": MAX_FILES, "message_bytes": MAX_MESSAGE_BYTES, "pictures": PICTURES}
    takes = {"memory": has_memory(team), "attachments": limits}
    return json_response(about | {"agents": agents, "edges": edges} | access | takes)


def _no_route(request: Request, error: Any) -> Response:
    return HttpError(
        error.status_code, "unknown_url", f"There is no {request.method} {request.scope['path']}."
    ).response()


def _broken(request: Request, error: Exception) -> Response:
    return HttpError.of(error).response()
