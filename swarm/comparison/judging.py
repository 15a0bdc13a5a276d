"""Whether a turn did what its case expected."""

from typing import Any

from swarm.comparison.attribution import served_by
from swarm.comparison.cases import Expected
from swarm.log.entries import Entry, Task, ToolResult, Transfer
from swarm.team.tool import TRANSFER

CHECKS = ("routed_right", "tools_right", "contains_right")


def checks_of(expected: Expected, routing: str, route_only: bool) -> dict[str, bool]:
    """Whether each check applies."""
    return {
        "routed_right": bool(expected.agents) and routing != "single",
        "tools_right": expected.tools is not None and not route_only,
        "contains_right": bool(expected.texts) and not route_only,
    }


def judge(
    expected: Expected, turn: list[Entry], trace: dict[str, Any], routing: str, route_only: bool
) -> dict[str, Any]:
    """Each check is True, False, or None where it does not apply. A failed turn fails all that apply."""
    everyone, last = served_by(turn)
    # A denied call was still the model's choice.
    tried = (e for e in turn if isinstance(e, ToolResult) and e.outcome not in ("handoff", "report", "refused"))
    called = list(dict.fromkeys(e.tool for e in tried if not e.tool.startswith(TRANSFER)))
    right = {
        "routed_right": set(expected.agents) == set(last if len(expected.agents) == 1 else everyone),
        "tools_right": set(expected.tools) <= set(called) if expected.tools else not called,
        "contains_right": all(text.casefold() in trace["reply"].casefold() for text in expected.texts),
    }
    failed = trace["status"] not in ("done", "limited", "blocked", "needs_human", "needs_input")
    applies = checks_of(expected, routing, route_only)
    checks = {name: right[name] and not failed if applies[name] else None for name in CHECKS}
    applied = [verdict for verdict in checks.values() if verdict is not None]
    moves = [e for e in turn if isinstance(e, Task) or (isinstance(e, Transfer) and e.reason != "hand_back")]
    return checks | {
        "passed": False if failed else all(applied) if applied else None,
        "served": everyone if len(expected.agents) > 1 else last,
        "called": called,
        "moves": [[move.agent, move.holder] for move in moves],
    }
