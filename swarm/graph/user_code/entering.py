"""An agent's own code that runs before its model: `on_enter`, and a prompt that is a function."""

from swarm.graph.journal import Journal, Work
from swarm.graph.roster import Member, Role
from swarm.graph.user_code.conditions import why_closed
from swarm.graph.user_code.hooks import HookFailed, call_hook, consult, name_of
from swarm.log.entries import MAIN, Changed, Entry, Failure, Transfer
from swarm.log.state import thread_changes
from swarm.log.turn_state import Branch
from swarm.support.errors import ModelError, UsageError


async def due_roles(member: Member, branch: Branch, journal: Journal) -> list[Role]:
    """The roles whose `on_enter` is due. Under single routing, each is due once a turn, when its guard is open."""
    due = []
    for role in (role for role in member.roles if role.on_enter and role.name not in branch.entered):
        if role.guard is not None:
            due += [] if await why_closed(role.guard, member, journal.thread(), journal) else [role]
        elif (sender := branch.came_from or _earlier_sender(role, journal)) and not sender.startswith(f"{role.name}/"):
            due.append(role)
    return due


def _earlier_sender(role: Role, journal: Journal) -> str | None:
    """Who handed over in a turn that was blocked, limited or cut off before the hook could run."""
    entries = (entry for turn in reversed(journal.state.turns) for entry in reversed(turn.entries))
    for entry in (entry for entry in entries if entry.branch == MAIN):
        if isinstance(entry, Failure) or (isinstance(entry, Changed) and entry.entered == role.name):
            break
        if isinstance(entry, Transfer):
            owed = entry.holder == role.name == journal.state.holder and entry.reason not in ("hand_back", "user")
            return entry.agent if owed else None
    return None


async def enter(member: Member, role: Role, journal: Journal) -> Changed:
    async def live() -> list[Entry]:
        return [await _run_on_enter(member, role, journal)]

    [changed] = await journal.perform(Work("on_enter", role.name), live)
    assert isinstance(changed, Changed)
    return changed


async def _run_on_enter(member: Member, role: Role, journal: Journal) -> Changed:
    assert role.on_enter
    thread, state = journal.thread(member.name), journal.state
    try:
        await call_hook(role.on_enter, [thread], member.limits["tool_seconds"])
        values, notes = thread_changes(state.values, state.notes, thread.values, thread.notes)
    except (HookFailed, UsageError) as error:
        raise ModelError(f"The on_enter hook of {role.name}: {str(error).rstrip('.')}.") from error
    return Changed(agent=member.name, entered=role.name, values=values, notes=notes)


async def own_prompt(member: Member, journal: Journal) -> str:
    parts = [member.prompt]
    for role in member.roles:
        text = role.prompt
        if not isinstance(text, str):
            # A prompt function may assume that its agent's conditions hold, so it is skipped while they do not.
            closed = role.guard and await why_closed(role.guard, member, journal.thread(), journal)
            try:
                text = "" if closed else await consult(journal, text, member.limits["tool_seconds"], reader=member.name)
            except HookFailed as error:
                raise ModelError(f"The prompt of {role.name}: {error}.") from error
            if not isinstance(text, str):
                raise ModelError(f"The prompt of {role.name}: {name_of(role.prompt)} gave {text!r:.80}, not text.")
        parts.append(role.heading + text)
    return "\n\n".join(filter(None, [*parts, *member.server_instructions]))
