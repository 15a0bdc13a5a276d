"""Prices and windows, from the team file or the kept list."""

import pytest
from genai_prices import Usage, calc_price

from swarm.models.providers.pricing import look_up
from tests.helpers.provider import Answer, delta
from tests.helpers.rig import desk_team

USED = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}}


def listed(**tokens):
    return float(calc_price(Usage(**tokens), "gpt-4o-mini", provider_id="openai").total_price)


@pytest.mark.parametrize(
    ("name", "settings", "cost"),
    [
        ("gpt-4o-mini", {}, listed(input_tokens=1000, output_tokens=100, cache_read_tokens=800)),
        ("openai/gpt-4o-mini", {}, listed(input_tokens=1000, output_tokens=100, cache_read_tokens=800)),
        ("gpt-4o-mini", {"cached_price": 0}, listed(input_tokens=200, output_tokens=100)),
        ("gpt-4o-mini", {"input_price": 1, "output_price": 10}, 0.002),
        ("own", {"input_price": 1, "output_price": 10, "cached_price": 0.1}, 0.00128),
        ("deepseek-chat", {}, None),
    ],
)
def test_the_team_files_prices_come_before_the_listed_ones(opened, provider, name, settings, cost):
    provider.rule = lambda seen: Answer(chunks=[delta("stop", content="Hi") | {"usage": USED}])
    turn = opened(desk_team(models={name: settings}), model=name).send("Hi")
    assert (turn.cached_tokens, turn.cost) == (800, cost and pytest.approx(cost))


def test_a_listed_price_is_enough_for_a_cost_limit(opened):
    assert opened(desk_team(limits={"cost": 1}), model="gpt-4o-mini").send("Hi").cost > 0


def test_a_listed_window_bounds_the_request(opened, provider):
    opened(model="gpt-4").send("word " * 15_000)
    assert len(provider.requests[0].text) < 8192 * 4


@pytest.mark.parametrize(
    ("provider_id", "name", "url", "known"),
    [
        ("anthropic", "claude-haiku-4-5", None, True),
        ("bedrock_converse", "us.anthropic.claude-haiku-4-5-20251001-v1:0", None, True),
        ("google_genai", "gemini-2.5-flash", None, True),
        ("mistralai", "mistral-medium-latest", None, True),
        ("azure_openai", "gpt-4o", None, True),
        ("openai", "deepseek-chat", "https://api.deepseek.com/v1", True),
        ("ollama", "deepseek-chat", None, False),
    ],
)
def test_a_model_is_found_by_its_provider_or_its_address(provider_id, name, url, known):
    assert (look_up(provider_id, name, url) is not None) == known
