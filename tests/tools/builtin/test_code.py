import sys

import pytest

from swarm.support.errors import ToolError
from swarm.tools.builtin import check_code

FAULTY = "import os\n\ndef area(r):\n    return pi * r\n"
REPORT = """Found 2 problems.
Line 1: 'os' imported but unused (F401)
    import os
Line 4: undefined name 'pi' (F821)
    return pi * r"""


@pytest.mark.parametrize(
    "code",
    [
        FAULTY,
        FAULTY.replace("\n", "\r\n"),
        f"```python\n{FAULTY}```",
        f"Here's my code:\n```\n{FAULTY}```\nWhat is wrong?",
        f"~~~py\n{FAULTY}~~~",
        f"```python\n{FAULTY}",
        f"```sh\npip install x\n```\n```python\n{FAULTY}```",
        "".join(f"    {line}\n" for line in FAULTY.splitlines()),
    ],
)
def test_findings_have_the_codes_own_line_numbers(code):
    assert check_code(code) == REPORT


@pytest.mark.parametrize(
    ("code", "finding"),
    [
        ("x = 1\ndef f()\n    pass", "Line 2: expected ':'"),
        ("x = max(1,\ny = 2\nz = 3", "Line 1: '(' was never closed"),
        ("print 'hi'", "Line 1: Missing parentheses"),
        ('"""\n```\nx = 1\n```\n"""\nif', "Line 6: "),
        ("x = 1\0", "Line 1: "),
    ],
)
def test_a_syntax_error_is_told_once_with_its_line(code, finding):
    assert check_code(code).startswith(f"The code has a syntax error in Python 3.{sys.version_info.minor}.\n{finding}")


@pytest.mark.parametrize("code", ["`print(1)`", "```print(1)```", 'fence = """\n```\nno code\n```"""'])
def test_sound_code_passes(code):
    assert check_code(code).startswith("No problems found")


def test_each_block_is_checked_by_itself():
    first, second = check_code("```python\nx = 1\n```\nand\n```python\nprint(y)\n```").split("\n\n")
    assert first.startswith("Block 1: No problems")
    assert "Line 1: undefined name 'y'" in second


def test_the_code_is_not_run_and_the_folder_neither_read_nor_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flake8.py").write_text("not Python")
    assert check_code("open('ran', 'w').close()").startswith("No problems")
    assert [path.name for path in tmp_path.iterdir()] == ["flake8.py"]


def test_many_findings_are_counted_and_cut():
    assert check_code("\n".join(f"print(v{n})" for n in range(40))).endswith("And 25 more.")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (" ", "no code"),
        ("```python\n```", "no code"),
        ("```js\nlet x\n```", "Only Python"),
        ("x\n" * 10**6, "too long"),
    ],
    ids=["blank", "empty fence", "other language", "huge"],
)
def test_what_cannot_be_checked_says_why(code, message):
    with pytest.raises(ToolError, match=message):
        check_code(code)


def test_a_likely_bug_is_found_even_if_a_comment_excuses_it():
    assert "(B006)" in check_code("def größe(items=[]):  # noqa\n    return items")
