"""Compiling a team into a roster: as a swarm, under a supervisor, or as a single agent."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from swarm.graph.calls.handoff import handoff_tool
from swarm.graph.roster import Edge, Member, Role, Roster
from swarm.graph.routing import single
from swarm.graph.routing.learnt import RouterFile
from swarm.guardrails import Rule
from swarm.models.base import Model
from swarm.models.briefing import Profile, Sample
from swarm.models.choose import build, choose, require_prices
from swarm.support.errors import UsageError
from swarm.team.agent_tools import tools_of, with_server_tools
from swarm.team.dependencies import Dependencies
from swarm.team.edges import Guard, edge_guard, first_steps, paths_from
from swarm.team.hooks import Hooks
from swarm.team.kind import kind_of
from swarm.team.names import transfer_name
from swarm.team.resolved import ResolvedAgent
from swarm.team.settings import DEFAULT_LIMITS, Limits, Routing, routing_named
from swarm.team.spec import Team, members
from swarm.team.typed_answer import TypedAnswer
from swarm.tools.knowledge import SEARCH_KNOWLEDGE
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
    compiler = _Compiler(model, with_models, servers or McpServers())
    entry = compiler.add((team,), "", chosen, Hooks())
    compiler.give_judges()
    fast = chosen == "swarm" and (team.fast_routing if fast_routing is None else fast_routing)
    roster = Roster(team, chosen, entry, compiler.members, RouterFile(team), fast, Dependencies(_dependencies_of(team)))
    for name in roster.members.keys() & members(team).keys():
        roster.members[name].learnt = roster.router.target
    has_knowledge = any(member.knowledge for member in roster.members.values())
    purpose = " ".join(_descriptions(team))
    for member in roster.members.values():
        member.purpose = purpose
        member.cites = has_knowledge and member.kind.uses_model
        if member.knowledge and not member.agent.route_only:
            if SEARCH_KNOWLEDGE.name in member.tools:
                raise UsageError(
                    f'{member.name} has knowledge, which needs the name "{SEARCH_KNOWLEDGE.name}" for a tool.'
                )
            member.tools[SEARCH_KNOWLEDGE.name] = SEARCH_KNOWLEDGE
        member.kind.require_setup(with_keys=with_models)
        if "user_cost" in roster.daily_limits or any("cost" in limits for limits in member.budgets):
            require_prices(member.models)
    return roster


def _descriptions(team: Team) -> Iterator[str]:
    for resolved in members(team).values():
        if description := resolved.agent.description.strip():
            yield description
        elif resolved.team:
            yield from _descriptions(resolved.team)


def _dependencies_of(team: Team) -> Any:
    nested = (_dependencies_of(resolved.team) for resolved in members(team).values() if resolved.team)
    found = [one for one in (team._dependencies, *nested) if one is not None]
    if any(one is not found[0] for one in found):
        raise UsageError("Nested teams share one object for their dependencies, but these name different ones.")
    return found[0] if found else None


@dataclass
class _Compiler:
    model: Any
    with_models: bool
    servers: McpServers
    members: dict[str, Member] = field(default_factory=dict)
    teams: list[tuple[Team, ...]] = field(default_factory=list)  # For each member, the teams around it.
    built: list[tuple[Any, list[Model]]] = field(default_factory=list)

    def add(self, teams: tuple[Team, ...], prefix: str, routing: Routing, outer: Hooks) -> str:
        """Add the first of `teams`, which the others enclose, and return the name of its entry's member."""
        team, hooks = teams[0], outer | teams[0]._hooks
        leader = members(team)[team.entry]
        if routing != "swarm" and leader.kind.under_single == "beside":
            raise UsageError(f"{team.entry} is {leader.kind.noun}, so it can be the entry only under swarm routing.")
        if routing == "supervisor":  # A report may be passed on word for word, and only its worker can make it true.
            hooks |= Hooks(claims=leader.hooks.claims)
        if routing == "single":
            return self._add_single(teams, prefix, hooks)
        places = {
            name: self.add((resolved.team, *teams), f"{prefix}{name}/", resolved.team.routing, hooks | resolved.hooks)
            if resolved.team
            else self._add_agent(teams, prefix, resolved, hooks).name
            for name, resolved in members(team).items()
        }
        if routing == "supervisor" and not leader.kind.uses_model:
            raise UsageError(f"{team.entry} is {leader.kind.noun}, so it cannot supervise. Choose another entry.")
        for name, resolved in members(team).items():
            member = self.members[places[name]]
            # A supervisor is told of a failure anyway. As the fallback, it could delegate again without end.
            if not (routing == "supervisor" and resolved.agent.fallback == team.entry):
                member.fallback = member.fallback or places.get(resolved.agent.fallback or "")
            if resolved.team:
                member.roles.insert(0, Role(prefix + name, on_enter=resolved.code.on_enter))
                continue
            # One that runs itself and has no edge would keep the thread for ever.
            member.holds = not prefix and routing == "swarm" and (not resolved.kind.runs_itself or bool(resolved.edges))
            if routing == "swarm":
                _give_edges(member, team, places)
                continue
            member.tools = single.without_handoffs(resolved, member.tools)
            if member.output:  # A typed answer becomes the turn's output, so the supervisor's guardrails check it.
                member.hooks |= Hooks(output=leader.hooks.output)
            if resolved.kind.is_staff:
                _lead_back(member, team, places[team.entry])
            elif name == team.entry:
                _give_workers(member, team, places)
        return places[team.entry]

    def _add_agent(self, teams: tuple[Team, ...], prefix: str, resolved: ResolvedAgent, outer: Hooks) -> Member:
        [resolved] = with_server_tools([(teams[0], resolved)], self.servers)
        agent = resolved.agent
        member = Member(
            name=prefix + agent.name,
            agent=agent,
            kind=resolved.kind,
            profile=_profile(resolved),
            limits=Limits(**{**DEFAULT_LIMITS, **teams[0].limits}),
            budgets=tuple(team.limits for team in reversed(teams)),
            models=self._models(agent.model, teams) if resolved.kind.uses_model and self.with_models else [],
            tools=tools_of(resolved),
            guards=single.tool_guards(resolved),
            client_guard=Guard() if agent.client_tools else None,
            roles=[Role(prefix + agent.name, resolved.code.prompt, resolved.code.on_enter)],
            server_instructions=list(resolved.server_instructions),
            hooks=outer | resolved.hooks,
            output=None if resolved.code.output is None else TypedAnswer(resolved.code.output),
        )
        if resolved.kind.runs_itself and (outer.around_model or outer.around_tool):
            raise UsageError(
                f"{member.name} makes its own calls, so the team's hooks cannot wrap them. Put them on the agents."
            )
        if resolved.hooks.claims and not resolved.kind.uses_model:
            raise UsageError(
                f"{member.name} is {resolved.kind.noun}, whose actions the thread does not show, so no_false_claims "
                "cannot check it. Take that guardrail off it."
            )
        if resolved.kind.uses_model:
            member.roles[:0] = [Role("the team", team._prompt) for team in reversed(teams) if team._prompt]
            shared = [source for team in teams for source in team._knowledge if not agent.route_only]
            member.knowledge = [(source, Guard()) for source in (*resolved.knowledge, *shared)]
        self.teams.append(teams)
        self.members[member.name] = member
        return member

    def _add_single(self, teams: tuple[Team, ...], prefix: str, outer: Hooks) -> str:
        everyone = single.parts_of(teams[0], self.servers)
        merged = single.merged_agent(teams[0], everyone)
        kind = kind_of(merged, teams[0]._folder, merged.name)
        member = self._add_agent(teams, prefix, ResolvedAgent(merged, kind), outer)
        single.equip(member, everyone)
        tools = {tool.name: tool for part in everyone for tool in _profile(part.resolved).tools}
        folders = tuple(dict.fromkeys(source for source, _ in member.knowledge if isinstance(source, Path)))
        member.profile = replace(
            member.profile, tools=tuple(tools.values()), folders=folders, has_knowledge=bool(member.knowledge)
        )
        for part in (part for part in everyone if part.resolved.kind.under_single == "beside"):
            name, about = part.resolved.agent.name, part.resolved.agent.description
            other = self._add_agent(teams, prefix + part.name.removesuffix(name), part.resolved, part.hooks)
            description = f"Transfer the conversation to {name}, {other.kind.noun}. {about}"
            tool = handoff_tool(member.name, name, transfer_name(name), description)
            member.edges[tool.name] = Edge(name, other.name, tool, part.way_in)
            member.colleagues += (_profile(part.resolved, tool.name, name),)
            _lead_back(other, part.owner, member.name)
            other.fallback = member.name
        return member.name

    def give_judges(self) -> None:
        """A rule is judged by the model that it names, or else by that of the first agent that it guards."""
        judges: dict[Rule, list[Model]] = {}
        placed = zip(self.members.values(), self.teams, strict=True)
        # Members without a model come last, or they would bring in the default model as the judge.
        for member, teams in sorted(placed, key=lambda one: not one[0].models):
            member.judges = judges
            for rule in (*member.hooks.input, *member.hooks.output):
                if isinstance(rule, Rule) and rule not in judges and self.with_models:
                    judges[rule] = self._models(rule.model or member.agent.model, teams)

    def _models(self, named: Any, teams: tuple[Team, ...]) -> list[Model]:
        """Agents that use the same model share its connections, and what has been learnt about it."""
        choice = choose(named, teams, self.model)
        key = (choice.name, choice.provider, choice.settings, id(choice.chat_model))
        models = next((models for known, models in self.built if known == key), None)
        if models is None:
            self.built.append((key, models := build(choice, teams)))
        return models


