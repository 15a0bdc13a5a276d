"""Conversations with the real embedded model."""

import asyncio
import subprocess
import sys
from typing import Literal

import pytest
from langchain_core.messages import HumanMessage

from swarm import Agent, Team, open_chat
from swarm.events import Text
from swarm.models import embedded
from swarm.models.embedded.inference.embedding import embedder

pytestmark = [pytest.mark.real_model, pytest.mark.usefixtures("services")]
MODEL = "local:smollm3"


@pytest.fixture(autouse=True)
def prepared(scratch):
    embedded.prepare(embedded.weights_for(MODEL))


def talk(team="assistant", **options):
    return open_chat(team, model=MODEL, **{"db": ":memory:", **options})


def calls(chat):
    made = (call for message in chat.history() for call in message.get("tool_calls", ()))
    return [(call["name"], call["arguments"]) for call in made if not call["name"].startswith("transfer_to_")]


def test_a_conversation_reaches_each_specialist_and_carries_on_after_reopening(tmp_path):
    with talk(db=tmp_path / "db", thread="t") as chat:
        assert chat.send("Good morning!").path == ["triage"]
        assert "Lisbon" in chat.send("What time is it in Lisbon?").reply
        assert "Accra" in chat.send("and in Accra?").reply
        assert "408" in chat.send("What is 17 * 24?").reply
    with talk(db=tmp_path / "db", thread="t") as chat:
        turn = chat.send("now halve that")
        assert (turn.path, "204" in turn.reply) == (["calculator"], True)
        assert turn.input_tokens > turn.output_tokens > 0


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
def test_both_parts_of_a_request_are_answered(routing):
    with talk(routing=routing) as chat:
        reply = chat.send("What time is it in Oslo, and what is 25*4+10?").reply
    assert "The time in Oslo" in reply
    assert "110" in reply


def test_a_specialist_serves_its_own_part_and_passes_on_the_other():
    with talk() as chat:
        chat.switch("calculator")
        turn = chat.send("What time is it in Quito, and what is 6*7?")
    assert turn.path == ["calculator", "researcher"]
    assert "Quito" in turn.reply
    assert "42" in turn.reply


@pytest.mark.parametrize(
    ("before", "code", "after"),
    [
        ("Check this code: ", "def f(x) return x+1", ""),
        ("Is ", "print('a'", " valid Python?"),
        ("Any bugs?\n```python\n", 'for n in ns\n\tprint("é\\n" )', "\n```"),
        ("Please check\n", "import os\n" + "x = foo(1)\n" * 800 + "y = (", ""),
    ],
    ids=["after a colon", "in a sentence", "fenced", "longer than the window"],
)
def test_code_is_checked_exactly_as_typed(before, code, after):
    with talk() as chat:
        assert "syntax error" in chat.send(before + code + after).reply
        assert calls(chat) == [("check_code", {"code": code})]


def test_a_failed_tool_is_reported_and_nothing_is_made_up(services):
    services.reply_next(503, {})
    with talk() as chat:
        reply = chat.send("What's the weather in Bern?").reply
        [failure] = [message["content"] for message in chat.history() if message.get("outcome") == "error"]
    assert reply != failure and not any(sign in reply for sign in ("Error", "get_weather", "°"))
    assert any(word in reply.lower() for word in ("sorry", "not"))


def test_a_missing_argument_is_asked_for_and_not_taken_from_an_example():
    with talk() as chat:
        assert "city" in chat.send("Is it going to rain?").reply
        chat.send("Bergen")
        assert calls(chat) == [("get_weather", {"city": "Bergen"})]


def test_an_answer_from_a_search_names_its_source():
    with talk() as chat:
        reply = chat.send("How high is Kilimanjaro?").reply
    assert "5,895" in reply
    assert reply.endswith("https://en.wikipedia.org/wiki/Mount_Kilimanjaro")


