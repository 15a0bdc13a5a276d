"""The team's own tools: handoffs, delegations, and passing text on word for word."""

from langgraph.types import Command

from swarm.graph.progress import Line, Progress
from swarm.graph.seats import Edge, Seat
from swarm.record import Call, Entry, clip
from swarm.team.tool import FORWARD


def task_of(call: Call) -> str:
    return str(call.arguments.get("task") or "").strip()


def transfer(line: Line, call: Call, edge: Edge) -> Command[str]:
    """What `transfer_to_<agent>` returns."""
    task = task_of(call)
    text = f"{line.holder} transferred the conversation to {edge.target}." + (f" Its task: {task}" if task else "")
    result = line.result(call, "handoff", text, target=edge.target)
    moved = line.entry("transfer", task, holder=edge.target, call=call.id, data={"reason": "handoff"})
    return Command(goto=edge.target, update=[result, moved])


def enqueue(line: Line, call: Call, edge: Edge) -> Entry:
    text = f"Queued: {edge.target} will do its part afterwards, so leave that part to it."
    return line.result(call, "handoff", text, target=edge.target, queued=True, task=task_of(call))


def serve(line: Line, promise: Entry) -> Command[str]:
    """A queued handoff goes along its issuer's edge, whoever holds the thread by now."""
    target, data = promise.data["target"], {"reason": "queued"}
    moved = line.entry(
        "transfer", promise.data["task"], agent=promise.agent, holder=target, call=promise.call, data=data
    )
    return Command(goto=target, update=[moved])


def drop(line: Line, promise: Entry, reason: str) -> Entry:
    task = f' ("{clip(promise.data["task"], 200)}")' if promise.data["task"] else ""
    text = f"The queued handoff to {promise.data['target']}{task} was dropped: {reason}"
    return line.entry("notice", text, call=promise.call, data={"dropped": True})


def delegate(line: Line, call: Call, edge: Edge) -> Entry:
    siblings = sum(other.name == call.name for other in line.reply.calls) if line.reply else 1
    data = {"parent": line.id} | ({"mapped": True} if siblings > 1 else {})
    return line.entry("task", task_of(call), line=call.id, holder=edge.target, data=data)


def report(progress: Progress, seat: Seat, line: Line, call: Call) -> Entry:
    """A finished branch, as the result of the delegation that opened it."""
    branch = progress.lines[call.id]
    worker = seat.edges[call.name].name if call.name in seat.edges else branch.holder
    assert branch.ending
    if branch.ending.kind == "failure":
        text = f"{worker} failed: {branch.ending.text}\n{progress.work_done(branch)}".strip()
        return line.result(call, "error", clip(text, seat.limits["result_characters"]), worker=worker)
    answer = "\n\n".join(entry.text for entry in branch.entries if entry.answers)
    whole = branch.ending.kind == "stop" or (seat.supervision and seat.supervision["report"] == "history")
    steps = progress.work_done(branch) if whole else ""
    text = clip(f"{steps}\nIts answer:\n{answer}" if steps else answer, seat.limits["result_characters"])
    data = {"answer": answer} if text != answer else {}
    cut = any(entry.kind == "stop" or entry.data.get("cut") for entry in branch.entries)
    return line.result(call, "report", text, worker=worker, author=branch.ending.speaker, cut=cut, **data)


def relay(seat: Seat, line: Line, call: Call, notes: dict[str, str]) -> list[Entry]:
    """Answer with a worker's report or with a note."""
    name = str(call.arguments.get("agent" if call.name == FORWARD else "name"))
    if call.name == FORWARD:
        reports = line.reports.get(name, [])
        text = "\n\n".join(report.data.get("answer", report.text) for report in reports)
        what, there = f"the report of {name}", list(line.reports)
        data = {"author": reports[-1].data["author"], "cut": any(r.data["cut"] for r in reports)} if reports else {}
    else:
        there = [note for note in seat.agent.sends if notes.get(note)]
        text, what, data = notes[name] if name in there else "", f'the note "{name}"', {}
    if not text:
        return [
            line.result(call, "refused", f"Not run. You cannot send {what}. There is: {', '.join(there) or 'none'}.")
        ]
    return [line.result(call, "handoff", "Sent."), line.entry("assistant", text, data={"relayed": what, **data})]
