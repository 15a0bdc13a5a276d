"""From a chat client's request to a turn: which thread it means, and whether it repeats, approves or says more."""

from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Header, Request

from swarm.events import Turn
from swarm.graph.requests import Finish, Send, check_message, digest_of, digest_of_entry
from swarm.log.entries import Answer, Entry, Resumed, UserMessage, is_users_message, total_usage
from swarm.runtime.chat import Chat
from swarm.runtime.open_thread import stream_of
from swarm.runtime.runtime import Runtime
from swarm.server.access.caller import Caller
from swarm.server.access.ownership import admit, audience_of, chat_for
from swarm.server.clients.catch_up import CatchUp, Stream, with_final_message
from swarm.server.clients.history import replies_in, secret_thread_id, thread_named_by
from swarm.server.clients.recent import KEY_PREFIX, Recent, key_of
from swarm.server.clients.resent import became, is_edit_of, new_among
from swarm.server.clients.streaming import Reader
from swarm.server.clients.tools import NO_TAKER, brought, key_of_results, thread_of_call
from swarm.server.clients.unused import notice_of
from swarm.server.dependencies import CurrentCaller, CurrentService, IdempotencyKey
from swarm.server.errors import HttpError
from swarm.server.openai import side_tasks
from swarm.server.openai.reply import ClientReply
from swarm.server.openai.request import Ask, ChatRequest
from swarm.server.service import Service
from swarm.storage.rows import PAUSED, ThreadRow
from swarm.storage.store import LAST
from swarm.storage.writer import WAIT_SECONDS
from swarm.support.background import in_thread
from swarm.support.errors import NotFound, UsageError

EARLY_FAILURE_SECONDS = 1.0
# Open WebUI's temporary chats and channels have no id that belongs to one conversation.
_NO_CHAT_ID = ("local", "temporary", "channel:", "{{")


@dataclass
class _Plan:
    """`locked_at` is the thread's position when its turn got the lock.

    `rewritten` is the saved message for which the request's was taken, though a guardrail has left no way to tell.
    """

    chat: Chat
    stream: Stream
    reply: dict[str, Any] = field(default_factory=dict)
    busy: bool = False
    locked_at: int | None = None
    rewritten: Entry | None = None
    unused: Sequence[str] = ()


