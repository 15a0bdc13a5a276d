"""A server that asks the user for something during a call."""

import sys
from functools import partial
from pathlib import Path

import pytest

from swarm import Agent, Team, events, open_chat
from swarm.testing import ScriptedModel, call
from swarm.tools.mcp import session
from tests.helpers.rig import watch

SERVER = """
from typing import Annotated
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.shared.exceptions import UrlElicitationRequiredError
from mcp.types import ElicitRequestURLParams
from pydantic import BaseModel

server = MCPServer("shop")

class Sure(BaseModel):
    sure: bool

def ask() -> Elicit[Sure]:
    return Elicit("Are you sure?", Sure)

@server.tool()
def before(answer: Annotated[Sure, Resolve(ask)]) -> str:
    return "Refunded."

@server.tool()
async def during(ctx: Context) -> str:
    return (await ctx.elicit("Are you sure?", Sure)).action

@server.tool()
def visit() -> str:
    page = ElicitRequestURLParams(message="Sign in.", url="https://shop.example/in", elicitation_id="1")
    raise UrlElicitationRequiredError([page])

server.run()
"""


@pytest.mark.slow
@pytest.mark.parametrize("handshake", [{}, {"mode": "legacy"}], ids=["current", "legacy"])
def test_the_model_is_told_that_the_user_cannot_be_asked_and_whether_the_call_ran(monkeypatch, handshake):
    monkeypatch.setattr(session, "Client", partial(session.Client, **handshake))
    Path("shop.py").write_text(SERVER)
    team = Team([Agent("clerk", mcp=["shop"])], mcp={"shop": {"command": sys.executable, "args": ["shop.py"]}})
    model = ScriptedModel(clerk=[call("before"), call("visit"), call("during"), "Told."])
    with open_chat(team, model=model, db=":memory:") as chat:
        seen = watch(chat.stream("Refund me"))
    results = [event for event in seen if isinstance(event, events.ToolResult)]
    assert ([result.outcome for result in results], seen[-1].reply) == (["error", "error", "unknown"], "Told.")
    assert all("needs to ask the user" in result.text for result in results)
