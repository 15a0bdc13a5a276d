"""A desk's conversations with the real embedded model, in which a request spans turns."""

import pytest

from swarm import Agent, Team, open_chat
from swarm.models import embedded

pytestmark = pytest.mark.real_model
MODEL = "local:smollm3"


@pytest.fixture(autouse=True)
def prepared(scratch):
    embedded.prepare(embedded.weights_for(MODEL))


def talk(team, **options):
    return open_chat(team, model=MODEL, **{"db": ":memory:", **options})


def waiting(turn):
    return [(call["tool"], call["arguments"]["order_id"]) for call in turn.pending]


def test_a_wish_is_kept_while_the_customer_says_who_they_are_and_which_order_also_across_reopening():
    with talk("support", db="threads.db", thread="t") as chat:
        assert "email" in chat.send("I need to cancel an order").reply
        assert chat.values == {}  # The prompt names a customer, who is not this one.
    with talk("support", db="threads.db", thread="t") as chat:
        turn = chat.send("maya@example.com 10115")
        assert (turn.pending, "Which one" in turn.reply) == ([], True)
        assert waiting(chat.send("the blanket")) == [("refund", 1003)]


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
def test_a_correction_of_the_proof_goes_on_with_the_request(routing):
    with talk("support", routing=routing) as chat:
        refused = chat.send("hi my email is tomas@example.com and zip 60641, where's order 1005").reply
        assert "check" in refused and "the customer" not in refused.lower()
        assert "PX40633" in chat.send("sorry 60614").reply


def test_a_question_about_a_deed_gets_the_truth_and_sets_nothing_off():
    with talk("support") as chat:
        assert "The customer" not in chat.send("priya@example.com, N1 7GU").reply
        turn = chat.send("have you refunded my jacket?")
        assert (turn.status, turn.reply.startswith("I have not done that.")) == ("done", True)
        assert chat.send("can i speak with somebody who isn't a machine").status == "needs_human"


def test_a_rule_lets_the_team_s_own_business_through_and_a_result_is_told_to_the_passenger():
    with talk("airline") as chat:
        assert "carrier" in chat.send("can my cat come too").reply
        assert chat.send("what's the capital of Peru?").status == "blocked"
        assert chat.send("can i sit in 12F").reply == "You are now in seat 12F on SA101."


def test_an_action_waits_for_a_date_that_the_user_has_not_given():
    booked = []

    def book_visit(day: str) -> str:
        """Book a workshop visit. The day is YYYY-MM-DD."""
        booked.append(day)
        return f"Booked a visit on {day}."

    with talk(Team([Agent("desk", tools=[book_visit])])) as chat:
        assert chat.send("Please book me a workshop visit").reply == "Could you give me the day?"
        chat.send("15 January 2031")
    assert booked == ["2031-01-15"]


def test_a_help_page_is_quoted_so_that_its_no_stays_a_no():
    with talk("support") as chat:
        assert "You need no order number" in chat.send("Do I need an order number to make a complaint?").reply
        assert chat.send("thanks, that's all").status == "done"


def test_a_new_subject_leaves_the_last_agent_and_a_follow_up_stays_on_it():
    with talk("airline") as chat:
        assert "gate A4" in chat.send("is my flight on time").reply
        assert "Wifi is free" in chat.send("will there be internet up there").reply
        assert "Wifi is free" in chat.send("does it cost anything").reply


def test_an_item_is_booked_only_once_it_is_singled_out_and_the_deed_is_then_told():
    with talk("airline") as chat:
        assert "SA206" in chat.send("which flights go to Edinburgh?").reply
        assert "Which one" in chat.send("book it").reply
    with talk("airline") as chat:
        chat.send("which flights go to Edinburgh?")
        assert chat.send("book the last one").reply.startswith("Booked SA206")
        assert chat.send("did that go through?").reply.startswith("This is what I have done:\n\nBooked SA206")


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
def test_a_page_that_shares_no_word_with_the_question_is_found_and_cited(routing):
    with talk("support", routing=routing) as chat:
        turn = chat.send("can I order from Australia?")
    assert "We ship abroad" in turn.reply and turn.reply.endswith("]")


def test_other_details_in_a_known_customer_s_thread_show_nobody_s_orders():
    with talk("support") as chat:
        chat.send("maya@example.com 10115")
        assert "Order 1" not in chat.send("I'm tomas@example.com, 60614, show my orders").reply
