"""Withdrawing a thread's last turn."""

from typing import Any

from swarm.graph.requests import UndoTurn
from swarm.graph.roster import Roster
from swarm.graph.user_code.conditions import why_switch_closed
from swarm.log.closing import require_no_staff
from swarm.log.entries import UserMessage, holder_of, is_users_message
from swarm.log.state import ThreadState, merge
from swarm.storage.writer import Writer
from swarm.support.background import in_thread
from swarm.support.errors import Conflict, UsageError
from swarm.tools.tool import Thread


async def undo_last_turn(
    roster: Roster, writer: Writer, request: UndoTurn, values: dict[str, Any], dependencies: Any
) -> str:
    """Returns its message. A later switch by hand goes with it, if that passed a condition that no longer holds."""
    if request.at not in (None, writer.row.last_seq):
        raise Conflict("The thread has moved on since it was read, so nothing was undone.")
    rows = await writer.entries()
    first = next((row for row in reversed(rows) if row.stored["kind"] == UserMessage.kind), None)
    if first is None:
        raise UsageError("There is no turn to undo.")
    if not request.operator:
        require_no_staff(row.entry for row in rows if row.turn == first.turn)
    kept = [row for row in rows if row.turn != first.turn]
    state = await in_thread(lambda: ThreadState.replay(row.stored for row in kept))
    thread = Thread(
        writer.row.thread_id,
        merge(state.values, state.newly_given(values)),
        state.notes,
        state.conversation(),
        dependencies,
        writer.row.user or None,
    )
    withdrawn = [
        row.seq
        for row in kept
        if row.seq > first.seq and (name := holder_of(row.entry)) and await why_switch_closed(roster, name, thread)
    ]
    await writer.undo(first.turn, withdrawn, [row.stored for row in kept if row.seq not in withdrawn])
    turn = (row.entry for row in rows if row.turn == first.turn)
    return "\n".join(e.withheld or e.text for e in turn if is_users_message(e) and not getattr(e, "since", 0))
