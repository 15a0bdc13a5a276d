"""A yes covers only what was seen, a repeat undoes nothing, and no command does more than it was asked to."""

import re
import shlex

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from swarm import SwarmError, Team, Thread, build_graph, open_chat
from tests.helpers.a2a_client import send
from tests.helpers.common import DESK
from tests.helpers.provider import hand, refuse, tool
from tests.helpers.rig import ROUTINGS, agent, desk_team, solo
from tests.helpers.serving import ANN, KIM, Replica

TOOLS = DESK.with_name("tools.py")


def bank(approver="user"):
    return Team([agent("money", tools=[f"{TOOLS}:send_abroad"], approve=["send_abroad"], approver=approver)])


@pytest.fixture
def serve(provider):
    started = []
    yield lambda *arguments: started.append(Replica(*arguments)) or started[-1]
    for replica in started:
        replica.stop()


@pytest.fixture
def two_wires(provider):
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=euros) for euros in (5, 5000)])


@pytest.mark.parametrize(("approver", "token"), [("user", ANN), ("operator", KIM)])
@pytest.mark.parametrize("headers", [{}, {"idempotency-key": "new"}])
def test_a_second_bare_yes_is_refused_with_the_id_to_use(serve, two_wires, effects, approver, token, headers):
    server = serve(bank(approver))
    server.act("messages", text="Wire 5")
    [call] = server.post("threads/t/finish", token, approve=True)["swarm"]["pending"]
    error = server.post("threads/t/finish", token, 409, headers, approve=True)["error"]
    assert (error["code"], call["id"] in error["message"], effects()) == ("name_the_call", True, ["send_abroad 5"])
    server.post("threads/t/finish", token, decisions={call["id"]: True})
    assert effects() == ["send_abroad 5", "send_abroad 5000"]


@pytest.mark.parametrize("how", ["message", "undo", "fork"])
def test_a_bare_yes_does_not_cover_a_call_that_replaced_the_one_shown(provider, two_wires, effects, how):
    with open_chat(bank(), thread="t") as chat:
        chat.send("Wire 5")
        if how == "undo":
            chat.undo()
        thread = (chat.fork() if how == "fork" else chat).send("No, more").thread_id
    with open_chat(bank(), thread=thread) as chat:
        with pytest.raises(SwarmError, match="a yes must name its call"):
            chat.finish(approve=True)
        assert effects() == []
        assert chat.pending[0]["arguments"] == {"euros": 5000}
        chat.finish(approve=True)
    assert effects() == ["send_abroad 5000"]


def printed_command(text):
    return shlex.split(re.search(r"swarm (finish [^`\n]*)", text)[1])


def test_each_printed_command_decides_exactly_its_call(swarm, two_wires, effects):
    first = printed_command(swarm("ask", "Wire 5", "--thread", "t", code=3).stderr)
    swarm(*first, code=3)
    assert "does not wait" in swarm(*first, code=2).stderr
    refusal = swarm("finish", "t", "--approve", code=2).stderr
    assert ('"euros": 5000' in refusal, effects()) == (True, ["send_abroad 5"])
    swarm(*printed_command(refusal))
    assert effects() == ["send_abroad 5", "send_abroad 5000"]


@pytest.mark.slow
def test_the_inbox_gives_a_command_for_each_call(swarm, provider, effects, tmp_path):
    keys = f'tools = ["{TOOLS}:send_abroad"]\napprove = ["send_abroad"]\napprover = "operator"'
    (tmp_path / "team.toml").write_text(f'[agents.money]\nprompt = "<money>"\n{keys}')
    provider.script(money=[[tool("send_abroad", euros=euros) for euros in (5, 5000)]])
    swarm("ask", "Wire", "--thread", "t", "--team", "team.toml", code=3)
    [row] = swarm.json("inbox")
    assert all(call["command"] in " ".join(swarm("inbox").stderr.split()) for call in row["pending"])
    swarm(*printed_command(row["pending"][0]["command"]), code=3)
    assert effects() == ["send_abroad 5"]
    assert "--call goes with" in swarm("finish", "t", "--call", row["pending"][1]["id"], code=2).stderr


def test_over_a2a_a_later_yes_names_its_call(serve, two_wires, effects):
    server = serve(bank())
    task = send(server, "Wire 5")
    for _ in range(2):
        task = send(server, "yes", task_id=task.id)
    assert effects() == ["send_abroad 5"]
    send(server, re.search(r'Answer "(yes \w+)"', task.status.message.parts[0].text)[1], task_id=task.id)
    assert effects() == ["send_abroad 5", "send_abroad 5000"]


def test_over_a2a_a_yes_that_names_one_call_leaves_the_other(serve, provider, effects):
    provider.script(money=[[tool("send_abroad", euros=euros) for euros in (5, 5000)]])
    server = serve(bank())
    task = send(server, "Wire both")
    send(server, f"yes {server.get(f'threads/{task.context_id}')['pending'][0]['id']}", task_id=task.id)
    assert effects() == ["send_abroad 5"]


