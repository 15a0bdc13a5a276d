"""The report, in a real browser."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.comparison.test_compare import ask, sensible, write

HOSTILE = '</title></svg></script><img src="x" onerror="document.title=1"> &amp; {{ 7*7 }}'
QUIET = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture
def page():
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not browser:
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser, args=QUIET).new_page()


def test_the_page_stands_alone_shows_disagreements_first_and_keeps_text_as_text(provider, swarm, page):
    provider.rule = lambda seen: (
        HOSTILE if "forward_message" in seen.tools and "onerror" in seen.text else sensible(seen)
    )
    odd = {"id": HOSTILE, "labels": HOSTILE, "turns": [{"user": f"{HOSTILE} shop please", "agent": "shop"}]}
    swarm("compare", write(ask("money", tools=["pay"]), odd, ask("parcels")), "--html", "report.html")
    fetched, complaints = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(address := Path("report.html").resolve().as_uri())

    assert (fetched, complaints, page.title()) == ([address], [], "desk: routings compared")
    assert page.locator("img, script").count() == 0
    assert page.locator("#figures tr", has_text="right agent").locator("td").all_inner_texts() == [
        "100% (44–100)",
        "67% (21–94)",
        "n/a",
    ]
    assert [page.locator(part).count() for part in ("#charts svg", "#charts circle", "#rings svg", ".matrix")] == [
        3,
        9,
        2,
        2,
    ]
    assert "front → shop: 1" in page.locator("#rings svg").first.text_content()
    first, second, _ = page.locator(".case").all()
    assert first.inner_text().startswith(f"disagree {HOSTILE}")
    assert HOSTILE in first.locator(".run").nth(1).inner_text()
    assert len({run.bounding_box()["y"] for run in first.locator(".run").all()}) == 1
    second.locator("summary").click()
    assert "pay(euros=1)" in second.inner_text()
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
