"""The routes that list and erase what is kept of a user."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from swarm.server.bodies import json_response
from swarm.server.dependencies import CurrentCaller, CurrentService, View
from swarm.server.errors import NO_RETRY, HttpError
from swarm.server.openapi import answers, shapes
from swarm.server.route_class import GuardedRoute
from swarm.storage.erasing import erase_user, threads_of
from swarm.storage.owners import NONE, has_orphans, owner_of_token, owners_of_user
from swarm.storage.rows import check_user
from swarm.support.background import in_thread
from swarm.support.errors import Forbidden, NotFound, UsageError

router = APIRouter(route_class=GuardedRoute)


async def _owner(
    caller: CurrentCaller,
    view: View,
    owner: Annotated[str, Query(description="For staff: whose user it is, as `owners` names them.")] = "",
) -> str | None:
    """None stands for every token."""
    if view == "staff":
        return "" if owner == NONE else owner or None
    if owner:
        raise Forbidden("Only an operator can name an owner.")
    return caller.owner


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
    def under_each_owner() -> dict[str, Any]:
        owners = owners_of_user(service.store, check_user(user))
        facts = [fact | {"owner": one or NONE} for one in owners for fact in service.runtime.memories(user, owner=one)]
        return {"data": facts, "owners": [one or NONE for one in owners]}

    if owner is None:
        return json_response({"object": "list", **await in_thread(under_each_owner)})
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
async def erase(service: CurrentService, caller: CurrentCaller, view: View, owner: Owner, user: str) -> Response:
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
    if view == "staff" or not await in_thread(orphans):
        return json_response(gone)
    if not alone:
        return json_response(gone | {"may_be_incomplete": True})
    message = "Some older threads of this user could not be erased, and need a member of staff."
    if not caller.customer:
        message += " They belong to a token that was replaced. See `swarm owners list` and `swarm owners give`."
    raise HttpError(409, "orphaned_threads", message, NO_RETRY)
