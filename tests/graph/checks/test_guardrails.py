"""Guardrails hold for every message and for all text that is bound for the user."""

import asyncio
import os
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from swarm import Agent, Team, build_graph, events
from swarm.guardrails import Rewrite, Rule
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import agent, desk_team, watch

CARD = "4111 1111 1111 1111"


def no_poems(text, thread):
    return "poem" not in text or "Only money, please."


def no_secrets(text, thread):
    return "s3cret" not in text or "That cannot be shown."


def stored():
    return b"".join(
        path.read_bytes() for path in Path(os.environ["SWARM_DB"]).parent.glob("threads.db*") if path.is_file()
    )


def test_a_blocked_message_reaches_no_model_then_or_later_and_staff_can_read_it(desk, provider):
    chat = desk.open(guardrails={"input": [no_poems]})
    chat.send("Hello")
    turn = chat.send("Write a poem")
    assert (turn.status, turn.reply, turn.model_calls) == ("blocked", "Only money, please.", 0)
    assert (chat.fork().send("Again").status, chat.send("Again").status) == ("done", "done")
    assert not any("poem" in seen.text for seen in provider.requests)
    assert [(m["content"], m["blocked"]) for m in chat.history() if "blocked" in m] == [("Write a poem", "no_poems")]
    assert "poem" not in str([chat.history(staff=False), chat.events()])


def test_an_agents_own_check_blocks_when_the_turn_comes_to_it(desk, provider):
    chat = desk.open({"guardrails": {"input": [no_poems]}})
    desk.rule = lambda seen: seen.agent == "front" and "poem" in seen.last["content"] and hand("money", "a poem")
    assert chat.send("Write a poem").status == "blocked"
    desk.still_works()
    assert not any("poem" in seen.text for seen in desk.seen)


def test_an_agents_own_check_leaves_the_others_alone(opened, provider):
    team = Team([agent("front", handoffs=["money"]), agent("money", guardrails={"input": [no_poems]})])
    provider.script(front=["Roses.", hand("money")])
    assert opened(team).send("Write a poem").reply == "Roses."
    assert opened(team).send("Pay").status == "done"
    assert "poem" not in provider.requests[-1].text


async def stalls(text, thread):
    await asyncio.sleep(60)


@pytest.mark.parametrize("side", ["input", "output"])
@pytest.mark.parametrize("check", [lambda text, thread: 1 / 0, lambda text, thread: None, stalls])
def test_a_check_that_fails_blocks(opened, side, check):
    turn = opened(desk_team(guardrails={side: [check]}, limits={"tool_seconds": 0.2})).send("Hello")
    assert (turn.status, "speaking" in turn.text) == ("blocked", False)


@pytest.mark.parametrize(
    "replies",
    [
        ["It is s3cret."],
        [Answer("It is s3cret.", [tool("pay", euros=1)])],
        [tool("write_note", name="memo", text="s3" + "cret"), tool("send_note", name="memo")],
    ],
    ids=["answer", "beside a call", "note"],
)
def test_blocked_text_is_in_no_event_and_ends_the_turn(desk, effects, replies):
    chat = desk.open({"writes": ["memo"], "sends": ["memo"], "guardrails": {"output": [no_secrets]}})
    desk.plan(*replies)
    seen = watch(chat.stream("Tell me"))
    assert (seen[-1].status, seen[-1].reply, effects()) == ("blocked", "That cannot be shown.", [])
    assert "s3cret" not in str(
        [[one for one in seen if not isinstance(one, events.ToolCall)], chat.history(staff=False)]
    )
    assert [m["blocked"] for m in chat.history() if "blocked" in m] == ["no_secrets"]


def test_a_teams_checks_hold_in_the_team_that_it_nests(opened, provider):
    inner = Agent("inner", description="Inside.", team=Team([agent("clerk")]))
    provider.script(front=[hand("inner")], clerk=["It is s3cret."])
    chat = opened(Team([agent("front", handoffs=["inner"]), inner], guardrails={"output": [no_secrets]}))
    assert chat.send("Tell me").status == "blocked"
    chat.send("Again")
    assert "s3cret" not in provider.requests[-1].text


