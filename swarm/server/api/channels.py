"""The route that a channel's service calls."""

import asyncio
from contextlib import suppress
from functools import partial

import httpx2
from fastapi import APIRouter, BackgroundTasks, Request

from swarm.server.channels.channel import Incoming
from swarm.server.channels.relay import Relay
from swarm.server.dependencies import CurrentService
from swarm.server.errors import HttpError
from swarm.server.log_lines import log_failure
from swarm.server.openapi import json_body
from swarm.server.route_class import GuardedRoute, read_body
from swarm.server.service import Service
from swarm.support.background import in_thread

ANSWER_SECONDS = 3  # Chatwoot waits for 5.
router = APIRouter(route_class=GuardedRoute)


@router.post(
    "/v1/channels/{channel}", status_code=204, responses={400: {}, 401: {}}, openapi_extra=json_body({"type": "object"})
)
async def hear_channel(service: CurrentService, channel: str, request: Request, later: BackgroundTasks) -> None:
    """A channel's webhook. It takes the service's own signature in place of a token."""
    relay, body = service.relays.get(channel), await read_body(request, files=False)
    if not (relay and relay.channel.is_signed(request.headers, body)):
        raise HttpError(401, "invalid_signature", "The signature is wrong or old, or the channel is not set up.")
    if not (incoming := relay.channel.read(body)):
        return
    work = asyncio.create_task(_receive(service, relay, incoming))
    if not (await asyncio.wait([work], timeout=ANSWER_SECONDS))[0]:
        later.add_task(_see_through, work, relay, incoming)
    elif not work.result():  # Chatwoot tries again after a 500, and then gives the conversation to its staff.
        raise HttpError(500, "not_taken", "That could not be taken just now. Send it again.")


async def _receive(service: Service, relay: Relay, incoming: Incoming) -> bool:
    try:
        thread_id = await in_thread(partial(relay.thread_of, incoming.conversation))
        async with service.arrivals.setdefault(thread_id, asyncio.Lock()):
            await relay.receive(thread_id, incoming)
    except Exception:
        log_failure(f"A request from {relay.name} could not be taken")
        return False
    return True


async def _see_through(work: "asyncio.Task[bool]", relay: Relay, incoming: Incoming) -> None:
    """The service has had its answer, so it will not send this again."""
    if not await work:
        with suppress(httpx2.HTTPError):
            await relay.give_to_staff(incoming)
