"""From every turn's result to the report: totals, rates, paired differences and the verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, groupby
from operator import itemgetter
from typing import Any

from swarm.comparison.cases.schema import Case, Checks, SimulatedCase
from swarm.comparison.report.statistics import paired_interval, pass_k, rate_interval, spread
from swarm.comparison.run.case_run import Result
from swarm.comparison.run.job import Job, Runs
from swarm.comparison.run.judging import CHECKS, FAILED

ALPHA = 0.05
RATES = (*CHECKS, "passed")
# What is compared, and how the verdict describes the better side.
MEASURES = {
    "passed": "passes all checks more often",
    "routed_right": "reaches the right agent more often",
    "tools_right": "calls the right tools more often",
    "contains_right": "gives the expected text more often",
    "sources_right": "cites the expected sources more often",
    "status_right": "ends with the expected status more often",
    "output_right": "gives the expected output more often",
    "values_right": "leaves the expected values more often",
    "rubric_right": "meets the rubric more often, as a model judges it",
    "model_calls": "makes fewer model calls",
    "tokens": "uses fewer tokens",
    "cost": "costs less",
    "seconds": "is faster",
}
SHARED_CHOOSER = (
    "On the embedded model, swarm and supervisor share one chooser, so their accuracy says nothing about routings."
)
ByCase = list[list[Result]]


def report_of(job: Job, runs: Runs) -> dict[str, Any]:
    def of(name: str, case: Any) -> list[list[Result]]:
        return [runs[name, str(case.id), repeat] for repeat in range(job.repeat)]

    by_case = {name: [[r for run in of(name, case) for r in run] for case in job.cases] for name in job.variants}
    routings = {}
    for name, runtime in job.variants.items():
        alike = [_alike(turn) for case in job.cases for turn in zip(*of(name, case), strict=True)]
        stability = sum(alike) / len(alike) if job.repeat > 1 else None
        totals = _totals(by_case[name], job.repeat)
        if job.replaying:
            totals["seconds"] = totals["first_token_seconds"] = None
        about = {"routing": runtime.routing, "model": job.model_of(name)[0]}
        reliability = _pass_k([of(name, case) for case in job.cases]) if totals["rates"]["passed"] else None
        routings[name] = {**about, **totals, "stability": stability, "pass_k": reliability}
    differences = list(_differences(job, by_case))
    results = [
        {
            "id": case.id,
            "history": [said.model_dump() for said in case.history],
            "turns": [
                _asked(message, checks)
                | {"runs": {name: [run[place] for run in of(name, case)] for name in job.variants}}
                for place, (message, checks) in enumerate(case.judged)
            ],
        }
        for case in job.cases
    ]
    judged = any(figures["rates"]["rubric_right"] for figures in routings.values())
    return {
        "team": job.team.name,
        "cases": len(job.cases),
        "simulated": sum(isinstance(case, SimulatedCase) for case in job.cases),
        "judge_model": job.judges[0].name if judged else None,
        "replayed": job.replaying,
        "labels": sorted({case.labels for case in job.cases if case.labels}),
        "repeat": job.repeat,
        "route_only": job.route_only,
        "routings": routings,
        "differences": differences,
        "verdict": [
            verdict_on(a, b, own, share_a_chooser((job.variants[one].routing, job.model_of(one)[1]) for one in (a, b)))
            for (a, b), own in groupby(differences, itemgetter("a", "b"))
        ],
        "failures": [failure for case in results for failure in _failures(case)],
        "results": results,
    }


def results_in(report: dict[str, Any], name: str) -> Iterator[tuple[dict[str, Any], Result]]:
    """Each result of one routing, with its turn."""
    return ((turn, result) for case in report["results"] for turn in case["turns"] for result in turn["runs"][name])


def _asked(message: str, checks: Checks) -> dict[str, Any]:
    stated = checks.model_dump(exclude_defaults=True, exclude={"results", *Case.model_fields})
    usual = {name: getattr(checks, name) for name in ("agent", "tools", "contains")}
    return {"user": message, **usual, **stated}


def _failures(case: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """`runs` counts the repeats that failed in this way. Turns after a changed request add nothing to it."""
    changed = set[tuple[str, int]]()
    for number, turn in enumerate(case["turns"], 1):
        for name, runs in turn["runs"].items():
            fresh = [run for repeat, run in enumerate(runs) if (name, repeat) not in changed]
            changed |= {(name, repeat) for repeat, run in enumerate(runs) if run["changed"]}
            where = {"routing": name, "case": case["id"], "turn": number, "message": turn["user"]}
            for miss, times in Counter(tuple(miss.items()) for run in fresh for miss in run["misses"]).items():
                yield where | dict(miss) | {"runs": times}


def _pass_k(cases: list[list[list[Result]]]) -> dict[str, float]:
    """A run of a case passes if none of its turns fails. Cases with nothing to judge are left out."""
    judged = [runs for runs in cases if any(result["passed"] is not None for run in runs for result in run)]
    passes = [sum(all(result["passed"] is not False for result in run) for run in runs) for runs in judged]
    return pass_k(passes, len(cases[0]))


def share_a_chooser(variants: Iterable[tuple[str, bool]]) -> bool:
    """Whether a swarm and a supervisor both run on the embedded model. Each variant is (routing, is embedded)."""
    return {"swarm", "supervisor"} <= {routing for routing, embedded in variants if embedded}


def _totals(cases: ByCase, repeat: int) -> dict[str, Any]:
    results = [result for case in cases for result in case]
    rates = {name: _rate(cases, name, repeat) for name in RATES}
    if not any(rates[name] for name in CHECKS):  # it would be a rate among the failed turns alone
        rates["passed"] = None
    totals: dict[str, Any] = {"turns": len(results)} | {name: rate and rate["right"] for name, rate in rates.items()}
    for name in ("model_calls", "input_tokens", "output_tokens", "cost"):
        values = [value_of(result, name) for result in results]
        totals[name] = None if None in values or not results else sum(value or 0 for value in values)
    if all(result["cost"] is None for result in results):
        totals["cost"] = None
    return totals | {
        "handoffs": sum(len(result["moves"]) for result in results),
        "failures": sum(result["status"] in FAILED for result in results),
        "changed": sum(result["changed"] for result in results),
        "referee_calls": sum(result["referee_calls"] for result in results),
        "limited": sum(result["status"] == "limited" for result in results),
        "first_token_seconds": spread([r["first_token_seconds"] for r in results if r["first_token_seconds"]]),
        "seconds": spread([result["seconds"] for result in results]),
        "rates": rates,
    }


def _rate(cases: ByCase, name: str, repeat: int) -> dict[str, Any] | None:
    verdicts = ([result[name] for result in case if result[name] is not None] for case in cases)
    counts = [(sum(case), len(case)) for case in verdicts if case]
    if not counts:
        return None
    right, asked = map(sum, zip(*counts, strict=True))
    low, high = rate_interval([(good / repeat, turns / repeat) for good, turns in counts])
    return {"right": right, "of": asked, "rate": right / asked, "low": low, "high": high}


def _alike(repeats: tuple[Result, ...]) -> bool:
    return len({repr([result[key] for key in ("status", "served", "called", *CHECKS)]) for result in repeats}) == 1


def value_of(result: Result, name: str) -> Any:
    if name == "tokens":
        return None if result["input_tokens"] is None else result["input_tokens"] + result["output_tokens"]
    if name == "cost" and result["cost"] is None and value_of(result, "tokens") == 0:
        return 0  # it failed before anything was billed
    return result.get(name)  # an earlier report may lack a check


def _differences(job: Job, by_case: dict[str, ByCase]) -> Iterator[dict[str, Any]]:
    pairs = list(combinations(by_case, 2))
    for a, b in pairs:
        # With --route-only, a swarm stops one model call later than a supervisor, so their costs do not compare.
        comparable = not job.route_only or job.variants[a].routing == job.variants[b].routing
        measures = [name for name in MEASURES if name != "passed" and not (job.replaying and name == "seconds")]
        for name in measures if comparable else CHECKS:
            cases = []
            for left, right in zip(by_case[a], by_case[b], strict=True):
                both = list(zip(left, right, strict=True))
                # Failing early is not a saving, so costs are compared only where both sides finished.
                both = [pair for pair in both if name in CHECKS or not any(result["error"] for result in pair)]
                values = [(value_of(one, name), value_of(other, name)) for one, other in both]
                if gaps := [one - other for one, other in values if one is not None and other is not None]:
                    cases.append((sum(gaps), len(gaps)))
            # Bonferroni's correction: each further pair is another chance of a false difference.
            if difference := paired_difference(a, b, name, cases, ALPHA / len(pairs)):
                yield difference


def paired_difference(
    a: str, b: str, name: str, cases: Sequence[tuple[float, int]], alpha: float
) -> dict[str, Any] | None:
    """`cases` has, for each, the sum of its turns' differences and their number."""
    if not cases:
        return None
    low, high = paired_interval(cases, alpha) or (None, None)
    mean = sum(gap for gap, _ in cases) / sum(turns for _, turns in cases)
    clear = low is not None and high is not None and (low > 0 or high < 0)
    better = None if not clear else a if (mean > 0) == (name in RATES) else b
    return {"a": a, "b": b, "measure": name, "difference": mean, "low": low, "high": high, "better": better}


