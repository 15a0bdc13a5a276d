"""What the tests of the bundled teams share."""

import asyncio

import pytest

from swarm import Thread, load_team
from swarm.team.spec import members


@pytest.fixture(autouse=True)
def data_folder(tmp_path):
    return tmp_path / "data" / "ringswarm"


def tools_of(team):
    """A team's tools by name, with those of the teams within it."""
    tools = {}
    for member in members(team).values():
        tools |= tools_of(member.team) if member.team else member.tools
    return tools


def caller(team):
    """A function that calls one of a bundled team's tools as the graph does."""
    tools = tools_of(load_team(team))
    return lambda tool, thread=None, **arguments: asyncio.run(tools[tool].run(arguments, thread or Thread()))
