"""Working through the inbox in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.helpers.browser import chromium_only
from tests.helpers.common import until
from tests.helpers.provider import hand, tool
from tests.helpers.serving import ANN, KIM, TOKENS, Replica
from tests.server.test_people import bank

pytestmark = pytest.mark.slow
LEE = "token-of-the-operator-lee"
AWAY_WITH_NOTIFICATIONS = """() => {
  window.told = [];
  document.hasFocus = () => false;
  window.Notification = class extends EventTarget {
    static permission = "granted";
    constructor(title, { body }) { super(); told.push([title, body]); }
  };
}"""


@pytest.fixture
def server(provider):
    provider.rule = lambda seen: tool("send_abroad", euros=900) if "money" in seen.last["content"] else hand("staff")
    replica = Replica(bank(), tokens=TOKENS | {"SWARM_OPERATOR_TOKEN": f"kim:{KIM},lee:{LEE}"})
    yield replica
    replica.stop()


def write(server, thread, text, user="ada"):
    server.act("messages", ANN, thread, text=text, user=user)


def inbox_of(visit, server, token, **device):
    page = visit(f"{server.client.base_url}/#/inbox", token, **device)
    expect(page.locator(".rows li").first).to_be_visible()
    return page


def claims(server):
    return {row["thread_id"]: row["claimed_by"] for row in server.runtime.inbox()}


def test_two_operators_claim_reply_close_and_move_on_by_keyboard(visit, server):
    write(server, "one", "A person, please")
    write(server, "two", "Send my money", "bo")
    kim, lee = inbox_of(visit, server, KIM), inbox_of(visit, server, LEE)
    kim.keyboard.press("n")
    expect(kim.locator(".work")).to_contain_text("Yours")
    lee.keyboard.press("n")
    expect(lee.locator(".rows a[aria-current]")).to_contain_text(re.compile(r"bo.*send_abroad\(euros=900\).*Yours"))
    expect(lee.locator(".rows a").first).to_contain_text("kim has it")

    expect(kim.get_by_label("Reply to the customer")).to_be_visible()
    kim.keyboard.type("rnext, can I help?")
    kim.keyboard.press("Enter")
    expect(kim.locator(".message.own")).to_contain_text("next, can I help?")
    kim.keyboard.press("Escape")
    kim.wait_for_timeout(1000)
    kim.keyboard.press("x")
    expect(kim.get_by_text("Choose a thread")).to_be_visible()
    assert claims(server) == {"two": "lee"}

    kim.bring_to_front()  # Firefox lets Enter press a button only in the window that has the focus.
    kim.keyboard.press("j")
    expect(kim.locator(".work")).to_contain_text("lee has it")
    kim.keyboard.press("c")
    kim.get_by_role("button", name="Take it").press("Enter")
    expect(lee.locator(".work")).to_contain_text("kim has it")
    expect(kim.locator(".work")).to_contain_text("Yours")
    kim.wait_for_timeout(1000)
    kim.keyboard.press("x")
    expect(kim.locator(".toast.error")).to_contain_text("send_abroad waits")
    kim.keyboard.press("c")
    until(lambda: claims(server) == {"two": None})


def test_words_typed_outside_a_box_do_nothing_and_no_key_decides_a_call(visit, server, effects):
    write(server, "one", "Send my money")
    write(server, "two", "A person, please")
    page = inbox_of(visit, server, KIM)
    page.keyboard.press("j")
    expect(page.locator(".approval")).to_be_visible()
    page.keyboard.type("can I just take the next box")
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    expect(page.locator(".approval")).to_be_focused()
    for key in ("Enter", "Space", "y"):
        page.keyboard.press(key)
    page.wait_for_timeout(600)
    assert (page.evaluate("location.hash"), claims(server), effects()) == (
        "#/inbox/one",
        {"one": None, "two": None},
        [],
    )
    assert len(server.get("threads/one", KIM)["pending"]) == 1


def test_a_thread_is_not_closed_over_a_message_that_came_out_of_sight(visit, server):
    write(server, "t", "A long story\n" * 80)
    page = inbox_of(visit, server, KIM)
    page.keyboard.press("n")
    expect(page.locator(".message.customer")).to_be_visible()
    expect(page.locator(".work")).to_contain_text("Yours")
    page.locator(".transcript").evaluate("log => log.scrollTo(0, 0)")
    write(server, "t", "And one more thing")
    expect(page.locator(".message.customer")).to_have_count(2)
    page.wait_for_timeout(1000)
    page.keyboard.press("x")
    expect(page.locator(".toast.error")).to_contain_text("Read the last message first")
    expect(page.locator(".message.customer").last).to_be_in_viewport()
    assert claims(server) == {"t": "kim"}


def test_filters_survive_a_reload_and_the_customer_stands_beside_the_thread(visit, server, violations):
    write(server, "earlier", "An old matter")
    write(server, "t", "A person, please")
    server.post("threads/t/values", values={"member": "gold"})
    server.post("threads/t/notify", status=202, text="Call her back", after=3600)
    server.post("threads/t/feedback", good=False, comment="Too slow")
    page = inbox_of(visit, server, KIM)
    page.get_by_role("link", name="Bad feedback 1").click()
    expect(page.locator(".rows a")).to_have_count(1)
    page.locator(".rows a").click()
    page.reload()
    assert page.evaluate("location.hash") == "#/inbox/t?show=feedback"
    expect(page.locator(".rows a")).to_contain_text(["Rated bad: Too slow"])
    expect(page.locator(".beside")).to_contain_text(re.compile("ada.*Too slow.*gold.*An old matter.*Call her back"))
    assert page.locator(".known .pairs dt").bounding_box()["height"] < 30, "a value's name is broken over lines"
    assert violations(page) == []
    page.keyboard.press("d")
    expect(page.locator(".beside")).to_contain_text("Dealt with by kim")
    expect(page.locator(".rows a")).to_have_count(0)
    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_role("button", name="Customer", exact=True).click()
    expect(page.locator(".beside")).to_be_visible()
    assert violations(page) == []
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Close the thread")
    assert violations(page) == []


@chromium_only
def test_the_title_and_a_notification_tell_of_new_work_without_the_customers_words(visit, server):
    page = inbox_of(visit, server, KIM)
    page.evaluate(AWAY_WITH_NOTIFICATIONS)
    write(server, "t", "My card number is secret")
    expect(page).to_have_title(re.compile(r"^\(1\) Inbox"))
    assert page.evaluate("told") == [[server.runtime.team.name, "There is new work in the inbox."]]
