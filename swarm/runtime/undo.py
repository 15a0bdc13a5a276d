"""Withdrawing a thread's last turn."""

from typing import Any

from swarm.graph.requests import UndoTurn
from swarm.graph.roster import Roster
from swarm.graph.user_code.conditions import why_switch_closed
from swarm.log.closing import require_no_staff
from swarm.log.entries import UserMessage, holder_of
from swarm.log.state import ThreadState, merge
from swarm.storage.writer import Writer
from swarm.support.background import in_thread
from swarm.support.errors import UsageError
from swarm.tools.tool import Thread


async def undo_last_turn(
    roster: Roster, writer: Writer, request: UndoTurn, values: dict[str, Any], dependencies: Any
) -> str:
    """Returns its message. A later switch by hand goes with it, if that passed a condition that no longer holds."""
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
    return first.entry.withheld or first.entry.text
