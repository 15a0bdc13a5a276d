"""The graph on its own, compiled agents as members, running loops, and the scripted model."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_config, get_store, get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from langgraph_swarm import create_handoff_tool

from swarm import Agent, Team, Thread, build_graph, events, open_chat
from swarm.support.errors import UsageError
from swarm.testing import ScriptedModel, call, transfer
from tests.helpers.common import DESK
from tests.helpers.provider import hand, tool
from tests.helpers.rig import agent, desk_team, solo

CONFIG = {"configurable": {"thread_id": "t"}}


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def graph_of(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node")


def test_the_graph_keeps_a_thread_in_a_blocking_checkpointer(desk, effects):
    desk.plan(tool("pay", euros=1), "Paid.", "Welcome.")
    for text in ("Pay", "Thanks"):
        with SqliteSaver.from_conn_string("own.db") as saver:
            state = build_graph(desk_team(), routing=desk.routing).compile(saver).invoke(say(text), CONFIG)
    spoken = [message.text for message in state["messages"] if message.text and message.type != "tool"]
    assert (spoken, effects()) == (["Pay", "Paid.", "Thanks", "Welcome."], ["pay 1"])
    assert state["active_agent"] == ("money" if desk.routing == "swarm" else "front")
    assert "pay 1 went through" in desk.seen[-1].text


def test_the_graph_pauses_and_resumes_in_an_async_checkpointer(desk, effects):
    async def run():
        async with AsyncSqliteSaver.from_conn_string("own.db") as saver:
            graph = build_graph(desk_team(), routing=desk.routing).compile(saver)
            [pause] = (await graph.ainvoke(say("Send"), CONFIG))["__interrupt__"]
            first, second = (pending["id"] for pending in pause.value["pending"])
            [pause] = (await graph.ainvoke(Command(resume={first: {"euros": 7}}), CONFIG))["__interrupt__"]
            assert [pending["id"] for pending in pause.value["pending"]] == [second]
            return await graph.ainvoke(Command(resume=False), CONFIG)

    desk.plan([tool("send_abroad", euros=n) for n in (1, 2)], "Sent.")
    assert (asyncio.run(run())["messages"][-1].text, effects()) == ("Sent.", ["send_abroad 7"])


def test_a_new_message_to_a_paused_graph_counts_as_no(desk, effects):
    graph = build_graph(desk_team(), routing=desk.routing).compile(InMemorySaver())
    desk.plan(tool("send_abroad", euros=1), "Dropped.")
    graph.invoke(say("Send"), CONFIG)
    assert (graph.invoke(say("Never mind"), CONFIG)["messages"][-1].text, effects()) == ("Dropped.", [])
    assert desk.routing == "supervisor" or "did not approve" in desk.seen[-1].text


def test_the_graph_nests_in_another_and_pauses_it(desk, effects):
    outer = graph_of(build_graph(desk_team(), routing=desk.routing).compile()).compile(InMemorySaver())
    desk.plan(tool("send_abroad", euros=1), "Sent.", "Welcome.")
    assert outer.invoke(say("Send"), CONFIG)["__interrupt__"]
    assert outer.invoke(Command(resume=True), CONFIG)["messages"][-1].text == "Sent."
    assert outer.invoke(say("Thanks"), CONFIG)["messages"][-1].text == "Welcome."
    assert (effects(), "Sent." in desk.seen[-1].text) == (["send_abroad 1"], True)


def test_the_graph_streams_tokens_once_and_its_own_events(provider):
    provider.script(front=[hand("shop")], shop=["Red or blue?"])
    parts = list(build_graph(desk_team()).compile().stream(say("Socks"), stream_mode=["messages", "custom"]))
    tokens = [part[0].text for mode, part in parts if mode == "messages" and isinstance(part[0], AIMessage)]
    assert [token for token in tokens if token] == ["Red ", "or ", "blue?"]
    assert [part.target for _, part in parts if isinstance(part, events.Handoff)] == ["shop"]


def test_the_graph_takes_values_and_a_starting_agent(provider):
    def whoami(thread: Thread):
        return thread.values["customer"]

    graph = build_graph(Team([agent("notes"), agent("values", tools=[whoami])])).compile()
    provider.script(values=[tool("whoami")])
    state = graph.invoke({**say("Who?"), "active_agent": "values", "values": {"customer": "Ada"}})
    assert [message.text for message in state["messages"]][2:] == ["Ada", "values speaking"]
    for gone in ("gone", None):
        assert graph.invoke({**say("Hi"), "active_agent": gone})["messages"][-1].text == "notes speaking"
    with pytest.raises(UsageError, match="needs a message"):
        graph.invoke({"messages": []})


def test_a_tool_reaches_the_store_the_config_and_the_stream_of_the_graphs_caller(provider):
    def remember():
        get_store().put(("users",), get_config()["configurable"]["user"], {"seen": True})
        get_stream_writer()("remembered")

    store = InMemoryStore()
    provider.script(clerk=[tool("remember")])
    graph = build_graph(solo(remember)).compile(store=store)
    assert "remembered" in list(graph.stream(say("Hi"), {"configurable": {"user": "ada"}}, stream_mode="custom"))
    assert store.get(("users",), "ada").value == {"seen": True}


def test_a_handoff_tool_of_langgraph_swarm_declares_an_edge(opened, provider):
    provider.script(a=[hand("b")])
    assert opened(Team([agent("a", tools=[create_handoff_tool(agent_name="b")]), agent("b")])).send("Hi").agent == "b"


def with_member(graph):
    return Team([agent("front", handoffs=["old"]), Agent("old", description="Is old.", graph=graph)])


@pytest.mark.parametrize("routing", ["swarm", "supervisor"])
def test_a_compiled_agent_joins_a_team(opened, provider, routing):
    def stock():
        """Count the stock."""
        return "12 left"

    inner = ScriptedModel({None: [call("stock"), lambda request: f"{request.messages[-1].text}: {request.text}"]})
    provider.script(front=[hand("old", "count socks")])
    chat = opened(with_member(create_agent(inner, [stock])), routing=routing)
    turn = chat.send("Socks?")
    [answer] = [message["content"] for message in chat.history() if message["agent"] == "old"]
    assert all(words in answer for words in ("12 left:", "Socks?", "count socks"))
    assert (turn.agent, turn.model_calls) == ("front", 3 if routing == "swarm" else 4)


def test_a_member_may_trim_its_messages(opened, provider):
    def forget(state):
        return {"messages": [*(RemoveMessage(old.id) for old in state["messages"]), AIMessage("Afresh.")]}

    provider.script(front=[hand("old")])
    assert opened(with_member(graph_of(forget).compile())).send("Hi").reply == "Afresh."


def test_a_member_that_fails_is_never_started_again(opened, provider):
    starts = []
    provider.script(front=[hand("old")])
    chat = opened(with_member(graph_of(lambda state: starts.append(1) or 1 / 0).compile()))
    assert "ZeroDivisionError" in chat.send("Hi").error
    assert "outcome unknown" in chat.finish().reply
    assert (chat.send("Again").reply, starts) == ("front speaking", [1])


def test_a_chat_works_in_a_running_loop_and_in_a_node_of_another_graph(opened, provider):
    chat = opened()

    async def node(state):
        return {"messages": [(await chat.asend("Send")).status, chat.finish(approve=True).status]}

    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=1)])
    state = asyncio.run(graph_of(node).compile(InMemorySaver()).ainvoke(say("Go"), CONFIG))
    assert [message.text for message in state["messages"]] == ["Go", "needs_approval", "done"]
    assert asyncio.run(chat.asend("Again")).status == "done"


def test_a_scripted_model_replaces_every_model_and_keeps_its_requests(effects):
    model = ScriptedModel(front=transfer("money", "pay"), money=[["Paying.", call("pay", euros=4)], lambda r: r.text])
    team = desk_team({"money": {"model": "a-real-model"}}, limits={"cost": 0.01})
    with open_chat(team, model=model, db=":memory:") as chat:
        assert "pay 4 went through" in chat.send("Pay").reply
        assert "no reply left for money" in chat.send("More").error
    assert [request.agent for request in model.requests] == ["front", "money", "money", "money"]
    assert "pay" in model.requests[1].tools


def test_a_scripted_model_can_fail_like_a_provider():
    with open_chat(DESK, model=ScriptedModel(front=[ConnectionError("Down"), "Back."]), db=":memory:") as chat:
        turn = chat.send("Hi")
    assert (turn.reply, turn.model_calls) == ("Back.", 2)


def test_a_model_object_is_priced_under_its_name():
    team = solo(models={"scripted": {"input_price": 0, "output_price": 1e6}})
    with open_chat(team, model=ScriptedModel(clerk="Hello there."), db=":memory:") as chat:
        turn = chat.send("Hi")
    assert turn.cost == turn.output_tokens > 0
