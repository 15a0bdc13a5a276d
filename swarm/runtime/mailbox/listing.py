"""What waits in a thread's mailbox."""

from typing import Any

from swarm.log.entries import AppEvent
from swarm.log.stored import load, timestamp
from swarm.log.views.audience import STAFF, Audience
from swarm.log.views.reading import attachments_of
from swarm.storage import mail
from swarm.storage.rows import ThreadRow
from swarm.storage.store import Store


def waiting_in(store: Store, thread_id: str, audience: Audience = STAFF) -> list[dict[str, Any]]:
    listed = []
    for one in (one for one in store.mail(thread_id) if one.kind in ("message", "event", "job")):
        if not (entry := audience.entries([load(one.body["entries"][0])])[0]):
            continue
        kind = "background" if one.kind == "job" else "timer" if one.not_before else one.kind
        shown = {"id": one.name, "kind": kind, "text": "" if one.kind == "job" else entry.text}
        shown |= {"due": timestamp(one.not_before)} if kind == "timer" else {}
        shown |= {"tool": entry.tool} if isinstance(entry, AppEvent) and entry.tool else {}
        listed.append(shown | attachments_of(entry))
    return listed


def cancel_timer(store: Store, thread_id: str, timer_id: str) -> bool:
    timers = {one.name: one for one in store.mail(thread_id) if one.kind == "event" and one.not_before}
    if not (timer := timers.get(timer_id)):
        return False
    # Whoever holds the thread may have read a timer whose time has come, so that one counts as fired.
    if not (release := store.database.try_lock(thread_id) if timer.is_ripe else lambda: None):
        return False
    try:
        with store.database.transaction(write=True) as sql:
            return mail.remove(sql, thread_id, "event", timer.name)
    finally:
        release()


def has_due_mail(store: Store, thread: ThreadRow) -> bool:
    """A turn that has been promised is finished before any other mail is served."""
    found = store.mail(thread.thread_id)
    if jobs := [one for one in found if one.kind == "job"]:
        from swarm.runtime.mailbox.jobs import report_if_lost  # This imports LangGraph, which is slow.

        if sum(report_if_lost(store, job) for job in jobs):
            found = store.mail(thread.thread_id)
    due = ["message", "event", "resume"]
    if thread.is_unfinished and any(one.kind == "resume" for one in found):
        due = ["resume"]
    return any(one.kind in due and one.is_ripe and one.due is not None for one in found)
