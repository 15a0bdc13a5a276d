"""After a long wait for staff, the next agent gets the latest messages whole and a summary of the rest."""

import re

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState, StateGraph

from swarm import Agent, Team, open_chat
from swarm.log.entries import HeldMessage, PersonMessage, Summary, UserMessage, Wait, total_usage
from swarm.log.state import ThreadState
from swarm.log.stored import dump
from swarm.support.calls import Usage
from swarm.support.errors import ModelError
from swarm.testing import ScriptedModel, call, transfer

EXCHANGES, WINDOW = 14, 2000
LATEST = "As I have explained above. " * 12 + "Send it to 9 Elm Road. " + "Thank you for all this. " * 12


def refund(amount: int) -> str:
    """Refund an amount."""
    return f"Refunded {amount}."


def team(billing=None):
    billing = billing or Agent("billing", description="Bills.", tools=[refund], approve=["refund"], approver="operator")
    staff = Agent("staff", description="A person.", human=True, handoffs=["billing"])
    front = Agent("front", description="The desk.", handoffs=["staff", "billing"])
    return Team(entry="front", agents=[front, billing, staff], limits={"context_tokens": WINDOW})


def marks(text):
    return set(re.findall(r"\b[QA]\d+\b", text))


def summarise(request):
    return "Gist: " + " ".join(sorted(marks(request.text)))


def scripted(summary=summarise, **replies):
    plans = {"front": [transfer("staff", "Help."), "Done.", "Done."], "billing": lambda request: "Noted."}
    return ScriptedModel({None: summary, **plans, **replies})


def talk(chat, answered=True):
    for number in range(EXCHANGES):
        chat.send(f"Q{number} " + "It is about my order. " * 25)
        if answered:
            chat.reply(f"A{number} " + "It is about your order. " * 25, operator="ann")
    return {f"{kind}{number}" for kind in "QA"[: 1 + answered] for number in range(EXCHANGES)}


def sent_to(model, agent):
    return [request.text for request in model.requests if request.agent == agent]


def replayed(chat):
    return ThreadState.replay(row.stored for row in chat._rows())


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
def test_the_next_agent_gets_all_of_it_and_the_state_is_small_again(routing):
    model = scripted()
    with open_chat(team(), model=model, db=":memory:", routing=routing) as chat:
        chat.send("A person!")
        chat.note("For staff alone.", operator="ann")
        said = talk(chat)
        chat.send(LATEST)
        before = len(model.requests)
        assert before == 1
        assert chat.reply(operator="ann", hand_to="billing").status == "done"
        given = next(request.text for request in model.requests[before:] if request.agent)
        assert LATEST in given and "Gist: " in given and marks(given) == said
        assert not any("For staff alone" in request.text for request in model.requests)
        state = replayed(chat)
        assert sum(turn.tokens for turn in state.turns) < WINDOW
        assert ThreadState.restore(state.channels()) == state == chat._engine.states[chat.thread_id][1]
        assert marks(str(chat.history())) == said


def test_a_talk_that_has_ended_keeps_its_last_words_across_undo_and_fork():
    model = scripted()
    with open_chat(team(), model=model, db=":memory:") as chat:
        chat.send("A person!")
        said = talk(chat)
        chat.reply(LATEST, operator="ann", hand_to="billing")
        chat.send("And now?")
        fork = chat.fork()
        chat.undo()
        assert not replayed(chat).summary
        for one in (chat, fork):
            one.send("Well?")
            assert LATEST in model.requests[-1].text and marks(model.requests[-1].text) == said


def test_a_call_that_waited_for_an_operator_keeps_its_result():
    model = scripted(front=[transfer("billing")], billing=[call("refund", amount=4), "Paid."])
    with open_chat(team(), model=model, db=":memory:") as chat:
        chat.send("Refund 4.")
        said = talk(chat, answered=False)
        chat.send(LATEST)
        assert chat.finish(approve=True, operator="ann").reply == "Paid."
    last = model.requests[-1]
    assert LATEST in last.text and "Refunded 4." in last.text and marks(last.text) == said
    [*_, made] = (one for message in last.messages for one in getattr(message, "tool_calls", ()))
    assert [message.tool_call_id for message in last.messages if message.type == "tool"][-1] == made["id"]


def test_without_a_summary_nothing_is_dropped_and_the_latest_message_is_still_whole():
    model = scripted(summary=lambda request: ModelError("no"))
    with open_chat(team(), model=model, db=":memory:") as chat:
        chat.send("A person!")
        said = talk(chat)
        chat.send(LATEST)
        turn = chat.reply(operator="ann", hand_to="billing")
        assert "could not be summarised" in turn.notices[0]
        assert marks(" ".join(entry.text for entry in replayed(chat).entries)) == said
    assert LATEST in sent_to(model, "billing")[0] and "left out" in sent_to(model, "billing")[0]


def test_a_compiled_agent_gets_the_summary_too():
    given = []

    def answer(state):
        given.append("\n".join(message.text for message in state["messages"]))
        return {"messages": [AIMessage("Noted.")]}

    graph = StateGraph(MessagesState).add_node(answer).set_entry_point("answer").compile()
    with open_chat(team(Agent("billing", description="Bills.", graph=graph)), model=scripted(), db=":memory:") as chat:
        chat.send("A person!")
        said = talk(chat)
        chat.send(LATEST)
        assert chat.reply(operator="ann", hand_to="billing").reply == "Noted."
    assert LATEST in given[0] and marks(given[0]) == said


@pytest.mark.parametrize("barred_at", [2, 9])
def test_a_checkpoint_keeps_the_waiting_time_the_cost_and_who_is_barred(barred_at):
    entries = [UserMessage(text="Help", holder="staff"), Wait(agent="staff", since=1), PersonMessage(by="ann")]
    held = [HeldMessage(text=f"Q{at}", since=10 + at, usage=Usage(1, 5, 1)) for at in range(10)]
    held[barred_at].barred = {"billing": "No."}
    summary = Summary(text="Gist", upto=entries[0].id, through=held[7].id)
    live = ThreadState.replay(map(dump, entries + held))
    main = live.turn.main
    live.apply(summary)
    for state in (live, ThreadState.restore(live.channels())):
        assert [entry.text for entry in state.turn.main.entries if isinstance(entry, HeldMessage)] == ["Q0", "Q8", "Q9"]
        assert (state.turn.unanswered_since, state.turn.main.unread, state.turn.usage.calls) == (10, True, 10)
        assert total_usage(state.entries).input == 50 and state.turns[0].barred == {"billing"}
        assert state.summary_for("billing") == ("" if barred_at <= 7 else "Gist")
    assert live.turn.main is main
