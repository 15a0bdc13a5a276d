"""An agent's own code that runs before its model: `on_enter`, and a prompt that is a function."""

from swarm.errors import ModelError, UsageError
from swarm.graph.allowed_calls import why_closed
from swarm.graph.journal import Journal
from swarm.graph.seam import HookFailed, call_hook, consult, name_of
from swarm.graph.seats import Role, Seat
from swarm.log.entries import Changed
from swarm.log.state import thread_changes
from swarm.log.turn_state import Branch


async def due_roles(seat: Seat, branch: Branch, journal: Journal) -> list[Role]:
    """Those whose `on_enter` has yet to run. A single agent enters each role once a turn, when its guard is open."""
    due = []
    for role in (role for role in seat.roles if role.on_enter and role.name not in branch.entered):
        if role.guard is not None:
            due += [] if await why_closed(role.guard, seat, journal.thread(), journal) else [role]
        elif branch.came_from is not None and not branch.came_from.startswith(f"{role.name}/"):
            due.append(role)
    return due


async def enter(seat: Seat, role: Role, journal: Journal) -> Changed:
    assert role.on_enter
    thread, state = journal.thread(), journal.state
    try:
        await call_hook(role.on_enter, [thread], seat.limits["tool_seconds"])
        values, notes = thread_changes(state.values, state.notes, thread.values, thread.notes)
    except (HookFailed, UsageError) as error:
        raise ModelError(f"The on_enter hook of {role.name}: {str(error).rstrip('.')}.") from error
    return Changed(agent=seat.name, entered=role.name, values=values, notes=notes)


async def own_prompt(seat: Seat, journal: Journal) -> str:
    parts = [seat.prompt]
    for role in seat.roles:
        text = role.prompt
        if not isinstance(text, str):
            # A function may count on what its agent's guard ensures.
            closed = role.guard and await why_closed(role.guard, seat, journal.thread(), journal)
            try:
                text = "" if closed else await consult(journal, text, seat.limits["tool_seconds"])
            except HookFailed as error:
                raise ModelError(f"The prompt of {role.name}: {error}.") from error
            if not isinstance(text, str):
                raise ModelError(f"The prompt of {role.name}: {name_of(role.prompt)} gave {text!r:.80}, not text.")
        parts.append(role.heading + text)
    return "\n\n".join(filter(None, [*parts, *seat.server_instructions]))
