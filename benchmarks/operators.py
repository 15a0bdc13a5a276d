"""Two operators work a queue by keyboard, each in a browser, while its customers keep writing.

uv run benchmarks/operators.py [--threads 60] [--messages 120] [--browser chromium]

A message is missed if its thread counted as answered or closed before the message was on an operator's screen, or if it
is neither dealt with nor in the inbox at the end. The model is scripted, and hands every message to staff.
"""

import argparse
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

from playwright.sync_api import Page
from playwright.sync_api import TimeoutError as TimedOut

sys.path.insert(0, str(Path(__file__).parents[1]))

from swarm import Agent, Team
from swarm.log.entries import End, is_users_message
from tests.helpers import browser as browsers
from tests.helpers.provider import Provider, hand
from tests.helpers.serving import ANN, Replica

OPERATORS = {name: f"token-of-the-operator-{name}" for name in ("kim", "lee")}
TEAM = Team([Agent("front", prompt="<front>", handoffs=["staff"]), Agent("staff", description="A person.", human=True)])
LONGEST_SECONDS = 900
# It notes when each customer's message first comes into view, and each time that the page tells of a refusal.
WATCH = """
window.seen = {};
window.refusals = [];
const inView = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    if (isIntersecting) seen[target.textContent.match(/#\\d+#/)] ??= Date.now() / 1000;
  }
});
new MutationObserver((changes) => {
  for (const node of changes.flatMap((change) => [...change.addedNodes])) {
    if (node.matches?.(".message.customer")) inView.observe(node);
    if (node.matches?.(".toast.error")) refusals.push(node.textContent);
  }
}).observe(document, { childList: true, subtree: true });
"""


@dataclass
class Trial:
    server: Any
    threads: list[str]
    sent: dict[str, str] = field(default_factory=dict)  # the thread of each message's tag
    open_now: dict[str, str] = field(default_factory=dict)  # the thread that each operator has open
    customers_done: Event = field(default_factory=Event)
    deadline: float = field(default_factory=lambda: time.time() + LONGEST_SECONDS)

    def write(self, thread: str) -> None:
        self.sent[tag := f"#{len(self.sent)}#"] = thread
        self.server.post(f"threads/{thread}/messages", ANN, 202, text=f"Where is order {tag}?", user=f"user-{thread}")

    def unanswered(self) -> set[str]:
        return {row["thread_id"] for row in self.server.runtime.inbox(limit=0) if not row["answered"]}

    def is_over(self) -> bool:
        return time.time() > self.deadline or (self.customers_done.is_set() and not self.unanswered())


def keep_writing(trial: Trial, messages: int) -> None:
    """Half of the messages go to a thread that an operator has open, which is where one can be missed."""
    try:
        while len(trial.open_now) < len(OPERATORS) and time.time() < trial.deadline:
            time.sleep(0.1)
        for _ in range(messages):
            time.sleep(random.uniform(0, 2.5))
            trial.write(random.choice(random.choice([trial.threads, list(trial.open_now.values())])))
    finally:
        trial.customers_done.set()


def deal_with(page: Page) -> None:
    """Read, and then reply, close, or do both."""
    page.locator(".message.customer").last.wait_for()
    time.sleep(random.uniform(0.3, 1.3))
    if replies := random.random() < 0.7:
        page.keyboard.press("r")
        page.keyboard.type("On its way.", delay=20)
        page.keyboard.press("Enter")
        page.locator(".composer button[aria-disabled]").wait_for(state="detached")
        page.keyboard.press("Escape")
    if not replies or random.random() < 0.5:
        page.keyboard.press("x")
        time.sleep(0.8)


def operate(trial: Trial, name: str, browser: str) -> tuple[dict[str, float], list[str]]:
    with getattr(browsers, browser)() as started:
        page = started.new_page()
        page.goto(f"{trial.server.client.base_url}/#/inbox")
        page.evaluate(WATCH + ";0")
        page.get_by_label("Token").fill(OPERATORS[name])
        page.keyboard.press("Enter")
        page.locator(".rows a").first.wait_for()
        page.set_default_timeout(5000)
        while not trial.is_over():
            before = page.evaluate("location.hash")
            page.keyboard.press("Escape")
            page.keyboard.press("n")
            with suppress(TimedOut):  # Nothing else waits, but the open thread may have a new message.
                page.wait_for_url(lambda url, before=before: not url.endswith(before), wait_until="commit")
            if (thread := page.evaluate("location.hash").rpartition("/")[2]) in trial.unanswered():
                trial.open_now[name] = thread
                with suppress(TimedOut):
                    deal_with(page)
        return page.evaluate("seen"), page.evaluate("refusals")


def judge(trial: Trial, seen: dict[str, float]) -> Counter[str]:
    """From the transcripts and the screens' times, so that it relies on none of the console's own bookkeeping."""
    counts = Counter({"messages sent": len(trial.sent), "missed": 0, "still in the inbox": 0})
    unanswered, saved = trial.unanswered(), set()
    for thread in trial.threads:
        waiting: list[str] = []
        for row in trial.server.runtime.store.entries(thread):
            if is_users_message(entry := row.entry):
                waiting += re.findall(r"#\d+#", entry.text)
                saved.update(waiting)
            elif isinstance(entry, End) and not entry.wait.get("since"):
                counts["threads closed"] += not entry.wait
                for tag in waiting:
                    counts["seen first" if seen.get(tag, float("inf")) <= row.at else "missed"] += 1
                waiting = []
            elif entry.kind == "person":
                counts[f"replies by {entry.by}"] += 1
                counts["replies that crossed a message"] += bool(row.stored.get("data", {}).get("unread_since"))
        counts["still in the inbox" if thread in unanswered else "missed"] += len(waiting)
    counts["missed"] += len(trial.sent.keys() - saved)
    return counts


def measure(folder: Path, threads: int, messages: int, browser: str) -> Counter[str]:
    tokens = {"SWARM_TOKEN": ANN, "SWARM_OPERATOR_TOKEN": ",".join(map(":".join, OPERATORS.items()))}
    with Provider() as provider, ThreadPoolExecutor() as pool:
        provider.rule = lambda _: hand("staff")
        os.environ |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "unused", "SWARM_MODEL": "scripted"}
        trial = Trial(Replica(TEAM, tokens=tokens, db=folder / "queue.db"), [f"t{n}" for n in range(threads)])
        try:
            for thread in trial.threads:
                trial.write(thread)
            customers = pool.submit(keep_writing, trial, messages)
            screens = list(pool.map(lambda name: operate(trial, name, browser), OPERATORS))
            customers.result()
            time.sleep(2)  # The last message may still be in the mailbox.
            seen = {tag: min(times.get(tag, float("inf")) for times, _ in screens) for tag in trial.sent}
            return judge(trial, seen) | Counter(f"told: {text}" for _, refusals in screens for text in refusals)
        finally:
            trial.server.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=60)
    parser.add_argument("--messages", type=int, default=120, help="how many more the customers send meanwhile")
    parser.add_argument("--browser", choices=["chromium", "firefox"], default="chromium")
    with tempfile.TemporaryDirectory() as scratch:
        found = measure(Path(scratch), **vars(parser.parse_args()))
    for counted in dict.fromkeys(["messages sent", "seen first", "still in the inbox", "missed", *sorted(found)]):
        print(f"{counted}: {found[counted]}")
    sys.exit(bool(found["missed"]))
