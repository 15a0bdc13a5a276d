"""Seating a team as a swarm, under a supervisor, or as a single agent."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Any

from swarm.errors import UsageError
from swarm.graph.handoff import handoff_tool
from swarm.graph.seats import READ_NOTE, Edge, Roster, Seat
from swarm.models.base import Model
from swarm.models.briefing import Profile, Sample
from swarm.models.choose import build, choose, require_prices
from swarm.team.edges import Guard, edge_guard, first_steps, guards_into, paths_from
from swarm.team.equipment import gated_by_servers, instructions_of, tools_of
from swarm.team.mcp import McpServers
from swarm.team.names import transfer_name
from swarm.team.settings import DEFAULT_LIMITS, Limits, Routing, routing_named
from swarm.team.spec import Agent, Member, Team, members
from swarm.team.tool import SEND_NOTE, TRANSFER, WRITE_NOTE, Tool

_ALONE = (
    "You do the work of a whole team yourself. Each role below applies to the requests that it describes. "
    "Where one says to transfer or hand off, take on the other role."
)


def compile_team(
    team: Team,
    routing: str | None = None,
    model: Any = None,
    fast_routing: bool | None = None,
    with_models: bool = True,
    servers: McpServers | None = None,
) -> Roster:
    chosen = routing_named(routing) if routing else team.routing
    seating = _Seating(model, with_models, servers or McpServers())
    entry = seating.add((team,), "", chosen)
    fast = chosen == "swarm" and (team.fast_routing if fast_routing is None else fast_routing)
    roster = Roster(team, chosen, entry, seating.seats, fast)
    limited = [seat for seat in roster.seats.values() if any("cost" in limits for limits in seat.budgets)]
    for seat in limited:
        require_prices(seat.models)
    return roster


@dataclass
class _Seating:
    model: Any
    with_models: bool
    servers: McpServers
    seats: dict[str, Seat] = field(default_factory=dict)
    built: list[tuple[Any, list[Model]]] = field(default_factory=list)

    def add(self, teams: tuple[Team, ...], prefix: str, routing: Routing) -> str:
        """Seat the first of `teams`, which the others enclose, and return its entry's seat."""
        team = teams[0]
        if routing == "single":
            return self._add_single(teams, prefix)
        places = {
            name: self.add((member.team, *teams), f"{prefix}{name}/", member.team.routing)
            if member.team
            else self._add_agent(teams, prefix, member).name
            for name, member in members(team).items()
        }
        leader = members(team)[team.entry]
        if routing == "supervisor" and (leader.team or leader.graph is not None):
            raise UsageError(f"{team.entry} is a team or a graph, so it cannot supervise. Choose another entry.")
        for name, member in members(team).items():
            seat = self.seats[places[name]]
            # A supervisor hears of a failure anyway. Taking over the branch, it could delegate again without end.
            if not (routing == "supervisor" and member.agent.fallback == team.entry):
                seat.fallback = seat.fallback or places.get(member.agent.fallback or "")
            if member.team:
                continue
            # A graph with no way out would keep the thread for ever.
            seat.holds = not prefix and routing == "swarm" and (member.graph is None or bool(member.edges))
            if routing == "swarm":
                _give_edges(seat, team, places)
                continue
            seat.tools = _without_handoffs(member, seat.tools)
            if name == team.entry:
                _give_workers(seat, team, places)
        return places[team.entry]

    def _add_agent(self, teams: tuple[Team, ...], prefix: str, member: Member) -> Seat:
        agent = member.agent
        seat = Seat(
            name=prefix + agent.name,
            agent=agent,
            profile=_profile(member),
            prompt="\n\n".join(filter(None, [agent.prompt, instructions_of(teams[0], member, self.servers)])),
            limits=Limits(**{**DEFAULT_LIMITS, **teams[0].limits}),
            budgets=tuple(team.limits for team in reversed(teams)),
            models=self._models(agent, teams) if member.graph is None and self.with_models else [],
            tools=tools_of(teams[0], member, self.servers),
            guards=dict.fromkeys(
                [*agent.approve, *gated_by_servers(teams[0], member, self.servers)], Guard(approve=True)
            ),
            graph=member.graph,
        )
        self.seats[seat.name] = seat
        return seat

    def _add_single(self, teams: tuple[Team, ...], prefix: str) -> str:
        team = teams[0]
        everyone = list(_flatten(team, Guard()))
        agents = [member.agent for _, member, _ in everyone]
        merged: dict[str, Any] = {
            key: list(dict.fromkeys(name for agent in agents for name in getattr(agent, key)))
            for key in ("writes", "reads", "sends")
        }
        agent = Agent(
            team.entry,
            description=" ".join(agent.description for agent in agents),
            prompt="\n\n".join([_ALONE, *(f"# {a.name}: {a.description}\n{a.prompt}" for a in agents)]),
            examples=[example for agent in agents for example in agent.examples],
            timeouts={name: seconds for agent in agents for name, seconds in agent.timeouts.items()},
            model=members(team)[team.entry].agent.model,
            **merged,
        )
        seat = self._add_agent(teams, prefix, Member(agent))
        ways_in: dict[str, list[Guard]] = {}
        ways_to_notes: dict[tuple[str, str], list[Guard]] = {}
        for owner, member, way_in in everyone:
            tools = tools_of(owner, replace(member, agent=replace(member.agent, writes=())), self.servers)
            tools = _without_handoffs(member, tools)
            if way_in and not tools:
                raise _refused("single", f"{member.agent.name} is guarded, but has no tool to carry the guard")
            gated = {*member.agent.approve, *gated_by_servers(owner, member, self.servers)}
            if (told := instructions_of(owner, member, self.servers)) not in seat.prompt:
                seat.prompt += f"\n\n{told}"
            for name, tool in tools.items():
                held = seat.tools.setdefault(name, tool)
                if (held.source or held) != (tool.source or tool):
                    raise _refused("single", f'two different tools are called "{name}"')
                seat.guards[name] = seat.guards.get(name, Guard()) | Guard(approve=name in gated)
                ways_in.setdefault(name, []).append(way_in)
            own = member.agent
            for use, notes in (
                (READ_NOTE, (*own.reads, *own.writes)),
                (WRITE_NOTE, own.writes),
                (SEND_NOTE, own.sends),
            ):
                for note in notes:
                    ways_to_notes.setdefault((use, note), []).append(way_in)
                    seat.note_tools.setdefault(note, set()).update(tools)
        # What an unguarded agent also has needs no guard.
        for name, guards in ways_in.items():
            seat.guards[name] = reduce(or_, guards if all(guards) else [], seat.guards[name])
        seat.note_guards = {key: reduce(or_, guards) for key, guards in ways_to_notes.items() if all(guards)}
        return seat.name

    def _models(self, agent: Agent, teams: tuple[Team, ...]) -> list[Model]:
        """Agents that use the same model share its connections, and what has been learnt about it."""
        choice = choose(agent.model, teams, self.model)
        key = (choice.name, choice.provider, choice.settings, id(choice.chat_model))
        models = next((models for known, models in self.built if known == key), None)
        if models is None:
            self.built.append((key, models := build(choice, teams)))
        return models


