"""The guide "Go live", followed to its end in a browser."""

import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.server.test_console import console_of, press, said, say
from tests.test_docs import ROOT, Reader, blocks, shop_model


@pytest.mark.slow
def test_a_signed_in_customer_on_another_origin_gets_a_refund_that_staff_approve(swarm, provider, visit, request):
    guide, reader, provider.rule = ROOT / "docs/guides/run/go-live.md", Reader(swarm, request), shop_model
    del os.environ["SWARM_TEAM"]
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    for language, options, text in blocks(guide):
        if text.startswith("swarm serve"):
            console = console_of(swarm.start(*shlex.split(text.replace("8000", "0").replace("3000", port))[1:]))
            reader.replacements["http://127.0.0.1:8000/"] = console
        else:
            reader.follow(language, options, text)

    command = re.search(r"`(uvicorn .+?)`", guide.read_text("utf-8"))[1].replace("3000", port)
    with subprocess.Popen(shlex.split(command), stderr=subprocess.PIPE, text=True) as shop:
        try:
            assert any("running on" in line for line in shop.stderr)
            customer = visit(f"http://127.0.0.1:{port}")
            press(customer, "Open the chat")
            say(customer, "Please refund order 1001.")
            expect(customer.get_by_text("waits for a decision by a member of staff")).to_be_visible()
            expect(customer.locator(".approval")).to_have_count(0)

            staff = visit(console)
            staff.get_by_label("Token").fill(re.search("kim:(.+)", Path(".env").read_text())[1])
            press(staff, "Sign in")
            staff.get_by_role("link", name="Inbox").click()
            staff.get_by_role("link", name="Please refund order 1001.").click()
            press(staff, "Approve")
            expect(said(customer).last).to_contain_text("Refunded 40 euros for order 1001.")
            customer.reload()
            expect(said(customer).last).to_contain_text("Refunded 40 euros for order 1001.")
        finally:
            shop.terminate()
