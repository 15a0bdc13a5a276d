"""Deciding what a comparison runs. Mistakes in the options and cases are found here, before any model is called."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from swarm.comparison.cases.load import Names, read_cases
from swarm.comparison.cases.saved_threads import case_of_thread, rated_cases
from swarm.comparison.cases.schema import Case, SimulatedCase
from swarm.comparison.replay.recorded_team import (
    RecordingServers,
    ReplayedModel,
    ReplayedServers,
    models_of,
    own_names,
    use_replayed_models,
)
from swarm.comparison.replay.recording import Recording, Variant, is_recording
from swarm.comparison.report.baseline import Baseline
from swarm.comparison.report.junit import junit_of
from swarm.comparison.report.summary import report_of
from swarm.comparison.run.job import Job, Runs
from swarm.graph.roster import Roster
from swarm.graph.routing.compile import compile_team
from swarm.knowledge.files import files_in
from swarm.models.base import Model
from swarm.models.choose import build, choose
from swarm.models.providers.pricing import UNMETERED
from swarm.runtime.runtime import Runtime
from swarm.storage.backends.sqlite import MEMORY
from swarm.storage.mail import team_name
from swarm.storage.store import Store
from swarm.support.errors import UsageError
from swarm.support.files import load_env, path_named
from swarm.support.secrets import remember_keys
from swarm.team.load import as_team, reference_to
from swarm.team.names import transfer_name
from swarm.team.settings import Routing, routing_named
from swarm.team.spec import Team
from swarm.tools.mcp.servers import McpServers

FAST = "swarm+fast"
CONCURRENCY = 4
Place = str | os.PathLike[str]


@dataclass
class Plan:
    """The arguments of `compare`. `notes` collects what was left out, and why."""

    cases: Place | None = None
    team: Any = None
    routings: Sequence[str] = ()
    models: Sequence[Any] = ()
    fast_routing: bool | None = None
    threads: Sequence[str] = ()
    db: Place | None = None
    repeat: int = 1
    limit: int | None = None
    route_only: bool = False
    concurrency: int | None = None
    record: Place | None = None
    replay: Place | None = None
    baseline: Place | dict[str, Any] | None = None
    junit: Place | None = None
    feedback: str | None = None
    judge_model: Any = None
    user_model: Any = None
    notes: list[str] = field(default_factory=list)
    servers: McpServers = field(default_factory=McpServers)
    runtimes: list[Runtime] = field(default_factory=list)
    _baseline: Baseline | None = field(default=None, init=False)

    def close(self) -> None:
        for runtime in self.runtimes:
            runtime.close()
        self.servers.close()

    def job(self) -> Job:
        self._check_options()
        load_env()
        remember_keys()
        replayed = self._read_recording(path_named(self.replay)) if self.replay else None
        if replayed or self.record:
            self.servers = ReplayedServers(replayed.servers) if replayed else RecordingServers()
        with Store(self.db if self.threads or self.feedback else MEMORY) as store:
            team = as_team(self.team or (store.find(self.threads[0]).team if self.threads else None))
            cases = self._runnable(self._cases(team, store))[: self.limit]
        variants = self._replayed_variants(team, replayed) if replayed else self.variants(team)
        embedded = any(choice.weights for runtime in variants.values() for choice in runtime.first_choices)
        # The embedded model takes one request at a time, so running more would only measure its queue.
        concurrency = self.concurrency or (1 if embedded else CONCURRENCY)
        job = Job(variants, cases, self.repeat, self.route_only, concurrency, replayed, bool(replayed))
        if self.baseline:
            source = self.baseline if isinstance(self.baseline, dict) else path_named(self.baseline)
            self._baseline = Baseline(source, job)
        if any(checks.rubric for case in cases for _, checks in case.judged) and not self.route_only:
            job.judges = self._referee(job, self.judge_model)
        if any(isinstance(case, SimulatedCase) for case in cases):
            job.users = self._referee(job, self.user_model)
        for runtime in variants.values():  # Load models now, so that the first case's time leaves that out.
            runtime.prepare_models()
            runtime.warm_models()
            if not replayed:
                runtime.prepare_knowledge()
        if self.record:
            job.recording = self._new_recording(job)
        return job

    def finish(self, job: Job, runs: Runs) -> dict[str, Any]:
        """The report, once the recording and the JUnit file are written."""
        if self.record and job.recording and isinstance(self.servers, RecordingServers):
            names = {name for runtime in job.variants.values() for name in own_names(runtime.compile().roster)}
            job.recording.write(path_named(self.record), self.servers.secrets, names)
        report = report_of(job, runs) | {"notes": self.notes}
        report["baseline"] = self._baseline and self._baseline.against(report)
        if self.junit:
            write_report(path_named(self.junit), junit_of(report))
        return report

    def variants(self, team: Team) -> dict[str, Runtime]:
        variants = {}
        for name in self._names(team):
            try:
                compile_team(team, _routing_of(name), with_models=False, servers=self.servers)
            except UsageError as error:
                if self.routings:
                    raise
                self.notes.append(str(error))
                continue
            for place, model in enumerate(self.models or [None], 1):
                runtime = self._runtime(team, name, model)
                first = next((choice.name for choice in runtime.choices()), "model")  # Compiled agents have none.
                label = model if isinstance(model, str) else f"{first} {place}"
                variants[f"{name} @ {label}" if len(self.models) > 1 else name] = runtime
        return variants

    def _check_options(self) -> None:
        for name in ("repeat", "limit", "concurrency"):
            if (value := getattr(self, name)) is not None and (not isinstance(value, int) or value < 1):
                raise UsageError(f"{name} should be a whole number of 1 or more, not {value!r}.")
        for name in ("routings", "models", "threads"):
            if not isinstance(getattr(self, name), list | tuple):
                raise UsageError(f"{name} should be a list.")
        if self.cases and self.threads:
            raise UsageError("Give a file of cases or saved threads, not both.")
        if self.feedback and (self.cases or self.threads):
            raise UsageError("--feedback chooses the threads itself, so give no cases or threads with it.")
        if self.record and self.replay:
            raise UsageError("Give --record or --replay, not both.")
        if self.junit:
            checked_report_path(self.junit, "--junit", (".xml",))
        if self.record:
            path = path_named(self.record)
            if path.exists() and not is_recording(path):
                raise UsageError(f"{path} exists and is not a recording, so it was not changed. Choose another name.")
            if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
                raise UsageError(f"{path} cannot be written. Check that its folder exists and is writable.")

    def _names(self, team: Team) -> list[str]:
        names = list(dict.fromkeys(self.routings or get_args(Routing)))
        fast = self.fast_routing or (self.fast_routing is None and team.fast_routing and "swarm" in names)
        if fast and FAST not in names:
            names.insert(names.index("swarm") + 1 if "swarm" in names else 0, FAST)
        for name in names:
            _routing_of(name)
        return names

    def _runtime(self, team: Team, name: str, model: Any) -> Runtime:
        runtime = Runtime(team, model=model, db=MEMORY, routing=_routing_of(name), fast_routing=name == FAST)
        self.runtimes.append(runtime)
        runtime.compile(self.servers)
        return runtime

    def _read_recording(self, path: Path) -> Recording:
        recording = Recording.read(path)
        if recording.route_only != self.route_only:
            raise UsageError(f"{path} was recorded with{'out' * self.route_only} --route-only. Replay it the same way.")
        if recording.repeat < self.repeat:
            raise UsageError(f"{path} was recorded with --repeat {recording.repeat}, so it cannot replay more.")
        return recording

    def _replayed_variants(self, team: Team, recording: Recording) -> dict[str, Runtime]:
        """By default, all that were recorded."""
        recorded = list(dict.fromkeys(variant.name for variant in recording.variants.values()))
        names = self._names(team) if self.routings else [*recorded, *[FAST] * bool(self.fast_routing)]
        if missing := [name for name in names if name not in recorded]:
            raise UsageError(f"{self.replay} has no run of {missing[0]}. It has: {', '.join(recorded)}.")
        variants = {}
        for label, variant in recording.variants.items():
            if variant.name in names and not (variant.name == FAST and self.fast_routing is False and recorded[1:]):
                # A model object replaces every model of the team, so that none needs its key or its weights.
                variants[label] = self._runtime(team, variant.name, _placeholder())
                use_replayed_models(variants[label].compile().roster, variant.models)
        models = ", ".join(dict.fromkeys(variant.model for variant in recording.variants.values()))
        if any(isinstance(model, str) and model.rpartition(":")[2] not in models for model in self.models):
            self.notes.append(f"--model has no effect on a replay, whose replies came from {models}.")
        return variants

    def _new_recording(self, job: Job) -> Recording:
        assert isinstance(self.servers, RecordingServers)
        judge = job.judges[0].name if job.judges else None
        recording = Recording(route_only=job.route_only, repeat=job.repeat, judge_model=judge)
        for label, runtime in job.variants.items():
            (model, embedded), models = job.model_of(label), models_of(runtime.compile().roster)
            name = label.partition(" @ ")[0]
            recording.variants[label] = Variant(name=name, model=model, embedded=embedded, models=models)
        recording.servers = self.servers.noted
        return recording

    def _referee(self, job: Job, named: Any) -> list[Model]:
        """By default the entry's model in the first variant, so that all variants share a judge and a user."""
        if job.recording and job.replaying:
            return [ReplayedModel(job.recording.judge_model or "the recorded model", "", {})]
        runtime = next(iter(job.variants.values()))
        roster = runtime.compile().roster
        entry_first = (roster.members[roster.entry], *roster.members.values())
        own = next((member.models for member in entry_first if member.models), None)
        if own and not named:
            return own
        return build(choose(None, (job.team,), named or runtime.model), (job.team,))

    def _runnable(self, cases: list[Case]) -> list[Case]:
        kept = [case for case in cases if not (self.route_only and isinstance(case, SimulatedCase))]
        if not kept:
            raise UsageError("A simulated user needs answers, so these cases cannot run with --route-only.")
        if len(kept) < len(cases):
            self.notes.append(f"--route-only leaves out the cases with a simulated user: {len(cases) - len(kept)}.")
        return kept

    def _cases(self, team: Team, store: Store) -> list[Case]:
        names = names_in(compile_team(team, "swarm", with_models=False, servers=self.servers))
        if self.threads:
            cases = (case_of_thread(store, name, names) for name in self.threads)
            return list({case.id: case for case in cases}.values())
        if self.feedback:
            return rated_cases(store, self.feedback, names, team_name(reference_to(team)))
        if self.cases:
            return read_cases(Path(self.cases), names, self.notes.append)
        if not team.source or not (own := team.source.with_name("cases.jsonl")).exists():
            raise UsageError(f"The team {team.name} has no cases.jsonl beside its file. Name a file of cases.")
        return read_cases(own, names, self.notes.append)


