"""A typed answer that a model has put among words."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel

from swarm import Agent, Team, open_chat


class Ticket(BaseModel):
    priority: int
    note: str = ""


def answer(provider, kind, text):
    provider.rule = lambda seen: text
    with open_chat(Team([Agent("clerk", prompt="File it.", output=kind)]), db=":memory:") as chat:
        return chat.send("It broke.")


@pytest.mark.parametrize(
    ("kind", "before", "data", "after"),
    [
        (Ticket, "Here it is: ", {"priority": 2}, " Anything else?"),
        (Ticket, "Sure!\r\n```JSON\r\n", {"priority": 2, "note": "a } and ``` too"}, "\r\n```\r\nDone."),
        (Ticket, "~~~json\n", {"priority": 2}, "\n~~~"),
        (Ticket, 'For {"item": 7} and {name}, see [1]. ', {"priority": 2}, "\n[1] The manual"),
        (list[Ticket], "I filed ", [{"priority": 2}, {"priority": 1}], "."),
        (list[int], "The ids are: ", [1, 2], ", as in [3]."),
        (Literal["low", "high"], "I think:\n```\n", "high", "\n```"),
    ],
)
def test_the_words_and_the_fence_around_an_answer_are_dropped(provider, kind, before, data, after):
    turn = answer(provider, kind, before + json.dumps(data) + after)
    assert (turn.status, turn.reply, turn.model_calls) == ("done", json.dumps(data), 1)
    assert turn.output is not None


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Ticket, 'Either {"priority": 1} or {"priority": 2}.'),
        (Ticket, 'Here: {"old": {"priority": 1}, "priority": '),
        (Ticket, 'Here: {"old": {"priority": 1}}'),
        (list[int], "I found none, see [1]."),
        (int, "Not 3."),
    ],
)
def test_no_answer_is_guessed_from_a_part_of_a_reply(provider, kind, text):
    assert answer(provider, kind, text).status == "failed"


def test_the_model_is_told_what_is_wrong_inside_its_words(provider):
    assert "priority: Input should be" in answer(provider, Ticket, 'Here: {"priority": "high"}').error
