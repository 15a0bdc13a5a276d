"""What each provider's real LangChain client makes of faults, refusals and a wrong setup."""

import json
import os
import sys

import pytest

from swarm.support.errors import UsageError
from swarm.support.install import install_command
from tests.helpers.common import KEY
from tests.models.providers.bedrock import STREAM, Bedrock, frame
from tests.models.providers.claude import Anthropic
from tests.models.providers.clients import HELLO, ask, each_provider, found
from tests.models.providers.compatible import Azure, DeepSeek, Groq, Mistral
from tests.models.providers.conversation import Move
from tests.models.providers.gemini import Gemini
from tests.models.providers.ollama import Ollama
from tests.models.providers.service import Response, events

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@each_provider
@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_fault_is_retried_in_one_place(serve, kind, status):
    service = serve(kind, HELLO)
    service.planned.append(service.error(status, "Too many tokens, over the token limit. Please wait."))
    turn = ask(service)
    assert (turn.reply, turn.model_calls, len(service.requests)) == ("Hello.", 2, 2)


@each_provider
def test_a_call_in_a_broken_stream_never_runs(serve, kind):
    service = serve(kind, Move(tool="get_tool_choice", arguments={}), HELLO)
    service.cut = True
    assert ask(service).reply == "Hello."
    assert "hammer" not in json.dumps(service.requests)


_BAD_CALL = {"message": "Failed to call a function.", "type": "invalid_request_error", "code": "tool_use_failed"}


@pytest.mark.parametrize(
    ("kind", "response"),
    [
        (Groq, Response({"error": _BAD_CALL}, status=400)),
        (Groq, events([{"error": _BAD_CALL | {"status_code": 400}}])),
        (Ollama, Response('{"error": "an error was encountered while running the model"}\n')),
        (Gemini, events([{"error": {"code": 503, "message": "Overloaded.", "status": "UNAVAILABLE"}}])),
        *(
            (Bedrock, Response(frame(name, {"message": "Too many tokens, please wait."}, "exception"), STREAM))
            for name in ("throttlingException", "serviceUnavailableException", "modelStreamErrorException")
        ),
    ],
)
def test_a_passing_fault_with_a_misleading_status_is_retried(serve, kind, response):
    service = serve(kind, HELLO)
    service.planned.append(response)
    assert ask(service).reply == "Hello."
    assert service.requests[0] == service.requests[1]


def test_the_wait_that_gemini_asks_for_is_read(serve):
    service = serve(Gemini)
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "600s"}
    service.planned.append(service.error(429, "Quota exceeded.", delay))
    assert "a wait of 600 seconds" in ask(service).error


@each_provider
def test_a_refused_key_is_named_and_hidden(serve, kind):
    service = serve(kind)
    service.planned.append(service.error(401, f"{KEY} is wrong"))
    error = ask(service).error
    [variable] = [name for name, value in service.environment.items() if value == KEY]
    assert (variable in error, KEY in error, len(service.requests)) == (True, False, 1)


@pytest.mark.parametrize("kind", [Anthropic, Azure, DeepSeek, Gemini, Groq, Mistral])
def test_a_missing_key_is_named(serve, kind):
    service = serve(kind)
    [variable] = [name for name, value in service.environment.items() if value == KEY]
    del os.environ[variable]
    try:
        error = ask(service).error
    except UsageError as refusal:
        error = str(refusal)
    assert variable in error


def test_a_forced_call_is_given_up_when_the_provider_refuses_it(serve):
    service = serve(DeepSeek, Move(tool="transfer_to_clerk", arguments={}), HELLO)
    assert ask(service, route_only=True).reply == "Hello."
    assert [sent.get("tool_choice") for sent in service.requests] == ["required", None, None]


def test_a_complaint_about_a_tool_is_not_taken_for_one_about_the_request(serve):
    service = serve(Anthropic)
    service.planned += [service.error(400, "tools.0: get_tool_choice and set_cache_control are invalid")] * 3
    assert ask(service, route_only=True).status == "failed"
    assert all(found(sent, "cache_control") for sent in service.requests)
    assert "tool_choice" in service.requests[0]


def test_a_missing_package_comes_with_its_install_command(serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_cohere", None)
    with pytest.raises(UsageError) as refusal:
        ask(serve(Groq), name="cohere:command-a")
    assert str(refusal.value).endswith(install_command("langchain-cohere"))


@each_provider
def test_a_socks_proxy_variable_does_not_stop_a_client(serve, kind):
    service = serve(kind, HELLO)
    os.environ |= dict.fromkeys(("ALL_PROXY", "all_proxy"), service.url.replace("http", "socks"))
    os.environ |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
    assert ask(service).reply == "Hello."


def test_a_client_that_cannot_be_set_up_says_why_without_its_arguments(serve):
    service = serve(Bedrock)
    del os.environ["AWS_REGION"]
    with pytest.raises(UsageError, match="Set AWS_REGION") as refusal:
        ask(service)
    assert "input_value" not in str(refusal.value)
