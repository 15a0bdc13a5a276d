"""What messages and events do to a thread: they start a turn, join one that waits for staff, or answer its question."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from swarm import events
from swarm.documents.attachments import Attachment, read_all
from swarm.graph.checks.guardrails import checked_message
from swarm.graph.requests import Finish, Send, digest_of, digest_of_entry
from swarm.graph.user_code.conditions import why_switch_closed
from swarm.log import closing
from swarm.log.entries import (
    Answer,
    AppEvent,
    AssistantMessage,
    End,
    Entry,
    HeldMessage,
    Notice,
    Pause,
    Resumed,
    Spent,
    Transfer,
    UserMessage,
    is_users_message,
)
from swarm.models.retry import Rejected
from swarm.runtime.finishing import decide_in_words, finish, may_be_a_repeat, open_to_messages, own_approvals
from swarm.runtime.mailbox import recovery
from swarm.runtime.mailbox.posting import entries_of
from swarm.runtime.turn import Run
from swarm.storage.mail import Mail
from swarm.storage.rows import CLOSED, PAUSED, indexed_key
from swarm.storage.store import busy
from swarm.support.background import in_thread
from swarm.support.errors import AmbiguousYes, UnseenPause, UsageError


async def send(run: Run, request: Send) -> events.Turn:
    """Serve a message, together with any mail that came before it."""
    journal, writer, waiting = run.journal, run.writer, _waiting(run)
    may_resend = request.resend and writer.row.is_unfinished and all(one.kind != "message" for one in waiting)
    if may_resend and not _waits_for_staff(run) and await _is_last(run, request):
        await run.count_messages()
        return await finish(run, Finish(detached=request.detached, waits=request.waits))
    # A message that was posted and is now sent again with its key is served once, as this one.
    repeat = [one for one in waiting if one.kind == "message" and one.name == indexed_key(request.key or "")]
    seen = repeat[0].body["seen"] if repeat else request.seen if request.seen is not None else writer.waited_from
    unseen = seen is not None and seen < await _shown_at(run, seen)
    behind = run.promise or unseen or any(one.due is not None for one in waiting)
    if behind and request.detached and not request.waits:
        raise busy(journal.thread_id)  # The caller posts it, behind what is already there.
    if run.promise and run.promise.staff and journal.state.turn.has_open_work and not _waits_for_staff(run):
        if (turn := await finish(run, Finish())).status == "cancelled":
            return turn
        unseen = bool(turn.pauses.for_customer)
    waiting = [one for one in waiting if one not in repeat]
    if not repeat and (question := _question(run)) and (informed := await _informed(run, waiting)):
        waiting.remove(informed[0])  # It came first, so it is the answer.
        if (turn := await _answer(run, question, informed[0])).status == "cancelled":
            return turn
        unseen = bool(turn.pauses.for_customer)
    if unseen:
        raise UnseenPause("The thread has asked something since this message was sent. Read that, and send it again.")
    if request.detached:
        run.promise_to_finish(retries=not request.waits)
    _take(run, repeat)
    for key in filter(None, (one.key for one in (*request.earlier, request))):
        writer.take(Mail(journal.thread_id, "message", indexed_key(key)))  # A retry may be posted before this is saved.
    if request.decides and (approvals := own_approvals(run)) and not _question(run):
        if not request.sure and may_be_a_repeat(run, request.text):
            raise AmbiguousYes(pause.call for pause in approvals)
        if request.is_plain_verdict:
            return await decide_in_words(run, request.text, request.key)
    await run.count_messages(1 + len(request.earlier) - len(repeat))
    if question := _question(run):
        answer = "\n".join(one.text for one in (*request.earlier, request))
        return await finish(run, Finish(answer=answer, shown=frozenset([question.call])), request)
    return await (_hold(run, waiting, request, True) if _waits_for_staff(run) else _start(run, waiting, request))


async def serve_mail(run: Run) -> events.Turn | None:
    """None if nothing can be served now."""
    resume = next((one for one in run.writer.mail if one.kind == "resume" and one.is_ripe), None)
    if run.promise:
        return await _take_up(run, run.promise) if resume else None
    if (waiting := _waiting(run)) and (turn := await _serve_waiting(run, waiting)):
        return turn
    if resume and run.status in PAUSED:  # A person's fallback is due.
        run.promise_to_finish(for_staff=True)
        return await finish(run, Finish())
    if resume:
        recovery.drop_promise(run.writer)
        await run.writer.append([], None, run.writer.row.checkpoint)
    return None


async def _take_up(run: Run, promise: recovery.Promise) -> events.Turn:
    promise.crashes += run.status == "running"
    if promise.crashes > recovery.MOST_CRASHES:
        _give_up(run, f"The process that ran this turn has died {recovery.MOST_CRASHES} times.")
    return await finish(run, Finish())


async def _serve_waiting(run: Run, waiting: list[Mail]) -> events.Turn | None:
    """Only a message that came after a pause was shown may answer or deny it. The others wait for its end."""
    informed = await _informed(run, waiting)
    if informed and (question := _question(run)):
        return await _answer(run, question, informed[0])
    if len(informed) == 1 and informed[0].body.get("verdict") and own_approvals(run):
        [said] = entries_of(informed[0])
        if informed[0].body.get("sure") or not may_be_a_repeat(run, said.text):
            _take(run, informed)
            return await decide_in_words(run, said.text, getattr(said, "key", None))
        informed = []
    if _waits_for_staff(run):
        return await _hold(run, waiting, None, bool(informed))
    if informed or run.status in CLOSED or not run.journal.state.turn.pauses:
        return await _start(run, waiting, None)
    await run.writer.park(waiting)
    return None


async def _start(run: Run, waiting: list[Mail], request: Send | None) -> events.Turn:
    journal, was_promised = run.journal, run.writer.has_promise and run.writer.row.is_unfinished
    run.unserved_since = await run.writer.in_inbox_since() or (time.time() if was_promised else None)
    told = [entry for entry in journal.state.entries if isinstance(entry, Notice) and entry.carried]
    told += _not_approved(run, waiting, request)
    told += run.close_turn("a new message came first.")
    if run.promise:
        run.promise.staff = False
    arrived = _take(run, waiting)
    if not request and all(one.turn for one in waiting):
        await _stop_endless_waking(run)
    run.set_values()
    if request and request.history:
        given = await in_thread(lambda: [_entry_of(message) for message in request.history])
        history = [await _checked(run, e, files) if isinstance(e, UserMessage) else e for e, files in given]
        await in_thread(lambda: journal.add(*history, announce=False))
    holder, why = await _starter(run)
    arrived += await _messages_of(run, request, holder)
    # A blocked message would end the turn, so it starts one only if nothing else has come.
    first, others = arrived[0], [entry for entry in arrived[1:] if not entry.blocked_by]
    if isinstance(first, UserMessage) and not (first.barred and others):
        journal.add(replace(first, holder=holder, barred=first.barred | _blocked_at(run, first, holder)))
        arrived = arrived[1:]
    else:
        journal.add(UserMessage(marker=True, holder=holder))
    journal.add(*_joined(run, arrived, 0), *map(closing.told_again, told), *why)
    return await run.run_graph()


async def _hold(run: Run, waiting: list[Mail], request: Send | None, denies: bool) -> events.Turn:
    """A message cannot cancel what waits for staff. It is a no only to the user's own approvals."""
    turn, arrived = run.journal.state.turn, _take(run, waiting)
    run.set_values()
    arrived += await _messages_of(run, request, turn.main.holder)
    run.journal.add(*_joined(run, arrived, time.time()))
    run.journal.add(*_not_approved(run, waiting, request) if denies else ())
    own = [pause for pause in turn.pauses.values() if pause.on_message == "deny" and denies and not turn.joined]
    run.journal.add(*closing.unknown_outcomes(turn), *(closing.answer(pause, False) for pause in own))
    return await run.run_graph()


