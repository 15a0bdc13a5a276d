"""The commands for building a team: /set, /values, /model and /reload."""

import json
import sys
from pathlib import Path

import pytest

from swarm import open_chat
from tests.helpers.provider import hand, refuse, tool
from tests.terminal.test_repl import repl  # noqa: F401
from tests.tools.mcp.test_servers import SERVER, alive, until

TEAM = '[agents.a]\nprompt = "<a>"\ntools = ["tools.py:word"]\n'
TOOLS = 'import words\n\ndef word() -> str:\n    """Give the word."""\n    return words.WORD\n'


def call_and_repeat(name):
    return lambda seen: seen.last["content"] if seen.last["role"] == "tool" else tool(name)


@pytest.mark.slow
def test_a_value_is_saved_at_once_as_text_and_can_be_removed(provider, swarm):
    lines = "/set code=007\n/set note=[red]a=b\x1b\n/set gone=\n/set kept=new\n/values\n"
    shown = swarm("--thread", "t", "--set", "gone=1", "--set", "kept=old", stdin=lines).stdout
    assert ('"007"' in shown, "[red]a=b" in shown, "\x1b" in shown, "gone" in shown) == (True, True, False, False)
    with open_chat(thread="t") as chat:
        assert chat.values == {"code": "007", "note": "[red]a=b\x1b", "kept": "new"}
    errors = swarm("resume", "t", stdin="/set\n/set =1\n/set cod=\n", code=2).stderr
    assert (errors.count("/set takes NAME=TEXT"), 'Did you mean "code"' in errors) == (2, True)
    assert not provider.requests


@pytest.mark.slow
def test_a_paused_turn_outlasts_all_four_commands(provider, swarm, effects):
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=4)])
    swarm("--thread", "t", stdin="Send it\n/set a=1\n/values\n/model other\n/reload\n", code=3)
    assert swarm.json("finish", "t", "--approve")["status"] == "done"
    assert effects() == ["send_abroad 4"]


@pytest.mark.slow
def test_a_failed_turn_can_be_finished_with_another_value_and_model(provider, swarm):
    provider.rule = lambda seen: refuse(400, "No") if seen.body["model"] == "test-model" else None
    lines = swarm("--json", stdin="Hi\n/set a=1\n/model other\n/finish\n", code=1).stdout.splitlines()
    assert [json.loads(line)["status"] for line in lines] == ["failed", "done"]


@pytest.mark.slow
def test_the_model_changes_for_the_session_and_a_bad_name_changes_nothing(request, provider):
    terminal = request.getfixturevalue("repl")("--thread", "t", "--set", "colour=red")
    assert "Model: test-model" in terminal.say("/model")
    terminal.say("/model other")
    assert "valid names are" in terminal.say("/model local:huge")
    terminal.say("Hi")
    terminal.see("thread t · other")
    terminal.say("/set col\tblue")
    assert '"blue"' in terminal.say("/values")
    assert terminal.leave() == 0
    assert [seen.body["model"] for seen in provider.requests] == ["other"]
    assert terminal.text.endswith("swarm resume t --model other")


def test_reloading_takes_edits_and_a_broken_file_keeps_the_old_team(request, provider):
    for name, text in {"team.toml": TEAM, "tools.py": TOOLS, "words.py": 'WORD = "apple"'}.items():
        Path(name).write_text(text)
    provider.rule = call_and_repeat("word")
    terminal = request.getfixturevalue("repl")("--team", "team.toml")

    def word_after(name, text):
        Path(name).write_text(text)
        terminal.say("/reload")
        terminal.say("Which word?")
        return provider.requests[-1].last["content"]

    terminal.prompt()
    assert word_after("words.py", 'WORD = "peach"') == "peach"
    assert word_after("tools.py", "def word(") == "peach"
    assert word_after("tools.py", TOOLS.replace("WORD", "WORD * 2")) == "peachpeach"
    assert word_after("team.toml", "[agents") == "peachpeach"
    assert terminal.text.count("The team stays as it was.") == 2
    word_after("team.toml", TEAM.replace("<a>", "<a> Be brief."))
    assert "Be brief." in provider.requests[-1].text


@pytest.mark.slow
def test_reloading_restarts_an_mcp_server(request, provider):
    server = f"[mcp.shop]\ncommand = {json.dumps(sys.executable)}\nargs = {json.dumps([str(SERVER)])}\n"
    Path("team.toml").write_text(f'{server}[agents.a]\nmcp = ["shop"]\n')
    provider.rule = call_and_repeat("pid")
    terminal, pids = request.getfixturevalue("repl")("--team", "team.toml"), []
    for _ in range(2):
        terminal.say("/reload")
        terminal.say("Which process?")
        pids.append(int(provider.requests[-1].last["content"]))
    until(lambda: not alive(pids[0]))
    assert alive(pids[1])