def _without_handoffs(member: Member, tools: dict[str, Tool]) -> dict[str, Tool]:
    return {name: tool for name, tool in tools.items() if name not in member.own_handoffs.values()}


def _give_edges(seat: Seat, team: Team, places: dict[str, str]) -> None:
    name, everyone = seat.agent.name, members(team)
    ways, me = first_steps(team, name), everyone[name]
    for target in me.edges:
        about = everyone[target].agent.description
        description = me.described.get(target) or f"Transfer the conversation to {target}. {about}".strip()
        beyond = [
            f"{far} ({everyone[far].agent.description})"
            if steps[0] == target
            # Only the best way carries the description, which is what draws a request.
            else f"{far} (but prefer {me.way_to(steps[0])} for that)"
            for far, steps in ways.items()
            if far != target and target in steps
        ]
        if beyond:
            description += f" It can also pass the conversation on to: {'; '.join(beyond)}."
        offered = target not in me.own_handoffs
        called = me.way_to(target) if offered else transfer_name(target).replace(TRANSFER, "handoff_to_")
        tool = handoff_tool(seat.name, target, called, description)
        seat.edges[called] = Edge(target, places[target], tool, edge_guard(team, name, target), offered)
    seat.colleagues = tuple(
        _profile(member, me.way_to(ways[other][0]), ways[other][0]) if other in ways else _profile(member)
        for other, member in everyone.items()
        if other != name
    )


def _give_workers(seat: Seat, team: Team, places: dict[str, str]) -> None:
    workers = {name: members(team)[name] for name in paths_from(team, team.entry)}
    for name, worker in workers.items():
        description = f"Give {name} a task and get its report. {worker.agent.description}".strip()
        tool = handoff_tool(seat.name, name, transfer_name(name), description)
        seat.edges[tool.name] = Edge(name, places[name], tool, _way_in(team, name, "supervisor"))
    seat.colleagues = tuple(_profile(worker, transfer_name(name), name) for name, worker in workers.items())
    seat.supervision = {"decide": "tools", "report": "last", **team.supervisor}


def _flatten(team: Team, outer: Guard) -> Iterator[tuple[Team, Member, Guard]]:
    for name, member in members(team).items():
        way_in = outer | _way_in(team, name, "single")
        if member.graph is not None:
            raise _refused("single", f"{name} is a compiled graph, whose prompt and tools cannot be taken out")
        yield from _flatten(member.team, way_in) if member.team else [(team, member, way_in)]


def _way_in(team: Team, name: str, routing: Routing) -> Guard:
    guard = guards_into(team, name)
    if guard.ambiguous:
        raise _refused(routing, f"the edges into {guard.ambiguous} have different conditions, and it has no such edges")
    return guard


def _refused(routing: Routing, reason: str) -> UsageError:
    return UsageError(f"This team cannot run under {routing} routing: {reason}. Change that, or use swarm routing.")


def _profile(member: Member, via: str | None = None, through: str = "") -> Profile:
    agent = member.agent
    samples = [Sample(example) if isinstance(example, str) else Sample(**example) for example in agent.examples]
    if member.team:
        inner = (_profile(colleague) for colleague in members(member.team).values())
        samples += [Sample(sample.user) for profile in inner for sample in profile.examples]
    return Profile(agent.name, agent.description, tuple(samples), via, through)
