"""The team's own tools: handoffs, and passing text on word for word."""

from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.types import Command

from swarm.graph.calls.returned import read_result
from swarm.graph.roster import Member, Roster
from swarm.log.entries import AssistantMessage, Entry, Transfer
from swarm.log.turn_state import Branch
from swarm.support.calls import Call
from swarm.tools.tool import FORWARD, Arguments, Thread, Tool

_TASK = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "What to do, with the details."}},
}


def handoff_tool(source: str, name: str, called: str, description: str) -> Tool:
    """A tool that returns a Command whose `goto` names the target, as a user's own handoff tool does."""

    async def run(arguments: Arguments, thread: Thread) -> Command[str]:
        said = ToolMessage(f"{source} transferred the conversation to {name}.", tool_call_id="")
        return Command(goto=name, update={"messages": [said]})

    return Tool(called, description, _TASK, run)


async def transfer(member: Member, branch: Branch, calls: list[Call]) -> list[Entry]:
    """A result for each of one reply's handoffs, and then the transfer that the first of them makes."""
    entries: list[Entry] = []
    first: Entry | None = None
    asked: set[tuple[str, str]] = set()
    for call in calls:
        (text, target), task = await destination(member, call), task_of(call)
        if (target, task) in asked:
            entries.append(branch.result(call, "refused", "Not run. This repeats another call of the same reply."))
        elif branch.handoffs + len(asked) >= member.limits["handoffs"] and first:
            entries.append(branch.result(call, "refused", "Not run. This turn has used all its handoffs."))
        elif first:
            text = f"Queued: {target} will do its part afterwards, so leave that part to it."
            entries.append(branch.result(call, "handoff", text, target=target, queued=True, task=task))
            asked.add((target, task))
        else:
            entries.append(branch.result(call, "handoff", f"{text} Its task: {task}" if task else text, target=target))
            first = branch.transfer(target, "handoff", text=task, call=call.id)
            asked.add((target, task))
    return [*entries, first] if first else entries


def returns_to(roster: Roster, member: Member, main: Branch) -> str:
    """Where the thread goes when `member` gives it back. A nested team's sender is whoever handed over from outside."""
    outer, nested, _ = member.name.partition("/")
    if nested and any(agent.name == outer and agent.hand_back == "sender" for agent in roster.team.agents):
        senders = (entry.agent or "" for entry in reversed(main.entries) if isinstance(entry, Transfer))
        return roster.starter(next((name for name in senders if not name.startswith(f"{outer}/")), None))
    return roster.starter(main.came_from) if member.agent.hand_back == "sender" else roster.entry


def relay(member: Member, branch: Branch, calls: list[Call], notes: dict[str, str], complete: bool) -> list[Entry]:
    """Answer with workers' reports and with notes. They end the turn, so either all of them are sent, or none.

    `complete` is false if a guard has already refused another such call of the same reply.
    """
    found = {call.id: _relayed(member, branch, call, notes) for call in calls}
    if complete and all(isinstance(message, AssistantMessage) for message in found.values()):
        once = {message.relayed: message for message in found.values() if isinstance(message, AssistantMessage)}
        return [*(branch.result(call, "handoff", "Sent.") for call in calls), *once.values()]
    held_back = "Another call of the same reply was refused, and nothing was sent."
    reasons = {name: problem if isinstance(problem, str) else held_back for name, problem in found.items()}
    return [branch.result(call, "refused", f"Not run. {reasons[call.id]}") for call in calls]


def direct_answer(member: Member, branch: Branch) -> AssistantMessage | None:
    """The results of tools that have `return_direct`, as the agent's answer. None if they do not make one."""
    if not (branch.reply and branch.direct and len(branch.direct) == len(branch.reply.calls)):
        return None
    text, tools = "\n\n".join(one.text for one in branch.direct), ", ".join(one.tool for one in branch.direct)
    output, problem = member.output.read(text) if member.output else (None, None)
    about: dict[str, Any] = {"agent": branch.holder, "branch": branch.id, "relayed": f"the result of {tools}"}
    return None if problem else AssistantMessage(text=text, output=output, **about)


def _relayed(member: Member, branch: Branch, call: Call, notes: dict[str, str]) -> AssistantMessage | str:
    """The answer that a call stands for, or why there is none."""
    message = AssistantMessage(agent=branch.holder, branch=branch.id)
    if call.name == FORWARD:
        name, there = str(call.arguments.get("agent")), list(branch.reports)
        message.relayed = f"the report of {name}"
        for result in branch.reports.get(name, ()):
            message.author, message.cut = result.author, message.cut or result.cut
        message.text = "\n\n".join(result.answer or result.text for result in branch.reports.get(name, ()))
    else:
        name, there = str(call.arguments.get("name")), [note for note in member.agent.sends if notes.get(note)]
        message.relayed, message.text = f'the note "{name}"', notes[name] if name in there else ""
    return message if message.text else f"You cannot send {message.relayed}. There is: {', '.join(there) or 'none'}."


async def destination(member: Member, call: Call) -> tuple[str, str]:
    """Run a handoff tool, and give its text and the member that its `goto` names."""
    returned = read_result(await member.edges[call.name].tool.run(call.arguments, Thread()))
    return returned.text, member.edges[member.handoff_tool(returned.goto[0])].target


def task_of(call: Call) -> str:
    return str(call.arguments.get("task") or "").strip()
