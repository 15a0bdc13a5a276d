"""The report as one page, with no script and nothing to fetch."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from swarm.comparison.report.summary import results_in
from swarm.comparison.report.table import Figures, describe_baseline, heading, table_rows, tokens_a_turn
from swarm.comparison.run.judging import CHECKS
from swarm.log.views.trace import describe
from swarm.support.text import clean, clip, to_json
from swarm.team.spec import Team, members

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")
Point = tuple[float, float]
WIDTH, HEIGHT, RADIUS = 280, 192, 5.5
_AXES: dict[str, Callable[[Figures], float | None]] = {
    "model calls a turn": lambda figures: figures["model_calls"] / figures["turns"],
    "tokens a turn": tokens_a_turn,
    "median seconds a turn": lambda figures: figures["seconds"] and figures["seconds"]["median"],
}


def page_of(report: dict[str, Any], team: Team) -> str:
    templates = Environment(
        loader=PackageLoader("swarm.comparison.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    routings = report["routings"]
    others = (figures[name] for figures in routings.values() for name in CHECKS if name != "routed_right")
    accuracy = "routed_right" if all(count is None for count in others) else "passed"
    routed = [name for name, figures in routings.items() if figures["routing"] != "single"]
    cases = [case | {"standing": _standing(case)} for case in report["results"]]
    page = templates.get_template("page.html").render(
        report=report,
        heading=heading(report),
        rows=table_rows(report),
        colours={name: COLOURS[place % len(COLOURS)] for place, name in enumerate(routings)},
        accuracy="right agent" if accuracy == "routed_right" else "passed all checks",
        charts=charts_of(routings, accuracy),
        baseline=describe_baseline(report["baseline"]) if report.get("baseline") else [],
        checks=CHECKS,
        expectations=_expectations,
        rings={name: _ring(team, report, name) for name in routed},
        matrices={name: matrix for name in routed if (matrix := _matrix(team, report, name))},
        cases=sorted(cases, key=lambda case: ("disagree", "all miss", "agree").index(case["standing"])),
        failures=[failure | {"anchor": _run_that_had(failure, report)} for failure in report["failures"]],
        anchor=_anchor,
        describe=describe,
        clip=clip,
    )
    return str(clean(page))


def _anchor(case: str, turn: int, routing: str, repeat: int) -> str:
    return quote(clean(f"{case}/{turn}/{routing}/{repeat}"))


def _run_that_had(failure: dict[str, Any], report: dict[str, Any]) -> str:
    """The anchor of the first repeat that failed in this way."""
    case = next(case for case in report["results"] if case["id"] == failure["case"])
    runs = enumerate(case["turns"][failure["turn"] - 1]["runs"][failure["routing"]], 1)
    repeat = next(at for at, run in runs if any(miss.items() <= failure.items() for miss in run["misses"]))
    return _anchor(failure["case"], failure["turn"], failure["routing"], repeat)


def _expectations(turn: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return ", ".join(value) or "none"
        return value if isinstance(value, str) else to_json(value)

    stated = {key: value for key, value in turn.items() if key not in ("user", "goal", "runs") and value is not None}
    return " · ".join(f"{key}: {clip(shown(value), 500)}" for key, value in stated.items())


def _standing(case: dict[str, Any]) -> str:
    missed = False
    for turn in case["turns"]:
        results = [result for runs in turn["runs"].values() for result in runs]
        verdicts = [{result[key] for result in results} - {None} for key in (*CHECKS, "status")]
        routed = (result for name, runs in turn["runs"].items() if "single" not in name.split() for result in runs)
        verdicts.append({frozenset(result["served"]) for result in routed})
        if any(len(verdict) > 1 for verdict in verdicts):
            return "disagree"
        missed |= any(result["passed"] is False for result in results)
    return "all miss" if missed else "agree"


def _ring(team: Team, report: dict[str, Any], name: str) -> dict[str, Any]:
    """The entry in the middle and the others around it, with an arrow for each edge that was taken."""
    around = [agent for agent in dict.fromkeys([*team.ring, *members(team)]) if agent != team.entry]
    places: dict[str, Point] = {team.entry: (0, 0)}
    for place, agent in enumerate(around):
        angle = 2 * math.pi * place / len(around) - math.pi / 2
        places[agent] = (165 * math.cos(angle), 140 * math.sin(angle))
    moves = (
        tuple(end.split("/")[0] for end in move) for _, result in results_in(report, name) for move in result["moves"]
    )
    traffic = Counter(move for move in moves if move[0] != move[1])
    allowed = {frozenset((source, target)) for source, member in members(team).items() for target in member.edges}
    swarming = report["routings"][name]["routing"] == "swarm"
    return {
        "nodes": places,
        "edges": [[places[end] for end in sorted(edge)] for edge in sorted(allowed, key=sorted) if swarming],
        "arrows": [
            _arrow(places[source], places[target])
            | {"count": count, "width": 1.2 + 4 * count / max(traffic.values()), "title": f"{source} → {target}"}
            for (source, target), count in traffic.items()
        ],
    }


def _arrow(start: Point, end: Point) -> dict[str, Any]:
    """A curve that bends to one side, so that the two directions stay apart, and stops short of the labels."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    length = math.hypot(dx, dy)
    ux, uy = dx / length, dy / length
    gap = min(1 / max(abs(ux) / 50, abs(uy) / 21), length * 0.42)

    def at(along: float, aside: float) -> str:
        return f"{start[0] + ux * along - uy * aside:.1f},{start[1] + uy * along + ux * aside:.1f}"

    x, y = at(length / 2, 22).split(",")
    return {"path": f"M{at(gap, 6)} Q{at(length / 2, 14)} {at(length - gap - 6, 6)}", "x": x, "y": y}


