"""Threads that a release has stored open, whole, in every later one. The fixtures are never made again."""

import json
import shutil
from dataclasses import replace

import pytest
from langgraph.types import interrupt

from swarm import Agent, Runtime, Team, Thread, open_chat
from swarm.testing import ScriptedModel, call
from tests.helpers.old_databases import FIXTURES, format_1, query


def shop(paid):
    def pay(euros: int, thread: Thread) -> str:
        """Pay a sum."""
        paid.append((euros, dict(thread.values)))
        thread.values["total"] = thread.values.get("total", 0) + euros
        return f"paid {euros}"

    def wire(euros: int) -> str:
        """Wire a sum."""
        paid.append(euros)
        return f"wired {euros}"

    money = Agent("money", tools=[pay, wire], approve=["wire"], writes=["memo"])
    agents = [Agent("front", handoffs=["money", "parcels"]), money, Agent("parcels", reads=["memo"])]
    return Team(agents, ring=["money", "parcels"])


@pytest.fixture(params=["sqlite", "postgres"])
def old(request):
    return format_1(request)


@pytest.fixture(params=["checkpoints", "transcript alone"])
def db(request, old):
    if request.param == "transcript alone":
        query(old, "DELETE FROM checkpoints")
    return old


@pytest.mark.slow
@pytest.mark.parametrize("db", ["checkpoints"], indirect=True)
def test_every_thread_exports_all_that_it_did(db, swarm):
    for expected in json.loads((FIXTURES / "format-1.json").read_text("utf-8")):
        exported = json.loads(swarm("threads", "export", expected["thread_id"], "--db", db).stdout)
        for old, new in zip(expected.pop("messages"), exported["messages"], strict=True):
            assert old.items() <= new.items()
        assert expected.items() <= exported.items()
        assert len(swarm.json("threads", "trace", expected["thread_id"], "--db", db)) == expected["turns"]
    assert [hit["thread_id"] for hit in swarm.json("threads", "search", "北京", "cafe", "--db", db)] == ["long"]


def test_a_thread_goes_on_with_its_agent_summary_notes_and_values(db):
    paid, model = [], ScriptedModel(money=[call("pay", euros=1), "Paid."])
    with open_chat(shop(paid), thread="long", db=db, model=model) as chat:
        assert chat.send("Pay 1").path == ["money"]
    assert paid == [(1, {"customer": "c-1", "total": 5})]
    seen = model.requests[0].text
    assert ("A summary." in seen, "the-memo" in seen, "withdrawn" in seen) == (True, True, False)


def test_a_pause_is_approved_and_its_queue_is_served(db):
    paid, model = [], ScriptedModel(money=["Wired."], parcels=["Found."])
    with open_chat(shop(paid), thread="paused", db=db, model=model) as chat:
        assert (chat.finish(approve=True).reply, paid) == ("Wired.\n\nFound.", [900])


def test_a_killed_supervisor_s_turn_is_finished_without_running_anything_again(db):
    paid, model = [], ScriptedModel(money=["Not sure."], front=["All told."])
    with open_chat(shop(paid), thread="killed", db=db, model=model) as chat:
        assert (chat.finish().reply, paid) == ("All told.", [])
    assert "outcome unknown" in model.requests[0].text
    assert "It is in Oslo." in model.requests[1].text


def asking_shop(paid):
    def ask_size() -> str:
        """Ask for a size."""
        return f"size {interrupt('Which size?')}"

    front, money, parcels = shop(paid).agents
    return Team([front, replace(money, tools=[*money.tools, ask_size]), parcels], ring=["money", "parcels"])


def test_format_2_opens_whole_with_its_keys_values_and_pauses():
    shutil.copyfile(FIXTURES / "format-2.db", "two.db")
    paid, model = [], ScriptedModel(money=[lambda request: request.messages[-1].text], parcels=["Found."])
    with Runtime(asking_shop(paid), db="two.db", model=model) as runtime:
        for expected in json.loads((FIXTURES / "format-2.json").read_text("utf-8")):
            for old, new in zip(expected["messages"], runtime.chat(expected["thread_id"]).history(), strict=True):
                assert old.items() <= new.items()
        assert runtime.chat("keyed").values == {"customer": "c-1", "total": 5}
        assert runtime.chat("keyed").send("Pay 5", key="k-1").text == "One moment.\n\nPaid."
        assert runtime.chat("asked").send("M").reply == "size M"
        assert (runtime.chat("paused").finish(approve=True).reply, paid) == ("Found.", [900])


def staffed_shop():
    return Team([Agent("desk", memory=True, handoffs=["staff"]), Agent("staff", human=True, handoffs=["desk"])])


def test_format_2_keeps_its_files_facts_inbox_and_search_index(swarm):
    shutil.copyfile(FIXTURES / "format-2-staff.db", "two.db")
    model = ScriptedModel(desk=["Back with you."])
    with Runtime(staffed_shop(), db="two.db", model=model) as runtime:
        for thread, messages in json.loads((FIXTURES / "format-2-staff.json").read_text("utf-8")).items():
            for old, new in zip(messages, runtime.chat(thread).history(), strict=True):
                assert old.items() <= new.items()
        [file] = (filed := runtime.chat("filed")).history()[0]["attachments"]
        assert (filed.attachment(file["digest"]), filed.user) == (b"No peanuts.", "ann")
        assert [row["thread_id"] for row in runtime.inbox()] == ["waiting"]
        assert runtime.chat("waiting").reply(operator="kim", hand_to="desk").reply.endswith("Back with you.")
    assert all(text in model.requests[0].text for text in ("Allergic to peanuts.", "A regular.", "Is anyone there?"))
    assert [hit["thread_id"] for hit in swarm.json("threads", "search", "cafe", "--db", "two.db")] == ["filed"]
    assert swarm.json("threads", "trace", "filed", "--db", "two.db")[0]["label"]["good"] is True


def test_format_2_keeps_a_due_fallback_and_an_unannounced_wait():
    shutil.copyfile(FIXTURES / "format-2-staff.db", "two.db")
    query("two.db", "UPDATE swarm_waits SET due = since + 1")
    desk, staff = staffed_shop().agents
    team, model = Team([desk, replace(staff, timeout=1, fallback="desk")]), ScriptedModel(desk=["Back with you."])
    with Runtime(team, db="two.db", model=model) as runtime:
        assert sorted(one.kind for one in runtime.store.mail("waiting")) == ["resume", "webhook"]
        assert [turn.reply for turn in runtime.chat("waiting").serve_mail()] == ["Back with you."]


def test_format_3_opens_whole_with_its_mail_feedback_and_claims():
    shutil.copyfile(FIXTURES / "format-3.db", "three.db")
    wire = shop(paid := []).agents[1].tools[1]
    desk, staff = staffed_shop().agents
    team = Team([replace(desk, tools=[wire], approve=["wire"]), staff])
    with Runtime(team, db="three.db", model=ScriptedModel(desk=["Wired."])) as runtime:
        for thread, messages in json.loads((FIXTURES / "format-3.json").read_text("utf-8")).items():
            for old, new in zip(messages, runtime.chat(thread).history(), strict=True):
                assert old.items() <= new.items()
        assert [one["text"] for one in runtime.chat("timed").mailbox()] == ["The parcel has left."]
        assert {row["thread_id"]: row["claimed_by"] for row in runtime.inbox()}["waiting"] == "kim"
        assert (runtime.chat("paused").finish(approve=True).reply, paid) == ("Wired.", [900])
    assert query("three.db", "SELECT comment FROM swarm_feedback") == [("Too curt.",)]
