"""How a turn stands now, and how its time divides into working and waiting."""

from collections.abc import Sequence

from swarm.log.entries import AgentNote, End, StaffNote
from swarm.log.stored import EntryRow

PAUSED = ("needs_approval", "needs_input", "needs_human")
_FINISHED = ("done", "limited", "blocked")


def status_now(ended_as: str, of_thread: str | None) -> str:
    """A pause that is given up gets no new end. `of_thread` is the thread's status, or None for an earlier turn."""
    if of_thread == "running":
        return of_thread
    return "abandoned" if ended_as in PAUSED and of_thread not in PAUSED else ended_as


def working_and_waiting(rows: Sequence[EntryRow]) -> tuple[float, float]:
    """A turn that waits for anyone has an end, and starts again with the answer. A wait that goes on is left out.

    The time from a finished turn to a takeover is neither.
    """
    working = waiting = 0.0
    before: EntryRow | None = None
    for row in (row for row in rows if row.stored["kind"] not in (StaffNote.kind, AgentNote.kind)):
        passed = max(row.at - before.at, 0) if before else 0
        if before and before.stored["kind"] == End.kind:
            worked = min(row.stored.get("seconds") or 0, passed)
            waiting += 0 if before.stored.get("data", {}).get("status") in _FINISHED else passed - worked
            passed = worked
        working, before = working + passed, row
    return working, waiting
