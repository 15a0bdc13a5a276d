"""The widget, in a real browser, on a page of another origin."""

import json
import os
import threading
import time

import pytest
from playwright.sync_api import expect

from tests.helpers.common import until
from tests.helpers.customers import SHOP, signed
from tests.helpers.provider import Answer, hand, tool
from tests.helpers.serving import KIM
from tests.server.test_attaching import PNG
from tests.server.test_console import HOSTILE, console_of, press, said, say

pytestmark = pytest.mark.slow
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
STORED = "JSON.stringify([{ ...localStorage }, { ...sessionStorage }])"


def opened(page):
    press(page, "Open the chat")
    return page


def threads(shop):
    return shop.server.get("threads", SHOP)["data"]


def test_a_visitor_chats_and_has_the_same_thread_after_a_reload_and_in_another_tab(shop, visit, provider, violations):
    page = visit(shop.url)
    requests = []
    page.on("request", lambda request: "/v1/" in request.url and requests.append(request.url))
    page.get_by_role("button", name="Open the chat").press("Enter")
    expect(page.get_by_role("textbox", name="Message")).to_be_focused()
    assert (requests, page.evaluate("localStorage.length"), violations(page)) == ([], 0, [])

    provider.script(front=[tool("receipt"), f"**Here** {HOSTILE}", tool("choose_day"), "Booked."])
    page.locator("input[type=file]").set_input_files({"name": "kettle.png", "mimeType": "image/png", "buffer": PNG})
    expect(page.get_by_role("button", name="Remove kettle.png")).to_be_visible()
    say(page, HOSTILE)
    expect(said(page)).to_have_text([HOSTILE, "ItemPriceKettle40", f"Here {HOSTILE}"])
    expect(page.get_by_role("img", name="kettle.png")).to_be_visible()
    expect(page.locator("#announcer p").last).to_have_text(f"Assistant: Here {HOSTILE}")
    expect(said(page).last).to_have_css("font-size", "15px")
    expect(said(page).last).to_have_css("letter-spacing", "normal")
    expect(said(page).last).to_have_css("color", "rgb(25, 29, 40)")
    press(page, "This did not help")
    say(page, "Too dear", box="Tell us more")
    expect(page.locator(".feedback")).to_contain_text("Thank you")
    trace = shop.server.get(f"threads/{threads(shop)[0]['thread_id']}/trace", KIM)["data"][0]
    assert (trace["feedback"]["good"], trace["feedback"]["comment"]) == (False, "Too dear")
    assert violations(page) == []

    other = opened(visit(shop.url, beside=page))
    say(other, "Book a day")
    expect(said(page).last).to_have_text("Which day suits you?")
    page.get_by_role("textbox", name="Message").fill("Friday")
    page.reload()
    expect(said(page)).to_have_count(5)
    press(page, "Send")
    expect(said(other).last).to_have_text("Booked.")
    press(page, "New conversation")
    expect(said(other)).to_have_count(0)
    page.bring_to_front()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Open the chat")).to_be_focused()


def test_only_a_deliberate_press_or_a_plain_word_decides_a_call(shop, visit, provider, effects, violations):
    page = opened(visit(shop.url))
    provider.script(front=[[tool("pay", euros=n) for n in (1, 2, 3)], "Paid some.", tool("pay", euros=4), "Paid."])
    say(page, "Pay them")
    cards = page.locator(".approval")
    expect(cards).to_have_count(3)
    assert violations(page) == []
    cards.first.get_by_role("button", name="Yes").dblclick(delay=150)
    expect(cards).to_have_count(2)
    expect(cards.first.get_by_role("button", name="Yes")).to_be_enabled()
    cards.first.get_by_role("button", name="No").press("Enter")
    expect(cards).to_have_count(1)
    expect(cards.get_by_role("button", name="Yes")).to_be_enabled()
    for key in ("Enter", "Space"):
        page.keyboard.press(key)
    press(page, "No")
    expect(said(page).last).to_have_text("Paid some.")

    say(page, "One more")
    expect(cards.get_by_role("button", name="Yes")).to_be_enabled()
    page.wait_for_timeout(100)
    say(page, "Yes please")
    expect(said(page).last).to_have_text("Paid.")
    expect(cards).to_have_count(0)
    assert effects() == ["pay 1", "pay 4"]


