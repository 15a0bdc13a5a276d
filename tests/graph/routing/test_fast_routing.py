"""Routing by likeness to the examples. A word-counting embedder stands in, except where the real one is marked."""

import zlib

import numpy as np
import pytest

from swarm import Agent, Team, compare, load_team, open_chat
from swarm.models.embedded.inference import embedding
from swarm.testing import ScriptedModel

EXAMPLES = {
    "rooms": "book hotel room",
    "cars": "rent small car",
    "food": "reserve dinner table",
    "sky": "rain tomorrow",
}


class Words:
    def embed(self, texts):
        vectors = np.zeros((len(texts), 997), np.float32)
        for row, text in zip(vectors, texts, strict=True):
            row[[zlib.crc32(word.strip("?.,").encode()) % 997 for word in text.split()]] = 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture
def words(monkeypatch):
    monkeypatch.setattr(embedding, "embedder", lambda name: Words())


def team_of(limits=None, embedding_model=None, **keys):
    desks = [Agent(name, examples=[example], **keys.get(name, {})) for name, example in EXAMPLES.items()]
    agents = [Agent("front", handoffs=["rooms"]), *desks]
    return Team(agents, ring=list(EXAMPLES), fast_routing=True, limits=limits or {}, embedding_model=embedding_model)


def anyone():
    return ScriptedModel(dict.fromkeys(["front", *EXAMPLES], lambda request: "Here."))


def path(team, text, **options):
    with open_chat(team, model=anyone(), db=":memory:", **options) as chat:
        return chat.send(text).path


def test_a_clear_request_goes_along_the_edges_with_no_model_call_and_is_marked(words, swarm):
    with open_chat(team_of(), model=anyone(), thread="t") as chat:
        turn = chat.send("rent car")
        assert (turn.path, turn.model_calls) == (["front", "rooms", "cars"], 1)
        assert chat.send("yes that one").path == ["cars"]
    assert "rooms → cars (fast routing, no model call)" in swarm("threads", "trace", "t").stdout


@pytest.mark.parametrize("text", ["hello there", "hotel room small car", "book hotel room please. rain tomorrow?"])
def test_an_unclear_or_two_part_request_is_left_to_the_agents(words, text):
    assert path(team_of(), text) == ["front"]


def test_it_never_passes_a_closed_condition_an_approval_or_the_limit(words):
    closed = {"conditions": {"cars": lambda thread: thread.values.get("adult", False)}}
    assert path(team_of(rooms=closed), "rent car", values={"adult": True}) == ["front", "rooms", "cars"]
    assert path(team_of(rooms=closed), "rent car") == ["front", "rooms", "sky", "food", "cars"]
    assert path(team_of(rooms=closed, food={"approve": ["transfer_to_cars"]}), "rent car") == ["front"]
    assert path(team_of({"handoffs": 1}), "rent car") == ["front"]


def test_it_is_only_for_the_swarm_and_can_be_switched_off(words):
    assert path(team_of(), "rent car", routing="supervisor") == ["front"]
    assert path(team_of(), "rent car", fast_routing=False) == ["front"]


def test_a_missing_embedding_model_is_said_and_the_turn_goes_on(tmp_path):
    with open_chat(team_of(embedding_model=str(tmp_path)), model=anyone(), db=":memory:") as chat:
        turn = chat.send("rent car")
    assert (turn.status, "not an embedding model" in turn.notices[0]) == ("done", True)


def test_compare_sets_it_beside_the_plain_swarm(words, tmp_path):
    (tmp_path / "cases.csv").write_text("rent car,cars\n")
    figures = compare("cases.csv", team_of(), routings=["swarm"], models=[anyone()])["routings"]
    assert {name: figures[name]["routed_right"] for name in figures} == {"swarm": 0, "swarm+fast": 1}


@pytest.mark.real_model
def test_the_real_embedder_routes_the_travel_team():
    model = ScriptedModel(hotels=["Which nights?", "Booked."], weather=["Sunny."])
    with open_chat("travel", model=model, db=":memory:", fast_routing=True) as chat:
        turns = [
            chat.send(text) for text in ("I need a hotel in Rome", "Friday", "What will the weather be like there?")
        ]
    assert [(turn.agent, turn.model_calls) for turn in turns] == [("hotels", 1), ("hotels", 1), ("weather", 1)]


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("request_", "agent"),
    [("Flights to", "flights"), ("Rent a car in", "cars"), ("I need a hotel in", "hotels"), ("Weather in", "weather")],
)
def test_a_city_from_another_agents_examples_never_draws_a_request_there(request_, agent):
    team = load_team("travel")
    for city in ("Rome", "Madrid", "amsterdam", "Lisbon", "Oslo", "Singapore"):
        model = ScriptedModel({member.name: ["Here."] for member in team.agents})
        with open_chat(team, model=model, db=":memory:", fast_routing=True) as chat:
            assert chat.send(f"{request_} {city}").agent in (agent, "triage"), city


@pytest.mark.parametrize(
    ("example", "text", "compared"),
    [
        ("What is on in Rome?", "a car in rome", "What is on in?"),
        ("What is on in Rome?", "a car in Oslo", "What is on in Rome?"),
        ("Museums in São Paulo, Brazil", "Flights to São Paulo, Brazil", "Museums in,"),
        ("Can I rent an SUV? Rent one.", "I rent an SUV", "Can I rent an SUV? Rent one."),
        ("Sort a list in Python", "Is Python slow?", "Sort a list in Python"),
    ],
)
def test_a_shared_name_is_left_out_unless_the_description_has_it(example, text, compared):
    assert embedding.without_shared_names([example], text, "Helps with Python.") == [compared]
