"""`redact` removes cards, addresses and phone numbers wherever they stand, and nothing else."""

import json
import random
import subprocess
import sys

import pytest
from pydantic import BaseModel, Field

from swarm import Team
from swarm.guardrails import Rewrite, Rule, redact
from tests.helpers.rig import agent, solo

CARD = "4111 1111 1111 1111"


def left(text):
    return verdict.text if isinstance(verdict := redact(text), Rewrite) else text


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("4111-1111-1111-1111 12/27", "[card number] 12/27"),
        (f"{CARD} 1227 123", "[card number] 1227 123"),
        (f"Order 1002 {CARD}", "Order 1002 [card number]"),
        (f"{CARD}\n5555 5555 5555 4444\n" * 3, "[card number]\n" * 6),
        ("Amex 378282246310005.", "Amex [card number]."),
        ("Refund 4111111111111111", "Refund [card number]"),
        ("7,Ann,4111111111111111,12", "7,Ann,[card number],12"),
        ("My card: 41111 111 11111-111, thanks", "My card: [card number], thanks"),
        ("卡号４１１１１１１１１１１１１１１１。", "卡号[card number]。"),
        ("josé.luis+x@correo.example.es, ok", "[email address], ok"),
        ("'o'neil@example.ie' or ann＠exam\u200bple.com", "'[email address]' or [email address]"),
        ("请写信给li@example.cn谢谢", "请写信给[email address]谢谢"),
        ("+44 20 7946 0958 or (415) 555-0132.", "[phone number] or [phone number]."),
        ("Ring 06 12 34 56 78 or 415.555.0132", "Ring [phone number] or [phone number]"),
        ("2026-01-05 10:30 202-555-0143 20001", "2026-01-05 10:30 [phone number] 20001"),
        ("202-555-0143/202-555-0144 (2025550145)", "[phone number]/[phone number] ([phone number])"),
        ("+44 20 7946 0958 24 hours a day", "[phone number] 24 hours a day"),
        ("Call 555-0143 about order 2025550143", "Call [phone number] about order 2025550143"),
        ("a\u200db 202\u200b-555-0143\u200d ½", "a\u200db [phone number]\u200d ½"),
        ("Hi, my order\nThanks, 202-555-0143", "Hi, my order\nThanks, [phone number]"),
        ("Order\n2025550143\nAnn\n2025550143", "Order\n2025550143\nAnn\n[phone number]"),
        (
            "1) 202-555-0143, or call 202-555-0144 24 hours a day",
            "1) [phone number], or call [phone number] 24 hours a day",
        ),
        ("On my order, 2025550143 is my cell", "On my order, [phone number] is my cell"),
        ("jose\u0301@example.com, cafe\u0301", "[email address], cafe\u0301"),
        ('a,order,phone\r"x\ny",2025550143,20123456\r', 'a,order,phone\r"x\ny",2025550143,[phone number]\r'),
        ("1042,202-555-0143,20001", "1042,[phone number],20001"),
        (
            'Export;;\r\nname;orderId;Telefon\r\n"Lee; Ann";2025550143;20123456\r\nBo;;\r\nCy;2025550144;91234567\r\n',
            'Export;;\r\nname;orderId;Telefon\r\n"Lee; Ann";2025550143;[phone number]\r\nBo;;\r\nCy;2025550144;'
            "[phone number]\r\n",
        ),
    ],
)
def test_redact_takes_out_only_what_it_finds(text, rest):
    assert left(text) == rest


@pytest.mark.parametrize(
    "card",
    [
        *(CARD.replace(" ", gap) for gap in ["", "  ", " - ", "/", ".", "_", "\n", "\r\n", "\t", ", ", "\u2009", "–"]),
        *("\u200b".join(CARD), " ".join("4111111111111111"), "41 11 11 11 11 11 11 11", "41111111 11111111"),
        *("4111 1111\n1111 1111", "3782 822463 10005", "3782 8224 6310 005", "٤١١١ ١١١١ ١١١١ ١١١١"),
    ],
)
def test_a_card_is_found_however_it_is_spaced(card):
    assert left(f"Use {card} please") == "Use [card number] please"


@pytest.mark.parametrize(
    "number",
    [
        *("202-555-0143", "2025550143", "1-800-555-0199", "(202)555-0143", "555-123-4567", "202 555 0143"),
        *("020 7946 0958", "07700 900123", "07911123456", "+44 (0)20 7946 0958", "0044 20 7946 0958", "+12025550143"),
        *("030/12345678", "0151 23456789", "06.12.34.56.78", "612 34 56 78", "612 345 678", "312 345 6789"),
        *("98765 43210", "(11) 96123-4567", "8 (912) 345-67-89", "13812345678", "138 1234 5678", "(02) 9876 5432"),
        *("０９０－１２３４－５６７８", "+65 8123 4567", "044 668 18 00"),
    ],
)
def test_a_phone_number_is_found_without_a_label(number):
    assert left(f"Thanks, Ann, {number}.") == "Thanks, Ann, [phone number]."


