"""The totals of a period, for people to read."""

from typing import Any

from rich.console import Console

from swarm.support.text import plural
from swarm.terminal.display.listings import count, money, table


def print_stats(console: Console, stats: dict[str, Any]) -> None:
    turns, statuses = stats["turns"], ", ".join(f"{number:,} {name}" for name, number in stats["statuses"].items())
    times = " · ".join(f"{name} {value:.2f} s" for name, value in stats["seconds"].items() if value is not None)
    tokens = (f"{_tokens(stats, kind)} {kind}" for kind in stats["known_tokens"])
    rows = [
        ("turns", f"{turns:,} in {plural(stats['threads'], 'thread')}: {statuses}"),
        ("failures", f"{stats['failures']:,} ({stats['failures'] / turns:.1%})"),
        ("to people", f"{stats['to_people']:,} ({stats['share_to_people']:.1%})"),
        ("feedback", " · ".join(f"{number:,} {name}" for name, number in stats["feedback"].items())),
        ("latency", times or "unknown"),
        ("model calls", count(stats["model_calls"])),
        ("tokens", " · ".join(tokens)),
        ("cost", _cost(stats)),
    ]
    console.print(f"Since {stats['since']}", style="bold")
    console.print(table(["", ""], rows))
    if versions := stats["versions"]:
        console.print()
        console.print(table(list(versions[0]), (list(one.values()) for one in versions), list(versions[0])[1:]))
    if stats["handoffs"]:
        edges = ((f"{edge['source']} → {edge['target']}", count(edge["count"])) for edge in stats["handoffs"])
        console.print()
        console.print(table(["handoff", "times"], edges, ["times"]))


def _tokens(stats: dict[str, Any], kind: str) -> str:
    total, known = stats[f"{kind}_tokens"], stats["known_tokens"][kind]
    return f"at least {count(known)}" if total is None and known else count(total)


def _cost(stats: dict[str, Any]) -> str:
    if stats["cost"] is None and stats["known_cost"]:
        return f"at least {money(stats['known_cost'])}; unknown for {plural(stats['unpriced_turns'], 'turn')}"
    return money(stats["cost"])
