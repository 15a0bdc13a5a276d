"""`swarm serve`, through the real OpenAI client."""

import json
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import httpx2
import openai
import pytest

from tests.helpers.common import DESK, NO_AUTHORITIES, until
from tests.helpers.provider import Answer, delta, hand, refuse, tool

ANN, BOB = "token-of-the-first-client", "token-of-the-second-client"


class Server:
    def __init__(self, process):
        self.process = process
        line = process.stderr.readline()
        assert "Serving" in line, line + process.stderr.read()
        self.url = re.search(r"http://\S+", line)[0]

    def client(self, token=ANN):
        http = openai.DefaultHttpxClient(verify=NO_AUTHORITIES)
        return openai.OpenAI(base_url=self.url, api_key=token, max_retries=0, http_client=http)

    def say(self, text, thread=None, token=ANN, before=(), headers=None, **options):
        headers = ({"X-Thread-Id": thread} if thread else {}) | (headers or {})
        messages = [*before, {"role": "user", "content": text}]
        return self.client(token).chat.completions.create(
            model="desk", messages=messages, extra_headers=headers, **options
        )

    def http(self, method, path, token=ANN, headers=None, **options):
        headers = {"authorization": f"Bearer {token}"} | (headers or {})
        return httpx2.request(
            method, self.url.removesuffix("/v1") + path, headers=headers, timeout=60, verify=NO_AUTHORITIES, **options
        )


@pytest.fixture
def serve(swarm, provider):
    return lambda *arguments: Server(swarm.start("serve", "--port", "0", *arguments, quick=True))


def text_of(stream):
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)


def test_the_team_is_a_model_that_answers_whole_or_streamed(serve, provider):
    server = serve()
    assert [model.id for model in server.client().models.list()] == ["desk"]
    assert server.http("GET", "/health").json() == {"status": "ok"}
    provider.script(front=[hand("money"), [hand("shop"), hand("repairs")]], money=[tool("pay", euros=2), "Paid ✓"])
    whole = server.say("Pay 2")
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == ("Paid ✓", "stop")
    assert (whole.usage.prompt_tokens, whole.usage.total_tokens, whole.swarm["path"]) == (150, 165, ["front", "money"])
    chunks = list(server.say("Two things", stream=True, stream_options={"include_usage": True}))
    assert text_of(chunks) == "shop speaking\n\nrepairs speaking"
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage.total_tokens) == ("stop", 165)
    provider.script(front=[Answer(chunks=[delta(content="Half")], finish=None), "Whole."])
    assert text_of(server.say("Hello", stream=True)) == "Half\n\n[That reply broke off. It starts again.]\n\nWhole."
    provider.script(front=["[front] No label."])
    assert text_of(server.say("Hello", stream=True)) == "No label."
    assert server.http("GET", "/v1/threads").json()["data"] == []


@pytest.mark.slow
def test_history_comes_from_the_thread_if_one_is_named_and_else_from_the_request(serve, provider):
    server = serve()
    before = [
        {"role": "system", "content": "from-the-front-end"},
        {"role": "user", "content": [{"type": "text", "text": "sent-earlier"}]},
        {"role": "assistant", "content": "said-earlier", "name": "shop"},
    ]
    assert server.say("And now?", before=before).choices[0].message.content == "shop speaking"
    assert re.search("sent-earlier\nsaid-earlier\nAnd now", provider.requests[-1].text)
    assert "from-the-front-end" not in provider.requests[-1].text
    server.say("saved-earlier", thread="a/b")
    server.say("And now?", thread="a/b", before=before)
    assert "saved-earlier" in provider.requests[-1].text
    assert "sent-earlier" not in provider.requests[-1].text
    thread = server.http("GET", "/v1/threads/a/b").json()
    assert (thread["turns"], len(thread["messages"])) == (2, 4)


def test_a_name_in_a_client_s_history_passes_no_guard(serve, provider):
    team = DESK.read_text().replace("tools.py", str(DESK.with_name("tools.py")))
    Path("desk.toml").write_text(
        team.replace('prompt = "<front>"', 'prompt = "<front>"\napprove = ["transfer_to_money"]')
    )
    before = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello", "name": "money"}]
    assert serve("--team", "desk.toml").say("Pay", before=before).swarm["path"] == ["front"]


@pytest.mark.parametrize("thread", ["t", None])
def test_an_approval_is_decided_by_its_route_on_any_replica(serve, provider, effects, thread):
    first, second = serve(), serve()
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=9), "Sent"])
    paused = first.say("Send 9", thread=thread)
    assert "waits for approval" in paused.choices[0].message.content
    path = f"/v1/threads/{paused.swarm['thread_id']}"
    [call] = second.http("GET", path).json()["pending"]
    for bad in (
        {"approve": "no"},
        {"aprove": True},
        {"decisions": {"other": True}},
        {"decisions": {call["id"]: {"euros": []}}},
    ):
        assert second.http("POST", f"{path}/finish", json=bad).status_code == 400
    done = second.http("POST", f"{path}/finish", json={"decisions": {call["id"]: {"euros": 8}}})
    assert done.json()["choices"][0]["message"]["content"] == "Sent"
    assert first.http("POST", f"{path}/finish", json={"approve": True}).status_code == 400
    assert effects() == ["send_abroad 8"]


