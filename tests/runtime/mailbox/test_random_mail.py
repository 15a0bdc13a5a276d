"""Random messages, events, timers, background calls, summaries, kills, undos, forks and copies never lose or double
any mail. Nor do they move feedback to another turn.

RANDOM_TURNS sets the number of examples for each routing and database.
"""

import os
import random
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, assume, event, given, settings
from hypothesis import strategies as st

from swarm import Runtime
from swarm.graph.members.person.staff import ways_on
from swarm.graph.requests import ServeMail
from swarm.log.entries import Answer, AppEvent, HeldMessage, UserMessage
from swarm.log.state import ThreadState
from swarm.runtime.mailbox import jobs, recovery
from swarm.runtime.open_thread import stream_of
from swarm.storage.backup import copy_whole
from swarm.storage.rows import CLOSED
from swarm.storage.store import Store
from swarm.storage.writer import Writer
from swarm.support.errors import StorageError, UsageError
from tests.helpers.a2a_peer import Peer
from tests.helpers.random_world import Chaos, World, check_summaries, random_team

ACTS = [*["post", "serve"] * 3, "event", "timer", "kill", "kill", "decide", "decide", "undo", "fork", "copy"]
ACTS += ["rate", "rate", "restore"]


@dataclass
class Shop:
    team: object
    new_database: object
    dice: random.Random
    chaos: Chaos
    posted: dict = field(default_factory=dict)  # each message, with the pauses that its sender had been shown
    events: list = field(default_factory=list)
    shown: set = field(default_factory=set)
    rated: dict = field(default_factory=dict)  # the latest comment, by the id of its turn's first entry
    rating: object = field(default_factory=threading.Lock)  # Parallel workers may rate at once.
    writes_left: int | None = None

    def open(self, db):
        self.db, self.runtime = db, Runtime(self.team, db=db)
        self.chat, self.runtime.in_repl = self.runtime.chat("t", user="ann"), True

    @property
    def status(self):
        return self.runtime.store.get("t").status

    def entries(self):
        return [row.entry for row in self.runtime.store.entries("t", undone=True)]

    def reply_of_model(self, seen):
        # An early summary runs beside the test, whose own posts would then have no known order.
        if seen.agent and not self.chaos.calm and self.dice.random() < 0.15:
            self.post()  # while a turn runs
            self.rate()
        return self.chaos(seen)

    def post(self):
        text = f"Mail {self.dice.getrandbits(60)}." + " word" * self.dice.choice([0, 200])
        for _ in range(self.dice.choice([1, 1, 2])):
            self.chat.post(text, key=text[:30])
        self.posted[text] = set(self.shown)

    def turns(self, thread="t"):
        return [row.entry.id for row in self.runtime.store.entries(thread) if row.stored["kind"] == "user"]

    def rate(self):
        with self.rating:
            if turns := self.turns():
                turn, comment = self.dice.randint(1, len(turns)), f"Verdict {self.dice.getrandbits(60)}."
                self.chat.feedback(self.dice.random() < 0.5, comment, turn=turn)
                self.rated[turns[turn - 1]] = comment

    def check_feedback(self, thread="t"):
        with self.rating:
            found = [trace.get("feedback", {}).get("comment") for trace in self.runtime.store.traces(thread)]
            assert found == [self.rated.get(turn) for turn in self.turns(thread)]

    def event(self, after=0):
        self.events.append(f"Event {len(self.events)}.")
        self.chat.post_event(self.events[-1], after=after)

    def timer(self):
        assert self.chat.cancel_timer(self.chat.post_event("Never.", after=60))
        self.event(after=0.02)

    def serve(self):
        """One turn. If no waiting message was sent with a pause in view, that pause is neither answered nor denied."""

        async def one_turn():
            return [one async for one in stream_of(self.chat, ServeMail())]

        pauses, waiting = self.chat.pauses.for_customer.ids, [one["text"] for one in self.chat.mailbox()]
        unseen = {call for call in pauses if not any(call in self.posted.get(text, ()) for text in waiting)}
        before = len(self.entries())
        self.chat._wait(one_turn())
        assert not unseen & {getattr(entry, "call", None) for entry in self.entries()[before:]}
        event("a message waited behind a pause" if unseen and self.posted.keys() & waiting else "served")

    def kill(self):
        self.writes_left = self.dice.randint(1, 8)
        try:
            self.serve()
        except StorageError:
            event("killed outside a turn")
        self.runtime.close()
        self.writes_left = None
        self.open(self.db)

    def decide(self):
        if self.status == "needs_human":
            state = ThreadState.replay(row.stored for row in self.runtime.store.entries("t"))
            ways = ways_on(self.runtime.compile().roster, state.turn.with_person)
            way = self.dice.choice([name for name, (_, guard) in ways.items() if not guard.conditions])
            self.chat.reply("A person here.", operator="kim", hand_to=way)
        elif self.status not in CLOSED:
            decisions = {call["id"]: "Yes." if "question" in call else True for call in self.chat.pending}
            self.chat.finish(decisions=decisions, operator="kim")

    def undo(self):
        if self.runtime.store.get("t").turns:
            self.chat.undo(operator="kim")

    def fork(self):
        if self.runtime.store.get("t").turns:
            fork = self.chat.fork()
            assert (fork.mailbox(), fork.serve_mail()) == ([], [])
            self.check_feedback(fork.thread_id)

    def copy(self):
        self.runtime.close()
        with Store(self.db) as source, Store(db := self.new_database()) as target:
            assert source.copy_to(target, "t")
        self.open(db)

    def restore(self):
        self.runtime.close()
        with Store(self.db) as source, Store(db := self.new_database()) as target:
            copy_whole(source.database, target.database)
        self.open(db)

    def do(self, act):
        getattr(self, act)()
        self.check_feedback()
        self.shown |= set(self.chat.pauses.ids)

    def drain(self):
        self.chaos.calm, deadline = True, time.monotonic() + 60
        while self.runtime.running or self.chat.mailbox() or self.status not in CLOSED:
            assert time.monotonic() < deadline, (self.status, self.chat.mailbox())
            self.chat.serve_mail()
            if self.chat.pending or self.status == "needs_human" or self.runtime.inbox():
                self.do("decide")
            time.sleep(0.005)


