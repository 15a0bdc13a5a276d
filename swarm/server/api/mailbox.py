"""The routes that put messages, events and timers in a thread's mailbox."""

import asyncio
from dataclasses import replace
from functools import partial

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt

from swarm.graph.requests import Send
from swarm.runtime.open_thread import post, stream_of
from swarm.server.access.ownership import chat_for, require_ours
from swarm.server.api.actions import BackEndsChat
from swarm.server.bodies import json_response
from swarm.server.clients.files import files_in
from swarm.server.dependencies import THREAD, CurrentCaller, CurrentService, IdempotencyKey
from swarm.server.errors import HttpError
from swarm.server.openapi import TURN_ERRORS, answers, shapes
from swarm.server.route_class import GuardedRoute, MessageRoute
from swarm.support.background import in_thread

router = APIRouter(prefix=THREAD, route_class=GuardedRoute)


class File(BaseModel, extra="forbid"):
    name: str = ""
    data: str


class Message(BaseModel, extra="forbid"):
    text: str = ""
    attachments: list[File] = []
    values: dict[str, object] | None = None
    user: str | None = None
    after: StrictInt | None = Field(None, ge=0)
    decides: StrictBool = False
    timezone_hint: str | None = Field(None, max_length=64)


class Notification(BaseModel, extra="forbid"):
    text: str
    after: StrictInt | StrictFloat = 0


class TimerId(BaseModel, extra="forbid"):
    id: str


async def send_message(
    service: CurrentService, caller: CurrentCaller, thread: str, body: Message, key: IdempotencyKey = None
) -> Response:
    """Only the thread's owner can write as its user. An operator uses /reply."""
    async with service.arrivals.setdefault(thread, asyncio.Lock()):
        blocks = [{"type": "file", "filename": file.name, "data": file.data} for file in body.attachments]
        files = await in_thread(partial(files_in, blocks)) if blocks else ()
        row = await in_thread(partial(service.store.get, thread))
        if row and caller.owns(row):
            require_ours(service.runtime, row)
        chat = chat_for(service.runtime, thread, caller, body.values, body.user, row)
        sure, decides = body.after is not None, body.decides
        last = row.last_seq if row else 0
        seen = last if body.after is None else min(body.after, last)  # Nobody has read what is yet to be written.
        message = Send.of(body.text, files, key, resend=True, detached=True, seen=seen, sure=sure, decides=decides)
        message = replace(message, timezone_hint=body.timezone_hint)
        if service.turns.room > 0 or not (row and row.status == "running"):
            try:
                await service.turns.start(chat, stream_of(chat, message)).accepted()
                return json_response({"thread_id": thread}, 202)
            except HttpError as error:
                if error.code not in ("thread_busy", "turn_cancelled"):  # Stop ends a turn, and drops no message.
                    raise
        await post(chat, message)
    return json_response({"thread_id": thread, "queued": True}, 202)


router.add_api_route(
    "/messages",
    send_message,
    methods=["POST"],
    status_code=202,
    responses=answers(shapes.Accepted, *TURN_ERRORS, status=202),
    route_class_override=MessageRoute,
)


@router.post("/notify", status_code=202, responses=answers(shapes.EventAccepted, 404, 409, 429, status=202))
async def notify(chat: BackEndsChat, body: Notification, key: IdempotencyKey = None) -> Response:
    name = await in_thread(partial(chat.post_event, body.text, after=body.after, key=key))
    return json_response({"thread_id": chat.thread_id, "id": name}, 202)


@router.post("/cancel-timer", responses=answers(shapes.Cancelled, 404, 409))
async def cancel_timer(chat: BackEndsChat, body: TimerId) -> Response:
    return json_response({"cancelled": await in_thread(partial(chat.cancel_timer, body.id))})
