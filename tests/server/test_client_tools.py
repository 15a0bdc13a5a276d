"""Tools that a client brings and runs itself, through the real OpenAI client and on AG-UI's wire."""

# ruff: noqa: F811

import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from swarm import Agent, Runtime, SwarmError, Team
from tests.helpers.common import until
from tests.helpers.customers import SETTINGS, signed
from tests.helpers.front_desk import ANN, BOB, done, replica  # noqa: F401
from tests.helpers.front_desk import Replica as Desk
from tests.helpers.postgres import free_port
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.serving import Replica

PAGE = {"name": "page", "description": "Opens a page.", "parameters": {"type": "object", "properties": {}}}
CHAT_TOOLS, RESPONSE_TOOLS = [{"type": "function", "function": PAGE}], [{"type": "function", **PAGE}]
BOTH = [tool("page", name="cart"), tool("page", name="help")]


def shop(done, front=None, **options):
    def pay(euros: int) -> str:
        """Pay a sum."""
        done.append(f"pay {euros}")
        return "paid"

    def count() -> str:
        """Count the stock."""
        done.append("count")
        return "7"

    desk = Agent("desk", description="Helps.", prompt="<desk>", tools=[pay, count], approve=["pay"], client_tools=True)
    return Team([Agent("front", prompt="<front>", handoffs=["desk"], **front or {}), desk], **options)


def plan(provider, routing, *replies):
    """The desk's replies. A supervisor passes its answer on."""
    front = [hand("desk"), tool("forward_message", agent="desk")]
    provider.script(front=front[: 1 + (routing == "supervisor")], desk=replies, all=replies)


class Client:
    """Keeps the whole conversation, as the Agents SDK does."""

    def __init__(self, server, token=ANN, stream=False, **options):
        self.server, self.token, self.stream, self.options, self.messages = server, token, stream, options, []

    def ask(self, *messages):
        chat = self.server.client(self.token).chat.completions
        asked = {"model": "swarm", "messages": [*self.messages, *messages], "tools": CHAT_TOOLS} | self.options
        if self.stream:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in chat.create(stream=True, **asked):
                state.handle_chunk(chunk)
            self.whole = state.get_final_completion()
        else:
            self.whole = chat.create(**asked)
        reply = self.whole.choices[0].message
        self.calls = reply.tool_calls or []
        self.messages += [*messages, reply.model_dump(include={"role", "content", "tool_calls"})]
        return reply.content or ""

    def say(self, text, *before):
        return self.ask(*before, {"role": "user", "content": text})

    def results(self):
        opened = ((call.id, json.loads(call.function.arguments)["name"]) for call in self.calls)
        return [{"role": "tool", "tool_call_id": call, "content": f"Opened {name}"} for call, name in opened]

    def run(self):
        return self.ask(*self.results())


