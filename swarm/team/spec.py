"""A team as data. Each field is also a key of the team file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, cast

from pydantic import Field

from swarm.support.errors import UsageError, nearest
from swarm.team.agent import Agent, check_model
from swarm.team.hooks import function_at, hooks_of, prompt_at
from swarm.team.kind import kind_of
from swarm.team.knowledge import sources_in
from swarm.team.loading.mcp_file import servers_from
from swarm.team.loading.references import resolve
from swarm.team.loading.team_file import find_team_file, read_team_file
from swarm.team.resolved import ResolvedAgent, require, resolve_agent
from swarm.team.settings import Guardrails, Limits, ModelSettings, Routing, Supervision, check_fields
from swarm.team.validate import validate
from swarm.tools.adapt.functions import as_tool
from swarm.tools.mcp.declaration import McpServer


@dataclass
class Team:
    """Agents and the edges between them.

    entry         Who starts a thread; by default the first agent.
    ring          Neighbours, the last and the first too, may transfer both ways.
    models        Settings for each model name that needs some.
    mcp           MCP servers by name.
    fast_routing  Route by embedding similarity, without a model call, where that is clear.
    guardrails, around_model, around_tool  As on an agent, for all of them.
    prompt, tools, approve, knowledge      What all its agents with a model share. The prompt comes before their own.
    dependencies  An object for `Thread.dependencies`, or a function that makes it once.
    version       Recorded with each turn. By default, a digest of the team.
    source        The file that the team came from. References are relative to its folder.
    """

    agents: Sequence[Agent]
    _: KW_ONLY
    entry: str = ""
    ring: Sequence[str] = ()
    routing: Routing = "swarm"
    model: Any = None
    models: Mapping[str, ModelSettings] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    supervisor: Supervision = field(default_factory=Supervision)
    mcp: Mapping[str, McpServer] = field(default_factory=dict)
    fast_routing: bool = False
    embedding_model: str | None = None
    name: str = "team"
    source: Path | None = None
    guardrails: Guardrails = field(default_factory=Guardrails)
    around_model: Sequence[Any] = ()
    around_tool: Sequence[Any] = ()
    dependencies: Any = None
    version: Annotated[str, Field(max_length=100)] = ""
    prompt: Any = ""
    tools: Sequence[Any] = ()
    approve: Sequence[str] = ()
    knowledge: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.agents, list | tuple) or not all(isinstance(a, Agent) for a in self.agents):
            raise UsageError("agents should be a list of Agent objects.")
        if not self.agents:
            raise UsageError("The team has no agents. Add a table such as [agents.helper].")
        if isinstance(given := cast(object, self.mcp), str | os.PathLike):
            self.mcp = servers_from(given, self._folder)
        check_fields(self, "", skip="agents")
        check_model(self.model, "model")
        self.entry = self.entry or self.agents[0].name
        self._hooks = hooks_of(self, self._folder, "")
        self._dependencies = resolve(self.dependencies, self._folder, "dependencies")
        self._prompt = prompt_at(self.prompt, self._folder, "prompt")
        self._knowledge = sources_in(self.knowledge, self._folder, "knowledge")
        self._tools = [resolve(tool, self._folder, "tools") for tool in self.tools]
        for name in self.approve:
            require(name, [as_tool(tool, "tools").name for tool in self._tools], "approve", "one of the team's tools")
        if callable(self._dependencies):
            function_at(self._dependencies, self._folder, "dependencies")
        validate(self)
        if not any(member.team or member.kind.uses_model for member in self._members.values()):
            for key in (key for key in ("prompt", "tools", "knowledge") if getattr(self, key)):
                raise UsageError(f"{key} has no effect, since no agent of the team has a model. Remove it.")

    @property
    def _folder(self) -> Path:
        return self.source.parent if self.source else Path.cwd()

    @cached_property
    def _members(self) -> dict[str, ResolvedAgent]:
        return {agent.name: _member(self, agent) for agent in self.agents}


def members(team: Team) -> dict[str, ResolvedAgent]:
    return team._members


def has_memory(team: Team) -> bool:
    """Whether the team, or one nested in it, needs to know its user."""
    return any(one.agent.memory or (one.team and has_memory(one.team)) for one in members(team).values())


def folders_of(team: Team) -> list[Path]:
    """The folders of knowledge that the team names, with those of the teams nested in it."""
    sources = list(team._knowledge)
    for one in members(team).values():
        sources += folders_of(one.team) if one.team else one.knowledge
    return list(dict.fromkeys(source for source in sources if isinstance(source, Path)))


def team_from_tables(data: dict[str, Any], source: Path) -> Team:
    _known_keys(data, Team, "", "source")
    tables = data.pop("agents", {})
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise UsageError("agents should hold a table for each agent, such as [agents.helper].")
    for name, table in tables.items():
        _known_keys(table, Agent, f"agents.{name}.", "name")
    data.setdefault("name", source.parent.name if source.stem == "team" else source.stem)
    return Team([Agent(name, **table) for name, table in tables.items()], source=source, **data)


def _known_keys(table: dict[str, Any], kind: type, prefix: str, hidden: str) -> None:
    keys = [field.name for field in fields(kind) if field.name != hidden]
    for key in table:
        if key not in keys:
            misplaced = prefix and key in {field.name for field in fields(Team)} - {"name", "source"}
            advice = "It belongs at the top of the file, above the first table." if misplaced else nearest(key, keys)
            raise UsageError(f"{prefix}{key} is not a known key. {advice}")


def _member(team: Team, agent: Agent) -> ResolvedAgent:
    where = f"agents.{agent.name}"
    nested = None if agent.team is None else _nested_team(agent.team, team._folder, f"{where}.team")
    if team._tools and nested:
        tools = [*(tool for tool in team._tools if tool not in nested._tools), *nested._tools]
        nested = replace(nested, tools=tools, approve=[*team.approve, *nested.approve])
    elif team._tools and kind_of(agent, team._folder, where).uses_model and not agent.route_only:
        own = [resolve(tool, team._folder, f"{where}.tools") for tool in agent.tools]
        tools = [*(tool for tool in team._tools if tool not in own), *own]
        agent = replace(agent, tools=tools, approve=list(dict.fromkeys([*team.approve, *agent.approve])))
    return replace(resolve_agent(agent, team, team._folder, where), team=nested)


def _nested_team(team: Any, folder: Path, where: str) -> Team:
    if isinstance(team, Team):
        return team
    if not isinstance(team, str | os.PathLike):
        raise UsageError(f"{where} should be a bundled team's name or a team file, not {team!r:.80}.")
    try:
        return read_team_file(find_team_file(os.fspath(team), folder), team_from_tables)
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from error
