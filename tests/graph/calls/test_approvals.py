"""A gated call runs once after a yes, and never otherwise."""

import pytest

from swarm.support.errors import UsageError
from tests.helpers.provider import hand, tool
from tests.helpers.rig import desk_team, outcomes, results


@pytest.fixture
def paused(desk, effects):
    """The ids of two gated calls, beside one that needed no yes."""
    desk.plan([tool("send_abroad", euros=1), tool("pay", euros=5), tool("send_abroad", euros=2)])
    turn = desk.send()
    assert (turn.status, effects()) == ("needs_approval", ["pay 5"])
    assert [(call["tool"], call["arguments"]) for call in turn.pending] == [
        ("send_abroad", {"euros": n}) for n in (1, 2)
    ]
    assert desk.open().pending == turn.pending
    return [call["id"] for call in turn.pending]


def test_a_yes_runs_each_call_once(desk, paused, effects):
    assert desk.chat.finish(approve=True).status == "done"
    with pytest.raises(UsageError, match="no interrupted or paused turn"):
        desk.chat.finish(approve=True)
    assert sorted(effects()) == ["pay 5", "send_abroad 1", "send_abroad 2"]


def test_a_no_gives_its_reason_and_edited_arguments_are_what_runs(desk, paused, effects):
    assert desk.chat.finish(decisions={paused[0]: "Too risky", paused[1]: {"euros": 20}}).status == "done"
    assert effects() == ["pay 5", "send_abroad 20"]
    assert "Too risky" in desk.seen[-1].text
    assert 'changed the arguments to {"euros":20}' in desk.seen[-1].text


def test_each_decision_belongs_to_one_call(desk, paused, effects):
    assert [call["id"] for call in desk.chat.finish().pending] == paused
    assert [call["id"] for call in desk.chat.finish(decisions={paused[1]: True}).pending] == paused[:1]
    assert desk.open().finish(approve=False).status == "done"
    assert effects() == ["pay 5", "send_abroad 2"]


def test_a_yes_does_not_cover_the_same_call_made_again(desk, paused, effects):
    desk.plan(tool("send_abroad", euros=1))
    assert desk.chat.finish(approve=True).status == "needs_approval"
    assert effects().count("send_abroad 1") == 1


def test_a_new_message_counts_as_no(desk, paused, effects):
    desk.still_works()
    assert effects() == ["pay 5"]
    assert outcomes(desk.chat).count("denied") == 2
    assert "did not approve" in desk.seen[-1].text


def test_a_decision_that_makes_no_sense_is_refused_and_the_pause_stays(desk, paused, effects):
    for decisions in (
        {"other": True},
        {paused[0]: 1},
        {paused[0]: {"euros": "lots"}},
        {paused[0]: {"euros": object()}},
    ):
        with pytest.raises(UsageError):
            desk.chat.finish(approve=True, decisions=decisions)
    assert (len(desk.chat.pending), effects()) == (2, ["pay 5"])


def test_decisions_hold_although_the_gate_has_been_removed(desk, paused, effects):
    chat = desk.open({"approve": []})
    assert len(chat.finish().pending) == 2
    chat.finish(decisions={paused[0]: False, paused[1]: {"euros": 20}})
    assert effects() == ["pay 5", "send_abroad 20"]


def test_a_call_whose_tool_has_been_removed_is_refused(desk, paused, effects):
    assert desk.open({"tools": [], "approve": []}).finish(approve=True).status == "done"
    assert (outcomes(desk.chat), effects()) == (["ok", "refused", "refused"], ["pay 5"])


@pytest.mark.parametrize("later", ["swarm", "supervisor", "single"])
def test_a_pause_can_be_decided_under_another_routing(desk, paused, opened, effects, later):
    desk.rule = lambda seen: "Over."
    chat = opened(routing=later)
    turn = chat.finish(decisions={paused[0]: True, paused[1]: False})
    assert (turn.status, turn.reply) == ("done", "Over.")
    made = [call["id"] for message in chat.history() for call in message.get("tool_calls", ())]
    assert sorted(made) == sorted(message["tool_call_id"] for message in chat.history() if message["role"] == "tool")
    assert "send_abroad 2" not in effects()


@pytest.mark.parametrize("routing", ["swarm", "supervisor"])
@pytest.mark.parametrize("verdict", [True, False, {"task": "Only look"}], ids=str)
def test_a_handoff_can_need_a_yes(desk, verdict):
    [call] = desk.open(team=desk_team({"front": {"approve": ["transfer_to_money"]}})).send("Pay").pending
    assert (call["tool"], desk.seen) == ("transfer_to_money", [])
    assert desk.chat.finish(decisions={call["id"]: verdict}).status == "done"
    assert bool(desk.seen) == bool(verdict)
    assert any("Only look" in seen.text for seen in desk.seen) == isinstance(verdict, dict)


def test_a_queued_handoff_needs_its_own_yes(opened, provider):
    provider.script(front=[[hand("shop"), hand("money")]])
    chat = opened(desk_team({"front": {"approve": ["transfer_to_money"]}}))
    chat.send("Two things")
    assert chat.finish(approve=False).path == ["front", "shop"]
    assert "said no" in results(chat)[0][1]


def test_a_pause_in_one_branch_does_not_hold_up_the_others(opened, provider, effects):
    provider.script(front=[[hand("money"), hand("parcels")]], money=[tool("send_abroad", euros=1)])
    provider.script(parcels=[tool("locate", parcel="a"), tool("locate", parcel="b")])
    assert opened(routing="supervisor").send("Go").status == "needs_approval"
    assert effects() == ["locate a", "locate b"]
    opened().finish(approve=True)
    assert (len(provider.to("parcels")), effects()[2:]) == (3, ["send_abroad 1"])
