"""Telling from the user's words which item of a list they mean, and one number from another."""

from types import SimpleNamespace

import pytest

from swarm.models.briefing import Briefing, Exchange, Profile, Step
from swarm.models.embedded import items, quoting
from swarm.models.embedded.tool import Tool

LOANS = Step("desk", "result", "Loan 11: World atlas, due Friday.\nLoan 12: Bread recipes, due Monday.", "list_loans")
LISTER = Tool("list_loans", "", {})


def meant(request, *history, singles_out=lambda items, text: None):
    is_seen = any(LOANS in past.steps for past in history)
    briefing = Briefing(Profile("desk", ""), "", (), history, Exchange(request, () if is_seen else (LOANS,)))
    found = items.meant(SimpleNamespace(singles_out=singles_out), briefing, request, items.listing_of(briefing, LISTER))
    return [int(item[5:7]) for item in found]


def test_an_item_is_meant_only_if_the_request_or_the_last_turns_single_it_out():
    assert meant("renew the atlas") == [11]
    assert meant("renew a loan") == [11, 12]
    assert meant("renew it", Exchange("when are the recipes due")) == [12]
    assert meant("renew the atlas", Exchange("when are the recipes due")) == [11]


def test_the_words_of_an_answer_that_is_no_item_single_none_out():
    assert meant("ok do it", Exchange("can I renew", (Step("desk", "answer", "We renew on Monday."),))) == [11, 12]


def test_the_model_picks_only_from_a_list_that_the_user_has_seen():
    def last(items, text):
        return items[-1]

    assert meant("the last one", Exchange("my loans?", (LOANS,)), singles_out=last) == [12]
    assert meant("the last one", singles_out=last) == [11, 12]


@pytest.mark.parametrize(
    ("text", "chosen", "code"),
    [("send it by courier", 1, 2), ("send it", 1, 1), ("by courier or post", 1, 1), ("way 1, no courier", 1, 1)],
)
def test_a_code_that_a_description_explains_is_the_one_that_the_user_names(text, chosen, code):
    assert items.code_for("How to send it. '1' is by post, '2' is by courier.", text, chosen) == code


def test_a_number_that_a_description_only_mentions_is_no_code():
    assert items.code_for("The seats, such as 2. A table has at most 8.", "a table for my family", 2) == 2


def test_a_tool_lists_only_the_parameter_that_it_is_named_after():
    renew = Tool("renew", "", {"properties": {"loan_id": {}, "weeks": {}}, "required": ["loan_id", "weeks"]})
    assert [name for name in renew.required if items.lists(LISTER, renew, name)] == ["loan_id"]


@pytest.mark.parametrize(
    ("value", "text", "found"),
    [(30, "at 13:30", False), (30, "it cost $4.30", False), (30, "pay 30.", True), (4.3, "it cost $4.30", True)],
)
def test_part_of_a_time_or_a_price_is_no_number_of_its_own(value, text, found):
    assert quoting.mentioned(value, text) is found


@pytest.mark.parametrize(("text", "found"), [("from the age of 12", False), ("seat 12f", True), ("12 F please", True)])
def test_a_code_that_ends_in_a_letter_must_be_given_whole(text, found):
    assert quoting.mentioned("12F", text) is found


def test_a_detail_is_offered_as_the_user_typed_it():
    assert {"jo@mail.test", "N1 7GU"} <= set(quoting.spans_of("I'm jo@mail.test, (N1 7GU)."))


def test_an_item_can_be_named_by_its_time_or_its_price():
    classes = ["Class 1: 09:30, $8.50.", "Class 2: 18:30, $12.00."]
    assert items.best_described(classes, "the 18:30") == classes[1:]
    assert items.best_described(classes, "the 9:30") == items.best_described(classes, "the one for 8.50") == classes[:1]


def test_codes_of_one_kind_have_one_form():
    assert quoting.forms_of_codes("Desk B12 or C7, not 4F. Loan 4471 is due at 5pm.") == {"A9", "9A", "9"}
