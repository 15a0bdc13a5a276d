"""Visitors: customers who have not signed in."""

import ipaddress
import secrets
import time
from functools import partial

import jwt
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from swarm.server.access.signed import ip_address
from swarm.server.bodies import json_response
from swarm.server.dependencies import CurrentCaller, CurrentService
from swarm.server.errors import HttpError, to_customer
from swarm.server.openapi import answers, shapes
from swarm.server.route_class import GuardedRoute
from swarm.server.service import Service
from swarm.storage import quotas
from swarm.storage.owners import give_to_user
from swarm.storage.rows import VISITOR
from swarm.support.background import in_thread
from swarm.support.errors import Forbidden, LimitReached, UsageError

NEW_EACH_HOUR = 20  # from one address
TOKEN_SECONDS = 90 * 86400

router = APIRouter(route_class=GuardedRoute)


class Claim(BaseModel, extra="forbid"):
    token: str


@router.post("/v1/visitors", responses=answers(shapes.Visitor, 404, 429))
async def new_visitor(request: Request, service: CurrentService) -> Response:
    """Gives a token for a new anonymous customer. It needs none."""
    to_customer.set(True)
    _require_visitors(service)
    token = await in_thread(partial(_issue, service, request.client.host if request.client else ""))
    return json_response({"token": token}, headers={"cache-control": "no-store"})


@router.post("/v1/visitors/claim", responses=answers(shapes.Claimed, 404))
async def claim(service: CurrentService, caller: CurrentCaller, body: Claim) -> Response:
    """A customer who has signed in takes over the threads and facts that they had as a visitor."""
    _require_visitors(service)
    if not (user := caller.customer) or user.startswith(VISITOR):
        raise Forbidden("Only a customer who has signed in can claim a visitor's threads.")
    try:
        visitor = (await in_thread(partial(service.own_tokens.read, "visitor", body.token)))["sub"]
    except jwt.PyJWTError as error:
        raise UsageError(f"That is not a visitor's token: {error}") from None
    threads = await in_thread(partial(give_to_user, service.store, caller.owner, visitor, user))
    return json_response({"threads": threads})


def _require_visitors(service: Service) -> None:
    if not service.access.visitors:
        raise HttpError(404, "no_visitors", "This server takes no visitors. It needs --public for that.")


def _issue(service: Service, host: str) -> str:
    if isinstance(address := ip_address(host), ipaddress.IPv6Address):  # One subscriber has a whole /64 network.
        host = str(address.ipv4_mapped or int(address) >> 64)
    with service.store.database.transaction(write=True) as sql:
        quotas.drop_expired(sql)
        if (used := quotas.add(sql, ("address", host), 3600, 1)).total > NEW_EACH_HOUR:
            message = "Too many chats have been started from your network. Please try again later."
            raise LimitReached(message, used.until - time.time())
    return service.own_tokens.issue("visitor", VISITOR + secrets.token_hex(12), TOKEN_SECONDS)