def check_mail(shop, world):
    entries = shop.entries()
    said = [e for e in entries if isinstance(e, UserMessage | HeldMessage | Answer) and e.text.startswith("Mail")]
    assert Counter(entry.text for entry in said) == Counter(shop.posted.keys())
    # The answer to a question overtakes the messages that were sent before it was asked.
    in_turn = [entry.text for entry in said if not isinstance(entry, Answer)]
    assert in_turn == [text for text in shop.posted if text in in_turn]
    told = [entry for entry in entries if isinstance(entry, AppEvent)]
    assert sorted(one.text for one in told if re.match("Event|Never", one.text)) == sorted(shop.events)
    assert max(Counter((one.call, one.text) for one in told).values(), default=1) == 1
    assert len(set(world.ran)) == len(world.ran)
    standing = [row.entry for row in shop.runtime.store.entries("t")]
    begun = {entry.call for entry in standing if getattr(entry, "background", False)}
    assert begun <= {one.call for one in told}
    for one in told:
        event(f"a background call: {one.outcome}" if one.call else one.text.split()[0])


@pytest.fixture(params=["sqlite", "postgres"])
def new_database(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("cluster").new_database
    names = count()
    return lambda: tmp_path / f"{next(names)}.db"


@pytest.fixture
def peer():
    yield (started := Peer())
    started.stop()


@pytest.fixture
def shops(monkeypatch):
    """The last shop's process dies when its `writes_left` run out, before or after that write is committed."""
    append, shops = Writer.append, []

    async def mortal(writer, *arguments):
        if (shop := shops[-1]).writes_left is None:
            return await append(writer, *arguments)
        shop.writes_left -= 1
        if (left := shop.writes_left) > 0 or (left == 0 and shop.dice.random() < 0.5):
            await append(writer, *arguments)
        if left <= 0:
            raise StorageError("Killed.")

    monkeypatch.setattr(Writer, "append", mortal)
    monkeypatch.setattr(recovery, "LONGEST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(jobs, "FIRST_CHECK_SECONDS", 0.1)
    return shops


@pytest.mark.slow
@settings(
    max_examples=int(os.environ.get("RANDOM_TURNS", 10)),
    derandomize=True,
    phases=[Phase.generate],  # Threads and timers make a run too uneven to shrink.
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(seed=st.integers(0, 2**32), acts=st.lists(st.sampled_from(ACTS), min_size=8, max_size=24))
def test_all_that_was_accepted_is_served_once(provider, peer, routing, new_database, shops, seed, acts):
    dice, world = random.Random(seed), World(peer.url, has_mail=True)
    peer.script.clear()
    try:
        shops.append(shop := Shop(random_team(dice, world, routing), new_database, dice, Chaos(seed)))
        shop.open(new_database())
        shop.runtime.compile()
    except UsageError:  # a guard that has no clear meaning under this routing
        assume(False)
    provider.rule = shop.reply_of_model
    try:
        for act in ("post", *acts):
            shop.do(act)
        shop.drain()
        assert not provider.complaints
        assert not any("Verdict " in seen.text for seen in provider.requests)
        assert "t" not in [row["thread_id"] for row in shop.runtime.inbox()]
        check_mail(shop, world)
        check_summaries(shop.runtime.store.entries("t"))
    finally:
        shop.runtime.close()
        provider.requests.clear()
