"""The commands and the REPL show what an answer cites."""

import pytest
from markdown_it import MarkdownIt

from tests.helpers.common import SWARM
from tests.helpers.sources import ANSWER, write_team
from tests.helpers.terminal import Terminal

SHOWN = ["[1] <b>Re␛[2Jturns</b> https://shop.example/r", "    > A month.", "    > ![2](//a.example/a.png)"]


@pytest.fixture(autouse=True)
def team(provider):
    write_team(title="<b>Re\x1b[2Jturns</b>", text="A month.\n![2](//a.example/a.png)")
    provider.rule = lambda seen: ANSWER


def test_a_pipe_and_a_saved_thread_have_them_as_text(swarm):
    assert swarm("ask", "Returns?", "--thread", "t").stdout.splitlines() == [ANSWER, "", *SHOWN]
    assert swarm(stdin="Returns?\n").stdout.splitlines() == [ANSWER, "", *SHOWN]
    assert swarm("threads", "show", "t").stdout.splitlines()[-3:] == SHOWN
    page = MarkdownIt().render(swarm("threads", "export", "t", "--format", "md").stdout)
    assert "[1] &lt;b&gt;Re" in page and "https://shop.example/r" in page and "A month.\n![2]" in page
    assert "<img" not in page


@pytest.mark.slow
def test_the_repl_has_them_under_the_answer():
    terminal = Terminal(SWARM)
    try:
        terminal.say("Returns?")
        assert "\n".join([ANSWER, *SHOWN]) in terminal.text
    finally:
        terminal.close()
