"""Which members of a team served a turn, and which tools they called."""

from swarm.log.entries import (
    MAIN,
    AssistantMessage,
    End,
    Entry,
    Pause,
    Started,
    Task,
    ToolResult,
    Transfer,
    Wait,
    calls_in,
)
from swarm.support.calls import Call
from swarm.tools.tool import TRANSFER


def served_by(turn: list[Entry]) -> tuple[list[str], list[str]]:
    """The team's members that served a turn: all of them, and those that it ended with.

    In a swarm these are the agents that answered, and the one that was working if the turn stopped or paused.
    Under a supervisor the workers serve, and the turn ends with those of the last round.
    """

    def member(agent: str | None) -> str:
        return (agent or "").split("/")[0]

    main = [entry for entry in turn if entry.branch == MAIN]
    caller = {call.id: entry.id for entry in main if isinstance(entry, AssistantMessage) for call in entry.calls}
    tasks = [e for e in turn if isinstance(e, Task) and e.branch in caller and "/" not in (e.agent or "")]
    if tasks:
        everyone = [member(task.holder) for task in tasks]
        last = [member(task.holder) for task in tasks if caller[task.branch] == caller[tasks[-1].branch]]
    else:
        last = [member(entry.agent) for entry in main if entry.answers]
        work = [entry for entry in turn if isinstance(entry, Started | Task | Pause | Wait) or entry.answers]
        if work and not work[-1].answers:
            last += [
                member(work[-1].agent),
                *(member(e.target) for e in main if isinstance(e, ToolResult) and e.queued),
            ]
        everyone = last
    return list(dict.fromkeys(everyone)), list(dict.fromkeys(last))


def before_staff(turn: list[Entry]) -> list[Entry]:
    """The turn up to where it was handed to a person, or up to where one took it over."""
    for place, entry in enumerate(turn):
        if isinstance(entry, Transfer) and entry.reason == "takeover":
            return turn[:place]
        if isinstance(entry, Wait):
            return [*turn[: place + 1], End(status="needs_human")]
    return turn


def calls_made(turn: list[Entry]) -> list[tuple[str | None, Call]]:
    """Each call of a tool, with its agent. Denied and pending calls count, since the model chose them."""
    latest = {entry.call: entry for entry in turn if isinstance(entry, Pause | ToolResult)}
    return [
        (entry.agent, call)
        for call in calls_in(turn).values()
        if (entry := latest.get(call.id))
        and not (isinstance(entry, ToolResult) and entry.outcome in ("handoff", "report", "refused"))
        and not call.name.startswith(TRANSFER)
    ]
