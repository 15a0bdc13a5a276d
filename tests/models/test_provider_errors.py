"""Retries, refusals and keys."""

import asyncio
import json
import logging
import os
import socket
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from swarm import events
from swarm.models import retry
from tests.helpers.common import KEY
from tests.helpers.provider import Answer, Provider, delta, hand, refuse, tool
from tests.helpers.rig import desk_team, solo, watch


def gemini(status, message, *details):
    return Answer(status=status, raw=json.dumps([{"error": {"code": status, "message": message, "details": details}}]))


@pytest.fixture
def waits(monkeypatch):
    """The pauses before retries, which are noted and not taken."""
    taken, sleep = [], asyncio.sleep

    async def note(seconds):
        taken.extend([seconds] * (seconds > 0))
        await sleep(0)

    monkeypatch.setattr(retry, "FIRST_WAIT", 0.5)
    monkeypatch.setattr(asyncio, "sleep", note)
    return taken


def test_passing_faults_are_retried_with_growing_waits_and_announced(desk, waits):
    desk.plan(*(refuse(status, "Not now") for status in (408, 409, 429, 500, 529)), "At last.")
    seen = watch(desk.chat.stream("Hi"))
    assert seen[-1].reply == "At last."
    assert [event.wait for event in seen if isinstance(event, events.Retry)] == waits == sorted(set(waits))
    assert len(waits) == 5


def test_an_outage_is_given_up_on_within_a_minute_and_can_be_finished_later(desk, waits):
    desk.rule = lambda seen: refuse(503, "Down for the night")
    turn = desk.send()
    assert turn.status == "failed"
    assert "Down for the night" in turn.error
    assert sum(waits) < 60
    desk.rule = lambda seen: None
    assert desk.open().finish().reply == f"{desk.worker} speaking"


@pytest.mark.parametrize(
    ("refusal", "wait"),
    [
        (refuse(429, "Slow", retry_after=7), 7),
        (refuse(503, "Slow", retry_after=7, retry_after_ms=2500), 2.5),
        (gemini(429, "You exceeded your current quota", {"retryDelay": "12.5s"}), 12.5),
        (refuse(429, "Slow", retry_after=60), 60),
        (refuse(429, "Slow", retry_after=120), 120),
        (refuse(429, "Rate limit exceeded. Please retry after 45 seconds."), 45),
        (Answer(chunks=[{"error": {"code": "rate_limit_exceeded", "message": "Please try again in 11.5s."}}]), 11.5),
    ],
)
def test_the_wait_that_a_provider_asks_for_is_obeyed(chat, provider, waits, refusal, wait):
    provider.script(front=[refusal])
    assert (chat.send("Hi").status, waits) == ("done", [wait])


@pytest.mark.parametrize("after", [3600, formatdate(time.time() + 86400, usegmt=True)], ids=["seconds", "date"])
def test_a_wait_beyond_the_deadline_is_reported_and_not_taken(chat, provider, waits, after):
    provider.script(front=[refuse(429, "Slow", retry_after=after)])
    assert "asks for a wait of" in chat.send("Hi").error
    assert not waits


def test_waits_that_are_asked_for_end_after_two_minutes(chat, provider, waits, monkeypatch):
    monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=lambda: sum(waits)))
    provider.rule = lambda seen: refuse(429, "Slow", retry_after=60)
    assert (chat.send("Hi").status, waits) == ("failed", [60, 60])


@pytest.mark.parametrize(("settings", "status"), [({"retry_seconds": 30}, "failed"), ({"fallback": "spare"}, "done")])
def test_a_long_wait_is_not_taken_past_a_set_deadline_or_beside_a_fallback(opened, provider, waits, settings, status):
    provider.script(front=[refuse(429, "Slow", retry_after=60)])
    assert (opened(desk_team(models={"test-model": settings})).send("Hi").status, waits) == (status, [])


