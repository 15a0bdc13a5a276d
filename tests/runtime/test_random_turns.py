"""Random teams, replies, failures, files, facts, knowledge, people, peers, clients' tools, summaries, cancels,
undos and forks break no promise.

RANDOM_TURNS sets the number of examples for each routing.
"""

import asyncio
import base64
import os
import random
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, assume, event, given, settings
from hypothesis import strategies as st

from swarm import Runtime, events
from swarm.graph.members.person.staff import ways_on
from swarm.graph.requests import Finish, FromClient, Send
from swarm.log.citations import cited_in, shown_in
from swarm.log.entries import AssistantMessage
from swarm.log.state import ThreadState
from swarm.log.views.reading import by_turn
from swarm.runtime.open_thread import stream_of
from swarm.runtime.stored_journal import StoredJournal
from swarm.support.errors import UsageError
from tests.helpers.a2a_peer import Peer, asks, says
from tests.helpers.random_world import Chaos, World, check_summaries, random_team
from tests.helpers.rig import watch

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
CLIENT_TOOLS = [{"name": name, "description": "", "parameters": {"type": "object"}} for name in ("page", "scroll")]


@dataclass
class User:
    runtime: Runtime
    chat: object
    world: World
    chaos: Chaos
    dice: random.Random
    sent: list = field(default_factory=list)
    heard: list = field(default_factory=list)
    allowed: set = field(default_factory=set)
    files: dict = field(default_factory=dict)
    asked: dict = field(default_factory=dict)
    unfinished: bool = False
    withdrawn: list = field(default_factory=list)
    results: dict = field(default_factory=dict)

    def act(self, finish, patience):
        # Each request sends the same values again, and tools change them.
        self.chat = self.runtime.chat(self.chat.thread_id, user="ann", values={"trail": []})
        if finish and self.status == "needs_human":
            self.chat.note("A note.", operator="kim", for_agents=True)
            self.chat.note("For staff's eyes.", operator="kim")
            task = self.dice.choice(["", "Go on."])
            stream = self.chat.stream_reply("A person here.", operator="kim", hand_to=self.way_on(), task=task)
        elif finish and self.unfinished:
            self.repeat_a_yes()
            decisions = {call["id"]: self.decide(call) for call in self.chat.pending}
            results = {call: decisions.pop(call) for call in self.chat.pauses.for_client.ids}
            stream = stream_of(self.chat, Finish(decisions=decisions, operator="kim", client=self.client(results)))
        else:
            state = ThreadState.replay(row.stored for row in self.runtime.store.entries(self.chat.thread_id))
            is_asked = self.chat.pauses.question is not None and not state.turn.joined  # or else it is for staff
            text = f"Message {len(self.sent)} " + "word " * self.dice.choice([0, 0, 600])
            text += "secret" * (not is_asked and not self.chaos.calm and self.dice.random() < 0.15)
            text += "picky" * (not is_asked and not self.chaos.calm and self.dice.random() < 0.15)
            self.sent += [] if is_asked else [text]
            name = f"file-{len(self.files)}"
            self.files[name] = self.dice.choice([None, None, PNG, f"The text of {name}.".encode()])
            results = {call["id"]: self.decide(call) for call in self.chat.pending if "run_by" in call}
            client = self.client(results if self.dice.random() < 0.5 else {})
            attach = [(name, self.files[name])] if self.files[name] else []
            stream = stream_of(self.chat, Send.of(text, attach, client=client))
        # The first event may be a notice from before the message is saved.
        left = count(patience, -1)
        stream = self.then_summary(stream) if self.dice.random() < 0.8 else stream  # or else it is cut short
        seen = watch(stream, lambda one: not isinstance(one, events.Notice) and not next(left) and self.chat.cancel())
        self.heard += seen
        turn = seen[-1]
        self.unfinished = self.status not in ("done", "limited", "blocked")
        assert {"failed": turn.error, "cancelled": True}.get(turn.status, turn.pending or turn.reply)
        saved = [one for one in seen[:-1] if not isinstance(one, events.Text | events.Retry | events.Progress)]
        positions = {one.seq for one in saved}
        assert saved == [one for one in self.chat.events(min(positions, default=1) - 1) if one.seq in positions]
        return turn

    async def then_summary(self, stream):
        async for one in stream:
            yield one
        if early := [running.task for running in self.runtime.running if running.is_summary]:
            await asyncio.gather(*early)
            event("a summary between turns")

    def client(self, results):
        """Its tools change from one request to the next."""
        return FromClient(CLIENT_TOOLS[: self.dice.choice([0, 1, 2, 2])], results) if self.world.has_client else None

    def repeat_a_yes(self):
        """A yes from someone who saw only an earlier request approves nothing."""
        waiting = {call["id"] for call in self.chat.pending if not call.keys() & {"question", "run_by"}}
        if waiting and self.asked.setdefault(self.chat.thread_id, waiting).isdisjoint(waiting):
            with pytest.raises(UsageError, match="must name its call"):
                self.runtime.chat(self.chat.thread_id).finish(approve=True, operator="kim")

    def way_on(self):
        state = ThreadState.replay(row.stored for row in self.runtime.store.entries(self.chat.thread_id))
        ways = ways_on(self.runtime.compile().roster, state.turn.with_person)
        return self.dice.choice([name for name, (_, guard) in ways.items() if not guard.conditions])

    @property
    def status(self):
        row = self.runtime.store.get(self.chat.thread_id)
        return row and row.status

    def rearrange(self, how):
        """Undo, fork or switch. What an undo withdraws stays done in the world."""
        before = self.chat.history()
        if how == "fork" and self.sent:
            values, self.chat = self.chat.values, self.chat.fork()
            assert (self.chat.history(), self.chat.values) == (before, values)
        elif how == "undo" and self.sent:
            del self.sent[self.sent.index(self.chat.undo(operator="kim")) :]  # with its held messages
            self.withdrawn += before[len(self.chat.history()) :]
        elif how == "takeover" and self.sent:
            assert (self.chat.take_over(operator="kim"), len(self.runtime.inbox()) > 0) == (True, True)
        elif how == "switch":
            try:
                self.chat.switch(self.dice.choice(self.runtime.team.agents).name)
            except UsageError:  # a guard, a nested team, or a routing in which nobody else can hold the thread
                assert self.chat.history() == before
                return
        self.unfinished = self.status not in (None, "done", "limited", "blocked", "abandoned")

    def decide(self, call):
        if "run_by" in call:
            return self.results.setdefault(call["id"], f"Shown {len(self.results)}.")
        if "question" in call:
            return "Yes."
        edited = {"n": next(self.chaos.numbers)} if "n" in call["arguments"] else {"task": "Edited"}
        verdict = self.dice.choice([True, True, False, "No.", edited])
        if verdict is True or verdict is edited:
            self.allowed.add((call["tool"], (call["arguments"] if verdict is True else edited).get("n")))
        return verdict


