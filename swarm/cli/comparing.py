"""`swarm compare`."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from swarm.cli.options import Db, Json, Team
from swarm.errors import UsageError
from swarm.terminal.output import output
from swarm.threads.paths import path_named


def compare(
    sources: Annotated[
        list[str] | None, Argument(metavar="[CASES]", help="JSON Lines or CSV. By default, the team's own cases.")
    ] = None,
    threads: Annotated[bool, Option("--threads", help="The arguments are ids of saved threads.")] = False,
    team: Team = None,
    routing: Annotated[list[str] | None, Option(metavar="NAME", help="Only this routing. May be repeated.")] = None,
    model: Annotated[list[str] | None, Option(metavar="NAME", help="May be repeated, to compare models.")] = None,
    fast_routing: Annotated[
        bool | None, Option("--fast-routing/--no-fast-routing", help="Also run the swarm with fast routing.")
    ] = None,
    db: Db = None,
    repeat: Annotated[int, Option(metavar="N", help="Run each case N times, to measure stability.")] = 1,
    limit: Annotated[int | None, Option(metavar="N", help="Only the first N cases.")] = None,
    concurrency: Annotated[
        int | None, Option(metavar="N", help="Cases at once: 4, or 1 on the embedded model.")
    ] = None,
    route_only: Annotated[bool, Option("--route-only", help="Stop at the routing decision, and run no tool.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Do not carry on an interrupted run.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write the report as a page.")] = None,
    fail_under: Annotated[
        float | None, Option(metavar="RATE", help="Exit with 1 if a routing passes fewer turns: 0.9, or 90.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run the same cases through the same team under each routing, and say which did better."""
    out, sources = output(), sources or []
    if threads and not sources:
        raise UsageError("--threads takes the ids of saved threads.")
    if not threads and len(sources) > 1:
        raise UsageError("Give one file of cases.")
    if fail_under is not None and not 0 <= fail_under <= 100:
        raise UsageError("--fail-under is a share up to 1, or a percentage up to 100.")
    if html:
        html = _checked_page(html)
    from swarm.comparison.cache import ResultCache
    from swarm.comparison.planning import Plan
    from swarm.comparison.report import report_of
    from swarm.terminal.comparing import print_report, run_with_bar

    cases, saved = (None, sources) if threads else (next(iter(sources), None), [])
    plan = Plan(
        cases, team, routing or [], model or [], fast_routing, saved, db, repeat, limit, route_only, concurrency
    )
    job = plan.job()
    if fail_under is not None and not job.judges:
        raise UsageError("--fail-under has nothing to judge: no case expects an agent, a tool or a text that applies.")
    progress = ResultCache(job, fresh)
    try:
        report = report_of(job, run_with_bar(out, job, progress)) | {"notes": plan.notes}
    except KeyboardInterrupt:
        out.note("Interrupted. The same command carries on from here.", "yellow")
        raise
    if progress.reused:
        out.note(f"{progress.reused} of {job.size} runs were taken from an interrupted comparison. --fresh runs all.")
    for note in plan.notes:
        out.note(note, "yellow")
    if as_json:
        out.json(report)
    else:
        print_report(out, report)
    if html:
        from swarm.comparison.page import page_of

        try:
            html.write_text(page_of(report, job.team), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"{html} cannot be written: {error.strerror}. Run again: the results are kept.") from error
        out.note(f"Wrote {html}.")
    progress.discard()
    raise Exit(_verdict(report, fail_under))


def _checked_page(name: Path) -> Path:
    path = path_named(name)
    if path.suffix.lower() not in (".html", ".htm"):  # `--html cases.jsonl` must not overwrite the cases
        raise UsageError(f"--html takes the name of the page to write, such as report.html, not {path}.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"{path} cannot be written. Check that its folder exists and is writable.")
    return path


def _verdict(report: dict[str, Any], fail_under: float | None) -> int:
    runs = (
        run for case in report["results"] for turn in case["turns"] for runs in turn["runs"].values() for run in runs
    )
    errors = [run["error"] for run in runs if run["error"]]
    if errors:
        output().note(f"{len(errors)} turns failed. The first: {errors[0]}", "yellow")
    code = int(len(errors) == sum(figures["turns"] for figures in report["routings"].values()))
    if fail_under is None:
        return code
    least = fail_under if fail_under <= 1 else fail_under / 100
    for name, figures in report["routings"].items():
        # Where no check applies, as to `single` when cases name only agents, a turn passes by not failing.
        passed = figures["rates"]["passed"]
        rate = passed["rate"] if passed else 1 - figures["failures"] / figures["turns"]
        if rate < least - 1e-9:
            output().error(f"{name} passed {rate:.1%} of its turns, which is under {least:.1%}.")
            code = 1
    return code