def check_model(runtime: Runtime, name: str | None) -> None:
    if name not in (None, runtime.team.name, "swarm"):
        raise HttpError(
            404, "model_not_found", f'The model here is "{runtime.team.name}", not "{name:.80}".', param="model"
        )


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
        ask, roster, tools = await in_thread(body.ask), self.runtime.compile().roster, body.functions()
        ask = replace(ask, client=brought(roster, tools, ask.results, bool(self.caller.customer)))
        plan = await in_thread(partial(self._plan, ask))
        if plan.rewritten and await is_edit_of(plan.rewritten, ask.message(), self.runtime, plan.chat):
            plan = await in_thread(partial(self._plan, replace(ask, edited=True)))
        notices = notice_of([*ask.unused, *plan.unused]) + [NO_TAKER] * bool(tools and not roster.takes_client_tools)
        running = self.service.turns.start(plan.chat, plan.stream, self.request, admit=partial(self._admit, plan))
        reader = Reader(running, audience_of(self.runtime, self.caller.role), notices)
        if body.stream:
            await reader.wait_for_start(EARLY_FAILURE_SECONDS + WAIT_SECONDS * plan.busy)
        plan.reply["most_calls"] = 1 if body.parallel_tool_calls is False else None
        return ClientReply(reader, bool(body.stream), typed=ask.format is not None, **plan.reply)

    async def _admit(self, plan: _Plan, row: ThreadRow) -> None:
        plan.locked_at = row.last_seq
        await admit(self.runtime, row)

    def _plan(self, ask: Ask) -> _Plan:
        if not ask.resumes:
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
        elif ask.resumes:
            raise _no_such_call(ask)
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
        unused = ["earlier messages"] * bool(ask.history) + ["tools"] * bool(ask.client.tools)
        stream = side_tasks.answer(self.runtime, about, ask.text)
        return _Plan(self.runtime.chat(owner=self.owner), stream, unused=unused)

    def _mentioned(self, ask: Ask) -> Recent | None:
        """The thread that an earlier reply or call names. Another token's is treated like one that does not exist."""
        names = [*map(thread_named_by, replies_in(ask.history)), *map(thread_of_call, ask.calls)]
        names = [thread_of_call(ask.calls[-1])] if ask.resumes else [ask.previous[0]] if ask.previous else names
        for name in list(dict.fromkeys(filter(None, names)))[-3:]:
            with suppress(NotFound):
                if recent := Recent.read(self.store, name, self.caller):
                    return recent
        if ask.previous and not ask.resumes:
            message = f'The response or item "{ask.previous_id:.80}" was not found here. Send the history instead.'
            raise HttpError(404, "previous_response_not_found", message, param="previous_response_id")
        return None

    def _fresh(self, ask: Ask) -> _Plan:
        def remember(text: str, turn: Turn) -> None:
            self.service.histories.remember(self.owner, [*replies_in(ask.history), text], turn.agent)

        history = self.service.histories.checked(ask.history, self.owner)
        runtime = self.runtime if ask.store else self.runtime.scratch()
        chat = chat_for(runtime, secret_thread_id(), self.caller, ask.values, ask.user)
        stream = with_final_message(stream_of(chat, replace(ask.message("0"), history=history, client=ask.client)))
        reply = {"by_message": True, "on_end": remember, "thread_id": chat.thread_id if ask.store else None}
        return _Plan(chat, stream if ask.store else self._saved_if_paused(runtime, stream), reply, unused=_calls(ask))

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
        if ask.resumes:
            return self._results(catch_up, recent, ask, reply)
        request = self._request(recent, ask, by_message)
        if not recent:
            stream = catch_up.or_posted(with_final_message(stream_of(chat, request)), request)
            unused = _calls(ask) + ["earlier messages"] * bool(ask.last_reply and not by_message)
            return _Plan(chat, stream, reply, unused=unused)
        busy = recent.row.status == "running"
        repeats = not key and _repeats(recent, ask)
        again = self._regeneration(recent, ask, request) if repeats else None
        if repeats and not (again or request.earlier):
            reply["seq"] = _seq_before_request(recent) or 0
            return _Plan(chat, catch_up.replayed(recent), reply, busy, rewritten=_rewritten(recent, ask))
        if again:
            stream = _regenerated(chat, recent.row.last_seq, stream_of(chat, again))
        elif (
            by_message
            and not request.earlier
            and (_is_decision(chat, recent, ask) or _repeats_decision(recent, ask, key))
        ):
            stream = stream_of(chat, Finish(ask.verdict, key=request.key, client=replace(ask.client, results={})))
        else:
            stream = stream_of(chat, request)

        def began_at() -> int | None:
            nothing_missed = recent.caught_up and plan.locked_at == recent.row.last_seq
            return None if nothing_missed and key != recent.request_key else plan.locked_at

        stream = catch_up.or_posted(catch_up.with_missed(stream, request.key, began_at), request)
        plan = _Plan(chat, stream, reply, busy, rewritten=_rewritten(recent, ask))
        return plan

    def _results(self, catch_up: CatchUp, recent: Recent | None, ask: Ask, reply: dict[str, Any]) -> _Plan:
        """The client has run its tools. It has been told what the turn used before, and adds its responses up."""
        if not recent:
            raise _no_such_call(ask)
        key = self.key or key_of_results(ask.client)
        reply["used_before"] = total_usage(takewhile(lambda entry: key_of(entry) != key, recent.turn))
        stream = stream_of(catch_up.chat, Finish(key=key, client=ask.client))
        stream = catch_up.with_missed(stream, key, lambda: recent.row.last_seq)
        return _Plan(catch_up.chat, stream, reply, recent.row.status == "running")

    def _request(self, recent: Recent | None, ask: Ask, by_message: bool) -> Send:
        """The request's new messages."""
        posted = recent.posted if recent else []
        # Posting does not move the thread on, so its position alone would give an edited message the same key.
        suffix = f"{len(posted)}:" * bool(posted) + str(recent.row.last_seq if recent else 0)
        message = ask.message(suffix)
        own_key = next((key_of(entry) for entry in posted if became(message, entry) and not ask.edited), message.key)
        key = self.key or (own_key if by_message or ask.history else None)
        request = Send.of(ask.text, ask.files, key, resend=True, client=ask.client)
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


def _no_such_call(ask: Ask) -> HttpError:
    return HttpError(404, "call_not_found", f'No call "{ask.calls[-1]:.80}" waits for a result here.')


def _calls(ask: Ask) -> list[str]:
    """A new thread starts from the words of a history."""
    return ["earlier tool calls and their results"] * bool(ask.calls)


def _rewritten(recent: Recent, ask: Ask) -> Entry | None:
    sent = [*recent.posted, *([recent.request.entry] if recent.request else [])]
    entry = next((one for one in sent if became(ask.message(), one) and not digest_of_entry(one)), None)
    if isinstance(entry, Resumed):  # The message answered a question.
        answer = next((one for one in reversed(recent.turn) if isinstance(one, Answer)), None)
        return answer and UserMessage(text=str(answer.value), parts=answer.parts, rewritten=True)
    return entry


def _repeats(recent: Recent, ask: Ask) -> bool:
    if not recent.request or ask.edited:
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
