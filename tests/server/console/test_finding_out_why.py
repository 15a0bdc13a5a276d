"""The Threads and Stats views, and the way from a failed check to its trace, in a real browser."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from swarm import Agent, Team
from tests.comparison.test_compare import ask, sensible, write
from tests.helpers.provider import tool
from tests.helpers.serving import KIM, Replica

pytestmark = pytest.mark.slow


def pay(euros: int) -> str:
    """Pay a sum."""
    return "paid"


@pytest.fixture
def server(provider):
    clerk = Agent("clerk", prompt="<clerk>", tools=[pay], approve=["pay"], approver="operator", memory=True)
    started = Replica(Team([clerk]))
    yield started
    started.stop()


@pytest.fixture
def console(server, visit):
    return lambda address: visit(f"{str(server.client.base_url).rstrip('/')}/#/{address}", KIM)


@pytest.fixture
def check(violations):
    def at_both_widths(page):
        for width in (360, 1280):
            page.set_viewport_size({"width": width, "height": 720})
            assert violations(page) == []
            assert page.locator(".view").evaluate("view => view.scrollWidth") <= width

    return at_both_widths


def test_the_search_and_the_place_outlast_back_and_a_reload_while_threads_move(server, console, check):
    server.act("messages", text=f"{'Größe ' * 80}STRAẞE 5")
    for number in range(89):
        server.runtime.store.fork("t", to=f"fork?{number}")
    page = console("threads")
    rows, links = page.locator(".threads tbody tr"), page.locator(".threads tbody a")
    page.get_by_label("Status").select_option("done")
    page.get_by_label("Search").fill("strasse")
    expect(page.locator(".threads mark")).to_have_text(["STRAẞE"] * 50)
    check(page)
    first = links.evaluate_all("links => links.map((link) => link.dataset.key)")
    for name in ("t", first[0]):
        server.runtime.chat(name, owner=server.runtime.store.get(name).owner).send("Again")
    page.get_by_role("link", name="Older").click()
    expect(rows).to_have_count(40)
    assert len({*first, *links.evaluate_all("links => links.map((link) => link.dataset.key)")}) == 90

    links.nth(35).click()
    expect(page.get_by_role("link", name="Forked from t")).to_be_visible()
    for leave in (lambda: page.evaluate("history.back()"), page.reload):
        leave()
        expect(links.nth(35)).to_be_focused()
        expect(links.nth(35)).to_be_in_viewport()
        expect(page.get_by_label("Search")).to_have_value("strasse")
        expect(page.get_by_label("Status")).to_have_value("done")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="All threads").click()
    expect(links.nth(35)).to_be_focused()
    page.get_by_label("Search").fill("fork?77")
    expect(page.locator(".threads mark")).to_have_text(["fork?77"])


def test_a_trace_shows_all_that_bore_on_a_turn_and_a_fork_keeps_its_label(server, provider, console, check):
    provider.script(clerk=[tool("remember", fact="Likes <b>tea</b>"), "Noted", tool("pay", euros=900)])
    server.act("messages", text="See this", user="ada", attachments=[{"name": "bill.txt", "data": "SGk="}])
    server.post("threads/t/feedback", good=False, comment="Too slow")
    server.act("notify", text="The parcel is lost")
    page = console("threads/t")
    first, second = page.get_by_label("Turn 1"), page.get_by_label("Turn 2")
    expect(first.get_by_role("button", name="bill.txt")).to_be_visible()
    expect(first).to_contain_text("Customer's feedback: bad Too slow")
    expect(first).to_contain_text(
        re.compile(rf"s working.*version {server.runtime.store.traces('t')[0]['versions'][0]}")
    )
    expect(second).to_contain_text(re.compile(r"An event.*The parcel is lost.*pay\(euros=900\)waits for an operator's"))
    first.get_by_role("button", name="Good").click()
    expect(first).to_contain_text("Label: good")
    check(page)
    server.act("finish", KIM, approve=True, detach=True)
    expect(second).not_to_contain_text("waits for")
    expect(second.locator("header")).to_contain_text(re.compile(r"s working · [\d.]+ m?s waiting"))

    first.get_by_role("button", name="Fork from here").click()
    expect(first).to_contain_text(re.compile("Copied.*Label: good"))
    page.get_by_role("link", name="Forked from t").click()
    expect(second).to_be_visible()
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("list", name="Facts that go too")).to_have_text("Likes <b>tea</b>")
    check(page)
    page.get_by_role("button", name="Cancel").click()

    page.get_by_role("link", name="Stats").click()
    page.get_by_label("Period").select_option("1h")
    page.reload()
    expect(page.get_by_label("Period")).to_have_value("1h")
    expect(page.get_by_text("Customers rated 0 turns good and 1 bad.")).to_be_visible()
    check(page)


def test_a_failed_check_in_a_report_leads_to_its_trace_in_a_folded_case(provider, swarm, visit):
    provider.rule = sensible
    cases = [{"id": f"#{number} 100% é", "turns": [ask("parcels", tools=["pay"])]} for number in range(2)]
    swarm("compare", write(*cases), "--html", "report.html")
    page = visit(Path("report.html").resolve().as_uri())
    expect(page.locator(".case").last).to_have_js_property("open", False)
    page.locator("#failures a").last.click()
    expect(run := page.locator(".case").last.locator(".run:target")).to_be_in_viewport()
    expect(run).to_contain_text("tools: expected")
