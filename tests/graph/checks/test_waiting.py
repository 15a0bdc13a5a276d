"""Guards make nobody wait longer than they must: rules run side by side, and replies stream past guardrails."""

import asyncio
import json
import threading
from itertools import count, pairwise
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from swarm import Runtime, Team, build_graph, compare, events, testing
from swarm.guardrails import Rewrite, Rule, streams
from swarm.knowledge.folder import Folder
from swarm.storage.memory.facts import Memory
from tests.graph.checks.test_claims import LIE
from tests.graph.checks.test_claims import judge as judge_claims
from tests.guardrails.test_settled import PIECES
from tests.helpers.provider import Answer, delta
from tests.helpers.rig import agent, solo, watch

RULES = [Rule(f"Rule {name}.", f"Broke {name}.") for name in "ABC"]


@streams()
def no_codes(text, thread):
    return "CODE" not in text or "No codes."


@streams(lambda text: text.rfind(" ") + 1)
async def quietly(text, thread):
    return Rewrite(text.replace("ann", "she"))


def streamed(seen):
    return "".join(one.text for one in seen if isinstance(one, events.Text))


@pytest.mark.parametrize("side", ["input", "output"])
def test_rules_are_judged_together_and_the_first_declared_refuses(desk, side):
    all_asked, c_answered = threading.Barrier(3), threading.Event()

    def judge(seen):
        if "The rule:" in seen.text:
            all_asked.wait(20)
            if "Rule B." in seen.text:
                return Answer("BLOCK", hold=c_answered, pace=0.01)
            if "Rule C." in seen.text:
                c_answered.set()
                return "BLOCK"
            return "PASS"

    desk.rule = judge
    turn = desk.open(guardrails={side: RULES}).send("Hello")
    assert (turn.status, turn.reply, turn.model_calls) == ("blocked", "Broke B.", len(desk.provider.requests))
    assert side == "output" or not desk.seen


def test_a_script_of_verdicts_is_used_in_order_until_one_blocks(opened):
    model = testing.ScriptedModel(guardrail=["PASS", "BLOCK", "PASS", "PASS", "PASS"], clerk=["Hello."])
    chat = opened(solo(guardrails={"input": RULES}), model=model)
    assert [chat.send(text).reply for text in ("One", "Two")] == ["Broke B.", "Hello."]


@pytest.mark.parametrize("verdict", ["PASS", "BLOCK"])
def test_folders_and_memory_are_searched_once_while_the_rules_are_judged(
    opened, provider, monkeypatch, routing, verdict
):
    Path("help").mkdir()
    Path("help/cats.md").write_text("# Cats\n\nA cat flies free.")
    searches, begun, retrieved = [], threading.Semaphore(0), []

    def noting(real):
        def search(self, query, more):
            searches.append(query)
            begun.release()
            return real(self, query, more)

        return search

    monkeypatch.setattr(Folder, "search", noting(Folder.search))
    monkeypatch.setattr(Memory, "_recall", noting(Memory._recall))

    def judge(seen):
        if "The rule:" in seen.text:
            assert begun.acquire(timeout=20) and begun.acquire(timeout=20)
            return verdict

    def retriever(query, thread):
        retrieved.append(query)
        return []

    provider.rule = judge
    clerk = agent("clerk", knowledge=Path("help").resolve(), memory=True)
    team = Team([clerk], knowledge=retriever, guardrails={"input": ["redact", RULES[0]]})
    chat = opened(team, user="ann", routing=routing)
    chat.send("Hello")
    chat.send("My cat, ann@example.org")
    asked = ["Hello", "My cat, [email address]"]
    assert searches == [text for text in asked for _ in range(2)]
    assert retrieved == (asked if verdict == "PASS" else [])
    assert ("flies free" in provider.requests[-1].text) == ("flies free" in str(chat._rows())) == (verdict == "PASS")


def paced(*pieces):
    return Answer(chunks=[*(delta(content=piece) for piece in pieces), delta("stop")], pace=0.003)


class Unfinished(testing.ScriptedModel):
    """Writes the start of a reply, and its end only once some text has been shown."""

    start: str = ""
    end: str = ""
    shown: object = None

    async def _astream(self, *args, **kwargs):
        yield ChatGenerationChunk(message=AIMessageChunk(self.start))
        assert await asyncio.to_thread(self.shown.wait, 20)
        yield ChatGenerationChunk(message=AIMessageChunk(self.end))


def unfinished(start, end):
    model = Unfinished()
    model.start, model.end, model.shown = start, end, threading.Event()
    return model, lambda event: isinstance(event, events.Text) and model.shown.set()


