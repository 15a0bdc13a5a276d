"""The page's charts: each routing's rate against one of its costs."""

import math
from collections.abc import Callable
from typing import Any

from swarm.comparison.report.table import Figures, tokens_a_turn

WIDTH, HEIGHT, RADIUS = 280, 192, 5.5
_AXES: dict[str, Callable[[Figures], float | None]] = {
    "model calls a turn": lambda figures: figures["model_calls"] / figures["turns"],
    "tokens a turn": tokens_a_turn,
    "median seconds a turn": lambda figures: figures["seconds"] and figures["seconds"]["median"],
}


def charts_of(routings: dict[str, Figures], accuracy: str) -> list[dict[str, Any]]:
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
