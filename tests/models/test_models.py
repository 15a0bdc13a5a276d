"""Choosing models, falling back, and paying for them."""

import os
import sys
from itertools import count

import pytest

from swarm import Team, events
from swarm.models.choose import build, choose
from swarm.support.errors import UsageError
from tests.helpers.provider import TOKENS_IN, TOKENS_OUT, Answer, hand, refuse, tool
from tests.helpers.rig import agent, desk_team, watch

PRICES = {"test-model": {"input_price": 2, "output_price": 10}}
CALL = (TOKENS_IN * 2 + TOKENS_OUT * 10) / 1e6


def test_each_agent_may_have_its_own_model_or_only_its_own_settings(opened, provider):
    provider.script(front=[[hand("shop"), hand("money")]])
    opened(desk_team({"shop": {"model": "mistral:7b"}, "money": {"model": {"temperature": 1}}})).send("Hi")
    sent = [(seen.body["model"], seen.body.get("temperature")) for seen in provider.requests]
    assert sent == [("test-model", None), ("mistral:7b", None), ("test-model", 1)]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("cohere:command", "pip install langchain-cohere"),
        ("mistral:7b", "OPENAI_BASE_URL"),
        ({"name": "m", "base_url": "localhost:8000"}, "not a web address"),
        ({"name": "m", "api_key_env": "NO_SUCH_KEY"}, "Set NO_SUCH_KEY"),
    ],
)
def test_a_model_that_cannot_be_set_up_says_what_to_do(opened, monkeypatch, model, words):
    monkeypatch.setitem(sys.modules, "langchain_cohere", None)
    del os.environ["OPENAI_BASE_URL"], os.environ["SWARM_MODEL"]
    with pytest.raises(UsageError, match=words):
        opened(desk_team(model=model))


@pytest.mark.parametrize("fault", [refuse(503, "Down"), refuse(401, "Who?"), Answer("")], ids=["503", "401", "empty"])
def test_a_fallback_model_takes_over(desk, fault):
    desk.rule = lambda seen: seen.body["model"] == "test-model" and fault
    seen = watch(desk.open(models={"test-model": {"fallback": "spare"}}).stream("Hi"))
    assert (seen[-1].status, desk.seen[-1].body["model"]) == ("done", "spare")
    assert any("fallback model" in event.reason for event in seen if isinstance(event, events.Retry))


def test_fallback_models_in_a_cycle_are_refused(opened):
    with pytest.raises(UsageError, match="cycle"):
        opened(desk_team(models={"test-model": {"fallback": "b"}, "b": {"fallback": "test-model"}}))


@pytest.mark.parametrize("routing", ["swarm", "supervisor"])
@pytest.mark.parametrize("fault", [refuse(400, "No"), tool("pay", euros=1)], ids=["refusal", "loop"])
def test_a_fallback_agent_takes_over_with_its_tools(desk, provider, effects, fault):
    desk.open({"fallback": "parcels"})
    desk.rule = lambda seen: seen.agent == "money" and fault
    provider.script(parcels=[tool("locate", parcel="7")])
    turn = desk.send()
    assert (turn.status, turn.reply, effects()[-1]) == ("done", "parcels speaking", "locate 7")


def test_agents_that_fall_back_on_each_other_fail_once_each(opened, provider):
    provider.rule = lambda seen: refuse(400, "No")
    assert opened(Team([agent("a", fallback="b"), agent("b", fallback="a")])).send("Hi").status == "failed"
    assert [seen.agent for seen in provider.requests] == ["a", "b"]


@pytest.mark.parametrize("routing", ["supervisor"])
def test_a_worker_that_falls_back_on_its_supervisor_only_reports_the_failure(desk):
    desk.open({"fallback": "front"})
    desk.rule = lambda seen: seen.agent == "money" and len(desk.seen) < 30 and refuse(400, "No")
    assert desk.send().reply.startswith("money failed")
    assert len(desk.seen) == 1


def test_cost_is_known_only_with_prices(desk):
    assert desk.send().cost is None
    turn = desk.open(models=PRICES).send("Again")
    assert turn.cost == pytest.approx(turn.model_calls * CALL)
    assert (turn.input_tokens, turn.output_tokens) == (turn.model_calls * TOKENS_IN, turn.model_calls * TOKENS_OUT)


@pytest.mark.parametrize("limit", [{"tokens": 4 * (TOKENS_IN + TOKENS_OUT)}, {"cost": 3.5 * CALL}], ids=str)
def test_a_token_or_cost_limit_stops_the_turn_and_not_the_next(desk, limit):
    sums = count()
    desk.rule = lambda seen: seen.agent == desk.worker and tool("pay", euros=next(sums))
    turn = desk.open(models=PRICES, limits=limit).send("Go")
    assert (turn.status, turn.model_calls) == ("limited", 4)
    assert "limit" in turn.reply
    desk.rule = lambda seen: None
    assert desk.send().status == "done"


def test_a_limit_holds_by_estimate_when_usage_is_unknown(desk):
    sums = count()
    desk.rule = lambda seen: seen.agent == desk.worker and Answer(calls=[tool("pay", euros=next(sums))], usage=False)
    turn = desk.open(models=PRICES, limits={"tokens": 2000}).send("Go")
    assert (turn.status, turn.input_tokens, turn.cost) == ("limited", None, None)
    assert "2,000 tokens" in turn.reply


def test_a_cost_limit_without_prices_is_refused(opened):
    with pytest.raises(UsageError, match="input_price"):
        opened(desk_team(limits={"cost": 1}))


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"base_url": "https://api.deepseek.com"}, "deepseek"),
        ({"base_url": "https://shop.openai.azure.com/openai/v1"}, "azure.ai.openai"),
        ({"base_url": "http://127.0.0.1:8080/v1"}, "openai"),
        ({"provider": "mistralai", "api_key_env": "OPENAI_API_KEY"}, "mistral_ai"),
    ],
)
def test_a_provider_has_the_name_that_the_tracing_conventions_give_it(provider, settings, name):
    assert [model.provider for model in build(choose({"name": "m", **settings}, ()), ())] == [name]
