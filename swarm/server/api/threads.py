"""The routes that read threads, fork them and delete them."""

import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, StrictInt
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from swarm.graph.members.person.staff import ways_on
from swarm.log.state import ThreadState
from swarm.log.views.reading import last_end
from swarm.log.views.trace import traces_in
from swarm.pauses import Pauses
from swarm.server.access import Caller, as_staff
from swarm.server.api import downloads, feed, users
from swarm.server.api import stats as figures
from swarm.server.openai.schema import HttpError, json_response, parse
from swarm.server.own_threads import audience_of, is_ours, messages_for
from swarm.server.service import Service, query_number, read_body, whole_number
from swarm.storage.rows import CLOSED, PAUSED, STATUSES, ThreadRow, check_id
from swarm.storage.search.threads import Filter
from swarm.storage.store import LAST
from swarm.support.background import in_thread
from swarm.support.errors import SwarmError, UsageError
from swarm.team.resolved import require

MAX_FOLLOWERS = 1000
MATCH_CHARACTERS = 300
THREAD = "/v1/threads/{thread:path}"


class Fork(BaseModel):
    model_config = ConfigDict(extra="forbid")

    at: StrictInt | None = None


def routes(service: Service) -> list[Route]:
    threads = Threads(service)
    return [
        service.route("/v1/inbox", threads.inbox, staff=True),
        service.route("/v1/threads", threads.listing),
        service.route(f"{THREAD}/fork", threads.fork, "POST"),
        service.route(THREAD, threads.get),
        service.route(THREAD, threads.delete, "DELETE"),
        *users.routes(service),
        *downloads.routes(service),
        *figures.routes(service),
    ]


