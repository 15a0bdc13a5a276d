"""What swarm/graph/langgraph_internals.py assumes of LangGraph. A failure here means that an upgrade has changed it."""

import asyncio
import re
import threading
from pathlib import Path

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import interrupt
from langgraph_swarm import SwarmState, add_active_agent_router

from swarm.graph import langgraph_internals as internals


def under(configurable, function):
    return RunnableLambda(lambda _: function()).invoke(None, {"configurable": configurable})


def config_in_a_node(stream_mode):
    seen = []
    graph = StateGraph(SwarmState).add_node("look", lambda state: seen.append(get_config())).add_edge(START, "look")
    config = {"configurable": {"thread_id": "t", "mine": 1}}
    list(graph.compile(InMemorySaver()).stream({"messages": []}, config, stream_mode=stream_mode))
    return seen[0]


def test_interrupt_returns_the_given_answers_and_then_pauses():
    def ask(*answers):
        given = internals.interrupt_answers(answers) | {"checkpoint_ns": ""}
        return under(given, lambda: [interrupt("Row?"), interrupt("Letter?")])

    assert ask(23, "A") == [23, "A"]
    with pytest.raises(GraphInterrupt) as paused:
        ask(23)
    assert paused.value.args[0][0].value == "Letter?"


def test_get_runtime_reads_the_runtime_key():
    assert under({internals.RUNTIME: Runtime(context="ours")}, get_runtime).context == "ours"


def test_every_key_that_langgraph_adds_is_reserved():
    keys = config_in_a_node("values")["configurable"]
    assert {key for key in keys if not internals.is_reserved(key)} == {"thread_id", "mine"}


@pytest.mark.parametrize(("stream_mode", "found"), [("messages", 1), ("values", 0)])
def test_the_handler_that_streams_messages_is_recognised(stream_mode, found):
    assert sum(map(internals.streams_messages, config_in_a_node(stream_mode)["callbacks"].handlers)) == found


def test_the_tools_of_a_compiled_graph_are_found():
    @tool
    def count() -> int:
        """Count the stock."""
        return 12

    graph = StateGraph(SwarmState).add_node("tools", ToolNode([count])).add_edge(START, "tools")
    assert internals.tools_in(graph.compile()) == [count]


@pytest.mark.parametrize(("holder", "starter"), [("b", "b"), ("c", "a"), ("gone", "a")])
def test_the_router_is_redirected_and_needs_no_thread(holder, starter):
    graph = StateGraph(SwarmState)
    for name in "abc":

        async def answer(state, name=name):
            return {"active_agent": name}

        graph.add_node(name, answer)
    add_active_agent_router(graph, route_to=["a", "b", "c"], default_active_agent="a")
    internals.redirect_start(graph, lambda name: "b" if name == "b" else "a")

    async def run():
        before = set(threading.enumerate())
        state = await graph.compile().ainvoke({"messages": [], "active_agent": holder})
        return state["active_agent"], set(threading.enumerate()) - before

    assert asyncio.run(run()) == (starter, set())


def test_no_other_module_names_langgraphs_internals():
    own, private = Path(internals.__file__), re.compile(r"__pregel|langgraph[\w.]*\._|langgraph[\w.]* import _")
    assert [path for path in own.parents[1].rglob("*.py") if private.search(path.read_text("utf-8"))] == [own]