@pytest.mark.slow
def test_errors_have_openai_s_shape_and_a_failed_turn_is_not_retried_by_the_client(serve, provider):
    server = serve()
    with pytest.raises(openai.NotFoundError, match='here is "desk"'):
        server.client().chat.completions.create(model="gpt", messages=[{"role": "user", "content": "Hi"}])
    for text, options in [
        ("", {}),
        ([{"type": "image_url"}], {}),
        ("Hi", {"n": 2}),
        ("Hi", {"thread": "x" * 300, "stream": True}),
    ]:
        with pytest.raises(openai.BadRequestError):
            server.say(text, **options)
    for body, status in [
        (b"{", 400),
        (b"[]", 400),
        (b'{"messages": []}', 400),
        (b"[" * 9000, 400),
        (iter([b" " * 9_000_000]), 413),
    ]:
        reply = server.http("POST", "/v1/chat/completions", content=body)
        assert (reply.status_code, set(reply.json()["error"])) == (status, {"message", "type", "param", "code"})
    assert server.http("GET", "/nowhere").json()["error"]["code"] == "unknown_url"
    assert not provider.requests
    provider.script(front=[refuse(400, "No"), refuse(400, "No"), hand("shop")], shop=[refuse(400, "No")])
    for stream in (False, True):
        with pytest.raises(openai.InternalServerError, match="HTTP 400: No"):
            patient = server.client().with_options(max_retries=3)
            patient.chat.completions.create(model="desk", messages=[{"role": "user", "content": "Hi"}], stream=stream)
    assert len(provider.requests) == 2
    with pytest.raises(openai.APIError, match="HTTP 400"):
        text_of(server.say("Hi", stream=True))


def test_a_bad_parameter_or_field_is_named_and_any_content_type_is_read_as_json(serve):
    server = serve()
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert server.http("POST", "/v1/threads/t/messages", headers=form, content='{"text": "Hi"}').status_code == 202
    for method, path, body, message in [
        ("GET", "threads?limit=0", None, "limit is a whole number from 1 to 1,000."),
        ("GET", "threads?as=staff", None, '"as" can only be "user" or "customer".'),
        ("GET", "memories", None, "Name the user, with ?user=ID."),
        ("POST", "threads/t/notes", "", "text: Field required."),
        ("POST", "threads/t/fork", '{"turn": 1}', "turn: Extra inputs are not permitted."),
        ("POST", "threads/t/notes", '{"text": "\\ud800"}', "The body: Invalid JSON"),
    ]:
        reply = server.http(method, f"/v1/{path}", content=body)
        assert (reply.status_code, reply.json()["error"]["message"][: len(message)]) == (400, message)
    assert [server.http("GET", path).status_code for path in ("/docs", "/redoc")] == [404, 404]
    assert (server.http("HEAD", "/health").status_code, server.http("PUT", "/health").status_code) == (200, 405)


def test_a_wrong_token_is_refused_before_the_body_is_read(serve):
    os.environ["SWARM_TOKEN"] = ANN
    with closing(HTTPConnection("127.0.0.1", httpx2.URL(serve().url).port, timeout=20)) as connection:
        connection.request("POST", "/v1/chat/completions", headers={"content-length": "1000"})
        assert connection.getresponse().status == 401


def test_threads_belong_to_the_token_that_made_them(serve, provider, effects):
    os.environ["SWARM_TOKEN"] = f"{ANN}, {BOB}"
    server = serve()
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=9)])
    server.say("Send 9", thread="t")
    with pytest.raises(openai.AuthenticationError):
        server.say("Hi", token="guess")
    with pytest.raises(openai.NotFoundError):
        server.say("Hi", thread="t", token=BOB)
    assert server.http("GET", "/v1/threads/t", BOB).status_code == 404
    assert server.http("POST", "/v1/threads/t/finish", BOB, json={"approve": True}).status_code == 404
    assert [len(server.http("GET", "/v1/threads", token).json()["data"]) for token in (ANN, BOB)] == [1, 0]
    assert (server.http("GET", "/health", "none").status_code, effects()) == (200, [])
    del os.environ["SWARM_TOKEN"]
    assert serve().http("GET", "/v1/threads/t").status_code == 404


def test_other_addresses_hosts_and_origins_are_refused(serve, swarm):
    assert "SWARM_TOKEN" in swarm("serve", "--host", "0.0.0.0", code=2).stderr
    server = serve("--allow-origin", "https://app.example")
    asked = [
        {"host": "other.example"},
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"host": "localhost:1"},
    ]
    assert [server.http("GET", "/v1/threads", headers=h).status_code for h in asked] == [403, 403, 403, 200]
    allowed = server.http("GET", "/v1/models", headers={"origin": "https://app.example"})
    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (200, "https://app.example")
    assert "Cannot listen" in swarm("serve", "--port", httpx2.URL(server.url).port, code=2).stderr


