"""A team's Python files load as Python would load them."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from swarm import load_team
from swarm.support.errors import UsageError
from swarm.team.loading.modules import fresh_imports
from swarm.team.spec import members

WORD = "from {} import WORD\ndef word():\n    return WORD\n"


def write(folder, reference, files):
    for name, text in {"team.toml": f'[agents.a]\ntools = ["{reference}"]\n', **files}.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    return folder


def function_of(folder):
    [tool] = members(load_team(folder))["a"].tools.values()
    return tool.source


@pytest.mark.parametrize("reference", ["shop/tools.py:word", "shop.tools:word"])
@pytest.mark.parametrize("data", [".data", "shop.data"])
@pytest.mark.parametrize("marker", ["shop/__init__.py", "unrelated.txt"])
def test_each_team_gets_the_package_beside_its_file(reference, data, marker):
    for name in ("one", "two"):
        write(name, reference, {marker: "", "shop/data.py": f"WORD = {name!r}", "shop/tools.py": WORD.format(data)})
    assert [function_of(name)() for name in ("one", "two", "one")] == ["one", "two", "one"]


@pytest.mark.parametrize(
    ("file", "data", "more"),
    [
        ("tools.py", ".data", {"data.py": "WORD = 'here'"}),
        ("tools.py", ".data", {"data.py": "WORD = 'here'", "__init__.py": ""}),
        ("tools.py", "data", {"data.py": "WORD = 'here'", "__init__.py": ""}),
        ("tools.py", "data", {"data.py": "WORD = 'here'", "tools/__init__.py": ""}),
        ("tools.v2.py", "data", {"data.py": "WORD = 'here'"}),
        ("my-code/tools.py", "data", {"my-code/data.py": "WORD = 'here'"}),
        ("../common/tools.py", "data", {"../common/data.py": "WORD = 'here'"}),
        ("shop/__init__.py", ".data", {"shop/data.py": "WORD = 'here'"}),
    ],
)
def test_a_file_finds_its_neighbour_wherever_it_lies(file, data, more):
    assert function_of(write("one", f"{file}:word", {file: WORD.format(data), **more}))() == "here"


def test_two_teams_keep_their_own_modules_even_when_they_import_late_or_pickle():
    tools = (
        "from __future__ import annotations\nfrom dataclasses import dataclass\n"
        "@dataclass\nclass Order:\n    shop: str\n"
        "def order():\n    import helpers\n    return helpers.make()\n"
    )
    helpers = "import tools\ndef make():\n    return tools.Order({!r})\n"
    names = ["one", "two"]
    made = [
        function_of(write(n, "tools.py:order", {"tools.py": tools, "helpers.py": helpers.format(n)})) for n in names
    ]
    for name, order in reversed(list(zip(names, made, strict=True))):
        assert pickle.loads(pickle.dumps(order())) == order.__globals__["Order"](name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "program",
    [
        "import tools; team = load_team('.')",
        "team = load_team('.'); import tools",
        "load_team('travel'); team = load_team('.'); import tools",
    ],
)
def test_the_users_program_shares_the_teams_module(program):
    write(".", "tools.py:word", {"tools.py": "print('ran')\ndef word(): ...\n"})
    Path("app.py").write_text(
        f"from swarm import load_team\nfrom swarm.team.spec import members\n{program}\n"
        "print(members(team)['a'].tools['word'].source is tools.word, tools.__name__)"
    )
    done = subprocess.run([sys.executable, "app.py"], capture_output=True, text=True, timeout=90)
    assert (done.stdout, done.stderr) == ("ran\nTrue tools\n", "")


def test_a_script_that_its_team_names_is_not_run_again():
    script = "from swarm import load_team\nprint('ran')\ndef word(): ...\nload_team('.')\n"
    write(".", "app.py:word", {"app.py": script})
    done = subprocess.run([sys.executable, "app.py"], capture_output=True, text=True, timeout=90)
    assert (done.stdout, done.stderr) == ("ran\n", "")


@pytest.mark.parametrize("reference", ["tools.py:word", "tools:word"])
def test_only_an_edit_or_a_reload_runs_the_files_again(reference):
    write("one", reference, {"tools.py": WORD.format("data"), "data.py": "WORD = 'apple'"})
    first = function_of("one")
    assert function_of("one") is first
    Path("one/data.py").write_text("WORD = 'peach'")
    assert (first(), function_of("one")()) == ("apple", "peach")
    Path("one/tools.py").write_text(WORD.format("data").replace("return WORD", "return WORD * 2"))
    edited = function_of("one")
    assert edited() == "peachpeach"
    with fresh_imports(Path("one")):
        assert function_of("one") is not edited


def test_a_file_named_like_a_library_does_not_replace_it():
    code = "import calendar\ndef leap():\n    return calendar.isleap(2028)\n"
    assert function_of(write("one", "calendar.py:leap", {"calendar.py": code}))() is True


def test_a_teams_code_sees_a_patched_builtin(monkeypatch):
    ask = function_of(write("one", "tools.py:ask", {"tools.py": "def ask():\n    return input()\n"}))
    monkeypatch.setattr("builtins.input", lambda: "typed")
    assert ask() == "typed"


def test_a_name_may_have_dots():
    code = (
        "class Shop:\n    @staticmethod\n    def lookup():\n        return 'static'\n"
        "    def hours(self):\n        return 'nine'\nshop = Shop()\n"
    )

    def named(name):
        return function_of(write("one", f"own.py:{name}", {"own.py": code}))

    assert (named("Shop.lookup")(), named("shop.hours")()) == ("static", "nine")
    with pytest.raises(UsageError, match=r'"lokup", which is not in Shop\. Did you mean "lookup"'):
        named("Shop.lokup")
    with pytest.raises(UsageError, match="a method that needs an instance"):
        named("Shop.hours")
