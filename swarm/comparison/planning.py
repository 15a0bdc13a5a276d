"""Deciding what a comparison runs. All that can be wrong with it is found here, before any model is called."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from swarm.comparison.cases import Case, Names, case_of_thread, read_cases
from swarm.comparison.running import Job
from swarm.errors import UsageError
from swarm.files import load_env
from swarm.graph.compile import compile_team
from swarm.runtime import Runtime
from swarm.secrets import remember_keys
from swarm.team.load import as_team
from swarm.team.mcp import McpServers
from swarm.team.settings import Routing, routing_named
from swarm.team.spec import Team
from swarm.threads.sqlite import MEMORY
from swarm.threads.store import Store

FAST = "swarm+fast"
CONCURRENCY = 4


@dataclass
class Plan:
    """The arguments of `compare`. `notes` collects what was left out, and why."""

    cases: str | os.PathLike[str] | None = None
    team: Any = None
    routings: Sequence[str] = ()
    models: Sequence[Any] = ()
    fast_routing: bool | None = None
    threads: Sequence[str] = ()
    db: str | os.PathLike[str] | None = None
    repeat: int = 1
    limit: int | None = None
    route_only: bool = False
    concurrency: int | None = None
    notes: list[str] = field(default_factory=list)
    servers: McpServers = field(default_factory=McpServers)
    runtimes: list[Runtime] = field(default_factory=list)

    def close(self) -> None:
        for runtime in self.runtimes:
            runtime.close()
        self.servers.close()

    def job(self) -> Job:
        for name in ("repeat", "limit", "concurrency"):
            if (value := getattr(self, name)) is not None and (not isinstance(value, int) or value < 1):
                raise UsageError(f"{name} should be a whole number of 1 or more, not {value!r}.")
        for name in ("routings", "models", "threads"):
            if not isinstance(getattr(self, name), list | tuple):
                raise UsageError(f"{name} should be a list.")
        if self.cases and self.threads:
            raise UsageError("Give a file of cases or saved threads, not both.")
        load_env()
        remember_keys()
        with Store(self.db if self.threads else MEMORY) as store:
            team = as_team(self.team or (store.find(self.threads[0]).team if self.threads else None))
            cases = self._cases(team, store)[: self.limit]
        variants = self.variants(team)
        for runtime in variants.values():  # loading a model is no part of the first case's time
            runtime.prepare_models()
            runtime.warm_models()
        embedded = any(choice.weights for runtime in variants.values() for choice in runtime.first_choices)
        # The embedded model takes one request at a time, so running more would only measure its queue.
        return Job(variants, cases, self.repeat, self.route_only, self.concurrency or (1 if embedded else CONCURRENCY))

    def variants(self, team: Team) -> dict[str, Runtime]:
        names = list(dict.fromkeys(self.routings or get_args(Routing)))
        fast = self.fast_routing or (self.fast_routing is None and team.fast_routing and "swarm" in names)
        if fast and FAST not in names:
            names.insert(names.index("swarm") + 1 if "swarm" in names else 0, FAST)
        variants = {}
        for name in names:
            routing = routing_named("swarm" if name == FAST else name)
            try:
                compile_team(team, routing, with_models=False, servers=self.servers)
            except UsageError as error:
                if self.routings:
                    raise
                self.notes.append(str(error))
                continue
            for place, model in enumerate(self.models or [None], 1):
                runtime = Runtime(team, model=model, db=MEMORY, routing=routing, fast_routing=name == FAST)
                self.runtimes.append(runtime)
                runtime.compile()
                label = model if isinstance(model, str) else f"{runtime.choices()[0].name} {place}"
                variants[f"{name} @ {label}" if len(self.models) > 1 else name] = runtime
        return variants

    def _cases(self, team: Team, store: Store) -> list[Case]:
        seats = compile_team(team, "swarm", with_models=False, servers=self.servers).seats.values()
        names = Names([agent.name for agent in team.agents], sorted({tool for seat in seats for tool in seat.tools}))
        if self.threads:
            return list(
                {case.id: case for case in (case_of_thread(store, name, names) for name in self.threads)}.values()
            )
        if self.cases:
            return read_cases(Path(self.cases), names)
        if not team.source or not (own := team.source.with_name("cases.jsonl")).exists():
            raise UsageError(f"The team {team.name} has no cases.jsonl beside its file. Name a file of cases.")
        return read_cases(own, names)
