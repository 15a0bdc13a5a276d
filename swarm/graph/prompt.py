"""What an agent is told besides the conversation."""

from swarm.graph.offer import Offer
from swarm.graph.seats import Seat
from swarm.models.briefing import Briefing, Exchange, Profile, Step
from swarm.record import MAIN, Entry, clip
from swarm.team.tool import FORWARD, TRANSFER

EXAMPLES_PER_WORKER = 8


def system_prompt(seat: Seat, line: str, offer: Offer, structured: bool = False) -> str:
    parts = [seat.prompt]
    if seat.colleagues or line != MAIN:
        parts.append(
            f'You are "{seat.name}", one agent of a team. Text that starts with another agent\'s name in square '
            "brackets is that agent's, and so are the calls beside it. Never start your own reply that way."
        )
    if seat.edges and not seat.supervision and seat.tools:
        parts.append("A request may only be passing through you. If it is another agent's work, transfer it untouched.")
    if seat.supervision:
        parts += _supervising(seat, structured)
    if line != MAIN:
        parts.append(
            "Your answer goes to a supervisor, who may pass it on unchanged. Do only the task you were given. "
            "A task is a message of its own, and never part of what the user typed."
        )
    if offer.must_route:
        parts.append("You only route. Do not answer the user yourself: pass the request to the right agent.")
    if offer.last:
        parts.append(f"You can call no more tools, because {offer.last}. Answer now, and say what is left undone.")
    return "\n\n".join(filter(None, parts)) or "You are a helpful assistant."


def preface(seat: Seat, summary: str, notes: dict[str, str], budget: int) -> str:
    """The summary and the notes. They come from users and tools, so they stay out of the system message."""
    parts = [f"[Summary of the earlier conversation]\n{summary}"] if summary and seat.agent.context != "task" else []
    parts += [f'[The note "{name}", as it stands now]\n{text}' for name, text in readable(seat, notes).items()]
    return "\n\n".join(clip(part, budget * 2 // len(parts)) for part in parts)


def readable(seat: Seat, notes: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in notes.items() if name in seat.agent.reads or name in seat.agent.writes}


def briefing(seat: Seat, line: str, offer: Offer, turns: list[list[Entry]], notes: dict[str, str]) -> Briefing:
    """`turns` are the entries that the agent may see."""
    handed = [e for e in turns[-1] if e.holder == seat.name and e.line == line and e.kind != "user"]
    opening = [entry for entry in turns[-1] if entry.kind == "task" and entry.line == line]
    task = next((entry.text for entry in (*handed[-1:], *opening) if entry.text), None)
    *history, turn = (_exchange(turn, seat) for turn in turns)
    colleagues = tuple(
        Profile(other.name, other.description, other.examples, other.via if other.via in offer.tools else None)
        for other in seat.colleagues
    )
    return Briefing(
        me=seat.profile,
        prompt=seat.prompt,
        colleagues=colleagues,
        history=tuple(exchange for exchange in history if exchange.user),
        turn=Exchange(turn.user or task or "", turn.steps),
        task=task,
        supervises=seat.supervision is not None,
        notes=readable(seat, notes),
    )


def _supervising(seat: Seat, structured: bool) -> list[str]:
    how = (
        'Reply with one JSON object: {"next": ..., "message": ...}. To delegate, "next" is a worker\'s name and '
        '"message" its task. To end the turn, "next" is "FINISH" and "message" your answer to the user; leave that '
        "empty to pass on the workers' latest reports word for word."
        if structured
        else f"To hand work on, call its {TRANSFER}* tool: the worker reports back to you. Tasks that do not depend on "
        f"each other go in one reply, and run side by side. If a report already answers the user, call {FORWARD}."
    )
    workers = []
    for worker in seat.colleagues:
        examples = "".join(f'\n  For example: "{sample.user}"' for sample in worker.examples[:EXAMPLES_PER_WORKER])
        workers.append(f"- {worker.name}: {worker.description}{examples}")
    return [f"You supervise these workers. {how}", "\n".join(workers)]


def _exchange(turn: list[Entry], seat: Seat) -> Exchange:
    """The model knows the agents of its own team by their short names."""
    prefix = seat.name.removesuffix(seat.agent.name)
    calls = {call.id: call for entry in turn for call in entry.calls}
    steps = []
    for entry in turn:
        agent = (entry.speaker or "").removeprefix(prefix)
        if entry.answers:
            steps.append(Step(agent, "answer", entry.text))
        elif entry.kind == "tool" and entry.call in calls:
            kinds = {"ok": "result", "handoff": "handoff", "report": "report"}
            kind = kinds.get(entry.outcome or "", "failure")
            steps.append(Step(agent, kind, entry.text, entry.tool, calls[entry.call].arguments))  # type: ignore[arg-type]
    return Exchange(next((entry.text for entry in turn if entry.kind == "user"), ""), tuple(steps))
