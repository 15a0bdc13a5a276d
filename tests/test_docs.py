"""Every example in the docs is run, page by page and in order.

A block with title= or append= is a file. `sh` lines and `python` blocks are run, and a `console` block is played in a
terminal. Lines that run `pip`, `uv` or `git` install, test or measure the project, and are left to .ci/run.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
import typer

from swarm import Agent, Team, load_team
from swarm.cli import app
from swarm.support.calls import new_id
from swarm.team.settings import Limits, ModelSettings
from swarm.terminal.repl.commands import COMMANDS
from tests.helpers import word_encoder
from tests.helpers.common import SWARM
from tests.helpers.provider import hand, tool
from tests.helpers.terminal import Terminal

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE_DATABASE = "postgresql://swarm@db.example/swarm"
TOPICS = {
    "refund": ("billing", "refund"),
    "Where is": ("orders", "find_order"),
    "stock": ("stock", "count_stock"),
    "locker": ("lockers", "locker_number"),  # The question of `swarm check --live`.
}


def shop_model(seen):
    """Knows just enough to serve the shop of the examples."""
    if "[Event from" in seen.last["content"]:
        return "There is news."
    said = [message["content"] for message in seen.body["messages"] if message["role"] == "user"]
    asked = next((text for text in reversed(said) if "hands the conversation" not in text), "")
    agent, name = next((served for topic, served in TOPICS.items() if topic in asked), ("", ""))
    if name in seen.tools and (seen.last["role"] == "user" or "transferred" in seen.last["content"]):
        number = re.search(r"\d+", asked)
        arguments = {"order": int(number[0])} if number else {"item": "kettles"} if agent == "stock" else {}
        return tool(name, **arguments) | {"id": new_id()}  # a compiled agent sends the id back as it came
    if f"transfer_to_{agent}" in seen.tools and seen.last["role"] == "user":
        return hand(agent)
    return f"So: {seen.last['content']}"


class Reader:
    def __init__(self, swarm, request):
        self.swarm, self.request, self.names, self.replacements = swarm, request, {}, {}

    def follow(self, language, options, text):
        if EXAMPLE_DATABASE in text and EXAMPLE_DATABASE not in self.replacements:
            self.replacements[EXAMPLE_DATABASE] = self.request.getfixturevalue("cluster").new_database()
        for old, new in self.replacements.items():
            text = text.replace(old, new)
        if file := re.fullmatch(r' (title|append)="(.+)"', options):
            with Path(file[2]).open("w" if file[1] == "title" else "a", encoding="utf-8") as written:
                written.write(text)
            if language == "toml":
                assert load_team(file[2]).agents
        else:
            getattr(self, language)(text)

    def python(self, text):
        exec(text, self.names)

    def toml(self, text):
        Path("example.toml").write_text(text)
        assert load_team("example.toml").agents

    def json(self, text):
        assert set(json.loads(text)) == set(self.swarm.json("ask", "Hello"))

    def text(self, text):
        """What a command printed."""

    def sh(self, text):
        for line in text.splitlines():
            if line.startswith("swarm serve"):
                server = self.swarm.start(*shlex.split(line.replace("8000", "0"))[1:], quick=True)
                serving = next(line for line in server.stderr if "Serving" in line)
                self.replacements["http://127.0.0.1:8000/v1"] = re.search(r"http://\S+", serving)[0]
            elif not line.startswith(("python3 -m pip ", "pip ", "uv ", "git ")):
                done = subprocess.run(line, shell=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
                assert done.returncode == int(line.partition("# exits with ")[2] or 0), line + done.stderr

    def console(self, text):
        command, *lines = text.splitlines()
        terminal = Terminal(SWARM, *shlex.split(command)[2:])
        for line in lines:
            if typed := re.fullmatch(r"(you → \w+ ›|Approve\?.*:) (.+)", line):
                terminal.see(typed[1])
                terminal.submit(typed[2])
            terminal.see(line)
        assert terminal.leave() == 0


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)([^\n]*)\n(.*?)^```$", page.read_text("utf-8"))


def example_pages():
    return [pytest.param(page, marks=[pytest.mark.slow] * (page.parent != ROOT)) for page in PAGES if blocks(page)]


@pytest.mark.parametrize("page", example_pages(), ids=lambda page: page.name)
def test_the_examples_run(page, provider, services, swarm, request):
    provider.rule = shop_model
    del os.environ["SWARM_TEAM"]
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(swarm.quick).parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    word_encoder.install(page.read_text("utf-8") + (ROOT / "swarm/cli/starter/team.toml").read_text("utf-8"))
    reader = Reader(swarm, request)
    for block in blocks(page):
        reader.follow(*block)
    if page.name == "tutorial.md":
        assert any("There are 12 in stock." in seen.text for seen in provider.requests)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_key_flag_and_command_is_in_the_manual():
    def flags(command):
        own = [option for parameter in command.params for option in parameter.opts if option.startswith("--")]
        return own + [flag for inner in getattr(command, "commands", {}).values() for flag in flags(inner)]

    keys = {field.name for kind in (Agent, Team) for field in fields(kind)} - {"source", "agents"}
    keys |= {*Limits.__annotations__, *ModelSettings.__annotations__, *COMMANDS}
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [key for key in keys if f"`{key}" not in manual] == []
    assert [flag for flag in flags(typer.main.get_command(app)) if flag not in manual] == []
