"""What messages and events do to a thread: they start a turn, join one that waits for staff, or answer its question."""

import time
from dataclasses import replace

from swarm import events
from swarm.graph.requests import Finish, Send, digest_of_entry
from swarm.graph.user_code.conditions import why_switch_closed
from swarm.log import closing
from swarm.log.entries import (
    Answer,
    Entry,
    Notice,
    Pause,
    Resumed,
    Spent,
    Transfer,
    UserMessage,
)
from swarm.models.retry import Rejected
from swarm.runtime import early_summary
from swarm.runtime.arrivals import (
    checked,
    history_entry,
    is_sent_again,
    messages_of,
    refusal_of,
    still_blocked,
    take_mail,
    waiting_mail,
    within_turn,
)
from swarm.runtime.finishing import decide_in_words, finish, save_results
from swarm.runtime.mailbox import recovery
from swarm.runtime.mailbox.posting import entries_of
from swarm.runtime.open_pauses import (
    informed_among,
    last_shown_at,
    may_be_a_repeat,
    not_approved,
    open_question,
    own_approvals,
)
from swarm.runtime.turn import Run
from swarm.storage.mail import Mail
from swarm.storage.rows import CLOSED, PAUSED, indexed_key
from swarm.storage.store import busy
from swarm.support.background import in_thread
from swarm.support.errors import AmbiguousYes, UnseenPause


async def send(run: Run, request: Send) -> events.Turn:
    """Serve a message, together with any mail that came before it."""
    waiting = waiting_mail(run)
    may_resend = request.resend and run.writer.row.is_unfinished and all(one.kind != "message" for one in waiting)
    if may_resend and not _waits_for_staff(run) and await is_sent_again(run, request):
        await run.count_messages()
        return await finish(run, Finish(detached=request.detached, waits=request.waits))
    # A message that was posted and is now sent again with its key is served once, as this one.
    repeat = [one for one in waiting if one.kind == "message" and one.name == indexed_key(request.key or "")]
    seen = repeat[0].body["seen"] if repeat else request.seen if request.seen is not None else run.writer.waited_from
    unseen = seen is not None and seen < await last_shown_at(run, seen)
    behind = run.promise or unseen or any(one.due is not None for one in waiting)
    if behind and request.detached and not request.waits:
        raise busy(run.journal.thread_id)  # The caller posts it, behind what is already there.
    waiting = [one for one in waiting if one not in repeat]
    if turn := await _earlier_work(run, [] if repeat else waiting):
        if turn.status == "cancelled":
            return turn
        unseen = bool(turn.pauses.for_customer)
    if unseen:
        raise UnseenPause("The thread has asked something since this message was sent. Read that, and send it again.")
    take_mail(run, repeat)
    return await _serve_request(run, request, waiting, counted=len(repeat))


async def _earlier_work(run: Run, waiting: list[Mail]) -> events.Turn | None:
    """Run what a new message must not overtake: work that staff asked for, and a posted answer to a question.

    Such an answer is removed from `waiting`.
    """
    turn = None
    if run.promise and run.promise.staff and run.journal.state.turn.has_open_work and not _waits_for_staff(run):
        turn = await finish(run, Finish())
    if (question := open_question(run)) and (informed := await informed_among(run, waiting)):
        waiting.remove(informed[0])
        turn = await _answer(run, question, informed[0])
    return turn


async def _serve_request(run: Run, request: Send, waiting: list[Mail], counted: int) -> events.Turn:
    """`counted` of its messages were counted against the user's limit when they were posted."""
    if request.detached:
        run.promise_to_finish(retries=not request.waits)
    for key in filter(None, (one.key for one in (*request.earlier, request))):
        run.writer.take(Mail(run.journal.thread_id, "message", indexed_key(key)))  # A retry may be posted meanwhile.
    await save_results(run)
    question = open_question(run)
    if request.decides and (approvals := own_approvals(run)) and not question:
        if not request.sure and may_be_a_repeat(run, request.text):
            raise AmbiguousYes(pause.call for pause in approvals)
        if request.is_plain_verdict:
            return await decide_in_words(run, request.text, request.key)
    await run.count_messages(1 + len(request.earlier) - counted)
    if question:
        answer = "\n".join(one.text for one in (*request.earlier, request))
        return await finish(run, Finish(answer=answer, shown=frozenset([question.call])), request)
    return await (_hold(run, waiting, request, True) if _waits_for_staff(run) else _start(run, waiting, request))


