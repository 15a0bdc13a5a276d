"""What a caller is given is its own, and a graph that its user runs directly carries on from wherever it stopped."""

import asyncio

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from swarm import Agent, Team, build_graph, events, open_chat
from swarm.support.errors import UsageError
from swarm.testing import ScriptedModel, call, transfer
from tests.helpers.provider import hand, tool
from tests.helpers.rig import desk_team

CONFIG = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def team(paid):
    def pay(euros: int) -> str:
        paid.append(euros)
        return "Paid."

    def ask() -> str:
        return interrupt("Which one?")

    def make(*approve):
        front = Agent("front", prompt="Help.", tools=[pay, ask], approve=approve, handoffs=["back"])
        return Team([front, Agent("back", prompt="Help.")])

    return make


def test_pending_arguments_that_are_edited_in_place_are_the_ones_that_run(team, paid):
    with open_chat(team("pay"), model=ScriptedModel(front=[call("pay", euros=5000), "Done."]), db=":memory:") as chat:
        [pending] = chat.send("Pay").pending
        pending["arguments"]["euros"] = 5
        chat.finish(decisions={pending["id"]: pending["arguments"]})
    assert paid == [5]


def test_a_reader_that_changes_an_event_does_not_change_the_thread(team):
    model = ScriptedModel(front=[call("pay", euros=5), "Done.", "Yes."])

    async def read(chat):
        async for event in chat.stream("Pay"):
            if isinstance(event, events.ToolCall):
                event.arguments.clear()

    with open_chat(team(), model=model, db=":memory:") as chat:
        asyncio.run(read(chat))
        chat.send("Really?")
    assert model.requests[-1].messages[2].tool_calls[0]["args"] == {"euros": 5}


@pytest.mark.parametrize("reply", [call("ask"), [call("pay", euros=5), transfer("back")]])
def test_a_graph_does_not_say_that_a_call_which_only_waited_may_have_run(team, reply):
    model = ScriptedModel(front=[reply, "Fine."])
    graph = build_graph(team("pay"), model=model).compile(checkpointer=InMemorySaver())
    for text in ("Pay", "Never mind"):
        graph.invoke({"messages": [("user", text)]}, CONFIG)
    assert "Outcome unknown" not in model.requests[-1].text


def test_a_graph_that_stopped_before_the_scheduler_reads_the_message_that_waits(team):
    graph = build_graph(team(), model=ScriptedModel(front=["One.", "Two."])).compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": [("user", "First")]}, CONFIG)
    graph.update_state(CONFIG, {"messages": [HumanMessage("Second")]}, as_node="front")
    assert graph.invoke(None, CONFIG)["messages"][-1].text == "Two."


def test_a_turn_that_was_asked_for_just_before_a_close_never_starts(chat, provider):
    async def hasty():
        sending = asyncio.create_task(chat.asend("Hello"))
        chat.close()
        await sending

    with pytest.raises(UsageError, match="closed"):
        asyncio.run(hasty())
    assert not provider.requests


def test_a_graph_that_is_run_directly_tells_of_a_handoff_that_it_drops(provider):
    provider.script(front=[[hand("money"), hand("shop")]], money=[tool("send_abroad", euros=1)])
    graph, config = build_graph(desk_team()).compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    graph.invoke({"messages": ["Two things"]}, config)
    assert "handoff to shop was dropped" in next(graph.stream({"messages": ["No"]}, config, stream_mode="custom")).text