def _matrix(team: Team, report: dict[str, Any], name: str) -> dict[str, Any] | None:
    def label(agents: list[str] | str) -> str:
        return agents if isinstance(agents, str) else " + ".join(sorted(agents)) or "nobody"

    counts = Counter(
        (label(turn["agent"]), "failed" if result["error"] else label(result["served"]))
        for turn, result in results_in(report, name)
        if turn["agent"] and "goal" not in turn
    )
    used = [name for pair in counts for name in pair]
    order = list(dict.fromkeys([*(agent for agent in members(team) if agent in used), *used]))
    rows = [agent for agent in order if any(expected == agent for expected, _ in counts)]
    return {"rows": rows, "columns": order, "counts": counts, "most": max(counts.values())} if counts else None


def charts_of(routings: dict[str, Figures], accuracy: str) -> list[dict[str, Any]]:
    """Charts of each routing's rate against its calls, its tokens and its time."""
    return [chart for label in _AXES if (chart := _chart(routings, accuracy, label))]


def _chart(routings: dict[str, Figures], accuracy: str, label: str) -> dict[str, Any] | None:
    """Both axes cover only the range of the data. Positions are in pixels from the lower left corner."""
    values = {name: _AXES[label](figures) for name, figures in routings.items() if figures["rates"][accuracy]}
    known = {name: value for name, value in values.items() if value is not None}
    if not known:
        return None
    rates = {name: routings[name]["rates"][accuracy] for name in known}
    least, most = min(known.values()), max(known.values())
    margin = (most - least or most or 1) * 0.08
    across = _ticks(max(least - margin, 0), most + margin)
    up = _ticks(min(rate["low"] for rate in rates.values()) * 100, max(rate["high"] for rate in rates.values()) * 100)
    up = [min(tick, 100) for tick in up]

    def x(value: float) -> float:
        return round(WIDTH * (value - across[0]) / (across[-1] - across[0]), 1)

    def y(percent: float) -> float:
        return round(HEIGHT * (percent - up[0]) / (up[-1] - up[0]), 1)

    points: list[dict[str, Any]] = []
    for name, value in known.items():
        point = {"name": name, "value": value, "x": x(value), **rates[name]}
        point |= {f"{end}_y": y(rates[name][end] * 100) for end in ("rate", "low", "high")}
        # A point that would hide another is drawn as a ring around it.
        under = [one for one in points if math.hypot(one["x"] - point["x"], one["rate_y"] - point["rate_y"]) < RADIUS]
        points.append(point | {"radius": RADIUS + 3.5 * len(under), "ring": bool(under)})
    return {
        "label": label,
        "across": [(x(tick), f"{tick:,.10g}") for tick in across],
        "up": [(y(tick), f"{tick:g}%") for tick in up],
        "points": points,
    }


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers, about five, from `low` or below to `high` or above."""
    rough = (high - low) / 4
    magnitude = 10 ** math.floor(math.log10(rough))
    step = next(size * magnitude for size in (1, 2, 2.5, 5, 10) if size * magnitude >= rough * 0.999)
    return [round(step * place, 10) for place in range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)]
