"""Serving a thread's mail from a terminal, where no server may be running."""

import asyncio
import time
from contextlib import suppress

from swarm.graph.requests import ServeMail
from swarm.runtime.chat import has_mail
from swarm.runtime.open_thread import stream_of
from swarm.storage.rows import PAUSED
from swarm.support.errors import ModelError, SwarmError
from swarm.support.text import plural
from swarm.terminal.loop import run_on_loop, run_until_interrupted
from swarm.terminal.session import Session, command_for

POLL_SECONDS = 0.2
BUSY_SECONDS = 1  # how long `swarm notify` waits for another process to take its event or to end its turn
SECONDS_AFTER_ERROR = 30
_IF_STOPPED = "The agent will be told that the outcome is unknown."
_WHO_SERVES = "`swarm serve` or an open REPL serves it then. If neither runs, it is served with the next message."


def has_news(session: Session) -> bool:
    """Whether `catch_up` has anything to do. It is cheap enough to ask every second."""
    with suppress(SwarmError):  # The next turn says what is wrong with the database.
        return session.follower.has_news() or _can_serve(session)
    return False


def catch_up(session: Session) -> bool:
    """Show what other processes have done to the thread, and run a turn for mail that is due. True if it did either."""
    shown = session.show_news()
    return _serve(session) or shown


def serve_the_rest(session: Session, follows: bool = False) -> None:
    """Before a command ends, wait for its background calls, and serve the mail that is due. Timers are left.

    With `follows`, or after such a wait, a turn that a server runs in this command's place is shown to its end.
    """
    try:
        if (calls := len(session.background_calls())) and session.turns[-1:] != ["cancelled"]:
            session.output.note(f"Waiting for {plural(calls, 'background call')}. Ctrl-C stops waiting.")
        while session.turns[-1:] != ["cancelled"]:
            working = bool(session.background_calls())
            if follows := follows or working:
                session.show_news()
            if _serve(session):
                continue
            if not (working or (follows and _is_busy(session))):
                break
            run_until_interrupted(asyncio.sleep(POLL_SECONDS))
        if follows:
            session.show_news()
    finally:
        stop_background_calls(session)


def stop_background_calls(session: Session) -> None:
    if calls := session.background_calls():
        session.output.note(f"Stopped {plural(len(calls), 'background call')}. {_IF_STOPPED}", "yellow")
        for call in calls:
            call.cancel()
    if stopped := calls + session.runtime.stop_summaries():
        run_on_loop(asyncio.wait([one.task for one in stopped], timeout=1))


def notify(session: Session, text: str, after: float, key: str | None) -> None:
    """Post an event. Show the turn that serves it, or say what it waits for."""
    chat, name = session.chat, session.chat.thread_id
    event_id, until = chat.post_event(text, after=after, key=key), time.monotonic() + BUSY_SECONDS

    def waiting() -> dict[str, str]:
        return next((one for one in chat.mailbox() if one["id"] == event_id), {})

    if not after:
        while (held_up := _is_busy(session) and bool(waiting())) and time.monotonic() < until:
            time.sleep(POLL_SECONDS)
        try:
            if not held_up:
                serve_the_rest(session, follows=True)
        except SwarmError as error:
            raise SwarmError(f"The event is saved, but could not be served here. {error}") from error
    left, row = waiting(), session.store.find(name)
    if due := left.get("due"):
        options = ["--db", session.store.database.label] if session.flags.db else []
        cancel = command_for(name, ["threads", "mailbox"], ["--cancel", event_id, *options])
        session.output.note(f"The timer is set for {due}. {_WHO_SERVES}\nCancel it with `{cancel}`.")
    elif left and row.status in PAUSED:
        session.output.note("The thread waits for an approval or an answer, so the event is served after that.")
    elif left:
        session.output.note(f"The thread is busy with another turn, so the event waits for its end. {_WHO_SERVES}")
    elif not session.turns:
        session.output.note("The event has been served already.")
    elif session.turns[-1] == "failed":
        finish = session.command("finish")
        session.output.note(f"The event is saved. `swarm serve` or an open REPL tries again, and so does `{finish}`.")
    if session.flags.as_json and (left or not session.turns):
        session.output.json({"thread_id": name, "status": "waiting" if left else "served", "id": event_id, "due": due})


def _serve(session: Session) -> bool:
    if not _can_serve(session):
        return False
    try:
        with suppress(ModelError):  # The turn meets the same error, and is then tried again after a pause.
            session.prepare_models()
        turn = session.watch(stream_of(session.chat, ServeMail()))
    except SwarmError:
        session.serves_from = time.monotonic() + SECONDS_AFTER_ERROR
        raise
    if turn:
        session.follow_up(turn)
    return turn is not None


def _can_serve(session: Session) -> bool:
    return session.serves_from <= time.monotonic() and has_mail(session.chat) and not _is_busy(session)


def _is_busy(session: Session) -> bool:
    if release := session.store.database.try_lock(session.chat.thread_id):
        release()
    return not release
