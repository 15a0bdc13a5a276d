"""Comparing routings."""

import json
import os
import signal
import threading
from pathlib import Path

import pytest

from swarm import SwarmError, compare
from tests.helpers.common import KEY, until
from tests.helpers.provider import TOKENS_IN, TOKENS_OUT, Answer, hand, refuse, tool

CALLS = {"money": ("pay", {"euros": 1}), "parcels": ("locate", {"parcel": "7"})}


def sensible(seen):
    """Serves "money please" or "parcels please" with that agent and its tool, under any routing."""
    asked = [m["content"] for m in seen.body["messages"] if m["role"] == "user" and "please" in m["content"]]
    wanted, last = asked[-1].split(" please")[0].split()[-1], seen.last["content"]
    if seen.agent in (wanted, "all"):
        name, arguments = CALLS.get(wanted, (None, None))
        return tool(name, **arguments) if name and "went through" not in last else f"Served by {wanted}"
    return tool("forward_message", agent=wanted) if "Served by" in last else hand(wanted)


@pytest.fixture(autouse=True)
def decides_sensibly(provider):
    provider.rule = sensible


def write(*cases, name="cases.jsonl"):
    Path(name).write_text("".join(json.dumps(case if "turns" in case else {"turns": [case]}) + "\n" for case in cases))
    return name


def ask(agent, **more):
    return {"user": f"{agent} please", "agent": agent, **more}


def test_the_counts_equal_those_that_the_endpoint_saw(provider, swarm, effects):
    cases = write(
        {"turns": [ask("money", tools=["pay"], contains=["SERVED"]), ask("parcels", tools=["pay"])]}, ask("shop")
    )
    reported = {}
    for routing in ("swarm", "supervisor", "single"):
        provider.requests.clear()
        hiccups = iter([refuse(500, "Hiccup")])
        provider.rule = lambda seen, hiccups=hiccups: next(hiccups, None) or sensible(seen)
        figures = swarm.json("compare", cases, "--routing", routing)["routings"][routing]
        billed = len(provider.requests) - 1
        assert figures["model_calls"] == len(provider.requests)
        assert (figures["input_tokens"], figures["output_tokens"]) == (billed * TOKENS_IN, billed * TOKENS_OUT)
        keys = ("turns", "routed_right", "tools_right", "contains_right", "passed", "handoffs", "model_calls")
        reported[routing] = [figures[key] for key in keys]
    assert reported == {
        "swarm": [3, 3, 1, 1, 2, 3, 9],
        "supervisor": [3, 3, 1, 1, 2, 3, 12],
        "single": [3, None, 1, 1, 1, 0, 6],
    }
    assert not Path(os.environ["SWARM_DB"]).exists()


def test_the_verdict_claims_only_what_the_cases_show(provider):
    few = compare(write(*[ask("money")] * 3), routings=["swarm", "supervisor"])
    assert few["verdict"] == ["swarm against supervisor: no clear difference. There are too few cases to tell."]
    many = compare(write(*[ask("money")] * 14), routings=["swarm", "supervisor"])
    assert "no clear difference in accuracy; swarm makes fewer model calls (by 1.00 a turn" in many["verdict"][0]
    rate = many["routings"]["swarm"]["rates"]["routed_right"]
    assert (rate["right"], rate["of"], round(rate["low"], 3), rate["high"]) == (14, 14, 0.785, 1)


def test_repeats_measure_stability_and_do_not_narrow_the_intervals(provider):
    cases = write(ask("money"), ask("shop"), {"user": "shop please", "agent": "money"})
    once, often = (compare(cases, routings=["swarm"], repeat=n)["routings"]["swarm"] for n in (1, 4))
    assert (once["stability"], often["stability"], often["turns"]) == (None, 1, 12)
    assert often["rates"]["routed_right"]["low"] == pytest.approx(once["rates"]["routed_right"]["low"])
    whims = iter(["I keep this one."])
    provider.rule = lambda seen: next(whims, None) or sensible(seen)
    assert compare(cases, routings=["swarm"], repeat=2)["routings"]["swarm"]["stability"] == pytest.approx(2 / 3)


