"""From a chat client's request to a turn: which thread it means, and whether it repeats, approves or says more."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Header, Request
from pydantic import BaseModel

from swarm.documents.attachments import Attachment
from swarm.events import Turn
from swarm.graph.requests import Finish, Send, check_message, digest_of, digest_of_message
from swarm.log.entries import Resumed, UserMessage
from swarm.runtime.chat import Chat
from swarm.runtime.runtime import Runtime
from swarm.server.access import Caller
from swarm.server.clients.catch_up import KEY_PREFIX, Recent, Stream, replayed, with_final_message, with_missed
from swarm.server.clients.files import fingerprints
from swarm.server.clients.history import History, digest, replies_in, secret_thread_id, thread_named_by
from swarm.server.clients.messages import VERDICTS, ClientMessage, history_in, last_message
from swarm.server.clients.streaming import Reader
from swarm.server.dependencies import CurrentCaller, CurrentService, IdempotencyKey
from swarm.server.errors import HttpError
from swarm.server.openai import side_tasks
from swarm.server.openai.reply import ClientReply
from swarm.server.openai.response_format import Format
from swarm.server.ownership import admit, audience_of, chat_for
from swarm.server.service import Service
from swarm.storage.rows import PAUSED, ThreadRow
from swarm.storage.writer import WAIT_SECONDS
from swarm.support.background import in_thread
from swarm.support.errors import NotFound, UsageError

EARLY_FAILURE_SECONDS = 1.0
# Open WebUI's temporary chats and channels have no id that belongs to one conversation.
_NO_CHAT_ID = ("local", "temporary", "channel:", "{{")


class ChatRequest(BaseModel):
    """Undeclared fields, such as temperature, instructions and tools, are ignored: the team file decides those."""

    model: str | None = None
    stream: bool | None = False
    values: dict[str, Any] | None = None
    user: str | None = None

    @abstractmethod
    def ask(self) -> "Ask":
        """This decodes the files, so call it in a thread."""


@dataclass(frozen=True)
class Ask:
    """What a request of either OpenAI protocol asks for."""

    text: str
    files: tuple[Attachment, ...]
    history: History
    values: dict[str, Any] | None
    user: str | None
    format: Format | None
    previous: tuple[str, int] | None = None  # The thread and the position in an earlier response's id.
    store: bool = False  # Whether a new thread is saved.

    @classmethod
    def of(cls, body: ChatRequest, messages: Sequence[ClientMessage], wanted: Format | None, **more: Any) -> "Ask":
        text, files = last_message(messages)
        return cls(text, files, history_in(messages[:-1]), body.values, body.user, wanted, **more)

    @property
    def verdict(self) -> bool | None:
        return None if self.files else VERDICTS.get(self.text.strip(" \n.!\"'").lower())

    @property
    def last_reply(self) -> str:
        return next(reversed(replies_in(self.history)), "")

    @property
    def position(self) -> str:
        """The same for a request and its regeneration. A guardrail may redact the text, so only its length counts."""
        place = (len(self.history), self.last_reply, self.previous, len(self.text), *fingerprints(self.files))
        return f"{KEY_PREFIX}{digest(*place)}:"


@dataclass
class _Plan:
    """`locked_at` is the thread's position when its turn got the lock."""

    chat: Chat
    stream: Stream
    reply: dict[str, Any] = field(default_factory=dict)
    busy: bool = False
    locked_at: int | None = None


def check_model(runtime: Runtime, name: str | None) -> None:
    if name not in (None, runtime.team.name, "swarm"):
        raise HttpError(404, "model_not_found", f'The model here is "{runtime.team.name}", not "{name:.80}".')


