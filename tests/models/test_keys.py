"""From a key in the environment to a model that works."""

import os

import pytest

from swarm.models import embedded
from swarm.models.choose import choose
from swarm.models.providers import keys
from swarm.support.errors import UsageError
from swarm.support.install import install_command
from tests.helpers.common import KEY
from tests.helpers.provider import Provider, hand, refuse, tool


@pytest.mark.parametrize(
    ("variable", "advice"),
    [
        ("ANTHROPIC_API_KEY", "SWARM_MODEL=claude-"),
        ("GEMINI_API_KEY", "SWARM_MODEL=gemini-"),
        ("GOOGLE_API_KEY", "SWARM_MODEL=gemini-"),
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT and SWARM_MODEL=azure:"),
    ],
)
def test_another_providers_key_is_named_before_any_download(swarm, tmp_path, variable, advice):
    os.environ |= {variable: KEY, "SWARM_CACHE": str(tmp_path / "cache")}
    said = swarm("ask", "Hi", code=2).stderr
    assert all(words in said for words in (f"Found {variable}", advice, "SWARM_MODEL=local"))
    assert KEY not in said
    assert not (tmp_path / "cache").exists()


@pytest.mark.slow
def test_check_warns_of_a_missing_claude_key(swarm):
    command = "check", "support", "--model", "claude-sonnet-5-5"
    assert "needs a key. Set ANTHROPIC_API_KEY" in swarm(*command).stdout
    os.environ["ANTHROPIC_API_KEY"] = KEY
    assert "needs a key" not in swarm(*command).stdout


def test_a_missing_client_comes_with_its_install_command(monkeypatch):
    os.environ["ANTHROPIC_API_KEY"] = KEY
    monkeypatch.setattr(keys, "find_spec", lambda name: None)
    assert keys.unused_keys().endswith(install_command("langchain-anthropic"))


def test_an_embedded_model_that_is_there_stays_the_default(monkeypatch):
    os.environ["ANTHROPIC_API_KEY"] = KEY
    monkeypatch.setattr(embedded, "ready", lambda: True)
    assert choose(None, ()).provider == "local"


URL = "http://127.0.0.1:1"
AZURE = {"AZURE_OPENAI_API_KEY": KEY, "AZURE_OPENAI_ENDPOINT": f"{URL}/"}


@pytest.mark.parametrize(
    ("variables", "name", "provider_id", "url"),
    [
        ({}, "claude-opus-5-5", "anthropic", None),
        ({"OPENAI_API_KEY": KEY}, "gemini-3-pro", "google_genai", None),
        ({"OPENAI_BASE_URL": URL}, "claude-opus-5-5", "openai", URL),
        ({"OPENAI_API_BASE": URL}, "qwen3:8b", "openai", URL),
        ({"OPENAI_API_BASE": URL}, "anthropic:claude-opus-5-5", "anthropic", None),
        ({"OPENAI_API_BASE": f"{URL}/other", "OPENAI_BASE_URL": URL}, "m", "openai", URL),
        ({"OPENAI_BASE_URL": f"{URL}/d/chat/completions?api-version=1"}, "m", "openai", f"{URL}/d?api-version=1"),
        (AZURE, "mine", "openai", f"{URL}/openai/v1"),
        (AZURE | {"OPENAI_API_VERSION": "1"}, "azure:mine", "openai", f"{URL}/openai/deployments/mine?api-version=1"),
    ],
)
def test_a_name_finds_its_provider(variables, name, provider_id, url):
    os.environ |= variables
    choice = choose(name, ())
    assert (choice.provider, choice.settings.get("base_url")) == (provider_id, url)


def test_azure_without_its_address_says_so():
    with pytest.raises(UsageError, match="AZURE_OPENAI_ENDPOINT"):
        choose("azure:mine", ())


def test_a_gateways_key_goes_to_the_gateway(swarm, provider):
    os.environ["OPENAI_API_BASE"] = os.environ.pop("OPENAI_BASE_URL")
    assert swarm.json("ask", "Hi")["reply"] == "front speaking"
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"


def capable(seen):
    if "transfer_to_lockers" in seen.tools:
        return hand("lockers")
    return seen.last["content"] if "Locker" in seen.last["content"] else tool("locker_number")


def test_a_live_check_tries_every_model_and_says_what_works(swarm, provider, tmp_path):
    with Provider() as other:
        (tmp_path / "team.toml").write_text(
            f'[models.test-model]\nfallback = "locked"\n[models.locked]\nbase_url = "{other.url}"\n'
            '[agents.a]\nhandoffs = ["b", "c"]\n[agents.b]\nmodel = "talker"\n[agents.c]\n'
        )
        provider.rule = lambda seen: capable(seen) if seen.body["model"] == "test-model" else "I cannot."
        other.rule = lambda seen: refuse(401, "Who?")
        swarm("check", "team.toml")
        assert not provider.requests
        good, locked, talker = swarm("check", "team.toml", "--live", code=1).stdout.splitlines()[-3:]
    assert good.startswith("ok: test-model works: a handoff, a tool call, an answer from the tool's result (3 requests")
    assert locked.startswith("error: locked does not work.")
    assert "refused the key" in locked
    assert talker == 'error: talker does not work. It did not make a handoff. It said: "I cannot."'
    assert not (tmp_path / "threads.db").exists()
    provider.rule = capable
    assert "ready to run" in swarm("check", "--live").stdout
