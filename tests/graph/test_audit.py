"""What `swarm check` says of the number of tools."""

import os

import pytest
from langchain_core.tools import StructuredTool

from swarm import Agent, Team
from swarm.graph.audit import audit
from swarm.testing import ScriptedModel


def warnings(count, routing="swarm", model="gpt-5.4-mini"):
    tools = [StructuredTool(name=f"t{n}", description="Do it.", args_schema={}, func=str) for n in range(count)]
    front = Agent("front", tools=tools, handoffs=["back"])
    back = Agent("back", description="Sums.", tools=[round_up, round_down], handoffs=["front"])
    return [text.split(",")[0] for _, text in audit(Team([front, back]), routing, model) if "128" in text]


def round_up() -> None:
    """Round up."""


def round_down() -> None:
    """Round down."""


@pytest.mark.parametrize("has_key", [True, False])
def test_more_tools_and_handoffs_than_openai_takes_are_warned_of(provider, has_key):
    if not has_key:
        del os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"]
    assert (warnings(127), warnings(128)) == ([], ["front is offered 129 tools and handoffs"])


def test_the_count_follows_the_routing_and_the_limit_the_model(provider):
    assert len(warnings(127, "single")) == 1
    assert warnings(128, model=ScriptedModel()) == []
