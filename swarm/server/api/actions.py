"""The routes that act in a thread: a user's messages and decisions, and all that an operator does."""

from functools import partial
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swarm.runtime.chat import Chat
from swarm.server import cancelling
from swarm.server.access import Caller
from swarm.server.api.threads import THREAD
from swarm.server.api.users import chat_for
from swarm.server.clients.files import files_in
from swarm.server.openai.schema import CompletionWriter, Finish, HttpError, json_response, parse
from swarm.server.own_threads import audience_of, require_ours
from swarm.server.service import Service, read_body
from swarm.server.turns import RunningTurn
from swarm.support.background import in_thread


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class File(_Body):
    name: str = ""
    data: str


class Message(_Body):
    text: str = ""
    attachments: list[File] = []
    values: dict[str, Any] | None = None
    user: str | None = None


class Decision(Finish):
    detach: StrictBool = False


class ReplyBody(_Body):
    text: str | None = None
    hand_to: str | None = None
    task: str | None = None
    after: StrictInt | None = Field(None, ge=0)


class Note(_Body):
    text: str
    for_agents: StrictBool = False


class Values(_Body):
    values: dict[str, Any]


class Label(_Body):
    turn: StrictInt | None = None
    good: StrictBool | None = None
    agent: str | None = None


def routes(service: Service) -> list[Route]:
    actions = Actions(service)
    return [
        service.route(f"{THREAD}/messages", actions.message, "POST"),
        service.route(f"{THREAD}/finish", actions.finish, "POST"),
        service.route(f"{THREAD}/cancel", actions.cancel, "POST"),
        service.route(f"{THREAD}/values", actions.set_values, "POST"),
        service.route(f"{THREAD}/reply", actions.reply, "POST", staff=True),
        service.route(f"{THREAD}/notes", actions.note, "POST", staff=True),
        service.route(f"{THREAD}/labels", actions.label, "POST", staff=True),
        service.route(f"{THREAD}/takeover", actions.take_over, "POST", staff=True),
    ]


class Actions:
    def __init__(self, service: Service) -> None:
        self.service, self.runtime, self.turns = service, service.runtime, service.turns

    async def message(self, request: Request, caller: Caller) -> Response:
        """Only a thread's owner writes as its user. An operator replies."""
        self.turns.check_capacity()
        body = parse(Message, await read_body(request, files=True))
        blocks = [{"type": "file", "filename": file.name, "data": file.data} for file in body.attachments]
        files = await in_thread(partial(files_in, blocks)) if blocks else ()
        thread_id = request.path_params["thread"]
        found = await in_thread(partial(self.runtime.store.get, thread_id))
        if row := found if found and found.owner == caller.owner else None:
            require_ours(self.runtime, row)
        chat = chat_for(self.runtime, thread_id, caller.owner, body.values, body.user, row)
        stream = chat.stream(body.text, attach=files, key=_key(request), resend=True)
        return await _accepted(self.turns.start(chat, stream))

    async def finish(self, request: Request, caller: Caller) -> Response:
        body, chat = parse(Decision, await read_body(request)), await self._chat(request, caller)
        stream = chat.stream_finish(
            approve=body.approve,
            decisions=body.decisions,
            answer=body.answer,
            key=_key(request),
            operator=caller.operator,
        )
        running = self.turns.start(chat, stream, None if body.detach else request, staff=bool(caller.operator))
        if body.detach:
            return await _accepted(running)
        turn = await running.result()
        if error := HttpError.of_turn(turn):
            raise error
        shown = audience_of(self.runtime, bool(caller.operator)).turn(turn)
        reply = CompletionWriter(self.runtime.team.name).whole(shown)
        return json_response(reply, headers={"x-thread-id": quote(turn.thread_id)} if turn.pending else {})

    async def cancel(self, request: Request, caller: Caller) -> Response:
        row = await self.service.saved(request.path_params["thread"], caller)
        if await cancelling.cancel(self.service, row, bool(caller.operator)):
            return json_response({"cancelled": True})
        stuck = (await self.service.saved(row.thread_id, caller)).status == "running"
        return json_response({"cancelled": False, **({"reason": cancelling.NOT_STOPPED} if stuck else {})})

    async def reply(self, request: Request, caller: Caller) -> Response:
        body, chat = parse(ReplyBody, await read_body(request)), await self._chat(request, caller)
        stream = chat.stream_reply(
            body.text or "",
            operator=caller.operator or "",
            hand_to=body.hand_to or None,
            task=body.task or "",
            after=body.after,
            key=_key(request),
        )
        return await _accepted(self.turns.start(chat, stream, staff=True))

    async def note(self, request: Request, caller: Caller) -> Response:
        body, chat = parse(Note, await read_body(request)), await self._chat(request, caller)
        note = partial(chat.note, operator=caller.operator or "", for_agents=body.for_agents, key=_key(request))
        await in_thread(partial(note, body.text))
        self.turns.live.tell(chat.thread_id)
        return json_response({"thread_id": chat.thread_id})

    async def set_values(self, request: Request, caller: Caller) -> Response:
        body, chat = parse(Values, await read_body(request)), await self._chat(request, caller)
        await in_thread(partial(chat.set_values, body.values))
        return json_response({"values": await in_thread(lambda: chat.values)})

    async def label(self, request: Request, caller: Caller) -> Response:
        body, chat = parse(Label, await read_body(request)), await self._chat(request, caller)
        return json_response(
            {"turn": await in_thread(partial(chat.label, body.turn, good=body.good, agent=body.agent))}
        )

    async def take_over(self, request: Request, caller: Caller) -> Response:
        chat = await self._chat(request, caller)
        taken = await in_thread(partial(chat.take_over, operator=caller.operator or ""))
        self.turns.live.tell(chat.thread_id)
        return json_response({"taken": taken})

    async def _chat(self, request: Request, caller: Caller) -> Chat:
        row = await self.service.saved(request.path_params["thread"], caller)
        require_ours(self.runtime, row)
        return self.runtime.chat(row.thread_id, owner=row.owner)


async def _accepted(running: RunningTurn) -> Response:
    await running.accepted()
    return json_response({"thread_id": running.chat.thread_id}, 202)


def _key(request: Request) -> str | None:
    return request.headers.get("idempotency-key")