async def _answer(run: Run, question: Pause, posted: Mail) -> events.Turn:
    """The message passed the guardrails when it was posted."""
    [said] = _take(run, [posted])
    assert isinstance(said, UserMessage)
    entries: list[Entry] = [Resumed(key=said.key, digest=digest_of_entry(said))] if said.key else []
    entries += [Spent(usage=said.usage)] if said.usage else []
    if refusal := said.barred.get(question.agent or "") or (said.blocked_by and _refusal(run, said)):
        blocked_by = said.blocked_by or f"a guardrail of {question.agent}"
        entries.append(Notice(text=refusal, withheld=said.withheld or said.text, blocked_by=blocked_by))
    else:
        answer = closing.answer(question, said.text)
        assert isinstance(answer, Answer)
        entries.append(replace(answer, parts=said.parts, barred=list(said.barred)))
    run.journal.add(*entries)
    return await run.run_graph()


async def _stop_endless_waking(run: Run) -> None:
    """An agent's timers and background calls wake it, and it may start more. No limit on one turn would end that."""
    query = (
        "SELECT at, body FROM swarm_entries WHERE thread_id = ? AND kind IN ('user', 'held') ORDER BY seq DESC LIMIT ?"
    )
    last = await run.writer.do(lambda: run.writer.database.read(query, run.journal.thread_id, recovery.MOST_WAKINGS))
    if sum(at > time.time() - 86400 and '"marker":true' in body for at, body in last) == recovery.MOST_WAKINGS:
        _give_up(run, f"The agents have woken themselves {recovery.MOST_WAKINGS} times in a day, with no message.")


