"""`swarm compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from swarm.cli.options import Db, Feedback, Json, Team
from swarm.support.errors import UsageError
from swarm.support.text import plural
from swarm.terminal.output import output


def compare(
    sources: Annotated[
        list[str] | None, Argument(metavar="[CASES]", help="JSON Lines or CSV. By default, the team's own cases.")
    ] = None,
    threads: Annotated[bool, Option("--threads", help="The arguments are ids of saved threads.")] = False,
    feedback: Feedback = None,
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
    record: Annotated[
        Path | None, Option(metavar="PATH", help="Save the models' replies and the tools' results.")
    ] = None,
    replay: Annotated[
        Path | None, Option(metavar="PATH", help="Run on a recording, with no model and no tool.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Set this run against an earlier report from --json.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the report as JUnit XML.")] = None,
    judge_model: Annotated[str | None, Option(metavar="NAME", help="Judges rubrics. By default, the entry's.")] = None,
    user_model: Annotated[
        str | None, Option(metavar="NAME", help="Plays simulated users. By default, the entry's.")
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
    from swarm.comparison.planning import Plan, checked_report_path, write_report
    from swarm.terminal.display.comparison import print_report, run_with_bar

    if html:
        html = checked_report_path(html, "--html", (".html", ".htm"))
    cases, saved = (None, sources) if threads else (next(iter(sources), None), [])
    plan = Plan(
        cases, team, routing or [], model or [], fast_routing, saved, db, repeat, limit, route_only, concurrency
    )
    plan.record, plan.replay, plan.baseline, plan.junit = record, replay, baseline, junit
    plan.judge_model, plan.user_model, plan.feedback = judge_model, user_model, feedback
    job = plan.job()
    for note in plan.notes:
        out.note(note, "yellow")
    if fail_under is not None and not job.has_checks:
        raise UsageError("--fail-under has nothing to judge: no case has a check that applies.")
    cache = job.open_cache(fresh)
    try:
        report = plan.finish(job, run_with_bar(out, job, cache))
    except KeyboardInterrupt:
        rest = "Nothing was written." if job.recording else "The same command carries on from here."
        out.note(f"Interrupted. {rest}", "yellow")
        raise
    if cache.reused:
        out.note(f"{cache.reused} of {job.size} runs were taken from an interrupted comparison. --fresh runs all.")
    if as_json:
        out.json(report)
    else:
        print_report(out, report)
    if html:
        from swarm.comparison.report.page import page_of

        write_report(html, page_of(report, job.team))
    for written in filter(None, (record, junit, html)):
        out.note(f"Wrote {written}.")
    cache.discard()
    raise Exit(_exit_code(report, fail_under))


def _exit_code(report: dict[str, Any], fail_under: float | None) -> int:
    from swarm.comparison.report.summary import results_in

    errors = [run["error"] for name in report["routings"] for _, run in results_in(report, name) if run["error"]]
    if errors:
        output().note(f"{plural(len(errors), 'turn')} failed. The first: {errors[0]}", "yellow")
    code = int(len(errors) == sum(figures["turns"] for figures in report["routings"].values()))
    if any(figures["changed"] for figures in report["routings"].values()):
        output().error("The run has departed from its recording. If that was meant, record again with --record.")
        code = 1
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
