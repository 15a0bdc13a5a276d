"""`message.created` takes each text to the customer: signed, in order, and whatever fails."""

import asyncio
import base64
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langgraph.types import interrupt
from standardwebhooks import Webhook

from swarm import Agent, Runtime, Team
from swarm.log.views.reading import WAITING
from swarm.runtime.mailbox import recovery, webhook
from swarm.server.channels import courier
from swarm.storage import deliveries
from swarm.storage.store import Store
from swarm.support.errors import UsageError
from tests.helpers.common import until
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.serving import Replica
from tests.helpers.sources import ANSWER, SOURCE, returns

SECRET = f"whsec_{base64.b64encode(b'twenty-four-bytes-of-key').decode()}"


def look_up() -> str:
    """Read the file."""
    return "PRIVATE"


def receipt() -> str:
    """Make a receipt."""
    return "Receipt 7"


def refund(euros: int) -> str:
    """Pay back."""
    return "PRIVATE"


def no_secrets(text, thread):
    return "I cannot discuss that." if "PRIVATE" in text else True


FRONT = Agent(
    "front",
    prompt="<front>",
    tools=[look_up, receipt, refund],
    show=["receipt"],
    approve=["refund"],
    handoffs=["staff"],
)
TEAM = Team([FRONT, Agent("staff", description="A person.", human=True)])


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        event = Webhook(SECRET).verify(self.rfile.read(int(self.headers["content-length"])), dict(self.headers))
        self.server.tries.append((self.headers["webhook-id"], event["data"].get("text")))
        if (status := self.server.rule(event["data"]) or 204) == 204:
            self.server.taken.append(event["data"] | {"type": event["type"]})
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(provider, monkeypatch):
    monkeypatch.setattr(courier, "FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(courier, "POLL_SECONDS", 0.05)
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.tries, server.taken, server.rule = [], [], lambda data: None
        server.texts = lambda count: until(lambda: len(server.taken) >= count and [d["text"] for d in server.taken], 30)
        server.settings = {"SWARM_WEBHOOK_URL": f"http://127.0.0.1:{server.server_port}/"}
        server.settings |= {"SWARM_WEBHOOK_SECRET": SECRET, "SWARM_WEBHOOK_EVENTS": "message.created"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def database(request):
    if request.param == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()


@pytest.fixture
def serve(receiver):
    """Only the server has the webhook's settings."""
    started = []

    def start(team=TEAM, **options):
        os.environ.update(receiver.settings)
        started.append(Replica(team, **options))
        for name in receiver.settings:
            del os.environ[name]
        return started[-1]

    yield start
    for server in started:
        server.stop()


def undelivered(thread="t"):
    with Store() as store:
        return [one.body["data"]["text"] for one in store.mail(thread) if one.kind == "delivery"]


def test_an_answer_is_posted_with_its_sources(serve, receiver, provider):
    provider.script(front=[ANSWER])
    serve(Team([Agent("front", prompt="<front>", knowledge=returns)])).runtime.chat("t").send("May I return it?")
    assert (receiver.texts(1), receiver.taken[0]["sources"]) == ([ANSWER], [SOURCE])


def test_each_text_for_the_customer_is_posted_at_once_and_nothing_else(serve, receiver, provider, monkeypatch):
    monkeypatch.setattr(courier, "POLL_SECONDS", 1000)
    calls = Answer("One moment.", (tool("look_up"), tool("receipt")), "tool_calls")
    provider.script(front=[calls, tool("refund", euros=5), "Done.", hand("staff", "PRIVATE")])
    chat = serve().runtime.chat("t", user="ada")
    chat.send("Refund me")
    chat.finish(approve=True)
    chat.send("A person!")
    chat.send("Hello?")
    chat.note("PRIVATE", operator="PRIVATE")
    chat.reply("Kim here.", operator="PRIVATE")
    receiver.texts(6)
    assert [(one["kind"], one["text"], one["agent"], one["human"]) for one in receiver.taken] == [
        ("aside", "One moment.", "front", False),
        ("shown", "Receipt 7", "front", False),
        ("approval", "Shall I go ahead and refund, with euros 5?", "front", False),
        ("answer", "Done.", "front", False),
        ("waiting", WAITING["human"], "staff", False),
        ("answer", "Kim here.", "staff", True),
    ]
    assert {(one["type"], one["thread_id"], one["user"]) for one in receiver.taken} == {("message.created", "t", "ada")}
    assert "PRIVATE" not in str(receiver.taken)


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
def test_an_answer_is_posted_once_under_every_routing(serve, receiver, provider, routing):
    team = Team([Agent("a", prompt="<a>", handoffs=["b"]), Agent("b", prompt="<b>", description="B.")])
    turn = serve(team, routing=routing).runtime.chat("t").send("Hello")
    until(lambda: receiver.taken and not undelivered())
    assert receiver.texts(1) == [turn.reply]


def test_a_blocked_text_is_posted_as_its_refusal(serve, receiver, provider):
    provider.script(front=["It is PRIVATE"])
    team = Team([Agent("front", prompt="<front>")], guardrails={"input": [no_secrets], "output": [no_secrets]})
    chat = serve(team).runtime.chat("t")
    told = [chat.send("Tell me").text, chat.send("PRIVATE").text]
    until(lambda: receiver.taken and not undelivered())
    assert [(one["kind"], one["text"]) for one in receiver.taken] == [("refusal", text) for text in told]


def test_of_an_operators_approval_the_customer_hears_only_that_it_waits(serve, receiver, provider):
    provider.script(front=[tool("refund", euros=5), "Done."])
    team = Team([Agent("front", prompt="<front>", tools=[refund], approve=["refund"], approver="operator")])
    chat = serve(team).runtime.chat("t")
    chat.send("Refund me")
    chat.send("Well?")
    chat.finish(approve=True, operator="kim")
    assert receiver.texts(2) == [WAITING["approval"], "Done."]


def test_a_question_is_posted_each_time_that_it_is_asked(serve, receiver, provider):
    def ask() -> str:
        """Ask for the order."""
        while not (number := interrupt("Which order?")).isdigit():
            pass
        return number

    provider.script(front=[tool("ask"), "Found."])
    chat = serve(Team([Agent("front", prompt="<front>", tools=[ask])])).runtime.chat("t")
    for text in ("My order", "The red one", "17"):
        chat.send(text)
    assert receiver.texts(3) == ["Which order?", "Which order?", "Found."]


def test_a_failure_is_posted_as_the_apology(serve, receiver, provider, monkeypatch):
    monkeypatch.setattr(recovery, "MOST_LASTING_FAILURES", 1)
    provider.rule = lambda seen: refuse(400, "PRIVATE")
    serve().act("messages", text="Hello")
    assert receiver.texts(1) == [recovery.APOLOGY]


def test_histories_forks_and_copies_are_not_posted(serve, receiver, provider, tmp_path):
    receiver.rule = lambda data: 500
    runtime = serve().runtime
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Old"}]
    chat = runtime.chat("t", user="ada")

    async def send():
        return [event async for event in chat.stream("Hello", history=history)]

    asyncio.run(send())
    chat.fork(to="fork")
    runtime.store.fork("t", to="trial", owner="an operator")
    runtime.chat("trial").send("What if?")
    with Store(tmp_path / "copy.db") as copy:
        runtime.store.copy_to(copy, "t")
        assert copy.mail("t") == []
    assert [undelivered(name) for name in ("t", "fork", "trial")] == [["front speaking"], [], []]


def test_replicas_keep_a_threads_order_through_retries_and_no_thread_holds_up_another(
    database, serve, receiver, provider
):
    release = threading.Event()

    def fail_or_hang(data):
        if data["thread_id"] == "slow":
            release.wait()
        return 500 if data["thread_id"] == "t" else None

    receiver.rule = fail_or_hang
    provider.script(front=["Slow", "1", "2", "3", "4", "Other"])
    replicas = serve(), serve()
    for number, thread in enumerate(["slow", "t", "t", "t", "t", "other"]):
        replicas[number % 2].runtime.chat(thread).send("Hello")
    assert receiver.texts(1) == ["Other"]
    until(lambda: [text for _, text in receiver.tries].count("1") >= 3)
    receiver.rule = lambda data: data["thread_id"] == "slow" and fail_or_hang(data)
    assert receiver.texts(5) == ["Other", "1", "2", "3", "4"]
    assert len({name for name, text in receiver.tries if text == "1"}) == 1
    release.set()


def test_staffs_reply_from_a_process_without_the_settings_is_posted(database, serve, receiver, provider):
    provider.script(front=[hand("staff")])
    serve().act("messages", text="A person!")
    with Runtime(TEAM) as shell:
        shell.chat("t").reply("Kim here.", operator="kim")
    assert receiver.texts(2) == [WAITING["human"], "Kim here."]


def test_a_server_whose_webhook_does_not_want_texts_ends_their_saving(serve, receiver):
    serve().stop()
    receiver.settings["SWARM_WEBHOOK_EVENTS"] = "thread.waiting"
    serve().act("messages", text="Hello")
    assert undelivered() == []


@pytest.mark.slow
def test_a_text_outlives_a_kill_between_its_save_and_its_delivery(database, serve, receiver):
    serve().stop()
    program = (
        "import os, swarm\n"
        "from swarm.storage import mail\n"
        "runtime = swarm.Runtime(swarm.Team([swarm.Agent('front', prompt='<front>')]))\n"
        "runtime.chat('t').send('Hello')\n"
        "assert mail.claim(runtime.store.database, mail.deliveries_of(None, 'webhook'), 1, 2)\n"
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -9
    serve()
    assert receiver.texts(1) == ["front speaking"]


def test_an_undo_withdraws_its_turns_texts_and_a_deletion_all(database, serve, receiver, provider):
    receiver.rule = lambda data: 500
    provider.script(front=["1", "2"])
    chat = (runtime := serve().runtime).chat("t")
    chat.send("One")
    chat.send("Two")
    chat.undo()
    assert undelivered() == ["1"]
    runtime.store.delete("t")
    assert undelivered() == []


def test_a_text_that_is_never_taken_is_given_up_and_staff_are_told(serve, receiver, monkeypatch):
    receiver.rule = lambda data: 500
    chat = serve().runtime.chat("t")
    chat.send("Hello")
    monkeypatch.setattr(deliveries, "KEEP_SECONDS", 0)
    until(lambda: not undelivered())
    note = chat.history()[-1]
    assert note["role"] == "note" and "did not reach" in note["content"] and "front speaking" in note["content"]


@pytest.mark.parametrize(
    ("events", "problem"), [("thread.waiting, message.sent", '"message.sent"'), ("message.created", "needs a webhook")]
)
def test_events_that_cannot_be_posted_are_refused(events, problem):
    os.environ["SWARM_WEBHOOK_EVENTS"] = events
    with pytest.raises(UsageError, match=problem):
        webhook.configured()
