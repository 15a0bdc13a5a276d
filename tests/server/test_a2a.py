"""The team as an A2A agent, to the SDK's own client and to other teams."""

import asyncio
import os
import re
import socket
import threading
from pathlib import Path

import httpx2
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.types import TaskState
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict, ParseDict
from langgraph.types import interrupt

from swarm import Agent, Runtime, Team, open_chat
from swarm.server.a2a.tasks import StoredTask
from swarm.server.access.caller import Caller
from swarm.support.calls import new_id
from swarm.testing import ScriptedModel, call, transfer
from tests.helpers.common import until
from tests.helpers.provider import Answer, hand, tool
from tests.helpers.sample_files import png
from tests.helpers.serving import ANN, BOB, KIM, Replica


@pytest.fixture
def serve():
    started = []

    def start(team, db="served.db", **script):
        started.append(Replica(team, db=db, **{"model": ScriptedModel(**script)} if script else {}))
        return started[-1]

    yield start
    for replica in started:
        replica.stop()


def url_of(replica):
    return str(replica.client.base_url)


def with_client(replica, work, token=ANN, **config):
    async def run():
        async with httpx2.AsyncClient(headers={"authorization": f"Bearer {token}"}, timeout=60) as http:
            return await work(await create_client(url_of(replica), ClientConfig(httpx_client=http, **config)))

    return asyncio.run(run())


def stream(replica, *parts, token=ANN, config=None, **fields):
    parts = [types.Part(text=part) if isinstance(part, str) else part for part in parts]
    message = types.Message(role=types.Role.ROLE_USER, parts=parts, **{"message_id": new_id(), **fields})

    async def read(client):
        return [event async for event in client.send_message(types.SendMessageRequest(message=message))]

    return with_client(replica, read, token, **config or {})


def send(replica, *parts, polling=False, **fields):
    return stream(replica, *parts, config={"streaming": False, "polling": polling}, **fields)[0].task


def get(replica, task_id, token=ANN):
    return with_client(replica, lambda client: client.get_task(types.GetTaskRequest(id=task_id)), token)


def said(task):
    return [artifact.parts[0].text for artifact in task.artifacts]


def asked(task):
    assert task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    return task.status.message.parts[0].text


def decisions(given):
    return ParseDict({"data": {"decisions": given}}, types.Part())


def shop(done=None, **keys):
    def refund(order: int) -> str:
        """Refund an order."""
        done.append(order)
        return "PRIVATE result"

    def choose() -> str:
        """Ask for a colour."""
        return interrupt("Which colour?")

    about = {"description": "Refunds orders.", "prompt": "<shop> PRIVATE prompt", "tools": [refund, choose]}
    return Team([Agent("shop", **about, **keys)], name="shop")


def test_the_card_tells_anyone_how_to_call_and_a_caller_what_the_agents_do(serve):
    replica = serve(shop(), shop=[])
    public = replica.client.get("/.well-known/agent-card.json")
    assert public.json()["securitySchemes"]["bearer"] and "Refunds" not in public.text
    card = replica.get(".well-known/agent-card.json")
    assert [(skill["id"], skill["description"]) for skill in card["skills"]] == [("shop", "Refunds orders.")]
    assert "PRIVATE" not in str(card)
    assert replica.client.get("/.well-known/agent-card.json", headers={"host": "other.example"}).status_code == 403
    replica.post("a2a", None, 401)
    replica.post("a2a", ANN, 403, {"origin": "http://other.example"})


