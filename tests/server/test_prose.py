"""What a page is given of agents' words, and of a turn that is stopped."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.helpers.common import until
from tests.helpers.provider import Answer
from tests.helpers.serving import ANN, KIM, Replica, up_to


@pytest.fixture
def server(provider):
    replica = Replica()
    yield replica
    replica.stop()


def parsed(server, provider, text):
    provider.script(front=[text])
    server.act("messages", text="**Hello**")
    events = server.events(query="&markdown=true")
    assert "markdown" not in events[0]
    return next(event["markdown"] for event in reversed(events) if event["type"] == "message")


def words(parts):
    return "".join(part if isinstance(part, str) else words(part["children"]) for part in parts)


def test_no_character_is_lost_and_only_web_and_mail_addresses_become_links(server, provider):
    for text in (
        "2*3*4 and ٢*٣*٤\tin __init__ and setup.py &amp; <b>",
        "[run](javascript:alert(1)) ![x](data:image/png;base64,AA) [1]: a",
        "42.",
        "| a |\n|---|\n| 1 | 2 |",
        ">" * 30 + " deep",
        "*" * 2000 + "deep" + "*" * 2000,
    ):
        tree = parsed(server, provider, text)
        assert (words(tree), "href" in str(tree)) == (text, False)
    address = "https://example.com/_a_/b%20c"
    link = {"tag": "a", "href": address, "children": [address]}
    assert parsed(server, provider, f"**{address}**") == [
        {"tag": "p", "children": [{"tag": "strong", "children": [link]}]}
    ]


def test_a_long_reply_is_parsed_now_and_then_as_it_streams(server, provider):
    provider.script(front=[text := "**Yes** " + "and so on " * 300])
    with server.follow(after="0&markdown=true") as events:
        server.post("threads/t/messages", status=202, text="Go on")
        pieces = [event for event in up_to(events, "turn") if event["type"] == "text"]
    trees = [words(piece["markdown"]) for piece in pieces if "markdown" in piece]
    assert trees[-1].startswith("Yes and so on") and len(trees[-1]) > 0.9 * len(text)
    assert sum(map(len, trees)) < 25 * len(text)


def test_a_request_whose_turn_is_stopped_is_told_so_and_is_not_to_be_repeated(server, provider):
    provider.script(front=[Answer("Late", hold=(hold := threading.Event()))])
    body = {"messages": [{"role": "user", "content": "Hello"}]}
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(server.ask, "POST", "chat/completions", ANN, body, {"x-thread-id": "t"})
        until(lambda: provider.requests)
        server.post("threads/t/cancel")
        hold.set()
    reply = asked.result()
    assert (reply.status_code, reply.headers["x-should-retry"]) == (409, "false")
    assert reply.json()["error"]["message"] == "The turn was stopped before it ended."


def test_a_name_may_have_a_no_break_space_and_only_staff_name_an_owner(server):
    server.get("inbox", KIM, headers={"x-operator": "Ann%C2%A0Lee"})
    server.get("memories?user=u1&owner=none", ANN, 403)
    server.get("threads?user=u1&anonymous=true", ANN, 400)
