"""The parts of the embedded model that only handle text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.models.briefing import Sample, Step
from swarm.models.embedded import quoting
from swarm.models.embedded.answering import ready_text
from swarm.models.embedded.figures import faithful
from swarm.models.embedded.inference.embedding import clauses, joined
from swarm.models.embedded.inference.language import looping
from swarm.models.embedded.tool import Tool
from swarm.support.text import code_block


@pytest.mark.parametrize(
    "parts",
    [
        ["What time is it in Oslo", "what is 25*4+10?"],
        ["Find a hotel.", "Is it raining?"],
        ["Tell me the time", "work out 2.5 * 3", "check this: a = 1; print(a). And what?"],
        ["Who were Lewis and Clark?"],
        ["The weather in St. Louis and in Trinidad and Tobago"],
    ],
)
def test_a_request_splits_into_its_parts_and_no_further(parts):
    assert clauses(joined(parts)) == parts


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("Check:\n```python\n  x = (1\n\ty = 'é' \n```\nThanks", "  x = (1\n\ty = 'é' "),
        ("```print(1```", "print(1"),
        ("Never closed:\n```\nif x\n  pass", "if x\n  pass"),
        ("Is `a` set in `if a = 1: pass`?", "if a = 1: pass"),
        ("No code here", None),
    ],
)
def test_marked_code_is_taken_exactly(message, code):
    assert quoting.marked(message) == code


@pytest.mark.parametrize(
    ("before", "code", "after"),
    [
        ("Check this: ", "for i in x: print(i", ""),
        ("Check\n", "    if a:\n        b(", "\n\nWhat is wrong with it?"),
        ("", "def f(x)\n    return x", ""),
        ("Bugs? ", "x = 1\nimport os", "\nThanks!"),
    ],
)
def test_pasted_code_runs_to_the_end_without_a_closing_sentence(before, code, after):
    message = before + code + after
    start = len(before) + len(code) - len(code.lstrip())
    assert start in quoting.starts(message)
    assert quoting.pasted(message, start) == code


def test_no_line_of_code_can_be_skipped_but_an_introduction_can():
    message = "Hello.\nCheck this, please:\nimport os\nx = 1"
    assert max(quoting.starts(message)) == message.index("import")


def test_plain_prose_holds_no_code():
    assert quoting.starts("Can you check my code, please?") == []


@pytest.mark.parametrize(
    ("value", "found"), [("São Paulo", "sao paulo"), ("SAO PAULO", "sao paulo"), ("北京", "北京"), ("Denver", None)]
)
def test_a_corrected_value_goes_back_to_the_users_spelling(value, found):
    assert quoting.verbatim(value, "time in sao paulo or 北京?") == found


@pytest.mark.parametrize(
    ("value", "known"), [(3, True), (3.0, True), (4, False), ("H52", True), ("H53", False), ("2031-05-09", True)]
)
def test_only_values_that_were_said_count_as_mentioned(value, known):
    assert quoting.mentioned(value, "Book h52 for three nights from 9 May") is known


@pytest.mark.parametrize(
    ("written", "told"),
    [
        ("It is 5,895 m, or 2.50 units.", "It is 5,895 m, or 2.50 units."),
        ("See https://example.org/a.", "See https://example.org/a."),
        ("It is 58 m high.", "It is …\n\nRAW"),
        ("See https://example.org/b", "See …\n\nRAW"),
        ("17", "RAW"),
        ("", "RAW"),
    ],
)
def test_an_answer_breaks_off_before_a_number_or_link_that_its_source_lacks(written, told):
    assert "".join(faithful(written, "5895 m and 2.5 at https://example.org/a", "RAW")) == told


@given(st.text("`a\n "))
def test_no_text_can_close_its_own_code_block(text):
    fence, _, rest = code_block(text).partition("\n")
    assert rest == f"{text}\n{fence}"
    assert fence not in text


def test_a_repeating_text_is_noticed_and_a_short_echo_is_not():
    assert looping([1, 2, 3, *list(range(10, 30)) * 3])
    assert not looping([*range(50), 7, 7, 7, 7, 8, 9, 8, 9])


@pytest.mark.parametrize(
    ("user", "value", "material", "quotes"),
    [
        ("Weather in Oslo?", "oslo", False, True),
        ("six times two", "6 * 2", False, False),
        ("Lint: x = 1", "x = 1", True, True),
    ],
)
def test_examples_show_what_kind_of_value_a_tool_takes(user, value, material, quotes):
    schema = {"properties": {"value": {"type": "string"}}, "required": ["value"]}
    tool = Tool("any", "", schema, (Sample(user, "any", {"value": value}),))
    assert (tool.takes_pasted_text, tool.quotes("value")) == (material, quotes)


@pytest.mark.parametrize(
    ("arguments", "result", "told"),
    [
        ({"sum": "6 * 2"}, "12", "`6 * 2` = 12"),
        ({"order": "A-1002"}, "59.9", None),
        ({}, "The desk opens at nine.", "The desk opens at nine."),
        ({}, '{"opens": "at nine on weekdays"}', None),
    ],
)
def test_only_a_sentence_or_a_sum_is_given_ready_text(arguments, result, told):
    assert ready_text(Step("desk", "result", result, "any", arguments)) == told
