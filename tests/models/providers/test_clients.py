"""Each provider's real LangChain client, against a stand-in that enforces that provider's rules."""

import json
import os

import pytest

from swarm import Agent, Team, open_chat
from swarm.support.errors import UsageError
from tests.models.providers.bedrock import REDACTED, Bedrock, PlainBedrock
from tests.models.providers.claude import Anthropic
from tests.models.providers.clients import ALL, HELLO, ask, each_provider, found
from tests.models.providers.compatible import REASONING, Azure, AzureResponses, DeepSeek, Groq, Mistral
from tests.models.providers.conversation import FOLLOW_UP, QUESTION, REQUESTS, Move, converse
from tests.models.providers.gemini import SIGNATURE, Gemini
from tests.models.providers.ollama import Ollama
from tests.models.providers.service import CACHED, INPUT, OUTPUT, WRITTEN

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.mark.parametrize("kind", [*ALL, PlainBedrock])
def test_the_assistant_holds_a_conversation(serve, tmp_path, kind):
    service = serve(kind)
    first, _ = converse(tmp_path / "threads.db", service.model)
    assert (service.complaints, len(service.requests)) == ([], REQUESTS)
    assert (first.input_tokens, first.output_tokens) == (3 * INPUT, 3 * OUTPUT)
    assert not found(service.requests, "temperature")


@pytest.mark.parametrize(
    ("kind", "key", "count"),
    [(Anthropic, "signature", 3), (Bedrock, "signature", 3), (Gemini, "thoughtSignature", 3)],
)
def test_signed_reasoning_goes_back_after_a_restart(serve, tmp_path, kind, key, count):
    service = serve(kind)
    converse(tmp_path / "threads.db", service.model)
    signatures = found(service.requests[-1], key)
    assert len(signatures) == count
    assert kind is not Gemini or set(signatures) == {SIGNATURE}


@pytest.mark.parametrize("kind", [Anthropic, Bedrock])
def test_a_claude_that_is_not_known_to_bind_its_thinking_is_learnt_to(serve, tmp_path, kind):
    service = serve(kind)
    converse(tmp_path / "threads.db", service.model.replace("sonnet-5-5", "sonnet-4-6"))
    assert service.complaints
    assert all("bound to a different conversation" in complaint for complaint in service.complaints)


@each_provider
def test_a_thread_moves_to_another_provider(serve, tmp_path, kind):
    before, after = serve(Mistral if kind is Groq else Groq), serve(kind)
    for service, text in ((before, QUESTION), (after, FOLLOW_UP)):
        with open_chat("assistant", thread="t", model=service.model, db="t.db", fast_routing=False) as chat:
            turn = chat.send(text)
    assert (turn.reply, after.complaints) == ("It is 782.", [])
    if kind is DeepSeek:
        assert found(after.requests[-1], "reasoning_content") == ["(none)"] * 3 + [REASONING]


@each_provider
def test_settings_are_obeyed(serve, kind):
    service = serve(kind, Move("Looking.", "get_tool_choice", {}), HELLO)
    for name, value in service.environment.items():
        if value == service.url:  # so that only base_url leads to the stand-in, and nothing leaves this machine
            os.environ[name] = serve(kind).url
    provider, _, name = service.model.replace("-5-5", "-4-6").partition(":")
    settings = {"temperature": 0.5, "max_completion_tokens": 777, "stream": False, "timeout": 200}
    turn = ask(service, name=name, provider=provider, base_url=service.url, content_with_calls="empty", **settings)
    sent = service.requests[-1]
    assert (turn.reply, turn.output_tokens, service.complaints) == ("Hello.", 2 * OUTPUT, [])
    assert found(sent, "temperature") == [0.5]
    assert found(sent, "max_tokens", "max_completion_tokens", "maxTokens", "maxOutputTokens", "num_predict") == [777]
    assert not sent.get("stream")
    assert "stream" not in service.paths[-1]
    assert None not in found(sent, "content")


@pytest.mark.parametrize(("settings", "refusals"), [({"api": "responses"}, 0), ({}, 2)])
def test_azure_uses_the_responses_api_when_it_is_set_or_demanded(serve, tmp_path, settings, refusals):
    service = serve(AzureResponses)
    converse(tmp_path / "threads.db", {"name": service.model} | settings)
    assert (len(service.complaints), found(service.requests[-1], "encrypted_content")) == (refusals, ["sealed"] * 4)