@dataclass
class Conversation:
    """One request. `named` is its X-Thread-Id, and `chat_id` and `user` are what Open WebUI's headers say."""

    request: Request
    service: Service
    caller: Caller
    key: str | None
    named: str | None
    chat_id: str | None
    user: str | None

    def __post_init__(self) -> None:
        self.runtime, self.store, self.owner = self.service.runtime, self.service.store, self.caller.owner

    async def start(self, body: ChatRequest) -> ClientReply:
        check_model(self.runtime, body.model)
        ask = await in_thread(body.ask)
        plan = await in_thread(partial(self._plan, ask))
        running = self.service.turns.start(plan.chat, plan.stream, self.request, admit=partial(self._admit, plan))
        reader = Reader(running, audience_of(self.runtime, self.caller.operator is not None))
        if body.stream:
            await reader.wait_for_start(EARLY_FAILURE_SECONDS + WAIT_SECONDS * plan.busy)
        return ClientReply(reader, bool(body.stream), typed=ask.format is not None, **plan.reply)

    async def _admit(self, plan: _Plan, row: ThreadRow) -> None:
        plan.locked_at = row.last_seq
        await admit(self.runtime, row)

    def _plan(self, ask: Ask) -> _Plan:
        check_message(ask.text, bool(ask.files))
        thread_id = self.chat_id if self.named is None else unquote(self.named.encode("latin-1"))
        ask = replace(ask, user=self.user) if ask.user is None else ask
        if side_tasks.is_task(ask.text) and not ask.files:
            return self._side_task(thread_id, ask)
        if ask.format:
            ask.format.require_of(self.runtime.compile().roster)
        if thread_id is not None:
            return self._saved(thread_id, Recent.read(self.store, thread_id, self.owner), ask, self.named is None)
        if recent := self._mentioned(ask):
            plan = self._saved(recent.row.thread_id, recent, ask, by_message=True)
        elif self.key:
            raise UsageError("An Idempotency-Key needs an X-Thread-Id, since a request without a thread is not saved.")
        else:
            plan = self._fresh(ask)
        plan.reply["unnamed"] = True
        return plan

    def _side_task(self, thread_id: str | None, ask: Ask) -> _Plan:
        if ask.format:
            raise UsageError("A title, tag or query request has no typed answer, so leave its response format out.")
        about = chat_for(self.runtime, thread_id, self.owner, ask.values, ask.user, self.store.get(thread_id or ""))
        return _Plan(self.runtime.chat(owner=self.owner), side_tasks.answer(self.runtime, about, ask.text))

    def _mentioned(self, ask: Ask) -> Recent | None:
        """The thread that an earlier reply names. Another token's is treated like one that does not exist."""
        names = [ask.previous[0]] if ask.previous else filter(None, map(thread_named_by, replies_in(ask.history)))
        for name in list(dict.fromkeys(names))[-3:]:
            with suppress(NotFound):
                if recent := Recent.read(self.store, name, self.owner):
                    return recent
        if ask.previous:
            raise HttpError(404, "previous_response_not_found", "That response is not stored here. Send the history.")
        return None

    def _fresh(self, ask: Ask) -> _Plan:
        def remember(text: str, turn: Turn) -> None:
            self.service.histories.remember(self.owner, [*replies_in(ask.history), text], turn.agent)

        history = self.service.histories.checked(ask.history, self.owner)
        runtime = self.runtime if ask.store else self.runtime.scratch()
        chat = chat_for(runtime, secret_thread_id(), self.owner, ask.values, ask.user)
        stream = with_final_message(chat.stream(ask.text, attach=ask.files, history=history, key=f"{ask.position}0"))
        reply = {"by_message": True, "on_end": remember, "thread_id": chat.thread_id if ask.store else None}
        return _Plan(chat, stream if ask.store else self._saved_if_paused(runtime, stream), reply)

    async def _saved_if_paused(self, scratch: Runtime, stream: Stream) -> Stream:
        """A turn that pauses is saved after all, because its answer may reach another replica."""
        async with scratch, aclosing(stream):
            async for event in stream:
                if isinstance(event, Turn) and event.status in PAUSED:
                    await in_thread(partial(scratch.store.copy_to, self.store, event.thread_id))
                yield event

    def _saved(self, thread_id: str, recent: Recent | None, ask: Ask, by_message: bool) -> _Plan:
        """With `by_message`, a yes or no decides a waiting call. Otherwise the caller is a back end with /finish."""
        chat = chat_for(self.runtime, thread_id, self.owner, ask.values, ask.user, recent.row if recent else None)
        key, seq = self.key, recent.row.last_seq if recent else 0
        own_key = f"{ask.position}{seq}" if by_message or ask.history else None
        if not recent:
            history = self.service.histories.checked(ask.history, self.owner) if by_message else ()
            stream = chat.stream(ask.text, attach=ask.files, key=key or own_key, history=history, resend=True)
        elif not key and _repeats(recent, ask):
            if recent.only_words:
                stream = _regenerated(chat, seq, chat.stream(ask.text, attach=ask.files, key=own_key))
            else:
                stream, seq = replayed(chat, self.store, recent), _seq_before_request(recent) or 0
        elif by_message and (_is_decision(chat, recent, ask) or _repeats_decision(recent, ask, key)):
            stream = chat.stream_finish(approve=ask.verdict, key=key or own_key)
        else:
            stream = chat.stream(ask.text, attach=ask.files, key=key or own_key, resend=True)
        reply = {"thread_id": chat.thread_id, "seq": seq, "by_message": by_message}
        plan = _Plan(chat, with_final_message(stream), reply, busy=bool(recent and recent.row.status == "running"))
        if recent:
            plan.stream = with_missed(
                plan.stream, self.store, thread_id, self.owner, partial(_caught_up, plan, recent, key)
            )
        return plan


