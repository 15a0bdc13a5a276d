"""Handoffs in a swarm follow edges, are all served, and cannot go round for ever."""

import pytest

from swarm import Team
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import agent, desk_team, results


def test_the_agent_that_answers_keeps_the_thread(opened, provider):
    provider.script(front=[hand("money")])
    assert opened().send("Pay").path == ["front", "money"]
    assert opened().send("Again").path == ["money"]
    assert provider.requests[-1].tools >= {"transfer_to_shop", "transfer_to_parcels"}
    assert not provider.requests[-1].tools & {"transfer_to_front", "transfer_to_repairs", "locate"}


def test_a_handoff_tool_names_the_agents_beyond_it(chat, provider):
    chat.switch("money")
    chat.send("Hi")
    offered = [one["function"]["description"] for one in provider.requests[0].body["tools"]]
    assert sum("repairs (Mends things.)" in description for description in offered) == 1


def test_a_tool_beside_a_handoff_runs_first(chat, provider, effects):
    provider.script(front=[hand("money")], money=[[hand("parcels", "find 7"), tool("pay", euros=7)]])
    assert chat.send("Pay and find").agent == "parcels"
    assert effects() == ["pay 7"]
    assert "[called by money] pay 7 went through" in provider.to("parcels")[0].text
    assert "find 7" in provider.to("parcels")[0].text


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (hand("money"), "You are money"),
        (hand("repairs"), "The way there starts with transfer_to_"),
        (hand("front"), "no tool called"),
        (hand("nobody"), "no tool called"),
        (tool("transfer_to_shop", task=["a"]), "task: Input should be a string"),
        (tool("transfer_to_shop", "{task"), "not a JSON object"),
    ],
)
def test_a_transfer_along_no_edge_is_refused(chat, provider, call, reason):
    provider.script(front=[hand("money")], money=[call])
    assert chat.send("Hi").path == ["front", "money"]
    assert reason in results(chat)[0][1]


def test_several_handoffs_are_all_served_along_their_issuers_edges(chat, provider):
    provider.script(
        front=[[hand("money", "bill"), hand("repairs", "kettle"), hand("money", "tip"), hand("money", "tip")]]
    )
    turn = chat.send("Three things")
    assert turn.path == ["front", "money", "repairs", "money"]
    assert turn.reply == "money speaking\n\nrepairs speaking\n\nmoney speaking"
    assert "kettle" in provider.to("repairs")[0].last["content"]
    assert [m["content"] for m in chat.history() if m["role"] == "user"] == ["Three things"]


def test_the_queue_outlives_a_failure(opened, provider):
    provider.script(front=[[hand("money"), hand("shop")]], money=[refuse(400, "No")])
    assert opened().send("Two things").status == "failed"
    assert opened().finish().reply == "money speaking\n\nshop speaking"


def test_a_new_message_drops_the_queue_and_says_so(opened, provider):
    provider.script(front=[[hand("money"), hand("shop", "socks")]], money=[refuse(400, "No")])
    opened().send("Two things")
    turn = opened().send("Never mind")
    assert (turn.path, provider.to("shop")) == (["money"], [])
    assert turn.notices[0] == 'The queued handoff to shop was dropped. A new message came first. Its task was "socks".'


def test_a_queued_handoff_that_the_budget_cannot_pay_for_is_named(opened, provider):
    provider.script(front=[[hand("money"), hand("shop")]])
    turn = opened(desk_team(limits={"model_calls": 2})).send("Two things")
    assert (turn.status, turn.reply) == ("limited", "money speaking")
    assert "shop was dropped" in turn.notices[0]


@pytest.mark.parametrize("size", [2, 3, 5, 12])
@pytest.mark.parametrize("words", ["", "Passing you on."])
def test_a_loop_of_any_length_ends_in_an_answer(opened, provider, size, words):
    onward = {f"a{n}": f"a{(n + 1) % size}" for n in range(size)}

    def go_round(seen):
        call = hand(onward[seen.agent])
        return call["function"]["name"] in seen.tools and Answer(words, [call])

    provider.rule = go_round
    turn = opened(Team([agent(name) for name in onward], ring=list(onward))).send("Hi")
    assert turn.status == "done"
    assert turn.reply.endswith("speaking")
    assert len(turn.path) - 1 == (8 if words else min(size, 8))


@pytest.mark.parametrize("words", ["", "Passing you on."])
def test_agents_that_transfer_regardless_are_stopped(chat, provider, words):
    provider.rule = lambda seen: Answer(words, [hand("parcels" if seen.agent == "money" else "money")])
    assert chat.send("Hi").status == "limited"
    assert len(provider.requests) <= 10


def test_a_real_result_opens_an_edge_again(chat, provider):
    provider.script(
        front=[hand("money")],
        money=[hand("parcels"), hand("parcels")],
        parcels=[tool("locate", parcel="7"), hand("money")],
    )
    assert chat.send("Hi").path == ["front", "money", "parcels", "money", "parcels"]


def test_a_route_only_agent_cannot_only_promise_a_transfer(opened, provider):
    provider.script(front=["Transferring you now.", hand("shop")])
    turn = opened(desk_team({"front": {"route_only": True}})).send("Socks")
    assert turn.reply == "shop speaking"
    assert provider.requests[0].body["tool_choice"] == "required"


def test_an_agent_may_hand_the_thread_back_once_it_has_answered(opened, provider):
    provider.script(front=[hand("shop")])
    chat = opened(desk_team({"shop": {"hand_back": True}}))
    turn = chat.send("Socks")
    assert (turn.reply, turn.path, turn.agent) == ("shop speaking", ["front", "shop"], "front")
    assert chat.send("More").path == ["front"]
