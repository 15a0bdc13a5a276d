"""Which weights the embedded model runs on. None is loaded here."""

import os
from pathlib import Path

import pytest

from swarm import Agent, Team
from swarm.models import embedded
from swarm.models.choose import choose
from swarm.models.embedded.inference.install import model_folder
from swarm.models.embedded.inference.weights import ALL, SMOLLM2, SMOLLM3
from swarm.runtime.runtime import Runtime
from swarm.support.errors import UsageError
from tests.helpers.common import SWARM
from tests.helpers.terminal import Terminal


def cached(*held):
    for weights in held:
        model_folder(weights).mkdir(parents=True)
        (model_folder(weights) / "model.onnx").touch()


@pytest.mark.parametrize(("held", "taken"), [((), ALL[0]), ((SMOLLM2,), SMOLLM2), ((SMOLLM3,), SMOLLM3), (ALL, ALL[0])])
def test_plain_local_prefers_what_is_in_the_cache(held, taken):
    cached(*held)
    assert choose("local", ()).weights == choose(None, ()).weights == taken
    assert embedded.ready() == bool(held)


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


def test_the_banner_says_how_to_get_the_default_weights():
    cached(ALL[1])
    terminal = Terminal(SWARM)
    shown = terminal.prompt()
    terminal.close()
    assert f"model {ALL[1].name}" in shown
    assert f"`/model local:{ALL[0].key}` downloads it ({ALL[0].download_gb} GB, once)." in shown
    assert "Downloading" not in shown
