"""Recording a comparison, and running it again on the recording alone."""

import asyncio
import json
import os
import sys
from datetime import date, timedelta
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command

from swarm import Agent, SwarmError, Team, compare
from swarm.testing import ScriptedModel, call, transfer
from tests.comparison.test_compare import ask, sensible, write
from tests.helpers.bank import RAN, failures, model, obey, run, team, turns
from tests.helpers.common import KEY
from tests.helpers.provider import refuse
from tests.tools.mcp.test_servers import SERVER


def outcomes(report):
    kept = ("status", "reply", "path", "called", "passed", "model_calls", "input_tokens", "referee_calls")
    runs = (runs for case in report["results"] for turn in case["turns"] for runs in turn["runs"].values())
    return [[result[key] for key in kept] for results in runs for result in results]


def test_a_replay_needs_no_key_and_calls_neither_a_model_nor_a_tool(provider, effects):
    provider.rule = lambda seen: refuse(400, "Broken") if "repairs please" in seen.text else sensible(seen)
    cases = write(
        {"turns": [ask("money", tools=["pay"]), ask("parcels")]}, ask("repairs"), {"user": f"{KEY} shop please"}
    )
    recorded = compare(cases, record="tape")
    before = len(provider.requests), effects()
    del os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"], os.environ["SWARM_MODEL"]
    replayed = compare(cases, replay="tape")
    assert outcomes(replayed) == outcomes(recorded)
    assert [(f["model"], f["changed"], f["failures"]) for f in replayed["routings"].values()] == [
        ("test-model", 0, 1)
    ] * 3
    assert (len(provider.requests), effects()) == before
    assert KEY not in Path("tape").read_text()


def test_a_replay_covers_effects_pauses_summaries_rules_rubrics_and_simulated_users():
    def desk():
        return team(guardrails={"input": [{"rule": "It is polite."}]}, limits={"context_tokens": 600})

    scripted = model(guardrail=lambda _: "PASS", judge=lambda _: "PASS", simulated_user=["shop", "[DONE]"])
    talk = [{"user": "pin 7"}, *({"user": f"Hello {'there ' * 90}{number}"} for number in range(3))]
    talk += [{"user": "refund 4", "approve": True, "agent": "money", "final_values": {"signed_in": True}}]
    talk += [{"user": "close", "answers": ["moving"], "rubric": "It is kind.", "contains": "moving"}]
    cases = {"turns": talk}, {"turns": talk[:1]}, {"goal": "Shop.", "agent": "shop"}
    recorded = run(*cases, of=desk(), on=scripted, record="tape")
    assert {request.agent for request in scripted.requests} >= {None, "guardrail", "judge", "simulated_user"}
    replayed = run(of=desk(), replay="tape")
    assert (outcomes(replayed), failures(replayed), RAN) == (outcomes(recorded), [], [])


def test_a_changed_request_fails_once_and_shows_how():
    case = turns({"user": "refund 4"}, {"user": "Thanks"}, id="refund")
    run(case, record="tape")
    report = run(case, turns({"user": "new"}), of=team(prompt="Handle cash."), replay="tape")
    changed, missing = (got for _, _, got in failures(report))
    assert [line[:24] for line in changed.splitlines()] == [
        "The request of money has",
        "- system: Handle money.\\",
        "+ system: Handle cash.\\n",
    ]
    assert (missing, report["routings"]["swarm"]["changed"]) == ("The case is not in the recording.", 3)


def test_a_change_that_a_guardrail_absorbs_fails_too():
    def desk(rule):
        return team(guardrails={"input": [{"rule": rule}]})

    run(turns({"user": "Hi", "status": "blocked"}), of=desk("Be brief."), on=model(guardrail=["BLOCK"]), record="tape")
    [(_, _, got)] = failures(run(of=desk("Be kind."), replay="tape"))
    assert "Be kind." in got