def test_a_task_streams_and_any_replica_reads_it_for_its_owner_only(serve, provider):
    replica, hold = serve(shop()), threading.Event()
    provider.script(shop=[Answer("We open at nine.", hold=hold)])

    async def read(client):
        message = types.Message(message_id="m", context_id="c", role="ROLE_USER", parts=[types.Part(text="When?")])
        return [hold.set() or event async for event in client.send_message(types.SendMessageRequest(message=message))]

    first, *updates, last = with_client(replica, read)
    pieces = [one.artifact_update.artifact.parts[0].text for one in updates if one.HasField("artifact_update")]
    assert "".join(pieces) == "We open at nine." and len(pieces) > 2
    assert last.status_update.status.state == TaskState.TASK_STATE_COMPLETED
    assert send(replica, "And Sundays?", context_id="c").id != first.task.id
    assert "When?" in provider.requests[-1].text
    other = serve(shop())
    assert said(get(other, first.task.id)) == ["We open at nine."]
    for task_id, token in ((first.task.id, BOB), ("nonsense", ANN), (first.task.id + "x", ANN)):
        with pytest.raises(errors.TaskNotFoundError):
            get(other, task_id, token)
    with pytest.raises(errors.InvalidParamsError, match="no context"):
        send(other, "Mine now", context_id="c", token=BOB)
    with pytest.raises(errors.UnsupportedOperationError, match="waits for no input"):
        send(other, "More", task_id=first.task.id)


def test_a_repeated_message_takes_effect_once(serve):
    replica = serve(shop(done := []), shop=[call("refund", order=7), "Refunded."])
    first, again = (send(replica, "Refund 7", message_id="m") for _ in range(2))
    assert (again.id, said(again), done) == (first.id, ["Refunded."], [7])
    assert "Refunded." in str(stream(replica, "Refund 7", message_id="m"))
    with pytest.raises(errors.InvalidParamsError, match="another message"):
        send(replica, "Refund 8", message_id="m", context_id=first.context_id)


def test_questions_and_the_users_approvals_require_input(serve):
    script = [call("choose"), call("refund", order=7), call("refund", order=8), call("refund", order=9), "Done."]
    replica = serve(shop(done := [], approve=["refund"]), shop=script)
    task = send(replica, "Refund")
    assert asked(task) == "Which colour?"
    assert '"order":7' in asked(send(replica, "Red", task_id=task.id))
    for _ in range(2):  # the repeat is no yes to the next call
        assert '"order":8' in asked(send(replica, "yes", task_id=task.id, message_id="m"))
    [pending] = MessageToDict(send(replica, "Not that one", task_id=task.id).status.message.parts[1].data)["pending"]
    assert said(send(replica, decisions({pending["id"]: True}), task_id=task.id)) == ["Done."]
    assert done == [7, 9]


def test_an_operators_approval_is_hidden_from_the_caller_and_never_theirs_to_give(serve):
    replica = serve(shop(done := [], approve=["refund"], approver="operator"), shop=[call("refund", order=4711), "Ok."])
    updates = stream(replica, "Refund", context_id="t")
    task = get(replica, updates[0].task.id)
    [pending] = MessageToDict(task.status.message.parts[1].data)["pending"]
    assert "member of staff" in asked(send(replica, "yes", task_id=task.id))
    with pytest.raises(errors.InvalidParamsError, match="only an operator"):
        send(replica, decisions({pending["id"]: True}), task_id=task.id)
    assert done == [] and "4711" not in str([updates, task])
    replica.post("threads/t/notes", KIM, text="PRIVATE remark")
    replica.post("threads/t/finish", KIM, approve=True, headers={"x-operator": "kim"})
    task = get(replica, task.id)
    assert (said(task), done) == (["Ok."], [4711]) and "PRIVATE" not in str(task)


def test_a_running_task_can_be_cancelled(serve, provider):
    replica, hold = serve(shop()), threading.Event()
    provider.script(shop=[Answer("Too late.", hold=hold)])
    task = send(replica, "Hello", polling=True)
    other = serve(shop())
    assert get(other, task.id).status.state == TaskState.TASK_STATE_WORKING
    cancelled = with_client(other, lambda client: client.cancel_task(types.CancelTaskRequest(id=task.id)))
    hold.set()
    assert cancelled.status.state == get(replica, task.id).status.state == TaskState.TASK_STATE_CANCELED


