"""ringswarm beside its peers, in one run.

uv run --group peers benchmarks/run.py [--dialogues FILE [--train FILE]] [--plot docs/images/cost.png]
"""

import argparse
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

import billing
import cost
import inbox
import routing
import short
import start
from endpoint import endpoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dialogues", type=Path, help="recorded dialogues, for counting model calls and billed input")
    parser.add_argument("--train", type=Path, help="other dialogues, to learn a router from")
    parser.add_argument("--plot", type=Path, help="where to draw cost against thread length")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("SWARM_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_"))]:
        if name != "SWARM_CACHE":
            del os.environ[name]
    packages = ", ".join(f"{name} {version(name)}" for name in ("langgraph", "langgraph-swarm", "openai-agents"))
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}, {packages}\n")
    print("| Measure | Figures | Result | Target |\n|---|---|---|---|")
    if options.dialogues:
        report_calls(routing.measure(options.dialogues))
    with tempfile.TemporaryDirectory() as folder, endpoint() as url:
        if options.dialogues:
            report_billing(billing.measure(options.dialogues, options.train, Path(folder)))
        report_short(short.measure(url, Path(folder)))
        threads = cost.measure(url, Path(folder))
        report_cost(threads)
        report_start(start.measure(url, Path(folder)))
        for measure, (many, few) in inbox.measure(Path(folder)).items():
            row(measure, many * 1000, few * 1000, "µs", 1.5)
    if options.plot:
        cost.plot(threads, options.plot)


def row(measure: str, ours: float, theirs: float, unit: str, target: float | None) -> None:
    places = 2 if unit == "s" else 1 if theirs < 100 else 0
    aim = "" if target is None else f"{target:.2f} ×" + " (missed)" * (ours / theirs > target)
    figures, ratio = f"{ours:,.{places}f} / {theirs:,.{places}f} {unit}", ours / theirs
    print(f"| {measure} | {figures} | {ratio:.{2 if ratio > 0.01 else 3}f} × | {aim} |", flush=True)


def report_calls(counts: dict[str, int]) -> None:
    for name, (_, fast) in routing.VARIANTS.items():
        row(f"Model calls, {name}, against the floor", counts[name], counts["floor"], "calls", 1.10 if fast else None)
    wrong, turns = counts["wrong"], counts["turns"]
    print(f"| Wrong fast transfers, of {counts['fast']} made | {wrong} / {turns} turns | {wrong / turns:.1%} | 1.5% |")


def report_billing(totals: dict[str, dict[str, float]]) -> None:
    for ours in (name for name in totals if name.startswith("ringswarm")):
        target = 0.8 if "router" in ours else 1.0
        for cache in billing.CACHES:
            for peer in ("create_swarm", "agents_sdk"):
                billed = totals[ours][cache] / 1000, totals[peer][cache] / 1000
                row(f"Billed input, cached {cache}: {ours}, against {cost.LABELS[peer]}", *billed, "k tokens", target)


def report_short(figures: dict[str, dict[str, float]]) -> None:
    for name, label in (
        *((name, cost.LABELS[name]) for name in ("agents_sdk", "create_swarm")),
        ("bare_client", "a bare client"),
    ):
        ours, theirs = figures["ringswarm"], figures[name]
        row(
            f"CPU in turns 1 to 10, against {label}",
            ours["cpu"],
            theirs["cpu"],
            "ms",
            0.5 if name == "agents_sdk" else None,
        )
        row(f"Until the first token, against {label}", ours["first token"], theirs["first token"], "ms", None)


def report_cost(threads: dict[str, cost.Thread]) -> None:
    ours, whole, sdk = threads["ringswarm"], threads["ringswarm_whole"].around(100), threads["agents_sdk"]
    row("CPU at turn 100, whole history, against `create_swarm`", whole, threads["create_swarm"].around(100), "ms", 0.5)
    row("CPU at turn 100, whole history, against the Agents SDK", whole, sdk.around(100), "ms", 0.3)
    row("CPU around turn 500, defaults, against the Agents SDK", ours.cycle_at(500), sdk.around(500), "ms", 0.33)
    # One full garbage collection adds a tenth to the turns between two summaries, so this takes 200 turns.
    late, early = ours.around(2000, 100), threads["younger"].around(500, 100)
    row("CPU around turn 2,000 against turn 500", late, early, "ms", 1.2)
    for name in ("create_swarm", "agents_sdk"):
        stored = ours.stored[99] / 1000, threads[name].stored[99] / 1000
        row(f"Database at turn 100, against {cost.LABELS[name]}", *stored, "kB", None)
    print(f"| Stored for each turn, at turn 2,000 | | {ours.stored[1999] / 2000 / 1000:.1f} kB | 4 kB |")


def report_start(seconds: dict[str, float]) -> None:
    for name, what in {
        "prompt": "Until the prompt takes keys",
        "list 1000": "`threads list`",
        "help": "`--help`",
    }.items():
        row(f"{what}, against the peers' imports", seconds[name], seconds["import"], "s", 1 / 3)
    for name, target in {"list": 1.5, "resume": 1.5, "search": 1.5}.items():
        row(
            f"{name.title()} with 10,000 threads against 1,000",
            seconds[f"{name} 10000"],
            seconds[f"{name} 1000"],
            "s",
            target,
        )


if __name__ == "__main__":
    main()
