"""Teams as members of teams."""

import pytest

from swarm import Agent, Team, load_team
from swarm.support.errors import UsageError
from tests.helpers.provider import hand, refuse, tool
from tests.helpers.rig import agent, desk_team


def over(inner, routing, member=None, **keys):
    desk = Agent("desk", description="Serves.", team=inner, **member or {})
    return Team([agent("top", handoffs=["desk"], **keys), desk], routing=routing)


@pytest.mark.parametrize("outer", ["swarm", "supervisor"])
def test_a_nested_team_keeps_its_routing_and_its_approvals(desk, opened, provider, effects, outer):
    team = over(desk_team(routing=desk.routing), outer)
    provider.script(top=[hand("desk", "send 1"), *[tool("forward_message", agent="desk")] * (outer == "supervisor")])
    desk.plan(tool("send_abroad", euros=1), "Sent.")
    [call] = opened(team).send("Send").pending
    turn = opened(team).finish(approve=True)
    assert call["agent"] == ("desk/front" if desk.routing == "single" else "desk/money")
    assert (turn.reply, turn.agent, turn.path[:2], effects()) == (
        "Sent.",
        "top",
        ["top", "desk/front"],
        ["send_abroad 1"],
    )
    assert opened(team).send("Thanks").path == ["top"]


def test_single_routing_flattens_a_hierarchy_with_its_guards(opened, provider, effects):
    provider.script(all=[tool("locate", parcel="7")])
    inner = desk_team({name: {"tools": ["tools.py:locate"]} for name in ("front", "repairs", "shop")})
    turn = opened(over(inner, "single", approve=["transfer_to_desk"])).send("Where?")
    assert (turn.status, effects()) == ("needs_approval", [])


def test_supervisors_fan_out_under_a_supervisor_that_fans_out(opened, provider):
    def reply(seen):
        task = seen.last["content"].split()[-1]
        if seen.agent == "front" and seen.last["role"] == "user":
            return [hand("shop", f"{task}{n}") for n in (1, 2)]
        reports = [message["content"] for message in seen.body["messages"] if message["role"] == "tool"]
        return "+".join(reports) or (seen.agent == "shop" and task.upper())

    provider.rule = reply
    provider.script(top=[[hand("desk", "a"), hand("desk", "b")]])
    assert opened(over(desk_team(routing="supervisor"), "supervisor")).send("Go").reply == "A1+A2+B1+B2"


def test_a_route_only_supervisor_inside_a_swarm_must_still_delegate(opened, provider):
    provider.script(top=[hand("desk")], front=["I will ask.", hand("shop"), "Asked."])
    inner = desk_team({"front": {"route_only": True}}, routing="supervisor")
    assert opened(over(inner, "swarm")).send("Go").reply == "Asked."


def test_a_nested_teams_own_token_limit_holds(opened, provider):
    provider.script(top=[hand("desk")], front=[hand("shop")])
    assert "100 tokens" in opened(over(desk_team(limits={"tokens": 100}), "swarm")).send("Go").reply


def test_a_nested_team_may_have_a_fallback(opened, provider):
    provider.script(top=[hand("desk")], front=[refuse(400, "No")])
    assert opened(over(desk_team(), "swarm", {"fallback": "top"})).send("Go").reply == "top speaking"


def chain(folder, depth, last=""):
    for n in range(depth):
        below = f"{n + 1}.toml" if n + 1 < depth else last
        member = f'handoffs = ["below"]\n[agents.below]\nteam = "{below}"' if below else ""
        (folder / f"{n}.toml").write_text(f'routing = "supervisor"\n[agents.a]\nprompt = "<a{n}>"\n{member}')
    return folder / "0.toml"


def test_teams_nest_eight_deep_and_no_deeper(opened, provider, tmp_path):
    provider.script(**{f"a{n}": [hand("below"), tool("forward_message", agent="below")] for n in range(7)})
    turn = opened(chain(tmp_path, 8)).send("Go")
    assert (turn.reply, turn.path[7]) == ("a7 speaking", "below/" * 7 + "a")
    with pytest.raises(UsageError, match="nested 8 deep"):
        load_team(chain(tmp_path, 9))


@pytest.mark.parametrize("depth", [1, 3])
def test_a_cycle_of_files_is_an_error(tmp_path, depth):
    with pytest.raises(UsageError, match=r"cycle: .*0\.toml -> .*0\.toml"):
        load_team(chain(tmp_path, depth, "./0.toml"))
