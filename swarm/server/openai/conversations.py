"""From a chat client's request to a turn: which thread it means, and whether it repeats, approves or says more."""

from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from starlette.requests import Request

from swarm.documents.attachments import Attachment
from swarm.events import Turn
from swarm.graph.requests import Finish, Send, check_message, digest_of, digest_of_message
from swarm.log.entries import Resumed, UserMessage
from swarm.runtime.chat import Chat
from swarm.runtime.runtime import Runtime
from swarm.server.access import Caller
from swarm.server.api.users import chat_for
from swarm.server.clients.catch_up import KEY_PREFIX, Recent, Stream, retold, spelt_out, with_missed
from swarm.server.clients.files import marks_of
from swarm.server.clients.history import ClientHistory, History, digest, replies_in, secret_thread_id, thread_named_by
from swarm.server.clients.streaming import Reader
from swarm.server.openai import side_tasks
from swarm.server.openai.reply import ClientReply
from swarm.server.openai.response_format import Format
from swarm.server.openai.schema import HttpError
from swarm.server.own_threads import audience_of
from swarm.server.service import Service
from swarm.storage.rows import PAUSED, ThreadRow
from swarm.storage.writer import WAIT_SECONDS
from swarm.support.background import in_thread
from swarm.support.errors import NotFound, UsageError

EARLY_FAILURE_SECONDS = 1.0
_VERDICTS = dict.fromkeys(("yes", "y", "approve"), True) | dict.fromkeys(("no", "n", "decline"), False)
# Open WebUI's temporary chats and channels have no id that belongs to one conversation.
_NO_CHAT_ID = ("local", "temporary", "channel:", "{{")


@dataclass(frozen=True)
class Ask:
    """`previous` is the thread and the position that an earlier response's id holds. `store` saves a new thread."""

    model: str | None
    text: str
    history: History
    values: dict[str, Any] | None
    streamed: bool
    format: Format | None = None
    previous: tuple[str, int] | None = None
    store: bool = False
    user: Any = None
    files: tuple[Attachment, ...] = ()

    @property
    def verdict(self) -> bool | None:
        return None if self.files else _VERDICTS.get(self.text.strip(" \n.!\"'").lower())

    @property
    def last_reply(self) -> str:
        return next(reversed(replies_in(self.history)), "")

    @property
    def position(self) -> str:
        """Equal for a request and its regeneration. It holds nothing of a text that a guardrail may redact."""
        place = (len(self.history), self.last_reply, self.previous, len(self.text), *marks_of(self.files))
        return f"{KEY_PREFIX}{digest(*place)}:"


@dataclass
class _Plan:
    """`locked_at` is the thread's position when its turn got the lock."""

    chat: Chat
    stream: Stream
    reply: dict[str, Any] = field(default_factory=dict)
    busy: bool = False
    locked_at: int | None = None


