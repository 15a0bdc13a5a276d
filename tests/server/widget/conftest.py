"""A shop on an origin of its own, with a strict policy and styles that reach for everything."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.helpers.browser import PATIENCE_MS
from tests.helpers.common import DESK
from tests.helpers.customers import SETTINGS
from tests.helpers.serving import Replica

STYLES = """
html { font-size: 10px; --text: red; --surface: red; }
* { color: #400 !important; font-family: serif !important; letter-spacing: 3px !important; line-height: 3 !important; }
body > :not(main) { display: none !important; transform: scale(0.5) !important; }
button, dialog, textarea, .button { background: lime !important; border: 9px dotted !important; }
"""
TEAM = f"""
name = "desk"
entry = "front"
ring = ["front", "staff"]

[agents.front]
description = "Serves."
prompt = "<front>"
tools = ["{DESK.with_name("tools.py")}:pay", "extra.py:choose_day", "extra.py:receipt"]
approve = ["pay"]
show = ["receipt"]

[agents.staff]
description = "A person."
human = true
"""
EXTRA = '''
from langgraph.types import interrupt


def choose_day() -> str:
    """Ask for a day."""
    return f"booked for {interrupt('Which day suits you?')}"


def receipt() -> str:
    """Show the receipt."""
    return "| Item | Price |\\n|---|--:|\\n| Kettle | 40 |"
'''


class Shop(ThreadingHTTPServer):
    """`token` gives the answer of /token, which is a 401 for None. `attributes` go in the widget's tag."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Page)
        self.url, self.token, self.attributes, self.direction = f"http://127.0.0.1:{self.server_port}", str, "", "ltr"
        self.server = Replica("team.toml", origins=[self.url], tokens=SETTINGS, public=True)
        self.base = str(self.server.client.base_url).rstrip("/")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        shop = self.server
        page = (
            f'<!doctype html><html lang="en" dir="{shop.direction}"><meta charset="utf-8"><title>Shop</title>'
            '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="stylesheet" href="/css">'
            f'<script nonce="n" src="{shop.base}/widget.js" {shop.attributes}></script><main><h1>Kettles</h1></main>'
        )
        body = shop.token() if self.path == "/token" else STYLES if self.path == "/css" else page
        self.send_response(401 if body is None else 200)
        self.send_header("content-type", "text/css" if self.path == "/css" else "text/html")
        self.send_header(
            "content-security-policy",
            f"default-src 'none'; script-src 'nonce-n'; style-src 'self'; img-src 'self' blob:; "
            f"connect-src 'self' {shop.base}/; form-action 'none'; require-trusted-types-for 'script'",
        )
        self.end_headers()
        self.wfile.write((body or "").encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def shop(provider):
    Path("team.toml").write_text(TEAM)
    Path("extra.py").write_text(EXTRA)
    with Shop() as site:
        yield site
        site.shutdown()
        site.server.stop()


@pytest.fixture
def visit(browser):
    """Opens a page in a new browser profile, or in a tab `beside` another. No page may raise or break its policy."""
    contexts, faults = [], []

    def opened(url, beside=None, **device):
        contexts.append(beside.context if beside else browser.new_context(reduced_motion="reduce", **device))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        # Firefox reports each request to another origin that is cut off, also one whose failure is handled.
        page.on("pageerror", lambda error: "CORS request did not succeed" in error.stack or faults.append(error.stack))
        page.on("console", lambda said: re.search("Security Policy|Trusted", said.text) and faults.append(said.text))
        page.goto(url)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []
