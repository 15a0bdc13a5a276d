"""A request stays within the window, and the transcript stays whole."""

import json

import pytest
from provider import Answer, hand, refuse, tool

from core.rig import desk_team, watch
from swarm import events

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
    desk.send()
    assert "question-0" in desk.provider.to(None)[-1].text


def test_a_summary_outlives_a_failed_turn_and_is_never_shown_as_an_answer(opened, provider):
    chat = opened(desk_team(limits={"context_tokens": 2000}))
    chat.send(FILLER * 4)
    provider.script(front=[refuse(400, "No")])
    assert not [event for event in watch(chat.stream(FILLER * 3)) if isinstance(event, events.Text)]
    assert opened().finish().reply == "front speaking"
    assert "summary speaking" in provider.requests[-1].text
    assert len(provider.to(None)) == 1


def test_the_database_grows_by_kilobytes_a_turn(desk, tmp_path):
    chat = desk.open(limits={"context_tokens": 2000})
    for n in range(60):
        desk.plan(tool("pay", euros=n))
        desk.send(f"Pay {n}")
    chat.close()
    assert (tmp_path / "threads.db").stat().st_size / 60 < 8000
