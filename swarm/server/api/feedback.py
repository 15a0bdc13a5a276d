"""The route by which a customer says whether a turn was good."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, StrictBool, StrictInt

from swarm.runtime.feedback import MAX_COMMENT_CHARACTERS
from swarm.server.access.ownership import chat_for, require_ours
from swarm.server.bodies import json_response
from swarm.server.dependencies import THREAD, CurrentCaller, CurrentService
from swarm.server.openapi import answers, shapes
from swarm.server.route_class import GuardedRoute
from swarm.support.errors import Forbidden

router = APIRouter(prefix=THREAD, route_class=GuardedRoute)


class Feedback(BaseModel, extra="forbid"):
    good: StrictBool
    comment: str | None = Field(None, max_length=MAX_COMMENT_CHARACTERS)
    turn: StrictInt | None = Field(None, ge=1)


@router.post("/feedback", responses=answers(shapes.Rated, 404, 409))
async def feedback(service: CurrentService, caller: CurrentCaller, thread: str, body: Feedback) -> Response:
    """Rate a turn, by default the last. It replaces earlier feedback on that turn."""
    row = await service.saved(thread, caller)
    if not caller.owns(row):
        raise Forbidden("Feedback comes from the thread's customer or back end. An operator uses /labels.")
    require_ours(service.runtime, row)
    chat = chat_for(service.runtime, thread, caller)
    turn = await chat.afeedback(body.good, body.comment or "", turn=body.turn)
    return json_response({"thread_id": thread, "turn": turn})
