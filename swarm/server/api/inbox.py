"""The routes with which staff work through the inbox."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, StrictBool, StrictInt

from swarm.runtime.runtime import Runtime
from swarm.server.api.actions import OperatorsChat
from swarm.server.api.threads import Limit, Offset, without_team_path
from swarm.server.bodies import json_response
from swarm.server.dependencies import THREAD, CurrentOperator, CurrentService, IdempotencyKey
from swarm.server.openapi import TURN_ERRORS, answers, shapes
from swarm.server.route_class import GuardedRoute
from swarm.storage import feedback, queue
from swarm.storage.rows import ThreadRow, select_threads
from swarm.support.background import in_thread

OTHER_THREADS = 10
Show = Annotated[queue.Show, Query(description="show is all, mine, unclaimed, failure or feedback.")]

router = APIRouter(route_class=GuardedRoute)


class Claim(BaseModel, extra="forbid"):
    take: StrictBool = False


class Close(BaseModel, extra="forbid"):
    after: StrictInt | None = Field(None, ge=0)


class DealtWith(BaseModel, extra="forbid"):
    turn: StrictInt | None = Field(None, ge=1)


@router.get("/v1/inbox", responses=answers(shapes.Inbox))
async def inbox(
    service: CurrentService, caller: CurrentOperator, show: Show = "all", limit: Limit = 100, offset: Offset = 0
) -> Response:
    def read() -> dict[str, Any]:
        with service.store.database.transaction() as sql:
            rows = queue.rows(sql, limit + 1, offset, show, caller.operator or "")
            page = {"object": "list", "data": list(map(without_team_path, rows[:limit])), "has_more": len(rows) > limit}
            return page | queue.summary(sql, caller.operator or "")

    return json_response(await in_thread(read))


@router.get("/v1/inbox/{thread:path}", responses=answers(shapes.ThreadContext, 404))
async def thread_context(service: CurrentService, caller: CurrentOperator, thread: str) -> Response:
    """Who has claimed a thread, its feedback, and its customer's facts and other threads under the same back end."""
    return json_response(await in_thread(partial(_context, service.runtime, await service.saved(thread, caller))))


@router.post(f"{THREAD}/claim", responses=answers(shapes.Claim, 404, 409))
async def claim_thread(caller: CurrentOperator, chat: OperatorsChat, body: Claim) -> Response:
    await in_thread(partial(chat.claim, operator=caller.operator or "", take=body.take))
    return json_response({"thread_id": chat.thread_id, "claimed_by": caller.operator})


@router.post(f"{THREAD}/release", responses=answers(shapes.Claim, 404, 409))
async def release_thread(caller: CurrentOperator, chat: OperatorsChat) -> Response:
    await in_thread(partial(chat.release, operator=caller.operator or ""))
    return json_response({"thread_id": chat.thread_id, "claimed_by": None})


@router.post(f"{THREAD}/close", status_code=202, responses=answers(shapes.Accepted, *TURN_ERRORS, status=202))
async def close_thread(
    service: CurrentService, caller: CurrentOperator, chat: OperatorsChat, body: Close, key: IdempotencyKey = None
) -> Response:
    """Take a thread out of the inbox. `after` is the `seq` up to which the operator has read it."""
    stream = chat.stream_close_thread(operator=caller.operator or "", after=body.after, key=key)
    await service.turns.start(chat, stream, staff=True).accepted()
    return json_response({"thread_id": chat.thread_id}, 202)


@router.post(f"{THREAD}/dealt-with", responses=answers(shapes.Accepted, 404))
async def deal_with_feedback(caller: CurrentOperator, chat: OperatorsChat, body: DealtWith) -> Response:
    """Mark the bad feedback on one turn, by default on all, as dealt with."""
    await in_thread(partial(chat.deal_with_feedback, body.turn, operator=caller.operator or ""))
    return json_response({"thread_id": chat.thread_id})


def _context(runtime: Runtime, row: ThreadRow) -> dict[str, Any]:
    same_customer = "WHERE user_id = ? AND owner = ? AND thread_id <> ? ORDER BY updated DESC LIMIT ?"
    with runtime.store.database.transaction() as sql:
        holder, given = queue.claimed_by(sql, row.thread_id), feedback.for_staff(sql, row.thread_id)
        values = row.user, row.owner_of_user, row.thread_id, OTHER_THREADS
        others = select_threads(sql, same_customer, *values) if row.user else []
    return {
        "in_inbox": holder is not None,
        "claimed_by": holder or None,
        "feedback": given,
        "facts": runtime.memories(row.user, owner=row.owner_of_user) if row.user else [],
        "threads": [without_team_path(other.as_dict()) for other in others],
    }