def test_another_replica_follows_a_task_to_its_typed_answer(serve, provider):
    hold, team = threading.Event(), shop(output=dict[str, int])
    provider.script(shop=[Answer('{"kettles": 7}', hold=hold)])
    task = send(serve(team), "Count", polling=True)

    async def follow(client):
        return [hold.set() or event async for event in client.subscribe(types.SubscribeToTaskRequest(id=task.id))]

    *_, output, last = with_client(serve(team), follow)
    assert MessageToDict(output.artifact_update.artifact.parts[0].data) == {"kettles": 7}
    assert last.status_update.status.state == TaskState.TASK_STATE_COMPLETED


def test_an_interrupted_task_that_no_server_will_take_up_has_failed_and_its_message_carries_it_on(serve):
    replica = serve(shop(), shop=[RuntimeError("down"), "Hi."])
    task = send(replica, "Hello", message_id="m")
    with replica.runtime.store.database.transaction(write=True) as sql:
        sql("UPDATE swarm_threads SET status = 'running'")  # as a kill leaves it
    status = get(replica, task.id).status
    assert status.state == TaskState.TASK_STATE_FAILED and "interrupted" in status.message.parts[0].text
    again = send(replica, "Hello", message_id="m")
    assert (again.id, said(again)) == (task.id, ["Hi."])


def test_a_task_is_working_while_it_waits_for_another_server_to_take_it_up(serve, provider):
    hold = threading.Event()
    provider.script(shop=[Answer("Never said.", hold=hold), "Hi."])
    first = serve(shop())
    task = send(first, "Hello", polling=True)
    until(lambda: provider.requests)
    first.stop()
    with Runtime(shop(), db="served.db") as runtime:
        stored = StoredTask.at(runtime, task.context_id, 1, Caller(runtime.store.get(task.context_id).owner))
        assert (stored.thread.status, stored.state) == ("cancelled", TaskState.TASK_STATE_WORKING)
    second = serve(shop())
    until(lambda: get(second, task.id).status.state == TaskState.TASK_STATE_COMPLETED)
    assert said(get(second, task.id)) == ["Hi."]
    hold.set()


def test_a_task_brings_what_events_said_and_its_message_answers_no_unseen_question(serve):
    replica = serve(shop(), shop=["Hi.", "It has shipped.", "Yes.", "A gift!", call("choose"), "Red.", "Nine.", "Bye."])

    def notify(text):
        replica.act("notify", thread="c", text=text)

    send(replica, "Hello", context_id="c")
    notify("PRIVATE shipped")
    assert said(send(replica, "Any news?", context_id="c")) == ["It has shipped.", "Yes."]
    notify("PRIVATE gift")
    notify("PRIVATE colour")
    for _ in range(2):
        task = send(replica, "When do you open?", context_id="c", message_id="m")
        assert (said(task), asked(task), "PRIVATE" in str(task)) == (["A gift!"], "Which colour?", False)
    assert said(send(replica, "red", task_id=task.id)) == ["A gift!", "Red."]
    until(lambda: replica.get("threads/c")["messages"][-1]["content"] == "Nine.")
    assert said(send(replica, "Thanks", context_id="c")) == ["Nine.", "Bye."]
    assert said(send(replica, "When do you open?", context_id="c", message_id="m")) == ["Nine."]


def test_a_file_is_taken_inline_and_never_fetched(serve):
    replica = serve(shop(), shop=lambda request: request.text)
    assert "Seven kettles" in said(send(replica, "Read", types.Part(raw=b"Seven kettles", filename="a.txt")))[0]
    with pytest.raises(errors.ContentTypeNotSupportedError, match="fetches no URL"):
        send(replica, "Read", types.Part(url=f"{url_of(replica)}/health"))
    with pytest.raises(errors.InvalidParamsError, match="empty"):
        send(replica, " ")


def test_a_file_may_be_as_large_as_on_any_other_route(serve):
    replica = serve(shop(), shop="A dent.")
    assert said(send(replica, "Look", types.Part(raw=png() + bytes(7_000_000)))) == ["A dent."]


def test_a_client_of_version_0_3_is_served(serve):
    message = {"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "Hello"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    task = serve(shop(), shop="Hi.").post("a2a", **body)["result"]
    assert (task["status"]["state"], task["artifacts"][0]["parts"][0]["text"]) == ("completed", "Hi.")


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