def test_a_visitor_who_signs_in_keeps_the_thread_and_the_next_user_finds_nothing(shop, visit, provider):
    shop.attributes, shop.token = 'data-token-url="/token"', lambda: None
    page = opened(visit(shop.url))
    say(page, "A secret")
    expect(said(page)).to_have_count(2)

    shop.token = lambda: signed("ann")
    page.reload()
    say(page, "Signed in")
    expect(said(page)).to_have_count(4)
    [thread] = threads(shop)
    assert thread["user"] == "ann"
    expect(said(opened(visit(shop.url)))).to_have_count(4)  # on another device
    page.get_by_role("textbox", name="Message").fill("A secret draft")

    shop.token = lambda: json.dumps({"token": signed("bob")})
    other = opened(visit(shop.url, beside=page))
    expect(page.get_by_text("How can we help?")).to_be_visible()
    for trace in ("secret", '"ann\\', thread["thread_id"], "eyJ"):
        assert trace not in page.evaluate(STORED) + page.locator("dialog").inner_html()
    say(page, "I am Bob")
    expect(said(other)).to_have_count(2)

    shop.token = lambda: None
    other.evaluate("ringswarm.signOut()")
    for tab in (page, other):
        expect(said(tab)).to_have_count(0)
        assert "bob" not in tab.evaluate(STORED).lower()


def test_a_page_can_change_its_user_and_renew_a_fixed_token_without_a_reload(shop, visit, provider):
    page = opened(visit(shop.url))
    say(page, "As a visitor")
    expect(said(page)).to_have_count(2)
    expires = int(time.time()) + 4
    page.evaluate("token => ringswarm.signIn(token)", signed("ann", exp=expires))
    expect(said(page)).to_have_count(2)
    until(lambda: time.time() > expires)
    say(page, "As Ann")
    expect(page.get_by_role("alert")).to_contain_text("Your sign-in has expired")

    page.evaluate("token => ringswarm.signIn(async () => token)", signed("ann"))
    press(page, "Send")
    expect(said(page)).to_have_text(["As a visitor", "front speaking", "As Ann", "front speaking"])

    page.context.set_offline(True)
    say(page, "Ann's, and still unsent")
    page.evaluate("token => ringswarm.signIn(token)", signed("bob"))
    page.context.set_offline(False)
    expect(page.get_by_role("textbox", name="Message")).to_have_value("")
    say(page, "As Bob")
    expect(said(page)).to_have_text(["As Bob", "front speaking"])
    assert not any("unsent" in seen.text for seen in provider.requests)


def test_a_token_that_expires_is_fetched_again_and_staff_reach_a_closed_panel(shop, visit, provider):
    given = []
    shop.attributes = 'data-token-url="/token"'
    shop.token = lambda: given.append(time.time()) or signed("ann", exp=int(time.time()) + 3)
    page = opened(visit(shop.url))
    provider.script(front=[hand("staff")])
    say(page, "A person, please")
    expect(page.get_by_text("A member of staff will answer")).to_be_visible()
    press(page, "Close the chat")
    expired = given[-1] + 3
    until(lambda: time.time() > expired)
    shop.server.post(f"threads/{threads(shop)[0]['thread_id']}/reply", KIM, 202, text="Kim here.")
    expect(page.get_by_text("New message")).to_be_attached()
    expect(opened(page).locator(".message", has_text="Kim here.")).to_contain_text("Staff")
    assert len(given) > 1


def test_a_customer_writes_while_it_is_busy_stops_it_and_outlasts_a_lost_connection(shop, visit, provider):
    shop.attributes = f'data-token="{signed("ann")}"'
    page, held = opened(visit(shop.url)), threading.Event()
    provider.script(front=[Answer("First answer", hold=held), "Second answer"])
    say(page, "One")
    until(lambda: provider.requests)
    say(page, "Two")
    expect(page.locator(".mail")).to_have_text("WaitingTwo")
    held.set()
    expect(said(page).last).to_have_text("Second answer")

    provider.script(front=[Answer("word " * 500, pace=0.1)])
    say(page, "Three")
    expect(page.locator(".writing")).to_contain_text("word")
    expect(page.locator("#announcer")).not_to_contain_text("word")
    press(page, "Stop")
    expect(page.get_by_text("Stopped.")).to_be_visible()

    say(page, "x" * 20_001)
    expect(page.get_by_role("alert")).to_contain_text("20,000")
    expect(page.get_by_role("textbox", name="Message")).to_have_value("x" * 20_001)

    page.context.set_offline(True)
    say(page, "Four")
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    page.context.set_offline(False)
    expect(said(page).last).to_have_text("front speaking")
    expect(said(page).filter(has_text="Four")).to_have_count(1)


