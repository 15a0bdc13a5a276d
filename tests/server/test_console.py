"""The console, in a real browser."""

import os
import re
import socket
import socketserver
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from tests.helpers.browser import chromium_only
from tests.helpers.common import DESK, until
from tests.helpers.provider import TOKENS_IN, Answer, hand, refuse, tool
from tests.helpers.sources import ANSWER, SOURCE, write_team
from tests.server.test_attaching import PNG

CUSTOMER, ANN = "token-of-the-shop-front", "token-of-ann-the-operator"
HOSTILE = '</div></script><img src="x" onerror="document.title=1"> &amp;'
WATCH_WRITING = """new MutationObserver(() => {
  window.streamed ??= document.querySelector(".message.writing h3:not(:last-child)")?.textContent;
}).observe(document.body, { childList: true, subtree: true })"""
LOSE_ANSWERS = """() => {
  const real = fetch, lose = () => Promise.reject((window.lost = "The answer is lost"));
  window.fetch = (address, options) => real(address, options).then(address.endsWith("/messages") ? lose : null);
}"""
TEAM = f"""
name = "desk"
entry = "front"
ring = ["front", "money", "staff"]

[agents.front]
description = "Greets."
prompt = "<front>"
tools = ["{DESK.with_name("tools.py")}:pay", "asking.py:choose_day"]
approve = ["pay"]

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
ASKING = '''
from langgraph.types import interrupt


def choose_day() -> str:
    """Ask for a day."""
    return f"booked for {interrupt('Which day suits you?')}"
'''


@pytest.fixture
def team(provider):
    Path("team.toml").write_text(TEAM)
    Path("asking.py").write_text(ASKING)
    os.environ["SWARM_TEAM"] = "team.toml"


def console_of(process):
    for line in process.stderr:
        if "Serving" in line:
            return re.findall(r"http://\S+", line)[-1]
        print(line, end="")
    pytest.fail("The server did not start.")


class Balancer(socketserver.ThreadingTCPServer):
    """Gives each connection to the first replica that is alive."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, *urls):
        super().__init__(("127.0.0.1", 0), None)
        self.ports, self.url = [httpx2.URL(url).port for url in urls], f"http://127.0.0.1:{self.server_address[1]}/"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        for port in self.ports:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)) as replica:
                threading.Thread(target=self.copy, args=(client, replica), daemon=True).start()
                return self.copy(replica, client)

    @staticmethod
    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


def say(page, text, box="Message"):
    expect(page.get_by_role("button", name="Sending…")).to_have_count(0)
    page.get_by_role("textbox", name=box).fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def said(page):
    return page.locator(".message .body")


def holder(page):
    return page.locator(".seat.holder .name")


