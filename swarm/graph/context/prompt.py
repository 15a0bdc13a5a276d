"""What an agent is told besides the conversation."""

from collections.abc import Sequence
from contextvars import ContextVar
from datetime import date

from swarm.graph.allowed_calls import AllowedCalls, why_closed
from swarm.graph.journal import Journal
from swarm.graph.seats import READ_NOTE, Seat
from swarm.log.entries import MAIN, Answer, calls_in
from swarm.record import clip
from swarm.team.tool import FORWARD, SEND_NOTE, TRANSFER, WRITE_NOTE

EXAMPLES_PER_WORKER = 8
recorded_day: ContextVar[date | None] = ContextVar("recorded_day", default=None)  # a replay takes place on that day


def system_prompt(seat: Seat, branch: str, allowed: AllowedCalls, structured: bool, own: Sequence[str]) -> str:
    """`own` is the agent's prompt, and any system messages of the caller's."""
    parts = [*own]
    if seat.colleagues or branch != MAIN:
        parts.append(
            f'You are "{seat.name}", one agent of a team. Text that starts with another agent\'s name in square '
            "brackets is that agent's, and so are the calls beside it. Never start your own reply that way."
        )
    if seat.edges and not seat.supervision and seat.tools:
        parts.append("A request may only be passing through you. If it is another agent's work, transfer it untouched.")
    if seat.supervision:
        parts += _supervising(seat, structured)
    if branch != MAIN:
        parts.append(
            "Your answer goes to a supervisor, who may pass it on unchanged. Do only the task you were given. "
            "A task is a message of its own, and never part of what the user typed."
        )
    if allowed.must_route:
        parts.append("You only route. Do not answer the user yourself: pass the request to the right agent.")
    if allowed.withdrawn:
        parts.append(
            f"You can call no more tools, because {allowed.withdrawn}. Answer now, and say what is left undone."
        )
    text = "\n\n".join(filter(None, parts)) or "You are a helpful assistant."
    return "\n\n".join([text, *([seat.output.instruction] if seat.output else []), today()])


def today() -> str:
    return f"Today is {recorded_day.get() or date.today():%A, %Y-%m-%d}."


def preface(seat: Seat, summary: str, notes: dict[str, str], budget: int) -> str:
    """The summary and the notes. They come from users and tools, so they stay out of the system message."""
    parts = [f"[Summary of the earlier conversation]\n{summary}"] if summary and seat.agent.context != "task" else []
    parts += [f'[The note "{name}", as it stands now]\n{text}' for name, text in notes.items()]
    return "\n\n".join(clip(part, budget * 2 // len(parts)) for part in parts)


async def readable_notes(seat: Seat, journal: Journal) -> dict[str, str]:
    readable = {}
    for name, text in journal.state.notes.items():
        if name not in seat.agent.reads and name not in seat.agent.writes:
            continue
        guard = seat.note_guards.get((READ_NOTE, name))
        if guard and guard.approve and not _opened_by_a_yes(seat, name, journal):
            continue
        if not (guard and await why_closed(guard, seat, journal.thread(), journal)):
            readable[name] = text
    return readable


def _opened_by_a_yes(seat: Seat, note: str, journal: Journal) -> bool:
    calls = calls_in(journal.state.entries)
    approved = (calls[entry.call] for entry in journal.state.entries if isinstance(entry, Answer))
    return any(
        call.arguments.get("name") == note
        if call.name in (WRITE_NOTE, SEND_NOTE)
        else call.name in seat.note_tools[note]
        for call in approved
        if seat.guard(call).approve
    )


def _supervising(seat: Seat, structured: bool) -> list[str]:
    how = (
        'Reply with one JSON object: {"next": ..., "message": ...}. To delegate, "next" is a worker\'s name and '
        '"message" its task. To end the turn, "next" is "FINISH" and "message" your answer to the user; leave that '
        "empty to pass on the workers' latest reports word for word."
        if structured
        else f"To hand work on, call its {TRANSFER}* tool: the worker reports back to you. Tasks that do not depend on "
        f"each other go in one reply, and run side by side."
        + ("" if seat.output else f" If a report already answers the user, call {FORWARD}.")
    )
    workers = []
    for worker in seat.colleagues:
        examples = "".join(f'\n  For example: "{sample.user}"' for sample in worker.examples[:EXAMPLES_PER_WORKER])
        workers.append(f"- {worker.name}: {worker.description}{examples}")
    return [f"You supervise these workers. {how}", "\n".join(workers)]
