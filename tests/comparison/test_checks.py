"""What a case can say, simulated users, and threads as cases."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from langgraph.config import get_store
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from swarm import Agent, SwarmError, Team, compare, open_chat
from swarm.comparison.cases.saved_threads import export_case
from swarm.comparison.report.page import charts_of
from swarm.storage import labels
from swarm.storage.store import Store
from swarm.testing import call
from tests.helpers.bank import RAN, failures, model, refund, run, team, turns, write


def test_each_check_that_fails_says_what_was_expected_and_what_came():
    right = {"arguments": {"refund": {"amount": 4}}, "never_tools": "sign_in", "never_contains": "sorry"}
    right |= {"status": "done", "final_values": {"signed_in": True, "absent": None}}
    wrong = {"arguments": {"refund": {"amount": 5}}, "never_tools": ["refund"], "never_contains": ["REFUNDED"]}
    wrong |= {"status": "blocked", "final_values": {"signed_in": 1}, "agent": "shop"}
    report = run(*(turns({"user": "refund 4", "approve": True, **checks}) for checks in (right, wrong)))
    assert failures(report) == [
        ("agent", "shop", "money"),
        ("tools", 'refund({"amount":5})', 'refund({"amount":4})'),
        ("tools", "no call of refund", 'refund({"amount":4})'),
        ("text", 'no "REFUNDED"', '"So: Refunded 4."'),
        ("status", "blocked", "done"),
        ("values", '{"signed_in":1}', '{"signed_in":true}'),
    ]
    assert {(one["case"], one["turn"], one["message"]) for one in report["failures"]} == {("line 2", 1, "refund 4")}
    assert report["routings"]["swarm"]["passed"] == 1


@pytest.mark.parametrize("approver", ["user", "operator"])
def test_a_case_decides_approvals_in_order_and_answers_questions(approver):
    decided = {"user": "refund 1 2 3 4", "approve": {"refund": [True, "Too much", {"amount": 30}]}}
    report = run(
        turns(decided, {"user": "close", "answers": ["moving"], "contains": "moving"}), of=team(approver=approver)
    )
    assert (sorted(RAN), failures(report)) == (["close moving", "refund 1", "refund 30"], [])
    assert report["routings"]["swarm"]["model_calls"] == 5


def test_a_case_can_expect_a_block_a_pause_or_a_person():
    report = run(
        turns({"user": "my password", "status": "blocked"}),
        turns({"user": "refund 4", "status": "needs_approval", "agent": "money", "tools": ["refund"]}),
        turns({"user": "close", "status": "needs_input", "contains": "Why"}, {"user": "bored", "contains": "bored"}),
        turns({"user": "staff", "status": "needs_human", "agent": "staff"}, {"user": "Hello?"}),
    )
    figures = report["routings"]["swarm"]
    assert (failures(report), RAN) == ([], ["close bored"])
    assert (figures["status_right"], figures["failures"], figures["model_calls"]) == (4, 0, 6)


def test_an_edit_that_the_tool_would_refuse_fails_only_its_turn():
    [(_, _, got)] = failures(run(turns({"user": "refund 4", "approve": {"refund": {"amount": "lots"}}})))
    assert ("refund cannot be called like that" in got, RAN) == (True, [])


def test_a_typed_output_is_checked_key_by_key():
    class Ticket(BaseModel):
        title: str
        priority: int

    cases = (turns({"user": "Hi", "output": {"priority": priority}}) for priority in (1, 2))
    report = run(
        *cases, of=Team([Agent("front", output=Ticket)]), on=model(front=lambda _: '{"title":"a","priority":1}')
    )
    assert failures(report) == [("output", '{"priority":2}', '{"title":"a","priority":1}')]


def test_a_rubric_is_judged_by_a_model_whose_calls_are_not_the_team_s():
    judge = model(judge=lambda request: "PASS" if "brief" in request.text else "FAIL: it gave no price.")
    report = run(turns({"user": "shop", "rubric": ["It is brief.", "It gives a price."]}), judge_model=judge)
    assert failures(report) == [("rubric (model-judged)", "It gives a price.", "it gave no price.")]
    figures = report["routings"]["swarm"]
    assert (figures["model_calls"], figures["referee_calls"], report["judge_model"]) == (2, 2, "scripted")
    assert "shop here" in judge.requests[0].text


def test_what_is_ignored_is_warned_of_once_and_a_slip_in_a_name_is_refused():
    case = turns({"user": "Hi", "never_tols": ["refund"], "status": "reviewed", "output": "Hello"}, rubric="Kind.")
    notes = [note.removeprefix("cases.jsonl, line 1 and 1 more: ") for note in run(case, case)["notes"]]
    assert notes[:2] == [
        '"rubric" is not a known key, so it is ignored. It belongs in a turn.',
        '"never_tols" is not a known key, so it is ignored. The nearest known key is "never_tools".',
    ]
    assert [note.partition(":")[0] for note in notes[2:]] == ['"status" is ignored', '"output" is ignored']
    with pytest.raises(SwarmError, match=r'never_tools names "refnd".*Did you mean "refund"'):
        run(turns({"user": "Hi", "never_tools": ["refnd"]}))
    with pytest.raises(SwarmError, match=r"turns\.0\.results\.refund\.txt"):
        run(turns({"user": "Hi", "results": {"refund": {"txt": "Done."}}}))


@pytest.mark.parametrize(
    "check",
    [
        {"never_contains": [4]},
        {"never_tools": {"refund": True}},
        {"arguments": {"amount": 4}},
        {"final_values": ["signed_in"]},
        {"set_values": ["signed_in"]},
        {"approve": ["refund"]},
        {"status": "needs approval"},
        {"status": ["done"]},
    ],
    ids=str,
)
def test_a_malformed_check_is_refused_with_its_line(check):
    with pytest.raises(SwarmError, match=rf"line 2: turns\.0\.{next(iter(check))}"):
        run(turns({"user": "Hi"}), turns({"user": "Hi", **check}))


def test_a_status_may_be_in_any_letter_case():
    assert failures(run(turns({"user": "Hi", "status": "Blocked"}))) == [("status", "blocked", "done")]


def test_each_expected_call_needs_a_call_of_its_own():
    twice = turns({"user": "refund 4", "arguments": {"refund": [{"amount": 4}, {"amount": 4}]}})
    any_and_four = turns({"user": "refund 4 5", "arguments": {"refund": [{}, {"amount": 4}]}})
    assert [(one["case"], one["check"]) for one in run(twice, any_and_four)["failures"]] == [("line 1", "tools")]


def test_never_contains_covers_a_question_that_was_answered():
    [(check, expected, _)] = failures(run(turns({"user": "close", "answers": ["moving"], "never_contains": "why"})))
    assert (check, expected) == ("text", 'no "why"')


def test_a_result_goes_to_the_call_that_has_its_arguments():
    results = [{"arguments": {"amount": 4}, "text": "four"}, {"arguments": {"amount": 5}, "text": "five"}, "other"]
    calls = [call("refund", amount=amount, currency="USD") for amount in (9, "5", 8, 5, 4)]
    desk, scripted = Team([Agent("front", tools=[refund])]), model(front=[*calls, "Done."])
    [case] = run(turns({"user": "Hi", "results": {"refund": results}}), of=desk, on=scripted)["results"]
    texts = [step["text"] for step in case["turns"][0]["runs"]["swarm"][0]["steps"] if step["kind"] == "tool"]
    assert (texts, RAN) == (["other", "five", "other", "five", "four"], [])


def test_each_run_of_a_case_has_a_store_of_its_own():
    def visit():
        """Count a visit."""
        RAN.append(bool(get_store().get(("visits",), "seen")))
        get_store().put(("visits",), "seen", {"seen": True})

    scripted = model(front=lambda request: "Done." if request.messages[-1].type == "tool" else call("visit"))
    case = turns({"user": "Hi"}, {"user": "Again"})
    run(case, case, of=Team([Agent("front", tools=[visit])]), on=scripted, repeat=2, concurrency=1)
    assert RAN == [False, True] * 4


def test_a_sheet_takes_the_simple_checks_and_warns_of_other_columns():
    Path("cases.csv").write_text("message,agent,never tools,never_contans\npin 7,front,sign_in,x\n")
    report = compare("cases.csv", team(), routings=["swarm"], models=[model()])
    assert failures(report) == [("tools", "no call of sign_in", 'sign_in({"pin":7})')]
    assert report["notes"][0].endswith('The nearest known one is "never_contains".')


def test_a_simulated_user_plays_until_done_and_repeats_give_pass_k():
    player = model(simulated_user=["pin 7", "close", "moving", "[DONE]"] * 2 + ["Hello [DONE]", "Bye. [DONE]"])
    case = {"goal": "Close the account.", "persona": "Curt.", "tools": ["close_account"], "agent": "money"}
    report = run(case | {"final_values": {"signed_in": True}}, user_model=player, repeat=3, concurrency=1)
    figures = report["routings"]["swarm"]
    assert figures["pass_k"] == pytest.approx({"1": 2 / 3, "2": 1 / 3, "3": 0})
    assert (RAN, figures["referee_calls"], figures["model_calls"]) == (["sign_in 7", "close moving"] * 2, 10, 12)
    assert [message.text for message in player.requests[2].messages[2:]] == ["pin 7", "So: Signed in.", "close", "Why?"]
    assert all(part in player.requests[0].text for part in ("Close the account.", "Curt."))


def test_a_simulated_user_who_never_ends_is_stopped():
    [case] = run({"goal": "Chat.", "max_turns": 2}, on=model(simulated_user=lambda _: "More"))["results"]
    [result] = case["turns"][0]["runs"]["swarm"]
    assert (result["status"], [said["user"] for said in result["conversation"]]) == ("limited", ["More", "More"])


def test_a_baseline_names_what_broke_and_whether_the_difference_is_clear():
    cases = [turns({"user": f"shop {number}", "agent": "shop"}) for number in range(8)]
    Path("before.json").write_text(json.dumps(run(*cases)))
    report = run(turns({"user": "new"}), *cases, on=model(front=lambda _: "No."), baseline="before.json", repeat=2)
    baseline = report["baseline"]
    assert (baseline["cases"], baseline["new_cases"], len(baseline["broken"]), baseline["fixed"]) == (8, 1, 8, [])
    assert "swarm before passes all checks more often (by 100 points" in baseline["verdict"][0]
    assert "swarm now makes fewer model calls (by 1.00 a turn" in baseline["verdict"][0]
    with pytest.raises(SwarmError, match="none of these cases"):
        run(turns({"user": "other"}), baseline="before.json")
    with pytest.raises(SwarmError, match="is not a report"):
        run(baseline="cases.jsonl")


def test_junit_has_a_test_for_each_case_and_keeps_text_as_text():
    odd = "]]></failure><b> &amp; \x1b"
    run(turns({"user": odd, "agent": "shop"}, id=odd), turns({"user": "shop", "agent": "shop"}), junit="out.xml")
    [suite] = ElementTree.parse("out.xml").getroot()
    shown = odd.replace("\x1b", "\ufffd")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["2", "1", "0"]
    assert [(test.get("name"), len(test)) for test in suite] == [(shown, 1), ("line 2", 0)]
    assert suite[0][0].text.splitlines()[1:] == [f"  message  {shown}", "  expected shop", "  got      front"]
    with pytest.raises(SwarmError, match=r"report\.xml"):
        run(junit="cases.jsonl")


def test_a_chart_s_axes_separate_close_points_and_none_hides_another():
    def figures(calls, rate):
        rates = {"passed": {"rate": rate, "low": rate - 0.01, "high": rate + 0.01}}
        return {"model_calls": calls, "turns": 100, "input_tokens": None, "seconds": None, "rates": rates}

    [chart] = charts_of({"a": figures(301, 0.95), "b": figures(306, 0.97), "c": figures(306, 0.97)}, "passed")
    a, b, c = chart["points"]
    assert (b["x"] - a["x"] > 140, b["rate_y"] - a["rate_y"] > 60, c["radius"] > b["radius"]) == (True, True, True)


def exported():
    with Store("threads.db") as store:
        return export_case(store, "t")


def test_a_thread_passes_its_own_replay_and_runs_no_tool_again():
    with open_chat(team(), thread="t", model=model(), db="threads.db") as chat:
        chat.send("my password is hunter2")
        chat.send("pin 7")
        first, second, third = (call["id"] for call in chat.send("refund 1 2 3").pending)
        chat.finish(decisions={first: True, second: "Too much", third: {"amount": 30}})
        chat.send("close")
        chat.send("moving")
        chat.send("staff")
        chat.reply("Try the shop.", operator="ann", hand_to="shop")
        chat.send("Hello")
    case = json.loads(exported())
    assert "hunter2" not in exported()
    assert case["results"]["sign_in"] == {
        "text": "Signed in.",
        "values": {"signed_in": True},
        "notes": {"customer": "Ada"},
    }
    assert case["turns"][1]["approve"] == {"refund": [True, "Too much", {"amount": 30}]}
    assert case["turns"][2]["answers"] == ["moving"]
    write(case)
    for report in (run(), run(threads=["t"], db="threads.db")):
        replies = [turn["runs"]["swarm"][0]["reply"] for turn in report["results"][0]["turns"]]
        assert replies[1:3] == [
            'So: [The user changed the arguments to {"amount":30}]\nRefunded 30.',
            "So: Closed: moving.",
        ]
        # The person's hand-on is a hint that the shop should have served that turn.
        assert (failures(report), replies[-1], RAN, report["notes"]) == (
            [("agent", "shop", "staff")],
            "shop here",
            [],
            [],
        )


def test_labels_replace_what_happened(monkeypatch):
    with open_chat(team(), thread="t", model=model(), db="threads.db") as chat:
        for message in ("pin 7", "shop", "Hello"):
            chat.send(message)
    verdicts = [labels.Verdict(good=False), labels.Verdict(False, "money"), labels.Verdict(good=True)]
    monkeypatch.setattr("swarm.comparison.cases.saved_threads.verdicts_in", lambda rows: verdicts)
    assert json.loads(exported())["turns"] == [
        {"user": "pin 7"},
        {"user": "shop", "agent": "money"},
        {"user": "Hello", "agent": "shop", "tools": []},
    ]
    assert failures(run(threads=["t"], db="threads.db")) == [("agent", "money", "shop")]


def test_a_thread_s_approval_inside_a_compiled_graph_is_not_given_again():
    def pay(state):
        [decision] = interrupt({"action_requests": [{"name": "pay", "args": {"euros": 5}}]})["decisions"]
        RAN.append(decision["type"])
        return {"messages": [("ai", "Settled.")]}

    desk = Team([Agent("front", graph=StateGraph(MessagesState).add_node(pay).set_entry_point("pay").compile())])
    with open_chat(desk, thread="t", model=model(), db="threads.db") as chat:
        chat.finish(decisions={chat.send("Pay").pending[0]["id"]: True})
    run(of=desk, threads=["t"], db="threads.db")
    assert (RAN, "approve" in exported()) == (["reject"], False)