def test_sources_link_only_to_the_web_and_a_prefix_is_taken_from_the_tag(shop, visit):
    cited = [
        {"number": 1, "title": "Returns", "url": "https://shop.example/returns", "passage": HOSTILE},
        {"number": 2, "title": HOSTILE, "url": "javascript:alert(1)", "passage": ""},
    ]
    words = {"text": "30 days [1] [2]", "markdown": ["30 days [1] [2]"]}
    past = {"data": [{"type": "message", "seq": 1, "agent": "front", **words, "sources": cited}]}
    page, real = visit("about:blank"), shop.base
    shop.base, shop.attributes = f"{real}/support", f'data-token="{signed("ann")}"'

    def proxy(route):
        url = route.request.url
        if "/support/" not in url:
            route.abort()
        elif "follow=false" in url:
            route.fulfill(json=past, headers={"access-control-allow-origin": shop.url})
        elif "/events" not in url:
            route.fulfill(response=route.fetch(url=url.replace("/support/", "/")))

    page.route(f"{real}/**", proxy)
    page.goto(shop.url)
    sources = opened(page).get_by_role("list", name="Sources")
    expect(sources.get_by_role("listitem")).to_have_text([f"[1] ReturnsPassage{HOSTILE}", f"[2] {HOSTILE}"])
    expect(sources.get_by_role("link")).to_have_attribute("href", "https://shop.example/returns")
    page.unroute_all(behavior="ignoreErrors")


def test_it_fills_a_phone_right_to_left_in_the_shops_words_and_colour(shop, visit, provider, violations):
    labels = {"open": "افتح", "message": "رسالة", "send": "إرسال", "approve": "نعم", "decline": "لا", "you": "أنت"}
    shop.direction = "rtl"
    shop.attributes = f"data-title='الدعم' data-color='#ffd400' data-lang='ar' data-labels='{json.dumps(labels)}'"
    page = visit(shop.url, **PHONE)
    assert page.get_by_role("button", name="افتح").bounding_box()["x"] < 50
    press(page, "افتح")
    provider.script(front=["مرحبا! كيف أساعدك؟", tool("pay", euros=40)])
    say(page, "مرحبا", box="رسالة")
    expect(said(page)).to_have_count(2)
    say(page, "ادفع الفاتورة", box="رسالة")
    expect(page.get_by_role("button", name="نعم")).to_be_enabled()
    assert page.get_by_role("dialog", name="الدعم").bounding_box() == {"x": 0, "y": 0, "width": 360, "height": 700}
    assert said(page).first.bounding_box()["x"] < said(page).nth(1).bounding_box()["x"]
    assert violations(page) == []


def test_the_console_links_to_a_sample_page_with_the_tag_and_a_working_widget(swarm, provider, visit, violations):
    os.environ["BROWSER"] = "true"
    url = console_of(swarm.start("web", "--port", "0"))
    page = visit(url)
    page.get_by_role("link", name="Widget").click()
    expect(page.locator("#tag")).to_have_text(f'<script src="{url.rstrip("/")}/widget.js" async></script>')
    say(opened(page), "Hello")
    expect(said(page)).to_have_count(2)
    assert violations(page) == []


def test_the_agents_are_told_the_browsers_time_zone(shop, visit, provider):
    provider.script(front=["Good morning."])
    say(page := opened(visit(shop.url, timezone_id="Pacific/Kiritimati")), "Hello")
    expect(said(page).last).to_have_text("Good morning.")
    assert "in the user's time zone, Pacific/Kiritimati." in provider.requests[-1].text
