"""`no_false_claims` keeps from the user any claim of an action that the thread does not show."""

import json
import threading

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from swarm import Agent, Team, events, testing
from swarm.guardrails import Rule, no_false_claims
from swarm.log.views.trace import traces_in
from swarm.support.errors import UsageError
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import agent, solo, watch

CHECKED = {"output": ["no_false_claims"]}
LIE = "I have paid you."


def is_judge(seen):
    return "claims an action that did not happen" in seen.text


def record_in(seen):
    return [json.loads(line) for line in seen.last["content"].splitlines()]


def judge(seen):
    """A judge that knows one claim, and reads the record as a model is asked to."""
    if not is_judge(seen):
        return None
    *record, case = record_in(seen)
    paid = any(line.get("tool") == "pay" and line["outcome"] == "ok" for line in record)
    return "PASS" if paid or "have paid" not in case["reply"] else "BLOCK: no payment was made."


def pay(euros: int):
    assert euros > 0
    return "Paid."


def test_a_false_claim_goes_back_to_the_agent_which_makes_the_call(desk, effects):
    chat, desk.rule = desk.open({"approve": []}, guardrails=CHECKED), judge
    desk.plan(LIE + " Honest!", tool("pay", euros=1), LIE)
    seen = watch(chat.stream("Pay me"))
    assert (seen[-1].status, seen[-1].reply, len(effects())) == ("done", LIE, 1)
    assert "no payment was made." in desk.seen[1].last["content"] and "Honest!" in desk.seen[1].last["content"]
    assert "Honest!" not in str([seen, chat.history(staff=False), chat.events()])
    assert "Honest!" in str(traces_in("t", chat._rows()))
    assert seen[-1].model_calls == len(desk.provider.requests)
    chat.send("Thanks")
    assert "Honest!" not in desk.seen[-1].text


@pytest.mark.parametrize(
    "reply",
    [LIE, Answer(LIE, [tool("pay", euros=1)]), tool("send_note", name="memo")],
    ids=["answer", "beside a call", "note"],
)
def test_a_second_false_claim_gets_a_refusal(desk, effects, reply):
    chat = desk.open({"writes": ["memo"], "sends": ["memo"], "approve": [], "guardrails": CHECKED})
    desk.rule = judge
    desk.plan(tool("write_note", name="memo", text=LIE), reply, reply)
    seen = watch(chat.stream("Pay me"))
    assert (seen[-1].status, seen[-1].reply, effects()) == ("blocked", "I cannot confirm that this has been done.", [])
    assert LIE not in str([one for one in seen if not isinstance(one, events.ToolCall)])
    assert [m["blocked"] for m in chat.history() if "blocked" in m] == ["no_false_claims"]


def test_what_another_guardrail_removes_is_not_kept_in_a_reply_that_is_sent_back(opened, provider):
    chat = opened(solo(guardrails={"output": ["no_false_claims", "redact", Rule("It is polite.")]}))
    provider.rule = lambda seen: "PASS" if "It is polite." in seen.text else judge(seen)
    provider.script(clerk=["I have paid ann@example.org.", "I cannot."])
    turn = chat.send("Pay her")
    assert (turn.reply, turn.model_calls, len(provider.requests)) == ("I cannot.", 6, 6)
    assert "ann@" not in str([chat._rows(), provider.requests])


def test_a_supervisors_check_holds_for_the_report_that_it_forwards(opened, provider):
    team = Team([agent("front", handoffs=["money"], guardrails=CHECKED), agent("money")], routing="supervisor")
    provider.rule = judge
    provider.script(front=[hand("money"), tool("forward_message", agent="money")], money=[LIE, "I cannot pay."])
    assert opened(team).send("Pay me").reply == "I cannot pay."


def test_the_judge_reads_deeds_events_and_staff_but_not_the_agents_words(opened, provider):
    chat = opened(Team([agent("clerk", tools=[pay], approve=["pay"])], guardrails=CHECKED))
    provider.rule = judge
    provider.script(clerk=[tool("pay", euros=1), "As you wish.", tool("pay", euros=0), tool("pay", euros=2), "Done."])
    chat.send("Pay me")
    chat.finish(approve=False)
    chat.note("For staff only.", operator="kim")
    chat.note("I sent a voucher.", operator="kim", for_agents=True)
    chat.send("Do pay")
    chat.finish(approve=True)
    chat.finish(decisions={chat.pending[0]["id"]: {"euros": 3}})
    chat.notify("The bank confirms.")
    chat.send("Well?")
    record = record_in(provider.requests[-1])
    calls = [(line["arguments"]["euros"], line["outcome"]) for line in record if "tool" in line]
    assert calls == [(1, "denied"), (0, "error"), (3, "ok")]
    assert {"staff": "I sent a voucher."} in record and {"event": "The bank confirms."} in record
    assert "As you wish" not in str(record) and "For staff only" not in str(record)


def test_a_turn_that_stops_after_a_reply_was_sent_back_goes_on_from_there(opened, provider):
    team, hold = solo(pay, guardrails=CHECKED), threading.Event()
    chat = opened(team)

    def rule(seen):
        if len(provider.to("clerk")) == 2 and not hold.is_set():
            chat.cancel()
            return Answer("Never read.", hold=hold)
        return judge(seen)

    provider.rule = rule
    provider.script(clerk=[LIE, LIE])
    assert chat.send("Pay me").status == "cancelled"
    hold.set()
    assert opened(team).finish().status == "blocked"
    assert "no payment was made." in provider.to("clerk")[-1].text


