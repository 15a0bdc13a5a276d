"""Pausing for decisions, and closing what an interrupted turn left open."""

from collections.abc import Mapping
from typing import Any

from langgraph.types import interrupt

from swarm.graph import handoff
from swarm.graph.journal import Journal
from swarm.graph.progress import Progress
from swarm.graph.seats import Roster
from swarm.record import MAIN, Entry

# True is yes, False is no, a string is no with a reason, and a mapping is yes with these arguments.
Verdict = bool | str | Mapping[str, Any]
_MOVED_ON = "Not run: the user did not approve it, and moved on."
_UNKNOWN = (
    "The turn was interrupted while this ran: outcome unknown. It may have taken effect; do not repeat it unasked."
)


async def await_decisions(job: dict[str, Any], journal: Journal) -> dict[str, Any]:
    """Resume with a verdict for each call id, or with True or False for all. Calls left out are asked about again."""
    shown = [{key: value for key, value in call.items() if key != "line"} for call in job["pending"]]
    decisions = interrupt({"pending": shown})
    entries = []
    for call in job["pending"]:
        verdict = decisions.get(call["id"]) if isinstance(decisions, Mapping) else decisions is True
        about = {"agent": call["agent"], "line": call["line"], "call": call["id"], "tool": call["tool"]}
        if verdict is True or isinstance(verdict, Mapping):
            edited = verdict is not True and verdict != call["arguments"]
            entries.append(Entry("approval", data={"arguments": dict(verdict)} if edited else {}, **about))  # type: ignore[arg-type]
        elif verdict is not None:
            reason = f" The reason: {verdict}" if verdict else ""
            entries.append(Entry("tool", f"Not run: the user said no.{reason}", outcome="denied", **about))
    return await journal.record(entries)


def unknown_outcomes(turn: list[Entry]) -> list[Entry]:
    """Results for what was started and never finished, so that it is not run again."""
    progress, entries = Progress(turn), []
    for line in progress.lines.values():
        for entry in line.entries:
            if entry.kind == "started" and entry.call in line.open:
                entries.append(line.result(line.open[entry.call], "unknown", _UNKNOWN))
        steps = [entry for entry in line.entries if entry.kind not in ("end", "failure", "notice", "set")]
        if steps[-1].kind == "started" and steps[-1].data.get("member") and not line.ending:
            entries.append(line.entry("stop", f"{line.holder} did not finish: outcome unknown."))
    return entries


def asked_in(turn: list[Entry]) -> set[str]:
    """The calls that a turn has paused for."""
    return {call["id"] for entry in turn if entry.kind == "end" for call in entry.data.get("pending", ())}


def unapproved(turn: list[Entry], roster: Roster) -> list[Entry]:
    """Denials for the gated calls of a turn that a graph's own caller has moved on from."""
    return [
        line.result(call, "denied", _MOVED_ON)
        for line in Progress(turn).lines.values()
        for call in line.open.values()
        if roster.seat(line.holder).guard(call.name).approve and call.id not in line.approved
    ]


def abandon(turn: list[Entry]) -> list[Entry]:
    """Close a turn that the user has moved on from. Whatever waited for a decision is denied."""
    progress, entries = Progress(turn), []
    waiting = asked_in(turn)
    for line in reversed(progress.lines.values()):
        for call in list(line.open.values()):
            if branch := progress.lines.get(call.id):
                said = branch.ending.text if branch.ending else "The turn ended before this task was finished."
                result = line.result(call, "error", f"{said}\n{progress.work_done(branch)}".strip())
            elif call.id in waiting and call.id not in line.approved:
                result = line.result(call, "denied", _MOVED_ON)
            else:
                result = line.result(call, "denied", "Not run: the turn ended before this call started.")
            entries.append(result)
            progress.add(result)
    return entries


def dropped_queue(turn: list[Entry]) -> list[Entry]:
    """Notices, for the next turn, about the handoffs that this one never served."""
    line = Progress(turn).lines.get(MAIN)
    notices = [handoff.drop(line, promise, "a new message came first.") for promise in line.queue] if line else []
    return [Entry("notice", notice.text) for notice in notices]
