"""A kind of member is one file, such as this one, and one field of `Agent` that names it."""

from dataclasses import dataclass, field

import pytest

from swarm import Agent, Team, build_graph, events, open_chat
from swarm.graph.members.step import Step
from swarm.log.entries import AssistantMessage
from swarm.support.errors import ModelError, UsageError
from swarm.team.kind import Kind
from swarm.terminal.display.team import as_text
from swarm.testing import ScriptedModel, transfer

ROUTINGS = pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])


class Sign(Kind):
    noun, tag = "a sign", " (sign)"

    def step(self):
        return ReadOut


class ReadOut(Step):
    async def reply(self):
        if not (text := self.member.agent.sign):
            raise ModelError("The sign is blank.")
        self.show(text)
        return [AssistantMessage(text=text, **self.about)]


@dataclass
class AgentOrSign(Agent):
    sign: str | None = field(default=None, metadata={"kind": f"{__name__}:Sign"})


def shop(sign="Open 9 to 5.", **keys):
    hours = AgentOrSign("hours", description="Opening hours.", sign=sign, **keys)
    return Team([Agent("front", handoffs=["hours"]), hours])


@ROUTINGS
def test_it_answers_a_turn_and_gives_the_thread_back(routing):
    supervised = routing == "supervisor"
    model = ScriptedModel(front=[transfer("hours"), *["From 9."] * supervised, "Welcome."])
    with open_chat(shop(), model=model, routing=routing, db=":memory:") as chat:
        assert chat.send("When are you open?").reply == ("From 9." if supervised else "Open 9 to 5.")
        assert chat.send("Thanks").reply == "Welcome."
    assert "Open 9 to 5." in model.requests[1].text


def test_it_streams_in_a_graph_that_is_run_directly():
    graph = build_graph(shop(), model=ScriptedModel(front=[transfer("hours")])).compile()
    streamed = graph.stream({"messages": ["When are you open?"]}, stream_mode="custom")
    assert [(one.agent, one.text) for one in streamed if isinstance(one, events.Text)] == [("hours", "Open 9 to 5.")]


def test_its_fallback_takes_over_when_it_fails():
    model = ScriptedModel(front=[transfer("hours"), "I do not know."])
    with open_chat(shop(sign="", fallback="front"), model=model, db=":memory:") as chat:
        assert chat.send("When are you open?").reply == "I do not know."


@ROUTINGS
def test_it_is_drawn_with_its_tag(routing):
    assert "hours (sign)" in as_text(shop(), routing)


@pytest.mark.parametrize(
    ("keys", "words"), [({"prompt": "Hi"}, "prompt has no effect on a sign"), ({"human": True}, "both human and sign")]
)
def test_keys_that_it_cannot_obey_are_refused(keys, words):
    with pytest.raises(UsageError, match=words):
        shop(**keys)