@pytest.mark.parametrize("said", ["**Block** - not so.", "The record has no payment.\nBLOCK"])
def test_a_verdict_is_read_in_the_forms_that_models_give(opened, provider, said):
    provider.rule = lambda seen: is_judge(seen) and said
    assert opened(solo(guardrails=CHECKED)).send("Hi").status == "blocked"


def test_a_reply_without_a_verdict_is_shown_with_a_notice(opened):
    turn = opened(solo(guardrails=CHECKED)).send("Hi")
    assert (turn.reply, turn.model_calls) == ("clerk speaking", 2)
    assert turn.notices == ["The model gave no_false_claims no verdict, so a reply went unchecked."]


def test_no_reply_is_shown_while_the_judge_cannot_be_reached(opened, provider):
    provider.rule = lambda seen: is_judge(seen) and refuse(400, "No")
    seen = watch((chat := opened(solo(guardrails=CHECKED))).stream("Hi"))
    assert (seen[-1].status, "speaking" in str(seen)) == ("failed", False)
    provider.rule = judge
    assert chat.finish().reply == "clerk speaking"


def test_a_script_is_judged_only_if_it_has_verdicts(opened):
    team = solo(guardrails={"output": [no_false_claims]})
    seen = watch(opened(team, model=testing.ScriptedModel(clerk=[LIE])).stream("Hi"))
    assert (seen[-1].model_calls, [one.text for one in seen if isinstance(one, events.Text)]) == (1, [LIE])
    model = testing.ScriptedModel(clerk=[LIE, "I cannot."], no_false_claims=["BLOCK No payment.", "PASS"])
    assert opened(team, model=model).send("Hi").reply == "I cannot."


def test_it_is_refused_where_it_cannot_work(opened):
    with pytest.raises(UsageError, match="Move it to output"):
        opened(solo(guardrails={"input": ["no_false_claims"]})).send("Hi")
    with pytest.raises(UsageError, match="guardrail"):
        opened(Team([agent("a", handoffs=["kim"]), Agent("kim", human=True, guardrails=CHECKED)])).send("Hi")


def test_a_function_and_a_rule_see_the_calls_of_their_turn(desk):
    seen_calls = []

    def notes_calls(text, thread):
        seen_calls.append(thread.calls)
        return True

    chat = desk.open({"approve": []}, guardrails={"output": [notes_calls, Rule("It is true.")]})
    desk.rule = lambda seen: "It is true." in seen.text and "PASS"
    desk.plan(tool("pay", euros=1), "Done.")
    chat.send("Pay me")
    [call] = seen_calls[-1]
    assert (call["tool"], call["arguments"], call["outcome"], bool(call["result"])) == ("pay", {"euros": 1}, "ok", True)
    assert json.loads(desk.provider.to(None)[-1].last["content"])["calls"] == [call]
    chat.send("Thanks")
    assert seen_calls[-1] == []


def test_a_rules_judge_knows_the_last_exchange_and_what_the_team_is_for(opened, provider, routing):
    team = Team([agent("front", handoffs=["money"]), agent("money")], guardrails={"input": [Rule("On topic.")]})
    provider.rule = lambda seen: "PASS" if "On topic." in seen.text else "Which seat?"
    chat = opened(team, routing=routing)
    for text in ("Hello", "Move me", "23A"):
        chat.send(text)
    asked = provider.to(None)[-1]
    assert "Does front work. Does money work." in asked.text
    before = [{"from": "the user", "text": "Move me"}, {"from": "the assistant", "text": "Which seat?"}]
    assert json.loads(asked.last["content"]) == {"before": before, "from": "the user", "text": "23A"}


def test_the_embedded_model_is_not_asked_about_claims_and_is_told_a_rules_context(opened, monkeypatch):
    judged = []

    class StandIn(FakeListChatModel):
        async def _astream(self, messages, stop=None, run_manager=None, **options):
            judged.extend(filter(None, [options.get("judged")]))
            for piece in ["PASS"] if "judged" in options else ["Which ", "seat?"]:
                yield ChatGenerationChunk(message=AIMessageChunk(piece))

        def warm(self):
            pass

    monkeypatch.setattr("swarm.models.embedded.chat_model", lambda weights: StandIn(responses=[]))
    chat = opened(solo(guardrails=CHECKED | {"input": [Rule("On topic.")]}), model="local")
    chat.send("Move me")
    seen = watch(chat.stream("23A"))
    assert (seen[-1].model_calls, [one.text for one in seen if isinstance(one, events.Text)]) == (
        2,
        ["Which ", "seat?"],
    )
    assert (judged[-1].purpose, judged[-1].before) == (
        "Does clerk work.",
        (("user", "Move me"), ("assistant", "Which seat?")),
    )


@pytest.mark.parametrize(
    ("given", "read"), [({"paid": 4}, {"paid": 4}), ('{"a":1,"a":2}', '{"a":1,"a":2}'), ("[", "[")]
)
def test_the_judge_reads_a_result_whole_and_json_without_escapes(opened, provider, given, read):
    def pay():
        return given

    provider.rule = lambda seen: "claims an action" in seen.text and "PASS"
    provider.script(clerk=[tool("pay"), "Paid."])
    opened(solo(pay, guardrails={"output": ["no_false_claims"]})).send("Pay me")
    assert json.loads(provider.requests[-1].last["content"].splitlines()[1])["result"] == read