class Threads:
    def __init__(self, service: Service) -> None:
        self.service, self.runtime, self.store = service, service.runtime, service.runtime.store

    async def inbox(self, request: Request, caller: Caller) -> Response:
        limit, offset = _page(request)
        return _listed(await in_thread(partial(self.store.inbox, limit + 1, offset)), limit)

    async def listing(self, request: Request, caller: Caller) -> Response:
        (limit, offset), query, staff = _page(request), request.query_params, as_staff(request, caller)
        only = Filter(
            None if staff else caller.owner, *(query.get(name) or None for name in ("status", "agent", "user"))
        )
        if only.status:
            require(only.status, STATUSES, "status", "a thread's status")
        if words := query.get("q", "").strip():
            hits = await in_thread(
                partial(self.store.search, words, limit + 1, only, offset, audience_of(self.runtime, staff))
            )
            return _listed([row.as_dict() | {"match": _excerpt(said, words)} for row, said in hits], limit)
        rows = await in_thread(partial(self.store.matching, only, limit + 1, offset))
        return _listed([row.as_dict() for row in rows], limit)

    async def get(self, request: Request, caller: Caller) -> Response:
        thread_id, part = await self._addressed(request, caller)
        if part == "events":
            return await self._events(request, caller, thread_id)
        if part == "trace":
            caller = caller.as_operator()
        row = await self.service.saved(thread_id, caller)
        if part == "trace":
            traces = await in_thread(lambda: traces_in(thread_id, self.store.entries(thread_id)))
            return json_response({"object": "list", "data": traces})
        return json_response(await in_thread(partial(self._whole, row, as_staff(request, caller))))

    async def fork(self, request: Request, caller: Caller) -> Response:
        body = parse(Fork, await read_body(request))
        row = await self.service.saved(request.path_params["thread"], caller)
        fork = await in_thread(partial(self.store.fork, row.thread_id, body.at, owner=caller.owner))
        return json_response(_shown(fork.as_dict()))

    async def delete(self, request: Request, caller: Caller) -> Response:
        row = await self.service.saved(request.path_params["thread"], caller)
        await in_thread(partial(self.store.delete, row.thread_id, staff=bool(caller.operator)))
        self.runtime.states.pop(row.thread_id, None)
        self.service.turns.live.tell(row.thread_id)
        return json_response({"thread_id": row.thread_id, "deleted": True})

    async def _addressed(self, request: Request, caller: Caller) -> tuple[str, str]:
        """The thread, and which part of it is wanted. An id may itself end in /events or /trace."""
        whole: str = request.path_params["thread"]
        thread_id, _, part = whole.rpartition("/")
        if not thread_id or part not in ("events", "trace"):
            return whole, ""
        if not request.scope["raw_path"].endswith(f"/{part}".encode()):  # the slash was percent-encoded
            return whole, ""
        if not (request.query_params or "text/event-stream" in request.headers.get("accept", "")):
            row = await in_thread(partial(self.store.get, whole))
            if row and row.owner == caller.owner:
                return whole, ""
        return thread_id, part

    def _whole(self, row: ThreadRow, staff: bool) -> dict[str, Any]:
        """All of it as it stood at `seq`, so that the events after that position follow on exactly."""
        rows = [one for one in self.store.entries(row.thread_id) if one.seq <= row.last_seq]
        entries, state = [one.entry for one in rows], ThreadState.replay(one.stored for one in rows)
        pending, ours = last_end(entries).pending if row.status in PAUSED else Pauses(), is_ours(self.runtime, row)
        shown = _shown(row.as_dict()) | {"values": state.values, "seq": row.last_seq}
        shown["messages"] = messages_for(self.runtime, row, rows, staff)
        if not staff:
            return shown | {"pending": audience_of(self.runtime, staff, row).pauses(pending).as_dicts()}
        branch = state.turn.with_person if ours and row.status not in CLOSED else None
        ways = list(ways_on(self.runtime.compile().roster, branch)) if branch else []
        return shown | {"pending": pending.as_dicts(), "hand_to": ways}

    async def _events(self, request: Request, caller: Caller, thread_id: str) -> Response:
        # A browser that reconnects repeats its first address, so the header is the later of the two.
        given = request.headers.get("last-event-id") or request.query_params.get("after", "0")
        after, staff = whole_number(given, "after", 0, LAST), as_staff(request, caller)
        owner, live = None if caller.operator else caller.owner, self.service.turns.live
        if await in_thread(partial(self.store.get, check_id(thread_id))):
            await self.service.saved(thread_id, caller)
        if (wanted := request.query_params.get("follow", "true")) not in ("true", "false"):
            raise UsageError("follow is true or false.")
        if wanted == "false":
            reader = feed.Reader(self.runtime, thread_id, after, staff, owner)
            return json_response({"object": "list", "data": await in_thread(reader.read)})
        if live.followers >= MAX_FOLLOWERS:
            message = f"The server has its limit of {MAX_FOLLOWERS:,} event streams. Try again shortly."
            raise HttpError(429, "too_many_streams", message, {"retry-after": "5"})

        async def stream() -> AsyncIterator[str]:
            yield ": following\n\n"
            try:
                async with aclosing(feed.follow(self.runtime, thread_id, after, staff, live, owner)) as events:
                    async for event in events:
                        yield _frame(event)
            except SwarmError:  # The client's next request is told why, with a status.
                return

        headers = {"cache-control": "no-store", "x-accel-buffering": "no", "x-content-type-options": "nosniff"}
        return StreamingResponse(stream(), headers=headers, media_type="text/event-stream")


def _frame(event: dict[str, Any] | None) -> str:
    if event is None:
        return ": following\n\n"
    return (f"id: {event['seq']}\n" if "seq" in event else "") + f"data: {json.dumps(event)}\n\n"


def _page(request: Request) -> tuple[int, int]:
    return query_number(request, "limit", 100, 1, 1000), query_number(request, "offset", 0, 0, 10**9)


def _listed(rows: list[dict[str, Any]], limit: int) -> Response:
    return json_response({"object": "list", "data": list(map(_shown, rows[:limit])), "has_more": len(rows) > limit})


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key != "team"}  # that is a path on the server


def _excerpt(text: str, words: str) -> str:
    if len(text) <= MATCH_CHARACTERS:
        return text
    start = max(text.lower().find(words.lower().split()[0]) - MATCH_CHARACTERS // 4, 0)
    end = start + MATCH_CHARACTERS
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