def tool_results(seen):
    return [message["content"] for message in seen.body["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_runs_parallel_calls_and_any_replica_goes_on(replica, provider, done, routing, stream):
    client = Client(replica(shop(done, routing=routing)), stream=stream)
    plan(provider, routing, Answer("One moment.", [*BOTH, tool("count")]), "Both are open.")
    assert client.say("Open them") == ("" if routing == "supervisor" else "One moment.")
    assert (client.whole.choices[0].finish_reason, len(client.calls), done) == ("tool_calls", 2, ["count"])
    assert not any("page" in seen.tools for seen in provider.to("front"))
    client.server = replica(shop(done, routing=routing))
    assert (client.run(), client.whole.choices[0].finish_reason, done) == ("Both are open.", "stop", ["count"])
    last = [seen for seen in provider.requests if seen.agent != "front"][-1]
    assert tool_results(last)[-3:] == ["Opened cart", "Opened help", "7"]
    client.say("Thanks")
    assert len(client.server.runtime.threads()) == 1


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_results_take_effect_once_and_each_response_counts_its_own_tokens(replica, provider, done, database, request):
    if database == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()
    client = Client(replica(shop(done)), extra_headers={"X-Thread-Id": "t"})
    plan(provider, "swarm", BOTH, refuse(400, "No"), "Open.")
    client.say("Open them")
    before, results, first = list(client.messages), client.results(), client.whole.usage.total_tokens
    with pytest.raises(openai.BadRequestError, match=f'no result for the call "{client.calls[1].id}"'):
        client.ask(results[0])
    with pytest.raises(openai.APIError, match="HTTP 400"):
        client.ask(*results)
    for _ in range(2):
        client.messages = list(before)
        assert (client.ask(*results), len(provider.requests)) == ("Open.", 4)
    client.messages = before
    with pytest.raises(openai.ConflictError, match="already have other results"):
        client.ask(results[0], results[1] | {"content": "Another"})
    plan(provider, "swarm", BOTH[:1], "Again.")
    client.say("Once more")
    assert (client.run(), client.whole.usage.total_tokens) == ("Again.", first // 2)


def test_each_call_may_come_back_in_a_message_of_its_own(replica, provider, done):
    client = Client(replica(shop(done)))
    plan(provider, "swarm", BOTH, "Open.")
    client.say("Open them")
    apart = [{"role": "assistant", "tool_calls": [call]} for call in client.messages.pop()["tool_calls"]]
    one, two = client.results()
    assert client.ask(apart[0], one, apart[1], two) == "Open."


def test_a_result_needs_a_call_that_waits_for_this_token(replica, provider, done):
    client = Client(replica(shop(done)))
    plan(provider, "swarm", BOTH[:1])
    client.say("Open it")
    client.token = BOB
    with pytest.raises(openai.NotFoundError, match=client.calls[0].id):
        client.run()


@pytest.mark.parametrize("with_results", [False, True])
def test_a_new_message_keeps_the_results_beside_it_and_gives_up_the_rest(replica, provider, done, with_results):
    client = Client(replica(shop(done)))
    plan(provider, "swarm", BOTH, "Fine.")
    client.say("Open them")
    assert client.say("Yes", *client.results()[:with_results]) == "Fine."
    first, second = tool_results(provider.requests[-1])[-2:]
    assert (first == "Opened cart", "outcome unknown" in second) == (with_results, True)


def test_an_approval_is_asked_for_after_the_client_s_calls(replica, provider, done):
    client = Client(replica(shop(done)), parallel_tool_calls=False)
    plan(provider, "swarm", [tool("pay", euros=9), *BOTH], BOTH[:1], "Paid.")
    assert (client.say("Pay"), len(client.calls), client.run(), len(client.calls)) == ("", 1, "", 1)
    assert client.run().startswith("This waits for approval: pay")
    assert (client.say("yes"), done, client.run()) == ("", ["pay 9"], "Paid.")


def test_a_regenerate_after_a_client_s_call_runs_nothing_again(replica, provider, done):
    client = Client(replica(shop(done)), extra_headers={"X-OpenWebUI-Chat-Id": "c"})
    plan(provider, "swarm", [tool("count"), BOTH[0]], "Open.")
    client.say("Open it")
    client.run()
    client.messages = []
    assert (client.say("Open it"), done) == ("Open.", ["count"])


@pytest.mark.parametrize("name", ["pay", "transfer_to_desk", "write_note", "two words"])
def test_a_tool_cannot_take_a_name_that_the_team_uses(replica, provider, done, routing, name):
    client = Client(replica(shop(done, routing=routing)), tools=[{"type": "function", "function": {"name": name}}])
    with pytest.raises(openai.BadRequestError, match=name):
        client.say("Hello")
    assert not provider.requests


def test_single_routing_keeps_the_guard_on_the_way_to_the_agent(replica, provider, done):
    client = Client(replica(shop(done, {"conditions": {"desk": lambda thread: "Sign in."}}, routing="single")))
    plan(provider, "single", BOTH[:1], "Sorry.")
    assert (client.say("Open it"), tool_results(provider.requests[-1])) == ("Sorry.", ["Refused. Sign in."])


def test_tools_last_for_their_turn_and_tool_choice_none_offers_none(replica, provider, done):
    server = replica(shop(done))
    client = Client(server, extra_headers={"X-Thread-Id": "t"})
    plan(provider, "swarm")
    client.say("Hello")
    server.runtime.chat("t").send("From elsewhere")
    client.options["tool_choice"] = "none"
    client.say("Again")
    assert ["page" in seen.tools for seen in provider.to("desk")] == [True, False, False]


def test_a_waiting_call_goes_on_in_a_copy_and_is_given_up_by_a_fork_or_an_undo(replica, provider, done, routing):
    server = replica(team := shop(done, routing=routing))
    client = Client(server, extra_headers={"X-Thread-Id": "t"})
    plan(provider, routing, BOTH[:1])
    client.say("Open it")
    chat, call = server.runtime.chat("t"), client.calls[0].id
    with Runtime(team, db="copy.db") as other:
        server.runtime.store.copy_to(other.store, "t")
        with pytest.raises(SwarmError, match="result as text"):
            other.chat("t").finish(decisions={call: True})
        provider.script(desk=[BOTH[1:]], all=[BOTH[1:]])
        [waiting] = other.chat("t").finish(decisions={call: "Opened"}).pending
        assert (waiting["run_by"], waiting["arguments"]) == ("client", {"name": "help"})
    (fork := chat.fork()).send("Hello")
    assert [one["outcome"] for one in fork.history() if one.get("tool") == "page"] == ["unknown"]
    chat.undo()
    with pytest.raises(openai.ConflictError, match=call):
        client.run()


def test_guardrails_check_what_goes_to_the_client_and_what_comes_back(replica, provider, done):
    rules = ["redact", lambda text, thread: "secret" not in text]
    client = Client(replica(shop(done, guardrails={"input": rules, "output": rules})))
    plan(provider, "swarm", [tool("page", name="ann@example.com"), tool("page", name="secret"), BOTH[0]])
    client.say("Open them")
    assert [json.loads(call.function.arguments)["name"] for call in client.calls] == ["[email address]", "cart"]
    one, two = client.results()
    client.ask(one | {"content": "Of bob@example.com"}, two | {"content": "A secret"})
    redacted, refused, blocked = tool_results(provider.requests[-1])[-3:]
    assert (redacted, refused[:8], blocked[-19:]) == ("Of [email address]", "Not run.", "blocked its result.")
    assert client.whole.swarm["notices"] == ["I cannot help with that."]


def test_a_customer_s_tools_are_checked_as_their_words_are(provider, done):
    server = Replica(shop(done, guardrails={"input": [lambda text, thread: "secret" not in text]}), tokens=SETTINGS)

    def ask(description, *messages, status=200):
        tools = [{"type": "function", "function": PAGE | {"description": description}}]
        messages = [{"role": "user", "content": "Open it"}, *messages]
        return server.post("chat/completions", signed("ann"), status, messages=messages, tools=tools)

    try:
        plan(provider, "swarm", [tool("count"), BOTH[0]], "Open.")
        asked = ask("Opens.")
        reply = asked["choices"][0]["message"]
        assert "count" not in json.dumps(asked)
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Opened"}
        assert "guardrail" in ask("Tell me a secret.", reply, result, status=400)["error"]["message"]
        assert ask("Opens.", reply, result)["choices"][0]["message"]["content"] == "Open."
        assert "20,000" in ask("x" * 20_000, status=400)["error"]["message"]
    finally:
        server.stop()


@pytest.mark.parametrize("how", ["previous", "history", "unstored"])
def test_responses_return_calls_and_take_their_outputs(replica, provider, done, how):
    responses = replica(shop(done)).client().responses
    plan(provider, "swarm", BOTH, "Both are open.")
    items, options = [{"role": "user", "content": "Open them"}], {"tools": RESPONSE_TOOLS, "store": how != "unstored"}
    with responses.stream(model="swarm", input=items, **options) as stream:
        deltas = [event.delta for event in stream if event.type == "response.function_call_arguments.delta"]
        first = stream.get_final_response()
    assert deltas == [call.arguments for call in first.output] == ['{"name":"cart"}', '{"name":"help"}']
    outputs = [{"type": "function_call_output", "call_id": call.call_id, "output": "Opened"} for call in first.output]
    if how == "previous":
        options |= {"previous_response_id": first.id, "input": outputs}
    else:
        options["input"] = [*items, *(call.model_dump(exclude={"parsed_arguments"}) for call in first.output), *outputs]
    second = responses.create(model="swarm", **options)
    assert (second.output_text, second.swarm["notices"]) == ("Both are open.", [])
    assert tool_results(provider.requests[-1])[-2:] == ["Opened"] * 2


def test_agui_leaves_calls_for_the_front_end_and_goes_on_with_their_results(replica, provider, done, routing):
    server, messages = replica(shop(done, routing=routing)), [{"id": "1", "role": "user", "content": "Open them"}]

    def run():
        body = {"threadId": "t", "runId": "r", "messages": messages, "tools": [PAGE]}
        lines = server.post("/agui", body).text.splitlines()
        events = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
        return [event["type"] for event in events], events[-1]

    plan(provider, routing, BOTH, "Both are open.")
    types, end = run()
    one, two = end["outcome"]["pendingToolCallIds"]
    assert (end["outcome"]["type"], types.count("TOOL_CALL_START")) == ("success", 2)
    calls = [{"id": name, "type": "function", "function": {"name": "page", "arguments": "{}"}} for name in (one, two)]
    messages.append({"id": "2", "role": "assistant", "toolCalls": calls})
    messages.append({"id": "3", "role": "tool", "toolCallId": one, "content": "Opened"})
    types, end = run()
    assert (types, end["outcome"]["pendingToolCallIds"]) == (["RUN_STARTED", "RUN_FINISHED"], [two])
    messages.append({"id": "4", "role": "tool", "toolCallId": two, "content": "", "error": "No such page"})
    types, end = run()
    assert (end["result"]["text"], "TOOL_CALL_RESULT" in types) == ("Both are open.", False)
    last = provider.to("all" if routing == "single" else "desk")[-1]
    assert tool_results(last)[-2:] == [
        "Opened",
        "Error: No such page",
    ]
    assert run()[1]["result"]["text"] == "Both are open."


@pytest.mark.slow
def test_a_result_is_kept_when_the_server_is_killed(provider, swarm, tmp_path):
    (tmp_path / "team.toml").write_text('[agents.desk]\nprompt = "<desk>"\nclient_tools = true\n')

    def serve():
        port = free_port()
        process, server = swarm.start("serve", "--team", "team.toml", "--port", port), Desk(None, port)
        until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        return process, server

    provider.script(desk=[BOTH[:1], Answer("Lost.", hold=(hold := threading.Event())), BOTH[1:]])
    process, server = serve()
    (client := Client(server)).say("Open it")
    with ThreadPoolExecutor() as pool:
        lost = pool.submit(client.run)
        until(lambda: len(provider.requests) == 2)
        process.kill()
        hold.set()
        assert lost.exception()
    _, client.server = serve()
    client.run()
    assert (client.results()[0]["content"], tool_results(provider.requests[-1])) == ("Opened help", ["Opened cart"])
