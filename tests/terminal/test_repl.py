"""The REPL, in a real pseudo-terminal."""

import os
import re
import signal
import threading
from pathlib import Path

import pytest

from tests.helpers.common import KEY, SWARM
from tests.helpers.provider import Answer, delta, hand, refuse, tool
from tests.helpers.terminal import Terminal


@pytest.fixture
def repl(provider):
    opened = []

    def start(*arguments, **options):
        opened.append(Terminal(SWARM, *arguments, **options))
        return opened[-1]

    yield start
    for terminal in opened:
        terminal.close()
        assert "Traceback" not in terminal.raw


def test_a_conversation_is_shown_as_it_happens_and_can_be_resumed(repl, provider, tmp_path):
    answer = Answer("It is **paid**.\n\n- one\n- two\n\nAnything else?", pace=0.03)
    provider.script(front=[hand("money", "Pay 4")], money=[tool("pay", euros=4), answer])
    terminal = repl("--thread", "kettle")
    terminal.say("Pay 4 euros")
    terminal.see("thread kettle · test-model · 165 tokens")
    assert terminal.leave() == 0
    assert terminal.text.splitlines() == [
        "ringswarm · team desk · swarm routing · model test-model",
        "/help lists the commands. Ctrl-D leaves.",
        "",
        "you → front › Pay 4 euros",
        "  front → money: Pay 4",
        "  • pay(euros=4)",
        "  ✓ pay: pay 4 went through",
        "money",
        "It is paid.",
        "",
        " • one",
        " • two",
        "",
        "Anything else?",
        "",
        "you → money ›",
        "To come back: swarm resume kettle",
    ]
    for arguments in (["resume", "ket"], ["--continue"]):
        shown = repl(*arguments).prompt()
        assert "you › Pay 4 euros\nmoney\nIt is paid." in shown
        assert "you → money ›" in shown
    assert (tmp_path / "data/ringswarm/history").stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_an_answer_is_visible_before_it_is_whole_and_ctrl_c_returns_to_the_prompt(repl, provider, effects):
    provider.script(front=[Answer("Slowly " * 400, pace=0.2), hand("money")], money=[tool("linger")])
    terminal = repl()
    terminal.enter("Talk")
    terminal.see("front\nSlowly Slowly")
    terminal.press("\x03")
    assert "(unfinished)" in terminal.prompt()
    terminal.enter("/finish")
    terminal.until(effects)
    terminal.press("\x03")
    terminal.prompt()
    terminal.press("half a thought\x03")
    terminal.see("half a thought")
    assert "money speaking" in terminal.say("Hello")
    assert (terminal.leave(), effects()) == (0, ["linger"])
    assert "half a thought" not in provider.requests[-1].text


@pytest.mark.slow
def test_input_can_be_pasted_continued_recalled_and_completed(repl, provider):
    terminal = repl("--thread", "kettle")
    for keys, sent in [
        ("\x1b[200~def f():\r\n    return 1\x1b[201~", "def f():\n    return 1"),
        ("one\x1b\rtwo\\\rthree", "one\ntwo\nthree"),
        ("/etc/hosts is gone", "/etc/hosts is gone"),
        ("\x1b[A", "/etc/hosts is gone"),
        ("//help", "/help"),
    ]:
        terminal.say(keys)
        assert provider.requests[-1].last["content"] == sent
    for typed, completed in [("/us", "/usage"), ("/agent rep", "/agent repairs"), ("/resume k", "/resume kettle")]:
        terminal.press(typed + "\t")
        terminal.see(f"› {completed}")
        terminal.submit("")
        terminal.prompt()
    assert "you → repairs ›" in terminal.text


@pytest.mark.slow
def test_a_call_is_approved_denied_with_a_reason_or_edited(repl, provider, effects):
    calls = [tool("send_abroad", euros=euros) for euros in (1, 2, 3)]
    provider.script(front=[hand("money")], money=[calls, "Done", tool("send_abroad", euros=4)])
    terminal = repl()
    terminal.enter("Send it all")
    for euros, answer in [(1, "yes"), (2, "no, too much"), (3, 'e {"euros": 30}')]:
        terminal.see(f'"euros": {euros}\n}}\nApprove?')
        terminal.submit(answer)
    terminal.prompt()
    assert sorted(effects()) == ["send_abroad 1", "send_abroad 30"]
    assert "too much" in provider.requests[-1].text

    terminal.enter("Send 4")
    terminal.see('"euros": 4\n}\nApprove?')
    terminal.press("\x03")
    assert terminal.leave() == 0
    terminal = repl("--continue")
    terminal.see('"euros": 4\n}\nApprove?')
    terminal.submit('e {"euros": "many"}')
    terminal.until(lambda: "cannot be called like that" in terminal.text and terminal.text.count("Approve?") == 2)
    terminal.submit("y")
    terminal.prompt()
    assert effects()[2:] == ["send_abroad 4"]


@pytest.mark.slow
def test_a_yes_typed_before_the_question_is_no_answer(repl, provider, effects):
    release = threading.Event()
    provider.script(front=[hand("money")], money=[Answer(calls=[tool("send_abroad", euros=1)], hold=release)])
    terminal = repl()
    terminal.enter("Send 1")
    terminal.until(lambda: provider.to("money"))
    terminal.press("y\r")
    release.set()
    terminal.see("Approve?")
    terminal.submit("n")
    terminal.prompt()
    assert effects() == []


