"""Whatever users, clients and models write stays text when it is exported or drawn."""

import io
import re
from importlib.util import find_spec

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from swarm import Agent, Team
from swarm.storage.rows import ThreadRow
from swarm.terminal.display.export import as_markdown
from swarm.terminal.display.listings import print_messages
from swarm.terminal.display.team import as_mermaid
from swarm.terminal.output import safe

PARSERS = [MarkdownIt("commonmark"), MarkdownIt("gfm-like", {"linkify": find_spec("linkify_it") is not None})]
PIECES = [
    *"\n\n\n\r\t \\`|#*_-=+>~<[]()!:&\x00\x0b\x0c\x85\xa0\u2028",
    *["\n\n", "\r\n", "    ", "```", "\n```\n", "\n~~~\n", "``", "## ", "\n---\n", "\n===", "- ", "> ", "1. ", "x"],
    *[
        "<img src=x>",
        "<!--",
        "<script>",
        "![x](//x)",
        "[x]",
        "[x]: /x",
        "[x](javascript:x)",
        "<xx:x>",
        "&lt;",
        "&#x78;",
    ],
    *["http://x.x/", "www.", "|x|x|\n|-|-|\n", "\n-|-\n", "|`x|<b>`|", "\n|x|x|x|", "> " * 25],
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join)


def said(content, agent="desk", **more):
    return {"role": "assistant", "agent": agent, "content": content, **more}


def export(*messages, title="Title"):
    return as_markdown(ThreadRow("t", title), messages)


def flattened(tokens):
    for token in tokens:
        yield from flattened(token.children) if token.type == "inline" else [token]


def without_formatting(text):
    """The text less the marks of lists, quotes, emphasis, tables and code."""
    return re.sub(r"[-+*>`~|:.)0-9\s]", "", text)


@pytest.mark.slow
@settings(max_examples=400, deadline=None)
@given(title=texts, agent=texts, text=texts, tool=texts)
@example(title="a #", agent="x\n## y", text="http://x.x/<img src=x> `a`http://x.x/`<b>`", tool="\n```\n# x")
def test_the_only_headings_are_ours_and_nothing_becomes_html_an_image_or_a_hidden_link(title, agent, text, tool):
    document = export(
        {"role": "user", "agent": None, "content": text},
        said(text, agent, tool_calls=[{"name": tool, "arguments": {tool: text}}]),
        {"role": "tool", "agent": agent, "content": text},
        said("The end.", "last"),
        title=title,
    )
    for parser in PARSERS:
        found = {}
        tokens = list(flattened(parser.parse(document, found)))
        assert [token.markup for token in tokens if token.type == "heading_open"] == ["#", "##", "##", "##"]
        assert not {token.type for token in tokens} & {"html_block", "html_inline", "image"}
        assert all(token.markup == "linkify" for token in tokens if token.type == "link_open")
        assert not found.get("references")
        assert parser.render(document).endswith("<h2>last</h2>\n<p>The end.</p>\n")


@settings(max_examples=400, deadline=None)
@given(text=texts)
def test_the_text_survives(text):
    for parser in PARSERS:
        tokens = flattened(parser.parse(export(said(text), title=text)))
        shown = "".join((token.info if token.type == "fence" else "") + token.content for token in tokens)
        title = safe(text).strip() or "t"
        assert without_formatting(shown) == without_formatting(f"{title}desk{safe(text)}")


def test_ordinary_formatting_is_kept_as_it_was_written():
    text = (
        "Use **two** steps, as `List<int>` and find_order do:\n\n1. One\n   - *first*\n2. Two\n\n> A quote\n\n"
        "| a | b |\n|---|--:|\n| 1 | 2 |\n\n```python\n# a comment\nprint('<b>')\n```"
    )
    assert export(said(text)) == f"# Title\n\n## desk\n\n{text}"


@pytest.mark.parametrize("text", ["42.", "2*3*4", "2**3**4", "__init__", "-", "a\n==="])
def test_marks_that_are_meant_literally_stay(text):
    assert PARSERS[0].render(export(said(text))).endswith(f"<p>{text}</p>\n")


@pytest.mark.parametrize("name", ["user", " User ", "us\u200ber", "us\u0435r"])
def test_an_agent_cannot_pass_for_the_user(name):
    assert export(said("Yes.", name)).endswith(" (agent)\n\nYes.")


def test_a_partial_answer_is_said_to_be_cut_short():
    messages = [said("Whole."), said("```\nHal", partial=True)]
    page = PARSERS[0].render(export(*messages))
    assert page.endswith("<p><em>This answer was cut short.</em></p>\n")
    print_messages(Console(file=(screen := io.StringIO())), messages)
    assert screen.getvalue().endswith("This answer was cut short.\n")
    assert page.count("cut short") == screen.getvalue().count("cut short") == 1


def test_a_conditions_name_cannot_leave_its_mermaid_label():
    def condition(thread):
        return True

    condition.__name__ = 'a"|\n<b>c'
    team = Team([Agent("one", handoffs=["two"], conditions={"two": condition}), Agent("two")])
    assert as_mermaid(team, "swarm").splitlines()[-1] == '  n0 -.->|"if a#34;#124;#10;#60;b#62;c"| n1'


@pytest.mark.parametrize("name", ["note", "staff (a person, by ann)"])
def test_an_agent_cannot_pass_for_staff(name):
    assert export(said("Yes.", name)).endswith(" (agent)\n\nYes.")


@settings(max_examples=100, deadline=None)
@given(text=texts)
def test_what_is_for_staff_stays_text(text):
    messages = [
        {"role": "note", "agent": None, "content": text, "by": text},
        said(text, blocked=text),
        {"role": "tool", "agent": "desk", "content": text, "by": text, "private_reason": text},
    ]
    tokens = list(flattened(PARSERS[1].parse(as_markdown(ThreadRow("t", "Title"), messages, {text: text}))))
    assert [token.markup for token in tokens if token.type == "heading_open"] == ["#", "##", "##"]
    assert not {token.type for token in tokens} & {"html_block", "html_inline", "image"}
