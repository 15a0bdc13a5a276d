"""The users within a token: whose thread a request makes, and the routes that list and erase what is kept of them."""

from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swarm.background import in_thread
from swarm.chat import Chat
from swarm.errors import NotFound, UsageError
from swarm.runtime import Runtime
from swarm.server.access import Caller, as_staff
from swarm.server.openai_schema import HttpError, json_response
from swarm.server.service import Service
from swarm.team.has_memory import has_memory
from swarm.threads.erasing import erase_user, threads_of
from swarm.threads.rows import ThreadRow, check_user


class _FirstUsersChat(Chat):
    """Passes over its user if another request has given the thread one since it was read."""

    def _check_owner(self, row: ThreadRow) -> None:
        self._user = row.user or self._user
        super()._check_owner(row)


def chat_for(
    runtime: Runtime, thread_id: str, owner: str, values: dict[str, Any] | None, user: Any, row: ThreadRow | None = None
) -> Chat:
    """The thread of a request, with its `user` as it was given. `row` is that thread, if it is saved."""
    kind = Chat if has_memory(runtime.team) else _FirstUsersChat
    return kind(runtime, thread_id, values, owner, user=_user_for(runtime, user, row))


def _user_for(runtime: Runtime, given: Any, row: ThreadRow | None) -> str | None:
    """The user as whom a request acts in the thread `row`, which is the caller's own.

    Many clients fill `user` for purposes of their own, so a team without memory passes over one that does not fit.
    """
    if given is None or given == "":
        return None
    try:
        user = check_user(given)
        if row and row.user not in ("", user):
            raise HttpError(403, "other_user", f'The thread "{row.thread_id}" belongs to another user.')
    except (UsageError, HttpError):
        if has_memory(runtime.team):
            raise
        return None
    return user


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