def _caught_up(plan: _Plan, recent: Recent, key: str | None) -> bool:
    """Whether the client has seen every reply from staff. A repeated request is sent the missed ones again."""
    repeated = key is not None and recent.request is not None and recent.request.key == key
    return plan.locked_at == recent.row.last_seq and recent.caught_up and not repeated


async def _conversation(
    request: Request,
    service: CurrentService,
    caller: CurrentCaller,
    key: IdempotencyKey = None,
    x_thread_id: Annotated[str | None, Header()] = None,
    x_openwebui_chat_id: Annotated[str, Header()] = "",
    x_openwebui_user_id: Annotated[str | None, Header()] = None,
) -> Conversation:
    chat_id = "" if x_openwebui_chat_id.startswith(_NO_CHAT_ID) else x_openwebui_chat_id
    return Conversation(request, service, caller, key, x_thread_id, chat_id or None, x_openwebui_user_id)


CurrentConversation = Annotated[Conversation, Depends(_conversation)]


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
    return same_text and recent.unfinished and isinstance(last, UserMessage) and _seq_before_request(recent) is not None


def _seq_before_request(recent: Recent) -> int | None:
    """Where the thread stood before the client's last request, if the server made its key."""
    key = (recent.request and recent.request.key) or ""
    seq = key.rpartition(":")[2]
    return int(seq) if key.startswith(KEY_PREFIX) and seq.isdecimal() and len(seq) < 12 else None


def _is_decision(chat: Chat, recent: Recent, ask: Ask) -> bool:
    """A yes or a no counts only for calls that the reply before it has shown."""
    if ask.verdict is None or recent.row.status != "needs_approval" or not recent.pending:
        return False
    # Reading `chat.pauses` also makes the chat refuse the decision if other calls wait by then.
    if chat.pauses.for_customer != recent.pending:
        return False
    if ask.previous:
        return ask.previous == (chat.thread_id, _seq_before_request(recent)) and not recent.staff_came_last
    return all(call.id in ask.last_reply for call in recent.pending)


def _repeats_decision(recent: Recent, ask: Ask, key: str | None) -> bool:
    """Whether the caller's own key came with this yes or no before."""
    same = (entry for entry in recent.turn if isinstance(entry, Resumed) and entry.key == key)
    return ask.verdict is not None and any(entry.digest == digest_of(Finish(ask.verdict)) for entry in same)


async def _regenerated(chat: Chat, seq: int, stream: Stream) -> Stream:
    async with aclosing(stream):
        await in_thread(partial(chat.undo, at=seq))
        async for event in stream:
            yield event
