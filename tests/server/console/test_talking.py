"""What the console must not do to money, privacy or words when things overlap or someone moves on."""

import re
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.helpers.browser import chromium_only
from tests.helpers.common import DESK, until
from tests.helpers.provider import Answer, hand, tool
from tests.helpers.serving import Replica
from tests.server.test_attaching import PNG
from tests.server.test_console import press, said, say

pytestmark = pytest.mark.slow
SHOP, APP, ANN, BOB, NAMELESS = (f"token-of-{one}-in-this-test" for one in ("shop", "app", "ann", "bob", "staff"))
TOKENS = {"SWARM_TOKEN": f"shop:{SHOP},app:{APP}", "SWARM_OPERATOR_TOKEN": f"ann:{ANN},bob:{BOB},{NAMELESS}"}
REPLY = "Reply to the customer"
TEAM = f"""
name = "desk"
entry = "front"
ring = ["front", "money", "staff"]

[agents.front]
description = "Greets."
prompt = "<front>"
tools = ["{DESK.with_name("tools.py")}:pay", "drawing.py:draw"]
approve = ["pay"]
memory = true

[agents.money]
description = "Sends money."
prompt = "<money>"
tools = ["{DESK.with_name("tools.py")}:send_abroad"]
approve = ["send_abroad"]
approver = "operator"

[agents.staff]
description = "A person."
human = true
"""
DRAWING = f'''
import base64


def draw() -> list:
    """Draw a dot."""
    return [{{"type": "image", "base64": base64.b64encode({PNG!r}).decode(), "mime_type": "image/png"}}]
'''


@pytest.fixture
def server(provider):
    Path("team.toml").write_text(TEAM)
    Path("drawing.py").write_text(DRAWING)
    replica = Replica("team.toml", tokens=TOKENS)
    yield replica
    replica.stop()


@pytest.fixture
def console(server, visit):
    return lambda place, token, **device: visit(f"{server.client.base_url}/#/{place}", token, **device)


def write(server, text, thread="t", token=SHOP, **fields):
    known = server.runtime.store.get(thread)
    with server.follow(thread, ANN, known.last_seq if known else 0) as events:
        server.post(f"threads/{thread}/messages", token, 202, text=text, **fields)
        next(event for event in events if event["type"] == "turn")


def ask_for_refunds(server, provider, *sums):
    provider.script(front=[hand("money")], money=[[tool("send_abroad", euros=euros) for euros in sums], "Done."])
    write(server, "My money, please")


