"""Which weights the embedded model runs on. None is loaded here."""

import os
from pathlib import Path

import pytest

from swarm import Agent, Team
from swarm.guardrails import Rule
from swarm.models import embedded
from swarm.models.choose import choose
from swarm.models.embedded.inference.install import model_folder
from swarm.models.embedded.inference.weights import ALL, SMOLLM2, SMOLLM3
from swarm.runtime.runtime import Runtime
from swarm.support.errors import UsageError


def cached(*held):
    for weights in held:
        model_folder(weights).mkdir(parents=True)
        (model_folder(weights) / "model.onnx").touch()


@pytest.mark.parametrize("held", [(), (SMOLLM2,), ALL])
def test_plain_local_means_the_same_weights_whatever_is_cached(held):
    cached(*held)
    assert choose("local", ()).weights == choose(None, ()).weights == SMOLLM3


def test_a_name_picks_its_weights_whatever_is_cached_or_set(provider):
    cached(SMOLLM3)
    choice = choose("local:smollm2", ())
    assert (choice.name, choose(choice.as_table(), ()).weights) == ("SmolLM2-1.7B-Instruct", SMOLLM2)
    with pytest.raises(UsageError, match=r"valid names are local, local:smollm\d, local:smollm\d"):
        choose("local:huge", ())


def test_the_weights_of_fallbacks_and_nested_teams_are_prepared(provider, monkeypatch):
    del os.environ["SWARM_MODEL"]
    prepared = []
    monkeypatch.setattr(embedded, "prepare", prepared.append)
    agents = [Agent("a", handoffs=["b"]), Agent("b", team=Team([Agent("c")], model="local:smollm2"))]
    with Runtime(Team(agents, model={"name": "hosted", "fallback": "local:smollm3"}), db=":memory:") as runtime:
        runtime.prepare_models()
    assert prepared == [SMOLLM3, SMOLLM2]


def test_a_fallback_that_cannot_be_downloaded_does_not_stop_a_hosted_model(provider, swarm):
    Path("team.toml").write_text('[models.test-model]\nfallback = "local"\n[agents.a]\nprompt = "<a>"\n')
    done = swarm("--team", "team.toml", stdin="Hi\nAgain\n")
    assert (done.stdout.count("a speaking"), done.stderr.count("is not set up")) == (2, 1)


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("other_key", ["", "a-key-of-another-provider"])
def test_a_member_that_needs_no_model_brings_none_in(provider, monkeypatch, routing, nested, other_key):
    del os.environ["SWARM_MODEL"]
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("ANTHROPIC_API_KEY", other_key)
    model = {"name": "test-model", "base_url": os.environ.pop("OPENAI_BASE_URL")}
    monkeypatch.setattr(embedded, "prepare", lambda weights: pytest.fail("It would be downloaded."))
    monkeypatch.setattr(embedded, "chat_model", lambda weights: pytest.fail("It would be run."))
    staff = Agent("staff", human=True)
    inner = Agent("desk", team=Team([Agent("b", model=model, handoffs=["staff"]), staff]))
    other = inner if nested else staff
    agents = [other, Agent("a", model=model, handoffs=[other.name])]
    team = Team(agents, entry="a", guardrails={"input": [Rule("It is polite.")]})
    provider.rule = lambda seen: "PASS"
    with Runtime(team, routing=routing, db=":memory:") as runtime:
        runtime.prepare_models()
        assert [choice.name for choice in runtime.choices()] == ["test-model"]
        assert runtime.chat().send("Hello").reply == "PASS"
