"""What the embedded model is asked on an event and after a long wait. A recorder stands in for its weights."""

from dataclasses import astuple
from types import SimpleNamespace

from swarm import Agent, Team, open_chat
from swarm.graph.members.model.step import ModelStep
from swarm.models.embedded.responder import Responder
from swarm.testing import ScriptedModel, transfer


class Recorder:
    """Its tokens are characters. It has no way to route or to choose a tool."""

    context, encode = 8000, staticmethod(list)

    def message(self, role, text=""):
        return list(f"<{role}>{text}")

    def ending(self, text):
        return list(text)

    def clip(self, text, tokens):
        return text[: tokens * 4]

    def write(self, prompt, tokens):
        self.asked = "".join(astuple(prompt)[1])
        yield "Good news."


def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


def last_request(monkeypatch, converse, *replies):
    requests, send = [], ModelStep._send

    async def spy(step, model, validate, request):
        requests.append((request.briefing(), request.tools))
        return await send(step, model, validate, request)

    monkeypatch.setattr(ModelStep, "_send", spy)
    agents = [Agent("desk", tools=[refund], handoffs=["staff"]), Agent("staff", description="A person.", human=True)]
    with open_chat(Team(entry="desk", agents=agents), model=ScriptedModel(desk=replies), db=":memory:") as chat:
        converse(chat)
    return requests[-1]


def test_an_event_is_passed_on_as_news_with_no_tool_and_no_handoff(monkeypatch):
    def converse(chat):
        chat.send("Refund 7.")
        chat.notify("The refund of order 7 was paid.")

    briefing, tools = last_request(monkeypatch, converse, "Soon.", "Paid.")
    language, judge = Recorder(), SimpleNamespace(changes_something=lambda tool: True)
    assert briefing.turn.user == ""
    assert list(Responder(None, language, None, judge, briefing, tools).respond()) == ["Good news."]
    assert "[Event from the application." in language.asked and "order 7 was paid" in language.asked


def test_after_a_talk_with_a_person_the_request_is_what_they_have_not_answered(monkeypatch):
    def converse(chat):
        chat.send("A person!")
        chat.reply("Yes?", operator="ann")
        chat.send("Refund 7.")
        chat.send("It broke.")
        chat.reply(operator="ann", hand_to="desk")

    briefing, _ = last_request(monkeypatch, converse, transfer("staff"), "Done.")
    assert [one.user for one in (*briefing.history, briefing.turn)] == ["A person!", "Refund 7.\nIt broke."]
