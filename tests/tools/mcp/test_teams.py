"""MCP servers in a team: their names, hints and instructions, and the files that declare them."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from swarm import Agent, Team, load_team, open_chat
from swarm.cli.teams import check
from swarm.graph.routing.compile import compile_team
from swarm.support.errors import UsageError
from swarm.team.loading.mcp_file import servers_from
from swarm.testing import ScriptedModel, call
from swarm.tools.mcp.servers import McpServers
from swarm.tools.mcp.settings import prepare
from tests.helpers.mcp_client import connect
from tests.tools.mcp.test_servers import SERVER


def repeat(request):
    return request.messages[-1].text


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """Two servers of one kind, which are kept running for all the tests here."""
    folder = str(tmp_path_factory.mktemp("servers"))
    base = {"command": sys.executable, "args": [SERVER], "cwd": folder}
    settings = {
        "north": base | {"env": {"TOWN": "Oslo"}, "tools": ["setting", "add", "wipe"]},
        "south": base | {"env": {"TOWN": "Rome"}, "tools": ["setting", "pid"]},
    }
    with closing(McpServers()) as servers:
        for name, server in settings.items():
            connect(name, server, servers)
        yield settings


def member_of(team, routing=None):
    with closing(McpServers()) as servers:
        [member] = compile_team(team, routing, with_models=False, servers=servers).members.values()
    return member


def gated(member):
    return {name for name in member.tools if name in member.guards and member.guards[name].approve}


def test_only_clashing_names_gain_a_prefix_and_a_bare_one_gates_both(two):
    team = Team([Agent("a", mcp=list(two), approve=["setting"], timeouts={"north_setting": 5})], mcp=two)
    member = member_of(team)
    assert list(member.tools) == ["add", "north_setting", "wipe", "pid", "south_setting"]
    assert gated(member) == {"north_setting", "south_setting"}
    with open_chat(team, model=ScriptedModel(a=[call("south_setting", name="TOWN"), repeat]), db=":memory:") as chat:
        assert chat.send("Where?").status == "needs_approval"
        assert chat.finish(approve=True).reply == "Rome"
    with pytest.raises(UsageError, match='Write "north_setting" or "south_setting"'):
        member_of(Team([Agent("a", mcp=list(two), timeouts={"setting": 5})], mcp=two))


def test_an_agents_own_tool_keeps_its_name(two):
    def pid():
        return 0

    assert list(member_of(Team([Agent("a", tools=[pid], mcp=["south"])], mcp=two)).tools) == [
        "pid",
        "south_pid",
        "setting",
    ]


@pytest.mark.slow
def test_a_single_agent_holds_the_clashing_tools_of_two_agents_with_their_settings(two):
    example = {"user": "Where?", "tool": "setting"}
    first = Agent("a", mcp=["north"], handoffs=["b"], timeouts={"setting": 5}, examples=[example])
    member = member_of(Team([first, Agent("b", mcp=["south"], approve=["setting"])], mcp=two), "single")
    assert set(member.tools) == {"add", "north_setting", "wipe", "pid", "south_setting"}
    assert (gated(member), member.agent.timeouts) == ({"south_setting"}, {"north_setting": 5})
    assert member.agent.examples == [example | {"tool": "north_setting"}]
    assert "".join(member.server_instructions).count("Prices are in cents.") == 2


def test_a_servers_instructions_follow_the_prompt(two):
    model = ScriptedModel(a=["Hello."])
    with open_chat(Team([Agent("a", prompt="Sell.", mcp=["north"])], mcp=two), model=model, db=":memory:") as chat:
        chat.send("Hi")
    assert model.requests[0].text.startswith(
        'Sell.\n\nThe MCP server "north" says this about its tools:\nPrices are in cents.'
    )


@pytest.mark.parametrize("routing", ["swarm", "single"])
@pytest.mark.parametrize(
    ("rule", "names"),
    [("destructive", {"wipe", "setting"}), ("writes", {"wipe", "setting"}), ("all", {"wipe", "setting", "add"})],
)
def test_a_server_can_have_its_tools_gated(two, rule, names, routing):
    team = Team([Agent("a", mcp=["north"])], mcp={"north": two["north"] | {"approve": rule}})
    assert gated(member_of(team, routing)) == names


def test_check_names_the_destructive_tools_that_need_no_yes(two, capfd):
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"north": two["north"] | {"timeout": 60}}}))
    Path("team.toml").write_text('mcp = "mcp.json"\n[agents.a]\nmcp = ["north"]\n')
    check("team.toml")
    printed = " ".join(capfd.readouterr().out.split())
    assert "warning: a can run setting, wipe without a yes, which mcp.north does not mark as harmless" in printed
    assert "warning: mcp.north.timeout is not used." in printed
    Path("team.toml").write_text('mcp = "mcp.json"\n[agents.a]\nmcp = ["north"]\napprove = ["wipe", "setting"]\n')
    check("team.toml")
    assert "destructive" not in capfd.readouterr().out


def test_variables_are_filled_in_everywhere_and_hidden(tmp_path):
    os.environ |= {"SHOP": str(tmp_path / "shop"), "EMPTY": "", "API_KEY": "open sesame"}
    server = {
        "command": "${SHOP}/run",
        "args": ["${EMPTY:-a}", "${SWARM_UNSET:-${env:PORT}}", "$${SHOP}", "${1}", "${input:api-key}"],
        "cwd": "${SHOP}",
        "env": {"PORT": "${SWARM_UNSET:-80}"},
    }
    assert prepare("shop", server, Path("elsewhere"))[0] == {
        "command": f"{tmp_path / 'shop'}/run",
        "args": ["a", "80", "${SHOP}", "${1}", "open sesame"],
        "cwd": str(tmp_path / "shop"),
        "env": {"PORT": "80"},
    }
    settings, hidden = prepare("shop", {"url": "http://127.0.0.1/${API_KEY}"}, tmp_path)
    assert (settings["url"], set(hidden)) == ("http://127.0.0.1/open sesame", {"open sesame", "open%20sesame"})
    with pytest.raises(UsageError, match=r"\[hidden\]/run cannot be run"):
        connect("shop", {"command": "${SHOP}/run"})


def test_an_editors_file_is_read_as_it_is(tmp_path):
    Path(".vscode").mkdir()
    Path(".env.shop").write_text("TOWN=Oslo\n")
    Path(".vscode/mcp.json").write_text("""{
        "inputs": [{"id": "key", "type": "promptString"}], // asked for by the editor
        "servers": {
            "shop": {"type": "stdio", "command": "run", "args": ["${workspaceFolder}/db", "a,]"], "env": {"PORT": 80},
                     "envFile": ".env.shop", "autoApprove": ["add"], "disabled": false,},
            /* Neither of these stops a team that does not use it. */
            "web": {"serverUrl": "http://127.0.0.1/mcp", "oauth": {"clientId": "me"}},
            "old": {"command": "gone", "disabled": true},
        }
    }""")
    servers = Team([Agent("a")], mcp=Path(".vscode/mcp.json")).mcp
    assert prepare("shop", servers["shop"], tmp_path)[0] == {
        "type": "stdio",
        "command": "run",
        "args": [f"{tmp_path}/db", "a,]"],
        "env": {"TOWN": "Oslo", "PORT": "80"},
        "cwd": str(tmp_path),
    }
    for name, reason in (("web", 'has the key "oauth", which a team cannot obey'), ("old", "mcp.old is disabled")):
        with pytest.raises(UsageError, match=reason):
            member_of(Team([Agent("a", mcp=[name])], mcp=servers))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{", "is not valid JSON"),
        ("[]", 'should hold an object called "mcpServers" or "servers"'),
        ('{"servers": {"a": 5}}', "a should be an object"),
        ('{"servers": {"a": {"command": "x", "args": "-v"}}}', r"a\.args should be a list"),
    ],
)
def test_a_broken_file_is_refused_with_the_reason(tmp_path, text, reason):
    Path("mcp.json").write_text(text)
    with pytest.raises(UsageError, match=reason):
        servers_from("mcp.json", tmp_path)


@pytest.mark.installs
def test_the_reference_time_and_git_servers_work(tmp_path):
    programs = {}
    for name in ("time", "git"):
        home, package = tmp_path / f"env-{name}", f"mcp-server-{name}"
        subprocess.run(["uv", "venv", "-q", home], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--python", home, package], check=True)
        programs[name] = {"command": str(home / "bin" / package)}
    os.environ["REPOSITORY"] = repository = str(tmp_path / "project")
    subprocess.run(["git", "init", "-q", repository], check=True)
    Path(repository, "notes.txt").touch()
    programs["git"] |= {"args": ["--repository", "${REPOSITORY}"], "approve": "destructive"}
    Path("mcp.json").write_text(json.dumps({"mcpServers": programs}))
    Path("team.toml").write_text('mcp = "mcp.json"\n[agents.a]\nmcp = ["time", "git"]\n')
    convert = call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
    status, reset = (call(name, repo_path=repository) for name in ("git_status", "git_reset"))
    model = ScriptedModel(a=[convert, repeat, status, repeat, reset])
    with open_chat(load_team("team.toml"), model=model, db=":memory:") as chat:
        assert "T21:00:00+09:00" in chat.send("Noon in Tokyo?").reply
        assert "notes.txt" in chat.send("What changed?").reply
        assert chat.send("Unstage it.").status == "needs_approval"
