"""A marker in anything that an audience may not see is in nothing that it can ask for."""

import json
import os
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.config import get_stream_writer

from swarm import Agent, Team, Thread, events, load_team, open_chat
from swarm.log import entries
from swarm.log.views.audience import Audience, Level
from swarm.support.calls import Call
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import ROUTINGS, agent
from tests.helpers.serving import ANN, KIM, Replica

CARD = "4111 1111 1111 1111"
# Written apart from the module's own tables: the fields whose free text each level may read.
FREE_TEXT = {
    Level.SAID: {
        *(f"{kind}.text" for kind in ("UserMessage", "HeldMessage", "PersonMessage", "AssistantMessage", "Partial")),
        *("Stop.text", "Notice.text", "Pause.text", "Answer.value", "AssistantMessage.output", "Text.text"),
        *(
            "Message.text",
            "Turn.reply",
            "Turn.text",
            "Turn.notices",
            "Turn.output",
            "Apology.text",
            "ShownResult.text",
            "Shown.text",
            "Resumed.text",
            "AssistantMessage.sources",
            "Message.sources",
            "Turn.sources",
        ),
    },
    Level.STEPS: {"End.error", "Turn.error", "AssistantMessage.relayed"},
    Level.DETAILS: {
        *("AssistantMessage.calls", "Pause.arguments", "Answer.arguments", "ToolResult.text", "ToolResult.artifact"),
        *("Transfer.text", "Transfer.cause", "Task.text", "Failure.text", "Retry.reason", "Handoff.task"),
        *("ToolCall.arguments", "Progress.text", "Progress.data", "AppEvent.text", "AppEvent.arguments"),
    },
}
NAMES = {"id", "agent", "branch", "holder", "author", "call", "tool", "parent", "worker", "target", "source", "turn"}
NAMES |= {"should", "status", "thread_id", "path", "outcome", "needs", "on_message", "wait", "pending", "parts"}
KINDS = [*entries.KINDS, *events.Event.__args__]


@st.composite
def marked(draw, kind):
    """An entry or an event with a marker that names its field in some of the fields that can hold text."""
    values = {}
    for field in fields(kind):
        mark, shape = f"<{kind.__name__}.{field.name}>", str(field.type)
        needed = kind.__module__ == events.__name__
        if field.name in NAMES or (field.name == "reason" and kind is not events.Retry):
            values |= {field.name: [] if "list" in shape else ""} if needed else {}
        elif needed or draw(st.booleans()):
            if "Call" in shape:
                values[field.name] = [Call("tool", {"given": mark}, extra={"sealed": "<Call.extra>"})]
            elif "str" in shape or "Any" in shape:
                values[field.name] = [mark] if shape.startswith("list") else {mark: mark} if "dict" in shape else mark
            elif needed:
                values[field.name] = 0
    return kind(**values)


@given(st.lists(st.sampled_from(KINDS).flatmap(marked), max_size=30), st.sampled_from(list(Level)[:-1]))
def test_only_named_fields_are_shown(things, level):
    audience, log = Audience(level), [one for one in things if isinstance(one, entries.Entry)]
    shown = repr([audience.entries(log), [audience.event(one) for one in things if one not in log]])
    allowed = {name for needed, names in FREE_TEXT.items() if needed <= level for name in names}
    planted = {f"{kind.__name__}.{field.name}" for kind in KINDS for field in fields(kind)} | {"Call.extra"}
    assert {name for name in planted if f"<{name}>" in shown} <= allowed


def look_up(card: str, thread: Thread) -> str:
    """Look a card up."""
    get_stream_writer()(f"Reading {CARD}")
    return f"Found {CARD}"


def charge(card: str, euros: int) -> str:
    """Charge a card."""
    os.environ["CHARGED"] = f"{card} {euros}"
    return f"Charged {card}"


def wire(to: str) -> str:
    """Wire money."""
    return "STAFF-result"


def describe(arguments, thread):
    return f"Charges {arguments['card']}"


TEAM = f"""
guardrails = {{ output = ["redact"] }}
[agents.front]
prompt = "<front>"
handoffs = ["money", "bank"]
[agents.money]
prompt = "<money>"
description = "Charges."
tools = ["{__file__}:look_up", "{__file__}:charge"]
approve_if = {{ charge = "{__file__}:describe" }}
[agents.bank]
prompt = "<bank>"
description = "Wires."
tools = ["{__file__}:wire"]
approve = ["wire"]
approver = "operator"
"""


