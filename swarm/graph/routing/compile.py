"""Seating a team as a swarm, under a supervisor, or as a single agent."""

from dataclasses import dataclass, field
from typing import Any

from swarm.graph import callers
from swarm.graph.handoff import handoff_tool
from swarm.graph.routing import single
from swarm.graph.seats import Edge, Role, Roster, Seat
from swarm.graph.typed_answer import TypedAnswer
from swarm.guardrails import Rule
from swarm.models.base import Model
from swarm.models.briefing import Profile, Sample
from swarm.models.choose import build, choose, require_prices
from swarm.support.errors import UsageError
from swarm.team.dependencies import Dependencies
from swarm.team.edges import edge_guard, first_steps, paths_from
from swarm.team.equipment import instructions_of, tools_of
from swarm.team.hooks import Hooks
from swarm.team.names import transfer_name
from swarm.team.remote import Remote
from swarm.team.settings import DEFAULT_LIMITS, Limits, Routing, routing_named
from swarm.team.spec import Member, Team, members
from swarm.tools.mcp.servers import McpServers
from swarm.tools.tool import TRANSFER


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
    entry = seating.add((team,), "", chosen, Hooks())
    seating.give_judges()
    fast = chosen == "swarm" and (team.fast_routing if fast_routing is None else fast_routing)
    roster = Roster(team, chosen, entry, seating.seats, fast, Dependencies(_dependencies_of(team)))
    for name in roster.seats.keys() & members(team).keys():
        roster.seats[name].router = roster.router
    for seat in (seat for seat in roster.seats.values() if isinstance(seat.graph, Remote)):
        seat.team_id, seat.team_entry = callers.team_id(roster), entry
        seat.graph.require_sdk()
        if with_models:
            seat.graph.token()
    limited = [seat for seat in roster.seats.values() if any("cost" in limits for limits in seat.budgets)]
    for seat in limited:
        require_prices(seat.models)
    return roster


def _dependencies_of(team: Team) -> Any:
    nested = (_dependencies_of(member.team) for member in members(team).values() if member.team)
    found = [one for one in (team._dependencies, *nested) if one is not None]
    if any(one is not found[0] for one in found):
        raise UsageError("Nested teams share one object for their dependencies, but these name different ones.")
    return found[0] if found else None


@dataclass
class _Seating:
    model: Any
    with_models: bool
    servers: McpServers
    seats: dict[str, Seat] = field(default_factory=dict)
    teams: list[tuple[Team, ...]] = field(default_factory=list)  # those around each seat
    built: list[tuple[Any, list[Model]]] = field(default_factory=list)

    def add(self, teams: tuple[Team, ...], prefix: str, routing: Routing, outer: Hooks) -> str:
        """Seat the first of `teams`, which the others enclose, and return its entry's seat."""
        team, hooks = teams[0], outer | teams[0]._hooks
        if routing != "swarm" and members(team)[team.entry].agent.human:
            raise UsageError(f"{team.entry} is a person, so it can be the entry only under swarm routing.")
        if routing == "single":
            return self._add_single(teams, prefix, hooks)
        places = {
            name: self.add((member.team, *teams), f"{prefix}{name}/", member.team.routing, hooks | member.hooks)
            if member.team
            else self._add_agent(teams, prefix, member, hooks).name
            for name, member in members(team).items()
        }
        leader = members(team)[team.entry]
        if routing == "supervisor" and leader.agent.a2a:
            raise UsageError(f"{team.entry} is a remote agent, so it cannot supervise. Choose another entry.")
        if routing == "supervisor" and (leader.team or leader.graph is not None):
            raise UsageError(f"{team.entry} is a team or a graph, so it cannot supervise. Choose another entry.")
        for name, member in members(team).items():
            seat = self.seats[places[name]]
            # A supervisor hears of a failure anyway. Taking over the branch, it could delegate again without end.
            if not (routing == "supervisor" and member.agent.fallback == team.entry):
                seat.fallback = seat.fallback or places.get(member.agent.fallback or "")
            if member.team:
                seat.roles.insert(0, Role(prefix + name, on_enter=member.code.on_enter))
                continue
            # A graph with no way out would keep the thread for ever.
            seat.holds = not prefix and routing == "swarm" and (member.graph is None or bool(member.edges))
            if routing == "swarm":
                _give_edges(seat, team, places)
                continue
            seat.tools = single.without_handoffs(member, seat.tools)
            if seat.output:  # it is the turn's output, whatever the supervisor goes on to say
                seat.hooks |= Hooks(output=leader.hooks.output)
            if member.agent.human:
                _lead_back(seat, team, places[team.entry])
            elif name == team.entry:
                _give_workers(seat, team, places)
        return places[team.entry]

    def _add_agent(self, teams: tuple[Team, ...], prefix: str, member: Member, outer: Hooks) -> Seat:
        agent = member.agent
        seat = Seat(
            name=prefix + agent.name,
            agent=agent,
            profile=_profile(member),
            prompt="",
            limits=Limits(**{**DEFAULT_LIMITS, **teams[0].limits}),
            budgets=tuple(team.limits for team in reversed(teams)),
            models=self._models(agent.model, teams)
            if member.graph is None and self.with_models and not agent.human
            else [],
            tools=tools_of(teams[0], member, self.servers),
            guards=single.tool_guards(teams[0], member, self.servers),
            graph=member.graph,
            roles=[Role(prefix + agent.name, member.code.prompt, member.code.on_enter)],
            server_instructions=[instructions_of(teams[0], member, self.servers)],
            hooks=outer | member.hooks,
            output=None if member.code.output is None else TypedAnswer(member.code.output),
        )
        if member.graph is not None and (outer.around_model or outer.around_tool):
            raise UsageError(
                f"{seat.name} makes its own calls, so the team's hooks cannot wrap them. Put them on the agents."
            )
        self.teams.append(teams)
        self.seats[seat.name] = seat
        return seat

    def _add_single(self, teams: tuple[Team, ...], prefix: str, outer: Hooks) -> str:
        everyone = single.parts_of(teams[0], self.servers)
        seat = self._add_agent(teams, prefix, Member(single.merged_agent(teams[0], everyone)), outer)
        single.equip(seat, everyone, self.servers)
        for part in (part for part in everyone if part.member.agent.human):
            person = self._add_agent(
                teams, prefix + part.name.removesuffix(part.member.agent.name), part.member, part.hooks
            )
            name, about = part.member.agent.name, part.member.agent.description
            tool = handoff_tool(
                seat.name, name, transfer_name(name), f"Transfer the conversation to {name}, a person. {about}"
            )
            seat.edges[tool.name] = Edge(name, person.name, tool, part.way_in)
            seat.colleagues += (_profile(part.member, tool.name, name),)
            _lead_back(person, part.owner, seat.name)
            person.fallback = seat.name
        return seat.name

    def give_judges(self) -> None:
        """A rule is judged by the model that it names, or else by that of the first agent that it guards."""
        judges: dict[Rule, list[Model]] = {}
        for seat, teams in zip(self.seats.values(), self.teams, strict=True):
            seat.judges = judges
            for rule in (*seat.hooks.input, *seat.hooks.output):
                if isinstance(rule, Rule) and rule not in judges and self.with_models:
                    judges[rule] = self._models(rule.model or seat.agent.model, teams)

    def _models(self, named: Any, teams: tuple[Team, ...]) -> list[Model]:
        """Agents that use the same model share its connections, and what has been learnt about it."""
        choice = choose(named, teams, self.model)
        key = (choice.name, choice.provider, choice.settings, id(choice.chat_model))
        models = next((models for known, models in self.built if known == key), None)
        if models is None:
            self.built.append((key, models := build(choice, teams)))
        return models


