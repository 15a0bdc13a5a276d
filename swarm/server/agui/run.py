"""AG-UI 1.0. A run sends a message or its tools' results, answers interrupts, or fetches what was said meanwhile."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ag_ui.core import ResumeEntry, RunAgentInput
from fastapi import APIRouter, Request, Response

from swarm.events import Message, Notice, Turn
from swarm.graph.requests import Finish, FromClient, Send, digest_of, digest_of_entry
from swarm.log.entries import Entry, Pause
from swarm.pauses import PausedCall, Question
from swarm.runtime.chat import Chat
from swarm.runtime.open_thread import stream_of
from swarm.runtime.runtime import Runtime
from swarm.server.access.caller import Caller
from swarm.server.access.ownership import audience_of, chat_for
from swarm.server.agui.events import RunWriter
from swarm.server.agui.request import as_message, client_of, notices_of
from swarm.server.bodies import event_stream
from swarm.server.clients.catch_up import CatchUp, Stream
from swarm.server.clients.history import ClientHistory, digest, replies_in, unanswered_in
from swarm.server.clients.messages import ClientMessage, history_in, last_message
from swarm.server.clients.recent import KEY_PREFIX, Recent, key_of
from swarm.server.clients.resent import is_edit_of, new_among
from swarm.server.clients.streaming import KEEP_ALIVE, Reader
from swarm.server.clients.tools import key_of_results
from swarm.server.dependencies import CurrentCaller, CurrentService
from swarm.server.errors import HttpError
from swarm.server.openapi import TURN_ERRORS, TYPED_EVENT, answers
from swarm.server.route_class import MessageRoute
from swarm.storage.rows import CLOSED, PAUSED
from swarm.support.background import in_thread
from swarm.support.errors import Conflict, SwarmError, UsageError

_KEY_PREFIX = f"{KEY_PREFIX}agui-"


router = APIRouter(route_class=MessageRoute)


@router.post("/v1/agui", responses=answers(None, *TURN_ERRORS, stream=TYPED_EVENT))
async def run_agent(request: Request, service: CurrentService, caller: CurrentCaller, body: RunAgentInput) -> Response:
    given = body.forwarded_props if isinstance(body.forwarded_props, dict) else {}
    if not isinstance(values := given.get("values"), dict | None):
        raise UsageError("forwardedProps.values is an object.")
    recent = await in_thread(lambda: Recent.read(service.store, body.thread_id, caller))
    row = recent.row if recent else None
    chat = chat_for(service.runtime, body.thread_id, caller, values, given.get("user"), row)
    roster = service.runtime.compile().roster
    client, notices = client_of(body, roster, caller, recent), notices_of(body, roster, recent)
    run = _Run(body, chat, service.runtime, caller, recent, service.histories, client)
    audience = audience_of(service.runtime, caller.role)
    return event_stream(run.written(Reader(service.turns.start(chat, run.events(), request), audience, notices)))


@dataclass
class _Run:
    """Each message and each resume has an idempotency key, made from its id or from its answers.

    `edits` counts how often the user's last message has been edited, since each version has a key of its own.
    """

    body: RunAgentInput
    chat: Chat
    runtime: Runtime
    caller: Caller
    recent: Recent | None
    histories: ClientHistory
    client: FromClient
    edits: int = 0

    def __post_init__(self) -> None:
        self.store = self.runtime.store

    async def written(self, reader: Reader) -> AsyncIterator[str]:
        known = {call.id for message in self.body.messages for call in getattr(message, "tool_calls", None) or ()}
        known |= set(self.recent.pending.ids) if self.recent and self.body.resume else set()
        writer = RunWriter(self.body.thread_id, self.body.run_id, known, self.client.results)
        yield writer.started() + "".join(writer.of(Notice(text=text)) for text in reader.notices)
        try:
            async for event in reader.events():
                if isinstance(event, Turn):
                    yield writer.finished(event, await in_thread(self._interrupt_ids) if event.pending else {})
                elif text := writer.of(event) if event else KEEP_ALIVE:
                    yield text
        except (HttpError, SwarmError) as error:
            yield writer.failed(HttpError.of(error))

    async def events(self) -> Stream:
        await self._count_edits()
        stream = await in_thread(self._resume if self.body.resume else self._send)
        async with aclosing(stream):
            async for event in stream:
                # A client may send answers or results, and say something new in one run.
                free = isinstance(event, Turn) and event.status in (*CLOSED, *PAUSED) and not event.pauses.for_customer
                answers = self.body.resume or self.client.results
                if not (free and answers and await in_thread(self._has_new_message)):
                    yield event
                    continue
                async with aclosing(await in_thread(lambda: self._message(self._catch_up.read()))) as more:
                    async for later in more:
                        yield later

    @cached_property
    def _messages(self) -> list[ClientMessage]:
        """The conversation up to the user's last message."""
        said = self.body.messages[: self._last_user + 1]
        return [as_message(message) for message in said if message.role in ("user", "assistant")]

    @cached_property
    def _last_user(self) -> int:
        return max((at for at, message in enumerate(self.body.messages) if message.role == "user"), default=-1)

    @property
    def _message_key(self) -> str:
        return _key_for(self.body.messages[self._last_user].id, self.edits)

    async def _count_edits(self) -> None:
        if not self.recent or self._last_user < 0:
            return
        if versions := await in_thread(lambda: self._versions(self.body.messages[self._last_user].id)):
            message = await in_thread(lambda: Send.of(*last_message(self._messages)))
            self.edits = len(versions) - 1 + await is_edit_of(versions[-1], message, self.runtime, self.chat)

    def _versions(self, message_id: str) -> list[Entry]:
        """The entries that messages with this id have become."""
        found = list[Entry]()
        while entry := self._saved_with(_key_for(message_id, len(found))):
            found.append(entry)
        return found

    @property
    def _catch_up(self) -> CatchUp:
        return CatchUp(self.chat, self.store, self.caller)

    def _send(self) -> Stream:
        recent, is_last = self.recent, 0 <= self._last_user == len(self.body.messages) - 1
        is_last |= bool(self.edits) and not self._is_known(self._message_key)
        if self.client.results and not (is_last and not self._is_known(self._message_key)):
            key = key_of_results(self.client)
            return self._unknown(self._with_missed(stream_of(self.chat, Finish(key=key, client=self.client)), key))
        if recent and recent.turn and (not is_last or self._is_latest(recent)):
            return self._replayed(recent)
        if recent and recent.pending and recent.answered() > recent.paused_at:
            raise Conflict("The thread waits for answers to its interrupts. Send them in resume first.")
        if not is_last:
            raise UsageError("The last of the messages must be the user's.")
        return self._message(recent)

    def _is_latest(self, recent: Recent) -> bool:
        turn = recent.request.turn if recent.request else None
        return any(key_of(row.entry) == self._message_key for row in recent.rows if row.turn == turn)

    def _message(self, recent: Recent | None) -> Stream:
        request = Send.of(*last_message(self._messages), self._message_key, client=self.client)
        if not recent:
            request = replace(
                request, history=self.histories.checked(history_in(self._messages[:-1]), self.caller.owner)
            )
        else:  # Only a resume answers an interrupt, so being given one after a message was posted does not count.
            request = replace(request, earlier=self._earlier(recent), seen=recent.answered())
        stream = self._with_missed(stream_of(self.chat, request), self._message_key)
        return self._unknown(self._catch_up.or_posted(stream, request))

    def _earlier(self, recent: Recent) -> list[Send]:
        """The new messages between the last reply and the user's last message."""
        said = zip(
            (one for one in self.body.messages if one.role in ("user", "assistant")), self._messages[:-1], strict=False
        )
        history = [one | {"id": given.id} for given, message in said for one in history_in([message])]
        sent = [
            self._keyed(Send.of(one["content"], one.get("attach", ())), one["id"]) for one in unanswered_in(history)
        ]
        if not sent:
            return []
        last_reply = next(reversed(replies_in(history)), "")
        return new_among(sent, last_reply, self.store.entries(self.chat.thread_id), recent.posted)

    def _keyed(self, message: Send, message_id: str) -> Send:
        versions = self._versions(message_id)
        is_saved = bool(versions) and digest_of_entry(versions[-1]) in ("", digest_of(message))
        return replace(message, key=_key_for(message_id, len(versions) - is_saved))

    def _has_new_message(self) -> bool:
        """Whether the last user message is new. If another route sent the thread's last one, ids cannot tell."""
        if self._last_user < 0 or not self.recent or self._is_known(self._message_key):
            return False
        return self.recent.request_key.startswith(_KEY_PREFIX)

    def _resume(self) -> Stream:
        answers = {entry.interrupt_id: entry for entry in self.body.resume or ()}
        if len(answers) != len(self.body.resume or ()):
            raise UsageError("resume answers an interrupt twice.")
        key = _KEY_PREFIX + digest({name: [entry.status, entry.payload] for name, entry in answers.items()})
        if self.recent and self._is_known(key):
            return self._replayed(self.recent)
        ids = _interrupt_ids(self.recent)
        waiting = {ids[call.id]: call for call in self.recent.pending} if self.recent else {}
        if unknown := next((name for name in answers if name not in waiting), None):
            raise Conflict(f'The interrupt "{unknown:.80}" is not open. It may have been answered already.')
        if missing := next((name for name in waiting if name not in answers), None):
            raise UsageError(f'resume must answer every open interrupt, and it leaves out "{missing}".')
        decisions = {call.id: _decision(call, answers[name]) for name, call in waiting.items()}
        stream = stream_of(self.chat, Finish(decisions=decisions, key=key, client=self.client))
        return self._unknown(self._with_missed(stream, key))

    async def _replayed(self, recent: Recent) -> Stream:
        """Leaves out the messages that the client already has."""
        after = self.body.messages[self._last_user + 1 :]
        had = [message.content for message in after if message.role == "assistant"]
        async with aclosing(self._unknown(self._catch_up.replayed(recent))) as stream:
            async for event in stream:
                if isinstance(event, Message) and event.text in had and not recent.unfinished:
                    had.remove(event.text)
                else:
                    yield event

    def _with_missed(self, stream: Stream, key: str) -> Stream:
        return self._catch_up.with_missed(stream, key, lambda: self.recent.row.last_seq if self.recent else None)

    async def _unknown(self, stream: Stream) -> Stream:
        """Leaves out the messages whose ids the client has."""
        had = {message.id for message in self.body.messages}
        async with aclosing(stream):
            async for event in stream:
                if not (isinstance(event, Message) and RunWriter.message_id(self.chat.thread_id, event) in had):
                    yield event

    def _is_known(self, key: str) -> bool:
        return self._saved_with(key) is not None

    def _saved_with(self, key: str) -> Entry | None:
        if not self.recent:
            return None
        if posted := next((entry for entry in self.recent.posted if key_of(entry) == key), None):
            return posted
        return row.entry if (row := self._catch_up.saved_with(key)) else None

    def _interrupt_ids(self) -> dict[str, str]:
        return _interrupt_ids(Recent.read(self.store, self.chat.thread_id, self.caller))


