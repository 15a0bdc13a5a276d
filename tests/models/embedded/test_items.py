"""Telling from the user's words which item of a list they mean, and one number from another."""

from types import SimpleNamespace

import pytest

from swarm.models.briefing import Briefing, Exchange, Profile, Step
from swarm.models.embedded import items, quoting
from swarm.models.embedded.tool import Tool

LOANS = Step("desk", "result", "Loan 11: World atlas, due Friday.\nLoan 12: Bread recipes, due Monday.", "list_loans")
LISTER = Tool("list_loans", "", {})


def meant(request, *history):
    briefing = Briefing(Profile("desk", ""), "", (), history, Exchange(request, (LOANS,)))
    judge = SimpleNamespace(points_at_one=lambda text: False)
    return [number for number in (11, 12) if items.is_meant(judge, briefing, request, LISTER, number)]


def test_an_item_is_meant_only_if_the_request_or_the_last_turns_single_it_out():
    assert meant("renew the atlas") == [11]
    assert meant("renew a loan") == []
    assert meant("renew it", Exchange("when are the recipes due")) == [12]
    assert meant("renew the atlas", Exchange("when are the recipes due")) == [11]


def test_a_tool_lists_only_the_parameter_that_it_is_named_after():
    renew = Tool("renew", "", {"properties": {"loan_id": {}, "weeks": {}}, "required": ["loan_id", "weeks"]})
    assert [name for name in renew.required if items.lists(LISTER, renew, name)] == ["loan_id"]


@pytest.mark.parametrize(
    ("value", "text", "found"),
    [(30, "at 13:30", False), (30, "it cost $4.30", False), (30, "pay 30.", True), (4.3, "it cost $4.30", True)],
)
def test_part_of_a_time_or_a_price_is_no_number_of_its_own(value, text, found):
    assert quoting.mentioned(value, text) is found


def test_a_detail_is_offered_as_the_user_typed_it():
    assert {"jo@mail.test", "N1 7GU"} <= set(quoting.spans_of("I'm jo@mail.test, (N1 7GU)."))


def test_an_item_can_be_named_by_its_time_or_its_price():
    classes = ["Class 1: 09:30, $8.50.", "Class 2: 18:30, $12.00."]
    assert items.best_described(classes, "the 18:30") == classes[1:]
    assert items.best_described(classes, "the 9:30") == items.best_described(classes, "the one for 8.50") == classes[:1]


def test_codes_of_one_kind_have_one_form():
    assert quoting.forms_of_codes("Desk B12 or C7, not 4F. Loan 4471 is due at 5pm.") == {"A9", "9A"}
