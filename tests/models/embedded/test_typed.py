"""A typed answer from the real embedded model."""

import pytest
from pydantic import BaseModel

from swarm import Agent, Team, open_chat
from swarm.models import embedded

pytestmark = pytest.mark.real_model


class Stock(BaseModel):
    item: str
    count: int


def test_the_answer_is_written_under_the_schema_after_the_tool_call(scratch):
    asked = []

    def count_stock(item: str) -> int:
        """Count how many of an item are in stock."""
        asked.append(item)
        return 37

    clerk = Agent("clerk", prompt="You report what is in stock.", tools=[count_stock], output=Stock)
    embedded.prepare(embedded.weights_for("local:smollm2"))
    with open_chat(Team([clerk]), model="local:smollm2", db=":memory:") as chat:
        turn = chat.send("How many hammers are in stock?")
    assert (turn.status, turn.error) == ("done", None)
    assert [item.lower().rstrip("s") for item in [*asked, turn.output.item]] == ["hammer", "hammer"]
    assert turn.output.count == 37
