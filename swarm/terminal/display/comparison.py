"""A comparison's progress bar and report."""

import sys
from typing import Any

from rich.progress import MofNCompleteColumn
from rich.progress import Progress as Bar
from rich.text import Text

from swarm.comparison.report.table import describe_baseline, describe_failure, heading, table_rows
from swarm.comparison.run.cache import ResultCache
from swarm.comparison.run.job import Job, Runs
from swarm.terminal.display.listings import table
from swarm.terminal.loop import run_until_interrupted
from swarm.terminal.output import Output, safe


def run_with_bar(output: Output, job: Job, cache: ResultCache) -> Runs:
    columns = (*Bar.get_default_columns()[:2], MofNCompleteColumn(), Bar.get_default_columns()[-1])
    with Bar(
        *columns, console=output.err, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Running cases", total=job.size)
        return run_until_interrupted(job.run(cache, lambda: bar.advance(task)))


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
