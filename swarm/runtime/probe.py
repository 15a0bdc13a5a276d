"""Trying a model for real: one small turn with a handoff and a tool."""

import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass

from swarm.events import Turn
from swarm.models.choose import Choice
from swarm.runtime.runtime import open_chat
from swarm.support.errors import SwarmError
from swarm.team.agent import Agent
from swarm.team.settings import Limits
from swarm.team.spec import Team

QUESTION = "What is the number of my locker?"
_RETRY_SECONDS = 5


@dataclass(frozen=True)
class Finding:
    works: bool
    text: str


def probe(choice: Choice) -> Finding:
    """Nothing is saved, and none of the team's own tools or prompts is used."""
    number, began = str(1000 + secrets.randbelow(9000)), time.monotonic()
    model = choice.as_table()
    model.pop("fallback", None)  # which is tried by itself
    model["retry_seconds"] = min(model.get("retry_seconds", _RETRY_SECONDS), _RETRY_SECONDS)
    try:
        with open_chat(_team(number), model=model, db=":memory:") as chat:
            turn = chat.send(QUESTION)
            called = any(message.get("tool") == "locker_number" for message in chat.history())
    except SwarmError as error:
        return Finding(False, f"{choice.name} does not work. {error}")
    steps = {
        "a handoff": "lockers" in turn.path,
        "a tool call": called,
        "an answer from the tool's result": number in turn.reply.replace(",", ""),
    }
    worked = [step for step, done in steps.items() if done]
    if len(worked) == len(steps):
        return Finding(True, f"{choice.name} works: {', '.join(worked)} ({', '.join(_figures(turn, began))}).")
    managed = f"It made {' and '.join(worked)}, but not" if worked else "It did not make"
    missed = next(step for step in steps if step not in worked)
    cause = turn.error or f'It said: "{turn.reply[:200]}"'
    return Finding(False, f"{choice.name} does not work. {managed} {missed}. {cause}")


def _team(number: str) -> Team:
    def locker_number() -> str:
        """Look up the number of the user's locker."""
        return f"Locker {number}"

    front = Agent("front", prompt="Transfer every question about lockers.", handoffs=["lockers"], examples=["Hello!"])
    lockers = Agent(
        "lockers",
        description="Knows the number of the user's locker.",
        prompt="Look the number up with your tool, and tell it to the user.",
        tools=[locker_number],
        examples=[{"user": "Which locker is mine?", "tool": "locker_number"}],
    )
    return Team([front, lockers], limits=Limits(model_calls=6), name="check")


def _figures(turn: Turn, began: float) -> Iterator[str]:
    yield f"{turn.model_calls} requests in {time.monotonic() - began:.1f} s"
    yield "no token counts" if turn.input_tokens is None else f"{turn.input_tokens} + {turn.output_tokens} tokens"
    yield "no price known" if turn.cost is None else f"cost {turn.cost:.6f}"
