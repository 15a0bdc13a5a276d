"""A member's node: one step of whichever kind of member it is."""

from functools import partial
from typing import Any

from swarm import telemetry
from swarm.graph.calls.allowed import allowed_calls
from swarm.graph.journal import Journal, Work
from swarm.graph.members.step import Step
from swarm.graph.roster import Member, Roster
from swarm.graph.routing.similarity import fast_path
from swarm.graph.user_code.entering import due_roles
from swarm.log.entries import MAIN, AssistantMessage, ClientTools, Notice, UserMessage
from swarm.log.turn_state import Branch


async def run_agent(roster: Roster, member: Member, given: Any, journal: Journal) -> dict[str, Any]:
    """The router starts a new turn here. The scheduler names the branch for every later step."""
    branch = journal.state.turn.branches[given.get("swarm_line", MAIN)]
    if "swarm_line" in given or await _takes_first_step(roster, member, branch, journal):
        with telemetry.agent(member.name, branch.id):
            step: type[Step] = member.kind.step()
            await step(roster, member, branch, allowed_calls(member, branch), journal).take()
    if journal.in_graph_state or not _can_wait(member, branch):
        await journal.commit()
    return journal.update()


def _can_wait(member: Member, branch: Branch) -> bool:
    """A reply with no text and only unguarded calls can be saved later, with its transfer or its tool's start."""
    reply = branch.entries[-1]
    if branch.id != MAIN or not isinstance(reply, AssistantMessage) or reply.text or member.kind.runs_itself:
        return False
    if not reply.calls or any(call.name not in member.edges and call.name not in member.tools for call in reply.calls):
        return False
    return not any(guard or guard.approve_if for guard in map(member.guard, reply.calls))


async def _takes_first_step(roster: Roster, member: Member, branch: Branch, journal: Journal) -> bool:
    """If the turn is half done, or fast routing moves it, the scheduler knows what comes next."""
    new = all(isinstance(entry, UserMessage | Notice | ClientTools) for entry in branch.entries)
    if (
        not new
        or not roster.starter(branch.holder) == branch.holder == member.name
        or (journal.rehearsal and member.kind.runs_itself)
    ):
        return False
    if journal.wanted_by or member.kind.is_staff:
        return False
    if member.name in getattr(branch.entries[0], "barred", ()) or await due_roles(member, branch, journal):
        return False
    if roster.fast_routing:
        holder = branch.holder
        journal.add(*await journal.perform(Work("fast routing", holder), partial(fast_path, roster, branch, journal)))
        await journal.commit()
        return branch.holder == holder
    return True
