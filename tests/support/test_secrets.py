"""Credentials reach no model, no database and no other host, and harmless values stay."""

import json
import os
from pathlib import Path

import pytest
from langchain_core.messages import ToolMessage

from swarm import Agent, Team, open_chat
from swarm.support import secrets
from swarm.support.errors import UsageError
from swarm.support.files import load_env
from swarm.testing import ScriptedModel, call
from tests.helpers.services import Services

KEY = "made-up-0123456789abcdef"


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())
    monkeypatch.setattr(secrets, "_known_in_errors", set())


def told(variables, text, how="result"):
    """What the model reads, and what is stored, of a tool that sets variables and then gives a text."""

    def work():
        os.environ.update(variables)
        if how == "raised":
            raise RuntimeError(text)
        return ToolMessage(text, tool_call_id="1", status="error") if how == "reported" else text

    model = ScriptedModel(desk=[call("work"), lambda request: read.append(request.text) or "Done."])
    read = []
    with open_chat(Team([Agent("desk", tools=[work])]), model=model, db="t.db") as chat:
        chat.send("Go")
    return read[0], b"".join(path.read_bytes() for path in Path().glob("t.db*") if path.is_file()).decode(
        errors="replace"
    )


@pytest.mark.parametrize("how", ["result", "raised"])
@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        *((name, KEY, KEY) for name in ("STRIPE_SECRET_KEY", "GITHUB_TOKEN", "PGPASSWORD", "MYSQL_PWD", "SMTP_PASS")),
        *((name, KEY, KEY) for name in ("SECRET_KEY_BASE", "MAPS_KEY", "API_KEY_2", "GH_PAT", "npm_config_authToken")),
        ("PGPASSWORD", "Tr0ub4dor", "Tr0ub4dor"),
        ("AWS_SECRET_ACCESS_KEY", "/aB3/dE5fGh7IjK9lMn0pQr2", "/aB3/dE5fGh7IjK9lMn0pQr2"),
        ("DATABASE_URL", "postgres://shop:p%40ss-w0rd@db/shop", "p@ss-w0rd"),
        ("REMOTE", f"https://{KEY}@git.example/shop", KEY),
        ("STORAGE", f"AccountName=shop;AccountKey={KEY};Suffix=x", KEY),
        ("OPENAI_CUSTOM_HEADERS", f"X-Team: north\nAuthorization: Bearer {KEY}", KEY),
        ("SERVICE_ACCOUNT", json.dumps({"private_key": f"-----BEGIN-----\n{KEY}\n-----END-----"}), KEY),
        ("DB_PASSWORD", 'qu"ote-é-0123', json.dumps('qu"ote-é-0123')[1:-1]),
    ],
)
def test_a_credential_is_neither_sent_nor_stored(name, value, secret, how):
    read, stored = told({name: value}, f"Refused {secret} today", how)
    assert "Refused [hidden] today" in read
    assert secret not in stored


@pytest.mark.parametrize("how", ["result", "raised"])
def test_harmless_values_stay(how):
    variables = {
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_TOKENS": "10000000",
        "PWD": "/Users/ann2/shop",
        "TLS_KEY_FILE": "certificates/shop-2024.key",
        "GOOGLE_APPLICATION_CREDENTIALS": "/Users/ann2/account-2024.json",
        "STRIPE_PUBLISHABLE_KEY": "pk_live_0123456789abcdef",
        "TOKEN_URL": "https://login.example/oauth2/token",
        "SORT_KEY": "created_at_2024_descending",
        "LOCAL_API_KEY": "ollama",
    }
    text = " ".join(variables.values())
    assert text in told(variables, text, how)[0]


@pytest.mark.parametrize(("how", "shown"), [("result", "tiger"), ("raised", "[hidden]"), ("reported", "[hidden]")])
def test_a_password_that_is_an_ordinary_word_is_hidden_in_errors_only(how, shown):
    assert f"No {shown} among tigers" in told({"PGPASSWORD": "tiger"}, "No tiger among tigers", how)[0]


def test_a_key_of_the_env_file_is_hidden():
    Path(".env").write_text(f"SHOP_TOKEN={KEY}\n")
    load_env()
    assert "Found [hidden]" in told({}, f"Found {KEY}")[0]


def headers_sent(provider, /, **model):
    os.environ |= {"OPENAI_ORG_ID": "org-1", "OPENAI_PROJECT_ID": "proj-1", "OWN": "its-own-key"}
    os.environ["OPENAI_CUSTOM_HEADERS"] = "Authorization: Bearer of-the-gateway\nX-Gateway: ours"
    team = Team([Agent("desk", model={"name": "other", "base_url": provider.url, **model})])
    with open_chat(team, db=":memory:") as chat:
        chat.send("Hi")
    sent = {name.lower(): value for name, value in provider.requests[-1].headers.items()}
    return [sent.get(name) for name in ("authorization", "x-gateway", "openai-organization", "openai-project")]


@pytest.mark.parametrize("client", ["openai", "deepseek"])
def test_openais_headers_go_to_no_other_host(provider, client):
    os.environ["OPENAI_BASE_URL"] = "http://gateway.example/v1"
    assert headers_sent(provider, provider=client, api_key_env="OWN") == ["Bearer its-own-key", None, None, None]


@pytest.mark.parametrize("client", ["openai", "deepseek"])
def test_a_model_at_the_gateway_keeps_its_own_key(provider, client):
    sent = headers_sent(provider, provider=client, api_key_env="OWN")
    assert sent == ["Bearer its-own-key", "ours", "org-1", "proj-1"]


def test_openais_key_does_not_stand_in_for_another_providers(provider):
    del os.environ["OPENAI_BASE_URL"]
    with pytest.raises(UsageError, match="Set DEEPSEEK_API_KEY"):
        headers_sent(provider, provider="deepseek")
    assert not provider.requests


@pytest.mark.parametrize("client", ["anthropic", "groq"])
@pytest.mark.parametrize("at_home", [True, False])
def test_other_providers_headers_stay_at_their_host_too(client, at_home):
    with Services() as host:
        host.reply_next(400, {"error": {"message": "Seen"}})
        os.environ[f"{client.upper()}_BASE_URL"] = host.url if at_home else "http://gateway.example"
        os.environ[f"{client.upper()}_CUSTOM_HEADERS"] = "X-Gateway: ours\nAuthorization: Bearer of-the-gateway"
        os.environ["OWN"] = "its-own-key"
        model = {"name": "other", "provider": client, "base_url": host.url, "api_key_env": "OWN"}
        with open_chat(Team([Agent("desk", model=model)]), db=":memory:") as chat:
            chat.send("Hi")
    sent = " ".join(host.requests[0].headers.values())
    assert ("its-own-key" in sent, "of-the-gateway" in sent, "ours" in sent) == (True, False, at_home)