def _give_edges(member: Member, team: Team, places: dict[str, str]) -> None:
    name, everyone = member.agent.name, members(team)
    ways, me = first_steps(team, name), everyone[name]
    for target in me.edges:
        about = everyone[target].agent.description
        if not (about and me.way_to(target) == TRANSFER + target):  # Otherwise the tool's name says enough.
            about = f"Transfer the conversation to {target}. {about}".strip()
        description = me.described.get(target) or about
        beyond = [
            f"{far} ({everyone[far].agent.description})"
            if steps[0] == target
            # A description attracts requests, so only the best way to an agent has it.
            else f"{far} (but prefer {me.way_to(steps[0])} for that)"
            for far, steps in ways.items()
            if far != target and target in steps
        ]
        if beyond:
            description += f" It also leads on to: {'; '.join(beyond)}."
        offered = target not in me.own_handoffs
        called = me.way_to(target) if offered else transfer_name(target).replace(TRANSFER, "handoff_to_")
        tool = handoff_tool(member.name, target, called, description)
        member.edges[called] = Edge(target, places[target], tool, edge_guard(team, name, target), offered)
    member.colleagues = tuple(
        _profile(resolved, me.way_to(ways[other][0]), ways[other][0]) if other in ways else _profile(resolved)
        for other, resolved in everyone.items()
        if other != name
    )