def checked_report_path(name: Place, option: str, suffixes: tuple[str, ...]) -> Path:
    path = path_named(name)
    if path.suffix.lower() not in suffixes:  # `--html cases.jsonl` must not overwrite the cases
        raise UsageError(f"{option} takes the name of the file to write, such as report{suffixes[0]}, not {path}.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"{path} cannot be written. Check that its folder exists and is writable.")
    return path


def write_report(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Run again: the results are kept.") from error


def _routing_of(name: str) -> Routing:
    return routing_named("swarm" if name == FAST else name)


def names_in(roster: Roster) -> Names:
    members = roster.members.values()
    return Names(
        agents=[agent.name for agent in roster.team.agents],
        tools=sorted({tool for member in members for tool in member.tools}),
        handoffs={
            *(tool for member in members for tool in member.edges),
            *(transfer_name(member.agent.name) for member in members),
        },
        files=_files_of(roster),
        typed=any(member.output or member.kind.runs_itself for member in members),
    )


def _files_of(roster: Roster) -> list[str] | None:
    sources = {source for member in roster.members.values() for source, _ in member.knowledge}
    folders = [source for source in sources if isinstance(source, Path)]
    return sorted(name for folder in folders for name in files_in(folder)[0]) if len(folders) == len(sources) else None


def _placeholder() -> Any:
    """A chat model that is never asked. It needs no prices, since a replay takes its costs from the recording."""
    from langchain_core.language_models import FakeListChatModel

    return FakeListChatModel(responses=[], metadata={UNMETERED: True})
