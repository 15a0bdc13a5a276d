"""Team files and .env, as people write and save them."""

import os
from dataclasses import fields
from pathlib import Path

import pytest

from swarm import Agent, Team, build_graph, load_team
from swarm.support.errors import UsageError
from swarm.testing import ScriptedModel

TEAM = 'entry = "a"\n\n[agents.a]\nprompt = """Grüß\nGott"""\nhandoffs = ["billing"]\n\n[agents.billing]\n'
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be unmarked": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "utf-32": lambda text: text.encode("utf-32"),
    "spaces": lambda text: f" \t{text.replace('=', ' = ').strip()}  ".encode(),
}


def load(text):
    Path("team.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_team("team.toml")


def load_env(data):
    Path(".env").write_bytes(data)
    build_graph(load(TEAM), model=ScriptedModel())


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_team_file_and_a_dotenv_are_read_however_they_were_saved(form):
    assert load(SAVED_AS[form](TEAM)).agents[0].prompt == "Grüß\nGott"
    load_env(SAVED_AS[form]('FIRST=Grüß\n# a note\nexport SECOND="a b"\n'))
    assert (os.environ["FIRST"], os.environ["SECOND"]) == ("Grüß", "a b")


def test_a_dotenv_is_read_under_an_ascii_locale(swarm):
    Path(".env").write_bytes("GREETING=Grüß\n".encode())
    os.environ |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert swarm.json("threads", "list") == []


def test_the_environment_outranks_a_dotenv_unless_it_is_empty():
    os.environ |= {"FIRST": "mine", "SECOND": " "}
    load_env(b"FIRST=file\nSECOND=file\n")
    assert (os.environ["FIRST"], os.environ["SECOND"]) == ("mine", "file")


@pytest.mark.parametrize(
    "line", ['KEY="sk-secret', "set KEY=sk-secret", "KEY: sk-secret", "sk-secret", "$env:KEY=sk-secret"]
)
def test_a_broken_line_of_a_dotenv_is_named_and_not_quoted(line):
    with pytest.raises(UsageError, match=r"\.env: line 3") as raised:
        load_env(f"A=1\n\n{line}\n".encode())
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('entri = "a"\n[agents.a]', 'entri is not a known key. Did you mean "entry"?'),
        (f"{TEAM}promt = ''", 'agents.billing.promt is not a known key. Did you mean "prompt"?'),
        (f"{TEAM}ring = []", "It belongs at the top of the file"),
        (f"{TEAM}[limits]\nhandofs = 1", 'limits.handofs is not a known key. Did you mean "handoffs"?'),
        (f"{TEAM}model = {{ temprature = 1 }}", 'Did you mean "temperature"?'),
        (f"{TEAM}examples = [{{ usr = 'x' }}]", 'Did you mean "user"?'),
        (TEAM.replace('["billing"]', '["biling"]'), '"biling", which is not an agent. Did you mean "billing"?'),
        (TEAM.replace('"a"', '"a "'), 'Did you mean "a"?'),
        (f"{TEAM}tools = ['calculat']", 'Did you mean "calculate"?'),
        (f"{TEAM}tools = ['tools.py:pay']", "there is no file"),
        (f"{TEAM}tools = ['json:lods']", 'Did you mean "loads"?'),
        (f"{TEAM}tools = ['calculate']\napprove = ['calculat']", 'approve names "calculat"'),
        (f"{TEAM}tools = 'calculate'", "agents.billing.tools should be a list"),
        (f"{TEAM}route_only = 'yes'", "agents.billing.route_only should be a boolean"),
        (f"{TEAM}[limits]\nmodel_calls = 0", "limits.model_calls should be greater than 0"),
        (f"{TEAM}[limits]\nmodel_calls = {'9' * 5000}", "not valid TOML"),
        (f"{TEAM}handoffs = ['billing']", "names the agent itself"),
        (f"{TEAM}[agents.'my agent']", "a name that providers refuse"),
        (f"{TEAM}[agents.{'x' * 53}]", "a name that providers refuse"),
        (f"{TEAM}prompt = “Hello”", "left double quotation mark"),
        (f"```toml\n{TEAM}```\n", "Remove the ``` lines"),
        (b"PK\3\4\0\0", "not a text file"),
        ("", "no agents"),
        (f"a = {'[' * 5000}", "nested too deeply"),
        (f"{TEAM}#{'x' * 2_000_000}", "larger than the limit of 2 MB"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_named_with_its_file(text, words):
    with pytest.raises(UsageError, match=r"^team\.toml") as raised:
        load(text)
    assert words in str(raised.value)


ODD_VALUES = ["5", "nan", "true", '""', '"\\u0000"', '"~nobody9/x.py:y"', f'"{"x" * 300}.py:y"', "2026-01-01"]
ODD_VALUES += [shape % value for shape in ("[%s]", "{ a = %s }", "[{ user = %s }]") for value in (*ODD_VALUES, "[]")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Team, Agent])
def test_no_value_under_any_key_gives_anything_but_a_team_or_a_plain_error(kind):
    refused = 0
    for key in (field.name for field in fields(kind)):
        for line in (f"{key} = {value}\n" for value in ODD_VALUES):
            try:
                team = load(f"{line}[agents.a]\n" if kind is Team else f"[agents.a]\n{line}")
            except UsageError:
                refused += 1
                continue
            if team.agents[0].memory:
                with pytest.raises(UsageError, match="has memory"):
                    build_graph(team, model=ScriptedModel())
            else:
                assert "a" in build_graph(team, model=ScriptedModel()).nodes
    assert refused > len(fields(kind)) * len(ODD_VALUES) * 0.8


def test_a_tools_file_that_fails_is_named_with_its_line():
    Path("tools.py").write_text("x = 1\nraise KeyError('oops')\n")
    with pytest.raises(UsageError, match=r"importing tools\.py failed at line 2: KeyError"):
        load("[agents.a]\ntools = ['tools.py:x']")