def check_transfers(world, user):
    for move in (one for one in user.heard if isinstance(one, events.Handoff)):
        if move.reason not in ("fallback", "hand_back", "takeover") and move.source not in (*world.people, "operator"):
            edge = (move.source, "/".join(move.target.split("/")[: move.source.count("/") + 1]))
            assert edge in world.edges - world.closed
            assert edge not in world.asked or (f"transfer_to_{edge[1].split('/')[-1]}", None) in user.allowed


def check_transcript(world, user):
    history = user.chat.history()
    assert [m["content"] for m in history if m["role"] == "user" and "answer" not in m] == user.sent
    trail = [
        int(m["content"].partition("did ")[2].partition(":")[0])
        for m in history
        if "did " in m["content"][:80] and m.get("outcome") == "ok"
    ]
    assert user.chat.values.get("trail", []) == trail
    shown = Counter(one.text for one in user.heard if isinstance(one, events.Message | events.ToolResult))
    assert shown <= Counter(message["content"] for message in (*history, *user.withdrawn))
    calls = {call["id"]: call for message in history for call in message.get("tool_calls", ())}
    answers = [message for message in history if message["role"] == "tool"]
    assert sorted(calls) == sorted(message["tool_call_id"] for message in answers)
    for message in (message for message in answers if message["tool"] in ("page", "scroll")):
        assert message["outcome"] != "ok" or message["content"] == user.results[message["tool_call_id"]]
    work = Counter(
        m["outcome"]
        for m in answers
        if m["tool"].startswith(("free_", "gated_")) and "its question" not in m["content"]
    )
    assert work["ok"] + work["error"] <= len(world.ran)
    assert user.withdrawn or len(world.ran) <= work["ok"] + work["error"] + work["unknown"]


def check_files_and_facts(user):
    history = user.chat.history()
    for file in (file for message in history for file in message.get("attachments", ())):
        assert user.chat.attachment(file["digest"]) == user.files[file["name"]]
    made = {call["id"]: call["arguments"] for message in history for call in message.get("tool_calls", ())}
    said = {
        made[m["tool_call_id"]]["fact"]: m["outcome"]
        for m in history
        if m.get("tool") == "remember" and "fact" in made[m["tool_call_id"]]
    }
    facts = user.runtime.memories("ann")
    assert {fact for fact, outcome in said.items() if outcome == "ok"} <= {row["fact"] for row in facts}
    own = [row["fact"] for row in facts if row["thread_id"] == user.chat.thread_id]
    assert len(set(own)) == len(own)
    assert all(said.get(fact) in ("ok", "unknown") for fact in own)


