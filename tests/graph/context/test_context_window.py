"""A request stays within the window, and the transcript stays whole."""

import json
import re

import pytest

from swarm import events
from tests.helpers.provider import Answer, hand, refuse, tool
from tests.helpers.rig import desk_team, watch

FILLER = "lorem ipsum " * 100
OVERFLOWS = [
    refuse(400, "Too much.", "context_length_exceeded"),
    refuse(400, "This model's maximum context length is 4096 tokens. However, you requested 9000 tokens"),
    refuse(400, "Your input exceeds the context window of this model."),
    refuse(400, "Input tokens exceed the configured limit of 272000 tokens."),
    refuse(500, "the request exceeds the available context size, try increasing it"),
    refuse(400, "The input token count (9000) exceeds the maximum number of tokens allowed (4096)."),
    refuse(400, "prompt is too long: 9000 tokens > 4096 maximum"),
    refuse(400, "input length and `max_tokens` exceed context limit: 9000 + 100 > 4096"),
    refuse(400, "Total tokens of image and text exceed max message tokens."),
    refuse(400, "Range of input length should be [1, 4096]"),
    refuse(500, "no user query found in messages"),
    refuse(400, "the input length exceeds the context length"),
    refuse(400, "Input is too long for requested model."),
    refuse(400, "Invalid request: Your request exceeded model token limit: 4096"),
    refuse(400, "Prompt exceeds max length"),
    refuse(422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096"),
    refuse(429, "Request too large for the model on tokens per min (TPM): Limit 4096, Requested 9000"),
    Answer(status=413, raw="<h1>Request Entity Too Large</h1>"),
    Answer(chunks=[{"error": {"message": "maximum context length is 4096 tokens"}}]),
]


def said(chat):
    return [message["content"] for message in chat.history() if message["role"] == "user"]


@pytest.mark.parametrize("overflow", OVERFLOWS, ids=lambda answer: (answer.raw or "stream")[23:55])
def test_an_overflow_in_any_providers_words_is_summarised_away(chat, provider, overflow):
    chat.send(FILLER * 8)
    provider.script(front=[overflow])
    assert chat.send("The question").status == "done"
    assert "summary speaking" in provider.requests[-1].text
    assert FILLER not in provider.requests[-1].text


def test_a_small_window_is_learnt_and_no_message_is_lost(desk):
    desk.rule = lambda seen: len(seen.text) > 6000 and OVERFLOWS[0]
    lines = [f"{n} {FILLER}" for n in range(12)]
    assert [desk.send(line).status for line in lines] == ["done"] * 12
    assert said(desk.chat) == lines
    assert sum(len(seen.text) > 6000 for seen in desk.provider.requests) <= 3


def test_one_oversized_message_is_clipped_and_does_not_doom_the_thread(desk):
    desk.rule = lambda seen: len(seen.text) > 20_000 and OVERFLOWS[0]
    message = f"START {FILLER * 300} END"
    turn = desk.send(message)
    assert (turn.status, len(turn.notices)) == ("done", 1)
    assert all(word in desk.seen[-1].text for word in ("START", "truncated", "END"))
    assert desk.send("Short").status == "done"
    assert said(desk.chat)[0] == message


def test_results_that_together_overflow_one_turn_are_shortened(desk):
    def dump(n: int):
        return f"part-{n} {FILLER * 20}"

    desk.open({"tools": [dump], "approve": []}, limits={"context_tokens": 3000})
    desk.plan([tool("dump", n=n) for n in range(5)])
    assert desk.send("The question").status == "done"
    assert len(desk.seen[-1].text) < 12_000
    assert all(word in desk.seen[-1].text for word in ("The question", "part-0", "part-4"))


def test_an_overflow_that_nothing_cures_fails_one_turn_only(desk):
    desk.rule = lambda seen: OVERFLOWS[0]
    assert "does not fit" in desk.send(FILLER * 4).error
    desk.rule = lambda seen: None
    desk.send(FILLER * 9)
    assert FILLER * 9 in desk.seen[-1].text


def test_branches_that_overflow_together_shrink_the_window_once(opened, provider):
    provider.rule = lambda seen: seen.agent == "shop" and len(seen.text) > 20_000 and OVERFLOWS[0]
    provider.script(front=[[hand("shop", f"{n} {FILLER * 20}") for n in range(8)]])
    opened(routing="supervisor").send("Go")
    assert min(len(seen.text) for seen in provider.to("shop")) > 12_000


def test_old_turns_are_folded_in_large_steps_by_a_request_with_no_prompt(desk):
    desk.open(limits={"context_tokens": 4000})
    for n in range(30):
        desk.send(f"question-{n} {FILLER}")
    summaries = desk.provider.to(None)
    assert 2 <= len(summaries) <= 7
    assert "question-0" in summaries[0].text
    assert "Earlier summary: summary speaking" in summaries[1].text
    assert not any(seen.tools for seen in summaries)
    assert max(len(json.dumps(seen.body)) for seen in desk.provider.requests) < 4000 * 5
    first = desk.provider.to(desk.first if desk.routing != "swarm" else "money")[-1]
    assert all(any(f"question-{n} " in seen.text for seen in (*summaries, first)) for n in range(30))


def test_a_models_own_window_counts_if_it_is_smaller(opened, provider):
    chat = opened(desk_team(models={"test-model": {"window": 1500}}))
    for _ in range(6):
        chat.send(FILLER)
    assert max(len(seen.text) for seen in provider.requests) < 6000


@pytest.mark.parametrize("fault", [refuse(500, "Down"), Answer(""), tool("pay", euros=1)], ids=["500", "empty", "call"])
def test_the_turn_goes_on_if_the_summary_fails(desk, fault):
    desk.open(limits={"context_tokens": 2000})
    desk.rule = lambda seen: seen.agent is None and fault
    turns = [desk.send(f"question-{n} {FILLER}") for n in range(7)]
    assert {turn.status for turn in turns} == {"done"}
    assert any("could not be summarised" in notice for turn in turns for notice in turn.notices)
    desk.rule = lambda seen: None
    desk.provider.requests.clear()
    desk.send()
    assert "question-0" in desk.provider.to(None)[0].text


def test_a_summary_outlives_a_failed_turn_and_is_never_shown_as_an_answer(opened, provider):
    chat = opened(desk_team(limits={"context_tokens": 2000}))
    chat.send(FILLER * 4)
    provider.script(front=[refuse(400, "No")])
    assert not [event for event in watch(chat.stream(FILLER * 3)) if isinstance(event, events.Text)]
    assert opened().finish().reply == "front speaking"
    assert "summary speaking" in provider.requests[-1].text
    assert len(provider.to(None)) == 1


@pytest.mark.slow
def test_the_database_grows_by_kilobytes_a_turn(desk, tmp_path):
    chat = desk.open(limits={"context_tokens": 2000})
    for n in range(60):
        desk.plan(tool("pay", euros=n))
        desk.send(f"Pay {n}")
    chat.close()
    assert (tmp_path / "threads.db").stat().st_size / 60 < 8000


def numbered(label, count):
    return [f"{label}-{n}." for n in range(count)]


def read_by_summaries(desk):
    return {word for seen in desk.provider.to(None) for word in re.findall(r"[a-z]+-\d+\.", seen.text)}


@pytest.mark.parametrize("window", [None, 3000], ids=["as declared", "smaller than declared"])
def test_a_summary_reads_all_of_long_messages_arguments_and_results(desk, window):
    message, argument, result = numbered("said", 3000), numbered("given", 300), numbered("found", 600)

    def look_up(query: str):
        return " ".join(result)

    desk.open({"tools": [look_up], "approve": []}, limits={"context_tokens": 2000})
    desk.plan(tool("look_up", query=" ".join(argument)))
    desk.send(" ".join(message))
    desk.rule = lambda seen: window and seen.agent is None and len(seen.text) > window and OVERFLOWS[0]
    assert not desk.send("Next").notices
    taken = [seen.text for seen in desk.provider.to(None) if len(seen.text) <= (window or 9000)]
    assert {*message, *argument, *result} <= set(re.findall(r"[a-z]+-\d+\.", " ".join(taken)))
    assert all("Earlier summary: summary speaking" in text for text in taken[1:])


SPOILT = {"cut off": Answer("A refund of 1", finish="length"), "too long": Answer(f"A refund of 1 {FILLER * 9}")}


@pytest.mark.parametrize("spoilt", SPOILT.values(), ids=SPOILT)
def test_a_summary_that_is_not_whole_is_asked_for_again_in_fewer_words(desk, spoilt):
    desk.open(limits={"context_tokens": 2000})
    desk.rule = lambda seen: seen.agent is None and len(desk.provider.to(None)) == 1 and spoilt
    desk.send(FILLER * 4)
    assert not desk.send(FILLER * 3).notices
    first, second = (int(re.search(r"(\d+) words", seen.text)[1]) for seen in desk.provider.to(None))
    assert second < first
    assert "summary speaking" in desk.seen[-1].text


@pytest.mark.parametrize("fault", [*SPOILT.values(), refuse(500, "Down")], ids=[*SPOILT, "down"])
def test_turns_wait_for_a_whole_summary(desk, fault):
    desk.open(limits={"context_tokens": 2000})
    desk.rule = lambda seen: seen.agent is None and fault
    turns = [desk.send(f"{word} {FILLER * 3}") for word in numbered("question", 9)]
    assert "could not be summarised" in turns[-1].notices[0]
    assert "refund of 1" not in desk.seen[-1].text
    desk.rule = lambda seen: None
    desk.provider.requests.clear()
    assert not desk.send().notices
    assert read_by_summaries(desk) >= set(numbered("question", 8))


def test_turns_that_are_given_up_get_a_notice_and_the_earlier_summary_stays(desk):
    desk.open(limits={"context_tokens": 2000})
    desk.send(FILLER * 4)
    desk.send(FILLER * 3)
    desk.rule = lambda seen: seen.agent is None and refuse(500, "Down")
    notices = [notice for _ in range(20) for notice in desk.send(FILLER * 4).notices]
    assert ("never again" in notices[0], "1 turn never again" in notices[-1]) == (False, True)
    assert "summary speaking" in desk.seen[-1].text
    assert desk.seen[-1].text.count("Some earlier turns are missing") == 1


@pytest.mark.parametrize(("settings", "folds"), [({}, True), ({"window": 32_000}, False)])
def test_ollamas_small_window_is_assumed_at_its_port(opened, provider, monkeypatch, settings, folds):
    monkeypatch.setattr("swarm.models.choose.OLLAMA_PORT", provider.server_port)
    chat = opened(desk_team(models={"test-model": settings}))
    for _ in range(5):
        chat.send(FILLER * 4)
    assert bool(provider.to(None)) == folds