@pytest.mark.slow
@chromium_only
def test_a_customer_and_an_operator_meet_on_two_replicas_of_which_one_is_killed(
    cluster, team, swarm, provider, effects, visit
):
    os.environ |= {"SWARM_DB": cluster.new_database(), "SWARM_TOKEN": CUSTOMER, "SWARM_OPERATOR_TOKEN": f"ann:{ANN}"}
    doomed, survivor = (swarm.start("serve", "--port", "0", quick=True) for _ in range(2))
    urls = console_of(doomed), console_of(survivor)
    with Balancer(*urls) as balancer:
        customer, operator = visit(balancer.url, "token-of-nobody"), visit(urls[1], ANN)
        expect(customer.get_by_role("alert")).to_have_text("That token was not accepted.")
        customer.get_by_label("Token").fill(CUSTOMER)
        press(customer, "Sign in")
        operator.get_by_role("link", name="Inbox").click()
        expect(operator.get_by_text("Nothing waits")).to_be_visible()

        provider.script(front=[hand("money")], money=[[tool("send_abroad", euros=900), tool("send_abroad", euros=7)]])
        say(customer, "Send 900 and 7")
        expect(customer.get_by_text("waits for a decision by a member of staff")).to_be_visible()
        expect(holder(customer)).to_have_text("money")
        expect(customer.get_by_role("navigation", name="Views")).to_have_count(0)
        operator.get_by_role("link", name=re.compile(r"\d+ s Send 900 and 7 .*euros=900.* Approval")).click()
        large, small = (operator.locator(".approval", has_text=euros) for euros in ("900", "euros7"))
        large.get_by_role("button", name="Deny").click()
        large.get_by_label("Private reason").fill("smells of fraud")
        say(customer, "Any news?")
        expect(said(operator)).to_have_text(["Send 900 and 7", "Any news?"])
        press(operator, "Deny the call")
        expect(large).to_have_count(0)

        # The first replica dies with the customer's stream and a model call open.
        never = threading.Event()
        provider.script(money=["I sent 8.", Answer("Lost", hold=never), hand("staff")])
        small.get_by_role("button", name="Edit").click()
        operator.get_by_label("Arguments, as JSON").fill('{"euros": 8}')
        press(operator, "Approve with changes")
        expect(said(customer).last).to_have_text("I sent 8.")
        calls = len(provider.requests)
        say(customer, "A person, please")
        until(lambda: len(provider.requests) > calls)
        doomed.kill()
        never.set()
        expect(holder(customer)).to_have_text("staff")
        expect(customer.get_by_text("A member of staff will answer you here.")).to_be_visible()

        press(operator, "Note")
        say(operator, "go gently", "Note for staff")
        expect(operator.locator(".message.note .body")).to_have_text(["smells of fraud", "go gently"])
        press(operator, "Reply")
        operator.get_by_role("textbox", name="Reply").fill("Ann here.")
        thread = customer.url.rpartition("/")[2]
        reply = f"{urls[1]}v1/threads/{thread}/reply"
        httpx2.post(reply, json={"text": "I was first."}, headers={"authorization": f"Bearer {ANN}"}, timeout=60)
        expect(said(operator).last).to_have_text("I was first.")
        press(operator, "Send")
        expect(operator.get_by_text("has answered since you read the thread")).to_be_visible()
        operator.get_by_label("Hand on to").select_option("front")
        operator.get_by_label("Task").fill("Say goodbye")
        press(operator, "Send")

        told = ["Send 900 and 7", "Any news?", "I sent 8.", "A person, please", "I was first.", "Ann here."]
        for _ in range(2):
            expect(said(customer)).to_have_text([*told, "front speaking"])
            assert not re.search("fraud|gently|send_abroad", customer.content())
            customer.reload()
        expect(operator.get_by_text("Nothing waits")).to_be_visible()
        assert "Say goodbye" in provider.requests[-1].text
        assert effects() == ["send_abroad 8"]


def tab_to(page, name, within="body"):
    """Reaches a control by Tab and Shift-Tab alone, and presses Enter on it."""
    part = page.locator(within)
    target = part.get_by_role("button", name=name, exact=True).or_(part.get_by_role("link", name=name)).first
    control = target.element_handle()
    for _ in range(60):
        if control.evaluate("node => node === document.activeElement"):
            return page.keyboard.press("Enter")
        # Firefox leaves the page after its last control.
        behind = control.evaluate("node => node.compareDocumentPosition(document.activeElement) & 4")
        page.keyboard.press("Shift+Tab" if behind else "Tab")
    pytest.fail(f"Tab does not reach {name}")


def type_in(page, text):
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


