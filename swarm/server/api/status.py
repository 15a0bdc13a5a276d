"""The routes that describe the server: its health, its team, and how the team is doing."""

from functools import partial
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from swarm.documents.attachments import MAX_BYTES, MAX_FILES, MAX_MESSAGE_BYTES
from swarm.documents.pictures import MAX_PICTURE_BYTES, PICTURES
from swarm.server.access.ownership import audience_of
from swarm.server.bodies import json_response
from swarm.server.dependencies import CurrentCaller, CurrentService, current_operator
from swarm.server.errors import HttpError
from swarm.server.openapi import answers, shapes
from swarm.server.route_class import MAX_UPLOAD_BYTES, GuardedRoute
from swarm.storage.stats import stats_of
from swarm.support.background import in_thread
from swarm.support.errors import SwarmError
from swarm.support.periods import seconds_in
from swarm.team.edges import edges_of
from swarm.team.spec import has_memory, members

router = APIRouter(route_class=GuardedRoute)


@router.get("/health", responses=answers(shapes.Health))
async def health(service: CurrentService) -> Response:
    try:
        await in_thread(lambda: service.runtime.threads(limit=1))
    except SwarmError:  # This route needs no token, so its message does not name the database.
        raise HttpError(503, "storage_unavailable", "The database cannot be reached.") from None
    return json_response({"status": "ok"})


@router.get("/openapi.json", responses=answers(shapes.Object))
async def openapi(request: Request) -> Response:
    """This description."""
    servers = [{"url": quote(request.scope.get("root_path") or "/")}]
    return json_response(await in_thread(request.app.state.description) | {"servers": servers})


@router.get("/v1/team", responses=answers(shapes.Team))
async def describe_team(service: CurrentService, caller: CurrentCaller) -> Response:
    runtime, team = service.runtime, service.runtime.team
    limits = {"bytes": MAX_BYTES, "files": MAX_FILES, "message_bytes": MAX_MESSAGE_BYTES, "pictures": PICTURES}
    limits |= {"picture_bytes": MAX_PICTURE_BYTES, "upload_bytes": MAX_UPLOAD_BYTES}
    takes = {"memory": has_memory(team), "attachments": limits}
    if caller.customer:
        return json_response({"name": team.name, "user": caller.customer} | takes)
    roster, audience, agents = (
        runtime.compile().roster,
        audience_of(runtime, "staff" if caller.may_operate else "back_end"),
        [],
    )
    for name, member in members(team).items():
        running = roster.members.get(name) if runtime.routing != "single" else None
        tools = list((running or member).tools)  # A running member also has its MCP servers' tools.
        tools = [tool for tool in tools if audience.sees_tool(name if running else roster.entry, tool)]
        human = member.kind.is_staff
        agents.append({"name": name, "description": member.agent.description, "human": human, "tools": tools})
    edges = [dict(zip(("source", "target", "label"), edge, strict=True)) for edge in edges_of(team, runtime.routing)]
    about = {"name": team.name, "routing": runtime.routing, "entry": team.entry, "ring": list(team.ring)}
    access = {"operator": caller.may_operate, "tokens": service.access.needs_token}
    return json_response(about | {"agents": agents, "edges": edges} | access | takes)


@router.get("/metrics", dependencies=[Depends(current_operator)], responses=answers(None, media=("text/plain",)))
async def metrics(service: CurrentService) -> Response:
    return Response(await in_thread(service.monitor.exposition), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/stats", dependencies=[Depends(current_operator)], responses=answers(shapes.Stats))
async def stats(service: CurrentService, since: str = "7d") -> Response:
    return json_response(await in_thread(partial(stats_of, service.store.database, seconds_in(since))))
