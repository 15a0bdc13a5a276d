"""Every tool that an agent runs: its own, its MCP servers', and the one that writes notes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from swarm.support.errors import ToolError, UsageError
from swarm.team.resolved import ResolvedAgent
from swarm.team.spec import Team
from swarm.team.validate import check_tool_names
from swarm.tools.mcp.offers import Offer, safe_names, with_hash
from swarm.tools.mcp.servers import McpServers
from swarm.tools.tool import NOTE_PLACEHOLDER, WRITE_NOTE, Arguments, Thread, Tool


@dataclass(frozen=True)
class ServerTool:
    """An MCP tool as one agent has it. `name` differs from the tool's own where that would clash."""

    server: str
    tool: Tool
    name: str
    destructive: bool
    gated: bool

    def renamed(self) -> Tool:
        if self.name == self.tool.name:
            return self.tool
        # Two servers of one kind give the same description, so say which server this is.
        return replace(self.tool, name=self.name, description=f"On {self.server}: {self.tool.description}")


def tools_of(member: ResolvedAgent) -> dict[str, Tool]:
    return member.tools | ({WRITE_NOTE: _note_writer(member.agent.writes)} if member.agent.writes else {})


def server_tools(team: Team, member: ResolvedAgent, servers: McpServers) -> list[ServerTool]:
    approve, offers = member.agent.approve, _offers(team, member, servers)
    names = _distinct_names([(server, tool) for server in offers for tool in offers[server].tools], member.tools)
    served = []
    for server, offer in offers.items():
        rule = team.mcp[server].get("approve")
        for tool in offer.tools:
            name, destructive = names[tool.source], tool.name in offer.destructive
            by_rule = {"all": True, "writes": tool.name not in offer.read_only, "destructive": destructive, None: False}
            # If `approve` has a name that several servers use, it covers all of those tools.
            gated = by_rule[rule] or name in approve or tool.name in approve
            served.append(ServerTool(server, tool, name, destructive, gated))
    return served


def with_server_tools(agents: Sequence[tuple[Team, ResolvedAgent]], servers: McpServers) -> list[ResolvedAgent]:
    """The agents with their MCP servers' tools as their own, named so that one member can hold them all.

    They keep the servers' instructions, and their `approve`, `timeouts` and `examples` follow the new names.
    """
    rows = [(team, member, server_tools(team, member, servers)) for team, member in agents]
    names = _distinct_names(
        [(one.server, one.tool) for *_, served in rows for one in served],
        [name for _, member in agents for name in member.tools],
    )
    equipped, told = [], set[str]()
    for team, member, served in rows:
        if member.agent.mcp:
            _check_names(team, member, served)
            shared = {one.name: replace(one, name=names[one.tool.source]) for one in served}
            texts = [text for text in _instructions(team, member, servers, list(shared.values())) if text not in told]
            told.update(texts)
            member = _with_tools(member, shared, texts)
        equipped.append(member)
    return equipped


def _with_tools(member: ResolvedAgent, served: dict[str, ServerTool], instructions: list[str]) -> ResolvedAgent:
    """`served` is keyed by the names that the agent's settings use."""

    def new(name: str) -> str:
        return served[name].name if name in served else name

    agent = member.agent
    theirs = {*served, *(one.tool.name for one in served.values())} - set(member.tools)
    gated = [one.name for one in served.values() if one.gated]
    examples: list[Any] = [
        {**example, "tool": new(example["tool"])} if not isinstance(example, str) and "tool" in example else example
        for example in agent.examples
    ]
    agent = replace(
        agent,
        mcp=(),
        approve=[*(name for name in agent.approve if name not in theirs), *gated],
        timeouts={new(name): seconds for name, seconds in agent.timeouts.items()},
        examples=examples,
        background=[*map(new, agent.background)],
        show=[*map(new, agent.show)],
    )
    tools = member.tools | {one.name: one.renamed() for one in served.values()}
    code = replace(member.code, approve_if={new(name): gate for name, gate in member.code.approve_if.items()})
    return replace(member, agent=agent, tools=tools, code=code, server_instructions=tuple(instructions))


def _offers(team: Team, member: ResolvedAgent, servers: McpServers) -> dict[str, Offer]:
    return {server: servers.offer(server, team.mcp[server], team._folder) for server in member.agent.mcp}


def _distinct_names(offered: list[tuple[str, Tool]], own: Iterable[str]) -> dict[Any, str]:
    """A unique name for each MCP tool, by its source. A name that clashes gets its server's name as a prefix."""
    sources: dict[str, set[Any]] = defaultdict(set, {name: {None} for name in own})
    for _, tool in offered:
        sources[tool.name].add(tool.source)
    names = {tool.source: tool.name for _, tool in offered if len(sources[tool.name]) == 1}
    taken = set(sources)
    for server, tool in sorted(offered, key=lambda pair: (pair[0], pair[1].name)):
        if tool.source not in names:
            [name] = safe_names([f"{server}_{tool.name}"]).values()
            while name in taken:
                name = with_hash(name, server + name)
            names[tool.source] = name
            taken.add(name)
    return names


def _check_names(team: Team, member: ResolvedAgent, served: list[ServerTool]) -> None:
    agent = member.agent
    where = f"{team.source}: agents.{agent.name}" if team.source else f"agents.{agent.name}"
    tools = [*member.tools, *(one.name for one in served)]
    clashing = {one.tool.name for one in served} - set(tools)
    examples = [example.get("tool") for example in agent.examples if not isinstance(example, str)]
    keys = {key: getattr(agent, key) for key in ("timeouts", "approve_if", "background", "show")}
    for key, named in (keys | {"examples": examples}).items():
        for name in sorted(clashing.intersection(named)):
            choices = " or ".join(f'"{one.name}"' for one in served if one.tool.name == name)
            raise UsageError(f'{where}.{key} names "{name}", which several of its servers have. Write {choices}.')
    check_tool_names(member, [*tools, *clashing.intersection(agent.approve)], where)


def _instructions(team: Team, member: ResolvedAgent, servers: McpServers, served: list[ServerTool]) -> list[str]:
    texts = []
    for server, offer in _offers(team, member, servers).items():
        if offer.instructions:
            changed = [one for one in served if one.server == server and one.name != one.tool.name]
            names = "".join(f"\nIts tool {one.tool.name} is called {one.name} here." for one in changed)
            texts.append(f'The MCP server "{server}" says this about its tools:\n{offer.instructions}{names}')
    return texts


def _note_writer(names: Sequence[str]) -> Tool:
    async def run(arguments: Arguments, thread: Thread) -> str:
        if arguments["text"].strip() == NOTE_PLACEHOLDER:
            raise ToolError("The note was not changed. Give its whole text, not the placeholder.")
        thread.notes[arguments["name"]] = arguments["text"]
        return f'Saved the note "{arguments["name"]}" ({len(arguments["text"]):,} characters).'

    properties = {"name": {"type": "string", "enum": list(names)}, "text": {"type": "string"}}
    description = "Save a note, in place of any earlier one of that name, for the colleagues who read it."
    parameters = {"type": "object", "properties": properties, "required": [*properties]}
    return Tool(WRITE_NOTE, description, parameters, run, access="write")
