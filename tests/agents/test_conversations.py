import pytest

from swarm import open_chat
from swarm.testing import ScriptedModel, call, transfer
from tests.helpers.bundled import data_folder  # noqa: F401

ROUTINGS = ["swarm", "supervisor", "single"]
MAYA = call("identify_customer", email="maya@example.com", postcode="10115")
RESEARCH = [call("search", query="honey bee"), call("write_note", name="research", text="Bees dance.")]
PUBLISH = call("send_note", name="draft")


pytestmark = pytest.mark.usefixtures("services")


def repeat_result(request):
    return request.messages[-1].text


def draft(text):
    return [call("file_draft", text=text), transfer("reviewer")]


def send_back(changes):
    return [call("request_changes", changes=changes), transfer("writer")]


@pytest.mark.parametrize("routing", ROUTINGS)
@pytest.mark.parametrize("team", ["airline", "assistant", "newsroom", "studio", "support", "travel"])
def test_every_team_runs_under_every_routing(team, routing):
    model = ScriptedModel(triage="Hello.", researcher="Hello.", producer="Hello.", guardrail=lambda request: "PASS")
    with open_chat(team, model=model, db=":memory:", routing=routing) as chat:
        assert chat.send("Hi").reply == "Hello."


def test_a_traveller_books_a_flight_and_moves_round_the_ring():
    model = ScriptedModel(
        triage=[transfer("flights")],
        flights=[
            call("find_flights", origin="Oslo", destination="Rome"),
            repeat_result,
            call("book_flight", code="F2541", date="tomorrow"),
            repeat_result,
            transfer("weather"),
        ],
        weather=[call("get_weather", city="Rome"), repeat_result],
    )
    with open_chat("travel", model=model, db=":memory:") as chat:
        assert "F2541: Kestrel Air" in chat.send("Oslo to Rome?").reply
        assert "Booked, reference B1" in chat.send("The morning one, tomorrow.").reply
        turn = chat.send("Will it rain?")
    assert turn.path == ["flights", "weather"]
    assert "Weather in Rome, Italy" in turn.reply


def test_a_refund_needs_a_known_customer_and_a_yes_and_is_paid_once():
    refund = [call("refund", order_id=1001), repeat_result]
    model = ScriptedModel(triage=[transfer("billing"), repeat_result, MAYA, transfer("billing")], billing=refund * 3)
    with open_chat("support", model=model, db=":memory:") as chat:
        refused = chat.send("Refund 1001.")
        assert refused.path == ["triage"]
        assert "not identified" in refused.reply
        assert [call["tool"] for call in chat.send("maya@example.com, 10115").pending] == ["refund"]
        assert "Refunded" not in chat.finish(approve=False).reply
        chat.send("I do want it.")
        assert "Refunded order 1001" in chat.finish(approve=True).reply
        chat.send("Once more.")
        assert "already been refunded" in chat.finish(approve=True).reply


def test_the_user_gets_only_the_reviewed_article_and_can_have_it_revised():
    model = ScriptedModel(
        researcher=[*RESEARCH, transfer("writer"), transfer("writer")],
        writer=[call("write_note", name="outline", text="Plan"), *draft("Rough"), *draft("Polished"), *draft("Short")],
        reviewer=[*send_back("Name the source."), PUBLISH, PUBLISH],
    )
    with open_chat("newsroom", model=model, db=":memory:") as chat:
        turn = chat.send("Write about bees.")
        assert (turn.status, turn.reply, turn.agent) == ("done", "Polished", "researcher")
        assert turn.path[:5] == ["researcher", "writer", "reviewer", "writer", "reviewer"]
        revising = [request.text for request in model.requests if request.agent == "writer"][3]
        assert all(note in revising for note in ("Bees dance.", "Rough", "Name the source."))
        assert "60,000" not in revising
        assert chat.send("Shorter.").reply == "Short"


def test_a_reviewer_who_is_never_satisfied_runs_out_of_rounds():
    model = ScriptedModel(
        researcher=[*RESEARCH, transfer("writer")],
        writer=[*draft("One"), *draft("Two"), *draft("Three")],
        reviewer=[*send_back("No."), *send_back("Still no."), *send_back("Never."), PUBLISH],
    )
    with open_chat("newsroom", model=model, db=":memory:") as chat:
        turn = chat.send("Write about bees.")
    assert (turn.status, turn.reply, turn.path.count("writer")) == ("done", "Three", 3)
    assert "rounds are used" in model.requests[-1].messages[-1].text


def test_under_a_supervisor_the_newsrooms_notes_still_travel():
    model = ScriptedModel(
        researcher=[*RESEARCH, transfer("writer"), transfer("reviewer"), call("forward_message", agent="reviewer")],
        writer=[call("file_draft", text="The article"), "Filed."],
        reviewer=[PUBLISH],
    )
    with open_chat("newsroom", model=model, db=":memory:", routing="supervisor") as chat:
        assert chat.send("Write about bees.").reply == "The article"


def test_the_studio_sets_both_teams_to_work_at_once():
    model = ScriptedModel(
        {
            "producer": [
                [transfer("newsroom", "Write about bees."), transfer("assistant", "27 * 31")],
                lambda request: " | ".join(message.text for message in request.messages[-2:]),
            ],
            "assistant/triage": [transfer("calculator")],
            "assistant/calculator": [call("calculate", expression="27 * 31"), repeat_result],
            "newsroom/researcher": [*RESEARCH, transfer("writer")],
            "newsroom/writer": draft("The article"),
            "newsroom/reviewer": [PUBLISH],
        }
    )
    with open_chat("studio", model=model, db=":memory:") as chat:
        turn = chat.send("An article on bees, and 27 * 31.")
    assert (turn.status, turn.agent) == ("done", "producer")
    assert "The article" in turn.reply
    assert "837" in turn.reply
