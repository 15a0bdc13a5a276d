"""Reasoning that a provider binds to the prompt, the tools and the messages before it."""

import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from tests.helpers.provider import Answer, hand, refuse, text_of, tool
from tests.helpers.rig import desk_team

BOUND = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."


class Gateway:
    """Signs each reply with all that came before it, and refuses a signature that is out of place."""

    def __init__(self, provider):
        self.provider, self.plan, self.refusals, self.key = provider, [], 0, "one"
        provider.rule = self._reply

    def returned(self):
        return sum("reasoning_details" in message for message in self.provider.requests[-1].body["messages"])

    def _sign(self, body, upto):
        unmarked = [message | {"content": text_of(message)} for message in body["messages"][:upto]]
        return hashlib.sha256(json.dumps([self.key, body.get("tools"), unmarked]).encode()).hexdigest()

    def _reply(self, seen):
        for at, message in enumerate(seen.body["messages"]):
            if any(block["signature"] != self._sign(seen.body, at) for block in message.get("reasoning_details", ())):
                self.refusals += 1
                return refuse(400, BOUND)
        step = self.plan.pop(0) if self.plan and seen.agent else "Fine. " * 40
        thought = {
            "reasoning_details": [{"type": "reasoning.text", "text": "Hm.", "signature": self._sign(seen.body, None)}]
        }
        return Answer(step, fields=thought) if isinstance(step, str) else Answer(calls=[step], fields=thought)


@pytest.fixture
def gateway(provider):
    return Gateway(provider)


@pytest.mark.parametrize(("model", "refusals"), [("some-model", 1), ("claude-opus-5-5", 0)])
def test_it_survives_a_handoff_and_the_agent_keeps_its_own(opened, gateway, model, refusals):
    gateway.plan = [hand("money"), tool("pay", euros=1), "Paid."]
    chat = opened(model=model)
    assert [chat.send(text).status for text in ("Pay", "Thanks")] == ["done", "done"]
    assert (gateway.refusals, gateway.returned()) == (refusals, 2)


def test_it_survives_summaries_withdrawn_tools_and_an_edited_prompt(opened, gateway, routing):
    chat = opened(desk_team(limits={"context_tokens": 1500, "model_calls": 2}), routing=routing)
    gateway.plan = [tool("unknown")]
    assert {chat.send(f"Question {number} " * 50).status for number in range(10)} == {"done"}
    assert gateway.provider.to(None)
    assert opened(desk_team({"front": {"prompt": "<front> Be brief."}}), routing=routing).send("Hi").status == "done"
    assert gateway.refusals == 2  # once for each process


def test_a_thread_whose_reasoning_was_stored_without_a_stamp_works(opened, gateway, tmp_path):
    gateway.plan = [hand("money")]
    opened().send("Pay")
    with closing(sqlite3.connect(tmp_path / "threads.db")) as database, database:
        database.execute("UPDATE swarm_entries SET body = json_remove(body, '$.data.extra.bound_to')")
        database.execute("UPDATE swarm_threads SET checkpoint = NULL")
    assert (opened().send("Again").status, gateway.returned()) == ("done", 0)


def test_reasoning_that_is_refused_for_another_reason_is_given_up_once(opened, gateway):
    chat = opened(model="claude-opus-5-5")
    chat.send("One")
    gateway.key = "two"
    assert [chat.send(text).status for text in ("Two", "Three")] == ["done", "done"]
    assert (gateway.refusals, gateway.returned()) == (1, 1)
