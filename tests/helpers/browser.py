"""Chromium and Firefox, which can reach nothing but loopback. A test that uses `browser` or `visit` runs in both."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Playwright's own profile already turns off updates, health reports and safe browsing.
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,  # no DNS over HTTPS
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "ui.prefersReducedMotion": 1,
    "ui.primaryPointerCapabilities": 6,  # a mouse, which a headless Firefox otherwise lacks
    "ui.allPointerCapabilities": 6,
}
PATIENCE_MS = 60_000
AXE = Path(__file__).parents[2] / ".ci/node_modules/axe-core/axe.min.js"

# For a test whose subject does not depend on the browser.
chromium_only = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


@contextmanager
def launched(kind, programs, **options):
    program = next(filter(None, map(shutil.which, programs)), None)
    if not program:
        assert not os.environ.get("CI"), f"CI must install {programs[0]}"
        pytest.skip(f"{programs[0]} is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright[kind].launch(executable_path=program, **options)


def chromium():
    return launched("chromium", ("chromium", "chromium-browser", "google-chrome"), args=QUIET)


def firefox():
    """The channel makes Playwright speak WebDriver BiDi, so that it needs no build of its own."""
    environment = os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
    options = {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX_PREFERENCES, "env": environment}
    return launched("firefox", ("firefox-esr", "firefox"), **options)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with {"chromium": chromium, "firefox": firefox}[request.param]() as started:
        yield started


@pytest.fixture
def visit(browser):
    """Opens the console in a profile of its own. No page may raise, break its policy, or put a token in an address."""
    contexts, faults = [], []

    def opened(url, token=None, **device):
        contexts.append(browser.new_context(reduced_motion="reduce", **device))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: re.search("Security.Policy|Trusted", said.text) and faults.append(said.text))
        own = (base := url.partition("#")[0], f"blob:{base}")
        page.on("request", lambda r: ("token-of" in r.url or not r.url.startswith(own)) and faults.append(r.url))
        page.goto(url)
        if token:
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def violations():
    """What axe-core finds wrong with a page."""
    if not AXE.exists():
        assert not os.environ.get("CI"), "CI must install axe-core"
        pytest.skip("axe-core is not installed. Run .ci/javascript.")

    def found(page):
        page.evaluate(AXE.read_text() + ";0")
        results = page.evaluate("axe.run({ preload: false })")["violations"]
        return [(one["id"], node["target"]) for one in results for node in one["nodes"]]

    return found
