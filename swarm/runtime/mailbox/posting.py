"""Putting a message, an event or a timer in a thread's mailbox. None of this needs the thread's lock."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from swarm import events
from swarm.graph.checks.guardrails import checked_message
from swarm.graph.journal import Journal
from swarm.graph.requests import Send, digest_of, digest_of_entry
from swarm.graph.roster import Roster
from swarm.log.entries import AppEvent, Entry, SetValues, UserMessage
from swarm.log.state import ThreadState
from swarm.log.stored import Stored, dump, load
from swarm.runtime import limits
from swarm.storage import blobs, mail
from swarm.storage.database import Sql
from swarm.storage.mail import Mail
from swarm.storage.rows import THREAD_COLUMNS, ThreadRow, find_request, indexed_key, insert_thread
from swarm.storage.store import Store
from swarm.support.background import in_thread
from swarm.support.calls import new_id
from swarm.support.errors import MailboxFull, NotFound, UsageError
from swarm.support.text import clean
from swarm.tools.tool import Timer

MOST_WAITING, MOST_TIMERS = 100, 100
CheckOwner = Callable[[ThreadRow], None]


class UnsavedJournal(Journal):
    """Lets guardrails read a thread that another turn is writing."""

    def emit(self, event: events.Event) -> None: ...

    async def save(self, entries: list[Stored], status: str | None, checkpoint: str | None) -> None: ...

    def update(self, last: bool = False) -> dict[str, Any]:
        return {}


async def post_message(
    store: Store,
    roster: Roster,
    new: ThreadRow,
    request: Send,
    values: Mapping[str, Any],
    dependencies: Any,
    check_owner: CheckOwner,
) -> None:
    """The guardrails run now, so that what they remove is never stored. `new` is the row for a thread that has none."""
    row = await in_thread(lambda: store.get(new.thread_id)) or new
    check_owner(row)
    rows = await in_thread(lambda: store.entries(row.thread_id)) if roster.input_guardrails else []
    journal = UnsavedJournal(row.thread_id, await in_thread(lambda: ThreadState.replay(one.stored for one in rows)))
    journal.user, journal.dependencies = row.user or new.user or None, dependencies
    journal.add(SetValues(values=journal.state.newly_given(values)))
    message = UserMessage(text=request.text, holder=roster.starter(row.agent), key=request.key, told=request.told)
    if request.key and not await in_thread(partial(_is_first_try, store, row.thread_id, request)):
        return  # A repeat is not counted, so it must not cost a guardrail's model call either.
    await limits.count_messages(store.database, roster, replace(row, user=journal.user or ""))
    if not request.is_plain_verdict:
        message = await checked_message(roster, journal, message, request.attach, needs_verdict=True)
    seen = row.last_seq if request.seen is None else min(request.seen, row.last_seq)
    body: dict[str, Any] = body_of([message]) | {"seen": seen, "values": ThreadState().newly_given(values)}
    body |= {"decides": request.decides, "verdict": request.is_plain_verdict, "sure": request.sure}
    body |= {"timezone_hint": clean(request.timezone_hint)}
    letter = Mail(row.thread_id, "message", indexed_key(request.key or new_id()), body)

    def write() -> None:
        with store.database.transaction(write=True) as sql:
            insert_thread(sql, new)
            if new.user:
                sql(
                    "UPDATE swarm_threads SET user_id = ? WHERE thread_id = ? AND user_id = ''", new.user, new.thread_id
                )
            check_owner(thread := lock_row(sql, new.thread_id))
            if _is_new(sql, letter, request.key, "" if message.rewritten else digest_of(request)):
                for data in journal.blobs_of(body["entries"]).values():
                    blobs.put(sql, thread.thread_id, data)
                mail.put(sql, thread, letter)

    await in_thread(write)


def post_event(store: Store, thread_id: str, timer: Timer, key: str | None, check_owner: CheckOwner) -> None:
    event = _mail_of(thread_id, timer, key=key)
    with store.database.transaction(write=True) as sql:
        check_owner(thread := lock_row(sql, thread_id))
        if _is_new(sql, event, key, digest_of_entry(entries_of(event)[0])):
            mail.put(sql, thread, event)


def save_timers(sql: Sql, thread: ThreadRow, turn: int | None, timers: Iterable[Timer]) -> None:
    """What a tool has asked for. An undo of `turn` takes its timers back."""
    for timer in timers:
        if timer.text:
            mail.put(sql, thread, _mail_of(thread.thread_id, timer, turn))
        else:
            mail.remove(sql, thread.thread_id, "event", clean(timer.id))


def body_of(entries: Sequence[Entry]) -> dict[str, Any]:
    return {"entries": [clean(dump(entry)) for entry in entries]}


def entries_of(waiting: Mail) -> list[Entry]:
    """The message or the event, and then any changes to the thread that come with it."""
    return [load(stored) for stored in waiting.body["entries"]]


def lock_row(sql: Sql, thread_id: str) -> ThreadRow:
    """Make this transaction take turns with those that serve the thread's mail or delete the thread."""
    for row in sql(f"UPDATE swarm_threads SET turns = turns WHERE thread_id = ? RETURNING {THREAD_COLUMNS}", thread_id):
        return ThreadRow(*row)
    raise NotFound(f'There is no thread "{thread_id}".')


def _mail_of(thread_id: str, timer: Timer, turn: int | None = None, key: str | None = None) -> Mail:
    body = body_of([AppEvent(text=timer.text, key=key)])
    return Mail(thread_id, "event", indexed_key(timer.id), body, timer.due, turn=turn)


def is_known(store: Store, thread_id: str, key: str) -> bool:
    waits = any(one.name == indexed_key(key) for one in store.mail(thread_id))
    return waits or find_request(store.database.read, thread_id, key) is not None


def _is_first_try(store: Store, thread_id: str, request: Send) -> bool:
    letter = Mail(thread_id, "message", indexed_key(request.key or ""))
    return _is_new(store.database.read, letter, request.key, digest_of(request))


def _is_new(sql: Sql, posted: Mail, key: str | None, digest: str) -> bool:
    """False for a repeat of a request with the same key. Raises if it cannot be taken."""
    others = [one for one in mail.of_thread(sql, posted.thread_id) if one.kind in ("message", "event")]
    if key:
        served = find_request(sql, posted.thread_id, key)
        first = (
            served.entry if served else next((entries_of(one)[0] for one in others if one.name == posted.name), None)
        )
        if first and (isinstance(first, AppEvent) != (posted.kind == "event") or _differs(first, digest)):
            raise UsageError("That idempotency key has been used with another request.")
        if first:
            return False
    if sum(one.is_ripe == posted.is_ripe for one in others) >= (MOST_WAITING if posted.is_ripe else MOST_TIMERS):
        what = f"{MOST_WAITING} messages and events that wait" if posted.is_ripe else f"{MOST_TIMERS} timers"
        raise MailboxFull(f'The thread "{posted.thread_id}" has its limit of {what}. Try again later.')
    return True


def _differs(first: Entry, digest: str) -> bool:
    return bool(digest) and digest_of_entry(first) not in ("", digest)
