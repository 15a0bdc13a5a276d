"""What each agent sees of a thread: contexts and notes."""

import pytest

from swarm import Team
from tests.helpers.provider import hand, tool
from tests.helpers.rig import agent, desk_team, outcomes


@pytest.mark.parametrize(
    ("context", "sees"),
    [
        ("all", {"first question", "[money] Paid.", "pay 9", "second question", "find it", "locate 7"}),
        ("messages", {"first question", "[money] Paid.", "second question", "find it", "locate 7"}),
        ("task", {"find it", "locate 7"}),
    ],
)
def test_an_agent_sees_what_its_context_allows(opened, provider, context, sees):
    provider.script(front=[hand("money")], money=[tool("pay", euros=9), "Paid.", hand("parcels", "find it")])
    provider.script(parcels=[tool("locate", parcel="7")])
    chat = opened(desk_team({"parcels": {"context": context}}))
    chat.send("first question")
    chat.send("second question")
    marks = ("first question", "[money] Paid.", "pay 9", "second question", "find it", "locate 7")
    assert {mark for mark in marks if mark in provider.to("parcels")[-1].text} == sees


@pytest.mark.parametrize("routing", ["swarm", "supervisor"])
def test_an_agent_that_sees_only_its_task_gets_the_message_if_no_task_was_given(desk):
    desk.open({"context": "task"})
    desk.plan("Paid.")
    desk.send("first question")
    desk.send("second question")
    assert all(mark in desk.seen[-1].text for mark in ("first question", "Paid.", "second question"))


def test_notes_reach_only_their_readers_and_stay_out_of_the_messages(opened, provider):
    agents = [agent("a", writes=["draft"]), agent("b"), agent("c", reads=["draft"], sends=["draft"])]
    provider.script(a=[[tool("write_note", name="draft", text="The long draft."), hand("b")]], b=["Filed.", hand("c")])
    provider.script(c=[tool("send_note", name="draft")])
    opened(Team(agents, ring=["a", "b", "c"])).send("Write")
    turn = opened(Team(agents, ring=["a", "b", "c"])).send("Show me")
    assert (turn.reply, turn.model_calls) == ("The long draft.", 2)
    assert "long draft" not in str([seen.body for seen in provider.to("b")])
    assert str(provider.to("c")[0].body).count("The long draft.") == 1


def test_only_named_notes_can_be_written_and_only_written_ones_sent(opened, provider, routing):
    chat = opened(Team([agent("a", writes=["draft"], sends=["draft"])]), routing=routing)
    provider.script(a=[tool("write_note", name="other", text="x"), tool("send_note", name="draft"), tool("send_note")])
    assert chat.send("Go").reply == "a speaking"
    assert outcomes(chat) == ["refused"] * 3