@pytest.mark.parametrize("after", ["soon", "-5", "nan", "Mon, 99 Jan 99999 00:00:00 GMT"])
def test_a_wait_that_makes_no_sense_is_ignored(chat, provider, after):
    provider.script(front=[refuse(429, "Slow", retry_after=after)])
    assert chat.send("Hi").status == "done"


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        (refuse(401, "Who?"), "OPENAI_API_KEY"),
        (gemini(400, "API key not valid."), "OPENAI_API_KEY"),
        (refuse(429, "Check your plan", "insufficient_quota"), "credit or quota"),
        (refuse(402, "Insufficient Balance"), "credit or quota"),
        (gemini(429, "Quota", {"quotaId": "GenerateRequestsPerDayPerProject"}), "credit or quota"),
        (refuse(404, "No such model"), "model's name"),
        (refuse(400, "tool_calls[0].id: string too long"), "string too long"),
        (refuse(500, "Jinja Exception: roles must alternate"), "must alternate"),
        (refuse(503, "Give up", x_should_retry="false"), "Give up"),
        (Answer(status=422, raw='{"object": "error", "message": {"detail": [{"msg": "Extra inputs"}]}}'), "Extra"),
        (Answer(status=400, raw="<html><h1>Bad gateway rule</h1></html>"), "HTTP 400: Bad gateway rule"),
        (Answer(chunks=[{"error": {"message": "No credit", "code": 402}}]), "credit or quota"),
    ],
)
def test_a_lasting_refusal_is_explained_and_not_retried(chat, provider, refusal, words):
    provider.script(front=[refusal])
    turn = chat.send("Hi")
    assert (turn.status, len(provider.requests)) == ("failed", 1)
    assert words in turn.error
    assert chat.send("Again").status == "done"


def test_an_endpoint_that_is_not_there_is_named_without_its_password(opened):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unheard.getsockname()[1]}"
        os.environ["OPENAI_BASE_URL"] = f"http://me:hunter2@{place}/v1"
        error = opened().send("Hi").error
    assert place in error
    assert "hunter2" not in error


@pytest.mark.parametrize(
    "leak",
    [
        refuse(401, f"Incorrect API key provided: {KEY}"),
        refuse(500, "x" * 380 + KEY),
        Answer(raw="x" * 100 + KEY),
        Answer(chunks=[*(delta(content=letter) for letter in f"It is {KEY}, or sk-"), delta("stop")]),
        Answer(calls=[tool("tell"), tool("fail"), tool("tell", key=KEY)], fields={"reasoning_content": KEY}),
    ],
)
def test_a_key_reaches_no_event_no_log_no_model_and_no_file(opened, provider, tmp_path, caplog, leak):
    def tell():
        return os.environ["OPENAI_API_KEY"]

    def fail():
        raise RuntimeError(f"Bearer {KEY}")

    caplog.set_level(logging.INFO)
    provider.script(clerk=[leak])
    seen = watch(opened(solo(tell, fail)).stream(f"My key is {KEY}"))
    streamed = "".join(event.text for event in seen if isinstance(event, events.Text))
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("threads.db*") if path.is_file())
    assert KEY[:16] not in f"{seen}{streamed}{caplog.text}{stored}{[one.body for one in provider.requests]}"
    assert streamed == seen[-1].reply


def test_an_agents_own_endpoint_gets_its_own_key_and_never_the_shared_one(opened, provider):
    os.environ["SHOP_KEY"] = "the-key-of-the-shop"
    with Provider() as other:
        shop = {"name": "big", "base_url": other.url, "api_key_env": "SHOP_KEY", "temperature": 0.5}
        team = desk_team({"shop": {"model": shop}, "money": {"model": {"name": "small", "base_url": other.url}}})
        provider.script(front=[[hand("shop"), hand("money")]])
        opened(team).send("Hi")
    sent = [(one.body["model"], one.body.get("temperature"), one.headers["authorization"]) for one in other.requests]
    assert sent == [("big", 0.5, "Bearer the-key-of-the-shop"), ("small", None, "Bearer none")]
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"
