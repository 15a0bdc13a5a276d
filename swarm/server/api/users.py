"""The routes that list and erase what is kept of a user."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from swarm.server.dependencies import CurrentCaller, CurrentService, StaffView
from swarm.server.errors import HttpError
from swarm.server.guard import GuardedRoute
from swarm.server.responses import json_response
from swarm.storage.erasing import erase_user, threads_of
from swarm.storage.rows import check_user
from swarm.support.background import in_thread
from swarm.support.errors import NotFound

router = APIRouter(route_class=GuardedRoute)


async def _owner(caller: CurrentCaller, staff: StaffView) -> str | None:
    """None stands for every token."""
    return None if staff else caller.owner


Owner = Annotated[str | None, Depends(_owner)]
# In the query, because both a user's id and a fact's id may hold slashes.
User = Annotated[str, Query(description="Name the user, with ?user=ID.")]


@router.get("/v1/memories")
async def list_facts(service: CurrentService, owner: Owner, user: User) -> Response:
    facts = await in_thread(partial(service.runtime.memories, user, owner=owner))
    return json_response({"object": "list", "data": facts})


@router.delete("/v1/memories")
async def forget_all(service: CurrentService, owner: Owner, user: User) -> Response:
    return json_response({"facts": await in_thread(partial(service.runtime.forget, user, owner=owner))})


@router.delete("/v1/memories/{fact:path}")
async def forget(service: CurrentService, owner: Owner, user: User, fact: str) -> Response:
    try:
        return json_response({"facts": await in_thread(partial(service.runtime.forget, user, fact, owner=owner))})
    except NotFound as error:
        raise HttpError(404, "fact_not_found", str(error)) from None


@router.delete("/v1/users/{user:path}")
async def erase(service: CurrentService, caller: CurrentCaller, owner: Owner, user: str) -> Response:
    threads = await in_thread(partial(threads_of, service.store, check_user(user), owner))
    try:
        return json_response(await in_thread(partial(erase_user, service.store, user, owner, bool(caller.operator))))
    finally:
        for thread_id in threads:
            service.deleted(thread_id)