@pytest.fixture
def team(provider, tmp_path):
    (tmp_path / "team.toml").write_text(TEAM)
    os.environ["SWARM_TEAM"] = str(tmp_path / "team.toml")
    return load_team(tmp_path / "team.toml")


def talk_about_a_card(provider, routing):
    work = [Answer(f"I see {CARD}", [tool("look_up", card=CARD), tool(CARD)]), tool("charge", card=CARD, euros=5)]
    tasks = [hand("money", f"Charge {CARD}"), *[hand("bank", f"Then {CARD}")] * (routing == "swarm")]
    provider.script(**{"all": work} if routing == "single" else {"front": [tasks], "money": work})


@pytest.mark.parametrize("routing", ROUTINGS)
def test_no_route_shows_a_user_what_has_not_passed_the_output_guardrails(team, provider, routing):
    server, seen = Replica(team, routing=routing), []
    said = [{"id": "1", "role": "user", "content": "Charge it"}]
    message = {"messageId": "1", "contextId": "a2a", "role": "ROLE_USER", "parts": [{"text": "Charge it"}]}
    requests = {
        "whole": ("chat/completions", {"messages": said}),
        "streamed": ("chat/completions", {"messages": said, "stream": True}),
        "responses": ("responses", {"input": "Charge it"}),
        "agui": ("agui", {"threadId": "agui", "runId": "1", "messages": said}),
        "a2a": ("a2a", {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"message": message}}),
    }
    try:
        for thread, (path, body) in requests.items():
            talk_about_a_card(provider, routing)
            reply = server.ask("POST", path, ANN, body, {"x-thread-id": thread, "a2a-version": "1.0"}).text
            assert "Charges [card number]" in reply
            seen += [reply, server.get(f"threads/{thread}")]
            server.post(f"threads/{thread}/notes", KIM, text="STAFF-note")
            server.act("messages", thread=thread, text="Never mind")
            seen += [server.get(f"threads/{thread}"), server.events(thread=thread)]
        seen += [server.get("threads"), server.get("threads?q=4111"), server.get("threads?q=STAFF")]
        assert CARD in str(server.events(KIM, "whole"))
    finally:
        server.stop()
    assert [mark for mark in ("4111", "STAFF") if mark in str(seen)] == []


@pytest.mark.slow
@pytest.mark.parametrize("routing", ROUTINGS)
def test_nor_does_the_repl(team, provider, swarm, routing, tmp_path):
    talk_about_a_card(provider, routing)
    first = swarm("--thread", "t", "--routing", routing, stdin="Charge it\nNever mind\n")
    swarm("reply", "t", "STAFF-note", "--note")
    later = swarm("--thread", "t", stdin="/history\n/trace\n/export t.json\n/threads 4111\n/threads STAFF\n")
    shown = first.stdout + first.stderr + later.stdout + later.stderr + (tmp_path / "t.json").read_text()
    assert [mark for mark in ("4111", "STAFF") if mark in shown] == []
    assert "look_up" in first.stderr
    assert later.stdout.count("No threads.") == 2
    assert CARD in swarm("threads", "trace", "t", "--json").stdout


@pytest.mark.slow
def test_an_operators_call_is_hidden_from_the_repl_and_from_a_failed_workers_report(team, provider, swarm, tmp_path):
    (tmp_path / "team.toml").write_text(TEAM.replace('guardrails = { output = ["redact"] }', 'routing = "supervisor"'))
    provider.script(front=[hand("bank")], bank=[tool("wire", to="STAFF-argument"), refuse(400, "No")])
    asked = swarm("--thread", "t", stdin="Wire it\n", code=3)
    swarm("finish", "t", "--approve")
    later = swarm("--thread", "t", stdin="/history\n/trace\n")
    assert "STAFF-result" in provider.to("front")[-1].text
    assert "STAFF" not in asked.stdout + asked.stderr + later.stdout


def test_a_dropped_handoffs_notice_keeps_its_task_for_staff(team, provider):
    talk_about_a_card(provider, "swarm")
    with open_chat(thread="t") as chat:
        chat.send("Charge it")
        assert chat.send("Never mind").notices == ["The queued handoff to bank was dropped."]


