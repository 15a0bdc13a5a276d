"""The command, through pipes."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.helpers import word_encoder
from tests.helpers.common import DESK
from tests.helpers.provider import hand, refuse, tool

pytestmark = pytest.mark.usefixtures("provider")


def test_ask_prints_only_the_answer_on_standard_output(swarm, provider):
    provider.script(front=[hand("money")], money=[tool("chatter"), "**Done** \x1b[31m"])
    done = swarm("ask", "-5 degrees, and chatter")
    assert done.stdout == "**Done** ␛[31m\n"
    assert re.search("front → money.*noise from the tool.*noise from its child", done.stderr, re.S)
    assert "\x1b" not in done.stderr


def test_each_turn_prints_one_json_line_and_its_status_sets_the_exit_code(swarm, provider):
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=9), refuse(400, "No"), "Sent\x9b"])
    assert swarm.json("ask", "-", "--thread", "t", stdin="Send\n9\n", code=3)["pending"][0]["arguments"] == {"euros": 9}
    assert provider.requests[0].last["content"] == "Send\n9"
    assert "--approve" in swarm("finish", "t", code=3).stderr
    assert "HTTP 400: No" in swarm.json("finish", "t", "--deny", "--reason", "too-risky", code=1)["error"]
    done = swarm("finish", "t", "--json")
    assert "too-risky" in provider.requests[-1].text
    assert done.stdout.isascii()
    assert json.loads(done.stdout) == {
        "thread_id": "t",
        "status": "done",
        "agent": "money",
        "reply": "Sent\x9b",
        "text": "Sent\x9b",
        "path": ["front", "money"],
        "model_calls": 4,
        "input_tokens": 150,
        "output_tokens": 15,
        "cached_tokens": 0,
        "cost": None,
        "pending": [],
        "error": None,
        "notices": [],
        "output": None,
        "sources": [],
    }
    assert "no interrupted or paused turn" in swarm("finish", "t", code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask", " "], "message is empty"),
        (["ask", "Hi", "--thread", "a\nb"], "cannot be printed"),
        (["ask", "Hi", "--routing", "supervizor"], 'Did you mean "supervisor"'),
        (["ask", "Hi", "--team", "asistant"], 'Did you mean "assistant"'),
        (["ask", "Hi", "--set", "novalue"], "NAME=TEXT"),
        (["--db", "x.db", "ask", "Hi"], "Options go after the command"),
        (["resume", "nothing"], 'no thread "nothing"'),
        (["finish", "t", "--approve", "--deny"], "not both"),
        (["threads", "search", " "], "words"),
    ],
)
def test_bad_usage_is_named_and_nothing_is_sent_or_stored(swarm, provider, arguments, cause):
    assert cause in swarm(*arguments, code=2).stderr
    assert not provider.requests
    assert not Path(os.environ["SWARM_DB"]).exists()


def test_a_pipe_goes_on_past_a_line_that_is_too_long(swarm):
    done = swarm("--json", stdin="\ufeffone\r\n\n" + "x" * 3_000_000 + "\ntwo", code=2)
    assert [json.loads(line)["status"] for line in done.stdout.splitlines()] == ["done", "done"]
    assert "limit of 1,000,000 characters" in done.stderr


def test_the_slash_commands_work_in_a_pipe(swarm, provider, effects):
    provider.script(money=[tool("pay", euros=2), "Paid"])
    lines = "/help|/agents|/agent money|Pay 2|/retry|/usage|/trace|/export|/export t.json|/fork 1 copy|/undo|/threads"
    done = swarm("--thread", "t", stdin=f"{lines}|/resume t|/history|/quit|never sent".replace("|", "\n"))
    shown = " ".join(done.stdout.split())
    for text in (
        "/fork [N] [ID]",
        "● front",
        "(total) 2 100 10 unknown",
        "pay(euros=2)",
        "you › Pay 2",
        "copy just now",
    ):
        assert text in shown
    assert "Not retried" in done.stderr
    assert "What pay did stays done" in done.stderr
    assert (effects(), len(provider.requests)) == (["pay 2"], 2)
    assert "## money\n\nPaid" in Path("t.md").read_text()
    assert [m["role"] for m in json.loads(Path("t.json").read_text())["messages"]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert "exists, and was not changed" in swarm("resume", "t", stdin="/export\n", code=2).stderr


def test_flags_beat_the_thread_which_beats_the_environment_which_beats_dotenv(swarm, provider):
    Path(".env").write_text(f"SWARM_MODEL=from-dotenv\nSWARM_TEAM=assistant\nOPENAI_BASE_URL={provider.url}\n")
    del os.environ["OPENAI_BASE_URL"]
    swarm("ask", "Hi", "--thread", "t", "--routing", "single")
    del os.environ["SWARM_MODEL"], os.environ["SWARM_TEAM"]
    swarm("ask", "Hi", "--thread", "t")
    swarm("ask", "Hi", "--thread", "t", "--routing", "swarm", "--model", "mistral:7b")
    asked = [(seen.agent, seen.body["model"]) for seen in provider.requests]
    assert asked == [("all", "test-model"), ("all", "from-dotenv"), ("front", "mistral:7b")]


def test_threads_are_listed_shown_renamed_traced_and_exported(chat, swarm, provider):
    provider.script(front=[hand("parcels", "Find it")], parcels=[tool("locate", parcel="7"), "<img src=x> ```"])
    chat.send("Where is my parcel?")
    chat.fork(to="t2")
    swarm("threads", "rename", "t", "A [lost] parcel")
    rows = swarm.json("threads", "list")
    assert [(r["thread_id"], r["agent"], r["turns"], r["title"]) for r in rows][1:] == [
        ("t", "parcels", 1, "A [lost] parcel")
    ]
    assert "--limit 0" in swarm("threads", "list", "--limit", "1").stderr
    assert [hit["thread_id"] for hit in swarm.json("threads", "search", "LOST", "went")] == ["t"]
    assert {row["thread_id"] for row in swarm.json("threads", "show", "t")} == {"t"}
    assert "• parcels: locate" in swarm("threads", "show", "t").stdout
    [trace] = swarm.json("threads", "trace", "t")
    assert [step["kind"] for step in trace["steps"]] == ["model", "handoff", "model", "tool", "answer"]
    assert re.search(r"front → parcels +Find it", swarm("threads", "trace", "t").stdout)
    assert "````\n<img src=x> ```\n````" in swarm("threads", "export", "t", "--format", "md").stdout


def test_a_trace_shows_a_long_error_to_its_end(chat, swarm, provider):
    provider.script(front=[refuse(400, "The request was not taken. " * 6 + "Renew_the_token")])
    assert chat.send("Hello").status == "failed"
    assert "Renew_the_token" in swarm("threads", "trace", "t").stdout


def test_a_prefix_must_be_unique_and_is_not_enough_to_delete(chat, swarm):
    chat.send("Hello")
    chat.fork(to="abc"), chat.fork(to="abd")
    assert "abc, abd" in swarm("threads", "show", "ab", code=2).stderr
    assert "--yes" in swarm("threads", "delete", "abc", code=2).stderr
    swarm("threads", "delete", "abc", "--yes")
    assert "whole id" in swarm("threads", "delete", "ab", "--yes", code=2).stderr


def test_init_writes_a_team_that_checks_and_overwrites_nothing(swarm):
    swarm("init", "my desk")
    assert swarm("check", "--team", "my desk/team.toml").stdout.endswith("3 agents, ready to run.\n")
    Path("my desk/team.toml").unlink()
    assert "exists" in swarm("init", "my desk", code=2).stderr
    assert not Path("my desk/team.toml").exists()


def test_init_writes_a_container_that_keeps_the_teams_name_and_leaves_ones_own_alone(swarm):
    swarm("init", "my $desk")
    assert 'WORKDIR "/srv/my \\$desk"' in Path("my $desk/Dockerfile").read_text()
    assert "**/.env" in Path("my $desk/.dockerignore").read_text().split()
    Path("Dockerfile").write_text("Mine")
    assert "no files for a container" in swarm("init").stderr
    assert Path("Dockerfile").read_text() == "Mine" and Path("team.toml").exists() and not Path("compose.yaml").exists()


def test_check_finds_unreachable_agents_and_dead_ends_without_a_model(swarm, provider):
    Path("t.toml").write_text(
        '[agents.a]\nhandoffs = ["b"]\n[agents.b]\ndescription = "B"\n[agents.c]\nhandoffs = ["a"]'
    )
    found = swarm("check", "t.toml", code=2).stdout
    assert re.search("warning: b is a dead end.*error: c is unreachable.*c has no description", found, re.S)
    assert not provider.requests


@pytest.mark.parametrize("team", ["assistant", "support", "travel", "newsroom", "studio", "airline"])
def test_every_bundled_team_checks_clean(swarm, team):
    word_encoder.install("help")
    assert len([line for line in swarm("check", team).stdout.splitlines() if ": indexed " not in line]) == 1


def test_graph_draws_the_edges(swarm):
    assert "╭─▶ money ◀─▶ parcels ◀─▶ repairs ◀─▶ shop ◀─╮" in swarm("graph", DESK).stdout
    lines = swarm("graph", "--format", "mermaid").stdout.splitlines()
    assert lines[:3] == ["flowchart LR", '  n0(["front"])', '  n1["money"]']
    assert [sum(arrow in line for line in lines) for arrow in (" --> ", " <--> ")] == [4, 4]
    assert 'subgraph n2["newsroom"]' in swarm("graph", "studio", "--format", "mermaid").stdout


def test_a_file_that_a_tool_module_left_open_is_written_out(swarm, provider, tmp_path):
    (tmp_path / "own.py").write_text('LOG = open("log", "a")\n\ndef jot() -> None:\n    LOG.write("Jotted.")\n')
    (tmp_path / "team.toml").write_text('agents.clerk = { prompt = "<clerk>", tools = ["own.py:jot"] }')
    provider.script(clerk=[tool("jot"), "Done."])
    process = swarm.start("ask", "Jot it", "--team", "team.toml")  # The quick command skips Python's teardown.
    assert ("Traceback" in process.communicate()[1], process.returncode) == (False, 0)
    assert (tmp_path / "log").read_text() == "Jotted."
