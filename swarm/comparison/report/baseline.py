"""Comparing a run with an earlier report, turn by turn."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from swarm.comparison.report.summary import ALPHA, MEASURES, paired_difference, value_of, verdict_on
from swarm.comparison.run.job import Job
from swarm.comparison.run.judging import CHECKS
from swarm.support.errors import UsageError
from swarm.support.files import read_text

MAX_BYTES = 1_000_000_000
Report = dict[str, Any]


class Baseline:
    """A case is the same if its messages are. A routing is the same if its name is, or if each side has only one."""

    def __init__(self, source: Path | Report, job: Job) -> None:
        self.name = str(source) if isinstance(source, Path) else "the baseline"
        try:
            report = json.loads(read_text(source, MAX_BYTES)) if isinstance(source, Path) else source
            self._replayed, names, route_only = report.get("replayed"), list(report["routings"]), report["route_only"]
            self._cases: dict[tuple[Any, ...], Report] = {}
            for case in report["results"]:
                messages = _messages(case)
                self._cases[case["id"], messages] = case
                self._cases.setdefault((None, messages), case)
                for run in (run for turn in case["turns"] for name in names for run in turn["runs"][name]):
                    _ = run["passed"], run["error"], value_of(run, "tokens")  # Fail now if a key is missing.
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise UsageError(f"{self.name} is not a report. Save one with: swarm compare --json > FILE") from None
        self._pairs = {name: name for name in job.variants if name in names}
        if len(names) == len(job.variants) == 1:
            self._pairs = dict(zip(job.variants, names, strict=True))
        if not self._pairs:
            raise UsageError(f"{self.name} has none of this run's routings. It has: {', '.join(names)}.")
        if route_only != job.route_only:
            raise UsageError(f"{self.name} was run with{'' if route_only else 'out'} --route-only. Do the same now.")
        asked = ((*(said.content for said in case.history), *(text for text, _ in case.judged)) for case in job.cases)
        if not any((None, messages) in self._cases for messages in asked):
            raise UsageError(f"{self.name} has none of these cases.")

    def against(self, report: Report) -> Report:
        found = ((case, self._earlier(case)) for case in report["results"])
        cases = [(case, earlier) for case, earlier in found if earlier]
        timed = not (self._replayed or report["replayed"])
        outcome: Report = {"name": self.name, "cases": len(cases), "new_cases": report["cases"] - len(cases)}
        outcome |= {"differences": [], "verdict": [], "broken": [], "fixed": []}
        for name, old in self._pairs.items():
            runs = [_paired_turns(case, name, earlier, old) for case, earlier in cases]
            sides, alpha = (f"{name} now", f"{old} before"), ALPHA / len(self._pairs)
            measures = [measure for measure in MEASURES if timed or measure != "seconds"]
            measured = (paired_difference(*sides, measure, list(_gaps(runs, measure)), alpha) for measure in measures)
            differences = list(filter(None, measured))
            outcome["differences"] += differences
            outcome["verdict"].append(verdict_on(*sides, differences))
            for (case, _), turns in zip(cases, runs, strict=True):
                for number, (now, then) in enumerate(turns, 1):
                    if gap := _gap(now, then, "passed"):
                        where = {"routing": name, "case": case["id"], "turn": number}
                        message = case["turns"][number - 1]["user"]
                        outcome["fixed" if gap > 0 else "broken"].append(where | {"message": message})
        return outcome

    def _earlier(self, case: Report) -> Report | None:
        return self._cases.get((case["id"], _messages(case))) or self._cases.get((None, _messages(case)))


def _messages(case: Report) -> tuple[str, ...]:
    return (*(said["content"] for said in case["history"]), *(turn["user"] for turn in case["turns"]))


def _paired_turns(case: Report, name: str, earlier: Report, old: str) -> list[tuple[list[Report], list[Report]]]:
    return [(now["runs"][name], then["runs"][old]) for now, then in zip(case["turns"], earlier["turns"], strict=True)]


def _gaps(cases: list[list[tuple[list[Report], list[Report]]]], measure: str) -> Iterator[tuple[float, int]]:
    for turns in cases:
        if gaps := [gap for now, then in turns if (gap := _gap(now, then, measure)) is not None]:
            yield sum(gaps), len(gaps)


def _gap(now: list[Report], then: list[Report], measure: str) -> float | None:
    """The difference of a turn's means, since the two sides may have been repeated a different number of times."""
    means = []
    for runs in (now, then):
        counted = (run for run in runs if measure in (*CHECKS, "passed") or not run["error"])
        values = [value for run in counted if (value := value_of(run, measure)) is not None]
        if measure == "passed" and not values and any(run["passed"] is False for run in (*now, *then)):
            values = [True]  # With no check, a turn passes by not failing.
        if not values:
            return None
        means.append(sum(values) / len(values))
    return float(means[0] - means[1])