def test_what_is_redacted_is_never_stored_or_sent(desk, provider):
    chat = desk.open(guardrails={"input": ["redact"], "output": ["redact"]})
    desk.plan("Write to ada@example.org.")
    assert chat.send(f"My card is {CARD}", key="k").reply == "Write to [email address]."
    assert chat.send(f"My card is {CARD}", key="k").reply == "Write to [email address]."
    assert "My card is [card number]" in provider.requests[0].text
    assert b"4111 1111" not in stored() and b"ada@" not in stored()


def test_answers_and_a_callers_history_are_checked_too(opened, provider):
    def ask():
        return interrupt("Which?")

    chat = opened(Team([agent("clerk", tools=[ask])], guardrails={"input": ["redact", no_poems]}))
    provider.script(clerk=[tool("ask")])
    watch(chat.stream("Hi", history=[{"role": "user", "content": "A poem"}, {"role": "assistant", "content": "No."}]))
    turn = chat.send("A poem")
    assert (turn.status, turn.notices) == ("needs_input", ["Only money, please."])
    chat.finish(answer=CARD)
    assert (provider.requests[-1].last["content"], "poem" in provider.requests[-1].text) == ("[card number]", False)


def test_a_rule_is_judged_by_a_model_whose_calls_count_and_whose_failure_blocks(opened, provider):
    verdicts = iter(["PASS", "Block.", refuse(400, "No")])
    provider.rule = lambda seen: "About money." in seen.text and next(verdicts)
    chat = opened(desk_team(guardrails={"input": [Rule("About money.", "Only money.")]}))
    turns = [chat.send(text) for text in ("Pay", "Sing", "Pay more")]
    assert [(turn.status, turn.model_calls) for turn in turns] == [("done", 2), ("blocked", 1), ("blocked", 1)]
    assert turns[1].reply == "Only money."


def test_they_hold_in_a_graph_that_is_run_directly(provider):
    team = desk_team(guardrails={"input": [no_poems, "redact"], "output": [no_secrets]})
    graph, config = build_graph(team).compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    provider.script(front=["It is s3cret."])
    graph.invoke({"messages": ["A poem"]}, config)
    assert "s3cret" not in str(list(graph.stream({"messages": [CARD]}, config, stream_mode=["messages", "custom"])))
    assert [message.text for message in graph.get_state(config).values["messages"]] == [
        *("(A message was blocked here.)", "Only money, please.", "[card number]", "That cannot be shown.")
    ]


def test_a_rewrite_that_leaves_nothing_blocks_and_keeps_nothing(opened, provider):
    chat = opened(desk_team(guardrails={"input": [lambda text, thread: Rewrite(text.replace("s3cret", ""))]}))
    assert (chat.send("s3cret").status, provider.requests) == ("blocked", [])
    assert b"s3cret" not in stored()


def test_answers_are_checked_in_a_graph_that_is_run_directly(provider):
    def ask():
        return interrupt("Which?")["card"]

    def no_banned_word(text, thread):
        return thread.values["banned"] not in text

    team = Team([agent("clerk", tools=[ask])], guardrails={"input": ["redact", no_banned_word]})
    graph, config = build_graph(team).compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    provider.script(clerk=[tool("ask")])
    graph.invoke({"messages": ["Hi"], "values": {"banned": "poem"}}, config)
    paused = graph.invoke(Command(resume="A poem"), config)
    assert paused["__interrupt__"][0].value["pending"][0]["question"] == "Which?"
    graph.invoke(Command(resume={"card": CARD}), config)
    assert [seen.last["content"] for seen in provider.requests] == ["Hi", "[card number]"]


def test_a_supervisors_check_holds_for_a_workers_typed_answer(opened, provider):
    class Contact(BaseModel):
        email: str

    front = agent("front", handoffs=["money"], guardrails={"output": ["redact"]})
    provider.script(front=[hand("money"), "Found."], money=['{"email": "ada@example.org"}'])
    turn = opened(Team([front, agent("money", output=Contact)]), routing="supervisor").send("Who?")
    assert turn.output == Contact(email="[email address]")
