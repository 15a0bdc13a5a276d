"""The routes that publish the team as an A2A agent. The SDK is slow to import, so the first request imports it."""

import hashlib
import json
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from swarm.server.bodies import json_response
from swarm.server.dependencies import CurrentCaller, CurrentService, current_caller
from swarm.server.errors import HttpError
from swarm.server.openapi import answers, json_body, object_with, shapes
from swarm.server.route_class import GuardedRoute
from swarm.support.background import in_thread
from swarm.support.install import extra_command

ENDPOINT = "/v1/a2a"
# The card depends on the token and on a proxy's headers, so only the caller may keep it.
_CARD_CACHING = {"cache-control": "private, max-age=300", "vary": "authorization"}
_RPC = object_with(jsonrpc={"const": "2.0"})
_CALL = object_with(jsonrpc={"const": "2.0"}, method={"type": "string"})

router = APIRouter(route_class=GuardedRoute)


@router.get("/.well-known/agent-card.json", responses=answers(shapes.AgentCard, 404))
# For clients that were given the address that `swarm serve` prints.
@router.get("/v1/.well-known/agent-card.json", name="agent_card_under_v1", responses=answers(shapes.AgentCard, 404))
async def agent_card(request: Request, service: CurrentService) -> Response:
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else request.url.scheme
    url = f"{scheme}://{request.headers['host']}{quote(request.scope.get('root_path', ''))}{ENDPOINT}"
    card = (await _module("card")).card_of(service, url, detailed=await _has_token(request))
    tag = f'"{hashlib.sha256(json.dumps(card, sort_keys=True).encode()).hexdigest()[:20]}"'
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=_CARD_CACHING | {"etag": tag})
    return json_response(card, headers=_CARD_CACHING | {"etag": tag})


@router.post(ENDPOINT, responses=answers(shapes.RpcAnswer, 404, 429, stream=_RPC), openapi_extra=json_body(_CALL))
# Some clients add a slash to the card's URL, and follow no redirect.
@router.post(f"{ENDPOINT}/", include_in_schema=False)
async def json_rpc(request: Request, service: CurrentService, caller: CurrentCaller) -> Response:
    """A2A over JSON-RPC. A bad body gets 200, with one of JSON-RPC's own errors."""
    response: Response = await (await _module("handler")).dispatch(service, request, caller)
    return response


async def _has_token(request: Request) -> bool:
    try:
        return not (await current_caller(request)).customer
    except HttpError:
        return False


async def _module(name: str) -> Any:
    if not (find_spec("a2a") and find_spec("sse_starlette")):
        advice = f"Install it with: {extra_command('a2a')}"
        raise HttpError(404, "missing_extra", f"To speak A2A, this server needs the a2a extra. {advice}")
    return await in_thread(partial(import_module, f"swarm.server.a2a.{name}"))