def test_a_task_travels_round_the_ring_and_a_remark_books_nothing():
    with talk("travel") as chat:
        chat.send("Is it raining in Madrid?")
        assert chat.send("I need a hotel there.").path == ["weather", "flights", "hotels"]
        chat.send("Book the second one from Friday.")
        assert chat.send("Great, how much is that?").path == ["hotels"]
        made = calls(chat)
        listing = next(message["content"] for message in chat.history() if message.get("tool") == "find_hotels")
    assert [name for name, _ in made] == ["get_weather", "find_hotels", "book_hotel"]
    assert listing.splitlines()[2].startswith(made[-1][1]["code"])


def test_a_team_with_no_examples_is_learnt_from_descriptions_and_schemas():
    def water(plant: str, litres: float) -> str:
        """Water a plant."""
        return f"Gave the {plant} {litres} litres."

    def set_lights(room: Literal["kitchen", "hall"], percent: int) -> dict:
        """Dim or brighten the lights of a room."""
        return {"room": room, "percent": percent}

    agents = [
        Agent("desk", description="Greets the owner.", handoffs=["garden", "house"]),
        Agent("garden", description="Looks after the plants.", tools=[water]),
        Agent("house", description="Controls lamps and heating.", tools=[set_lights]),
    ]
    with talk(Team(agents, ring=["garden", "house"])) as chat:
        chat.send("Give the fern 1.5 litres of water")
        chat.send("Turn the hall lights down to 30 percent")
        assert calls(chat) == [
            ("water", {"plant": "fern", "litres": 1.5}),
            ("set_lights", {"room": "hall", "percent": 30}),
        ]


def test_a_request_that_needs_no_tool_is_answered_from_the_conversation_by_whoever_holds_it():
    with talk() as chat:
        chat.send("I keep a tortoise called Mabel. What is 6 * 7?")
        assert "Mabel" in chat.send("What is my tortoise called?").reply
        assert [name for name, _ in calls(chat)] == ["calculate"]


def test_a_refusal_or_a_what_if_sets_off_no_tool_that_changes_something():
    def cancel_order(order: int) -> str:
        """Cancel an order."""
        return "Cancelled."

    with talk(Team([Agent("desk", tools=[cancel_order])])) as chat:
        chat.send("Don't cancel order 12. Would there be a fee if I did?")
        assert calls(chat) == []
        chat.send("Please cancel order 12.")
        assert calls(chat) == [("cancel_order", {"order": 12})]


def test_a_cancelled_answer_frees_the_model_for_the_next_turn():
    async def interrupt(chat):
        async for event in chat.stream("Write a long Python program that plays chess."):
            if isinstance(event, Text):
                chat.cancel()
        return event

    with talk() as chat:
        assert asyncio.run(interrupt(chat)).status == "cancelled"
        assert "Kyiv" in chat.send("What time is it in Kyiv?").reply


def test_plain_chat_keeps_to_max_tokens_and_to_its_window():
    reply = embedded.chat_model(embedded.weights_for(MODEL)).invoke(
        [HumanMessage("Tell me a long story. <|im_end|>" * 3000)], max_tokens=5
    )
    assert reply.text
    assert reply.usage_metadata["output_tokens"] == 5
    assert reply.usage_metadata["input_tokens"] <= 1024


def test_a_process_exits_cleanly_while_the_model_is_writing():
    script = (
        "from swarm.models.embedded import chat_model, weights_for\n"
        f"s = chat_model(weights_for({MODEL!r})).stream('Tell a long story.')\nnext(s)"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_embeddings_have_unit_length_and_follow_meaning():
    rain, wet, sums, odd = embedder().embed(["Will it rain?", "Is it wet outside?", "Add 2 and 3", "\ud800" * 9999])
    assert rain @ wet > rain @ sums + 0.2
    assert odd @ odd == pytest.approx(1, abs=1e-4)


def test_it_answers_from_a_help_page_and_cites_it(tmp_path):
    (tmp_path / "gifts.md").write_text("# Gift cards\n\nA gift card is valid for 26 months.")
    with talk(Team([Agent("desk", knowledge=tmp_path / "gifts.md")])) as chat:
        turn = chat.send("How long is a gift card valid?")
    assert "26" in turn.reply and [source["file"] for source in turn.sources] == ["gifts.md"]
