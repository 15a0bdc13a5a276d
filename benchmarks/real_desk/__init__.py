"""A shop's help desk of real size, and conversations with it. All of it is model-written."""

import random
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
POLICY = (FOLDER / "policy.md").read_text("utf-8")
FACTS = ("Prefers to be contacted by email.", "Walks mostly in Scotland, in all seasons.", "Is allergic to wool.")
_GIVEN = {"sku": "SKU-40117", "street": "8 Mill Lane", "postcode": "3511 AB", "town": "Utrecht"}
FOR_LEARNING = 4  # of each topic's openings


@dataclass
class Turn:
    """What the customer says, and what a model that decides rightly does about it."""

    user: str
    agent: str
    reply: str
    calls: list[str]
    known: dict[str, str]  # arguments, by name
    needs_help: bool = False
    fact: str = ""


def conversations(count: int, for_learning: bool = False) -> list[list[Turn]]:
    topics, dice = tomllib.loads((FOLDER / "topics.toml").read_text("utf-8"))["topic"], random.Random(for_learning)
    made = []
    for _ in range(count):
        email, turns = f"customer{dice.randrange(10**6)}@example.com", list[Turn]()
        for topic in dice.sample(topics, dice.randint(1, 3)):
            openings = topic["openings"][:FOR_LEARNING] if for_learning else topic["openings"][FOR_LEARNING:]
            known = {"email": email, "order": (order := f"W{dice.randrange(10**7)}"), "item": f"{order}-1", **_GIVEN}
            turns += _turns(topic, dice.choice(openings), known)
        made.append([*turns, Turn("That is all, thank you.", turns[-1].agent, "You are welcome. Goodbye!", [], {})])
    return made


def _turns(topic: dict[str, Any], opening: str, known: dict[str, str]) -> list[Turn]:
    turns = [
        Turn(one.get("user", opening).format(**known), topic["agent"], one["reply"], one.get("calls", []), known)
        for one in topic["turns"]
    ]
    turns[0].needs_help, turns[0].fact = topic.get("needs_help", False), topic.get("fact", "")
    return turns
