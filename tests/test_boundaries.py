"""Who may know what: teams use only the public API, and production code knows nothing of tests."""

import ast
import asyncio
import shutil
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel

import swarm
from swarm import Agent, SwarmError, Team, Thread, load_team, open_chat
from swarm.team.spec import members
from swarm.testing import ScriptedModel

ROOT = Path(__file__).parent.parent
TEAM_CODE = sorted([*ROOT.glob("agents/**/*.py"), *ROOT.glob("swarm/cli/starter/*.py")])


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", TEAM_CODE, ids=lambda path: path.parent.name)
def test_a_bundled_team_imports_only_public_names(path):
    ours = {name for name in imported(path) if name.split(".")[0] in ("swarm", "agents", "")}
    assert ours <= {f"swarm.{name}" for name in swarm.__all__}


def test_a_copy_of_a_teams_folder_works_alone(tmp_path):
    team = load_team(shutil.copytree(ROOT / "agents" / "travel", tmp_path / "mine"))
    find = members(team)["hotels"].tools["find_hotels"]
    assert asyncio.run(find.run({"city": "Lisboa, Portugal"}, Thread())).startswith("Hotels in Lisbon")


def test_production_code_does_not_know_the_scripted_model():
    sources = [path for path in ROOT.glob("swarm/**/*.py") if "scripted" in path.read_text(encoding="utf-8").lower()]
    assert sources == [ROOT / "swarm" / "testing.py"]


def test_any_model_object_may_declare_that_it_needs_no_prices():
    team = Team([Agent("clerk")], limits={"cost": 1})
    for model in (FakeListChatModel(responses=["Hi"], metadata={"swarm_unmetered": True}), ScriptedModel(clerk="Hi")):
        with open_chat(team, model=model, db=":memory:") as chat:
            turn = chat.send("Hello")
        assert (turn.reply, turn.cost) == ("Hi", None)
    with pytest.raises(SwarmError, match="needs input_price"):
        open_chat(team, model=FakeListChatModel(responses=["Hi"]), db=":memory:")


def test_a_script_that_names_no_agent_is_refused_with_an_example():
    with pytest.raises(TypeError, match=r"ScriptedModel\(triage="):
        ScriptedModel(["Hello."])
