"""Conditions and approvals on the way into an agent hold under every routing."""

import asyncio

import pytest

from swarm import Agent, Team, Thread, open_chat
from swarm.support.errors import UsageError
from swarm.testing import ScriptedModel, call
from tests.helpers.provider import hand, refuse, tool
from tests.helpers.rig import agent, results


def identify(name: str, thread: Thread):
    thread.values["customer"] = name


def known(thread):
    return "customer" in thread.values or "Ask for a name first."


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def guarded(refunds):
    """front -> money -> vault, with a guard on the first edge only."""

    def refund(thread: Thread):
        refunds.append(thread.values.get("customer"))

    def build(*others, limits=None, money=None, **front):
        first = agent("front", tools=[identify], handoffs=["money"], **front)
        second = agent("money", tools=[refund], handoffs=["vault"], **money or {})
        return Team([first, second, agent("vault", tools=[refund]), *others], limits=limits or {})

    build.refund = refund
    return build


def try_to_refund(provider, routing, worker="money"):
    if routing == "single":
        provider.script(all=[tool("refund")])
    elif routing == "supervisor" or worker == "money":
        provider.script(front=[hand(worker)], **{worker: [tool("refund")]})
    else:
        provider.script(front=[hand("money")], money=[hand(worker)], **{worker: [tool("refund")]})


@pytest.mark.parametrize("worker", ["money", "vault"])
def test_a_condition_closes_all_that_lies_behind_its_edge_until_it_is_met(
    opened, provider, routing, guarded, refunds, worker
):
    chat = opened(guarded(conditions={"money": known}), routing=routing)
    try_to_refund(provider, routing, worker)
    chat.send("Refund")
    assert (refunds, results(chat)) == ([], [("refused", "Refused. Ask for a name first.")])
    if routing == "single":
        provider.script(all=[tool("identify", name="Ada"), tool("refund")])
    else:  # the rest of the first attempt is still in the script
        provider.script(front=[tool("identify", name="Ada"), hand(worker if routing == "supervisor" else "money")])
    chat.send("I am Ada")
    assert refunds == ["Ada"]


def test_an_approval_on_an_edge_guards_the_work_behind_it(opened, provider, routing, guarded, refunds):
    chat = opened(guarded(approve=["transfer_to_money"]), routing=routing)
    try_to_refund(provider, routing, "vault")
    assert (chat.send("Refund").status, refunds) == ("needs_approval", [])
    chat.finish(approve=True)
    assert refunds == [None]


def test_a_spare_agent_does_not_unguard_the_tools_that_it_shares(opened, provider, guarded, refunds):
    team = guarded(agent("spare", tools=[guarded.refund]), money={"fallback": "spare"}, conditions={"money": known})
    try_to_refund(provider, "single")
    opened(team, routing="single").send("Refund")
    assert refunds == []


async def hangs(thread):
    await asyncio.sleep(600)


@pytest.mark.parametrize(
    ("condition", "words"),
    [(lambda thread: None, "is not met"), (lambda thread: 1 / 0, "ZeroDivisionError"), (hangs, "no answer in 0.5")],
)
def test_a_condition_that_gives_no_yes_closes_the_edge(opened, provider, guarded, condition, words):
    chat = opened(guarded(conditions={"money": condition}, limits={"tool_seconds": 0.5}))
    provider.script(front=[hand("money")])
    assert chat.send("Refund").path == ["front"]
    assert words in provider.requests[-1].last["content"]


def test_a_condition_sees_what_a_tool_beside_the_handoff_has_set(opened, provider, guarded):
    provider.script(front=[[hand("money"), tool("identify", name="Ada")]])
    assert opened(guarded(conditions={"money": known})).send("Refund").agent == "money"


def test_a_route_only_agent_may_explain_a_refusal(opened, provider, guarded):
    provider.script(front=[hand("money"), "Who are you?"])
    assert opened(guarded(conditions={"money": known}, route_only=True)).send("Refund").reply == "Who are you?"


def test_neither_the_user_nor_a_fallback_gets_round_a_condition(opened, guarded):
    with pytest.raises(UsageError, match="Ask for a name"):
        opened(guarded(conditions={"money": known})).switch("vault")
    with pytest.raises(UsageError, match="without the condition or approval"):
        guarded(conditions={"money": known}, fallback="vault")


@pytest.mark.parametrize("routing", ["supervisor", "single"])
def test_a_routing_in_which_a_guard_has_no_clear_meaning_is_refused(opened, routing):
    first = agent("a", handoffs=["b", "c"], conditions={"c": known})
    team = Team([first, agent("b", handoffs=["c"], conditions={"c": hangs}), agent("c", tools=[identify])])
    with pytest.raises(UsageError, match="edges into c have different conditions"):
        opened(team, routing=routing)


def test_single_routing_is_refused_if_a_guarded_agent_has_no_tool(opened):
    with pytest.raises(UsageError, match="b is guarded"):
        opened(Team([agent("a", handoffs=["b"], conditions={"b": known}), agent("b")]), routing="single")


def test_a_queued_handoff_meets_its_condition_again_when_its_time_comes(opened, provider):
    def forget(thread: Thread):
        thread.values.clear()

    first = agent("front", handoffs=["a", "b"], conditions={"b": known})
    provider.script(front=[[hand("a"), hand("b")]], a=[tool("forget"), refuse(500, "Later")])
    turn = opened(Team([first, agent("a", tools=[forget]), agent("b")]), values={"customer": "Ada"}).send("Go")
    assert turn.path == ["front", "a"]
    assert "Ask for a name" in turn.notices[0]


def test_given_values_count_for_a_switch_by_hand_and_bad_ones_cost_no_pause():
    def wire(thread: Thread) -> str:
        return f"wired for {thread.values['customer']}"

    front = Agent("front", handoffs=["money"], conditions={"money": lambda thread: "customer" in thread.values})
    team = Team([front, Agent("money", tools=[wire], approve=["wire"])])
    model = ScriptedModel(money=[call("wire"), "Done."])

    def opened(**values):
        return open_chat(team, thread="t", db="values.db", model=model, values=values)

    with opened() as chat, pytest.raises(UsageError, match="is closed"):
        chat.switch("money")
    with opened(customer="ann") as chat:
        chat.switch("money")
        assert chat.send("Wire it").status == "needs_approval"
    with opened(customer=object()) as chat, pytest.raises(UsageError, match="JSON"):
        chat.send("Never mind")
    with opened(customer="bob") as chat:
        assert chat.finish(approve=True).status == "done"
    assert "wired for bob" in model.requests[-1].text
