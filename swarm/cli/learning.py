"""`swarm learn` and `swarm threads label`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from swarm.cli.options import Db, Id, Json, Team, open_store
from swarm.support.errors import UsageError
from swarm.support.text import plural
from swarm.terminal.output import one_line, output


def learn(
    cases: Annotated[
        list[Path] | None, Argument(metavar="[CASES...]", help="JSON Lines or CSV. By default, the team's own cases.")
    ] = None,
    threads: Annotated[bool, Option("--threads", help="Also learn from the team's labelled threads.")] = False,
    risk: Annotated[float, Option(metavar="RATE", help="The share of turns that may go to a wrong agent.")] = 0.01,
    team: Team = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Train the fast router on cases, labelled threads and examples. No model is called."""
    from swarm.learning.learn import learn as run
    from swarm.team.load import as_team

    loaded = as_team(team)
    with ExitStack() as stack:
        report = run(loaded, cases or [], stack.enter_context(open_store(db)) if threads else None, risk)
    for note in report["notes"]:
        output().note(note, "yellow")
    if as_json:
        output().json(report)
        return
    output().write("\n".join(_lines(report)))
    if report["written"] and not loaded.fast_routing:
        output().note("To use it, set fast_routing = true or give --fast-routing. The embedded model uses it anyway.")


def _lines(report: dict[str, Any]) -> list[str]:

    old = "the router in use" if report["in_use"] == "router" else "the nearest example"
    titles = {"before": f"With {old}", "after": "With the new router", "held_out": "On conversations held out"}
    lines = [
        "{}: {moved} of {turns} turns moved, {}, {} saved.".format(
            title,
            plural(report[key]["wrong"], "wrong transfer"),
            plural(report[key]["calls_saved"], "model call"),
            **report[key],
        )
        for key, title in titles.items()
    ]
    if report["held_out"]["turns"] * report["risk"] < 1:
        lines.append(f"These are too few turns to show that the risk is under {report['risk']:.1%}.")
    for pair in report["confused"]:
        examples = "; ".join(f'"{one_line(text, 80)}"' for text in pair["examples"])
        lines.append(f"Confused: {pair['agent']} is taken for {pair['taken_for']} ({pair['turns']}): {examples}")
    kept = f"The new router is no better, so {old} stays."
    return [
        *lines,
        f"Wrote {report['path']}, with a threshold of {report['threshold']:.2f}." if report["written"] else kept,
    ]


def label(
    thread: Id,
    turn: Annotated[int | None, Option(metavar="N", help="By default, the last turn.")] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Who should have served it.")] = None,
    good: Annotated[bool | None, Option("--good/--bad", help="Whether it went well.")] = None,
    team: Team = None,
    db: Db = None,
) -> None:
    """Mark a turn good or bad, or say who should have served it."""
    from swarm.runtime.runtime import runtime_for

    if agent is None and good is None:
        raise UsageError("Give --good, --bad or --agent NAME.")
    with open_store(db) as store:
        name = store.find(thread).thread_id
        with runtime_for(store, name, team, "local", None, None) as runtime:
            number = runtime.chat(name).label(turn, good=good, agent=agent)
    output().note(f"Labelled turn {number} of {name}.")
