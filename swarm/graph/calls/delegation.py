"""A supervisor's handoff: it opens a branch for a worker, whose report is the call's result."""

from swarm.graph.calls.handoff import destination, task_of
from swarm.graph.roster import Member
from swarm.log.closing import work_done
from swarm.log.entries import AssistantMessage, Entry, Failure, Stop, Task, ToolResult
from swarm.log.turn_state import Branch
from swarm.support.calls import Call
from swarm.support.text import clip


async def delegate(member: Member, branch: Branch, call: Call) -> Entry:
    _, worker = await destination(member, call)
    mapped = branch.reply is not None and sum(other.name == call.name for other in branch.reply.calls) > 1
    return Task(text=task_of(call), agent=branch.holder, branch=call.id, holder=worker, parent=branch.id, mapped=mapped)


def report(member: Member, branch: Branch, call: Call, work: Branch) -> ToolResult:
    """A finished branch, as the result of the delegation that opened it."""
    worker, longest = (
        member.edges[call.name].name if call.name in member.edges else work.holder,
        member.limits["result_characters"],
    )
    assert work.ending
    if isinstance(work.ending, Failure):
        text = f"{worker} failed: {work.ending.text}\n{work_done(work)}".strip()
        return branch.result(call, "error", clip(text, longest), worker=worker)
    answer = "\n\n".join(entry.text for entry in work.entries if entry.answers)
    whole = isinstance(work.ending, Stop) or (member.supervision and member.supervision["report"] == "history")
    steps = work_done(work) if whole else ""
    text = clip(f"{steps}\nIts answer:\n{answer}" if steps else answer, longest)
    cut = any(isinstance(e, Stop) or (isinstance(e, AssistantMessage | ToolResult) and e.cut) for e in work.entries)
    more = {"worker": worker, "author": work.ending.speaker, "cut": cut, "answer": answer if text != answer else None}
    return branch.result(call, "report", text, **more)
