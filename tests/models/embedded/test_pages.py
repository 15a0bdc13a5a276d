"""How a passage of knowledge is shown to the embedded model, and then to the user."""

from swarm.models.embedded.pages import UNSURE, in_sentences, quote

LOANS = "Loans › Renewing\nA book can be renewed twice."


def test_each_cell_of_a_table_is_read_with_its_column():
    table = "Rules\n| Item | Pool | Gym |\n|---|:-:|---|\n| Shoes | No | Yes |\n| Caps | Yes | No |\nAsk us."
    assert in_sentences(table) == "Rules\nItem: Shoes; Pool: No; Gym: Yes.\nItem: Caps; Pool: Yes; Gym: No.\nAsk us."


def test_a_passage_is_quoted_without_its_title_and_a_guess_is_called_one():
    assert quote(LOANS, "[2]", 1) == "A book can be renewed twice.\n\n[2]"
    assert quote(LOANS, "", -1) == f"{UNSURE}\n\nA book can be renewed twice."