async def serve_mail(run: Run) -> events.Turn | None:
    """None if nothing can be served now."""
    resume = next((one for one in run.writer.mail if one.kind == "resume" and one.is_ripe), None)
    if run.promise:
        return await _take_up(run, run.promise) if resume else None
    if (waiting := waiting_mail(run)) and (turn := await _serve_waiting(run, waiting)):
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
    informed = await informed_among(run, waiting)
    if informed and (question := open_question(run)):
        return await _answer(run, question, informed[0])
    if len(informed) == 1 and informed[0].body.get("verdict") and own_approvals(run):
        [said] = entries_of(informed[0])
        if informed[0].body.get("sure") or not may_be_a_repeat(run, said.text):
            take_mail(run, informed)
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
    told += not_approved(run, waiting, request)
    told += run.close_turn("a new message came first.")
    if run.promise:
        run.promise.staff = False
    arrived = take_mail(run, waiting)
    if not request and all(one.turn for one in waiting):
        await _stop_endless_waking(run)
    run.set_values()
    if request and request.history:
        given = await in_thread(lambda: [history_entry(message) for message in request.history])
        history = [await checked(run, e, files) if isinstance(e, UserMessage) else e for e, files in given]
        await in_thread(lambda: journal.add(*history, announce=False))
    holder, why = await _starter(run)
    arrived += await messages_of(run, request, holder, alone=not arrived)
    # A blocked message would end the turn, so it starts one only if nothing else has come.
    first, others = arrived[0], [entry for entry in arrived[1:] if not entry.blocked_by]
    if isinstance(first, UserMessage) and not (first.barred and others):
        journal.add(replace(first, holder=holder, barred=first.barred | still_blocked(run, first, holder)))
        arrived = arrived[1:]
    else:
        journal.add(UserMessage(marker=True, holder=holder))
    early_summary.take_up(run.writer, journal)
    journal.add(*within_turn(run, arrived, 0), *map(closing.told_again, told), *why)
    return await run.run_graph()


async def _hold(run: Run, waiting: list[Mail], request: Send | None, denies: bool) -> events.Turn:
    """A message cannot cancel what waits for staff. It is a no only to the user's own approvals."""
    turn, arrived = run.journal.state.turn, take_mail(run, waiting)
    run.set_values()
    arrived += await messages_of(run, request, turn.main.holder)
    run.journal.add(*within_turn(run, arrived, time.time()))
    run.journal.add(*not_approved(run, waiting, request) if denies else ())
    ended = ("deny", "give_up") if denies and not turn.joined else ()
    own = [pause for pause in turn.pauses.values() if pause.on_message in ended]
    run.journal.add(*closing.unknown_outcomes(turn), *(closing.answer(pause, False) for pause in own))
    return await run.run_graph()


async def _answer(run: Run, question: Pause, posted: Mail) -> events.Turn:
    """The message passed the guardrails when it was posted."""
    [said] = take_mail(run, [posted])
    assert isinstance(said, UserMessage)
    entries: list[Entry] = [Resumed(key=said.key, digest=digest_of_entry(said))] if said.key else []
    entries += [Spent(usage=said.usage)] if said.usage else []
    if refusal := said.barred.get(question.agent or "") or (said.blocked_by and refusal_of(run, said)):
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


def _waits_for_staff(run: Run) -> bool:
    return run.status not in CLOSED and run.journal.state.turn.waits_for_staff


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
