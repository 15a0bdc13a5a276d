import json

import pytest

from swarm import load_team
from swarm.team.spec import members
from tests.helpers.bundled import tools_of

pytestmark = pytest.mark.parametrize("name", ["airline", "assistant", "newsroom", "studio", "support", "travel"])


def test_the_team_s_examples_use_real_parameters(name):
    team = load_team(name)
    for member in members(team).values():
        for example in member.agent.examples:
            if "arguments" in example and not isinstance(example, str):
                assert set(example["arguments"]) <= set(member.tools[example["tool"]].parameters["properties"])


def test_cases_name_the_teams_agents_and_tools_and_supply_what_varies(name):
    team = load_team(name)
    cases = [json.loads(line) for line in team.source.with_name("cases.jsonl").read_text("utf-8").splitlines()]
    assert len({case["id"] for case in cases}) == len(cases) >= 12
    assert {case["labels"] for case in cases} == {"model-labelled"}
    for turn in (turn for case in cases for turn in case["turns"]):
        agents = turn["agent"] if isinstance(turn["agent"], list) else [turn["agent"]]
        tools, results = set(turn.get("tools", [])), set(turn.get("results", []))
        assert set(agents) <= set(members(team))
        assert tools | results <= set(tools_of(team))
        assert tools & {"search", "search_files", "get_weather", "get_time"} <= results
