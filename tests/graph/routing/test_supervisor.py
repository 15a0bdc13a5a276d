"""A supervisor delegates, hears reports, fans out, and is stopped."""

import asyncio
import json
import re

import pytest

from swarm import Team, open_chat
from swarm.testing import ScriptedModel, call, transfer
from tests.helpers.provider import hand, refuse, tool
from tests.helpers.rig import agent, desk_team


def decision(choice, message=""):
    return json.dumps({"next": choice, "message": message})


@pytest.fixture
def boss(opened):
    def boss(agents=None, limits=None, **supervisor):
        return opened(desk_team(agents, routing="supervisor", supervisor=supervisor, limits=limits or {}))

    return boss


def test_a_supervisor_sees_descriptions_and_examples_and_workers_hold_no_handoffs(boss, provider):
    provider.script(front=[hand("parcels", "find 7"), "On its way."])
    turn = boss({"parcels": {"examples": ["Where is my box?"]}, "front": {"handoffs": ["money"]}}).send("Where?")
    asked, worked, heard = provider.requests
    assert (turn.path, turn.reply, turn.agent) == (["front", "parcels", "front"], "On its way.", "front")
    assert all(words in asked.text for words in ("Finds parcels.", "Where is my box?"))
    assert (worked.tools, "find 7" in worked.last["content"]) == ({"locate"}, True)
    assert not any(message.get("tool_calls") for message in worked.body["messages"])
    assert heard.last["content"] == "parcels speaking"


@pytest.mark.parametrize("report", ["last", "history"])
def test_a_report_is_the_last_message_or_the_history_and_only_the_answer_is_forwarded(boss, provider, report):
    answer = "Step 1:  wait.\n\n" + "More. " * 500
    provider.script(front=[hand("parcels"), tool("forward_message", agent="parcels")])
    provider.script(parcels=[tool("locate", parcel="7"), answer])
    chat = boss(report=report, limits={"result_characters": 1000})
    turn = chat.send("Where?")
    assert (turn.reply, turn.model_calls, chat.history()[-1]["agent"]) == (answer, 4, "parcels")
    assert ("locate 7 went through" in provider.requests[-1].text) == (report == "history")
    chat.send("Thanks")
    assert provider.requests[-1].text.count("Step 1") == 1


@pytest.mark.parametrize("arguments", [{"agent": "shop"}, {"agent": "nobody"}, {}, {"agent": ["money"]}], ids=str)
def test_only_a_report_that_exists_can_be_forwarded(boss, provider, arguments):
    provider.script(front=[hand("money"), tool("forward_message", **arguments)])
    assert boss().send("Hi").reply == "front speaking"
    assert "There is: money" in provider.requests[-1].last["content"]


def test_a_structured_decision_can_only_name_a_worker_or_finish(boss, provider):
    provider.script(
        front=[decision("shop", "socks"), f"```json\n{decision('FINISH')}\n```", decision("FINISH", "Bye.")]
    )
    chat = boss(decide="structured")
    assert [chat.send(text).reply for text in ("Socks", "Thanks")] == ["shop speaking", "Bye."]
    schema = provider.requests[0].body["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["next"]["enum"] == ["money", "parcels", "repairs", "shop", "FINISH"]
    assert "tool_calls" not in str([seen.body for seen in provider.requests])


@pytest.mark.parametrize(
    "wrong", ["I think shop.", decision("shops"), decision("FINISH"), '{"next": ["shop"]}', "[]", '{"next": "shop"']
)
def test_a_wrong_decision_is_asked_for_again_and_then_as_a_call(boss, provider, wrong):
    provider.rule = lambda seen: "response_format" in seen.body and not provider.to("money") and wrong
    provider.script(front=[hand("money"), decision("FINISH", "Paid.")])
    turn = boss(decide="structured").send("Hi")
    assert (turn.path, turn.reply) == (["front", "money", "front"], "Paid.")


def test_a_decision_that_stays_wrong_is_neither_followed_nor_shown(boss, provider):
    provider.rule = lambda seen: decision("shops", "socks")
    turn = boss(decide="structured").send("Hi")
    assert (turn.status, turn.path, turn.reply) == ("failed", ["front"], "")


@pytest.mark.parametrize("words", ["This response_format type is unavailable now", "Bad request"])
@pytest.mark.parametrize("reply", [decision("shop"), hand("shop")], ids=["json", "call"])
def test_a_provider_without_structured_output_is_still_supervised(boss, provider, words, reply):
    provider.rule = lambda seen: "response_format" in seen.body and refuse(400, words)
    provider.script(front=[reply, decision("FINISH")])
    assert boss(decide="structured").send("Hi").reply == "shop speaking"


@pytest.mark.parametrize("decide", ["tools", "structured"])
@pytest.mark.parametrize("varies", [True, False])
def test_a_supervisor_that_never_finishes_is_stopped_with_what_there_is(boss, provider, decide, varies):
    def again(seen):
        task = str(len(provider.requests) * varies)
        return seen.agent == "front" and (hand("shop", task) if decide == "tools" else decision("shop", task))

    provider.rule = again
    turn = boss(decide=decide).send("Hi")
    assert (turn.status, len(provider.to("shop"))) == ("limited", 8 if varies else 3)
    assert turn.reply.endswith("\n\nshop speaking")


def test_a_failing_branch_loses_neither_the_others_nor_its_own_work(boss, provider):
    provider.script(front=[[hand("money"), hand("shop")]], money=[tool("pay", euros=1), refuse(400, "Broken")])
    assert boss().send("Hi").status == "done"
    assert all(words in provider.requests[-1].text for words in ("Broken", "pay 1 went through", "shop speaking"))


def test_each_branch_has_its_own_budget_and_a_fan_out_is_one_round(boss, provider):
    provider.script(front=[[hand("money", str(n)) for n in range(5)]])
    provider.rule = lambda seen: "pay" in seen.tools and tool("pay", euros=len(provider.requests))
    turn = boss(limits={"model_calls": 3, "handoffs": 1}).send("Hi")
    assert (turn.status, len(provider.to("money"))) == ("done", 15)


@pytest.mark.slow
def test_two_hundred_items_are_mapped_under_the_concurrency_limit_and_reduced():
    running, peaks = set(), []

    async def square(n: int):
        running.add(n)
        peaks.append(len(running))
        while len(peaks) < 10:
            await asyncio.sleep(0.01)
        running.remove(n)
        return f"square={n * n}"

    def work(request):
        last = request.messages[-1]
        return last.text if last.type == "tool" else call("square", n=int(last.text.split()[-1]))

    model = ScriptedModel(
        boss=[
            [transfer("worker", f"Square {n}") for n in range(200)],
            lambda request: str(sum(map(int, re.findall(r"square=(\d+)", request.text)))),
        ],
        worker=work,
    )
    team = Team([agent("boss", handoffs=["worker"]), agent("worker", tools=[square])], limits={"concurrency": 10})
    with open_chat(team, model=model, routing="supervisor", db=":memory:") as chat:
        turn = chat.send("Add the squares below 200")
    assert (turn.reply, turn.model_calls, max(peaks)) == (str(sum(n * n for n in range(200))), 402, 10)
    assert max(len(request.text) for request in model.requests if request.agent == "worker") < 500