def held_back(page, pattern):
    """Keeps the page's next such request on its way. Call the result to let it arrive."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)

    def release():
        until(lambda: page.wait_for_timeout(20) or held)
        held[0].continue_()

    return release


def chat_as(page, user):
    page.get_by_role("button", name=re.compile("Chat as a user|Chatting as")).click()
    page.get_by_label("User id").fill(user)
    press(page, "Save")
    expect(page.get_by_role("button", name=f"Chatting as {user}" if user else "Chat as a user")).to_be_visible()


def test_no_key_or_second_click_decides_a_call_that_was_not_chosen(server, provider, console, effects):
    ask_for_refunds(server, provider, 5, 6, 900)
    page = console("inbox/t", ANN)
    approve = page.get_by_role("button", name="Approve", exact=True)
    expect(approve.first).to_be_enabled()
    approve.first.press("Enter")
    expect(approve).to_have_count(2)
    expect(approve.first).to_be_enabled()
    for key in ("Enter", "Space", "o", "Space", "Enter"):
        page.keyboard.press(key)
    approve.first.dblclick(delay=200)
    expect(approve).to_have_count(1)
    expect(approve).to_be_enabled()
    until(lambda: server.get("threads/t", ANN)["status"] == "needs_approval")
    assert [call["arguments"] for call in server.get("threads/t", ANN)["pending"]] == [{"euros": 900}]
    assert "send_abroad 900" not in effects()


def test_the_second_operator_is_told_who_decided_and_how(server, provider, console, effects, violations):
    ask_for_refunds(server, provider, 5, 900)
    first, second = (call["id"] for call in server.get("threads/t", ANN)["pending"])
    page = console("inbox/t", BOB)
    press_deny = page.get_by_role("button", name="Deny", exact=True).first.click
    press_deny()
    release = held_back(page, "**/finish")
    press(page, "Deny the call")
    server.post("threads/t/finish", ANN, decisions={first: True})
    release()
    expect(page.get_by_role("alert").filter(has_text="ann has already approved it")).to_be_visible()
    expect(page.locator(".approval")).to_have_count(1)

    press_deny()
    page.get_by_label("Private reason").fill("Too much")
    server.post("threads/t/finish", ANN, decisions={second: True})
    expect(page.get_by_role("alert").filter(has_text="send_abroad was approved by ann.")).to_be_visible()
    assert sorted(effects()) == ["send_abroad 5", "send_abroad 900"]
    assert violations(page) == []


def test_a_large_integer_is_exact_on_the_card_and_after_an_edit(server, provider, console, effects):
    large, larger = 2**53 + 1, 2**63 - 1
    ask_for_refunds(server, provider, large)
    page = console("inbox/t", ANN)
    expect(page.locator(".approval dd")).to_have_text(str(large))
    press(page, "Edit")
    box = page.get_by_label("Arguments, as JSON")
    assert str(large) in box.input_value()
    box.fill(f'{{"euros": {larger}}}')
    press(page, "Approve with changes")
    expect(said(page).last).to_have_text("Done.")
    assert effects() == [f"send_abroad {larger}"]
    page.get_by_role("link", name="Trace").click()
    expect(page.get_by_text(f"send_abroad(euros={larger})").first).to_be_visible()


def test_a_user_keeps_their_draft_on_saying_who_they_are_and_sees_only_their_own(server, provider, console, violations):
    write(server, "Nobody's question", "other")
    page = console("chat", SHOP)
    box, rows = page.get_by_role("textbox", name="Message"), page.locator(".side .rows a")
    box.fill("Pay 5")
    chat_as(page, "u1")
    expect(box).to_have_value("Pay 5")
    provider.script(front=[tool("pay", euros=5)])
    press(page, "Send")
    expect(page.locator(".approval")).to_be_visible()
    expect(rows).to_have_text([re.compile("Pay 5")])
    assert violations(page) == []
    box.fill("My card is 4242")
    first = page.url

    chat_as(page, "u2")
    page.evaluate("history.back()")
    expect(page.get_by_text("That conversation is another user's")).to_be_visible()
    expect(page.get_by_role("heading", name="How can we help?")).to_be_visible()
    assert (page.url == first, "Pay 5" in page.content(), box.input_value()) == (False, False, "")
    chat_as(page, "")
    expect(rows).to_have_text([re.compile("Nobody's question")])

    fresh = console(first.partition("#/")[2], SHOP)
    expect(fresh.get_by_text("That conversation is another user's")).to_be_visible()
    assert "Pay 5" not in fresh.content()


def test_two_tokens_users_are_apart_and_a_double_click_forgets_one_fact(server, provider, console, violations):
    for token, facts in ((SHOP, ["Likes tea", "Likes jam", "Likes ham"]), (APP, ["Lives in Oslo"])):
        provider.script(front=[*(tool("remember", fact=fact) for fact in facts), "Noted."])
        write(server, "Remember", facts[0].replace(" ", ""), token, user="u1")
    page = console("memory/u1", ANN)
    shop, app = (page.get_by_role("region", name=f"u1, of {name}") for name in ("shop", "app"))
    expect(app.locator("td.verbatim")).to_have_text(["Lives in Oslo"])
    shop.get_by_role("button", name="Forget: Likes tea").dblclick(delay=300)
    expect(shop.get_by_role("button", name="Forget: Likes jam")).to_be_enabled()
    expect(shop.locator("td.verbatim")).to_have_text(["Likes jam", "Likes ham"])
    assert violations(page) == []
    app.get_by_role("button", name="Erase user").click()
    press(page, "Erase for good")
    expect(page.get_by_text("Erased 1 thread and 1 fact.")).to_be_visible()
    assert [len(server.get("memories?user=u1", token)["data"]) for token in (SHOP, APP)] == [2, 0]
    assert len(server.get("threads", SHOP)["data"]) == 1


def test_a_revoked_token_leaves_no_draft_for_the_next_person(server, provider, console):
    provider.script(front=[hand("staff")])
    write(server, "A person, please")
    page = console("inbox/t", ANN)
    page.get_by_role("textbox", name=REPLY).fill("Between us")
    del server.service.access.operators[ANN]
    page.get_by_label("Token").fill(BOB)
    assert "Between us" not in page.evaluate("JSON.stringify(sessionStorage)")
    page.keyboard.press("Enter")
    expect(page.get_by_role("textbox", name=REPLY)).to_have_value("")


def test_a_message_that_crosses_a_reply_stands_out_and_stays_unanswered(server, provider, console):
    provider.script(front=[hand("staff")])
    write(server, "A person, please")
    page = console("inbox/t", ANN)
    release, unread = held_back(page, "**/reply"), page.locator(".message.unread")
    say(page, "Ann here.", REPLY)
    write(server, "And it is broken")
    release()
    for _ in range(2):
        expect(said(page)).to_have_text(["A person, please", "And it is broken", "Ann here."])
        expect(unread).to_have_text([re.compile("New.*And it is broken")])
        page.reload()
    assert [row["answered"] for row in server.get("inbox", ANN)["data"]] == [False]
    expect(unread).to_have_count(1)
    say(page, "I will send another.", REPLY)
    expect(unread).to_have_count(0)


@chromium_only
def test_staff_ask_first_and_decide_afterwards(server, provider, console, effects):
    ask_for_refunds(server, provider, 900)
    page = console("inbox/t", ANN)
    press(page, "Take over")
    say(page, "Which order was it?", REPLY)
    expect(said(page).last).to_have_text("Which order was it?")
    server.post("threads/t/messages", SHOP, 202, text="Order 7")
    expect(said(page).last).to_have_text("Order 7")
    assert effects() == []
    press(page, "Approve")
    assert until(effects) == ["send_abroad 900"]


def test_a_reply_that_is_refused_after_its_thread_was_left_is_told_and_kept(server, provider, console, violations):
    provider.script(front=[hand("staff")] * 2)
    write(server, "First customer")
    write(server, "Second customer", "next")
    page = console("inbox/t", BOB)
    release = held_back(page, "**/reply")
    say(page, "Bob here.", REPLY)
    page.get_by_role("link", name="Second customer").click()
    expect(said(page)).to_have_text(["Second customer"])
    server.post("threads/t/reply", ANN, 202, text="Ann here.")
    release()
    notice = page.get_by_role("alert").filter(has_text="Not sent in First customer: ann has answered")
    expect(notice).to_be_visible()
    assert violations(page) == []
    notice.get_by_role("link").click()
    expect(page.get_by_role("textbox", name=REPLY)).to_have_value("Bob here.")
    expect(page.locator(".composer").get_by_text("ann has answered")).to_be_visible()
    expect(notice).to_have_count(0)


def test_yes_please_approves_and_a_tools_picture_is_shown(server, provider, console, effects):
    provider.script(front=[tool("pay", euros=5), tool("draw"), "Paid."])
    page = console("chat/t", SHOP)
    say(page, "Pay 5")
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_enabled()
    say(page, "yes please")
    expect(said(page).last).to_have_text("Paid.")
    assert effects() == ["pay 5"]
    provider.script(front=[tool("pay", euros=6), "Shall I?"])
    say(page, "Pay 6")
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_enabled()
    say(page, "yes, but only half")
    expect(said(page).last).to_have_text("Shall I?")
    expect(page.locator(".step.notice")).to_contain_text("has not been approved")
    assert effects() == ["pay 5"]
    for seen in (page, console("inbox/t", ANN)):
        expect(seen.get_by_role("log").get_by_role("img")).to_have_js_property("naturalWidth", 1)


def test_stop_keeps_the_streamed_text_and_a_waiting_message_is_answered(server, provider, console):
    hold = threading.Event()
    provider.script(front=[Answer("**Once** upon a time " + "there was " * 900, hold=hold, pace=0.05), "Noted."])
    page = console("chat/t", SHOP)
    say(page, "A story")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    hold.set()
    expect(page.locator(".writing .body")).to_contain_text("Once upon a time there was there was there was")
    say(page, "Shorter")
    expect(page.get_by_role("group", name="Mailbox")).to_contain_text("Shorter")
    press(page, "Stop")
    for _ in range(2):
        expect(said(page)).to_have_text(["A story", re.compile("^Once upon a time there was"), "Shorter", "Noted."])
        expect(page.locator(".message", has_text="Unfinished").locator(".body strong")).to_have_text("Once")
        assert "is stopping" not in page.content()
        page.reload()


def test_words_are_shown_as_written_and_each_paragraph_has_its_own_direction(server, provider, console):
    text = "2*3*4 is\tin https://example.com/_a_/b_c_ and __init__\n\nمرحبا بك!\n\nBye."
    typed = f"# **{text}**"
    provider.script(front=[text, hand("staff")])
    write(server, typed)
    write(server, "A person, please")
    page = console("inbox/t", ANN)
    say(page, typed, REPLY)
    expect(said(page)).to_have_count(4)
    customer, agent, _, staff = said(page).all()
    assert [one.inner_text() for one in (customer, agent, staff)] == [typed, text, typed]
    expect(agent.get_by_role("link")).to_have_attribute("href", "https://example.com/_a_/b_c_")
    mark_is_left_of_its_word = """body => {
      const walker = document.createTreeWalker(body, NodeFilter.SHOW_TEXT), range = new Range();
      while (!walker.nextNode().data.includes("!"));
      const left = (at) => (range.setStart(walker.currentNode, at), range.setEnd(walker.currentNode, at + 1),
        range.getBoundingClientRect().left);
      const at = walker.currentNode.data.indexOf("!");
      return left(at) < left(at - 4);
    }"""
    assert [one.evaluate(mark_is_left_of_its_word) for one in (customer, agent, staff)] == [True] * 3


def test_an_odd_name_does_not_freeze_the_inbox_and_a_phone_shows_the_whole_menu(server, provider, console):
    page = console("inbox", NAMELESS, viewport={"width": 320, "height": 640})
    for name, shown in (("Ann\u00a0Lee", "Ann Lee"), ("Ann\u0007", "cannot be printed")):
        page.get_by_role("button", name=re.compile("Your name|Ann Lee")).click()
        page.get_by_role("textbox", name="Name").fill(name)
        press(page, "Save")
        expect(page.get_by_text(shown)).to_have_count(1)
    provider.script(front=[hand("staff")])
    write(server, "A person, please")
    expect(page.get_by_role("link", name="A person, please")).to_be_visible()
    for control in page.locator(".top nav a, .top .account > *").all():
        expect(control).to_be_in_viewport(ratio=0.99)
