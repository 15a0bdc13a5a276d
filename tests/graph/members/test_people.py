"""A person is an agent, and an operator's approval is not the customer's to give or to cancel."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from swarm import Agent, Runtime, SwarmError, Team, build_graph, open_chat
from swarm.graph.journal import Journal
from swarm.log.entries import HeldMessage, UserMessage
from swarm.log.turn_state import TurnState
from swarm.models.choose import choices_in
from swarm.support.errors import Conflict, Forbidden, StorageError, UsageError
from swarm.team.settings import Guardrails
from tests.helpers.common import until
from tests.helpers.provider import Answer, hand, tool
from tests.helpers.rig import agent, desk_team, outcomes


def staffed(**keys):
    front, *others = (team := desk_team()).agents
    person = Agent("staff", description="A person.", human=True, handoffs=["money"], **keys)
    return replace(team, agents=[replace(front, handoffs=[*front.handoffs, "staff"]), *others, person])


def inbox():
    with Runtime() as runtime:
        return [(row["thread_id"], row["waits_for"], row["answered"]) for row in runtime.inbox()]


@pytest.fixture
def waiting(desk):
    def wait(**keys):
        desk.rule = lambda seen: seen.last["content"].endswith("A person!") and hand("staff")
        turn = desk.open(team=staffed(**keys)).send("A person!")
        assert (turn.status, turn.reply, inbox()) == (
            "needs_human",
            "A member of staff will answer you here.",
            [("t", "human", False)],
        )
        return desk.open(team=staffed(**keys))

    return wait


def test_while_a_person_has_the_thread_no_model_runs_and_the_next_agent_sees_all(waiting, desk, provider):
    chat = waiting()
    assert chat.send("Hello?").status == "needs_human"
    chat.note("Owes us money.", operator="kim", for_agents=True)
    assert (chat.reply("I am here.", operator="kim").reply, inbox()) == ("I am here.", [("t", "human", True)])
    assert (chat.reply("The fee is waived.", operator="kim", hand_to="money").status, inbox()) == ("done", [])
    assert len(provider.requests) == 1
    desk.still_works()
    assert all(words in desk.seen[-1].text for words in ("Hello?", "Owes us money.", "The fee is waived."))
    assert "Owes" not in str([chat.history(staff=False), chat.events()])
    assert [m["by"] for m in chat.history() if m.get("human")] == ["kim", "kim"]


def test_a_hand_on_with_a_task_sets_the_next_agent_to_work(waiting, provider):
    chat = waiting()
    with pytest.raises(UsageError, match="can hand to"):
        chat.reply("Lost?", operator="kim", hand_to="shop")
    turn = chat.reply("One moment.", operator="kim", hand_to="money", task="Refund the fee")
    assert (turn.status, turn.reply.startswith("One moment.\n\n"), turn.reply.endswith("speaking")) == (
        "done",
        True,
        True,
    )
    assert "Refund the fee" in provider.requests[1].text
    assert "Lost?" not in str(chat.history())


def test_two_operators_cannot_answer_the_same_thing(waiting):
    chat = waiting()
    read = chat.events()[-1].seq
    chat.reply("Mine.", operator="kim", after=read)
    with pytest.raises(Conflict, match="kim has answered"):
        chat.reply("No, mine.", operator="lee", after=read)


def test_a_fallback_takes_over_after_the_wait(waiting, monkeypatch):
    chat = waiting(timeout=600, fallback="front")
    assert chat.finish().status == "needs_human"
    later = time.time() + 601
    monkeypatch.setattr("swarm.graph.members.person.staff.time", type("Clock", (), {"time": lambda: later}))
    assert (chat.finish().status, inbox()) == ("done", [])


def test_the_inbox_follows_undo_fork_copy_and_delete(waiting):
    chat = waiting()
    chat.fork()
    with Runtime() as runtime, Runtime(db="other.db") as other:
        runtime.store.copy_to(other.store, "t")
        assert (len(inbox()), len(other.inbox())) == (1, 1)
        other.store.delete("t")
        chat.undo()
        assert (inbox(), other.inbox()) == ([], [])


def test_only_an_operator_decides_and_what_the_customer_wrote_meanwhile_is_served(desk, effects):
    desk.plan(tool("send_abroad", euros=9))
    turn = desk.open({"approver": "operator"}).send("Send 9")
    assert ("send_abroad" in turn.reply, "staff" in turn.reply, inbox()) == (False, True, [("t", "approval", False)])
    chat = desk.open({"approver": "operator"})
    assert chat.send("Any news?").status == "needs_approval"
    for verdict in ({"approve": True}, {"approve": False}, {"decisions": {turn.pending[0]["id"]: True}}):
        with pytest.raises(Forbidden):
            chat.finish(**verdict)
    assert (chat.finish(approve=True, operator="kim").status, len(effects()), inbox()) == ("done", 1, [])
    assert "Any news?" in desk.seen[-1].text


@pytest.mark.parametrize("approver", ["operator", "user"])
def test_an_operators_reason_is_private(desk, provider, approver):
    desk.plan(tool("send_abroad", euros=9))
    chat = desk.open({"approver": approver})
    chat.finish(decisions={chat.send("Send 9").pending[0]["id"]: "Looks like fraud"}, operator="kim")
    assert "an operator on the staff said no" in desk.seen[-1].text
    assert "fraud" not in str([[seen.body for seen in provider.requests], chat.events(), chat.history(staff=False)])
    assert [(m["by"], m["private_reason"]) for m in chat.history() if "by" in m] == [("kim", "Looks like fraud")]


def test_an_operator_takes_a_thread_of_a_team_with_no_person_and_gives_it_back(desk):
    desk.plan(tool("send_abroad", euros=9))
    desk.send("Send 9")
    assert desk.chat.take_over(operator="kim")
    assert (outcomes(desk.chat), desk.open().send("Well?").status) == ([], "needs_approval")
    assert desk.chat.reply("Sent by hand.", operator="kim", hand_to="money").reply == "Sent by hand."
    assert outcomes(desk.chat)[0] == "denied"
    desk.still_works()


def test_an_operator_takes_a_thread_while_its_model_is_silent(desk, provider, effects):
    hold = threading.Event()
    desk.plan(Answer(calls=[tool("pay", euros=1)], hold=hold))
    with ThreadPoolExecutor() as pool, open_chat(desk_team(), thread="t", routing=desk.routing) as operators:
        sent = pool.submit(desk.send, "Pay")
        until(lambda: desk.seen)
        assert operators.take_over(operator="kim")
        hold.set()
        assert (sent.result().status, effects(), inbox()) == ("needs_human", [], [("t", "human", False)])
        operators.reply("Done.", operator="kim", hand_to="front")
    desk.still_works()


@pytest.mark.parametrize("calls", [1, 2])
def test_no_tool_starts_once_an_operator_has_asked_for_the_thread(desk, effects, calls):
    def ask_first(seen):
        with Runtime() as runtime:
            runtime.store.ask_for("t", "kim")
        return [tool("pay", euros=euros) for euros in range(calls)]

    desk.rule = lambda seen: seen.agent == desk.worker and ask_first(seen)
    assert (desk.send("Pay").status, effects(), outcomes(desk.chat)[:calls]) == ("needs_human", [], ["denied"] * calls)


def test_a_message_that_crosses_a_hand_on_is_served(waiting, desk):
    chat = waiting()
    read = chat.events()[-1].seq
    chat.send("One more thing")
    turn = chat.reply("Goodbye.", operator="kim", hand_to="money", after=read)
    assert (turn.reply.endswith("speaking"), "One more thing" in desk.seen[-1].text) == (True, True)


def test_a_thread_that_was_answered_is_given_back_in_silence(desk, provider):
    desk.send()
    asked = len(provider.requests)
    desk.chat.take_over(operator="kim")
    turn = desk.chat.reply(operator="kim", hand_to="money")
    assert (turn.status, turn.reply, len(provider.requests)) == ("done", "", asked)


def test_an_agent_goes_on_after_the_takeover_of_a_blocked_turn(opened, provider):
    chat = opened(Team([agent("a")], guardrails=Guardrails(input=[lambda text, thread: "rude" not in text])))
    provider.script(a=["Gladly"])
    assert chat.send("Something rude").status == "blocked"
    chat.take_over(operator="kim")
    chat.send("Sorry. My parcel?")
    assert chat.reply(operator="kim", hand_to="a", task="Find it").reply == "Gladly"
    assert [words in provider.requests[0].text for words in ("rude", "My parcel?", "Find it")] == [False, True, True]


def test_a_wait_after_a_fallback_has_its_own_time(opened, provider, monkeypatch):
    staff = Agent("staff", description="A person.", human=True, timeout=600, fallback="lead")
    lead = replace(staff, name="lead", fallback="a")
    chat = opened(Team([agent("a", handoffs=["staff", "lead"]), staff, lead]))
    provider.script(a=[hand("staff")])
    chat.send("A person!")
    later = time.time() + 601
    for module in ("members.person.staff", "scheduler"):
        monkeypatch.setattr(f"swarm.graph.{module}.time", type("Clock", (), {"time": lambda: later}))
    assert (chat.finish().agent, chat.finish().agent, len(provider.requests)) == ("lead", "lead", 1)


def test_a_supervisor_cannot_forward_a_persons_task(opened, provider):
    chat = opened(staffed(), routing="supervisor")
    provider.script(front=[hand("staff"), tool("forward_message", agent="staff"), "No refund."])
    chat.send("A person!")
    assert chat.reply(operator="kim", hand_to="money", task="Looks like fraud").reply == "No refund."
    assert "fraud" not in str(chat.history(staff=False))


def test_a_takeover_stops_the_workers_beside_a_person(opened, provider):
    hold = threading.Event()
    provider.script(front=[[hand("staff"), hand("money")]], money=[Answer(text="Late", hold=hold)])
    customer, operators = (opened(staffed(), routing="supervisor") for _ in range(2))
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(customer.send, "Both")
        until(lambda: provider.to("money"))
        operators.take_over(operator="kim")
        hold.set()
        assert (sent.result().status, len(provider.to("money"))) == ("needs_human", 1)


def test_the_second_of_two_people_is_still_waited_for(opened, provider):
    people = [Agent(name, description="A person.", human=True) for name in ("staff", "lead")]
    chat = opened(Team([agent("a", handoffs=["staff", "lead"]), *people]), routing="supervisor")
    provider.script(a=[[hand("staff"), hand("lead")]])
    chat.send("Both")
    assert (chat.reply("Mine is done.", operator="kim", hand_to="a").status, inbox()) == (
        "needs_human",
        [("t", "human", False)],
    )


def test_a_reply_does_not_run_again_a_tool_whose_process_died(opened, provider, effects, monkeypatch):
    async def record(journal, *entries):
        if any(entry.kind == "tool" and entry.tool == "pay" for entry in entries):
            raise StorageError("Gone.")
        await recorded(journal, *entries)

    recorded = Journal.record
    provider.script(front=[[hand("staff"), hand("money")]], money=[tool("pay", euros=1)])
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "record", record)
        assert opened(staffed(), routing="supervisor").send("Both").status == "failed"
    chat = opened(staffed(), routing="supervisor")
    chat.reply("Here.", operator="kim")
    assert (effects(), outcomes(chat)) == (["pay 1"], ["unknown"])


def test_a_blocked_message_does_not_hide_the_one_before_it():
    held = [HeldMessage(text="Any news?", since=1), HeldMessage(since=2, blocked_by="a rule")]
    assert TurnState([UserMessage(holder="a"), *held]).main.unread


def test_a_decision_beside_a_person_is_not_their_reply(opened, provider):
    team = staffed()
    team = replace(team, agents=[replace(a, approver="operator") if a.name == "money" else a for a in team.agents])
    provider.script(front=[[hand("staff"), hand("money")]], money=[tool("send_abroad", euros=9), "Sent"])
    chat = opened(team, routing="supervisor")
    chat.send("Both")
    assert (chat.finish(approve=True, operator="kim").status, inbox()) == ("needs_human", [("t", "human", False)])


def test_an_agent_that_sees_only_its_task_serves_what_was_written_meanwhile(opened, provider):
    chat = opened(desk_team({"money": {"approver": "operator", "context": "task"}}))
    provider.script(front=[tool("transfer_to_money", task="Send 9")], money=[tool("send_abroad", euros=9), "Sent"])
    chat.send("Send 9")
    chat.send("And my balance?")
    chat.finish(approve=True, operator="kim")
    assert "And my balance?" in provider.to("money")[-1].text


def test_a_cancelled_message_leaves_the_call_for_the_operator(desk, effects, monkeypatch):
    async def cancelled(plan):
        chat.cancel()
        await asyncio.sleep(30)

    desk.plan(tool("send_abroad", euros=9))
    chat = desk.open({"approver": "operator"})
    chat.send("Send 9")
    with monkeypatch.context() as patch:
        patch.setattr("swarm.graph.scheduler._Plan.make", cancelled)
        chat.send("Any news?")
    assert [call["tool"] for call in chat.pending] == ["send_abroad"]
    assert (chat.finish(approve=True, operator="kim").status, len(effects())) == ("done", 1)


@pytest.mark.parametrize(("call", "kind"), [(hand("staff"), "human"), (tool("calculate", expression="1"), "approval")])
def test_a_wait_whose_turn_never_ended_comes_to_the_inbox(opened, provider, monkeypatch, call, kind):
    async def died(*arguments):
        pass

    clerk = agent("a", tools=["calculate"], approve=["calculate"], approver="operator", handoffs=["staff"])
    chat = opened(Team([clerk, Agent("staff", description="A person.", human=True)]))
    provider.script(a=[call])
    with monkeypatch.context() as patch:
        patch.setattr("swarm.runtime.turn.Run._end", died)
        patch.setattr("swarm.storage.inbox.SETTLE_SECONDS", 0)
        chat.send("Help")
    assert inbox() == [("t", kind, False)]
    assert (chat.finish().status, inbox()) == (f"needs_{kind}", [("t", kind, False)])


def test_a_graph_that_is_run_directly_ends_its_run_at_a_person(provider):
    provider.script(front=[hand("staff")])
    assert build_graph(staffed()).compile().invoke({"messages": ["Hi"]})["active_agent"] == "staff"


@pytest.mark.parametrize(("keys", "words"), [({"prompt": "Hi"}, "no effect on a person"), ({"timeout": 5}, "both")])
def test_keys_that_a_person_cannot_obey_are_refused(keys, words):
    with pytest.raises(UsageError, match=words):
        Team([agent("a", handoffs=["b"]), Agent("b", human=True, **keys)])


def test_a_person_needs_no_model_so_none_is_downloaded(provider):
    team = Team([Agent("front", model="gpt-5-mini", handoffs=["staff"]), Agent("staff", human=True)])
    assert [choice.name for choice in choices_in(team)] == ["gpt-5-mini"]


@pytest.mark.parametrize("approver", ["operator", "user"])
def test_staff_can_ask_about_a_waiting_call_first_and_decide_it_afterwards(desk, effects, approver):
    desk.open(money={"approver": approver})
    desk.plan(tool("send_abroad", euros=9), "Sent.")
    [call] = desk.send().pending
    assert desk.chat.take_over(operator="kim")
    desk.chat.reply("Is this your own account?", operator="kim")
    assert desk.open(money={"approver": approver}).send("Yes, it is").pending == [call]
    assert desk.chat.finish(decisions={call["id"]: True}, operator="kim").status == "done"
    assert effects() == ["send_abroad 9"] and "Yes, it is" in desk.seen[-1].text
    desk.still_works()


def test_the_second_operator_to_decide_is_told_what_was_decided_and_by_whom(desk):
    desk.open(money={"approver": "operator"})
    desk.plan(tool("send_abroad", euros=9))
    [call] = desk.send().pending
    desk.chat.finish(decisions={call["id"]: True}, operator="kim")
    with pytest.raises(SwarmError, match="kim has already approved it"):
        desk.chat.finish(decisions={call["id"]: False}, operator="lee")
