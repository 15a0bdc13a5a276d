"""What a client that only sends messages has missed: replies, a pause, or an answer that it asks for again."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import partial

from swarm import events
from swarm.events import Event, Turn
from swarm.graph.requests import Send
from swarm.log.entries import MAIN
from swarm.log.stored import EntryRow
from swarm.log.views.reading import WAITING, last_end, outcome_of, turns_in
from swarm.runtime.chat import Chat
from swarm.runtime.open_thread import post
from swarm.server.access.caller import Caller
from swarm.server.clients.messages import paragraphs
from swarm.server.clients.recent import Recent, from_client, said_in
from swarm.storage.rows import CLOSED, PAUSED, find_request
from swarm.storage.store import LAST, Store
from swarm.support.background import in_thread
from swarm.support.errors import UnseenPause, UsageError

Stream = AsyncGenerator[Event, None]


@dataclass(frozen=True)
class CatchUp:
    """Adds to the stream of a client's request what the client has not been given yet."""

    chat: Chat
    store: Store
    caller: Caller

    def read(self, before: int = LAST) -> Recent | None:
        return Recent.read(self.store, self.chat.thread_id, self.caller, before)

    def position_of(self, key: str | None) -> int | None:
        """Where the request with this idempotency key was saved, if it was."""
        return row.seq if key and (row := self.saved_with(key)) else None

    def saved_with(self, key: str) -> EntryRow | None:
        return find_request(self.store.database.read, self.chat.thread_id, key)

    def replayed(self, recent: Recent) -> Stream:
        """The answer to the client's last request, as it now stands. A turn that was cut short is carried on."""
        asked_at = recent.request.seq if recent.request else 0
        return self.with_missed(self._replayed(recent, asked_at), recent.request_key, lambda: asked_at)

    async def with_missed(self, stream: Stream, key: str | None, before: Callable[[], int | None]) -> Stream:
        """Puts first what was said while the client was away. It is read after the request has got the lock.

        `before` then gives the position at which the request began, or None if nothing can have been missed.
        """
        missed: list[events.Message] | None = None
        async with aclosing(with_final_message(stream)) as whole:
            async for event in whole:
                if missed is None:
                    start = before()
                    missed = [] if start is None else await in_thread(partial(self._missed, key, start))
                    for message in missed:
                        yield message
                if isinstance(event, Turn):
                    event = replace(event, text=paragraphs(*(message.text for message in missed), event.text))
                yield event

    async def or_posted(self, stream: Stream, request: Send) -> Stream:
        """A message that meets a pause which the client has not seen goes to the mailbox. The client gets the pause."""
        try:
            async with aclosing(stream):
                async for event in stream:
                    yield event
            return
        except UnseenPause:
            if not ((recent := await in_thread(self.read)) and recent.paused_at):
                raise
        seen = min(request.seen or 0, recent.paused_at)
        for message in (*request.earlier, replace(request, told=recent.row.last_seq)):
            await post(self.chat, replace(message, seen=seen))
        turn = outcome_of(self.chat.thread_id, recent.turn, recent.row.last_seq)
        if request.client and request.client.tools:
            turn.notices.append("The message waits in the mailbox, and will be answered without the request's tools.")
        async with aclosing(with_final_message(_told(recent.missed(seen), turn))) as told:
            async for event in told:
                yield event

    def _missed(self, key: str | None, start: int) -> list[events.Message]:
        before = self.position_of(key) or start  # A repeated request is given again what the first was given.
        recent = self.read(before)
        return recent.missed(recent.seen(before, key), before) if recent else []

    async def _replayed(self, recent: Recent, asked_at: int) -> Stream:
        if recent.unfinished and any(map(from_client, recent.turn)):
            with suppress(UsageError):  # it has ended in the meantime
                async with aclosing(self.chat.stream_finish()) as stream:
                    async for event in stream:
                        yield event
                return
            now = await in_thread(self.read)
            recent = now or recent
        # An event's turn that has not ended is no answer to the client, and the mailbox will finish it.
        turns = reversed(turns_in(recent.rows))
        ended = (one for one in turns if any(map(from_client, one)) or last_end(one).status in (*CLOSED, *PAUSED))
        turn = outcome_of(self.chat.thread_id, next(ended, recent.turn), recent.row.last_seq)
        if not (said := said_in([row for row in recent.rows if row.seq > asked_at])):
            yield turn
            return
        async for event in _told(said, turn):
            yield event


async def _told(said: Sequence[events.Message], turn: Turn) -> Stream:
    for message in said:
        yield message
    yield replace(turn, text=paragraphs(*(message.text for message in said), _wait_in(turn)))


async def with_final_message(stream: Stream) -> Stream:
    """Adds a Message for what only the Turn says: a repeated answer, a refusal, or that staff are waited for."""
    said = False
    async with aclosing(stream):
        async for event in stream:
            said |= isinstance(event, events.Message) and event.branch == MAIN
            if isinstance(event, Turn) and event.status in (*CLOSED, *PAUSED):
                rest = _wait_in(event) if said else event.text
                if rest:
                    sources = [] if said else event.sources
                    yield events.Message(agent=event.agent or "", text=rest, answer=True, sources=sources)
            yield event


def _wait_in(turn: Turn) -> str:
    return next((text for text in WAITING.values() if turn.status in PAUSED and turn.text.endswith(text)), "")