def _give_up(run: Run, cause: str) -> None:
    """Fail the promised turn as it starts, and leave it for staff."""
    assert run.promise
    run.obstacle, run.promise.failures = Rejected(cause), max(run.promise.failures, recovery.MOST_LASTING_FAILURES)


def _not_approved(run: Run, waiting: list[Mail], request: Send | None) -> list[Notice]:
    """A customer who could have decided in words is told that these words did not."""
    could = (request and request.decides) or any(one.body.get("decides") for one in waiting)
    return [closing.not_approved()] if could and own_approvals(run) else []


def _waiting(run: Run) -> list[Mail]:
    return [one for one in run.writer.mail if one.kind in ("message", "event") and one.is_ripe]


def _take(run: Run, waiting: Sequence[Mail]) -> list[Entry]:
    """The entries of some mail. Its rows are deleted in the transaction that saves them."""
    for one in waiting:
        run.writer.take(one)
        run.promise_to_finish()
        with suppress(UsageError):  # The thread's values have grown too large for these. The message is still served.
            run.set_values(one.body.get("values", {}))
    return [entry for one in waiting for entry in entries_of(one)]


def _joined(run: Run, arrived: Sequence[Entry], since: float) -> list[Entry]:
    """Messages and events as entries of a turn that has already started."""
    entries: list[Entry] = []
    for entry in arrived:
        if not isinstance(entry, UserMessage):
            entries.append(replace(entry, since=since) if isinstance(entry, AppEvent) else entry)
            continue
        fields = ("text", "key", "barred", "rewritten", "withheld", "blocked_by", "usage", "parts", "told")
        entries.append(HeldMessage(since=since, **{name: getattr(entry, name) for name in fields}))
        entries += [Notice(text=_refusal(run, entry), blocked_by=entry.blocked_by)] if entry.blocked_by else []
    return entries


def _blocked_at(run: Run, message: UserMessage, holder: str) -> dict[str, str]:
    """A message that was blocked when it was posted stays blocked, though another agent may hold the thread by now."""
    return {run.roster.member(holder).name: _refusal(run, message)} if message.blocked_by else {}


