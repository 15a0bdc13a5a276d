"""What each kind of request does to a thread, under its lock. Messages are in `messages.py`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from swarm import events, telemetry
from swarm.graph import requests
from swarm.graph.members.person import staff
from swarm.graph.requests import Finish, Request, Send, StaffReply, TurnRequest, digest_of, digest_of_entry
from swarm.graph.user_code.conditions import why_switch_closed
from swarm.graph.user_code.entering import enter
from swarm.log import closing
from swarm.log.entries import (
    AgentNote,
    AppEvent,
    End,
    Entry,
    HeldMessage,
    Notice,
    PersonMessage,
    Resumed,
    SetValues,
    StaffNote,
    Transfer,
    UserMessage,
)
from swarm.log.state import changes
from swarm.log.stored import EntryRow
from swarm.runtime import messages
from swarm.runtime.finishing import finish
from swarm.runtime.mailbox.recovery import after_cancel
from swarm.runtime.turn import Run
from swarm.runtime.undo import undo_last_turn
from swarm.storage import queue
from swarm.storage.rows import CLOSED, PAUSED
from swarm.support.errors import Claimed, Conflict, Forbidden, ModelError, SwarmError, UsageError
from swarm.support.text import clean
from swarm.team.resolved import require

STAFFS_WORK = "A member of staff started this work, so only an operator can cancel it."


async def serve(run: Run, request: Request) -> Any:
    with telemetry.tracing(run.writer.row.thread_id) as trace:
        if not (trace and isinstance(request, TurnRequest | requests.ServeMail)):
            return await _serve(run, request)
        run.listener = trace.listening(run.listener)
        with trace.turn(run.engine.team.name, run.engine.routing) as span:
            if turn := await _serve(run, request):
                trace.turn_ended(span, turn)
        return turn


async def _serve(run: Run, request: Request) -> Any:
    try:
        if run.dependencies is None:
            run.dependencies = await run.roster.dependencies.get()
    except SwarmError as error:
        if not isinstance(request, requests.ServeMail):
            raise
        run.obstacle = ModelError(str(error))  # Nobody waits to be given the error, so it must fail a turn.
    if isinstance(request, requests.UndoTurn):
        return await undo_last_turn(run.roster, run.writer, request, run.values, run.dependencies)
    await run.open_journal()
    match request:
        case requests.Switch():
            return await _switch(run, request.agent)
        case requests.Assign():
            return await _assign(run, request.values)
        case requests.Note():
            return await _note(run, request)
        case requests.TakeOver():
            staff.take_over(run.roster, run.journal, request.operator, run.status in PAUSED)
            return await run.run_graph()
        case requests.ServeMail():
            run.unattended = True
            return await messages.serve_mail(run)
        case requests.StopRetrying():
            return await _stop_retrying(run, request.operator)
        case requests.GiveUp():
            return await _give_up(run, request.turn)
    run.client = None if isinstance(request, StaffReply) else request.client
    if earlier := run.writer.earlier:
        return await _repeat(run, request, earlier.entry, await run.writer.turn_of(earlier))
    if isinstance(request, Send):
        return await messages.send(run, request)
    if isinstance(request, StaffReply):
        return await _reply(run, request)
    if not (request.operator or (run.status in PAUSED and request.only_decides)):
        await run.count_messages()
    return await finish(run, request)


async def _repeat(run: Run, request: TurnRequest, first: Entry, turn: list[Entry] | None) -> events.Turn:
    """A request whose key has been seen does nothing new. Its turn is carried on, or its result is given again."""
    if isinstance(first, StaffNote | AppEvent) or digest_of_entry(first) not in ("", digest_of(request)):
        if isinstance(request, Finish) and request.client and request.client.results:
            raise Conflict("Those calls already have other results, and a result cannot be changed.")
        raise UsageError("That idempotency key has been used with another message or decision.")
    if turn is None:
        raise Conflict("The turn that had this idempotency key has been undone. Send it with a new key.")
    last = turn[0].id == run.journal.state.entries[0].id
    if last and run.writer.row.is_unfinished:
        if not getattr(request, "operator", ""):
            await run.count_messages()
        detached, waits = getattr(request, "detached", True), getattr(request, "waits", False)
        return await finish(run, Finish(detached=detached, waits=waits))
    outcome = run.outcome(turn)
    if outcome.status not in CLOSED and not (last and run.status in PAUSED):
        raise Conflict("The turn that had this idempotency key was left unfinished, and the thread has moved on.")
    return outcome


async def _reply(run: Run, request: StaffReply) -> events.Turn:
    if request.closes:
        await _prepare_to_close(run, request)
    elif run.status in CLOSED:
        raise Conflict("No person has this thread. Somebody may have handed it on; to answer, take it over first.")
    since = await _since(run, request.after)
    replied = (row.entry.by for row in since if isinstance(row.entry, PersonMessage))
    if (other := next(replied, None)) and not request.closes:
        raise Conflict(f"{other} has answered since you read the thread, so your reply was not sent.")
    run.journal.add(*closing.unknown_outcomes(run.journal.state.turn))
    entries = await staff.reply(run.roster, run.journal, request, _unread_since(since))
    run.journal.add(*([Resumed(key=request.key, digest=digest_of(request))] if request.key else []), *entries)
    run.promise_to_finish(for_staff=True)
    run.writer.with_next_write(lambda sql, thread, turn: queue.try_to_claim(sql, thread.thread_id, request.operator))
    return await run.run_graph()


async def _since(run: Run, after: int | None) -> list[EntryRow]:
    if after is None or after >= run.writer.row.last_seq:
        return []
    return [row for row in await run.writer.entries(after) if row.seq > after]


def _unread_since(unread: list[EntryRow]) -> float:
    """When the first message or event among these came, or 0."""
    for row in unread:
        if isinstance(entry := row.entry, UserMessage | HeldMessage | AppEvent) and not entry.blocked_by:
            return getattr(entry, "since", 0) or row.at
    return 0


async def _prepare_to_close(run: Run, request: StaffReply) -> None:
    """Refuse to close over anything that waits. A failed turn is first taken over, since only a person can close."""
    writer, turn = run.writer, run.journal.state.turn
    holder = await writer.do(lambda: queue.claimed_by(writer.database.read, writer.row.thread_id))
    if holder is None:
        raise Conflict(queue.NOT_WAITING)
    if holder not in ("", clean(request.operator)):
        raise Claimed(f"{holder} has claimed this thread, so it was not closed.")
    if pause := next(iter(turn.pauses.values()), None):
        raise Conflict(f"A call of {pause.tool} waits, so the thread was not closed. Decide it first.")
    unanswered = turn.unanswered_since or not turn.with_person
    unread = unanswered if request.after is None else _unread_since(await _since(run, request.after))
    if unread or any(one.kind in ("message", "event") and one.is_ripe for one in writer.mail):
        raise Conflict("The thread has a message that you have not read or answered, so it was not closed.")
    if not turn.with_person:
        staff.take_over(run.roster, run.journal, request.operator)


async def _note(run: Run, request: requests.Note) -> None:
    kind = AgentNote if request.for_agents else StaffNote
    if not (earlier := run.writer.earlier):
        await run.journal.record(kind(text=request.text, by=request.operator, key=request.key))
    elif type(earlier.entry) is not kind or earlier.entry.text != clean(request.text):
        raise UsageError("That idempotency key has been used with another request.")


async def _stop_retrying(run: Run, operator: bool) -> bool:
    if not run.promise or run.journal.state.turn.waits_for_staff:
        return False
    if run.promise.staff and not operator:
        raise Forbidden(STAFFS_WORK)
    await after_cancel(run.writer, run.promise, end := End(status="cancelled"), resume=False)
    run.journal.add(end)
    await run.journal.commit(end.status)
    return True


async def _give_up(run: Run, turn: str) -> None:
    if run.status not in PAUSED or run.journal.state.entries[0].id != turn:
        return
    if run.journal.state.turn.waits_for_staff:
        raise Forbidden("It waits for a member of staff, so only an operator can end it.")
    run.journal.add(*run.close_turn("the turn was cancelled."), End(status="cancelled"))
    await run.journal.commit("abandoned")  # Unlike "cancelled", this leaves nothing for `finish` to carry on.


async def _switch(run: Run, name: str) -> list[str]:
    journal, roster = run.journal, run.roster
    if roster.routing != "swarm":
        raise UsageError(f"Under {roster.routing} routing, every turn starts at {roster.entry}.")
    require(name, [member.name for member in roster.members.values() if member.holds], "That", "an agent to talk to")
    if (run.status not in CLOSED and journal.state.turn.waits_for_staff) or await run.writer.in_inbox_since():
        raise UsageError("The thread waits for staff, so only an operator can give it to another agent.")
    if run.promise:
        raise Conflict("The thread's last message is still being tried. Finish or cancel that turn first.")
    paused, cause = list(journal.state.turn.pauses.values()), f"the thread was given to {name}."
    notices = [Notice(text=f"{pause.tool} waited for you, and was given up: {cause}") for pause in paused]
    notices += run.close_turn(cause)
    journal.add(*(replace(notice, carried=True) for notice in notices))
    told = [entry.text for entry in journal.state.entries[len(journal.state.entries) - len(notices) :]]
    run.set_values()
    if reason := await why_switch_closed(roster, name, journal.thread()):
        raise UsageError(f"The way to {name} is closed. {reason}")
    journal.add(Transfer(agent=journal.state.holder, holder=name, reason="user"))
    for role in (role for role in roster.members[name].roles if role.on_enter):
        try:
            journal.add(SetValues(values=(await enter(roster.members[name], role, journal)).values))
        except ModelError as error:
            raise UsageError(str(error)) from error
    await journal.commit("done")
    run.values.clear()
    return told


async def _assign(run: Run, values: Mapping[str, Any]) -> None:
    run.set_values()
    held = run.journal.state.values
    if changed := changes(held, {**held, **values}):
        run.journal.add(SetValues(values=changed, assigned=True))
    await run.journal.commit()
    run.values.clear()
