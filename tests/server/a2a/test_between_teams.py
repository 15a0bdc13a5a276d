"""One team calls another, and they hand the conversation back and forth."""

import os
import re
import socket
import threading
from pathlib import Path

import httpx2
import pytest
from a2a.types import TaskState

from swarm import Agent, Team, open_chat
from swarm.testing import ScriptedModel, call, transfer
from tests.helpers.a2a_client import send, shop, url_of
from tests.helpers.common import until
from tests.helpers.provider import Answer, hand, tool
from tests.helpers.serving import ANN


def front(url, name="front", **keys):
    os.environ["FAR_TOKEN"] = ANN
    far = Agent("far", a2a=url, a2a_token_env="FAR_TOKEN", **keys)
    return Team([Agent("desk", description="Greets."), far], ring=["desk", "far"], name=name)


def test_a_team_that_is_called_hands_back_only_along_the_seats_edges_and_guards(serve):
    back = call("return_to_caller", agent="desk", task="Greet them.")
    script = [call("refund", order=7), "Refunded.", call("return_to_caller", agent="vault"), back, "I stay.", back]
    replica, opened = serve(shop(done := [], approve=["refund"]), shop=script), []
    team = front(url_of(replica), conditions={"desk": lambda thread: bool(opened) or "Not yet."})
    with open_chat(team, model=ScriptedModel(desk=[transfer("far"), lambda request: request.text])) as chat:
        assert "waits for approval" in chat.send("Refund 7").pending[0]["question"]
        assert (chat.send("yes").reply, chat.agent, done) == ("Refunded.", "far", [7])
        assert (chat.send("Hello").reply, chat.agent) == ("I stay.", "far")
        opened.append(True)
        turn = chat.send("Hello again")
        assert turn.path == ["far", "desk"] and "Greet them." in turn.reply
    told = replica.runtime.model.requests[4].text
    assert "Your handoff was refused" in told and "Not yet." not in told


@pytest.mark.parametrize("routing", ["supervisor", "single"])
def test_a_called_team_hands_back_under_every_routing(serve, routing):
    called = Team([Agent("shop", handoffs=["stock"]), Agent("stock")], routing=routing, name="shop")
    replica = serve(called, shop=[["One moment.", call("return_to_caller", agent="desk")]])
    with open_chat(front(url_of(replica)), model=ScriptedModel(desk=[transfer("far"), "Hi."])) as chat:
        turn = chat.send("Hello")
    assert (turn.path, turn.text) == (["desk", "far", "desk"], "One moment.\n\nHi.")


def test_what_staff_said_in_the_meantime_reaches_the_calling_team(serve):
    script = [call("refund", order=7), "Refunded.", "Goodbye."]
    replica = serve(shop([], approve=["refund"], approver="operator"), shop=script)
    with open_chat(front(url_of(replica)), model=ScriptedModel(desk=[transfer("far")])) as chat:
        assert "member of staff" in chat.send("Refund 7").pending[0]["question"]
        [waiting] = replica.runtime.inbox()
        replica.runtime.chat(waiting["thread_id"]).finish(approve=True, operator="kim")
        assert chat.send("Thanks").reply == "Refunded.\n\nGoodbye."


@pytest.mark.parametrize("size", [1, 2, 3])
def test_teams_that_point_at_each_other_cannot_loop(serve, monkeypatch, size):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(size)]
    urls = [f"http://127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
    monkeypatch.setattr(socket, "create_server", lambda address: listeners.pop(0))
    ring = [serve(front(urls[(at + 1) % size]), f"{at}.db", desk=lambda request: transfer("far")) for at in range(size)]
    task = send(ring[0], "Hello")
    assert task.status.state == TaskState.TASK_STATE_FAILED and "loop" in task.status.message.parts[0].text
    assert [len(replica.runtime.threads()) for replica in ring] == [1] * size


class Served:
    """A `swarm serve` process that comes back on the same port."""

    def __init__(self, swarm, name, team):
        self.swarm, self.name, self.port = swarm, name, 0
        Path(f"{name}.toml").write_text(team)
        self.start()

    def start(self):
        files = ("--team", f"{self.name}.toml", "--db", f"{self.name}.db")
        self.process = self.swarm.start("serve", *files, "--port", self.port)
        self.port = re.search(r"http://127.0.0.1:(\d+)", self.process.stderr.readline())[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def say(self, text):
        headers = {"authorization": f"Bearer {ANN}", "x-thread-id": "t"}
        body = {"messages": [{"role": "user", "content": text}]}
        try:
            reply = httpx2.post(f"{self.url}/v1/chat/completions", json=body, headers=headers, timeout=120).json()
        except httpx2.TransportError:
            return "The desk went away."
        return reply["error"]["message"] if "error" in reply else (reply["swarm"]["path"], reply["swarm"]["reply"])


@pytest.mark.slow
@pytest.mark.parametrize(("killed", "error"), [("depot", "outcome unknown"), ("desk", "went away")])
def test_two_servers_hand_a_conversation_back_and_forth_through_a_kill(provider, swarm, killed, error):
    os.environ |= {"SWARM_TOKEN": ANN, "DEPOT_TOKEN": ANN}
    depot = Served(swarm, "depot", '[agents.parcels]\nprompt = "<parcels>"')
    desk = Served(
        swarm,
        "desk",
        f'ring = ["desk", "depot"]\n[agents.desk]\nprompt = "<desk>"\n'
        f'[agents.depot]\na2a = "{depot.url}"\na2a_token_env = "DEPOT_TOKEN"',
    )
    hold, back, lost = threading.Event(), tool("return_to_caller", agent="desk"), []
    provider.script(
        desk=[hand("depot"), "We open at nine.", hand("depot"), hand("depot"), "Goodbye."],
        parcels=["In Oslo.", back, Answer("Never said.", hold=hold), "It was not rerouted.", back],
    )
    assert desk.say("Where is parcel 7?") == (["desk", "depot"], "In Oslo.")
    assert desk.say("When do you open?") == (["depot", "desk"], "We open at nine.")
    asking = threading.Thread(target=lambda: lost.append(desk.say("Reroute it.")))
    asking.start()
    until(lambda: len(provider.to("parcels")) == 3)
    victim = {"depot": depot, "desk": desk}[killed]
    victim.process.kill()
    victim.process.wait()
    asking.join()
    hold.set()
    if victim is depot:
        provider.rule = lambda seen: (
            "Taken up." if len(provider.to("parcels")) == 4 and seen.agent == "parcels" else None
        )
    victim.start()
    if victim is depot:  # The task is taken up with nobody asking, and can still be handed back.
        until(lambda: len(provider.to("parcels")) == 4)
        assert "return_to_caller" in provider.to("parcels")[-1].tools
    assert error in lost[0]
    assert desk.say("Reroute it.") == (["desk", "depot"], "depot did not finish: outcome unknown.")
    assert desk.say("Did it work?") == (["desk", "depot"], "It was not rerouted.")
    assert desk.say("Bye.") == (["depot", "desk"], "Goodbye.")
    seen = provider.to("parcels")[-1].text
    assert [seen.count(text) for text in ("parcel 7", "We open at nine.", "Reroute it.")] == [1, 1, 1]
