"""Measuring the same team, on the same cases, under each routing."""

import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from swarm.comparison.planning import Plan
from swarm.support import background
from swarm.team.spec import Team


def compare(
    cases: str | os.PathLike[str] | None = None,
    team: Team | str | os.PathLike[str] | None = None,
    *,
    routings: Sequence[str] = (),
    models: Sequence[Any] = (),
    fast_routing: bool | None = None,
    threads: Sequence[str] = (),
    db: str | os.PathLike[str] | None = None,
    repeat: int = 1,
    limit: int | None = None,
    route_only: bool = False,
    concurrency: int | None = None,
    record: str | os.PathLike[str] | None = None,
    replay: str | os.PathLike[str] | None = None,
    baseline: str | os.PathLike[str] | dict[str, Any] | None = None,
    junit: str | os.PathLike[str] | None = None,
    judge_model: Any = None,
    user_model: Any = None,
    feedback: str | None = None,
) -> dict[str, Any]:
    """What `swarm compare --json` prints. It blocks; from async code, call it through `asyncio.to_thread`."""
    plan = Plan(cases, team, routings, models, fast_routing, threads, db, repeat, limit, route_only, concurrency)
    plan.record, plan.replay, plan.baseline, plan.junit = record, replay, baseline, junit
    plan.judge_model, plan.user_model, plan.feedback = judge_model, user_model, feedback
    with closing(plan):
        job = plan.job()
        cache = job.open_cache(fresh=False)
        running = background.start(job.run(cache, lambda: None))
        try:
            report = plan.finish(job, running.result())
        finally:
            running.cancel()
    cache.discard()
    return report
