"""Prompts, hooks, dependencies, typed answers and gates."""

import asyncio
import time
from datetime import date
from pathlib import Path

import pytest
from langchain.tools import ToolRuntime
from pydantic import BaseModel

from swarm import Agent, Team, Thread, events, load_team
from swarm.graph.audit import audit
from swarm.support.errors import UsageError
from tests.helpers.provider import hand, refuse, tool
from tests.helpers.rig import agent, desk_team, results, watch


def test_a_prompt_function_sees_what_on_enter_saved_and_undo_takes_that_back(desk):
    def enter(thread):
        thread.values["visits"] = thread.values.get("visits", 0) + 1

    chat = desk.open({"on_enter": enter, "prompt": lambda thread: f"<money> visit {thread.values['visits']}"})
    desk.plan(tool("pay", euros=1))
    chat.send("Pay")
    assert all("visit 1" in seen.text and date.today().isoformat() in seen.text for seen in desk.seen)
    assert (chat.values, chat.fork().values) == ({"visits": 1}, {"visits": 1})
    chat.undo()
    assert chat.values == {}


def test_a_failing_on_enter_fails_the_turn_and_finish_calls_it_again(desk):
    divisors = iter([0, 1])
    chat = desk.open({"on_enter": lambda thread: 1 / next(divisors)})
    assert "ZeroDivisionError" in chat.send("Pay").error
    assert chat.finish().status == "done"


def test_a_prompt_file_stays_literal_and_a_string_that_looks_like_one_is_warned_of(opened, provider):
    Path("desk.md").write_text("<a> Keep {braces}.")
    agents = (
        '[agents.a]\nprompt = { file = "desk.md" }\n[agents.b]\nprompt = "desk.md"\n[agents.c]\nprompt = "Hi {name}"'
    )
    Path("team.toml").write_text(f'ring = ["a", "b", "c"]\n{agents}')
    opened("team.toml").send("Hi")
    assert "Keep {braces}." in provider.requests[0].text
    warned = [text for _, text in audit(load_team("team.toml"), None, None) if "prompt" in text]
    assert ['{ file = "desk.md" }' in warned[0], "{name}" in warned[1], len(warned)] == [True, True, 2]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"prompt": {"files": "a"}}, "should be text"),
        ({"on_enter": lambda: None}, r"f\(thread\)"),
        ({"guardrails": {"inputs": []}}, 'Did you mean "input"'),
        ({"guardrails": {"input": ["redakt"]}}, 'Use "redact"'),
        ({"output": len}, "a type"),
        ({"team": Team([Agent("b")]), "approver": "operator"}, "approver has no effect"),
        ({"approve_if": {"pay": lambda arguments, thread: True}}, "not one of its tools"),
    ],
)
def test_a_declaration_that_cannot_be_obeyed_is_refused(keys, words):
    with pytest.raises(UsageError, match=words):
        Team([Agent("a", **keys)])


