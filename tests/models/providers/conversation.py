"""The conversation that the bundled `assistant` team holds through every provider."""

from typing import NamedTuple

from swarm import open_chat

QUESTION, FOLLOW_UP = "What is 17 * 23?", "Now double it."
REQUESTS = 5


class Move(NamedTuple):
    """What a model says next: a text, or a call of `tool`."""

    text: str = ""
    tool: str | None = None
    arguments: dict | None = None


def next_move(offered, user_text, results):
    """`offered` are the tools' names, and `results` the texts of all the tool results in the request, in order."""
    if "calculate" not in offered:
        return Move(tool="transfer_to_calculator", arguments={})
    figures = [result.strip() for result in results if result.strip().isdecimal()]
    if not figures:
        return Move(tool="calculate", arguments={"expression": "17 * 23"})
    if FOLLOW_UP in user_text and len(figures) == 1:
        # The first result is there only if the thread survived the restart.
        return Move(tool="calculate", arguments={"expression": f"{figures[0]} * 2"})
    return Move(f"It is {figures[-1]}.")


def converse(db, model=None):
    """A handoff and a tool, then a restart and a follow-up. Gives the two turns."""
    turns = []
    for text, reply in ((QUESTION, "It is 391."), (FOLLOW_UP, "It is 782.")):
        with open_chat("assistant", thread="t", model=model, db=db, fast_routing=False) as chat:
            turn = chat.send(text)
        assert (turn.status, turn.error, turn.agent, turn.reply) == ("done", None, "calculator", reply), turn
        turns.append(turn)
    assert [turn.path for turn in turns] == [["triage", "calculator"], ["calculator"]]
    return turns
