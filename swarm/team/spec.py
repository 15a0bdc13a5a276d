"""Agents and teams as data. Each field is also a key of the team file."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from swarm.errors import UsageError, nearest
from swarm.team.references import resolve
from swarm.team.settings import (
    Amount,
    Example,
    Limits,
    McpServer,
    ModelSettings,
    Routing,
    Supervision,
    check,
    check_fields,
)
from swarm.team.tool import TRANSFER, Thread, Tool, as_tool, handoff_target

# Providers allow 64 characters in a tool's name, and "transfer_to_" takes 12.
AGENT_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_-]{0,51}")
Condition = Callable[[Thread], Any]


@dataclass
class Agent:
    """One member of a team.

    description  What other agents see.
    prompt       Its instructions.
    tools        Functions, LangChain tools, or references: "get_time", "tools.py:refund", "package.module:lookup".
    mcp          Names of the team's MCP servers, whose tools it also gets.
    handoffs     One-way edges, added to the ring's.
    conditions   For an edge's target, a function of the Thread: True opens the edge, a string is the refusal.
    approve      Tools, and `transfer_to_*` handoffs, that need a yes.
    timeouts     Seconds for each tool that should not have `limits.tool_seconds`.
    examples     Requests that it should serve.
    model        A name, a table of model settings, or a LangChain chat model.
    fallback     The agent that takes over when this one keeps failing.
    route_only   It must hand off, and may not answer.
    hand_back    The thread returns to the entry once it has answered.
    context      It sees "all" of the thread, the "messages" without colleagues' tool traffic, or only its "task".
    writes       Notes that it may save with `write_note(name, text)`. It also reads these.
    reads        Notes that are shown to it.
    sends        Notes that it may give as its answer, word for word, with `send_note(name)`.
    team         Another team (a Team, a bundled name or a file), which is this member.
    graph        A compiled LangGraph agent, or a reference to one, which is this member.
    """

    name: str
    _: KW_ONLY
    description: str = ""
    prompt: str = ""
    tools: Sequence[Any] = ()
    mcp: Sequence[str] = ()
    handoffs: Sequence[str] = ()
    conditions: Mapping[str, str | Condition] = field(default_factory=dict)
    approve: Sequence[str] = ()
    timeouts: Mapping[str, Amount] = field(default_factory=dict)
    examples: Sequence[str | Example] = ()
    model: Any = None
    fallback: str | None = None
    route_only: bool = False
    hand_back: bool = False
    context: Literal["all", "messages", "task"] = "all"
    writes: Sequence[str] = ()
    reads: Sequence[str] = ()
    sends: Sequence[str] = ()
    team: Any = None
    graph: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not AGENT_NAME.fullmatch(self.name):
            raise UsageError(
                f"agents.{self.name} has a name that providers refuse. "
                "Use up to 52 ASCII letters, digits, _ and -, and start with a letter or digit."
            )
        check_fields(self, f"agents.{self.name}.")
        _check_model(self.model, f"agents.{self.name}.model")


@dataclass
class Team:
    """Agents and the edges between them.

    entry         Who starts a thread; by default the first agent.
    ring          Neighbours, the last and the first too, may transfer both ways.
    models        Settings for each model name that needs some.
    mcp           MCP servers by name.
    fast_routing  Route by embedding similarity, without a model call, where that is clear.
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

    def __post_init__(self) -> None:
        from swarm.team.validate import validate

        if not isinstance(self.agents, list | tuple) or not all(isinstance(a, Agent) for a in self.agents):
            raise UsageError("agents should be a list of Agent objects.")
        if not self.agents:
            raise UsageError("The team has no agents. Add a table such as [agents.helper].")
        check_fields(self, "", skip="agents")
        _check_model(self.model, "model")
        self.entry = self.entry or self.agents[0].name
        validate(self)

    @property
    def _folder(self) -> Path:
        return self.source.parent if self.source else Path.cwd()

    @cached_property
    def _served(self) -> dict[str, list[Tool]]:
        """The tools of each MCP server that has been started."""
        return {}

    @cached_property
    def _members(self) -> dict[str, "Member"]:
        return {agent.name: _member(self, agent) for agent in self.agents}


@dataclass(frozen=True)
class Member:
    """An agent with its references followed."""

    agent: Agent
    tools: dict[str, Tool]
    edges: tuple[str, ...]
    conditions: dict[str, Condition]
    team: Team | None
    graph: Any


def members(team: Team) -> dict[str, Member]:
    return team._members


def require(name: str, valid: Iterable[str], where: str, what: str) -> None:
    if name not in valid:
        raise UsageError(f'{where} names "{name}", which is not {what}. {nearest(name, valid)}')


def _member(team: Team, agent: Agent) -> Member:
    from swarm.team.load import load_member

    where, names = f"agents.{agent.name}", [member.name for member in team.agents]
    tools: dict[str, Tool] = {}
    edges = []
    if agent.name in team.ring:
        place = team.ring.index(agent.name)
        edges = [name for name in (team.ring[place - 1], team.ring[(place + 1) % len(team.ring)]) if name != agent.name]
    for target in agent.handoffs:
        require(target, names, f"{where}.handoffs", "an agent")
        edges.append(target)
    for item in agent.tools:
        found = resolve(item, team._folder, f"{where}.tools")
        if declared := handoff_target(found):
            require(declared, names, f"{where}.tools", "an agent")
            edges.append(declared)
            continue
        tool = as_tool(found, f"{where}.tools")
        if tool.name in tools:
            raise UsageError(f'{where}.tools has two tools called "{tool.name}". Rename or remove one.')
        if tool.name.startswith(TRANSFER):
            raise UsageError(f'{where}.tools: names that start with "{TRANSFER}" are kept for handoffs.')
        tools[tool.name] = tool
    if agent.name in edges:
        raise UsageError(f"{where}.handoffs names the agent itself. Remove it.")
    conditions = {
        target: resolve(condition, team._folder, f"{where}.conditions.{target}")
        for target, condition in agent.conditions.items()
    }
    nested = None if agent.team is None else load_member(agent.team, team._folder, f"{where}.team")
    graph = resolve(agent.graph, team._folder, f"{where}.graph")
    if nested or graph is not None:
        edges = []  # it holds no handoff tools, and gives the thread back to the entry when it has answered
    return Member(agent, tools, tuple(dict.fromkeys(edges)), conditions, nested, graph)


def _check_model(model: Any, where: str) -> None:
    if isinstance(model, Mapping):
        check(model, ModelSettings, where, ModelSettings)
    elif not (model is None or isinstance(model, str) or hasattr(model, "astream")):
        raise UsageError(f"{where} should be a name, a table of model settings or a chat model, not {model!r:.80}.")