def verdict_on(a: str, b: str, differences: Iterable[dict[str, Any]], shared_chooser: bool = False) -> str:
    own = list(differences)
    claims = [f"{found['better']} {MEASURES[found['measure']]} ({_by(found)})" for found in own if found["better"]]
    checked = [found for found in own if found["measure"] in RATES]
    few = " There are too few cases to tell." if all(found["low"] is None for found in own) else ""
    if shared_chooser:
        costs = "no clear difference in calls, tokens or time" if len(checked) < len(own) else "no figure to compare"
        return f"{a} against {b}: {'; '.join(claims) or costs}.{few} {SHARED_CHOOSER}"
    if claims and checked and not any(found["better"] for found in checked):
        claims.insert(0, "no clear difference in accuracy")
    return f"{a} against {b}: {'; '.join(claims) or 'no clear difference'}.{few}"


def _by(found: dict[str, Any]) -> str:
    units = {"tokens": (1, 0, "a turn"), "cost": (1, 5, "a turn"), "seconds": (1, 2, "s a turn")}
    scale, places, unit = (
        (100, 0, "points") if found["measure"] in RATES else units.get(found["measure"], (1, 2, "a turn"))
    )
    low, high = sorted(abs(found[end]) * scale for end in ("low", "high"))
    return f"by {abs(found['difference']) * scale:,.{places}f} {unit}, from {low:,.{places}f} to {high:,.{places}f}"