def _give_edges(seat: Seat, team: Team, places: dict[str, str]) -> None:
    name, everyone = seat.agent.name, members(team)
    ways, me = first_steps(team, name), everyone[name]
    for target in me.edges:
        about = everyone[target].agent.description
        if not (about and me.way_to(target) == TRANSFER + target):  # otherwise the tool's name says this
            about = f"Transfer the conversation to {target}. {about}".strip()
        description = me.described.get(target) or about
        beyond = [
            f"{far} ({everyone[far].agent.description})"
            if steps[0] == target
            # Only the best way carries the description, which is what draws a request.
            else f"{far} (but prefer {me.way_to(steps[0])} for that)"
            for far, steps in ways.items()
            if far != target and target in steps
        ]
        if beyond:
            description += f" It also leads on to: {'; '.join(beyond)}."
        offered = target not in me.own_handoffs
        called = me.way_to(target) if offered else transfer_name(target).replace(TRANSFER, "handoff_to_")
        tool = handoff_tool(seat.name, target, called, description)
        seat.edges[called] = Edge(target, places[target], tool, edge_guard(team, name, target), offered)
    seat.colleagues = tuple(
        _profile(member, me.way_to(ways[other][0]), ways[other][0]) if other in ways else _profile(member)
        for other, member in everyone.items()
        if other != name
    )


def _lead_back(person: Seat, team: Team, leader: str) -> None:
    """Where agents have no edges, a person's all lead to the seat that can pass the work on."""
    name = person.agent.name
    for target in dict.fromkeys([*members(team)[name].edges, team.entry]):
        tool = handoff_tool(person.name, target, transfer_name(target), "")
        person.edges[tool.name] = Edge(target, leader, tool, edge_guard(team, name, target))


def _give_workers(seat: Seat, team: Team, places: dict[str, str]) -> None:
    workers = {name: members(team)[name] for name in paths_from(team, team.entry)}
    for name, worker in workers.items():
        description = f"Give {name} a task and get its report. {worker.agent.description}".strip()
        tool = handoff_tool(seat.name, name, transfer_name(name), description)
        seat.edges[tool.name] = Edge(name, places[name], tool, single.way_in(team, name, "supervisor"))
    seat.colleagues = tuple(_profile(worker, transfer_name(name), name) for name, worker in workers.items())
    seat.supervision = {"decide": "tools", "report": "last", **team.supervisor}


def _profile(member: Member, via: str | None = None, through: str = "") -> Profile:
    agent = member.agent
    samples = [Sample(example) if isinstance(example, str) else Sample(**example) for example in agent.examples]
    if member.team:
        inner = (_profile(colleague) for colleague in members(member.team).values())
        samples += [Sample(sample.user) for profile in inner for sample in profile.examples]
    return Profile(agent.name, agent.description, tuple(samples), via, through)