@pytest.mark.slow
def test_the_keyboard_does_it_all_a_reload_loses_nothing_and_text_stays_text(team, swarm, provider, effects, visit):
    opener = Path("opener.py").resolve()
    opener.write_text("import sys, pathlib; pathlib.Path('opened').write_text(sys.argv[1])")
    os.environ["BROWSER"] = f"{sys.executable} {opener} %s"
    url = console_of(swarm.start("web", "--port", "0"))
    assert until(lambda: Path("opened").exists() and Path("opened").read_text()) == url
    policy = httpx2.get(url, timeout=60).headers["content-security-policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    page = visit(url)
    box = page.get_by_role("textbox", name="Message")

    answer = (
        f"# Title\n{HOSTILE}\n\n**bold *both*** `<b>` snake_case_name ![cat](http://127.0.0.1:1/cat.png) "
        "[run](javascript:alert(1)) [mail](mailto:a@example.com)\n\n1. one\n   - inner\n2. two\n\n> quoted\n\n"
        "| a | b |\n|---|--:|\n| 1 | 2 |\n\n```html\n<script>1</script>\n```"
    )
    release = threading.Event()
    provider.script(front=[Answer(answer, hold=release, pace=0.03)])
    expect(box).to_be_focused()
    type_in(page, HOSTILE)
    expect(box).to_have_value("")
    until(lambda: provider.requests)
    page.keyboard.insert_text("Pay 5")
    with page.expect_response(re.compile(r"events\?after")):
        page.reload()
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    expect(box).to_have_value("Pay 5")
    page.evaluate(WATCH_WRITING)
    release.set()
    reply = page.locator(".message.agent .body")
    expect(reply.locator("pre")).to_have_text("<script>1</script>")
    assert page.evaluate("window.streamed") == "Title"
    assert (len(provider.requests), said(page).count(), said(page).first.inner_text()) == (1, 2, HOSTILE)
    assert reply.locator("p").first.inner_text() == HOSTILE
    parts = ("strong", "strong em", "p code", "ol ul li", "blockquote", "td.number")
    assert [reply.locator(part).inner_text() for part in parts] == ["bold both", "both", "<b>", "inner", "quoted", "2"]
    assert "snake_case_name" in reply.inner_text()
    assert [(a.inner_text(), a.get_attribute("href")) for a in reply.locator("a").all()] == [
        ("Image: cat", "http://127.0.0.1:1/cat.png"),
        ("mail", "mailto:a@example.com"),
    ]
    assert page.locator("main img, main script").count() == 0

    expect(page.get_by_role("button", name="Stop")).to_be_hidden()  # Until then, Enter sends nothing.
    provider.script(front=[tool("pay", euros=5), tool("choose_day"), "Booked."])
    # The message arrives, but word of that does not, so it is sent again, also after a reload.
    page.evaluate(LOSE_ANSWERS)
    page.keyboard.press("Enter")
    until(lambda: page.evaluate("window.lost"))
    page.reload()
    expect(box).to_have_value("")
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_enabled()
    tab_to(page, "Approve")
    expect(said(page).last).to_have_text("Which day suits you?")
    expect(box).to_be_focused()
    type_in(page, "Friday")
    expect(said(page).last).to_have_text("Booked.")
    assert said(page).all_inner_texts()[2:] == ["Pay 5", "Which day suits you?", "Friday", "Booked."]
    assert effects() == ["pay 5"]

    tab_to(page, "Threads")
    expect(page.get_by_role("heading", name="Threads")).to_be_visible()
    tab_to(page, "onerror")
    expect(page.locator(".totals dd")).to_have_text(["2", re.compile(r"\d m?s"), "4", "200", "20", "–"])
    expect(page.get_by_label("Turn 2")).to_contain_text("booked for Friday")
    assert page.locator("main img, main script").count() == 0
    page.get_by_label("Turn 2").get_by_role("button", name="Wrong").press("Enter")
    page.get_by_label("Who should have served it?").select_option("staff")
    page.get_by_role("button", name="Save label").press("Enter")
    expect(page.get_by_text("Turn 2 is marked bad.")).to_be_visible()
    page.get_by_label("Turn 1").get_by_role("button", name="Good").focus()
    tab_to(page, "Fork from here")
    expect(page.locator(".totals dd").first).to_have_text("1")
    tab_to(page, "Take over")
    expect(holder(page)).to_have_text("staff")
    expect(page.get_by_role("textbox", name="Reply")).to_be_visible()
    tab_to(page, "Reply", within=".answering")
    expect(page.get_by_role("textbox", name="Reply")).to_be_focused()
    type_in(page, "Hello from a person")
    expect(said(page).last).to_have_text("Hello from a person")

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    tab_to(page, "Threads")
    rows = page.locator(".threads tbody tr")
    expect(rows).to_have_count(2)
    page.get_by_label("Status").press("w")
    expect(rows).to_have_text([re.compile("With staff")])
    tab_to(page, "onerror")
    tab_to(page, "Delete")
    tab_to(page, "Delete thread")
    expect(page.get_by_text("No threads found")).to_be_visible()
    page.get_by_label("Status").press("Home")
    page.get_by_label("Search").press_sequentially("booked")
    expect(rows).to_have_text([re.compile("booked for Friday")])


@pytest.mark.slow
@chromium_only  # Playwright is not told of this download by Firefox.
def test_a_user_attaches_files_is_remembered_and_is_erased(team, swarm, provider, visit):
    Path("team.toml").write_text(TEAM.replace('approve = ["pay"]', "memory = true"))
    Path("dot.png").write_bytes(PNG)
    Path("page.html").write_text(HOSTILE)
    page = visit(console_of(swarm.start("serve", "--port", "0", quick=True)))
    press(page, "Say who you are")
    page.get_by_label("User id").fill("ada/1")
    press(page, "Save")
    expect(page.get_by_text("Chatting as ada/1")).to_be_visible()
    page.locator("input[type=file]").set_input_files(["dot.png", "page.html", "asking.py"])
    press(page, "Remove asking.py")
    page.reload()
    provider.script(front=[tool("remember", fact=HOSTILE), hand("money")])
    say(page, "Keep these")
    expect(said(page).last).to_have_text("money speaking")
    expect(page.get_by_role("img", name="dot.png")).to_have_js_property("naturalWidth", 1)
    expect(page.get_by_role("list", name="Files to send")).to_be_hidden()
    with page.expect_download() as saved:
        press(page, "page.html")
    assert saved.value.path().read_text() == HOSTILE

    provider.script(money=[Answer("Uncounted", usage=False)])
    say(page, "Thanks")
    expect(said(page).last).to_have_text("Uncounted")
    page.get_by_role("link", name="Stats").click()
    expect(page.get_by_text(f"≥ {3 * TOKENS_IN} in")).to_be_visible()
    expect(page.get_by_role("row", name="front → money")).to_contain_text("1")
    page.get_by_role("link", name="Memory").click()
    expect(page.get_by_role("cell").first).to_have_text(HOSTILE)
    press(page, f"Forget: {HOSTILE}")
    expect(page.get_by_text("Nothing is remembered of this user")).to_be_visible()
    press(page, "Erase user")
    press(page, "Erase for good")
    expect(page.get_by_text("Erased 1 thread and 0 facts.")).to_be_visible()


@pytest.mark.slow
def test_messages_wait_while_a_turn_runs_and_staff_see_events_timers_and_failures(team, provider, swarm, visit):
    url, hold = console_of(swarm.start("serve", "--port", 0)), threading.Event()
    provider.script(front=[Answer("One moment.", hold=hold), "Noted.", "It is paid.", *[refuse(400, "Refused")] * 2])
    customer, staff = visit(url), visit(url)
    customer.goto(f"{url}#/chat/t")
    say(customer, "Hello")
    until(lambda: provider.requests)
    say(customer, "It is order 7")
    expect(customer.get_by_role("group", name="Mailbox")).to_contain_text("It is order 7")
    hold.set()
    expect(customer.get_by_role("log")).to_contain_text("Noted.")
    expect(customer.get_by_role("group", name="Mailbox")).to_be_empty()
    for body in ({"text": "Ask about the parcel", "after": 3600}, {"text": "The bank has paid R-31"}):
        httpx2.post(f"{url}v1/threads/t/notify", json=body).raise_for_status()
    expect(customer.get_by_role("log")).to_contain_text("It is paid.")
    say(customer, "Thanks, and order 8?")
    expect(customer.get_by_role("log")).to_contain_text("passed to a member of staff")
    expect(customer.locator("body")).not_to_contain_text(re.compile("R-31|the parcel"))
    staff.goto(f"{url}#/inbox/t")
    expect(staff.locator(".rows")).to_contain_text("Failure")
    expect(staff.get_by_role("log")).to_contain_text("The bank has paid R-31")
    press(staff, "Cancel timer")
    expect(staff.locator(".beside")).not_to_contain_text("Ask about the parcel")
    press(staff, "Take over")
    say(staff, "Order 8 is on its way.", "Reply to the customer")
    expect(customer.get_by_role("log")).to_contain_text("Order 8 is on its way.")
    expect(staff.locator(".rows")).not_to_contain_text("Failure")


@pytest.mark.slow
@chromium_only
def test_an_answer_and_its_trace_show_their_sources(swarm, provider, visit):
    write_team(title=HOSTILE)
    provider.script(clerk=[ANSWER])
    url = console_of(swarm.start("serve", "--port", "0", quick=True))
    page = visit(url)
    page.goto(f"{url}#/chat/t")
    say(page, "May I return it?")
    link = page.get_by_role("list", name="Sources").get_by_role("link", name=HOSTILE)
    expect(link).to_have_attribute("href", SOURCE["url"])
    page.goto(f"{url}#/threads/t")
    expect(page.locator("[data-kind=passages]")).to_contain_text("clerk is shown 1 passage")
    expect(page.locator(".steps blockquote")).to_have_text([SOURCE["passage"]] * 2)
