"""What a comparison says on the embedded model, for which a model with one fixed reply stands in."""

import io
import os
from pathlib import Path

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from swarm import compare
from swarm.comparison.report.summary import SHARED_CHOOSER
from swarm.models import embedded as local
from swarm.storage.store import Store
from swarm.terminal.output import Output
from swarm.terminal.repl.commands import handle
from swarm.terminal.session import Flags, Session


class Greeter(BaseChatModel):
    _llm_type = "greeter"

    def warm(self):
        pass

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **options):
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Hello."))])


@pytest.fixture(autouse=True)
def embedded(provider, monkeypatch):
    os.environ["SWARM_MODEL"] = "local"
    monkeypatch.setattr(local, "prepare", lambda weights: None)
    monkeypatch.setattr(local, "chat_model", lambda weights: Greeter())


@pytest.mark.parametrize("route_only", [False, True])
def test_the_verdict_makes_no_claim_about_the_accuracy_of_routings(route_only):
    Path("cases.csv").write_text("message,agent\n" + "Hi,front\n" * 8)
    report = compare("cases.csv", routings=["swarm", "supervisor"], route_only=route_only)
    [verdict] = report["verdict"]
    assert report["routings"]["swarm"]["failures"] == 0
    assert verdict.endswith(SHARED_CHOOSER)
    assert "difference in accuracy" not in verdict


@pytest.mark.parametrize(("model", "said"), [("local", True), ("test-model", False)])
def test_comparing_one_message_says_so_too(model, said, monkeypatch):
    notes, output = [], Output(io.StringIO())
    monkeypatch.setattr(output, "note", notes.append)
    with Store(":memory:") as store:
        handle(Session(output, Flags(model=model), store, None), "/compare Hi")
    assert (SHARED_CHOOSER in notes) == said


@pytest.mark.parametrize(("model", "noticed"), [("local", 1), ("test-model", 0)])
@pytest.mark.parametrize("change", ["examples", "router"])
def test_a_replay_notices_what_only_the_embedded_model_routes_by(change, model, noticed):
    def changed(**options):
        return compare("cases.csv", "desk.toml", routings=["swarm"], **options)["routings"]["swarm"]["changed"]

    desk = '[agents.front]\nhandoffs = ["shop"]\n[agents.shop]\ndescription = "Sells."\nexamples = ["Buy"]\n'
    Path("desk.toml").write_text(desk)
    Path("cases.csv").write_text("message,agent\nHi,front\n")
    assert (changed(record="tape", models=[model]), changed(replay="tape")) == (0, 0)
    if change == "examples":
        Path("desk.toml").write_text(desk.replace("Buy", "Sell"))
    else:
        Path("desk.router.json").write_text("{}")
    assert changed(replay="tape") == noticed