def _refusal(run: Run, blocked: UserMessage) -> str:
    return blocked.barred.get(run.roster.member(blocked.holder).name) or next(iter(blocked.barred.values()))


def _waits_for_staff(run: Run) -> bool:
    return run.status not in CLOSED and run.journal.state.turn.waits_for_staff


def _question(run: Run) -> Pause | None:
    return next((pause for pause in open_to_messages(run) if pause.on_message == "answer"), None)


async def _informed(run: Run, waiting: list[Mail]) -> list[Mail]:
    """The messages whose sender had been shown all that waits for them."""
    messages = [one for one in waiting if one.kind == "message"]
    shown_at = await _shown_at(run, min((one.body["seen"] for one in messages), default=run.writer.row.last_seq))
    return [one for one in messages if one.body["seen"] >= shown_at]


async def _shown_at(run: Run, earliest: int) -> int:
    """The position by which the user had been shown all that waits for them, or 0 if that is not after `earliest`."""
    unshown = {pause.id for pause in run.journal.state.turn.pauses.values() if pause.answerer == "user"}
    if not open_to_messages(run) or not unshown or earliest >= run.writer.row.last_seq:
        return 0
    for row in await run.writer.entries(run.writer.row.last_seq):
        unshown.discard(row.stored.get("id"))
        if row.stored["kind"] == End.kind and not unshown:
            return row.seq
    return 0


async def _messages_of(run: Run, request: Send | None, holder: str | None) -> list[Entry]:
    if not request:
        return []
    sent = [(UserMessage(text=one.text, holder=holder, key=one.key), one.attach) for one in (*request.earlier, request)]
    return [await _checked(run, message, files, request.detached) for message, files in sent]


async def _checked(run: Run, message: UserMessage, files: Sequence[Attachment], detached: bool = False) -> UserMessage:
    return await checked_message(run.roster, run.journal, message, files, needs_verdict=detached)


async def _is_last(run: Run, request: Send) -> bool:
    """Whether this is the unfinished turn's own message again."""
    entries = run.journal.state.entries
    last = next((e for e in reversed(entries) if is_users_message(e) and not getattr(e, "since", 0)), None)
    if not (last and is_users_message(last)) or last.key != request.key:
        return False
    if not last.rewritten:
        return digest_of_entry(last) == digest_of(request)
    [again] = await _messages_of(run, replace(request, earlier=()), getattr(entries[0], "holder", None))
    return (again.text, getattr(again, "parts", [])) == (last.text, last.parts)


async def _starter(run: Run) -> tuple[str, list[Notice]]:
    """Who takes the next message, and why, if that is not who held the thread."""
    roster, state = run.roster, run.journal.state
    holder = roster.starter(state.holder)
    if state.holder not in (None, *roster.members):
        return holder, [Notice(text=f"{state.holder} is not in the team any more, so {holder} answers.")]
    # The values or the team may have changed since a switch by hand, which no turn has yet made use of.
    switched = any(isinstance(entry, Transfer) and entry.reason == "user" for entry in state.entries)
    if switched and (reason := await why_switch_closed(roster, holder, run.journal.thread())):
        return roster.entry, [Notice(text=f"The way to {holder} has closed, so {roster.entry} answers.", detail=reason)]
    return holder, []


def _entry_of(message: Mapping[str, Any]) -> tuple[Entry, Sequence[Attachment]]:
    if message.get("role") not in ("user", "assistant") or not isinstance(message.get("content"), str):
        raise UsageError('Each message of a history needs a "role" of "user" or "assistant", and text as "content".')
    if message["role"] == "user":
        return UserMessage(text=message["content"]), read_all(message.get("attach") or ())
    if message.get("attach"):
        raise UsageError('In a history, only a message of the "user" can have "attach".')
    return AssistantMessage(text=message["content"], agent=message.get("agent"), holder=message.get("agent")), ()
