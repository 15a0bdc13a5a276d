"""How a passage of knowledge is shown to the embedded model, and then to the user."""

from swarm.models.briefing import Briefing, Exchange, Profile, Step
from swarm.models.embedded.pages import UNSURE, in_sentences, own_passages, quote

LOANS = "Loans › Renewing\nA book can be renewed twice."


def after(answer, **given):
    history = (Exchange("Can I renew?", (Step("desk", "answer", answer),)),)
    return own_passages(Briefing(Profile("desk", ""), "", (), history, Exchange("How often?"), **given), "How often?")


def test_each_cell_of_a_table_is_read_with_its_column():
    table = "Rules\n| Item | Pool | Gym |\n|---|:-:|---|\n| Shoes | No | Yes |\n| Caps | Yes | No |\nAsk us."
    assert in_sentences(table) == "Rules\nItem: Shoes; Pool: No; Gym: Yes.\nItem: Caps; Pool: Yes; Gym: No.\nAsk us."


def test_a_passage_is_quoted_without_its_title_and_a_guess_is_called_one():
    assert quote(LOANS, "[2]", 1) == "A book can be renewed twice.\n\n[2]"
    assert quote(LOANS, "", -1) == f"{UNSURE}\n\nA book can be renewed twice."


def test_the_passage_that_was_quoted_last_can_answer_a_follow_up_but_is_not_cited_by_its_old_number():
    for odds in (1, -1):
        assert after(quote(LOANS, "[2]", odds)) == {"\nA book can be renewed twice.": ""}
    assert after(quote(LOANS, "[2]", 1), passages=((1, LOANS),)) == {LOANS: "[1]"}
    assert after("Hello!") == {}