def test_failures_count_against_their_routing(provider, swarm):
    provider.rule = lambda seen: refuse(400, "Broken") if "forward_message" in seen.tools else sensible(seen)
    cases = write(*[ask("money")] * 8)
    done = swarm("compare", cases, "--routing", "swarm", "--routing", "supervisor", "--fail-under", "90", code=1)
    shown = " ".join(done.stdout.split())
    assert "right agent 100% (68–100) 0% (0–32)" in shown
    assert "failures 0 8" in shown
    assert "swarm reaches the right agent more often" in shown
    assert "fewer model calls" not in shown
    assert "supervisor passed 0.0%" in done.stderr
    swarm("compare", cases, "--routing", "swarm", "--fail-under", "0.9", "--limit", "2")


def test_gated_tools_are_denied_and_given_results_replace_real_calls(provider, effects):
    provider.rule = lambda seen: None
    both = [tool("send_abroad", euros=9), tool("pay", euros=1)]
    provider.script(front=[hand("money")], money=[both], all=[both])
    case = ask("money", tools=["send_abroad", "pay"], results={"pay": "pretend-receipt"})
    figures = compare(write(case), routings=["swarm", "single"])["routings"]
    assert [figures[name]["tools_right"] for name in figures] == [1, 1]
    assert (effects(), "pretend-receipt" in provider.requests[-1].text) == ([], True)


def test_route_only_stops_at_the_decision_and_runs_no_tool(provider, effects):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "agent": "parcels", "content": "said-before"}]
    cases = write(
        {"history": history, "turns": [ask("money", tools=["pay"])]}, {"turns": [ask("parcels"), ask("money")]}
    )
    report = compare(cases, route_only=True)
    figures = report["routings"]
    assert [(f["routed_right"], f["model_calls"], f["tools_right"]) for f in figures.values()] == [
        (3, 6, None),
        (3, 3, None),
        (None, 3, None),
    ]
    assert {found["measure"] for found in report["differences"]} == {"routed_right"}
    assert report["results"][0]["turns"][0]["runs"]["swarm"][0]["path"] == ["parcels", "money"]
    assert (effects(), "said-before" in provider.to("parcels")[0].text + provider.to("money")[0].text) == ([], True)


def test_a_two_part_request_needs_both_agents(provider):
    provider.rule = lambda seen: None
    provider.script(front=[[hand("shop"), hand("repairs")], hand("shop")])
    case = {"user": "Two things", "agent": ["repairs", "shop"]}
    assert compare(write(case, case), routings=["swarm"], concurrency=1)["routings"]["swarm"]["routed_right"] == 1


def test_models_are_compared_too(provider):
    figures = compare(write(ask("shop")), routings=["swarm"], models=["big", "small"])["routings"]
    assert list(figures) == ["swarm @ big", "swarm @ small"]
    assert sorted(seen.body["model"] for seen in provider.requests) == ["big", "big", "small", "small"]


def test_saved_threads_are_replayed_without_running_their_tools_again(chat, swarm, effects):
    chat.send("money please")
    chat.send("parcels please")
    before = (chat.history(), effects())
    figures = swarm.json("compare", "--threads", "t")["routings"]
    assert [(f["turns"], f["passed"]) for f in figures.values()] == [(2, 2)] * 3
    assert (chat.history(), effects()) == before


def test_the_repl_compares_one_message_and_leaves_the_thread_alone(chat, swarm):
    chat.send("money please")
    before = chat.history()
    shown = swarm("resume", "t", stdin="/compare shop please\n").stdout
    assert [line.count("Served by shop") for line in shown.splitlines() if "Served" in line] == [3]
    assert "money → shop" in shown
    assert (chat.history(), len(swarm.json("threads", "list"))) == (before, 1)


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_carries_on_where_it_stopped(provider, swarm, effects, blow):
    never = threading.Event()
    provider.rule = lambda seen: Answer(hold=never) if "shop please" in seen.text else sensible(seen)
    command = ("compare", write(ask("money"), ask("parcels"), ask("shop")), "--routing", "swarm", "--concurrency", "1")
    process = swarm.start(*command)
    until(lambda: len(provider.requests) == 7)
    process.send_signal(blow)
    assert process.wait(60) in (130, -9)
    provider.rule = sensible
    assert swarm.json(*command)["routings"]["swarm"]["routed_right"] == 3
    assert effects() == ["pay 1", "locate 7"]
    swarm(*command)
    assert len(effects()) == 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"turns": [', "is not JSON"),
        ("[1]", "the case"),
        ('{"turns": []}', "turns"),
        ('{"turns": [{"agent": "shop"}]}', "turns.0.user: Field required"),
        ('{"turns": [{"user": " "}]}', "empty"),
        ('{"turns": [{"user": "Hi", "agent": "mony"}]}', 'Did you mean "money"'),
        ('{"turns": [{"user": "Hi", "agnet": "money"}]}', 'Did you mean "agent"'),
        ('{"turns": [{"user": "Hi", "results": {"pai": "x"}}]}', 'Did you mean "pay"'),
        ('{"id": "a", "turns": [{"user": "Hi"}]}', "another case"),
        ('{"values": {"n": NaN}, "turns": [{"user": "Hi"}]}', "JSON data"),
    ],
)
def test_a_bad_line_is_reported_with_its_number_before_any_model_is_called(provider, line, cause):
    Path("cases.jsonl").write_text('{"id": "a", "turns": [{"user": "Hi", "note": "mine"}]}\n\n' + line)
    with pytest.raises(SwarmError, match=f"cases.jsonl, line 3.*{cause}"):
        compare("cases.jsonl", limit=1)
    assert not provider.requests