@pytest.mark.slow
def test_a_busy_thread_and_a_full_server_are_refused(serve, provider):
    server, release = serve("--max-turns", "2"), threading.Event()
    provider.rule = lambda seen: Answer("Late", hold=release)
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(server.say, "One", "a")]
        until(lambda: provider.requests)
        with pytest.raises(openai.ConflictError):
            server.say("Again", "a")
        running.append(pool.submit(server.say, "Two", "b"))
        until(lambda: len(provider.requests) == 2)
        with pytest.raises(openai.RateLimitError):
            server.say("Three", "c")
        release.set()
        assert [turn.result().swarm["status"] for turn in running] == ["done", "done"]
    assert server.say("Three", "c").swarm["status"] == "done"


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_disconnects_leaves_a_turn_that_its_retry_carries_on(serve, provider, effects, stream):
    server = serve()
    provider.script(front=[hand("money")], money=[tool("pay", euros=1), tool("linger"), "Paid"])
    body = json.dumps({"messages": [{"role": "user", "content": "Pay 1"}], "stream": stream})
    connection = HTTPConnection("127.0.0.1", httpx2.URL(server.url).port)
    connection.request("POST", "/v1/chat/completions", body, {"X-Thread-Id": "t", "Idempotency-Key": "k"})
    until(lambda: "linger" in effects())
    connection.close()
    until(lambda: server.http("GET", "/v1/threads/t").json()["status"] == "cancelled")
    again = {"thread": "t", "headers": {"Idempotency-Key": "k"}}
    assert server.say("Pay 1", **again).choices[0].message.content == "Paid"
    assert text_of(server.say("Pay 1", **again, stream=True)) == "Paid"
    assert (effects(), server.http("GET", "/v1/threads/t").json()["turns"]) == (["pay 1", "linger"], 1)


@pytest.mark.slow
def test_sigterm_lets_short_turns_end_and_leaves_long_ones_whole(serve, provider, swarm, effects):
    server, release = serve("--grace", "3"), threading.Event()
    provider.rule = lambda seen: seen.last["content"] == "Short" and Answer("In time", hold=release)
    provider.script(front=[hand("money")], money=[tool("linger")])
    with ThreadPoolExecutor() as pool:
        long, short = pool.submit(server.say, "Long", "long"), pool.submit(server.say, "Short", "short")
        until(lambda: effects() and len(provider.requests) == 3)
        server.process.send_signal(signal.SIGTERM)
        release.set()
        assert short.result().choices[0].message.content == "In time"
        assert long.exception().code == "turn_cancelled"
    assert server.process.wait(60) == 0
    assert (swarm.json("finish", "long")["status"], effects()) == ("done", ["linger"])


def test_a_paused_turn_with_a_client_s_history_can_be_read_from_the_command_line(serve, provider, swarm):
    provider.script(front=[hand("money")], money=[tool("send_abroad", euros=9)])
    before = [{"role": "assistant", "content": "Welcome"}, {"role": "user", "content": "Hi"}]
    before.append({"role": "assistant", "content": "Hello"})
    thread = serve().say("Send 9", before=before).swarm["thread_id"]
    assert "assistant\nHello" in swarm("threads", "show", thread).stdout
    assert "## assistant\n\nHello" in swarm("threads", "export", thread, "--format", "md").stdout
    assert "needs_approval" in swarm("threads", "trace", thread).stdout


def test_null_stands_for_a_field_that_is_left_out(serve):
    nulls = {"stream_options": {"include_usage": None}, "extra_body": {"values": None}}
    assert text_of(serve().say("Hi", stream=True, **nulls)) == "front speaking"


def test_a_token_is_not_saved_as_a_thread_s_id(serve, swarm):
    os.environ["SWARM_TOKEN"] = ANN
    with pytest.raises(openai.BadRequestError, match="holds a key"):
        serve().say("Hi", thread=f"{ANN}-1")
    assert swarm.json("threads", "list") == []


def test_keys_hold_on_every_route_and_words_beside_a_call_reach_every_client(serve, provider, effects):
    server, key = serve(), {"Idempotency-Key": "k"}
    provider.script(
        front=[Answer("It costs 2.", [hand("money")])], money=[tool("send_abroad", euros=n) for n in (5, 500)]
    )
    assert server.say("Send", thread="t").choices[0].message.content.startswith("It costs 2.\n\nThis waits")
    for _ in range(2):
        assert server.http("POST", "/v1/threads/t/finish", headers=key, json={"approve": True}).status_code == 200
    assert effects() == ["send_abroad 5"]
    with pytest.raises(openai.BadRequestError, match="needs an X-Thread-Id"):
        server.say("Hi", headers=key)


def test_a_very_long_history_is_read_from_its_start_to_its_end(serve, provider):
    before = [{"role": ("user", "assistant")[n % 2], "content": f"line-{n}."} for n in range(3000)]
    assert serve().say("And now?", before=before).swarm["status"] == "done"
    assert "line-0." in provider.to(None)[0].text
    assert "line-2999." in provider.requests[-1].text
