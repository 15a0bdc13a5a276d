"""The Responses API keeps the promises of chat completions."""

import os

import pytest
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from swarm import build_graph, events, open_chat
from swarm.models import retry
from tests.helpers.provider import Answer
from tests.helpers.rig import desk_team, solo, watch
from tests.helpers.sample_files import b64, pdf, png
from tests.models.providers.openai_rules import Refusal
from tests.models.providers.openai_service import KEY, OpenAI, function_call, message


@pytest.fixture
def openai(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.001)
    with OpenAI() as server:
        os.environ |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY, "SWARM_MODEL": "gpt-6"}
        yield server


@pytest.fixture
def paid():
    return []


@pytest.fixture
def clerk(openai, paid):
    def pay(euros: int):
        paid.append(euros)

    with open_chat(solo(pay), thread="t", db="threads.db") as chat:
        yield chat


def ending(status, **fields):
    def edit(stream):
        response = stream[-1]["response"] | {"status": status, **fields}
        return [*stream[:-1], {"type": f"response.{status}", "response": response}]

    return edit


def failing(code, text="It went wrong."):
    return ending("failed", error={"code": code, "message": text})


BREAKS = {
    "no last event": lambda stream: stream[:-1],
    "in the arguments": lambda stream: stream[:-4],
    "the length limit": ending("incomplete", incomplete_details={"reason": "max_output_tokens"}),
    "the filter": ending("incomplete", incomplete_details={"reason": "content_filter"}),
    "a server error": failing("server_error"),
    "a rate limit": failing("rate_limit_exceeded"),
    "an error event": lambda stream: [*stream[:-1], {"type": "error", "code": "server_error", "message": "Oops"}],
    "an unfinished item": lambda stream: [*stream[:-2], *ending("completed", output=[])(stream[-1:])],
}


@pytest.mark.parametrize("cause", BREAKS)
def test_no_call_of_a_broken_reply_is_run(clerk, openai, paid, cause):
    openai.script += [[function_call("pay", {"euros": euros})] for euros in (12, 1200)] + [[message("Paid.")]]
    openai.edits.append(BREAKS[cause])
    assert (clerk.send("Pay").reply, paid, openai.refusals) == ("Paid.", [1200], [])


@pytest.mark.parametrize(("code", "words"), [("invalid_prompt", "refused"), ("insufficient_quota", "credit or quota")])
def test_a_lasting_error_in_the_stream_is_not_retried(clerk, openai, code, words):
    openai.edits.append(failing(code))
    assert words in clerk.send("Hi").error
    assert len(openai.requests) == 1


def test_an_overflow_shortens_the_request(clerk, openai):
    openai.script += [Refusal("Your input is too big.", "input", "context_length_exceeded"), [message("Read.")]]
    assert clerk.send("word " * 9000).reply == "Read."
    first, second = (len(str(request.body["input"])) for request in openai.requests)
    assert second < first


def test_a_refusal_is_the_answer(clerk, openai):
    openai.script.append([message("") | {"content": [{"type": "refusal", "refusal": "I cannot help."}]}])
    assert clerk.send("Hi").reply == "I cannot help."


@pytest.mark.parametrize("edit", [list, ending("completed", output=[]), lambda stream: stream[-1:]])
def test_each_message_of_a_reply_is_streamed_and_goes_back_with_its_phase(clerk, openai, edit):
    openai.script += [[message("Let me see.", "commentary"), message("It is so.")], [message("Yes.")]]
    openai.edits.append(edit)
    seen = watch(clerk.stream("Is it?"))
    streamed = "".join(event.text for event in seen if isinstance(event, events.Text))
    assert streamed == seen[-1].reply == "Let me see.\n\nIt is so."
    clerk.send("Sure?")
    sent = [
        (item["phase"], item["content"][0]["text"]) for item in openai.requests[-1].body["input"] if "phase" in item
    ]
    assert (sent, openai.refusals) == ([("commentary", "Let me see."), ("final_answer", "It is so.")], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("event", "words"),
    [
        ({"type": "keepalive"}, "no reply came"),
        ({"type": "response.reasoning_summary_text.delta", "delta": "Hm"}, "cut off before its end"),
    ],
)
def test_reasoning_is_a_sign_of_life_and_a_keep_alive_is_not(provider, event, words):
    provider.reply_to = lambda seen: Answer(chunks=[event] * 300, pace=0.01)
    with open_chat(model={"name": "gpt-6", "timeout": 2, "retry_seconds": 0}) as chat:
        assert words in chat.send("Hi").error


def test_an_agent_that_only_routes_must_call(openai):
    openai.script += [[function_call("transfer_to_shop", {})], [message("Socks.")]]
    with open_chat(desk_team({"front": {"route_only": True}}), db="threads.db") as chat:
        assert chat.send("Socks").reply == "Socks."
    assert [request.body.get("tool_choice") for request in openai.requests] == ["required", None]


def test_a_structured_decision_is_asked_for_as_a_text_format(openai):
    openai.script += [[message('{"next": "shop", "message": "Find socks"}')], [message("Socks.")], Refusal("Enough.")]
    team = desk_team(supervisor={"decide": "structured"})
    with open_chat(team, routing="supervisor", db="threads.db") as chat:
        openai.script.append([message("We have socks.")])
        assert chat.send("Socks").reply == "We have socks."
    assert "shop" in openai.requests[0].body["text"]["format"]["schema"]["properties"]["next"]["enum"]
    assert openai.refusals == ["Enough."]


def test_a_tracer_sees_the_reply_and_its_usage_but_not_the_key(openai):
    def descend(run):
        return [run, *(inner for child in run.child_runs for inner in descend(child))]

    openai.script.append([message("Hello there.")])
    collector = RunCollectorCallbackHandler()
    build_graph(solo()).compile().invoke({"messages": [("user", "Hi")]}, {"callbacks": [collector]})
    [run] = [run for root in collector.traced_runs for run in descend(root) if run.run_type == "llm"]
    assert run.outputs["generations"][0][0]["text"] == "Hello there."
    assert "'input_tokens': 100" in str(run.outputs)
    assert KEY not in str([run.extra, run.serialized])


def test_files_are_input_parts_and_a_tools_picture_is_in_its_output(openai):
    def chart():
        return png(1)

    openai.script += [[function_call("chart", {})], [message("A dent.")]]
    with open_chat(solo(chart), db=":memory:") as chat:
        turn = chat.send("Look", attach=[png(), pdf("Terms")])
    assert (turn.reply, turn.notices) == ("A dent.", [])
    first, *_, last = openai.requests[-1].body["input"]
    assert [part["type"] for part in first["content"]] == ["input_text", "input_image", "input_file"]
    assert last["output"][1]["image_url"] == f"data:image/png;base64,{b64(png(1))}"