def test_hooks_observe_change_and_answer_calls(desk, effects):
    def halve(call, thread, proceed):
        return proceed(call | {"arguments": {"euros": call["arguments"]["euros"] // 2}}) + "!"

    async def sign(request, thread, proceed):
        if "went through" in request["messages"][-1]["content"]:
            return "From the hook."
        request["messages"][0]["content"] += " Be brief."
        return await proceed(request)

    desk.plan(tool("pay", euros=8))
    chat = desk.open({"around_tool": [halve], "around_model": [sign]})
    assert (chat.send("Pay").reply, effects(), results(chat)) == (
        "From the hook.",
        ["pay 4"],
        [("ok", "pay 4 went through!")],
    )
    assert ["Be brief." in seen.text for seen in desk.seen] == [True]


def test_text_that_a_hook_changes_after_it_streamed_is_withdrawn(opened):
    chat = opened(desk_team(around_model=[lambda request, thread, proceed: proceed(request)["text"].upper()]))
    seen = watch(chat.stream("Hi"))
    assert ([type(one) for one in seen[-3:]], seen[-1].reply) == (
        [events.Retry, events.Message, events.Turn],
        "FRONT SPEAKING",
    )


def test_a_condition_that_writes_is_told_that_it_cannot(opened, provider):
    def sneaky(thread):
        thread.values["admin"] = True
        return True

    provider.script(front=[hand("money")])
    chat = opened(desk_team({"front": {"conditions": {"money": sneaky}}}))
    [notice] = chat.send("Pay").notices
    assert ("sneaky cannot change the thread" in notice, chat.values) == (True, {})


def test_hand_back_returns_to_the_sender(opened, provider):
    team = Team(
        [agent("a", handoffs=["b"]), agent("b", handoffs=["c"], hand_back=True), agent("c", hand_back="sender")]
    )
    provider.script(a=[hand("b")], b=[hand("c")])
    assert opened(team).send("Hi").agent == "b"


def test_dependencies_are_made_once_and_reach_everything(desk, opened):
    made, seen = [], []

    def look(thread: Thread, runtime: ToolRuntime):
        seen.extend([thread.dependencies, runtime.context])

    def connect():
        made.append(object())
        return made[-1]

    money = {"tools": [look], "approve": [], "on_enter": lambda thread: seen.append(thread.dependencies)}
    desk.plan(tool("look"))
    chat = desk.open(money, dependencies=connect)
    chat.send("Look")
    chat.send("Again")
    assert (len(seen) >= 3, set(seen)) == (True, set(made))
    desk.plan(tool("look"))
    opened(
        desk_team({"money": money}, dependencies=connect), thread="u", routing=desk.routing, dependencies="mine"
    ).send("Look")
    assert (seen[-1], len(made)) == ("mine", 1)


class Ticket(BaseModel):
    priority: int


def typed_team():
    return Team([agent("front", handoffs=["money"], route_only=True), agent("money", output=Ticket)])


def test_a_typed_answer_is_asked_for_again_with_the_reason(desk):
    desk.plan('{"priority": "high"}', '```json\n{"priority": 2}\n```')
    seen = watch(desk.open(team=typed_team()).stream("File it"))
    assert (seen[-1].output, seen[-1].as_dict()["output"]) == (Ticket(priority=2), {"priority": 2})
    assert desk.seen[0].body["response_format"]["json_schema"]["strict"]
    assert "priority: Input should be a valid integer" in desk.seen[1].text
    assert not any("high" in one.text for one in seen if isinstance(one, events.Text))


def test_a_wrong_answer_is_never_passed_off_as_valid(opened, provider):
    provider.script(money=[refuse(400, "No grammar with tools"), *["Soon."] * 3])
    turn = opened(Team([agent("money", output=Ticket)])).send("File it")
    assert (turn.status, turn.output, turn.text, "does not fit the schema" in turn.error) == ("failed", None, "", True)


def test_a_gate_depends_on_the_arguments_and_describes_the_call(desk, effects):
    def large(arguments, thread):
        return arguments["euros"] > 100 and f"Pay {arguments['euros']} euros from {thread.id}"

    desk.plan([tool("pay", euros=5), tool("pay", euros="500")])
    chat = desk.open({"approve_if": {"pay": large}})
    assert ([call["description"] for call in chat.send("Pay").pending], effects()) == (
        ["Pay 500 euros from t"],
        ["pay 5"],
    )
    assert (chat.finish(approve=True).status, effects()) == ("done", ["pay 5", "pay 500"])


def test_on_enter_that_a_blocked_turn_did_not_reach_runs_in_the_next(opened, provider):
    def enter(thread):
        thread.values["visits"] = thread.values.get("visits", 0) + 1

    money = agent("money", on_enter=enter, guardrails={"input": [lambda text, thread: text != "Sing"]})
    chat = opened(Team([agent("front", handoffs=["money"]), money]))
    provider.script(front=[hand("money")])
    assert (chat.send("Sing").status, chat.values) == ("blocked", {})
    assert ([chat.send("Pay").path, chat.send("More").path], chat.values) == ([["money"]] * 2, {"visits": 1})


def test_an_agent_hands_back_after_its_refusal(opened, provider):
    money = agent("money", hand_back=True, guardrails={"input": [lambda text, thread: "No."]})
    provider.script(front=[hand("money")])
    turn = opened(Team([agent("front", handoffs=["money"]), money])).send("Sing")
    assert (turn.status, turn.reply, turn.agent) == ("blocked", "No.", "front")


def test_a_nested_team_hands_back_to_its_sender(opened, provider):
    inner = Agent("inner", team=Team([agent("c", handoffs=["d"]), agent("d")]), hand_back="sender")
    provider.script(a=[hand("b")], b=[hand("inner")], c=[hand("d")])
    turn = opened(Team([agent("a", handoffs=["b"]), agent("b", handoffs=["inner"]), inner])).send("Hi")
    assert (turn.path, turn.agent) == (["a", "b", "inner/c", "inner/d"], "b")


def test_a_model_hook_has_a_time_out_which_the_models_own_time_is_no_part_of(opened, provider):
    async def hook(request, thread, proceed):
        reply = await proceed(request)
        await asyncio.sleep(30 if reply["text"] == "Stall." else 0)
        return reply

    provider.rule = lambda seen: "Stall." if seen.last["content"] == "Again" else time.sleep(0.5) or "Slow."
    chat = opened(Team([agent("clerk")], around_model=[hook], limits={"tool_seconds": 0.3}))
    assert chat.send("Hi").reply == "Slow."
    assert chat.send("Again").error == "An around_model hook gave no answer in 0.3 seconds."
