"""What a server tells of its turns, and the totals of a period."""

import json
import os
import sys
from contextlib import contextmanager

import pytest
from langchain_core.language_models import FakeListChatModel
from prometheus_client.parser import text_string_to_metric_families

from swarm import Agent, Runtime, Team
from swarm.server.log_lines import flush_lines
from swarm.storage.stats import stats_of
from tests.helpers.front_desk import desk
from tests.helpers.provider import hand, refuse, tool
from tests.helpers.serving import ANN, KIM, Replica

DAY = 86400
PRICED = {"test-model": {"input_price": 1000, "output_price": 2000}}  # 0.06 for a call


@pytest.fixture
def server(provider):
    started = Replica(desk([], models=PRICED))
    yield started
    started.stop()


def say(server, text, thread="t", status=200, **headers):
    headers = {"x-thread-id": thread} | {name.replace("_", "-"): value for name, value in headers.items()}
    return server.post("chat/completions", ANN, status, headers, messages=[{"role": "user", "content": text}])


def samples(text):
    families = text_string_to_metric_families(text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_totals_count_each_turn_of_the_period_once(kind, provider, request):
    if kind == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()
    with Runtime(desk([], models=PRICED)) as runtime, Runtime(desk([])) as unpriced:
        database = runtime.store.database

        def age(thread, days):
            with database.transaction(write=True) as sql:
                sql("UPDATE swarm_entries SET at = at - ? WHERE thread_id = ?", days * DAY, thread)
                moved = "created = created - ?, updated = updated - ?"
                sql(f"UPDATE swarm_threads SET {moved} WHERE thread_id = ?", days * DAY, days * DAY, thread)

        provider.script(front=["Hi", "Hi", hand("shop"), hand("bank"), refuse(400, "No")], bank=[tool("wire", euros=1)])
        for thread in ("old", "resumed"):
            runtime.chat(thread).send("Long ago")
            age(thread, 30)
        runtime.chat("resumed").send("Buy")
        runtime.chat("resumed").fork()
        runtime.chat("waited").send("Wire")
        age("waited", 2)
        runtime.chat("waited").finish(approve=True, operator="kim")
        runtime.chat("broken").send("Fail")
        stats = stats_of(database, 7 * DAY)
        assert (stats["turns"], stats["threads"], stats["statuses"]) == (3, 3, {"done": 2, "failed": 1})
        assert (stats["failures"], stats["to_people"], stats["share_to_people"]) == (1, 1, 0.3333)
        assert [tuple(edge.values()) for edge in stats["handoffs"]] == [("front", "bank", 1), ("front", "shop", 1)]
        assert 0 < stats["seconds"]["median"] <= stats["seconds"]["max"] < DAY
        assert stats["known_cost"] == pytest.approx(0.3)
        runtime.store.delete("broken")
        assert stats_of(database, 60 * DAY)["cost"] == pytest.approx(0.42)
        unpriced.chat().send("Hello")
        stats = stats_of(database, DAY)
        assert (stats["cost"], stats["known_cost"], stats["unpriced_turns"]) == (None, pytest.approx(0.18), 1)


def test_a_call_that_reports_no_tokens_leaves_the_others_known(provider, swarm):
    with Runtime(desk([])) as runtime:
        reported = runtime.chat().send("Hello").input_tokens
    with Runtime(Team([Agent("clerk")]), model=FakeListChatModel(responses=["Hi"])) as runtime:
        assert runtime.chat().send("Hello").reply == "Hi"
    stats = swarm.json("stats")
    assert (stats["input_tokens"], stats["known_tokens"]["input"]) == (None, reported)
    assert f"at least {reported} input" in swarm("stats").stdout


def test_each_run_is_logged_and_counted_once_without_its_text(server, provider, capfd):
    provider.script(front=[hand("money"), refuse(400, "secret")], money=[tool("pay", euros=1), "secret"])
    say(server, "secret", idempotency_key="k")
    say(server, "secret", idempotency_key="k")
    server.post("threads/t/finish", approve=True)
    say(server, "secret", "u", 502)
    flush_lines()
    logged = capfd.readouterr().err
    lines = [json.loads(line) for line in logged.splitlines()]
    assert "secret" not in logged
    assert [(line["thread_id"], line["status"]) for line in lines] == [
        ("t", "needs_approval"),
        ("t", "done"),
        ("u", "failed"),
    ]
    figures = [[line[key] for key in ("path", "model_calls", "input_tokens", "cost")] for line in lines[:2]]
    assert figures == [[["front", "money"], 2, 100, 0.12], [["front", "money"], 1, 50, 0.06]]

    def metrics(token):
        return server.client.get("/metrics", headers={"authorization": f"Bearer {token}"})

    assert (metrics("wrong").status_code, metrics(ANN).status_code) == (401, 403)
    found = samples(metrics(KIM).text)
    assert [found["swarm_turns_total", status] for status in ("done", "failed", "cancelled")] == [1, 1, 0]
    assert (found["swarm_handoffs_total", "front", "money"], found["swarm_tokens_total", "input"]) == (1, 150)
    assert (found["swarm_turn_seconds_count",], found["swarm_http_errors_total", "turn_failed"]) == (3, 1)


def test_the_route_and_the_command_give_the_same_totals(server, swarm):
    history = [{"role": "user", "content": "Before"}, {"role": "assistant", "content": "Yes"}]
    server.post("responses", input=[*history, {"role": "user", "content": "Hello"}])
    server.get("stats", ANN, 403)
    server.get("stats?since=soon", KIM, 400)
    times = dict.fromkeys(("since", "until"))
    stats = server.get("stats?since=1h", KIM) | times
    assert (stats["turns"], stats["cost"]) == (1, 0.06) and stats == swarm.json("stats") | times
    assert "1 in 1 thread: 1 done" in swarm("stats", "--since", "2w").stdout


def test_a_completion_reads_its_thread_in_one_transaction(server, monkeypatch):
    database, callers = server.runtime.store.database, []
    begin = database.transaction

    @contextmanager
    def counted(write=False):
        frame, files = sys._getframe(), []
        while frame := frame.f_back:
            files.append(frame.f_globals["__name__"])
        callers.extend([name for name in files if name.startswith("swarm.server")][:1])
        with begin(write) as sql:
            yield sql

    monkeypatch.setattr(database, "transaction", counted)
    for number in range(3):
        say(server, f"Message {number}", idempotency_key=str(number))
    assert [name for name in callers if name != "swarm.server.upkeep"] == ["swarm.server.clients.recent"] * 3
