"""The routes that list, read, follow, fork and delete threads."""

import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, aclosing, suppress
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from pydantic import BaseModel, StrictInt

from swarm.graph.members.person.staff import hand_on_choices
from swarm.log.state import ThreadState
from swarm.log.views.reading import last_end
from swarm.pauses import Pauses
from swarm.runtime.mailbox.listing import waiting_in
from swarm.runtime.runtime import Runtime
from swarm.server.access.caller import Role
from swarm.server.access.ownership import audience_of, messages_for
from swarm.server.api.feed import Feed
from swarm.server.api.prose import Prose, add_to_answers
from swarm.server.bodies import data_line, event_stream, json_response
from swarm.server.dependencies import THREAD, CurrentBackEnd, CurrentCaller, CurrentService, View
from swarm.server.openapi import answers, shapes
from swarm.server.route_class import GuardedRoute
from swarm.storage.memory.facts import facts_lost_with
from swarm.storage.rows import CLOSED, PAUSED, STATUSES, ThreadRow, check_id
from swarm.storage.search.excerpt import excerpt
from swarm.storage.search.order import Cursor
from swarm.storage.search.threads import Filter
from swarm.storage.store import LAST
from swarm.support.background import in_thread
from swarm.support.errors import SwarmError, UsageError
from swarm.team.resolved import require

MATCH_CHARACTERS = 300
KEEP_ALIVE = ": following\n\n"
_AFTER = f"after is a whole number from 0 to {LAST:,}."
Limit = Annotated[int, Query(ge=1, le=1000, description="limit is a whole number from 1 to 1,000.")]
Offset = Annotated[int, Query(ge=0, le=10**9, description="offset is a whole number from 0 to 1,000,000,000.")]
Markdown = Annotated[Literal["true", "false"], Query(description="markdown is true or false.")]

router = APIRouter(route_class=GuardedRoute)


class Fork(BaseModel, extra="forbid"):
    at: StrictInt | None = None


@router.get("/v1/threads", responses=answers(shapes.Threads))
async def list_threads(
    service: CurrentService,
    caller: CurrentCaller,
    view: View,
    q: str = "",
    status: str = "",
    agent: str = "",
    user: str = "",
    anonymous: Annotated[Literal["true", "false"], Query(description="anonymous is true or false.")] = "false",
    feedback: Annotated[Literal["good", "bad"] | None, Query(description="feedback is good or bad.")] = None,
    limit: Limit = 100,
    offset: Offset = 0,
    cursor: Annotated[str, Query(description="cursor is the next_cursor of the page before.")] = "",
) -> Response:
    if status:
        require(status, STATUSES, "status", "a thread's status")
    owner = None if view == "staff" else caller.owner
    if (whose := caller.user_named(user)) and anonymous == "true":
        raise UsageError("anonymous=true lists the threads that have no user, so it cannot go with a user.")
    only = Filter(owner, status or None, agent or None, "" if anonymous == "true" else whose, feedback)
    words, start = q.strip() or None, Cursor.from_text(cursor) if cursor else None

    def read() -> dict[str, Any]:
        page = service.store.page(words, limit, only, offset, audience_of(service.runtime, view), start)
        rows = [without_team_path(row.as_dict(view == "staff")) | _match(text, words) for row, text in page.hits]
        following = page.next.as_text() if page.next else None
        return {"object": "list", "data": rows, "has_more": bool(following), "next_cursor": following}

    return json_response(await in_thread(read))


async def _until_sent() -> AsyncIterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@router.get(
    f"{THREAD}/events", responses=answers(shapes.Events, 404, 429, stream={"$ref": "#/components/schemas/ThreadEvent"})
)
async def events(
    request: Request,
    service: CurrentService,
    caller: CurrentCaller,
    view: View,
    thread: str,
    until_sent: Annotated[ExitStack, Depends(_until_sent)],
    after: Annotated[int, Query(ge=0, le=LAST, description=_AFTER)] = 0,
    last_event_id: Annotated[int | None, Header(alias="last-event-id", ge=0, le=LAST, description=_AFTER)] = None,
    follow: Annotated[Literal["true", "false"], Query(description="follow is true or false.")] = "true",
    markdown: Markdown = "false",
) -> Response:
    if _slash_is_encoded(request, "/events"):
        return await read_thread(service, caller, view, f"{thread}/events")
    if await in_thread(partial(service.store.get, check_id(thread))):
        await service.saved(thread, caller)
    # A browser that reconnects repeats its first URL, so the header has the newer position.
    position = after if last_event_id is None else last_event_id
    feed = Feed(service.runtime, thread, position, view, caller, Prose() if markdown == "true" else None)
    if follow == "false":
        return json_response({"object": "list", "data": await in_thread(feed.read)})
    until_sent.enter_context(service.turns.live.stream(caller.customer))

    async def stream() -> AsyncIterator[str]:
        yield KEEP_ALIVE
        with suppress(SwarmError):  # The stream ends, and the client gets the error's status when it reconnects.
            async with aclosing(feed.follow(service.turns.live)) as followed:
                async for event in followed:
                    if time.time() > caller.expires:
                        return
                    yield _frame(event) if event else KEEP_ALIVE

    return event_stream(stream())