def test_an_operators_repeated_yes_does_not_reach_the_customers_call(serve, provider, effects):
    gated = {"tools": [f"{TOOLS}:send_abroad"], "approve": ["send_abroad"]}
    workers = [agent("money", **gated), agent("bank", approver="operator", **gated)]
    server = serve(Team([agent("front", handoffs=["money", "bank"]), *workers], routing="supervisor"))
    provider.script(front=[[hand("money"), hand("bank")]], money=[tool("send_abroad", euros=5000)])
    provider.script(bank=[tool("send_abroad", euros=5)])
    server.act("messages", text="Wire both")
    for status in (200, 409):
        server.post("threads/t/finish", KIM, status, approve=True)
    assert effects() == ["send_abroad 5"]


def test_a_repeated_answer_does_not_answer_the_next_question(serve, provider):
    def confirm(euros: int) -> str:
        """Wire, if the user agrees."""
        return interrupt(f"Wire {euros}?")

    server = serve(solo(confirm))
    provider.script(clerk=[tool("confirm", euros=euros) for euros in (5, 5000)])
    server.act("messages", text="Wire 5")
    for status in (200, 409):
        server.post("threads/t/finish", ANN, status, answer="yes")
    [call] = server.get("threads/t")["pending"]
    assert server.post("threads/t/finish", decisions={call["id"]: "yes"})["swarm"]["status"] == "done"


def test_a_graph_that_is_resumed_twice_with_a_bare_yes_pauses_again(two_wires, effects):
    graph, config = build_graph(bank()).compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "t"}}
    graph.invoke({"messages": [("user", "Wire 5")]}, config)
    for _ in range(2):
        [call] = graph.invoke(Command(resume=True), config)["__interrupt__"][0].value["pending"]
    assert effects() == ["send_abroad 5"]
    graph.invoke(Command(resume={call["id"]: True}), config)
    assert effects() == ["send_abroad 5", "send_abroad 5000"]


def spend(euros: int, thread: Thread) -> str:
    """Spend credit."""
    thread.values["credit"] -= euros
    return "Spent."


def test_a_value_that_is_sent_again_does_not_replace_what_a_tool_wrote(provider):
    def ask(credit, thread="t"):
        with open_chat(solo(spend), thread=thread, values={"credit": credit}) as chat:
            before = chat.values["credit"]
            provider.script(clerk=[tool("spend", euros=10), "Done."])
            chat.send("Spend 10")
            assert chat.values["credit"] == before - 10
            return chat.values["credit"]

    assert [ask(credit) for credit in (100, 100, 80, 100, 50)] == [90, 80, 70, 90, 40]
    with open_chat(solo(spend), thread="t") as chat:
        chat.fork(to="copy")
        chat.set_values({"credit": 200})
    assert (ask(50), ask(50, "copy")) == (190, 30)


def test_a_retry_after_a_failure_keeps_what_was_spent_and_a_route_sets_it_anew(serve, provider):
    server = serve(solo(spend))
    provider.script(clerk=[tool("spend", euros=80), refuse(400, "Later"), "Done."])
    ends = [server.act("messages", text="Pay", values={"credit": 100})[-1]["status"] for _ in range(2)]
    assert (ends, server.get("threads/t")["values"]) == (["failed", "done"], {"credit": 20})
    assert server.post("threads/t/values", values={"credit": 100}) == {"values": {"credit": 100}}


@pytest.mark.parametrize("routing", ROUTINGS)
def test_only_an_operator_withdraws_a_turn_that_staff_have_a_part_in(provider, swarm, routing):
    with open_chat(desk_team(), thread="t", routing=routing) as chat:
        chat.send("Hello")
        chat.note("Pay nothing.", operator="kim")
        with pytest.raises(SwarmError, match="only an operator"):
            chat.undo()
        assert swarm("--thread", "t", stdin="/undo\n/retry\n", code=2).stderr.count("only an operator") == 2
        assert chat.history()[-1]["content"] == "Pay nothing."
        assert (chat.undo(operator="kim"), chat.history()) == ("Hello", [])


def test_compare_runs_the_teams_own_tools_only_when_asked_to(provider, swarm, effects):
    def reply(seen):
        if seen.last["role"] == "tool" and "transferred" not in seen.last["content"]:
            return "Finished."
        return tool("pay", euros=7) if "pay" in seen.tools else hand("money")

    provider.rule = reply
    done = swarm(stdin="/compare Pay 7\n")
    assert ("/compare --run" in done.stderr, effects()) == (True, [])
    swarm(stdin="/compare --run Pay 7\n")
    assert effects() == ["pay 7"] * 3
