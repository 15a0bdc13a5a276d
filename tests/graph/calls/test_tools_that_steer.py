"""A tool may hand off with a Command, or pause with a question."""

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store, get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt
from langgraph_swarm import create_handoff_tool

from swarm import Team, build_graph, events, open_chat
from swarm.support.errors import UsageError
from swarm.testing import ScriptedModel, transfer
from tests.helpers.provider import hand, tool
from tests.helpers.rig import agent, outcomes, results, solo, watch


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


def test_a_commands_update_is_saved_in_the_threads_values(desk):
    def sign_in():
        return Command(update={"customer": "c-7", "notes": {"memo": "Signed in."}, "messages": [("ai", "Welcome.")]})

    chat = desk.open({"tools": [sign_in], "approve": []})
    desk.plan(tool("sign_in"))
    chat.send("Hello")
    assert (results(chat), chat.values, chat.fork().values) == ([("ok", "Welcome.")], *[{"customer": "c-7"}] * 2)


@pytest.mark.parametrize(
    "command",
    [Command(goto=["back"]), Command(goto=Send("back", {})), Command(update={"active_agent": "back"})],
    ids=["list", "Send", "active_agent"],
)
def test_every_way_to_name_the_next_agent_hands_off(opened, provider, command):
    def onward():
        return command

    provider.script(desk=[tool("onward")])
    assert opened(Team([agent("desk", tools=[onward], handoffs=["back"]), agent("back")])).send("Hi").agent == "back"


def test_a_direct_tool_gives_the_answer_with_its_artifact_kept_from_the_model(desk):
    @langchain_tool(return_direct=True, response_format="content_and_artifact")
    def terms():
        """The terms."""
        get_stream_writer()({"step": 1})
        return "Clause 9 applies.", {"page": 41234}

    desk.plan(tool("terms"))
    seen = watch(desk.open({"tools": [terms], "approve": []}).stream("Terms?"))
    assert (seen[-1].reply, len(desk.seen)) == ("Clause 9 applies.", 1)
    assert [one.data for one in seen if isinstance(one, events.Progress)] == [{"step": 1}]
    assert [m["artifact"] for m in desk.chat.history() if "artifact" in m] == [{"page": 41234}]
    desk.still_works()
    assert "41234" not in str(desk.seen[-1].body)


def test_a_tools_store_outlasts_its_thread(opened, provider):
    def count():
        seen = get_store().get(("visits",), "all")
        get_store().put(("visits",), "all", {"n": seen.value["n"] + 1 if seen else 1})
        return get_store().get(("visits",), "all").value

    provider.script(clerk=[tool("count"), "One.", tool("count")])
    opened(solo(count)).send("Hi")
    opened(solo(count), thread="other").send("Hi")
    assert provider.requests[-1].last["content"] == '{"n":2}'


@pytest.mark.parametrize("called", ["call_ben", "transfer_to_Ben"])
def test_a_handoff_tool_keeps_its_name_and_description_and_the_usual_name_works_too(opened, provider, called):
    declared = create_handoff_tool(agent_name="Ben", name="call_ben", description="For complaints.")
    team = Team([agent("Ann", tools=[declared], approve=[called]), agent("Ben")])
    provider.script(Ann=[tool(called)])
    assert opened(team).send("Hi").status == "needs_approval"
    assert opened(team).finish(approve=True).agent == "Ben"
    [offered] = [one["function"] for one in provider.requests[0].body["tools"]]
    assert (offered["name"], offered["description"]) == ("call_ben", "For complaints.")


def test_a_handoff_tool_of_ones_own_declares_its_edge(opened, provider):
    def transfer_to_ben(why: str):
        return Command(goto="Ben", update={"why": why})

    provider.script(Ann=[tool("transfer_to_ben", why="cross")])
    chat = opened(Team([agent("Ann", tools=[transfer_to_ben]), agent("Ben")]))
    assert (chat.send("Hi").agent, chat.values) == ("Ben", {"why": "cross"})
    assert list(provider.requests[0].tools) == ["transfer_to_ben"]


@pytest.mark.parametrize("name", ["售后", "बिक्री", "café"])
@pytest.mark.parametrize("routing", ["swarm", "supervisor"])
def test_an_agent_may_be_named_in_any_script(name, routing):
    team = Team([agent("desk", handoffs=[name], approve=[f"transfer_to_{name}"]), agent(name)])
    model = ScriptedModel({"desk": [transfer(name), "Told."], name: ["Here."]})
    with open_chat(team, model=model, db=":memory:", routing=routing) as chat:
        chat.send("Hi")
        assert chat.finish(approve=True).path[:2] == ["desk", name]
    assert model.requests[0].tools[0].isascii()


def test_a_graph_sees_its_callers_system_message_and_config_and_keeps_its_agent_by_the_messages(provider):
    def guest(config: RunnableConfig):
        return config["configurable"]["guest"]

    inner = build_graph(Team([agent("desk", handoffs=["back"]), agent("back", tools=[guest])])).compile()
    graph = StateGraph(MessagesState).add_node("team", inner).add_edge(START, "team").compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t", "guest": "g7"}}
    provider.script(desk=[hand("back")], back=["Hello.", tool("guest")])
    graph.invoke({"messages": [("system", "Be formal."), ("user", "Hi")]}, config)
    assert [message.text for message in graph.invoke({"messages": ["Who?"]}, config)["messages"][-2:]] == [
        "g7",
        "back speaking",
    ]
    assert all("Be formal." in seen.body["messages"][0]["content"] for seen in provider.requests)
