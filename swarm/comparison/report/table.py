"""The report's table as text, for the terminal and the page alike."""

from collections.abc import Callable
from functools import partial
from typing import Any

from swarm.support.text import clip, plural

Figures = dict[str, Any]


def heading(report: dict[str, Any]) -> str:
    models = ", ".join(dict.fromkeys(figures["model"] for figures in report["routings"].values()))
    parts = [plural(report["cases"], "case"), *report["labels"], f"model {models}"]
    parts += [f"run {report['repeat']} times"] * (report["repeat"] > 1)
    parts += ["routing decisions only, so costs are partial"] * report["route_only"]
    parts += [f"{report['simulated']} simulated, each counted as one turn"] * bool(report["simulated"])
    parts += [f"rubrics judged by {report['judge_model']}"] * bool(report["judge_model"])
    parts += ["replayed, with costs as recorded"] * report["replayed"]
    return " · ".join(parts)


def describe_failure(failure: dict[str, Any], repeat: int) -> list[str]:
    """A heading, and then lines with the message, what was expected and what came."""
    runs = f" · {failure['runs']} of {repeat} runs" if repeat > 1 else ""
    lines = [f"{failure['case']}, turn {failure['turn']} · {failure['routing']} · {failure['check']}{runs}"]
    for name in ("message", "expected", "got"):
        text = clip(failure[name], 600) if name == "message" else failure[name]
        lines.append(f"  {name:<9}" + text.replace("\n", "\n" + " " * 11))
    return lines


def describe_baseline(baseline: dict[str, Any]) -> list[str]:
    new = f", and {baseline['new_cases']} new" if baseline["new_cases"] else ""
    lines = [f"Against {baseline['name']}, with {baseline['cases']} of its cases{new}:", *baseline["verdict"]]
    for change in ("broken", "fixed"):
        lines += [
            f"{change}: {one['case']}, turn {one['turn']} · {one['routing']} · {' '.join(one['message'].split())[:100]}"
            for one in baseline[change]
        ]
    return lines


def table_rows(report: dict[str, Any]) -> list[list[str]]:
    """A row for each figure that some routing has, with a cell for each routing."""
    rows: dict[str, Callable[[Figures], str | None]] = {
        "turns": lambda f: str(f["turns"]),
        "right agent": lambda f: _rate(f, "routed_right"),
        "right tools": lambda f: _rate(f, "tools_right"),
        "expected text": lambda f: _rate(f, "contains_right"),
        "expected sources": lambda f: _rate(f, "sources_right"),
        "expected status": lambda f: _rate(f, "status_right"),
        "expected output": lambda f: _rate(f, "output_right"),
        "expected values": lambda f: _rate(f, "values_right"),
        "rubric met (model-judged)": lambda f: _rate(f, "rubric_right"),
        "passed all checks": lambda f: None if report["route_only"] else _rate(f, "passed"),
        "model calls a turn": lambda f: f"{f['model_calls'] / f['turns']:.2f}",
        "tokens a turn": lambda f: "unknown" if (tokens := tokens_a_turn(f)) is None else f"{tokens:,.0f}",
        "cost a turn": lambda f: f"{f['cost'] / f['turns']:.5f}" if f["cost"] else None,
        "handoffs a turn": lambda f: f"{f['handoffs'] / f['turns']:.2f}",
        "first token, median / p95": lambda f: None if report["route_only"] else _times(f["first_token_seconds"]),
        f"{'decision' if report['route_only'] else 'answer'}, median / p95": lambda f: _times(f["seconds"]),
        "failures": lambda f: str(f["failures"]),
        "changed since recorded": lambda f: str(f["changed"]) if report["replayed"] else None,
        "stopped by a limit": lambda f: str(f["limited"]),
        "same in every repeat": lambda f: None if f["stability"] is None else f"{f['stability']:.0%}",
        "calls by judge and simulated user": lambda f: str(f["referee_calls"]) if f["referee_calls"] else None,
    }
    repeat = report["repeat"]
    for k in sorted({1, (repeat + 1) // 2, repeat}) if repeat > 1 else ():
        rows[f"cases, pass^{k}"] = partial(_pass_k, k)
    cells = {name: [cell(figures) for figures in report["routings"].values()] for name, cell in rows.items()}
    return [[name, *(cell or "n/a" for cell in row)] for name, row in cells.items() if any(row)]


def tokens_a_turn(figures: Figures) -> float | None:
    if figures["input_tokens"] is None:
        return None
    return float(figures["input_tokens"] + figures["output_tokens"]) / int(figures["turns"])


def _rate(figures: Figures, name: str) -> str | None:
    rate = figures["rates"][name]
    return rate and f"{rate['rate']:.0%} ({rate['low'] * 100:.0f}–{rate['high'] * 100:.0f})"


def _pass_k(k: int, figures: Figures) -> str | None:
    return f"{figures['pass_k'][str(k)]:.0%}" if figures["pass_k"] else None


def _times(times: dict[str, float] | None) -> str | None:
    return f"{times['median']:.2f} / {times['p95']:.2f} s" if times else None