def test_a_reply_streams_past_redact_before_it_is_finished(opened, routing):
    model, each = unfinished("Write to ann@exa", "mple.org soon.")
    seen = watch(opened(solo(guardrails={"output": ["redact"]}), model=model, routing=routing).stream("Hi"), each)
    assert next(one.text for one in seen if isinstance(one, events.Text)) == "Write to "
    assert streamed(seen) == seen[-1].reply == "Write to [email address] soon."


def test_a_blocked_sentence_is_never_shown_and_those_before_it_are_withdrawn(opened):
    model, each = unfinished("Of course. It is CO", "DE-7. Enjoy it.")
    chat = opened(solo(guardrails={"output": [no_codes, "redact"]}), model=model)
    seen = watch(chat.stream("Hi"), each)
    assert [type(one).__name__ for one in seen] == ["Text", "Retry", "Message", "Turn"]
    assert (streamed(seen), seen[-1].status, seen[-1].reply) == ("Of course. ", "blocked", "No codes.")
    assert [m["blocked"] for m in chat.history() if "blocked" in m] == ["no_codes"]


def test_a_cancelled_reply_keeps_only_what_had_passed(opened):
    model, _ = unfinished("The card is 4111 1111 ", "1111 1111.")
    chat = opened(solo(guardrails={"output": ["redact"]}), model=model)

    def cancel(event):
        chat.cancel() if isinstance(event, events.Text) else model.shown.set()

    assert watch(chat.stream("Hi"), cancel)[-1].status == "cancelled"
    assert chat.history()[-1]["content"] == "The card is "


def test_a_graph_streams_only_checked_text(provider):
    provider.script(clerk=[paced("Write to ", "ann@exa", "mple.org")])
    graph = build_graph(solo(guardrails={"output": ["redact"]})).compile()
    seen = [data for _, data in graph.stream({"messages": [("user", "Hi")]}, stream_mode=["messages", "custom"])]
    assert (streamed(seen), "ann@" in str(seen)) == ("Write to [email address]", False)


@pytest.mark.parametrize("other", [lambda text, thread: True, RULES[0], "no_false_claims"])
def test_one_guardrail_that_needs_the_whole_holds_it_back(opened, provider, other):
    provider.rule = lambda seen: paced("One. ", "Two. ", "Three.") if seen.agent else "PASS"
    seen = watch(opened(solo(guardrails={"output": ["redact", other]})).stream("Hi"))
    assert (streamed(seen), seen[-1].reply) == ("", "One. Two. Three.")


@pytest.mark.slow
def test_over_texts_and_chunkings_what_was_streamed_is_the_start_of_the_checked_text(provider, routing):
    runtime, threads = (
        Runtime(solo(guardrails={"output": [quietly, "redact"]}), routing=routing, db=":memory:"),
        count(),
    )

    @settings(max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join), st.sets(st.integers(1, 150), max_size=15))
    def holds(rest, cuts):
        text, ends = f"Well, {rest}", [0, *sorted(cuts), None]
        provider.script(clerk=[paced(*(text[start:end] for start, end in pairwise(ends)))])
        seen = watch(runtime.chat(f"t{next(threads)}").stream("Hi"))
        assert not [one for one in seen if isinstance(one, events.Retry)]
        assert streamed(seen) == seen[-1].reply

    with runtime:
        holds()


def test_a_recording_with_rules_and_a_reply_that_was_sent_back_replays(provider, routing):
    Path("team.toml").write_text(
        'guardrails.input = [{ rule = "Rule A." }, { rule = "Rule B." }]\n'
        'guardrails.output = ["redact", "no_false_claims"]\n[agents.clerk]\nprompt = "<clerk>"\n'
    )
    cases = [{"turns": [{"user": text, "agent": "clerk"}]} for text in ("Pay me", "A poem")]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))

    def model(seen):
        if "The rule:" in seen.text:
            return "BLOCK" if "Rule A." in seen.text and "poem" in seen.text else "PASS"
        return judge_claims(seen) or ("I cannot." if "was not sent" in seen.text else LIE)

    provider.rule = model
    recorded = compare("cases.jsonl", team="team.toml", routings=[routing], record="tape.json")
    asked = len(provider.requests)
    replayed = compare("cases.jsonl", team="team.toml", routings=[routing], replay="tape.json")
    assert asked == len(provider.requests) == 8
    assert [one["routings"][routing]["model_calls"] for one in (recorded, replayed)] == [8, 8]
