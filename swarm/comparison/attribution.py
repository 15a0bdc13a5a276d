"""Which members of a team served a turn."""

from swarm.record import MAIN, Entry


def served_by(turn: list[Entry]) -> tuple[list[str], list[str]]:
    """The team's members that served a turn: all of them, and those that it ended with.

    In a swarm an agent serves by answering, or is about to if the turn was halted at its first tool. Under a supervisor
    the workers serve, and the turn ends with those of the last round.
    """

    def member(agent: str | None) -> str:
        return (agent or "").split("/")[0]

    main = [entry for entry in turn if entry.line == MAIN]
    caller = {call.id: entry.id for entry in main for call in entry.calls}
    tasks = [e for e in turn if e.kind == "task" and e.line in caller and "/" not in (e.agent or "")]
    if tasks:
        everyone = [member(task.holder) for task in tasks]
        last = [member(task.holder) for task in tasks if caller[task.line] == caller[tasks[-1].line]]
    else:
        last = [member(entry.agent) for entry in main if entry.answers]
        work = [entry for entry in turn if entry.kind in ("started", "task") or entry.answers]
        if work and not work[-1].answers:
            last += [member(work[-1].agent), *(member(e.data["target"]) for e in main if e.data.get("queued"))]
        everyone = last
    return list(dict.fromkeys(everyone)), list(dict.fromkeys(last))
