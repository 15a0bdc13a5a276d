"""Messages whose right agent is known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from swarm.comparison.cases.attribution import before_staff, served_by
from swarm.comparison.cases.schema import Case
from swarm.log.entries import MAIN, Transfer, request_in
from swarm.log.views.reading import last_end, turns_in
from swarm.storage.labels import verdicts_in
from swarm.storage.store import Store
from swarm.team.load import reference_to
from swarm.team.spec import Team


@dataclass(frozen=True)
class Sample:
    """`holder` had the thread when `text` came. Samples of one `conversation` are held out together."""

    text: str
    holder: str | None
    agent: str | None
    conversation: str = ""

    @property
    def move(self) -> str | None:
        return None if self.agent == self.holder else self.agent


def from_team(team: Team) -> Iterator[Sample]:
    """Each agent's examples and description, and small talk and follow-ups, which should cause no handoff."""
    from swarm.models.embedded.choosing import FOLLOW_UPS, PLEASANTRIES

    yield from (Sample(text, None, None) for text in (*PLEASANTRIES, *FOLLOW_UPS))
    for agent in team.agents:
        texts = [one if isinstance(one, str) else one["user"] for one in agent.examples]
        texts += [agent.description] if agent.description and agent.name != team.entry else []
        yield from (Sample(text, None, agent.name) for text in texts)


def from_cases(team: Team, cases: Iterable[Case], source: str) -> Iterator[Sample]:
    for case in cases:
        holder = next((said.agent for said in reversed(case.history) if said.agent), team.entry)
        for turn in case.turns:
            if len(turn.agents) == 1:
                yield Sample(turn.user, holder, turn.agents[0], f"{source} {case.id}")
            holder = _next_holder(team, turn.agents[-1]) if turn.agents else holder


def from_threads(team: Team, store: Store) -> Iterator[Sample]:
    """The team's threads that have a label or a hint. Their other turns are taken to have gone to the right agent."""
    names = {agent.name for agent in team.agents}
    for row in store.judged(reference_to(team)):
        rows, holder = store.entries(row.thread_id), team.entry
        verdicts = verdicts_in(rows)
        if all(verdict.good is None and verdict.agent is None for verdict in verdicts):
            continue
        for turn, verdict in zip(turns_in(rows), verdicts, strict=True):
            went_well = verdict.good is not False and last_end(turn).status == "done" and row.routing != "single"
            served = [verdict.agent] if verdict.agent else served_by(before_staff(turn))[0] if went_well else []
            if len(served) == 1 and served[0] in names and (text := request_in(turn)):
                yield Sample(text, holder, served[0], f"thread {row.thread_id}")
            holder = _next_holder(team, served[-1]) if served and served[-1] in names else holder
            moves = [entry for entry in turn if isinstance(entry, Transfer) and entry.branch == MAIN]
            if any(move.by for move in moves) and not verdict.agent:  # A person decided where the thread went.
                holder = moves[-1].holder.split("/")[0]


def _next_holder(team: Team, name: str) -> str:
    """Who has the thread once this agent has answered."""
    agent = next(agent for agent in team.agents if agent.name == name)
    return team.entry if agent.hand_back or agent.team is not None else name
