"""Which pauses a message may act on: only those that its sender had been shown."""

from swarm.graph.plain_verdict import plain_verdict
from swarm.graph.requests import Send
from swarm.log import closing
from swarm.log.entries import (
    End,
    Notice,
    Pause,
)
from swarm.runtime.turn import Run
from swarm.storage.mail import Mail
from swarm.storage.rows import PAUSED


def open_to_messages(run: Run) -> list[Pause]:
    """The pauses that a message can act on. While an operator talks with the user, their words are for that person."""
    turn = run.journal.state.turn
    return list(turn.pauses.values()) if run.status in PAUSED and not turn.joined else []


def own_approvals(run: Run) -> list[Pause]:
    return [pause for pause in open_to_messages(run) if pause.on_message == "deny"]


def may_be_a_repeat(run: Run, text: str) -> bool:
    """Whether this is a yes that could have been meant for an approval which the turn asked for earlier."""
    asked = (entry for entry in run.journal.state.entries if isinstance(entry, Pause) and entry.on_message == "deny")
    return plain_verdict(text) is True and any(pause.call not in run.journal.state.turn.pauses for pause in asked)


def open_question(run: Run) -> Pause | None:
    return next((pause for pause in open_to_messages(run) if pause.on_message == "answer"), None)


async def informed_among(run: Run, waiting: list[Mail]) -> list[Mail]:
    """The messages whose sender had been shown all that waits for them."""
    messages = [one for one in waiting if one.kind == "message"]
    shown_at = await last_shown_at(run, min((one.body["seen"] for one in messages), default=run.writer.row.last_seq))
    return [one for one in messages if one.body["seen"] >= shown_at]


async def last_shown_at(run: Run, earliest: int) -> int:
    """The position by which the user had been shown all that waits for them, or 0 if that is not after `earliest`."""
    unshown = {pause.id for pause in run.journal.state.turn.pauses.values() if pause.answerer == "user"}
    if not open_to_messages(run) or not unshown or earliest >= run.writer.row.last_seq:
        return 0
    for row in await run.writer.entries(run.writer.row.last_seq):
        unshown.discard(row.stored.get("id"))
        if row.stored["kind"] == End.kind and not unshown:
            return row.seq
    return 0


def not_approved(run: Run, waiting: list[Mail], request: Send | None) -> list[Notice]:
    """A customer who could have decided in words is told that these words did not."""
    could = (request and request.decides) or any(one.body.get("decides") for one in waiting)
    return [closing.not_approved()] if could and own_approvals(run) else []