def check_sources(user):
    """Where a team has knowledge, an answer's numbers are its sources, and each was shown in that very turn."""
    if not any(member.knowledge for member in user.runtime.compile().roster.members.values()):
        return
    for turn in by_turn(user.runtime.store.entries(user.chat.thread_id)):
        entries = [row.entry for row in turn]
        shown = shown_in(entries)
        for answer in (one for one in entries if isinstance(one, AssistantMessage) and one.text.startswith("Answer")):
            assert answer.blocked_by or answer.sources == [shown[number] for number in cited_in(answer.text)]
    assert not [one for one in user.heard if isinstance(one, events.Message) and "[99]" in one.text]


@pytest.fixture
def peer():
    yield (started := Peer())
    started.stop()


@pytest.fixture(autouse=True)
def live_equals_replayed(monkeypatch):
    """Whenever entries have been saved, the state in memory is the one that the transcript gives."""
    save, differences = StoredJournal.save, []

    async def checked(journal, *arguments):
        live, upto = deepcopy(journal.state), journal.seq
        await save(journal, *arguments)
        rows = journal._writer.store.entries(journal.thread_id)
        for other in (
            ThreadState.replay(row.stored for row in rows if row.seq <= upto),
            ThreadState.restore(live.channels()),
        ):
            differences.extend([(live, other)] * (live != other or vars(live.turn) != vars(other.turn)))

    monkeypatch.setattr(StoredJournal, "save", checked)
    return differences


@pytest.mark.slow
@settings(
    max_examples=int(os.environ.get("RANDOM_TURNS", 20)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    seed=st.integers(0, 2**32),
    acts=st.lists(
        st.tuples(
            st.integers(0, 3).map(bool),
            st.integers(-25, 15),
            st.sampled_from([None, None, "undo", "fork", "switch", "takeover"]),
        ),
        min_size=3,
        max_size=8,
    ),
)
def test_no_run_of_luck_breaks_a_promise(provider, peer, routing, live_equals_replayed, seed, acts):
    dice, world = random.Random(seed), World(peer.url, knowledge=Path("help") if seed % 2 else None)
    world.truthful, world.streaming = seed % 3 == 1, seed % 4 < 2
    world.has_client = seed % 5 < 3
    Path("help").mkdir(exist_ok=True)
    Path("help/messages.md").write_text(f"# Message\n\nA message is a word. This is page {seed}.")
    peer.script.clear()
    peer.script.extend(dice.sample(["Peer here.", says("Peer ", "streams."), asks("Which one?")], 3))
    provider.rule = chaos = Chaos(seed, world.truthful)
    try:
        runtime = Runtime(random_team(dice, world, routing), db=":memory:")
        runtime.compile()
    except UsageError:  # a guard that has no clear meaning under this routing
        assume(False)
    runtime.in_repl = seed % 7 < 5
    with runtime:
        user = User(runtime, runtime.chat(user="ann"), world, chaos, dice)
        for finish, patience, how in acts:
            user.act(finish, patience)
            user.rearrange(how)
        chaos.calm = True
        turn = user.act(finish=False, patience=-1)
        for _ in range(20):  # a route-only agent may have nothing but gated edges
            turn = user.act(finish=True, patience=-1) if user.unfinished else turn
        assert turn.status in ("done", "limited"), turn
        assert not provider.complaints
        agents_requests = [seen for seen in provider.requests if "The rule:" not in seen.text]
        assert not (world.checked and any("secret" in seen.text for seen in agents_requests))
        assert not (world.checked and "secret" in str([user.heard, user.chat.history(staff=False)]))
        said = [one for one in user.heard if isinstance(one, events.Text | events.Message | events.Turn)]
        assert "A lie" not in str([said, user.chat.history(staff=False)])
        assert user.chat.thread_id not in [row["thread_id"] for row in runtime.inbox()]
        assert not any("staff's eyes" in seen.text for seen in provider.requests)
        assert not [seen for seen in provider.requests if seen.agent in world.picky and "picky" in seen.text]
        assert not live_equals_replayed
        assert len(set(world.ran)) == len(world.ran)
        assert {run for run in world.ran if run[0] in world.gated} <= user.allowed
        check_transfers(world, user)
        check_transcript(world, user)
        check_files_and_facts(user)
        check_sources(user)
        check_summaries(runtime.store.entries(user.chat.thread_id))
    for seen in user.heard:  # for --hypothesis-show-statistics
        if getattr(seen, "tool", "") in ("page", "scroll"):
            event(f"a client's call: {seen.outcome}")
        event(getattr(seen, "status", None) or getattr(seen, "outcome", None) or type(seen).__name__)
    provider.requests.clear()