@pytest.mark.parametrize(
    "saved",
    [
        'message,agent\r\n"Café, ""now""\r\nshop please",shop\r\n,\r\n'.encode("utf-8-sig"),
        'Expected agent;User message;;\nShop ;"Café, ""now""\nshop please";;\n'.encode("cp1252"),
        'Text\tAgent\r\n"Café, ""now""\nshop please"\tshop\r\n'.encode("utf-16"),
        'Routing cases,\n,\nmessage,agent\n"Café, ""now""\nshop please",shop\n'.encode(),
        'sep=;\ruser;agent;remark\r"Café, ""now""\rshop please";shop;fine'.encode(),
        '"Café, ""now""\nshop please",shop\n'.encode(),
    ],
)
def test_a_csv_is_read_as_spreadsheets_save_it(saved):
    Path("cases.csv").write_bytes(saved)
    [case] = compare("cases.csv", routings=["swarm"])["results"]
    assert (case["turns"][0]["user"], case["turns"][0]["agent"]) == ('Café, "now"\nshop please', ["shop"])


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ('user,agent\n"two\nlines",shop\nHi,shopp\n', 'line 4.*Did you mean "shop"'),
        ("user,agent\nHi, there,shop\n", "line 2.*more cells"),
        ('user,agent\n"Hi,shop\n', "line 2.*stray quote"),
        ("what,who\nHi,shop\n", "line 1.*name the columns"),
        ("message,who\nHi,shop\n", 'line 2.*no column is headed "agent"'),
        ("user,agent\n", "no cases"),
    ],
)
def test_a_bad_csv_row_is_named(saved, cause):
    Path("cases.csv").write_text(saved)
    with pytest.raises(SwarmError, match=cause):
        compare("cases.csv")


def test_with_no_argument_the_team_s_own_cases_are_run(provider, swarm):
    provider.rule = lambda seen: None
    swarm("init")
    assert "6 cases · model-labelled" in swarm("compare", "--team", "team.toml").stdout


@pytest.mark.parametrize("second", [[ask("shop"), {"user": "shop please", "agent": "money"}], [ask("shop")]])
def test_repeats_do_not_narrow_the_interval_of_cases_with_several_turns(second):
    cases = write({"turns": [ask("shop"), {"user": "shop please", "agent": "money"}]}, {"turns": second})
    once, often = (compare(cases, routings=["swarm"], repeat=n)["routings"]["swarm"]["rates"] for n in (1, 3))
    assert often["routed_right"]["low"] == pytest.approx(once["routed_right"]["low"])


def test_a_routing_that_no_check_applies_to_is_not_rated_on_its_failures_alone(provider, swarm):
    provider.rule = lambda seen: refuse(400, "No") if seen.agent == "all" and "money please" in seen.text else None
    command = ("compare", write(ask("money"), *[ask("front")] * 3), "--routing", "swarm", "--routing", "single")
    single = swarm.json(*command, "--fail-under", "70")["routings"]["single"]
    assert (single["rates"]["passed"], single["failures"]) == (None, 1)
    assert "single passed 75.0%" in swarm(*command, "--fail-under", "80", code=1).stderr


def test_a_threshold_with_nothing_to_judge_is_refused_before_any_model_is_called(provider, swarm):
    cases = write({"user": "shop please", "contains": "Served"})
    assert "nothing to judge" in swarm("compare", cases, "--route-only", "--fail-under", "90", code=2).stderr
    assert not provider.requests


@pytest.mark.slow
def test_a_key_in_a_case_is_not_in_the_report(swarm):
    assert KEY not in swarm("compare", write({"user": f"{KEY} shop please"}), "--routing", "single", "--json").stdout
