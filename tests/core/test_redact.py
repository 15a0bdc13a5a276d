"""`redact` removes cards, addresses and phone numbers wherever they stand, and nothing else."""

import pytest

from swarm.guardrails import Rewrite, redact


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("4111-1111-1111-1111 12/27", "[card number] 12/27"),
        ("Amex 378282246310005.", "Amex [card number]."),
        ("卡号４１１１１１１１１１１１１１１１。", "卡号[card number]。"),
        ("josé.luis+x@correo.example.es, ok", "[email address], ok"),
        ("请写信给li@example.cn谢谢", "请写信给[email address]谢谢"),
        ("+44 20 7946 0958 or (415) 555-0132.", "[phone number] or [phone number]."),
        ("Ring 06 12 34 56 78 or 415.555.0132", "Ring [phone number] or [phone number]"),
    ],
)
def test_redact_finds_the_usual_spellings(text, left):
    assert redact(text) == Rewrite(left)


@pytest.mark.parametrize(
    "text",
    ["Order 1002 on 2026-12-25 at 10:30", "On 05.01.2027, PA441", "$1,234,567.89", "10.0.0.1", "4111 1111 1111 1112"],
)
def test_redact_leaves_other_figures(text):
    assert redact(text) is True