@pytest.mark.parametrize("kind", [Groq, Ollama])
@pytest.mark.parametrize("text", ["<think>A greeting.</think>\n\nHello.", "A greeting.\n</think>\n\nHello."])
def test_inline_reasoning_is_not_part_of_the_answer(serve, kind, text):
    assert ask(serve(kind, Move(text))).reply == "Hello."


def test_an_aws_session_token_is_named_and_hidden(serve):
    service = serve(Bedrock)
    os.environ["AWS_SESSION_TOKEN"] = token = "a-session-token-for-the-stand-in"
    service.planned.append(service.error(403, f"{token} has expired"))
    error = ask(service).error
    assert "[hidden] has expired" in error
    assert "AWS_SESSION_TOKEN" in error


def test_an_api_that_the_client_does_not_speak_is_refused(serve):
    with pytest.raises(UsageError, match=r'api = "responses" .* does not speak'):
        ask(serve(Anthropic), api="responses")


@pytest.mark.parametrize(
    ("kind", "cached", "written"),
    [
        (Anthropic, CACHED, WRITTEN),
        (Bedrock, CACHED, WRITTEN),
        *((k, CACHED, 0) for k in (Azure, DeepSeek, Gemini, Groq)),
    ],
)
def test_cached_tokens_are_counted(serve, monkeypatch, kind, cached, written):
    from swarm.models.langchain.model import LangChainModel

    attempt, counted = LangChainModel.attempt, []

    async def watched(*arguments):
        counted.append((reply := await attempt(*arguments)).tokens)
        return reply

    monkeypatch.setattr(LangChainModel, "attempt", watched)
    ask(serve(kind, HELLO))
    assert counted == [(INPUT, OUTPUT, cached, written)]


def test_a_users_own_anthropic_client_gets_cache_marks(serve, tmp_path):
    from langchain_anthropic import ChatAnthropic

    service = serve(Anthropic)
    converse(tmp_path / "threads.db", ChatAnthropic(model="claude-sonnet-5-5"))
    for sent in service.requests:
        marks = [len(found(part, "cache_control")) for part in (sent, sent["system"], sent["messages"][-1])]
        assert marks == [2, 1, 1]


@pytest.mark.parametrize(
    ("name", "refusals"), [("anthropic.claude-3-haiku-20240307-v1:0", 1), ("openai.gpt-oss-120b-1:0", 0)]
)
def test_bedrock_models_without_a_cache_get_no_marks(serve, name, refusals):
    service = serve(Bedrock, Move(tool="get_tool_choice", arguments={}), HELLO)
    assert ask(service, name=f"bedrock_converse:{name}").reply == "Hello."
    assert (len(service.complaints), found(service.requests[-1], "cachePoint")) == (refusals, [])


def test_bedrock_has_room_to_think_and_gets_its_redacted_thinking_back(serve):
    service = serve(Bedrock, Move(tool="get_tool_choice", arguments={}), HELLO)
    service.redacts = True
    fields = {"additional_model_request_fields": {"thinking": {"type": "enabled", "budget_tokens": 20_000}}}
    turn = ask(service, name="bedrock_converse:us.anthropic.claude-sonnet-4-6", extra_body=fields)
    assert (turn.reply, service.complaints) == ("Hello.", [])
    assert found(service.requests[-1], "redactedContent") == [REDACTED]


def test_bedrock_is_told_of_earlier_calls_in_words_when_no_tool_is_offered(serve):
    service = serve(Bedrock, Move(tool="transfer_to_poet", arguments={}), HELLO)
    agents = [Agent("front", prompt="Route.", handoffs=["poet"]), Agent("poet", prompt="Rhyme.", description="Rhymes.")]
    with open_chat(Team(agents), model=service.model, db=":memory:", fast_routing=False) as chat:
        assert chat.send("Hi").reply == "Hello."
    assert "toolConfig" not in service.requests[-1]
    assert "[Called transfer_to_poet with {}]" in json.dumps(service.requests[-1])


@pytest.mark.parametrize(("settings", "size"), [({}, 65_536), ({"window": 50_000}, 50_000)])
def test_ollama_is_told_to_hold_the_whole_request(serve, settings, size):
    service = serve(Ollama, HELLO)
    extra = {"reasoning_effort": "none", "min_p": 0.1}
    turn = ask(service, "word " * 28_000, limits={"context_tokens": 60_000}, extra_body=extra, **settings)
    [sent] = service.requests
    assert (turn.reply, sent["think"], sent["options"]) == ("Hello.", False, {"num_ctx": size, "min_p": 0.1})
