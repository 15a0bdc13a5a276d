"""A tool may hand off with a Command, or pause with a question."""

import pytest
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from provider import hand, tool

from core.rig import agent, outcomes, results, solo
from swarm import Team, build_graph
from swarm.errors import UsageError


def escalate(to: str):
    return Command(goto=to, update={"messages": [ToolMessage("Passed on.", tool_call_id="")]})


def office(**keys):
    return Team([agent("desk", tools=[escalate], handoffs=["back"], **keys), agent("back"), agent("vault")])


def test_the_router_starts_a_turn_with_the_holders_own_prompt_and_tools(opened, provider):
    provider.script(front=[hand("money")])
    opened().send("Pay")
    opened().send("Again")
    assert [seen.agent for seen in provider.requests] == ["front", "money", "money"]


@pytest.mark.parametrize(("routing", "path"), [("swarm", ["desk", "back"]), ("supervisor", ["desk", "back", "desk"])])
def test_a_tools_command_hands_off(opened, provider, routing, path):
    provider.script(desk=[tool("escalate", to="back")])
    chat = opened(office(), routing=routing)
    turn = chat.send("Help")
    assert (turn.path, turn.model_calls, results(chat)) == (path, len(path), [("ok", "Passed on.")])


@pytest.mark.parametrize(
    ("target", "keys", "words"),
    [("vault", {}, "no tool called"), ("back", {"conditions": {"back": lambda thread: "Sign in."}}, "Sign in.")],
)
def test_it_needs_an_edge_and_meets_its_condition(opened, provider, target, keys, words):
    provider.script(desk=[tool("escalate", to=target)])
    assert opened(office(**keys)).send("Help").path == ["desk"]
    assert words in provider.requests[-1].last["content"]


def test_it_waits_for_the_edges_approval_and_the_tool_runs_once(opened, provider):
    provider.script(desk=[tool("escalate", to="back")])
    assert opened(office(approve=["transfer_to_back"])).send("Help").pending[0]["tool"] == "transfer_to_back"
    chat = opened(office(approve=["transfer_to_back"]))
    assert (chat.finish(approve=True).agent, outcomes(chat)) == ("back", ["ok"])


def pick_seat():
    return f"seat {interrupt('Which row?')}{interrupt('Which letter?')}"


def test_a_tools_questions_are_answered_by_a_message_or_a_finish_across_restarts(desk, effects):
    def reopened():
        return desk.open({"tools": [pick_seat, "tools.py:pay"], "approve": []})

    desk.plan([tool("pick_seat"), tool("pay", euros=1)])
    turn = reopened().send("Move me")
    assert (turn.status, turn.pending[0]["question"]) == ("needs_input", "Which row?")
    with pytest.raises(UsageError, match="Nothing waits for approval"):
        reopened().finish(approve=True)
    assert reopened().send("23").pending[0]["question"] == "Which letter?"
    assert reopened().finish(answer="A").status == "done"
    assert (results(desk.chat)[-1], effects()) == (("ok", "seat 23A"), ["pay 1"])
    assert [m["content"] for m in desk.chat.history() if m["role"] == "user"] == ["Move me", "23", "A"]


def test_in_a_fork_a_message_is_no_answer(opened, provider):
    provider.script(clerk=[tool("pick_seat")])
    chat = opened(solo(pick_seat))
    chat.send("Move me")
    fork = chat.fork()
    assert (fork.send("23").status, outcomes(fork)) == ("done", ["error"])


def test_a_question_interrupts_a_graph_that_is_run_directly(provider):
    provider.script(clerk=[tool("pick_seat")])
    graph, config = build_graph(solo(pick_seat)).compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    graph.invoke({"messages": ["Move me"]}, config)
    [call] = graph.invoke(Command(resume="23"), config)["__interrupt__"][0].value["pending"]
    assert graph.invoke(Command(resume={call["id"]: "A"}), config)["messages"][-2].text == "seat 23A"
