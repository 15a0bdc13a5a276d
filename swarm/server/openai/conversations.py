"""From a chat client's request to a turn: which thread it means, and whether it repeats, approves or says more."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Header, Request
from pydantic import BaseModel

from swarm.documents.attachments import Attachment
from swarm.events import Turn
from swarm.graph.plain_verdict import plain_verdict
from swarm.graph.requests import Finish, Send, check_message, digest_of, digest_of_entry
from swarm.log.entries import Resumed, UserMessage, is_users_message
from swarm.runtime.chat import Chat
from swarm.runtime.open_thread import stream_of
from swarm.runtime.runtime import Runtime
from swarm.server.access.caller import Caller
from swarm.server.access.ownership import admit, audience_of, chat_for
from swarm.server.clients.catch_up import CatchUp, Stream, with_final_message
from swarm.server.clients.files import fingerprints
from swarm.server.clients.history import History, digest, replies_in, secret_thread_id, thread_named_by, unanswered_in
from swarm.server.clients.messages import ClientMessage, history_in, last_message
from swarm.server.clients.recent import KEY_PREFIX, Recent, key_of
from swarm.server.clients.resent import became, new_among
from swarm.server.clients.streaming import Reader
from swarm.server.dependencies import CurrentCaller, CurrentService, IdempotencyKey
from swarm.server.errors import HttpError
from swarm.server.openai import side_tasks
from swarm.server.openai.reply import ClientReply
from swarm.server.openai.response_format import Format
from swarm.server.service import Service
from swarm.storage.rows import PAUSED, ThreadRow
from swarm.storage.store import LAST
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
        return None if self.files else plain_verdict(self.text)

    @cached_property
    def last_reply(self) -> str:
        return next(reversed(replies_in(self.history)), "")

    def message(self, suffix: str = "") -> Send:
        return self._keyed(len(self.history), self.text, self.files, suffix)

    def earlier(self, suffix: str) -> list[Send]:
        """The user's messages between the last reply and this one, with the keys that they would have by themselves."""
        before = unanswered_in(self.history)
        places = enumerate(before, len(self.history) - len(before))
        return [self._keyed(at, one["content"], one.get("attach", ()), suffix) for at, one in places]

    def _keyed(self, at: int, text: str, files: Sequence[Attachment], suffix: str) -> Send:
        """A regeneration's key differs only in its suffix. A guardrail may redact a text, so only its length counts."""
        place = digest(at, self.last_reply, self.previous, len(text), *fingerprints(files))
        check_message(text, bool(files))
        return Send(text, f"{KEY_PREFIX}{place}:{suffix}", attach=files)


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
        reader = Reader(running, audience_of(self.runtime, self.caller.role))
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
        if side_tasks.is_task(ask.text) and not ask.files and not self.caller.customer:
            return self._side_task(thread_id, ask)
        if ask.format:
            ask.format.require_of(self.runtime.compile().roster)
        if thread_id is not None:
            return self._saved(thread_id, Recent.read(self.store, thread_id, self.caller), ask, self.named is None)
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
        about = chat_for(self.runtime, thread_id, self.caller, ask.values, ask.user, self.store.get(thread_id or ""))
        return _Plan(self.runtime.chat(owner=self.owner), side_tasks.answer(self.runtime, about, ask.text))

    def _mentioned(self, ask: Ask) -> Recent | None:
        """The thread that an earlier reply names. Another token's is treated like one that does not exist."""
        names = [ask.previous[0]] if ask.previous else filter(None, map(thread_named_by, replies_in(ask.history)))
        for name in list(dict.fromkeys(names))[-3:]:
            with suppress(NotFound):
                if recent := Recent.read(self.store, name, self.caller):
                    return recent
        if ask.previous:
            raise HttpError(404, "previous_response_not_found", "That response is not stored here. Send the history.")
        return None

    def _fresh(self, ask: Ask) -> _Plan:
        def remember(text: str, turn: Turn) -> None:
            self.service.histories.remember(self.owner, [*replies_in(ask.history), text], turn.agent)

        history = self.service.histories.checked(ask.history, self.owner)
        runtime = self.runtime if ask.store else self.runtime.scratch()
        chat = chat_for(runtime, secret_thread_id(), self.caller, ask.values, ask.user)
        stream = with_final_message(chat.stream(ask.text, attach=ask.files, history=history, key=ask.message("0").key))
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
        chat = chat_for(self.runtime, thread_id, self.caller, ask.values, ask.user, recent.row if recent else None)
        catch_up, key = CatchUp(chat, self.store, self.caller), self.key
        reply: dict[str, Any] = {"thread_id": chat.thread_id, "seq": recent.row.last_seq if recent else 0}
        reply["by_message"] = by_message or bool(self.caller.customer)
        request = self._request(recent, ask, by_message)
        if not recent:
            stream = catch_up.or_posted(with_final_message(stream_of(chat, request)), request)
            return _Plan(chat, stream, reply)
        busy = recent.row.status == "running"
        if not key and _repeats(recent, ask):
            if not (again := self._regeneration(recent, ask, request)):
                return _Plan(chat, catch_up.replayed(recent), reply | {"seq": _seq_before_request(recent) or 0}, busy)
            stream = _regenerated(chat, recent.row.last_seq, stream_of(chat, again))
        elif (
            by_message
            and not request.earlier
            and (_is_decision(chat, recent, ask) or _repeats_decision(recent, ask, key))
        ):
            stream = chat.stream_finish(approve=ask.verdict, key=request.key)
        else:
            stream = stream_of(chat, request)

        def began_at() -> int | None:
            nothing_missed = recent.caught_up and plan.locked_at == recent.row.last_seq
            return None if nothing_missed and key != recent.request_key else plan.locked_at

        stream = catch_up.or_posted(catch_up.with_missed(stream, request.key, began_at), request)
        plan = _Plan(chat, stream, reply, busy)
        return plan

    def _request(self, recent: Recent | None, ask: Ask, by_message: bool) -> Send:
        """The request's new messages."""
        posted = recent.posted if recent else []
        # Posting does not move the thread on, so its position alone would give an edited message the same key.
        suffix = f"{len(posted)}:" * bool(posted) + str(recent.row.last_seq if recent else 0)
        message = ask.message(suffix)
        own_key = next((key_of(entry) for entry in posted if became(message, entry)), message.key)
        key = self.key or (own_key if by_message or ask.history else None)
        request = Send.of(ask.text, ask.files, key, resend=True)
        if not recent and by_message:
            return replace(request, history=self.service.histories.checked(ask.history, self.owner))
        earlier = ask.earlier(suffix)
        if not recent:
            return replace(request, earlier=earlier)
        new = new_among(earlier, ask.last_reply, self.store.entries(recent.row.thread_id), posted) if earlier else []
        seen = recent.seen(key=key)
        if ask.last_reply and len(new) < len(earlier):  # The client keeps replies, and has none to its last message.
            was_served = len(earlier) - len(new) > len(posted)
            seen = recent.answered(recent.request.seq if recent.request and was_served else LAST)
        return replace(request, earlier=new, seen=seen)

    def _regeneration(self, recent: Recent, ask: Ask, request: Send) -> Send | None:
        """What to send once the last turn is withdrawn. None if that would lose something."""
        if not recent.only_words:
            return None
        earlier = ask.earlier(str(recent.row.last_seq))
        rows = self.store.entries(recent.row.thread_id) if earlier else []
        new = new_among(earlier, ask.last_reply, [row for row in rows if row.turn != recent.rows[-1].turn], ())
        whole = sum(map(is_users_message, recent.turn)) == len(new) + 1
        return replace(request, earlier=new, resend=False) if whole else None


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
    if not recent.request:
        return False
    if became(message := ask.message(), last := recent.request.entry):
        return True
    unanswered = recent.unfinished and isinstance(last, UserMessage) and last.id == recent.turn[0].id
    return unanswered and digest_of_entry(last) == digest_of(message) and _seq_before_request(recent) is not None


def _seq_before_request(recent: Recent) -> int | None:
    """Where the thread stood before the client's last request, if the server made its key."""
    seq = recent.request_key.rpartition(":")[2]
    return int(seq) if recent.request_key.startswith(KEY_PREFIX) and seq.isdecimal() and len(seq) < 12 else None


def _is_decision(chat: Chat, recent: Recent, ask: Ask) -> bool:
    """A yes or a no counts only for calls that the reply before it has shown."""
    if ask.verdict is None or recent.row.status != "needs_approval" or not recent.pending:
        return False
    # Reading `chat.pauses` also makes the chat refuse the decision if other calls wait by then.
    if chat.pauses.for_customer != recent.pending:
        return False
    if ask.previous:
        thread_id, seq = ask.previous
        raised_them = seq == _seq_before_request(recent) and recent.answered() > recent.paused_at
        return thread_id == chat.thread_id and (raised_them or seq > recent.paused_at)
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