@pytest.mark.parametrize(
    ("decision", "charged"),
    [(True, f"{CARD} 5"), ({"card": "[card number]", "euros": 3}, f"{CARD} 3"), ({"card": "X", "euros": 5}, "X 5")],
)
def test_a_call_that_was_shown_redacted_runs_with_its_real_arguments(team, provider, decision, charged):
    provider.script(all=[tool("charge", card=CARD, euros=5)])
    with open_chat(routing="single") as chat:
        [call] = chat.send("Charge it").pending
        assert call["arguments"] == {"card": "[card number]", "euros": 5}
        chat.finish(decisions={call["id"]: decision})
    assert os.environ["CHARGED"] == charged


def test_a_call_that_cannot_be_shown_is_refused(provider):
    clerk = agent("clerk", tools=[charge], approve=["charge"])
    provider.script(clerk=[tool("charge", card="FORBIDDEN", euros=5), "I could not."])
    with open_chat(Team([clerk], guardrails={"output": [lambda text, thread: "FORBIDDEN" not in text]})) as chat:
        turn = chat.send("Charge it")
    assert (turn.status, turn.reply, "CHARGED" in os.environ) == ("done", "I could not.", False)


def test_an_error_passes_the_output_guardrails(provider):
    provider.script(clerk=[refuse(400, f"Bad input: {CARD}")])
    with open_chat(Team([agent("clerk")], guardrails={"output": ["redact"]})) as chat:
        assert "Bad input: [card number]" in chat.send("Hello").error


@pytest.mark.parametrize("for_agents", [False, True])
def test_a_note_reaches_models_only_if_its_author_sends_it(provider, for_agents):
    with open_chat(Team([agent("clerk")], limits={"context_tokens": 600})) as chat:
        chat.send("Hello")
        chat.note("STAFF-note", operator="kim", for_agents=for_agents)
        for _ in range(3):
            chat.send("word " * 300)
        assert [m["for_agents"] for m in chat.fork().history() if m["role"] == "note"] == [for_agents]
        assert "STAFF" not in str(chat.history(staff=False))
    told = {seen.agent for seen in provider.requests if "STAFF" in seen.text}
    assert (None in told) == bool(told) == for_agents


def no_tricks(text, thread):
    return "TRICK" not in text


def quote(thread: Thread) -> str:
    """Quote the conversation."""
    return json.dumps(thread.messages)


@pytest.mark.parametrize("routing", ["swarm", "supervisor"])
@pytest.mark.parametrize("context_tokens", [24000, 900])
def test_what_an_agents_guardrail_blocks_reaches_it_by_no_other_way(provider, routing, context_tokens):
    front = agent("front", handoffs=["vault"], writes=["memo"], tools=[wire])
    vault = agent("vault", guardrails={"input": [no_tricks]}, reads=["memo"], tools=[quote])
    provider.rule = lambda seen: seen.agent is None and "They said SECRET."
    retold = [tool("wire", to="SECRET"), tool("write_note", name="memo", text="SECRET TRICK")]
    provider.script(front=[retold, "You said SECRET.", "SECRET again.", hand("vault", "SECRET TRICK"), hand("vault")])
    provider.script(vault=[tool("quote")])
    team = Team([front, vault], routing=routing, limits={"context_tokens": context_tokens})
    for text in ("SECRET TRICK", "word " * 500, "Open the vault"):
        with open_chat(team, thread="t") as chat:
            assert chat.send(text).status == "done"
    with open_chat(team, thread="t") as chat:
        chat.fork().send("And again")
    assert "Open the vault" in provider.to("vault")[0].text
    assert not [seen.body for seen in provider.to("vault") if "SECRET" in str(seen.body)]
    assert any(seen.agent is None for seen in provider.requests) == (context_tokens == 900)


def test_an_agent_goes_on_reading_colleagues_who_only_handed_its_blocked_message_on(provider):
    team = Team(
        [agent("front", handoffs=["vault"]), Agent("vault", prompt="<vault>", guardrails={"input": [no_tricks]})]
    )
    provider.script(front=[hand("vault", "TRICK"), Answer("Signed in.", [hand("vault")])])
    with open_chat(team) as chat:
        assert chat.send("TRICK").status == "blocked"
        chat.switch("front")
        chat.send("Open it")
    assert "Signed in." in provider.to("vault")[0].text
    assert "TRICK" not in str(provider.to("vault")[0].body)
