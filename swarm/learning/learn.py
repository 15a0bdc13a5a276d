"""`swarm learn`: train a router, compare it with the one in use, and keep the better."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from swarm.comparison.cases.load import read_cases
from swarm.comparison.planning import names_in
from swarm.graph.routing.compile import compile_team
from swarm.graph.routing.similarity import nearest_example
from swarm.learning.samples import Sample, from_cases, from_team, from_threads
from swarm.learning.training import train
from swarm.storage.store import Store
from swarm.support.errors import UsageError
from swarm.support.files import write_whole
from swarm.team.edges import paths_from
from swarm.team.spec import Team
from swarm.tools.mcp.servers import McpServers

# A wrong transfer costs the calls that undo it, and sometimes a wrong answer.
COST_OF_A_MISTAKE = 3
COMPARED = 1000
MOST_CONFUSED = 5


@dataclass(frozen=True)
class Score:
    turns: int
    moved: int
    wrong: int
    calls_saved: int

    @property
    def worth(self) -> int:
        return self.calls_saved - COST_OF_A_MISTAKE * self.wrong


def learn(team: Team, cases: Sequence[Path], store: Store | None, risk: float) -> dict[str, Any]:
    """What `swarm learn --json` prints. With no cases named, the team's own are used, if it has any."""
    if not 0 <= risk < 1:
        raise UsageError(f"--risk is a share of turns from 0 to below 1, such as 0.01, not {risk:g}.")
    with closing(McpServers()) as servers:
        roster = compile_team(team, "swarm", with_models=False, servers=servers)
    if not (team.source and (path := roster.router.path)):
        raise UsageError("A router is kept beside a team file, and this team has none.")
    names, notes = names_in(roster), list[str]()
    own = team.source.with_name("cases.jsonl")
    files = cases or ([own] if own.exists() else [])
    turns = [sample for file in files for sample in from_cases(team, read_cases(file, names, notes.append), str(file))]
    turns += from_threads(team, store) if store else []
    samples = [*turns, *from_team(team)]
    if not turns:  # then the examples are all that there is to test on
        taught = [one for one in samples if one.agent not in (None, team.entry)]
        turns = [Sample(one.text, team.entry, one.agent, str(at)) for at, one in enumerate(taught)]
        samples = [*turns, *(one for one in samples if one.agent in (None, team.entry))]
    if not any(sample.move for sample in turns):
        raise UsageError("There is nothing to learn: no case, labelled turn or example leads to another agent.")
    vectors = roster.router.encoder.embed([sample.text for sample in samples])
    trained, score = train(samples, vectors, risk), partial(_score, team)
    router, old = trained.router, roster.router.loaded[0]
    stride = -(-len(turns) // COMPARED)
    some, their_vectors = turns[::stride], vectors[: len(turns) : stride]
    holders = [one.holder if one.holder in roster.members else roster.entry for one in some]
    in_use = (
        old.sure_moves(their_vectors)
        if old
        else [nearest_example(roster, h or "", one.text) for h, one in zip(holders, some, strict=True)]
    )
    before, after = score(some, in_use), score(some, router.sure_moves(their_vectors))
    if written := after.worth > before.worth or bool(old and risk < old.risk):
        write_whole(path, roster.router.as_text(router))
    sure = [name if odds > router.threshold else None for _, name, odds in trained.held_out]
    return {
        "path": str(path),
        "written": written,
        "in_use": "router" if old else "examples",
        "threshold": round(router.threshold, 4),
        "risk": risk,
        "before": asdict(before),
        "after": asdict(after),
        "held_out": asdict(score([one for one, _, _ in trained.held_out], sure)),
        "notes": notes,
        "confused": _confused(trained.held_out),
    }


def _score(team: Team, turns: Sequence[Sample], moves: Sequence[str | None]) -> Score:
    """A right move saves a model call for each edge on its way."""
    ways = cache(partial(paths_from, team))
    made = [
        (one, (name or "").split("/")[0])
        for one, name in zip(turns, moves, strict=True)
        if name not in (None, one.holder)
    ]
    saved = [len(ways(one.holder).get(name, ())) for one, name in made if name == one.agent]
    return Score(len(turns), len(made), len(made) - len(saved), sum(saved))


def _confused(held_out: Sequence[tuple[Sample, str | None, float]]) -> list[dict[str, Any]]:
    texts = defaultdict[tuple[str | None, str], list[str]](list)
    for sample, name, _ in sorted(held_out, key=lambda found: -found[2]):
        if name and name not in (sample.agent, sample.holder):
            texts[sample.agent, name].append(sample.text)
    pairs = sorted(texts, key=lambda pair: -len(texts[pair]))[:MOST_CONFUSED]
    return [{"agent": a, "taken_for": b, "turns": len(texts[a, b]), "examples": texts[a, b][:2]} for a, b in pairs]
