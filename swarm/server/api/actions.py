"""The routes that act in a thread: a user's decisions, and all that an operator does."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, Field, StrictBool, StrictInt

from swarm.graph.requests import Finish
from swarm.runtime.chat import Chat
from swarm.runtime.open_thread import stream_of
from swarm.server import cancelling
from swarm.server.access.ownership import audience_of, chat_for, require_ours
from swarm.server.bodies import json_response
from swarm.server.dependencies import (
    THREAD,
    CurrentBackEnd,
    CurrentCaller,
    CurrentOperator,
    CurrentService,
    IdempotencyKey,
)
from swarm.server.errors import HttpError
from swarm.server.openai.completions import CompletionWriter
from swarm.server.openapi import TURN_ERRORS, answers, shapes
from swarm.server.route_class import GuardedRoute
from swarm.server.turns import RunningTurn
from swarm.support.background import in_thread

router = APIRouter(prefix=THREAD, route_class=GuardedRoute)


class Decision(BaseModel, extra="forbid"):
    approve: StrictBool | None = None
    decisions: dict[str, StrictBool | str | dict[str, Any]] = {}
    answer: str | None = None
    detach: StrictBool = False


class StaffReply(BaseModel, extra="forbid"):
    text: str | None = None
    hand_to: str | None = None
    task: str | None = None
    after: StrictInt | None = Field(None, ge=0)


class Note(BaseModel, extra="forbid"):
    text: str
    for_agents: StrictBool = False


class Values(BaseModel, extra="forbid"):
    values: dict[str, Any]


class Label(BaseModel, extra="forbid"):
    turn: StrictInt | None = None
    good: StrictBool | None = None
    agent: str | None = None


async def _saved_chat(service: CurrentService, caller: CurrentCaller, thread: str) -> Chat:
    row = await service.saved(thread, caller)
    require_ours(service.runtime, row)
    return (
        chat_for(service.runtime, thread, caller) if caller.customer else service.runtime.chat(thread, owner=row.owner)
    )


async def _back_ends_chat(service: CurrentService, caller: CurrentBackEnd, thread: str) -> Chat:
    return await _saved_chat(service, caller, thread)


async def _operators_chat(service: CurrentService, caller: CurrentOperator, thread: str) -> Chat:
    return await _saved_chat(service, caller, thread)


SavedChat = Annotated[Chat, Depends(_saved_chat)]
BackEndsChat = Annotated[Chat, Depends(_back_ends_chat)]
OperatorsChat = Annotated[Chat, Depends(_operators_chat)]


@router.post("/finish", responses=answers(shapes.Completion, *TURN_ERRORS) | answers(shapes.Accepted, status=202))
async def finish(
    request: Request,
    service: CurrentService,
    caller: CurrentCaller,
    chat: SavedChat,
    body: Decision,
    key: IdempotencyKey = None,
) -> Response:
    asked = Finish.of(body.approve, body.decisions, body.answer, key, caller.operator)
    stream = stream_of(chat, replace(asked, detached=body.detach))
    running = service.turns.start(chat, stream, None if body.detach else request, staff=bool(caller.operator))
    if body.detach:
        return await _accepted(running)
    turn = await running.result()
    if error := HttpError.of_turn(turn, running.stopped):
        raise error
    shown = audience_of(service.runtime, caller.role).turn(turn)
    completion = CompletionWriter(service.runtime.team.name).whole(shown)
    return json_response(completion, headers={"x-thread-id": quote(turn.thread_id)} if turn.pending else {})


@router.post("/cancel", responses=answers(shapes.Cancelled, 404, 409))
async def cancel(service: CurrentService, caller: CurrentCaller, thread: str) -> Response:
    if await cancelling.cancel(service, await service.saved(thread, caller), bool(caller.operator)):
        return json_response({"cancelled": True})
    stuck = (await service.saved(thread, caller)).status == "running"
    return json_response({"cancelled": False, **({"reason": cancelling.NOT_STOPPED} if stuck else {})})


@router.post("/values", responses=answers(shapes.SavedValues, 404, 409))
async def set_values(chat: BackEndsChat, body: Values) -> Response:
    await in_thread(partial(chat.set_values, body.values))
    return json_response({"values": await in_thread(lambda: chat.values)})


@router.post("/reply", status_code=202, responses=answers(shapes.Accepted, *TURN_ERRORS, status=202))
async def reply(
    service: CurrentService, caller: CurrentOperator, chat: OperatorsChat, body: StaffReply, key: IdempotencyKey = None
) -> Response:
    stream = chat.stream_reply(
        body.text or "",
        operator=caller.operator or "",
        hand_to=body.hand_to or None,
        task=body.task or "",
        after=body.after,
        key=key,
    )
    return await _accepted(service.turns.start(chat, stream, staff=True))


@router.post("/notes", responses=answers(shapes.Accepted, 404, 409))
async def note(
    service: CurrentService, caller: CurrentOperator, chat: OperatorsChat, body: Note, key: IdempotencyKey = None
) -> Response:
    await in_thread(partial(chat.note, body.text, operator=caller.operator or "", for_agents=body.for_agents, key=key))
    service.turns.live.tell(chat.thread_id)
    return json_response({"thread_id": chat.thread_id})


@router.post("/labels", responses=answers(shapes.Labelled, 404, 409))
async def label(chat: OperatorsChat, body: Label) -> Response:
    return json_response({"turn": await in_thread(partial(chat.label, body.turn, good=body.good, agent=body.agent))})


@router.post("/takeover", responses=answers(shapes.Taken, 404, 409))
async def take_over(service: CurrentService, caller: CurrentOperator, chat: OperatorsChat) -> Response:
    taken = await in_thread(partial(chat.take_over, operator=caller.operator or ""))
    service.turns.live.tell(chat.thread_id)
    return json_response({"taken": taken})


async def _accepted(running: RunningTurn) -> Response:
    await running.accepted()
    return json_response({"thread_id": running.chat.thread_id}, 202)
