"""The users within a token: whose thread a request makes, and the routes that list and erase what is kept of them."""

from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swarm.runtime.chat import Chat
from swarm.runtime.runtime import Runtime
from swarm.server.access import Caller, as_staff
from swarm.server.openai.schema import HttpError, json_response
from swarm.server.service import Service
from swarm.storage.erasing import erase_user, threads_of
from swarm.storage.rows import ThreadRow, check_user
from swarm.support.background import in_thread
from swarm.support.errors import NotFound, OtherUser, UsageError


def chat_for(
    runtime: Runtime,
    thread: str | None,
    owner: str,
    values: dict[str, Any] | None,
    user: Any,
    row: ThreadRow | None = None,
) -> Chat:
    """The thread of a request, for the `user` that it names. `row` is that thread, if it is saved."""
    user = None if user is None or user == "" else check_user(user)
    if user and row and row.owner == owner and row.user not in ("", user):
        raise OtherUser(f'The thread "{row.thread_id}" belongs to another user.')
    return runtime.chat(thread, values=values, owner=owner, user=user)


def routes(service: Service) -> list[Route]:
    """A fact's user goes in the query: an id may hold slashes, and must not be taken for another's."""
    users = Users(service)
    return [
        service.route("/v1/memories", users.memories),
        service.route("/v1/memories", users.forget, "DELETE"),
        service.route("/v1/memories/{fact:path}", users.forget, "DELETE"),
        service.route("/v1/users/{user:path}", users.erase, "DELETE"),
    ]


class Users:
    def __init__(self, service: Service) -> None:
        self.runtime, self.store, self.live = service.runtime, service.runtime.store, service.turns.live

    async def memories(self, request: Request, caller: Caller) -> Response:
        facts = await in_thread(partial(self.runtime.memories, _named(request), owner=_owner(request, caller)))
        return json_response({"object": "list", "data": facts})

    async def forget(self, request: Request, caller: Caller) -> Response:
        user, fact = _named(request), request.path_params.get("fact")
        try:
            gone = await in_thread(partial(self.runtime.forget, user, fact, owner=_owner(request, caller)))
        except NotFound as error:
            raise HttpError(404, "fact_not_found", str(error)) from None
        return json_response({"facts": gone})

    async def erase(self, request: Request, caller: Caller) -> Response:
        user, owner = check_user(request.path_params["user"]), _owner(request, caller)
        threads = await in_thread(partial(threads_of, self.store, user, owner))
        try:
            return json_response(await in_thread(partial(erase_user, self.store, user, owner, bool(caller.operator))))
        finally:
            for name in threads:
                self.runtime.states.pop(name, None)
                self.live.tell(name)


def _named(request: Request) -> str:
    if "user" not in request.query_params:
        raise UsageError("Name the user, with ?user=ID.")
    return request.query_params["user"]


def _owner(request: Request, caller: Caller) -> str | None:
    return None if as_staff(request, caller) else caller.owner