def _lead_back(other: Member, team: Team, leader: str) -> None:
    """Under a routing without edges, all of this member's edges lead to the one who can pass the work on."""
    name = other.agent.name
    for target in dict.fromkeys([*members(team)[name].edges, team.entry]):
        tool = handoff_tool(other.name, target, transfer_name(target), "")
        other.edges[tool.name] = Edge(target, leader, tool, edge_guard(team, name, target))


def _give_workers(member: Member, team: Team, places: dict[str, str]) -> None:
    workers = {name: members(team)[name] for name in paths_from(team, team.entry)}
    for name, worker in workers.items():
        description = f"Give {name} a task and get its report. {worker.agent.description}".strip()
        tool = handoff_tool(member.name, name, transfer_name(name), description)
        member.edges[tool.name] = Edge(name, places[name], tool, single.way_in(team, name, "supervisor"))
    member.colleagues = tuple(_profile(worker, transfer_name(name), name) for name, worker in workers.items())
    member.supervision = {"decide": "tools", "report": "last", **team.supervisor}


def _profile(resolved: ResolvedAgent, via: str | None = None, through: str = "") -> Profile:
    agent = resolved.agent
    samples = [Sample(example) if isinstance(example, str) else Sample(**example) for example in agent.examples]
    if resolved.team:
        inner = (_profile(colleague) for colleague in members(resolved.team).values())
        samples += [Sample(sample.user) for profile in inner for sample in profile.examples]
    tools = tuple(tool for name, tool in resolved.tools.items() if name not in resolved.own_handoffs.values())
    folders = tuple(source for source in resolved.knowledge if isinstance(source, Path))
    return Profile(
        agent.name,
        agent.description,
        tuple(samples),
        via,
        through,
        tools,
        folders,
        is_person=resolved.kind.is_staff,
        has_knowledge=bool(resolved.knowledge),
        has_mcp_tools=bool(agent.mcp),
    )
