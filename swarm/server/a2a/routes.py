"""The routes that publish the team as an A2A agent. The SDK is slow to import, so the first request does that."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swarm.server.access import Caller
from swarm.server.openai.schema import HttpError
from swarm.server.service import Service
from swarm.support.background import in_thread
from swarm.support.install import extra_command

CARD = "/.well-known/agent-card.json"
ENDPOINT = "/v1/a2a"


def routes(service: Service) -> list[Route]:
    async def card(request: Request, caller: Caller) -> Response:
        response: Response = (await _module("card")).card_response(service, request, ENDPOINT)
        return response

    async def call(request: Request, caller: Caller) -> Response:
        response: Response = await (await _module("handler")).dispatch(service, request, caller)
        return response

    # The second card is for those who give the address that `swarm serve` prints.
    cards = [service.route(path, card, signed=False) for path in (CARD, f"/v1{CARD}")]
    return [*cards, service.route(ENDPOINT, call, "POST")]


async def _module(name: str) -> Any:
    if not (find_spec("a2a") and find_spec("sse_starlette")):
        advice = f"Install it with: {extra_command('a2a')}"
        raise HttpError(404, "missing_extra", f"To speak A2A, this server needs the a2a extra. {advice}")
    return await in_thread(partial(import_module, f"swarm.server.a2a.{name}"))
