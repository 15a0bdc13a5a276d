"""The routes that list and erase what is kept of a user."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from swarm.server.bodies import json_response
from swarm.server.dependencies import CurrentCaller, CurrentService, View
from swarm.server.errors import NO_RETRY, HttpError
from swarm.server.openapi import answers, shapes
from swarm.server.route_class import GuardedRoute
from swarm.storage.erasing import erase_user, threads_of
from swarm.storage.owners import has_orphans, owner_of_token
from swarm.storage.rows import check_user
from swarm.support.background import in_thread
from swarm.support.errors import NotFound, UsageError

router = APIRouter(route_class=GuardedRoute)


async def _owner(caller: CurrentCaller, view: View) -> str | None:
    """None stands for every token."""
    return None if view == "staff" else caller.owner


async def _user(
    caller: CurrentCaller,
    # In the query, because both a user's id and a fact's id may hold slashes.
    user: Annotated[str | None, Query(description="Name the user, with ?user=ID.")] = None,
) -> str:
    if (named := caller.user_named(user)) is None:
        raise UsageError("Name the user, with ?user=ID.")
    return named


Owner = Annotated[str | None, Depends(_owner)]
User = Annotated[str, Depends(_user)]


@router.get("/v1/memories", responses=answers(shapes.Facts))
async def list_facts(service: CurrentService, owner: Owner, user: User) -> Response:
    facts = await in_thread(partial(service.runtime.memories, user, owner=owner))
    return json_response({"object": "list", "data": facts})


@router.delete("/v1/memories", responses=answers(shapes.Forgotten))
async def forget_all(service: CurrentService, owner: Owner, user: User) -> Response:
    return json_response({"facts": await in_thread(partial(service.runtime.forget, user, owner=owner))})


@router.delete("/v1/memories/{fact:path}", responses=answers(shapes.Forgotten, 404))
async def forget(service: CurrentService, owner: Owner, user: User, fact: str) -> Response:
    try:
        return json_response({"facts": await in_thread(partial(service.runtime.forget, user, fact, owner=owner))})
    except NotFound as error:
        raise HttpError(404, "fact_not_found", str(error)) from None


@router.delete("/v1/users/{user:path}", responses=answers(shapes.Erased, 409))
async def erase(service: CurrentService, caller: CurrentCaller, owner: Owner, user: str) -> Response:
    caller.user_named(user)
    threads = await in_thread(partial(threads_of, service.store, check_user(user), owner))
    try:
        gone = await in_thread(partial(erase_user, service.store, user, owner, bool(caller.operator)))
    finally:
        for thread_id in threads:
            service.deleted(thread_id)
    back_ends = service.access.back_ends
    known, alone = back_ends | set(map(owner_of_token, service.access.operators)), len(back_ends) < 2
    # Among several back ends, an orphan may be another's, so the answer must not depend on the user.
    orphans = partial(has_orphans, service.store, service.runtime.reference, known, user if alone else None)
    if owner is None or not await in_thread(orphans):
        return json_response(gone)
    if not alone:
        return json_response(gone | {"may_be_incomplete": True})
    message = "Some older threads of this user could not be erased, and need a member of staff."
    if not caller.customer:
        message += " They belong to a token that was replaced. See `swarm owners list` and `swarm owners give`."
    raise HttpError(409, "orphaned_threads", message, NO_RETRY)