@router.get(f"{THREAD}/trace", responses=answers(shapes.Traces, 404))
async def trace(
    request: Request,
    service: CurrentService,
    caller: CurrentCaller,
    view: View,
    thread: str,
    markdown: Markdown = "false",
) -> Response:
    if _slash_is_encoded(request, "/trace"):
        return await read_thread(service, caller, view, f"{thread}/trace")
    await service.saved(thread, caller.as_operator())
    traces = await in_thread(partial(service.store.traces, thread))
    if markdown == "true":
        await in_thread(partial(add_to_answers, traces))
    return json_response({"object": "list", "data": traces})


@router.get(THREAD, responses=answers(shapes.Thread, 404))
async def read_thread(service: CurrentService, caller: CurrentCaller, view: View, thread: str) -> Response:
    row = await service.saved(thread, caller)
    return json_response(await in_thread(partial(_with_messages, service.runtime, row, view)))


@router.post(f"{THREAD}/fork", responses=answers(shapes.ThreadSummary, 404, 409))
async def fork(service: CurrentService, caller: CurrentBackEnd, thread: str, body: Fork) -> Response:
    await service.saved(thread, caller)
    copy = await in_thread(partial(service.store.fork, thread, body.at, owner=caller.owner))
    return json_response(without_team_path(copy.as_dict(caller.role == "staff")))


@router.delete(THREAD, responses=answers(shapes.Deleted, 404, 409))
async def delete(service: CurrentService, caller: CurrentCaller, thread: str) -> Response:
    await service.saved(thread, caller)
    await in_thread(partial(service.store.delete, thread, staff=bool(caller.operator)))
    service.deleted(thread)
    return json_response({"thread_id": thread, "deleted": True})


def _slash_is_encoded(request: Request, ending: str) -> bool:
    """Routes are matched after decoding. An ending whose slash was sent as %2F is part of the thread's id."""
    return not request.scope["raw_path"].endswith(ending.encode())


def _with_messages(runtime: Runtime, row: ThreadRow, view: Role) -> dict[str, Any]:
    """The thread as it stood at `seq`, so that the events after that position follow on exactly."""
    rows = [one for one in runtime.store.entries(row.thread_id) if one.seq <= row.last_seq]
    entries, state = [one.entry for one in rows], ThreadState.replay(one.stored for one in rows)
    pending = last_end(entries).pending if row.status in PAUSED else Pauses()
    shown = without_team_path(row.as_dict(view == "staff")) | {"seq": row.last_seq}
    shown |= {} if view == "customer" else {"values": state.values}
    shown["messages"] = messages_for(runtime, row, rows, view)
    shown["feedback"] = runtime.store.feedback_on(row.thread_id, rows)
    shown["mailbox"] = waiting_in(runtime.store, row.thread_id, audience_of(runtime, view, row))
    if view != "staff":
        return shown | {"pending": audience_of(runtime, view, row).pauses(pending).as_dicts()}
    is_open = runtime.owns(row) and row.status not in CLOSED
    ways = hand_on_choices(runtime.compile().roster, state.turn) if is_open else []
    shown["facts_lost_on_delete"] = facts_lost_with(runtime.store.database, row)
    return shown | {"pending": pending.as_dicts(), "hand_to": ways}


def _frame(event: dict[str, Any]) -> str:
    return (f"id: {event['seq']}\n" if "seq" in event else "") + data_line(event)


def without_team_path(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key != "team"}


def _match(text: str, words: str | None) -> dict[str, str]:
    if not words:
        return {}
    around, matched = excerpt(text, words, MATCH_CHARACTERS // 4, MATCH_CHARACTERS)
    return {"match": around, "matched": matched}