@pytest.mark.slow
def test_retry_asks_first_when_tools_ran(repl, provider, effects):
    provider.script(front=[hand("money"), hand("money")], money=[tool("pay", euros=1), "Paid", tool("pay", euros=1)])
    terminal = repl()
    terminal.say("Pay 1")
    for asked, (answer, times) in enumerate([("", 1), ("y", 2)], 1):
        terminal.enter("/retry")
        terminal.until(lambda asked=asked: terminal.text.count("That turn ran pay, which may run again") == asked)
        terminal.submit(answer)
        terminal.prompt()
        assert effects() == ["pay 1"] * times


@pytest.mark.slow
def test_retries_and_failures_are_shown_and_the_prompt_comes_back(repl, provider):
    cut = Answer(chunks=[delta(content="Half an answer")], finish=None)
    provider.script(front=[cut, refuse(503, "Overloaded"), "Whole.", refuse(401, f"Bad key {KEY}")])
    terminal = repl()
    shown = terminal.say("Hello")
    assert re.search(
        r"Half an answer\n  \(unfinished.*\n  ↻ front is asked again in .*\n.*  ↻ .*Overloaded\nfront\nWhole", shown
    )
    assert "Check OPENAI_API_KEY" in " ".join(terminal.say("Again").split())
    assert "/help" in terminal.say("/hlep")
    assert KEY not in terminal.raw


HOSTILE = "\x1b]0;title\x07 \x1b[2J \x9b31m [bold red]x[/] :smile: <b>List<T></b> <http://a/%1B%5D0%3B> \u202e"


@pytest.mark.slow
def test_text_from_models_tools_and_saved_threads_stays_text(repl, provider):
    provider.script(front=[hand("parcels", HOSTILE)], parcels=[tool("locate", parcel=HOSTILE), HOSTILE])
    terminal = repl(NO_COLOR="1")
    terminal.say("\x1b[200~[red]mine \x1b]0;pasted\x07\x1b[201~")
    for command in ("/history", "/trace", "/threads"):
        terminal.say(command)
    assert "[bold red]x[/] :smile: <b>List<T></b>" in terminal.text
    assert not re.search("\x1b\\]|\x1b\\[2J|\x9b|\u202e|\x07", terminal.raw)
    assert not re.search(r"\x1b\[(\d+;)*(3|4|9)[0-8](;\d+)*m", terminal.raw), "NO_COLOR"


@pytest.mark.slow
def test_markdown_loses_no_part_of_an_answer(repl, provider):
    answers = ["42.", "2*3*4 is 24, and 2**3**2 is 512", "Define __init__ first", "one\ntwo", "> " * 30 + "deep"]
    provider.script(front=answers)
    terminal = repl()
    for answer in answers:
        assert answer in terminal.say("Go on")


@pytest.mark.slow
def test_a_table_loses_no_long_word_and_no_cell(repl, provider):
    head = "| a | b |\n|---|---|\n"
    provider.script(front=[f"{head}| {'q' * 150} | {'word ' * 30} |", f"{head}| union | `int | None` |"])
    terminal = repl()
    shown = terminal.say("Go on")
    assert (shown.partition("───")[2].partition("you →")[0].count("q"), "───" in shown) == (150, True)
    assert "int | None" in terminal.say("Go on")


@pytest.mark.slow
def test_sigterm_at_the_prompt_gives_the_terminal_back(repl):
    terminal = repl()
    terminal.prompt()
    terminal.child.kill(signal.SIGTERM)
    assert terminal.exit_code() == 130
    assert terminal.raw.rindex("\x1b[?2004l") > terminal.raw.rindex("\x1b[?2004h")


@pytest.mark.slow
def test_parallel_workers_are_told_apart(repl, provider):
    provider.script(front=[[hand("shop", "price A"), hand("repairs", "mend B")], "Both done."])
    shown = repl("--routing", "supervisor").say("Do both")
    for line in (
        "[1] front → shop (delegation): price A",
        "[2] ✓ repairs reports: repairs speaking",
        "front\nBoth done.",
    ):
        assert line in shown


@pytest.mark.slow
def test_a_thread_is_picked_from_a_list(repl, swarm):
    swarm("--thread", "older", stdin="About kettles\n/new newer\nAbout lamps\n")
    terminal = repl("resume")
    terminal.see("About kettles")
    terminal.press("\x1b[B\r")
    assert "Thread older: About kettles" in terminal.prompt()


@pytest.mark.slow
def test_with_no_settings_it_says_what_it_will_download(repl):
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "SWARM_MODEL", "SWARM_TEAM"):
        del os.environ[name]
    terminal = repl(
        SWARM_CACHE=str(Path("cache").resolve()),
        HF_HOME=str(Path("hub").resolve()),
        HF_HUB_CACHE=str(Path("hub").resolve()),
    )
    assert terminal.exit_code() == 1  # tests are offline
    shown = " ".join(terminal.text.split())
    assert re.search("model SmolLM3.* is small.* set OPENAI_API_KEY.* GB.* Error: ", shown)


@pytest.mark.slow
def test_a_summary_is_written_at_the_prompt_and_does_not_hold_up_leaving(repl, provider):
    Path("long.toml").write_text('limits.context_tokens = 1200\n[agents.clerk]\nprompt = "<clerk>"\n')
    provider.script(clerk=[f"Answer {number}. " + "word " * 250 for number in range(3)])
    provider.rule = lambda seen: not seen.agent and Answer("A summary.", hold=never)
    never, terminal = threading.Event(), repl("--team", "long.toml")
    terminal.prompt()
    terminal.say("One")
    terminal.say("Two")
    terminal.until(lambda: provider.to(None))
    terminal.say("Three")
    assert "Answer 2." in terminal.text
    terminal.leave()
    never.set()
    assert (len(provider.to(None)), "background" in terminal.text, "destroyed" in terminal.raw) == (1, False, False)
