"""Whatever a tool does, its call gets one result."""

import asyncio
import json
import sys
import threading
from pathlib import Path

import pytest

from swarm import Agent, Team, Thread
from swarm.support.errors import ToolError
from swarm.tools.mcp import servers as mcp
from tests.helpers.provider import hand, tool
from tests.helpers.rig import outcomes, results, solo


@pytest.fixture
def run(opened, provider):
    """Has a model call one function, and gives the outcome and the text."""

    def run(function):
        chat = opened(solo(function), thread=None)
        provider.script(clerk=[tool(function.__name__)])
        assert [chat.send("Go").status, chat.send("Again").status] == ["done", "done"]
        return results(chat)[0]

    return run


def test_an_error_goes_back_to_the_model_and_spares_the_calls_beside_it(desk):
    def fail():
        raise ToolError("The archive is shut.")

    desk.open({"tools": [fail, "tools.py:pay"], "approve": []})
    desk.plan([tool("fail"), tool("pay", euros=1)])
    assert desk.send().status == "done"
    assert "Error: The archive is shut.\npay 1 went through" in desk.seen[-1].text


@pytest.mark.parametrize("kind", [ValueError, SystemExit, KeyboardInterrupt, StopIteration, GeneratorExit, MemoryError])
def test_any_exception_is_only_an_error(run, kind):
    def blocking():
        raise kind("boom")

    async def awaited():
        raise kind("boom")

    for outcome, text in map(run, (blocking, awaited)):
        assert outcome == "error"
        assert kind.__name__ in text


def test_a_tool_that_cancels_itself_does_not_cancel_the_turn(run):
    async def quit_early():
        raise asyncio.CancelledError

    assert run(quit_early)[0] == "unknown"


def test_a_tool_that_hangs_times_out_as_unknown_and_is_not_rerun(desk):
    release, started = threading.Event(), []

    def hang():
        started.append("hang")
        release.wait(60)

    async def resist():
        started.append("resist")
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            await asyncio.to_thread(release.wait, 60)

    desk.open({"tools": [hang, resist], "approve": [], "timeouts": {"hang": 0.2}}, limits={"tool_seconds": 0.1})
    desk.plan([tool("hang"), tool("resist")])
    assert desk.send().status == "done"
    release.set()
    assert "after 0.2 seconds: outcome unknown" in desk.seen[-1].text
    assert "after 0.1 seconds: outcome unknown" in desk.seen[-1].text
    desk.still_works()
    assert sorted(started) == ["hang", "resist"]


def test_megabytes_are_capped_with_a_note(desk, tmp_path):
    def dump():
        return "start" + "x" * 5_000_000 + "end"

    desk.open({"tools": [dump], "approve": []})
    desk.plan(tool("dump"))
    desk.send()
    given = desk.seen[-1].last["content"]
    assert (given[:5], given[-3:], "truncated" in given) == ("start", "end", True)
    assert len(results(desk.chat)[0][1]) < 31_000


class Unprintable:
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("result", "text"),
    [
        *((None, "Done."), ("", ""), (0, "0"), (b"\xff\0", "\ufffd\ufffd"), ({"a": {1}}, '{"a":[1]}')),
        *(({(1, 2): b"\xff"}, "{(1, 2)"), (Unprintable(), ""), (Path("a"), '"a"')),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_result_becomes_text(run, result, text):
    def give():
        return result

    outcome, given = run(give)
    assert outcome == "ok"
    assert given.startswith(text)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda thread: thread.values.update(a=object()),
        lambda thread: thread.values.update(a=2**70),
        lambda thread: thread.values.update(a=json.loads("[" * 400 + "]" * 400)),
        lambda thread: thread.values.update(a="x" * 2_000_000),
        lambda thread: thread.notes.update(a=5),
        lambda thread: setattr(thread, "values", None),
    ],
)
def test_values_that_cannot_be_stored_are_left_out_and_the_result_is_kept(run, spoil):
    def change(thread: Thread):
        spoil(thread)
        return "changed"

    outcome, text = run(change)
    assert outcome == "ok"
    assert text.startswith("changed\n[The tool's changes to the thread were not saved.")


def test_calls_run_side_by_side(desk):
    together = threading.Barrier(3, timeout=30)

    def meet(n: int):
        return together.wait()

    desk.open({"tools": [meet], "approve": []})
    desk.plan([tool("meet", n=n) for n in range(3)])
    desk.send()
    assert outcomes(desk.chat) == ["ok"] * 3


def test_what_a_tool_prints_stays_out_of_the_answer(swarm, provider):
    provider.script(front=[hand("money")], money=[tool("chatter")])
    assert swarm.json("ask", "Hi")["reply"] == "money speaking"


def test_a_call_whose_mcp_server_died_has_an_unknown_outcome(opened, provider, tmp_path):
    server = {"command": sys.executable, "args": [str(Path(__file__).parents[2] / "helpers" / "mcp_server.py")]}
    chat = opened(Team([Agent("clerk", prompt="<clerk>", mcp=["shop"])], mcp={"shop": server}))
    provider.script(clerk=[tool("crash")])
    chat.send("Go")
    mcp.disconnect()
    assert outcomes(chat) == ["unknown"]
    assert "do not repeat it" in provider.requests[-1].last["content"]