def test_another_day_and_a_prompt_with_the_date_and_the_thread_s_id_change_nothing():
    desk = team(prompt=lambda thread: f"Thread {thread.id}, on {date.today():%A %d %B %Y} ({date.today()}).")
    run(turns({"user": "refund 4", "agent": "money"}), of=desk, record="tape")
    text, today = Path("tape").read_text(), date.today()
    for form in ("%Y-%m-%d", "%d %B %Y", "%A"):
        text = text.replace(f"{today:{form}}", f"{today - timedelta(days=40):{form}}")
    Path("tape").write_text(text)
    report = run(of=desk, replay="tape")
    assert (failures(report), report["routings"]["swarm"]["passed"]) == ([], 1)


def test_parallel_work_ends_in_the_recorded_order():
    second_done = asyncio.Event()

    async def mark(name: str):  # Declared to return a Command, its calls would run one at a time.
        """Set the value. The first call ends last."""
        if name == "first":
            await second_done.wait()
            await asyncio.sleep(0.05)
        second_done.set()
        return Command(update={"last": name})

    desk = Team([Agent("front", tools=[mark])])
    scripted = ScriptedModel(front=[[call("mark", name="first"), call("mark", name="second")], "Done."])
    assert (
        failures(run(turns({"user": "Go", "final_values": {"last": "first"}}), of=desk, on=scripted, record="t")) == []
    )
    assert failures(run(of=desk, replay="t")) == []


def test_on_enter_and_compiled_graphs_are_not_run_again():
    def load_plan(thread):
        RAN.append("on_enter")
        thread.values["plan"] = "gold"

    def answer(state):
        RAN.append("graph")
        return {"messages": [AIMessage("From the graph.")]}

    graph = StateGraph(MessagesState).add_node(answer).set_entry_point("answer").compile()
    desk = Team(
        [Agent("front", handoffs=["shop"]), Agent("shop", description="Sells.", graph=graph, on_enter=load_plan)]
    )
    scripted = ScriptedModel(front=lambda request: "Done." if "graph" in request.text else transfer("shop"))
    case, both = turns({"user": "Hi", "agent": "shop", "final_values": {"plan": "gold"}}), ["swarm", "supervisor"]
    recorded = run(case, of=desk, on=scripted, record="tape", routings=both, concurrency=1)
    assert RAN == ["on_enter", "graph"] * 2
    replayed = run(of=desk, replay="tape", routings=both)
    assert (outcomes(replayed), failures(replayed), RAN) == (outcomes(recorded), [], [])


def test_a_replay_starts_no_mcp_server_and_the_recording_has_none_of_its_secrets():
    def desk(command):
        server = {"command": command, "args": [SERVER], "env": {"SHOP_TOKEN": "${SHOP}"}, "tools": ["setting"]}
        return Team([Agent("front", mcp=["shop"])], mcp={"shop": server})

    os.environ["SHOP"] = "a-token-of-the-shop"
    scripted = ScriptedModel(front=[call("setting", name="SHOP_TOKEN"), obey])
    recorded = run(turns({"user": "Hi", "tools": ["setting"]}), of=desk(sys.executable), on=scripted, record="tape")
    assert outcomes(recorded)[0][1] == "So: [hidden]"
    assert os.environ.pop("SHOP") not in Path("tape").read_text()
    replayed = run(of=desk("no-such-program"), replay="tape")
    assert (failures(replayed), outcomes(replayed)[0][1]) == ([], "So: [hidden]")


def test_a_replay_of_fast_routing_loads_no_encoder_and_notices_new_examples(monkeypatch):
    def desk(example):
        return Team([Agent("front", handoffs=["shop"]), Agent("shop", description="Sells.", examples=[example])])

    with monkeypatch.context() as patch:
        patch.setattr("swarm.graph.routing.similarity.nearest_example", lambda *_: "shop")
        run(turns({"user": "Hi", "agent": "shop"}), of=desk("Buy"), routings=["swarm+fast"], record="tape")
    assert failures(run(of=desk("Buy"), routings=[], replay="tape")) == []
    [(_, _, got)] = failures(run(of=desk("Sell"), routings=[], replay="tape"))
    assert "+ examples and edges" in got


