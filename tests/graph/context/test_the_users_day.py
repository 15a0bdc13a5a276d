"""Today is the user's day: by the value `timezone`, or else by their browser's hint."""

import threading
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from swarm import Runtime, Thread, build_graph, load_team
from swarm.support.errors import UsageError
from tests.helpers.bundled import tools_of
from tests.helpers.common import until
from tests.helpers.customers import SHOP, signed
from tests.helpers.provider import Answer, tool
from tests.helpers.rig import desk_team, results, solo
from tests.server.access.conftest import serve  # noqa: F401

# ruff: noqa: F811

EAST, WEST = "Pacific/Kiritimati", "Pacific/Pago_Pago"  # They never share a date.


def day_in(zone):
    return datetime.now(ZoneInfo(zone)).date()


def told(zone):
    return f"Today is {day_in(zone):%A, %Y-%m-%d} in the user's time zone, {zone}."


def move(zone: str, thread: Thread):
    thread.values["timezone"] = zone


@pytest.mark.parametrize("zone", [EAST, WEST])
def test_the_prompt_and_the_tools_have_the_users_day(desk, opened, routing, zone):
    team = desk_team({"money": {"approve": [], "tools": ["get_time", "get_date", "days_between", "convert_time"]}})
    chat, day = opened(team, routing=routing, values={"timezone": zone.lower()}), day_in(zone)
    calls = [tool("get_time"), tool("get_date", date="today"), tool("days_between", start="today", end="tomorrow")]
    desk.plan(*calls, tool("convert_time", time="noon", from_place="", to_place=zone), "Done.")
    chat.send("What day is it?")
    assert all(told(zone) in seen.text for seen in desk.provider.requests)
    assert [f"{day.day} {day:%B %Y}" in text for _, text in results(chat)] == [True] * 4
    assert " is 12:00 " in results(chat)[-1][1]


@pytest.mark.parametrize("zone", ["Mars/Olympus", "EST", "CST", "UTC+25", "../zone.tab", "", 2, ["UTC"]])
def test_a_value_that_is_no_zone_is_refused_before_anything_is_sent(provider, opened, zone):
    with pytest.raises(UsageError, match=r"not a time zone\. Give an IANA name"):
        opened(solo(), values={"timezone": zone}).send("Hello")
    with pytest.raises(UsageError, match="not a time zone"):
        build_graph(solo()).compile().invoke({"messages": [("user", "Hello")], "values": {"timezone": zone}})
    assert provider.requests == []


def test_a_tool_can_set_the_zone_and_is_told_of_a_bad_one(provider, opened):
    provider.script(clerk=[tool("move", zone="UTC+5:30"), tool("move", zone="Narnia"), "Done."])
    (chat := opened(solo(move))).send("I have moved")
    assert "not a time zone" in results(chat)[1][1]
    assert "time zone, UTC+05:30." in provider.requests[-1].text


@pytest.mark.parametrize("zone", [EAST, WEST])
def test_the_travel_team_books_for_the_users_today(provider, opened, zone):
    tools = tools_of(load_team("travel"))
    code = tools["find_cars"].source("London").splitlines()[1].split(":")[0]
    provider.script(clerk=[tool("book_car", code=code, pick_up="today"), "Done."])
    (chat := opened(solo(tools["book_car"].source), values={"timezone": zone})).send("A car for today")
    assert f"{day_in(zone).day} {day_in(zone):%B %Y}" in results(chat)[0][1]


def say(server, provider, token, **body):
    """What the model is sent for one message."""
    server.post("threads/t/messages", token, 202, text=f"Message {len(provider.requests)}", **body)
    until(lambda: server.get("threads/t", token)["status"] == "done")
    return provider.requests[-1].text


def test_a_customers_hint_is_kept_and_is_not_a_value(serve, provider):
    server, ada = serve(solo()), signed("ada")
    assert told(WEST) in say(server, provider, ada, timezone_hint=WEST)
    assert told(EAST) in say(server, provider, ada, timezone_hint=EAST)
    assert told(EAST) in say(server, provider, ada, timezone_hint="Etc/Unknown")
    assert server.get("threads/t", SHOP)["values"] == {}
    server.post("threads/t/messages", ada, 403, text="Hello", values={"timezone": WEST})


def test_the_value_from_a_token_or_the_back_end_wins_over_a_hint(serve, provider):
    server = serve(solo())
    assert told(EAST) in say(server, provider, signed("ada", values={"timezone": EAST}), timezone_hint=WEST)
    assert told("UTC") in say(server, provider, SHOP, user="ada", values={"timezone": "UTC"})
    assert told("UTC") in say(server, provider, signed("ada"), timezone_hint=EAST)
    refusal = server.post("threads/t/messages", signed("ada", values={"timezone": "Narnia"}), 400, text="Hello")
    assert "not a time zone" in refusal["error"]["message"]


def test_a_hint_waits_in_the_mailbox_with_its_message(serve, provider):
    server, gate = serve(solo()), threading.Event()
    provider.script(clerk=[Answer("First.", hold=gate), "Second."])
    server.post("threads/t/messages", signed("ada"), 202, text="One")
    until(lambda: provider.requests)
    assert server.post("threads/t/messages", signed("ada"), 202, text="Two", timezone_hint=EAST)["queued"]
    gate.set()
    until(lambda: len(provider.requests) == 2)
    assert told(EAST) in provider.requests[-1].text


def test_a_hint_holds_in_another_process_and_after_an_undo(serve, provider):
    server = serve(solo())
    say(server, provider, signed("ada"), timezone_hint=EAST)
    with Runtime(solo()) as runtime:
        (chat := runtime.chat("t")).send("From the checkpoint")
        assert told(EAST) in provider.requests[-1].text
        chat.undo()
        chat.send("From a replay")
        assert told(EAST) in provider.requests[-1].text
