"""What `redact` lets through of an unfinished text is the start of what it makes of the whole."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm import Thread
from swarm.guardrails import redact

PIECES = [
    *("4111 1111 1111 1111", "4111,1111,1111,1111", "4111", "1111", "5", "202 555 0143", "2025550143", "555-0143"),
    *(
        "+44 20 7946 0958",
        "020 7946 0958",
        "(202)",
        "DE89 3704 0044 0532 0130 00",
        "2026-01-02",
        "２０２５５５０１４３",
    ),
    *("ann", "@", "example", ".org", "ann@example.org", "o'neil", "电话", "。", "，", "\u200b", "e\u0301"),
    *(
        " ",
        " ",
        " ",
        "\n",
        "\n",
        "\r",
        "\r\n",
        "\\n",
        "\\",
        "n",
        ",",
        ", ",
        ";",
        "|",
        "\t",
        '"',
        ".",
        "-",
        "+",
        "(",
        ")",
    ),
    *("phone", "call me on ", "order ", "card ", " is my phone", " euros", " %", "name,phone\n", "order,id,total\n"),
    *("a,b,c,d\n", "phone\n", "and then there are some more words, which say nothing of it "),
]


def redacted(text, question=""):
    verdict = redact(text, Thread(messages=[{"role": "assistant", "content": question}]))
    return text if verdict is True else verdict.text


@settings(max_examples=int(os.environ.get("SETTLED_TEXTS", 150)), derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=3, max_size=25).map("".join), st.sampled_from(["", "Your phone?"]))
def test_wherever_a_text_is_cut_what_is_settled_is_the_start_of_the_result(text, question):
    whole = redacted(text, question)
    for length in {redact.settled(text[:cut]) for cut in range(len(text) + 1)}:
        assert whole.startswith(redacted(text[:length], question))


@pytest.mark.parametrize(
    ("settled", "held"),
    [
        ("Your parcel is on its ", "wa"),
        ("Write to ", "ann@example.or"),
        ("Order 1002 costs 40 euros, and ", "it"),
        ("The card is ", "4111 1111 "),
        ("Ring ", "+ "),
        ("It is ", "2025550143 and "),
        ("Call 202 555 0143 at any time of the day, and someone will be glad to help ", "you"),
        ("您好，", "订单"),
    ],
)
def test_only_what_may_still_change_is_held_back(settled, held):
    assert redact.settled(settled + held) == len(settled)