@pytest.mark.parametrize("guard", [{"conditions": {"shop": lambda thread: False}}, {"approve": ["transfer_to_shop"]}])
def test_a_replay_of_fast_routing_runs_the_guards_of_its_edges(guard, monkeypatch):
    def desk(**guard):
        return Team([Agent("front", handoffs=["shop"], **guard), Agent("shop", description="Sells.")])

    with monkeypatch.context() as patch:
        patch.setattr("swarm.graph.routing.similarity.nearest_example", lambda *_: "shop")
        run(turns({"user": "Hi", "agent": "shop"}), of=desk(), routings=["swarm+fast"], record="tape")
    assert failures(run(of=desk(conditions={"shop": lambda thread: True}), routings=[], replay="tape")) == []
    [(_, _, got)] = failures(run(of=desk(**guard), routings=[], replay="tape"))
    assert got.startswith("A request of front is new.")


@pytest.mark.parametrize("secret", ['first"second', "first\\second", "first\nsecond", 'first"é"second'])
def test_a_secret_is_hidden_in_its_escaped_forms(secret):
    def settings(given: str):
        """Read the settings."""
        return json.dumps({"password": secret, "nested": json.dumps([secret])})

    os.environ["SHOP_PASSWORD"] = secret
    desk = Team([Agent("front", tools=[settings])])
    scripted = ScriptedModel(front=[call("settings", given=secret), call("settings", given=json.dumps(secret)), obey])
    run(turns({"user": "Hi"}), of=desk, on=scripted, record="tape")
    assert "first" not in Path("tape").read_text()
    assert failures(run(of=desk, replay="tape")) == []


def test_a_secret_that_is_also_a_name_in_the_team_does_not_spoil_the_recording():
    def postgres_login(password: str):
        """Log in."""
        return "Connected to db://app:postgres@db."

    server = {"command": sys.executable, "args": [SERVER], "tools": ["setting"]}
    agents = [
        Agent("front", handoffs=["postgres"]),
        Agent("postgres", description="Data.", tools=[postgres_login], mcp=["postgres"]),
    ]
    desk = Team(agents, mcp={"postgres": server})
    os.environ.update(POSTGRES_PASSWORD="postgres", OTHER_PASSWORD="password")
    scripted = ScriptedModel(
        front=lambda request: "Done." if "Logged" in request.text else transfer("postgres"),
        postgres=lambda request: "Logged." if "Connected" in request.text else call("postgres_login", password="x"),
    )
    case, both = turns({"user": "Hi", "agent": "postgres", "tools": ["postgres_login"]}), ["swarm", "supervisor"]
    recorded = run(case, of=desk, on=scripted, record="tape", routings=both)
    replayed = run(of=desk, replay="tape", routings=both)
    assert (outcomes(replayed), failures(replayed)) == (outcomes(recorded), [])
    assert "app:postgres" not in Path("tape").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"record": "cases.jsonl"}, "is not a recording, so it was not changed"),
        ({"replay": "cases.jsonl"}, "is not a recording"),
        ({"replay": "tape", "record": "other"}, "not both"),
        ({"replay": "tape", "repeat": 2}, "--repeat 1"),
        ({"replay": "tape", "routings": ["single"]}, "no run of single"),
        ({"replay": "tape", "route_only": True}, "without --route-only"),
    ],
)
def test_a_recording_that_cannot_serve_is_refused(options, cause):
    run(turns({"user": "Hi"}), record="tape")
    with pytest.raises(SwarmError, match=cause):
        run(**options)
    assert json.loads(Path("cases.jsonl").read_text())["turns"] == [{"user": "Hi"}]


def test_the_command_prints_a_change_and_exits_with_1(provider, swarm):
    provider.rule = sensible
    report = compare(write(ask("shop"), ask("money")), routings=["swarm"], record="tape")
    Path("before.json").write_text(json.dumps(report))
    cases = write(ask("shop"), {"user": "money \x1b[2J please", "agent": "money"})
    done = swarm("compare", cases, "--replay", "tape", "--baseline", "before.json", "--html", "r.html", code=1)
    assert done.stdout.splitlines()[:6] == [
        "FAILED line 2, turn 1 · swarm · turn",
        "  message  money ␛[2J please",
        "  expected no error",
        "  got      The request of front has changed since it was recorded.",
        "           - user: money please",
        "           + user: money ␛[2J please",
    ]
    assert "Against before.json, with 1 of its cases, and 1 new:" in done.stdout
    assert "has changed since it was recorded" in Path("r.html").read_text()
