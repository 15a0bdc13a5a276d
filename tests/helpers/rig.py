"""What the tests of the core share."""

import asyncio
from dataclasses import replace

from swarm import Agent, Team, load_team
from tests.helpers.common import DESK
from tests.helpers.provider import hand, tool

ROUTINGS = ("swarm", "supervisor", "single")


def agent(name, **keys):
    """An agent that the test provider can recognise."""
    return Agent(name, prompt=f"<{name}>", description=f"Does {name} work.", **keys)


def desk_team(agents=None, **keys):
    """The desk team, with other keys for itself and for some of its agents."""
    team = load_team(DESK)
    return replace(team, agents=[replace(one, **(agents or {}).get(one.name, {})) for one in team.agents], **keys)


def solo(*tools, **keys):
    return Team([agent("clerk", tools=tools)], **keys)


def watch(stream, each=lambda event: None):
    """Every event of a stream."""

    async def collect():
        return [event async for event in stream if each(event) or True]

    return asyncio.run(collect())


def results(chat):
    """The outcome and the text of every call that is not a handoff."""
    found = [message for message in chat.history() if message["role"] == "tool"]
    return [(m["outcome"], m["content"]) for m in found if m["outcome"] not in ("handoff", "report")]


def outcomes(chat):
    return [outcome for outcome, _ in results(chat)]


class Desk:
    """The desk team under any routing. Each message reaches the agent `money`, whose answer reaches the user."""

    def __init__(self, provider, opened, routing):
        self.provider, self.routing, self._opened = provider, routing, opened
        self.first, self.worker = ("all", "all") if routing == "single" else ("front", "money")
        self.rule = lambda seen: None
        self._chat = None
        provider.rule = self._reply

    @property
    def chat(self):
        return self._chat or self.open()

    @property
    def seen(self):
        return self.provider.to(self.worker)

    def open(self, money=None, team=None, **keys):
        self._chat = self._opened(team or desk_team({"money": money or {}}, **keys), routing=self.routing)
        return self._chat

    def plan(self, *replies):
        self.provider.script(**{self.worker: replies})

    def send(self, text="Hello"):
        return self.chat.send(text)

    def still_works(self):
        self.rule = lambda seen: seen.agent == self.worker and "Still here."
        turn = self.open().send("Are you there?")
        assert (turn.status, turn.reply) == ("done", "Still here.")

    def _reply(self, seen):
        if (reply := self.rule(seen)) or seen.agent != "front":
            return reply
        if seen.tools and (seen.last["role"] == "user" or "transferred the conversation" in seen.last["content"]):
            return hand("money")
        passes_on = seen.last["content"].startswith(("money failed", "Not run", "Refused")) or not seen.tools
        return seen.last["content"] if passes_on else tool("forward_message", agent="money")
