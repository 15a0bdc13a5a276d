"""Each turn records the version of its team, which is the same wherever the team is kept."""

from pathlib import Path

import pytest

from swarm import Agent, Runtime, Team
from swarm.storage.stats import stats_of
from tests.helpers.provider import tool

FILES = {
    "team.toml": '[agents.clerk]\nprompt = { file = "prompt.md" }\ntools = ["tools.py:price"]\n',
    "prompt.md": "Be brief.\nBe kind.\n",
    "tools.py": "def price():\n    from rates import RATE\n    return RATE\n",
    "rates.py": "RATE = 1\n",
}


def served_by(team):
    with Runtime(team, db=":memory:") as runtime:
        runtime.chat("t").send("Hello")
        [version] = runtime.store.traces("t")[0]["versions"]
        return version


def written(folder, files, newline="\n"):
    Path(folder).mkdir()
    for name, text in files.items():
        Path(folder, name).write_text(text, newline=newline)
    return Path(folder, "team.toml")


def cancel(order: int):
    return "Cancelled."


def refund(order: int):
    return "Done."


def test_the_folder_its_other_files_and_line_ends_do_not_change_the_version(provider):
    elsewhere = written("app", FILES | {"notes.py": "x = 1"}, "\r\n")
    assert served_by(written("desk", FILES)) == served_by(elsewhere)


@pytest.mark.parametrize("name", FILES)
def test_an_edit_to_what_defines_the_team_changes_the_version(provider, name):
    edited = FILES | {name: FILES[name] + 'description = "New"\n'}
    assert served_by(written("old", FILES)) != served_by(written("new", edited))


def test_a_team_object_has_the_version_of_its_declaration(provider):
    def team(prompt="Help.", tools=(refund,)):
        return Team([Agent("clerk", prompt=prompt, tools=tools)], dependencies={"pool": id(object())})

    assert served_by(team()) == served_by(team())
    assert len({served_by(one) for one in (team(), team("Sell."), team(tools=[cancel]))}) == 3


def test_a_turn_that_spans_a_release_has_both_versions_and_only_staff_see_them(opened, provider):
    def chat(version):
        clerk = Agent("clerk", prompt="<clerk>", tools=[refund], approve=["refund"])
        return opened(Team([clerk], version=version))

    provider.script(clerk=[tool("refund", order=1), "Refunded."])
    first = chat("OLD").send("Refund 1")
    (new := chat("NEW")).finish(approve=True)
    assert [trace["versions"] for trace in new._store.traces("t")] == [["OLD", "NEW"]]
    new.feedback(False)
    counted = {"version": "NEW", "turns": 1, "failures": 0, "good": 0, "bad": 1}
    assert stats_of(new._store.database, 60)["versions"][0] == counted
    assert "OLD" not in str([first, new.history(staff=False), new.events()])
