"""A compiled LangGraph agent streams, hands off, pauses and times out like any other member."""

import asyncio
import os

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from langgraph_swarm import create_handoff_tool

from swarm import Agent, Team, build_graph, events
from swarm.support.calls import new_id
from tests.helpers.provider import Answer, hand
from tests.helpers.provider import tool as any_call
from tests.helpers.rig import agent, watch

BOTH = pytest.mark.parametrize("routing", ["swarm", "supervisor"])


def tool(name, **arguments):
    """A compiled agent sends the provider's ids back as they came."""
    return any_call(name, **arguments) | {"id": new_id()}


def compiled(name, *tools, **options):
    model = ChatOpenAI(model="test-model", base_url=os.environ["OPENAI_BASE_URL"])
    return create_agent(model, tools, system_prompt=f"<{name}>", **options)


def behind_front(graph, **keys):
    return Team([agent("front", handoffs=["old"]), Agent("old", description="Is old.", graph=graph, **keys)])


def pair(**keys):
    ann = compiled("Ann", create_handoff_tool(agent_name="Ben"))
    ben = compiled("Ben", create_handoff_tool(agent_name="Ann"))
    return Team([Agent("Ann", graph=ann, **keys), Agent("Ben", graph=ben)])


def test_it_streams_and_shows_its_tools_and_remembers_them(opened, provider):
    def stock(runtime: ToolRuntime):
        """Count the stock."""
        runtime.stream_writer("counting")
        return f"12 in {runtime.config['configurable']['shop']} for {runtime.config['configurable']['thread_id']}"

    provider.script(front=[hand("old"), hand("old")], old=[Answer("Looking.", [tool("stock")]), "There are some."])
    chat = opened(behind_front(compiled("old", stock)), values={"shop": "Riga"})
    seen = watch(chat.stream("Socks?"))
    assert "".join(one.text for one in seen if isinstance(one, events.Text)) == "Looking.There are some."
    told = [(type(one), one.text) for one in seen if isinstance(one, events.Progress | events.ToolResult)]
    assert told == [(events.Progress, "counting"), (events.ToolResult, "12 in Riga for t")]
    assert (seen[-1].reply, seen[-1].model_calls) == ("There are some.", 3)
    chat.send("Again")
    assert "12 in Riga" in str(provider.to("old")[-1].body)


def test_it_hands_off_and_the_receiver_keeps_the_thread(opened, provider):
    provider.script(Ann=[Answer("One moment.", [tool("transfer_to_ben")])])
    turn = opened(pair()).send("Ben, please")
    assert (turn.path, turn.text) == (["Ann", "Ben"], "One moment.\n\nBen speaking")
    assert opened(pair()).send("Still there?").path == ["Ben"]


def test_its_handoff_meets_the_edges_guards(opened, provider):
    provider.script(Ann=[tool("transfer_to_ben"), "No way.", tool("transfer_to_ben")])
    assert opened(pair(conditions={"Ben": lambda thread: "Sign in."})).send("Ben").reply == "No way."
    assert "Sign in." in provider.requests[-1].last["content"]
    assert opened(pair(approve=["transfer_to_ben"])).send("Ben").status == "needs_approval"
    assert opened(pair(approve=["transfer_to_ben"])).finish(approve=True).agent == "Ben"


def test_two_that_pass_the_user_back_and_forth_are_stopped(opened, provider):
    provider.rule = lambda seen: tool(next(iter(seen.tools)))
    assert opened(pair()).send("Hello").status == "limited"
    assert len(provider.requests) < 8


def test_under_a_supervisor_its_handoff_is_reported(opened, provider):
    provider.script(front=[hand("old")], old=[tool("transfer_to_front")])
    opened(behind_front(compiled("old", create_handoff_tool(agent_name="front"))), routing="supervisor").send("Hi")
    assert provider.requests[-1].last["content"] == "old says that this is for front."


