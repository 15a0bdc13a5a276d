"""Whether a turn, or a simulated conversation, did what its case expected."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from swarm.comparison.cases.attribution import calls_made, served_by
from swarm.comparison.cases.schema import Checks, listed
from swarm.graph.roster import Roster
from swarm.log.citations import shown_in
from swarm.log.entries import Entry
from swarm.support.text import clip, to_json

# Each check's key, and its name in reports.
CHECKS = {
    "routed_right": "agent",
    "tools_right": "tools",
    "contains_right": "text",
    "sources_right": "sources",
    "status_right": "status",
    "output_right": "output",
    "values_right": "values",
    "rubric_right": "rubric (model-judged)",
}
FAILED = ("failed", "cancelled")
SHOWN_CHARACTERS = 600


class Miss(NamedTuple):
    check: str
    expected: str
    got: str


@dataclass
class Seen:
    """What happened. `text` is all that the user was shown, and `unmet` has the judge's reason for each rubric."""

    turns: list[list[Entry]]
    status: str
    error: str | None
    reply: str
    text: str
    output: Any
    values: dict[str, Any]
    sources: list[dict[str, Any]]
    unmet: dict[str, str] = field(default_factory=dict)


def checks_of(expected: Checks, routing: str, route_only: bool) -> dict[str, bool]:
    """Whether each check applies."""
    asked = {
        "tools_right": expected.tools is not None or expected.arguments or expected.never_tools,
        "contains_right": expected.texts or expected.never_contains,
        "sources_right": expected.sources is not None,
        "status_right": expected.status,
        "output_right": expected.output is not None,
        "values_right": expected.final_values,
        "rubric_right": expected.rubric,
    }
    routed = bool(expected.agents) and routing != "single"
    return {"routed_right": routed} | {name: bool(given) and not route_only for name, given in asked.items()}


def judge(expected: Checks, seen: Seen, roster: Roster, route_only: bool, simulated: bool = False) -> dict[str, Any]:
    """Each check is True, False, or None where it does not apply. A failed turn fails all that apply."""
    attributed = [served_by(turn) for turn in seen.turns]
    everyone = list(dict.fromkeys(agent for agents, _ in attributed for agent in agents))
    served = everyone if simulated or len(expected.agents) > 1 or not attributed else attributed[-1][1]
    calls = []
    for agent, call in (made for turn in seen.turns for made in calls_made(turn)):
        tool = roster.member(agent).tools.get(call.name)
        calls.append((call.name, tool.mended(call.arguments) if tool else call.arguments))
    misses = [*_tool_misses(expected, calls), *_source_misses(expected, seen), *_other_misses(expected, seen)]
    # A simulated user may greet or thank as it likes, so other agents may serve too.
    if set(expected.agents) - set(served) if simulated else set(expected.agents) != set(served):
        misses.insert(0, Miss("routed_right", ", ".join(expected.agents), ", ".join(served) or "nobody"))
    applies, failed = checks_of(expected, roster.routing, route_only), seen.status in FAILED
    misses = [miss for miss in misses if applies[miss.check]]
    checks = {name: not failed and all(m.check != name for m in misses) if applies[name] else None for name in CHECKS}
    shown = [
        {"check": CHECKS[miss.check], "expected": miss.expected, "got": clip(miss.got, SHOWN_CHARACTERS)}
        for miss in misses
    ]
    return checks | {
        "passed": False if failed else not misses if any(applies.values()) else None,
        "misses": [{"check": "turn", "expected": "no error", "got": seen.error or seen.status}] if failed else shown,
        "served": served,
        "called": list(dict.fromkeys(name for name, _ in calls)),
    }


def _tool_misses(expected: Checks, calls: list[tuple[str, dict[str, Any]]]) -> Iterator[Miss]:
    def made(*tools: str) -> str:
        shown = (f"{name}({to_json(arguments)})" for name, arguments in calls if name in tools or not tools)
        return ", ".join(shown) or "no call"

    called = {name for name, _ in calls}
    if set(expected.tools or ()) - called or (expected.tools == [] and called):
        yield Miss("tools_right", ", ".join(expected.tools or ()) or "no call", made())
    for tool, wanted in expected.arguments.items():
        for arguments in _unmatched(listed(wanted), [given for name, given in calls if name == tool]):
            yield Miss("tools_right", f"{tool}({to_json(arguments)})", made(tool) if tool in called else made())
    for tool in (tool for tool in listed(expected.never_tools) if tool in called):
        yield Miss("tools_right", f"no call of {tool}", made(tool))


def _unmatched(wanted: list[dict[str, Any]], calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The wanted arguments that no call is left for. Each needs a call of its own, so this is a bipartite matching."""
    taken: dict[int, dict[str, Any]] = {}

    def match(arguments: dict[str, Any], tried: set[int]) -> bool:
        for place in sorted(range(len(calls)), key=taken.__contains__):
            if place not in tried and holds(calls[place], arguments):
                tried.add(place)
                if place not in taken or match(taken[place], tried):
                    taken[place] = arguments
                    return True
        return False

    return [arguments for arguments in wanted if not match(arguments, set())]


def _source_misses(expected: Checks, seen: Seen) -> Iterator[Miss]:
    """The miss says whether the lookup or the model is at fault."""
    cited = seen.sources
    shown = [one for turn in seen.turns for one in shown_in(turn).values()]
    got = ", ".join(dict.fromkeys(one["file"] or one["title"] for one in cited)) or "no source"
    if expected.sources == [] and cited:
        yield Miss("sources_right", "no source", got)
    for name in listed(expected.sources):
        if not any(name in (one["file"], one["url"]) for one in cited):
            found = any(name in (one["file"], one["url"]) for one in shown)
            yield Miss("sources_right", name, f"{got} ({name} was {'shown, but not cited' if found else 'not found'})")


def _other_misses(expected: Checks, seen: Seen) -> Iterator[Miss]:
    for text in (text for text in expected.texts if text.casefold() not in seen.reply.casefold()):
        yield Miss("contains_right", to_json(text), to_json(seen.reply))
    for text in (text for text in listed(expected.never_contains) if text.casefold() in seen.text.casefold()):
        yield Miss("contains_right", f"no {to_json(text)}", to_json(seen.text))
    if expected.status != seen.status:
        yield Miss("status_right", str(expected.status), seen.status)
    if not holds(seen.output, expected.output):
        yield Miss("output_right", to_json(expected.output), to_json(seen.output))
    if not holds(seen.values, expected.final_values):
        got = {key: seen.values.get(key) for key in expected.final_values}
        yield Miss("values_right", to_json(expected.final_values), to_json(got))
    yield from (Miss("rubric_right", rubric, reason) for rubric, reason in seen.unmet.items())


def holds(got: Any, expected: Any) -> bool:
    """Equality, except that an object may have more keys than are expected, and null also stands for a missing key."""
    if isinstance(expected, dict):
        return isinstance(got, dict) and all(holds(got.get(key), value) for key, value in expected.items())
    if isinstance(expected, list):
        return isinstance(got, list) and len(got) == len(expected) and all(map(holds, got, expected))
    return bool(got == expected) and isinstance(got, bool) == isinstance(expected, bool)
