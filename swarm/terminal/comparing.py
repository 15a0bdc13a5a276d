"""Comparisons in a terminal."""

import asyncio
import sys
from collections.abc import Coroutine
from contextlib import closing
from typing import Any, TypeVar

from rich.console import Group
from rich.progress import MofNCompleteColumn
from rich.progress import Progress as Bar
from rich.table import Table
from rich.text import Text

from swarm.comparison.cases.schema import Case, Expected
from swarm.comparison.planning import Plan
from swarm.comparison.report.summary import SHARED_CHOOSER, share_a_chooser
from swarm.comparison.report.table import describe_baseline, describe_failure, heading, table_rows
from swarm.comparison.run.cache import ResultCache
from swarm.comparison.run.measuring import CaseRun, Result
from swarm.comparison.run.running import Job, Runs
from swarm.graph.requests import check_message
from swarm.log.views.audience import Audience
from swarm.runtime.runtime import Runtime
from swarm.support.errors import UsageError
from swarm.support.text import plural
from swarm.terminal.display.listings import count, table
from swarm.terminal.display.markdown import Prose
from swarm.terminal.output import Output, safe
from swarm.terminal.session import Session
from swarm.terminal.turns import event_loop, on_signals

T = TypeVar("T")


def run_with_bar(output: Output, job: Job, progress: ResultCache) -> Runs:
    columns = (*Bar.get_default_columns()[:2], MofNCompleteColumn(), Bar.get_default_columns()[-1])
    with Bar(
        *columns, console=output.err, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Running cases", total=job.size)
        return _until_interrupted(job.run(progress, lambda: bar.advance(task)))


def print_report(output: Output, report: dict[str, Any]) -> None:
    console, names = output.out, list(report["routings"])
    for failure in report["failures"]:
        title, *lines = describe_failure(failure, report["repeat"])
        console.print(safe(f"FAILED {title}"), style="red", soft_wrap=True)
        console.print(safe("\n".join(lines)) + "\n", soft_wrap=True)
    console.print(Text.assemble((safe(report["team"]), "bold"), safe(f" · {heading(report)}\n")))
    console.print(table(["", *names], table_rows(report), names))
    console.print("\nRanges are 95% confidence intervals. Differences are paired by case.", style="dim")
    for line in [*report["verdict"], *(["", *describe_baseline(report["baseline"])] if report["baseline"] else [])]:
        console.print(safe(line), soft_wrap=True)


def compare_message(session: Session, text: str) -> None:
    """Run one message under each routing, on copies of the thread."""
    live = text.split()[:1] == ["--run"]
    if not (text := text.removeprefix("--run").strip() if live else text):
        raise UsageError("/compare takes a message.")
    check_message(text)
    thread, runtime, skipped = session.chat.thread_id, session.runtime, set[str]()
    runtime.prepare_models()

    async def run(variant: Runtime) -> Result:
        if session.store.get(thread):
            session.store.copy_to(variant.store, thread)
        case = Case(values=session.chat.values, turns=[Expected(user=text)])
        return (await CaseRun(variant, case, thread_id=thread, skipped=None if live else skipped).results())[0]

    async def run_all() -> list[Result]:
        return [await run(variant) for variant in variants.values()]  # one at a time, so that their times are their own

    with closing(Plan(models=[runtime.model], fast_routing=runtime.fast_routing)) as plan:
        variants = plan.variants(runtime.team)
        audiences = [variant.compile().roster.back_end for variant in variants.values()]
        with session.console.status("Comparing · Ctrl-C cancels"):
            results = _until_interrupted(run_all())
    columns = Table(*variants, expand=True)
    for column in columns.columns:
        column.ratio, column.overflow = 1, "fold"
    columns.add_row(*(Prose(r["reply"]) if r["reply"] else Text(safe(r["error"] or ""), "red") for r in results))
    columns.add_section()
    columns.add_row(*map(_account, results, audiences))
    session.console.print(columns)
    if share_a_chooser((variant.routing, variant.only_embedded) for variant in variants.values()):
        session.output.note(SHARED_CHOOSER)
    if skipped:
        session.output.note("The team's own code was not run. `/compare --run TEXT` runs it, once for each routing.")
    for note in plan.notes:
        session.output.note(note)


def _account(result: Result, audience: Audience) -> Group:
    tokens = f"{count(result['input_tokens'])} + {count(result['output_tokens'])} tokens"
    calls = f"{plural(result['model_calls'], 'model call')} · {result['seconds']:.1f} s"
    hidden = {tool for _, tool in audience.operators_tools}
    lines = [" → ".join(result["path"]), ", ".join(one for one in result["called"] if one not in hidden), calls, tokens]
    return Group(*(Text(safe(line), "dim") for line in lines if line))


def _until_interrupted(work: Coroutine[Any, Any, T]) -> T:
    task = event_loop().create_task(work)
    try:
        with on_signals(task.cancel):
            return event_loop().run_until_complete(task)
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