@BOTH
@pytest.mark.parametrize(("verdict", "paid"), [(True, [5]), ("Too much.", []), ({"euros": 2}, [2])])
def test_its_middlewares_approval_is_the_threads_across_a_restart(opened, provider, routing, verdict, paid):
    done = []

    def pay(euros: int):
        """Pay."""
        done.append(euros)

    def reopened():
        graph = compiled("old", pay, middleware=[HumanInTheLoopMiddleware({"pay": True})])
        return opened(behind_front(graph), routing=routing)

    provider.script(front=[hand("old")], old=[tool("pay", euros=5), "Settled."])
    [call] = reopened().send("Pay 5").pending
    assert (call["tool"], call["arguments"], done) == ("pay", {"euros": 5}, [])
    assert (reopened().finish(decisions={call["id"]: verdict}).status, done) == ("done", paid)
    assert len(provider.to("old")) == 2
    assert paid or "Too much." in provider.to("old")[-1].last["content"]


@BOTH
def test_its_question_is_answered_by_the_next_message_and_nothing_else_runs_again(opened, provider, routing):
    done = []

    def hold():
        """Hold a seat."""
        done.append("hold")

    def pick():
        """Pick a seat."""
        return f"seat {interrupt('Which row?')}{interrupt('Which letter?')}"

    def reopened():
        return opened(behind_front(compiled("old", hold, pick)), routing=routing)

    provider.script(front=[hand("old")], old=[[tool("hold"), tool("pick")], "Moved."])
    assert reopened().send("Move me").pending[0]["question"] == "Which row?"
    assert reopened().send("23").pending[0]["question"] == "Which letter?"
    assert (reopened().send("A").status, done) == ("done", ["hold"])
    assert provider.to("old")[-1].last["content"] == "seat 23A"


def test_its_pause_interrupts_a_graph_that_is_run_directly(provider):
    def ask():
        """Ask."""
        return interrupt("Which?")

    provider.script(front=[hand("old")], old=[tool("ask"), "Noted."])
    graph = build_graph(behind_front(compiled("old", ask))).compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    assert "__interrupt__" in graph.invoke({"messages": ["Hi"]}, config)
    assert graph.invoke(Command(resume="That one"), config)["messages"][-1].text == "Noted."
    assert provider.requests[-1].last["content"] == "That one"


def test_its_own_state_is_the_threads_values(opened, provider):
    class Counted(AgentState):
        visits: int

    def visit(runtime: ToolRuntime):
        """Count a visit."""
        said = ToolMessage("Counted.", tool_call_id=runtime.tool_call_id)
        return Command(update={"visits": runtime.state["visits"] + 1, "messages": [said]})

    provider.script(front=[hand("old")], old=[tool("visit")])
    chat = opened(behind_front(compiled("old", visit, state_schema=Counted)), values={"visits": 4})
    chat.send("Hi")
    assert chat.values == {"visits": 5}
    chat.undo()
    assert chat.values == {"visits": 4}


def test_it_times_out_and_is_not_started_again(opened, provider):
    async def stall(state):
        await asyncio.sleep(60)
        return {"messages": [AIMessage("Late.")]}

    provider.script(front=[hand("old")])
    chat = opened(
        behind_front(StateGraph(MessagesState).add_node(stall).add_edge(START, "stall").compile(), timeout=0.05)
    )
    assert "timed out after 0.05 seconds" in chat.send("Hi").error
    assert "outcome unknown" in chat.finish().reply


@pytest.mark.parametrize("subgraphs", [False, True])
def test_its_blocked_words_are_in_no_stream_of_a_graph_that_is_run_directly(provider, subgraphs):
    team = Team([Agent("old", graph=compiled("old"))], guardrails={"output": [lambda text, thread: "Withheld."]})
    provider.script(old=["s3cret"])
    modes = ["messages", "custom", "updates", "values"]
    seen = str(list(build_graph(team).compile().stream({"messages": ["Hi"]}, stream_mode=modes, subgraphs=subgraphs)))
    assert "Withheld." in seen
    assert "s3c" not in seen
