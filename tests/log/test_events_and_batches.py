"""Whatever reads turns takes messages that were answered together as one request, and an event as nobody's words."""

import json
from dataclasses import replace
from typing import Annotated

import pytest
from langgraph.prebuilt import InjectedState

from swarm import Agent, Team, Thread, open_chat
from swarm.comparison.cases.saved_threads import export_case
from swarm.learning.samples import from_threads
from swarm.log.views.audience import STAFF, Audience, Level
from swarm.log.views.trace import traces_in
from swarm.storage.labels import verdicts_in
from swarm.storage.search.threads import Filter
from swarm.storage.stats import stats_of
from swarm.testing import ScriptedModel, call

ASKED = "It is order K-204\nPlease cancel it"


def look(state: Annotated[dict, InjectedState], thread: Thread) -> str:
    """Say what the user has written."""
    in_state = [message.text for message in state["messages"] if message.type == "human"]
    return json.dumps([in_state, [message["content"] for message in thread.messages if message["role"] == "user"]])


TEAM = Team(
    entry="desk", agents=[Agent("desk", tools=[look], handoffs=["bills"]), Agent("bills", description="Bills.")]
)


@pytest.fixture
def chat(tmp_path):
    team = replace(TEAM, source=tmp_path / "team.toml")  # Learning finds a team's threads by its file.
    model = ScriptedModel(desk=["Welcome.", "Cancelled.", call("look"), "It is paid."], bills=["Here."])
    with open_chat(team, model=model, db=":memory:") as chat:
        chat.switch("desk")
        chat.notify("An account was opened.")
        for text in ASKED.splitlines():
            chat.post(text)
        chat.serve_mail()
        chat.notify("The bank has paid.")
        yield chat


def test_a_case_has_the_messages_as_one_and_no_turn_for_an_event(chat):
    assert [turn["user"] for turn in json.loads(export_case(chat._store, chat.thread_id))["turns"]] == [ASKED]


def test_learning_takes_no_sample_from_an_event(chat):
    chat.label(good=True)
    assert [sample.text for sample in from_threads(chat._engine.team, chat._store)] == [ASKED]


def test_a_switch_by_hand_corrects_the_last_request_and_not_an_event(chat):
    chat.switch("bills")
    assert [verdict.agent for verdict in verdicts_in(chat._rows())] == [None, "bills", None]


def test_the_trace_has_no_user_for_an_event(chat):
    traces = traces_in(chat.thread_id, chat._rows())
    assert [(one["user"], one["steps"][0]["kind"]) for one in traces] == [
        (None, "event"),
        (ASKED, "answer"),
        (None, "event"),
    ]


def test_the_title_is_the_first_message_and_every_turn_counts(chat):
    assert chat._row().title == "It is order K-204"
    assert stats_of(chat._store.database, 60)["statuses"] == {"done": 3}


def test_a_tool_finds_only_the_users_words_as_the_users(chat):
    [seen] = (message["content"] for message in chat.history() if message["role"] == "tool")
    assert json.loads(seen) == [ASKED.splitlines()] * 2


def test_staff_find_a_thread_by_an_event_and_customers_do_not(chat):
    assert len(chat._store.search("bank", 5, Filter(), 0, STAFF)) == 1
    assert chat._store.search("bank", 5, Filter(), 0, Audience(Level.SAID)) == []
