"""The command with no settings at all, on the real embedded model."""

from pathlib import Path

import pytest

from swarm.models import embedded

pytestmark = pytest.mark.real_model


def test_the_starter_team_refunds_after_a_yes_and_uses_a_tool_that_is_added(swarm):
    embedded.prepare(
        embedded.weights_for("local:smollm3")
    )  # or the download would count against the command's time-out
    swarm("init")
    with Path("tools.py").open("a") as tools:
        tools.write('\n\ndef delivery_fee(country: str) -> str:\n    """Say what delivery to a country costs."""\n')
        tools.write('    return f"Delivery to {country} costs 17 euros."\n')
    team = (
        Path("team.toml")
        .read_text()
        .replace('["tools.py:find_order"]', '["tools.py:find_order", "tools.py:delivery_fee"]')
    )
    Path("team.toml").write_text(team)

    def ask(text, code=0):
        return swarm.json("ask", text, "--team", "team.toml", "--thread", "t", code=code)

    assert "Norway costs 17 euros" in ask("How much is delivery to Norway?")["reply"]
    turn = ask("Where is order 1001?")
    assert "delivered" in turn["reply"]
    assert turn["input_tokens"] is not None
    assert ask("It is broken. Please refund order 1001.", code=3)["pending"][0]["arguments"] == {"order": 1001}
    assert "40" in swarm.json("finish", "t", "--approve")["reply"]