def _key_for(message_id: str, edits: int) -> str:
    return _KEY_PREFIX + digest("message", message_id) + (f"-{edits}" if edits else "")


def _interrupt_ids(recent: Recent | None) -> dict[str, str]:
    """By call id. One call may pause several times, and each pause is an interrupt of its own."""
    if not recent:
        return {}
    paused = {entry.call: entry.id for entry in recent.turn if isinstance(entry, Pause)}
    return {call.id: call.id for call in recent.pending} | paused


def _decision(call: PausedCall, entry: ResumeEntry) -> Any:
    given, where = entry.payload, f'The payload for "{entry.interrupt_id}"'
    if entry.status == "cancelled":
        return None if isinstance(call, Question) else False
    if isinstance(call, Question):
        if given is None or (isinstance(given, str) and not given.strip()):
            raise UsageError(f"{where} must be the answer to its question.")
        return given
    if not (isinstance(given, dict) and isinstance(given.get("approved"), bool)):
        raise UsageError(f'{where} must be an object in which "approved" is true or false.')
    edited, reason = given.get("editedArgs"), given.get("reason")
    if not (isinstance(edited, dict | None) and isinstance(reason, str | None)):
        raise UsageError(f'{where} may have an object as "editedArgs", and text as "reason".')
    if given["approved"]:
        return True if edited is None else edited
    return reason or False