@pytest.mark.parametrize(
    "label", ["Tel. ", "phone_number=", "Call me back on ", "My number is ", "电话是", "Mobile:\n"]
)
@pytest.mark.parametrize("number", ["20 12 34 56", "9876543210", "555-0143", "447911123456"])
def test_a_label_makes_a_phone_number_of_any_country(label, number):
    assert left(label + number) == f"{label}[phone number]"


@pytest.mark.parametrize(
    "text",
    [
        *("Order 1002 on 2026-12-25 at 10:30", "On 05.01.2027, PA441", "$1,234,567.89", "10.0.0.1", "192.168.100.200"),
        *("4111 1111 1111 1112", "500-1000 euros", "500-1000", "75000-85000", "1990-2005", "612 345 678 €"),
        *("Where is 4500012345?", "Orders 2025550143, 2025550144 and 2025550145", "#2025550143", "INV-2025550143"),
        *("Order no. 202-555-0143", "112-1234567-1234567", "1Z999AA10123456784", "9400 4111 1111 1111 1111 00"),
        *("DE89 3704 0044 0532 0130 00", "GB29 NWBK 6016 1331 9268 19", "ISBN 0306406152", "978-0-306-40615-7"),
        *("1767225600", "1767225600008", "20261231091302", "0.4111111111111111", "48.8583701, 2.2944813", "20001-1234"),
        *("IMEI 490154203237518", "My phone cost 1 299 000", "Call me, it is 500-1000 euros", "+1500.25", "0900-1700"),
        *("Check my order, it's 4502345678", "The phone is 1 500 000 euros", "Call at 10 30 15", "2 025 550 144"),
        "a,b,c,d\n4111,1111,1111,1111\n",
    ],
)
def test_redact_leaves_other_figures(text):
    assert left(text) == text


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " ", "\n"])
def test_columns_of_figures_are_not_glued_together(delimiter):
    chance = random.Random(1)
    table = "\n".join(delimiter.join(str(chance.randrange(1000, 9999)) for _ in range(4)) for _ in range(500))
    assert redact(table) is True


@pytest.mark.parametrize(
    ("question", "answer", "stored"),
    [("What is your order number?", "2025550143", "2025550143"), ("Your phone?", "20123456", "[phone number]")],
)
def test_a_question_says_what_the_figure_in_its_answer_is(opened, provider, question, answer, stored):
    provider.script(clerk=[question])
    chat = opened(solo(guardrails={"input": ["redact"]}))
    chat.send("Hello")
    chat.send(answer)
    assert chat.history()[2]["content"] == stored


def test_phonenumbers_is_not_imported_until_it_is_needed():
    code = "import sys, swarm.guardrails, swarm.runtime.chat; print('phonenumbers' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


class Ticket(BaseModel):
    summary: str = ""
    order: int = 0
    phone: int | None = None
    email: str | None = Field(None, pattern="@")
    card: int = 0
    seen: dict[str, list[str]] = {}


def answered(opened, provider, text, guardrail="redact"):
    provider.script(clerk=[text])
    chat = opened(Team([agent("clerk", output=Ticket)], guardrails={"output": [guardrail]}))
    return chat, chat.send("File it")


def test_a_typed_answer_stays_valid_and_has_null_where_the_type_takes_no_words(opened, provider):
    given = {"summary": f'"Ring":\n202-555-0143\n{CARD}', "order": 2025550143, "phone": 2025550143, "email": "a@b.org"}
    given["seen"] = {"a@b.org": ["c@d.org"], "c@d.org": []}
    _, turn = answered(opened, provider, f"```json\n{json.dumps(given)}\n```".replace("@", "\\u0040"))
    seen = {"[email address]": ["[email address]"], "[email address] (2)": []}
    assert turn.output == Ticket(summary='"Ring":\n[phone number]\n[card number]', order=2025550143, seen=seen)
    assert Ticket.model_validate_json(turn.reply) == turn.output


def test_a_typed_answer_that_cannot_do_without_the_value_is_blocked_and_staff_learn_the_field(opened, provider):
    chat, turn = answered(opened, provider, '{"card": 4111111111111111}')
    assert (turn.status, turn.output, "4111" in str(chat.history())) == ("blocked", None, False)
    assert "card: Input should be a valid integer" in str([one.get("blocked") for one in chat.history()])


def test_a_repeated_key_hides_nothing(opened, provider):
    _, turn = answered(opened, provider, '{"summary": "a@b.org", "summary": "Fine"}')
    assert turn.reply == '{"summary": "Fine"}'


def test_a_rule_judges_a_typed_answer_once(opened, provider):
    provider.rule = lambda seen: "Be kind." in seen.text and "PASS"
    _, turn = answered(opened, provider, '{"summary":"Fine","order":7}', Rule("Be kind."))
    assert (turn.reply, turn.model_calls) == ('{"summary":"Fine","order":7}', 2)
