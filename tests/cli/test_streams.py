"""The command, when its streams, its paths or its start go wrong."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.helpers.common import SWARM, until
from tests.helpers.postgres import free_port
from tests.helpers.provider import hand, tool
from tests.helpers.terminal import Terminal

pytestmark = pytest.mark.usefixtures("provider")


def shell(line, code=0):
    done = subprocess.run(["sh", "-c", f'"$0" {line}', SWARM], capture_output=True, encoding="utf-8", timeout=100)
    assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr, done.stderr
    assert done.returncode == code, done.stderr
    return done


@pytest.mark.slow
def test_a_closed_stream_is_an_empty_one(swarm):
    assert shell("<&-").stdout == ""
    assert "message is empty" in shell("ask - <&-", code=2).stderr
    shell("ask Hi --thread t >&-")
    assert shell("ask Hi --thread t 2>&-").stdout == "front speaking\n"
    assert "--yes" in shell("threads delete t <&-", code=2).stderr
    assert swarm.json("threads", "list")[0]["turns"] == 2


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_output_that_cannot_be_written_is_an_error_and_the_turn_is_kept(chat):
    for line in ("ask Hi --thread t --json", "threads export t", "threads show t"):
        assert "No space left" in shell(f"{line} >/dev/full", code=1).stderr
    assert chat.history()[-1]["content"] == "front speaking"


@pytest.mark.parametrize("arguments", [["threads", "export", "t"], ["threads", "show", "t"], ["ask", "Hi"]])
def test_a_reader_that_has_gone_ends_the_command_quietly(chat, swarm, arguments):
    chat.send("Hello")
    reading, writing = os.pipe()
    os.close(reading)
    process = swarm.start(*arguments, stdout=writing)
    os.close(writing)
    assert (process.communicate()[1], process.returncode) == ("", 1)


def test_a_piped_message_is_answered_on_a_terminal():
    terminal = Terminal("sh", "-c", 'echo Hi | "$0" ask -', SWARM)
    assert terminal.exit_code() == 0, terminal.text
    assert "front speaking" in terminal.text


@pytest.mark.slow
def test_the_prompt_stays_on_the_terminal_when_answers_are_redirected():
    terminal = Terminal("sh", "-c", '"$0" --json > answers', SWARM)
    terminal.prompt(15)
    terminal.say("Hi")
    assert terminal.leave() == 0
    assert json.loads(Path("answers").read_text())["reply"] == "front speaking"


@pytest.mark.slow
def test_the_json_line_is_printed_when_a_turn_fails_before_it_starts(swarm):
    away = f"postgresql://me@127.0.0.1:{free_port()}/none"
    for command in (["ask", "Hi", "--thread", "t"], ["finish", "t"]):
        turn = swarm.json(*command, "--db", away, code=1)
        assert (turn["thread_id"], turn["status"], "cannot be used" in turn["error"]) == ("t", "failed", True)
    Path("cache").touch()  # so the embedded model cannot be set up
    os.environ["SWARM_CACHE"] = str(Path("cache").resolve())
    for command in (["ask", "Hi"], []):
        assert swarm.json(*command, "--model", "local", stdin="Hi\n", code=1)["status"] == "failed"


SLOW = "import pathlib, time\npathlib.Path('loading').touch()\ntime.sleep(100)\n"


def test_ctrl_c_while_the_team_loads_is_a_cancelled_turn(swarm):
    Path("slow.py").write_text(SLOW)
    Path("slow.toml").write_text('[agents.a]\ntools = ["slow.py:wait"]')
    process = swarm.start("ask", "Hi", "--team", "slow.toml", "--json")
    until(Path("loading").exists)
    process.send_signal(signal.SIGINT)
    assert (json.loads(process.communicate()[0])["status"], process.returncode) == ("cancelled", 130)


def test_ctrl_c_while_the_command_is_imported_leaves_no_traceback(swarm):
    Path("typer.py").write_text(SLOW)
    process = swarm.start("--version", env=os.environ | {"PYTHONPATH": str(Path.cwd())})
    until(Path("loading").exists)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(), process.returncode) == (("", ""), 130)


def test_a_thread_that_a_timed_out_tool_left_behind_does_not_keep_the_command_alive(swarm, provider):
    Path("stuck.py").write_text(
        'import asyncio, time\nasync def wait() -> str:\n    "Wait."\n    await asyncio.to_thread(time.sleep, 9999)'
    )
    Path("stuck.toml").write_text('[agents.a]\nprompt = "<a>"\ntools = ["stuck.py:wait"]\ntimeouts = { wait = 0.2 }')
    provider.script(a=[tool("wait")])
    process = swarm.start("ask", "Hi", "--team", "stuck.toml")
    assert (process.communicate(timeout=40)[0], process.returncode) == ("a speaking\n", 0)


@pytest.mark.parametrize(
    "arguments",
    [
        ["threads", "list", "--db", "x" * 300],
        ["threads", "list", "--db", "loop"],
        ["threads", "list", "--db", "~nobody-here/t.db"],
        ["threads", "list", "--db", "host=127.0.0.1 password=very-secret"],
        ["threads", "list", "--db", "postgresql:/me:very-secret@127.0.0.1/none"],
        ["init", "x" * 300],
        ["compare", "--html", "x" * 300 + ".html"],
        ["serve", "--port", "0", "--grace", "inf"],
        ["serve", "--port", "0", "--grace", "nan"],
    ],
)
def test_an_impossible_path_or_number_is_bad_usage(swarm, arguments):
    Path("loop").symlink_to("loop")
    assert "very-secret" not in swarm(*arguments, code=2).stderr


def test_an_impossible_export_does_not_end_the_conversation(swarm):
    done = swarm(stdin="Hi\n/export ~nobody-here/t.md\n/export a\0b\nHi\n", code=2)
    assert (done.stdout.count("front speaking"), done.stderr.count("Error: ")) == (2, 2)


@pytest.mark.slow
def test_the_command_that_is_offered_works_as_it_is_printed(swarm, provider, effects):
    del os.environ["SWARM_MODEL"]
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=9)])
    offered = swarm("ask", "Send 9", "--model", "my model", "--thread=-t", code=3).stderr.split("`")[1]
    shell(offered.removeprefix("swarm "))
    assert (effects(), provider.requests[-1].body["model"]) == (["send_abroad 9"], "my model")


@pytest.mark.parametrize("command", ["init --model m", "check --db t.db", "threads list --team a", "inbox --model m"])
def test_an_option_that_a_command_would_not_use_is_refused(swarm, command):
    assert "No such option" in swarm(*command.split(), code=2).stderr


def test_a_second_team_is_refused(swarm):
    assert "Two teams are named" in swarm("graph", "support", "--team", "desk.toml", code=2).stderr