class Conversations:
    def __init__(self, service: Service) -> None:
        self.runtime, self.turns, self.store = service.runtime, service.turns, service.runtime.store
        self.histories = ClientHistory(service.runtime)

    def check_model(self, name: str | None) -> None:
        if name not in (None, self.runtime.team.name, "swarm"):
            raise HttpError(404, "model_not_found", f'The model here is "{self.runtime.team.name}", not "{name:.80}".')

    async def start(self, request: Request, caller: Caller, ask: Ask) -> ClientReply:
        self.check_model(ask.model)
        plan = await in_thread(partial(self._plan, request, caller.owner, ask))
        audience = audience_of(self.runtime, caller.operator is not None)
        running = self.turns.start(plan.chat, plan.stream, request, admit=partial(self._admit, plan))
        reader = Reader(running, audience)
        if ask.streamed:
            await reader.wait_for_start(EARLY_FAILURE_SECONDS + WAIT_SECONDS * plan.busy)
        return ClientReply(reader, ask.streamed, typed=ask.format is not None, **plan.reply)

    async def _admit(self, plan: _Plan, row: ThreadRow) -> None:
        plan.locked_at = row.last_seq
        if self.turns.admit:
            await self.turns.admit(row)

    def _plan(self, request: Request, owner: str, ask: Ask) -> _Plan:
        check_message(ask.text, bool(ask.files))
        key, named = request.headers.get("idempotency-key"), request.headers.get("x-thread-id")
        thread_id = _chat_id(request) if named is None else unquote(named.encode("latin-1"))
        ask = replace(ask, user=request.headers.get("x-openwebui-user-id")) if ask.user is None else ask
        if side_tasks.is_task(ask.text) and not ask.files:
            return self._side_task(thread_id, owner, ask)
        if ask.format:
            ask.format.require_of(self.runtime.compile().roster)
        if thread_id is not None:
            return self._saved(thread_id, Recent.read(self.store, thread_id, owner), owner, ask, key, named is None)
        if recent := self._mentioned(owner, ask):
            plan = self._saved(recent.row.thread_id, recent, owner, ask, key, by_message=True)
        elif key:
            raise UsageError("An Idempotency-Key needs an X-Thread-Id, since a request without a thread is not saved.")
        else:
            plan = self._fresh(owner, ask)
        plan.reply["unnamed"] = True
        return plan

    def _side_task(self, thread_id: str | None, owner: str, ask: Ask) -> _Plan:
        if ask.format:
            raise UsageError("A title, tag or query request has no typed answer, so leave its response format out.")
        about = chat_for(self.runtime, thread_id, owner, ask.values, ask.user, self.store.get(thread_id or ""))
        return _Plan(self.runtime.chat(owner=owner), side_tasks.answer(self.runtime, about, ask.text))

    def _mentioned(self, owner: str, ask: Ask) -> Recent | None:
        """The thread that an earlier reply names. Another token's is treated like one that does not exist."""
        names = [ask.previous[0]] if ask.previous else filter(None, map(thread_named_by, replies_in(ask.history)))
        for name in list(dict.fromkeys(names))[-3:]:
            with suppress(NotFound):
                if recent := Recent.read(self.store, name, owner):
                    return recent
        if ask.previous:
            raise HttpError(404, "previous_response_not_found", "That response is not stored here. Send the history.")
        return None

    def _fresh(self, owner: str, ask: Ask) -> _Plan:
        def remember(text: str, turn: Turn) -> None:
            self.histories.remember(owner, [*replies_in(ask.history), text], turn.agent)

        history = self.histories.believable(ask.history, owner)
        runtime = self.runtime if ask.store else self.runtime.scratch()
        chat = chat_for(runtime, secret_thread_id(), owner, ask.values, ask.user)
        stream = spelt_out(chat.stream(ask.text, attach=ask.files, history=history, key=f"{ask.position}0"))
        reply = {"by_message": True, "on_end": remember, "thread_id": chat.thread_id if ask.store else None}
        return _Plan(chat, stream if ask.store else self._saved_if_paused(runtime, stream), reply)

    async def _saved_if_paused(self, scratch: Runtime, stream: Stream) -> Stream:
        """Whatever the turn waits for may reach another replica."""
        async with scratch, aclosing(stream):
            async for event in stream:
                if isinstance(event, Turn) and event.status in PAUSED:
                    await in_thread(partial(scratch.store.copy_to, self.store, event.thread_id))
                yield event

    def _saved(
        self, thread_id: str, recent: Recent | None, owner: str, ask: Ask, key: str | None, by_message: bool
    ) -> _Plan:
        """Without `by_message` the caller is a back end: it approves by its own route, and may send no history."""
        chat = chat_for(self.runtime, thread_id, owner, ask.values, ask.user, recent.row if recent else None)
        seq = recent.row.last_seq if recent else 0
        own_key = f"{ask.position}{seq}" if by_message or ask.history else None
        if not recent:
            history = self.histories.believable(ask.history, owner) if by_message else ()
            stream = chat.stream(ask.text, attach=ask.files, key=key or own_key, history=history, resend=True)
        elif not key and _repeats(recent, ask):
            if recent.only_words:
                stream = _again(chat, seq, chat.stream(ask.text, attach=ask.files, key=own_key))
            else:
                stream, seq = retold(chat, self.store, recent), _seq_of(recent) or 0
        elif by_message and (_decides(chat, recent, ask) or _decided(recent, ask, key)):
            stream = chat.stream_finish(approve=ask.verdict, key=key or own_key)
        else:
            stream = chat.stream(ask.text, attach=ask.files, key=key or own_key, resend=True)
        reply = {"thread_id": chat.thread_id, "seq": seq, "by_message": by_message}
        plan = _Plan(chat, spelt_out(stream), reply, busy=bool(recent and recent.row.status == "running"))
        if recent:
            plan.stream = with_missed(plan.stream, self.store, thread_id, owner, partial(_caught_up, plan, recent, key))
        return plan


def _caught_up(plan: _Plan, recent: Recent, key: str | None) -> bool:
    """A request that is repeated is told again what it had missed the first time."""
    repeated = key is not None and recent.request is not None and recent.request.key == key
    return plan.locked_at == recent.row.last_seq and recent.caught_up and not repeated


def _chat_id(request: Request) -> str | None:
    given = request.headers.get("x-openwebui-chat-id", "")
    return given if given and not given.startswith(_NO_CHAT_ID) else None


def _repeats(recent: Recent, ask: Ask) -> bool:
    if not (last := recent.request):
        return False
    same_place, sent = (last.key or "").startswith(ask.position), digest_of(Send(ask.text, attach=ask.files))
    if isinstance(last, Resumed):
        return same_place and last.digest in ("", sent, digest_of(Finish(ask.verdict)))
    text = last.withheld if last.blocked_by else last.text
    same_text = digest_of_message(text, [part.digest for part in last.parts]) == sent
    if same_place:
        return same_text or last.rewritten
    return same_text and recent.unfinished and isinstance(last, UserMessage) and _seq_of(recent) is not None


def _seq_of(recent: Recent) -> int | None:
    """Where the thread stood before the client's last request, if the server made its key."""
    key = (recent.request and recent.request.key) or ""
    seq = key.rpartition(":")[2]
    return int(seq) if key.startswith(KEY_PREFIX) and seq.isdecimal() and len(seq) < 12 else None


def _decides(chat: Chat, recent: Recent, ask: Ask) -> bool:
    """A yes or a no counts only for calls that the reply before it has shown."""
    if ask.verdict is None or recent.row.status != "needs_approval" or not recent.pending:
        return False
    # Reading them also binds the chat's decision to these calls.
    if chat.pauses.for_customer != recent.pending:
        return False
    if ask.previous:
        return ask.previous == (chat.thread_id, _seq_of(recent)) and not recent.staff_came_last
    return all(call.id in ask.last_reply for call in recent.pending)


def _decided(recent: Recent, ask: Ask, key: str | None) -> bool:
    """Whether the caller's own key came with this yes or no before."""
    same = (entry for entry in recent.turn if isinstance(entry, Resumed) and entry.key == key)
    return ask.verdict is not None and any(entry.digest == digest_of(Finish(ask.verdict)) for entry in same)


async def _again(chat: Chat, seq: int, stream: Stream) -> Stream:
    async with aclosing(stream):
        await in_thread(partial(chat.undo, at=seq))
        async for event in stream:
            yield event
