"""A team as Chatwoot's agent bot."""

import os
import threading

import pytest

from swarm import Agent, Runtime, Team
from swarm.log.views.reading import WAITING
from swarm.runtime.mailbox import recovery
from swarm.server.api import channels
from swarm.server.channels import courier
from swarm.server.channels.chatwoot import Chatwoot as Channel
from swarm.server.channels.relay import UNREADABLE
from swarm.storage.erasing import erase_user
from swarm.support.errors import UsageError
from tests.helpers.common import until
from tests.helpers.provider import hand, refuse, tool
from tests.helpers.serving import Replica
from tests.helpers.sources import ANSWER, CITED, returns
from tests.server.channels.chatwoot import BOT, KIM, Chatwoot

BLOBS = "/rails/active_storage/blobs"
ASKED = "Shall I go ahead and refund, with euros 5?\n\nPlease answer yes or no."
both_databases = pytest.mark.parametrize(
    "database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture
def database(request):
    if getattr(request, "param", "") == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()


@pytest.fixture
def routing():
    return "swarm"


@pytest.fixture
def woot(provider, database, routing, monkeypatch):
    monkeypatch.setattr(courier, "FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(courier, "POLL_SECONDS", 0.05)

    def refund(euros: int) -> str:
        """Pay back."""
        woot.paid.append(euros)
        return "Paid."

    front = Agent("front", prompt="<front>", tools=[refund], approve=["refund"], handoffs=["staff"])
    with Chatwoot() as woot:
        os.environ.update(woot.settings)
        woot.team = Team([front, Agent("staff", description="A person.", human=True)], limits={"user_messages": 6})
        woot.paid, woot.bot = [], Replica(woot.team, routing=routing)
        woot.thread, woot.store = woot.bot.service.relays["chatwoot"].thread_of("1:5"), woot.bot.runtime.store
        yield woot
        woot.jobs.shutdown(cancel_futures=True)
        woot.bot.stop()
        woot.shutdown()


def settled(woot, status):
    """Wait until the thread has this status, and each side has heard all from the other."""

    def is_quiet():
        woot.jobs.submit(int).result()
        busy = any(one.kind in ("message", "delivery", "resume") for one in woot.store.mail(woot.thread))
        return not busy and woot.store.get(woot.thread).status == status

    until(lambda: is_quiet() and is_quiet(), 20)


def test_an_answer_is_followed_by_its_sources(woot, provider):
    woot.bot.stop()
    woot.bot = Replica(Team([Agent("front", prompt="<front>", knowledge=returns)]))
    provider.script(front=[ANSWER])
    woot.write("May I return it?")
    assert until(lambda: woot.said, 20) == [CITED]


@both_databases
def test_a_contact_is_answered_once_and_is_the_threads_user(woot, provider):
    first = woot.write("Hello")
    settled(woot, "done")
    woot.tell(first)
    woot.write("PRIVATE", KIM, private=True)
    woot.write("An echo", BOT)
    woot.write("Rate us", None, message_type="template")
    woot.tell(first | {"event": "message_updated"})
    settled(woot, "done")
    assert (woot.said, len(provider.requests), woot.store.get(woot.thread).turns) == (["front speaking"], 1, 1)
    assert erase_user(woot.store, "chatwoot:1:9", "name:chatwoot")["threads"] == 1


def test_an_unsigned_stale_or_malformed_request_is_refused(woot):
    event = woot.message("Hello")
    unsigned = woot.bot.client.post("/v1/channels/chatwoot", json=event).status_code
    assert [unsigned, woot.post(event, "wrong"), woot.post(event, age=400), woot.post(event, age=-400)] == [401] * 4
    assert (woot.post({"event": "message_created"}), woot.store.recent(1)) == (400, [])


@both_databases
def test_a_yes_decides_only_an_approval_that_was_delivered_before_it_was_written(woot, provider):
    provider.script(front=[tool("refund", euros=5), "Refunded.", "Anything else?"])
    woot.down = True
    woot.write("Refund me")
    until(lambda: woot.store.get(woot.thread).status == "needs_approval")
    woot.write("yes")
    delayed = woot.message("Yes please")
    woot.down = False
    until(lambda: any(one.kind == "receipts" for one in woot.store.mail(woot.thread)))
    woot.tell(delayed)
    until(lambda: [one.due for one in woot.store.mail(woot.thread) if one.kind == "message"] == [None, None])
    assert (woot.said, woot.paid) == ([ASKED], [])
    woot.write("yes")
    assert (woot.heard(3), woot.paid) == ([ASKED, "Refunded.", "Anything else?"], [5])


@both_databases
def test_staff_get_the_conversation_and_hand_it_back(woot, provider):
    provider.script(front=[hand("staff"), "Glad Kim helped.", hand("staff")])
    woot.write("A person!")
    settled(woot, "needs_human")
    assert woot.status == "open"
    woot.write("I have sent a new lamp.", KIM)
    woot.write("And the bulb?")
    settled(woot, "needs_human")
    assert (woot.said, len(provider.requests)) == ([WAITING["human"]], 1)
    back = woot.tell(woot.change("pending"))
    settled(woot, "done")
    assert woot.said[1:] == ["Glad Kim helped."]
    assert "new lamp" in provider.requests[-1].text and "the bulb" in provider.requests[-1].text
    woot.write("Kim again, please")
    settled(woot, "needs_human")
    woot.tell(back)
    settled(woot, "needs_human")
    assert (woot.status, len(provider.requests)) == ("open", 3)


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
@pytest.mark.parametrize("asked", [True, False])
def test_the_agents_carry_on_after_staff_under_every_routing(woot, provider, asked):
    def to_staff(seen):
        way = next((name for name in seen.tools if name.endswith("staff")), None)
        return tool(way, task="Help.") if asked and len(provider.requests) == 1 else "Agent here."

    provider.rule = to_staff
    woot.write("Hello")
    settled(woot, "needs_human" if asked else "done")
    if not asked:
        woot.tell(woot.change("open"))
    woot.write("I have sent a new lamp.", KIM)
    settled(woot, "needs_human")
    woot.tell(woot.change("pending"))
    settled(woot, "done")
    assert len(woot.said) == 1
    woot.write("When?")
    assert woot.heard(2)[1] == "Agent here." and "new lamp" in provider.requests[-1].text


def test_a_repeated_message_is_not_apologised_for_twice(woot):
    woot.tell(woot.write("See this", attachments=[{"data_url": None}]))
    settled(woot, "done")
    assert woot.said == [UNREADABLE, "front speaking"]


def test_resolving_clears_the_inbox_with_no_word_from_the_agents(woot, provider):
    woot.write("Hello")
    settled(woot, "done")
    woot.tell(woot.change("open"))
    woot.write("Thanks, Kim")
    settled(woot, "needs_human")
    woot.tell(woot.change("resolved"))
    settled(woot, "done")
    assert (woot.said, woot.status, woot.store.inbox(9)) == (["front speaking"], "resolved", [])


def test_the_bot_is_silent_in_a_conversation_that_staff_had_from_the_start(woot, provider):
    woot.status = "open"
    woot.write("My lamp broke")
    settled(woot, "needs_human")
    assert (woot.said, provider.requests) == ([], [])
    woot.tell(woot.change("pending"))
    assert woot.heard(1) == ["front speaking"] and "lamp broke" in provider.requests[-1].text


def test_a_hand_back_that_was_never_heard_of_leaves_nobody_waiting(woot, provider):
    provider.script(front=[hand("staff")])
    woot.write("A person!")
    settled(woot, "needs_human")
    woot.status = "pending"
    woot.write("Hello?")
    assert woot.status == "open"


def test_our_own_staffs_reply_and_hand_back_reach_chatwoot(woot, provider):
    provider.script(front=[hand("staff")])
    woot.write("A person!")
    settled(woot, "needs_human")
    with Runtime(woot.team) as shell:
        shell.chat(woot.thread).reply("Bo here.", operator="bo", hand_to="front")
    settled(woot, "done")
    assert (woot.said, woot.status) == ([WAITING["human"], "Bo here."], "pending")


def test_a_failure_opens_the_conversation(woot, provider, monkeypatch):
    monkeypatch.setattr(recovery, "MOST_LASTING_FAILURES", 1)
    provider.rule = lambda seen: refuse(400, "PRIVATE")
    woot.write("Hello")
    settled(woot, "needs_human")
    assert (woot.said, woot.status) == ([recovery.APOLOGY], "open")


def test_a_slow_file_is_read_after_chatwoot_has_had_its_answer(woot, provider, monkeypatch):
    monkeypatch.setattr(channels, "ANSWER_SECONDS", 0.05)
    woot.files[f"{BLOBS}/proxy/abc/order.txt"], woot.hold = b"Order 4417", threading.Event()
    woot.write(None, attachments=[{"data_url": f"{woot.url}{BLOBS}/redirect/abc/order.txt"}])
    woot.hold.set()
    assert woot.heard(1) == ["front speaking"] and "Order 4417" in provider.requests[0].text


def test_a_file_is_fetched_from_nowhere_else_and_the_customer_is_told(woot):
    with Chatwoot() as other:
        urls = [f"{other.url}{BLOBS}/proxy/a/b.txt", f"{woot.url}{BLOBS}/proxy/moved/b.txt", None]
        woot.write("See these", attachments=[{"data_url": url} for url in urls])
        other.shutdown()
    assert woot.heard(2) == [UNREADABLE, "front speaking"]
    assert (other.fetched, woot.fetched) == ([], [f"{BLOBS}/proxy/moved/b.txt"])


def test_a_contact_is_told_of_the_daily_limit(woot):
    for number in range(7):
        woot.write(f"Message {number}")
    assert sum("today's limit" in text for text in woot.said) == 1


def test_an_answer_is_no_template(woot, provider):
    provider.script(front=["{{ contact.email }} {% if %} {a}"])
    woot.write("Hello")
    assert woot.heard(1) == ["{\u2060{ contact.email }} {\u2060% if %} {a}"]


def test_settings_that_cannot_work_are_refused():
    os.environ["SWARM_CHATWOOT_URL"] = "chat.example.com"
    with pytest.raises(UsageError, match="SWARM_CHATWOOT_TOKEN and SWARM_CHATWOOT_SECRET"):
        Channel.from_settings()
    os.environ |= {"SWARM_CHATWOOT_TOKEN": "t" * 20, "SWARM_CHATWOOT_SECRET": "s" * 20}
    with pytest.raises(UsageError, match="not an http"):
        Channel.from_settings()
