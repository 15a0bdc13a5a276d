"""What a replay needs to know of a team's models and MCP servers, without reaching any of them."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from swarm.comparison.replay.recording import secrets_in
from swarm.graph.roster import Roster
from swarm.knowledge.files import digest_of
from swarm.models.base import Listener, Model, ModelReply, Request
from swarm.support.errors import UsageError
from swarm.support.text import to_json
from swarm.tools.mcp.declaration import McpServer
from swarm.tools.mcp.offers import Offer
from swarm.tools.mcp.servers import McpServers
from swarm.tools.mcp.settings import prepare
from swarm.tools.tool import Tool

_SENT_SETTINGS = ("name", "temperature", "max_tokens", "max_completion_tokens")


class ReplayedModel(Model):
    """Has a recorded model's window and abilities, since they shape requests. The tape gives its replies."""

    briefed = False

    async def attempt(self, request: Request, on_text: Listener) -> ModelReply:
        raise UsageError("A replay asks no model.")


def models_of(roster: Roster) -> dict[str, list[dict[str, Any]]]:
    return {
        user: [
            {"name": one.name, "origin": one.origin, "window": one.window, "schemas": one.takes_response_format}
            | {"briefed": getattr(one, "briefed", False), "may_claim_falsely": one.may_claim_falsely}
            | {"one_at_a_time": one.one_at_a_time}
            for one in models
        ]
        for user, models in _users_of_models(roster).items()
    }


def use_replayed_models(roster: Roster, recorded: dict[str, list[dict[str, Any]]]) -> None:
    replayed: dict[str, list[Model]] = {}
    for user in _users_of_models(roster):
        replayed[user] = []
        for facts in recorded.get(user) or [{"name": "none", "origin": "", "window": None, "schemas": False}]:
            replayed[user].append(model := ReplayedModel(facts["name"], facts["origin"], {}, facts["window"]))
            model.takes_response_format, model.briefed = facts["schemas"], facts.get("briefed", False)
            model.may_claim_falsely = facts.get("may_claim_falsely", False)
            model.one_at_a_time = facts.get("one_at_a_time", True)
    for member in roster.members.values():
        member.models = replayed.get(member.name, [])
        member.judges = {rule: replayed[f"rule: {rule.rule}"] for rule in member.judges}


def _users_of_models(roster: Roster) -> dict[str, list[Model]]:
    members = roster.members.values()
    judges = {f"rule: {rule.rule}": models for member in members for rule, models in member.judges.items()}
    return {member.name: member.models for member in members if member.models} | judges


def settings_of(roster: Roster) -> dict[str, list[str]]:
    """By agent, tool or router: the settings that would change its answer but are not part of its request."""
    team, settings = roster.team, dict[str, list[str]]()
    digest = cache(digest_of)
    for member in roster.members.values():
        named = member.agent.model or team.model
        table = {**team.models.get(named, {}), "name": named} if isinstance(named, str) else named
        if isinstance(table, Mapping):
            settings[member.name] = [f"model: {to_json({key: table[key] for key in _SENT_SETTINGS if key in table})}"]
        settings |= {f"the tool {name}": ["direct: true"] for name, tool in member.tools.items() if tool.direct}
        folders = [f"pages: {digest(source)}" for source, _ in member.knowledge if isinstance(source, Path)]
        settings[f"knowledge of {member.name}"] = [*folders, f"embedding_model: {team.embedding_model}"]
    examples = [(member.profile, member.colleagues) for member in roster.members.values()]
    parts = [f"examples and edges: {_digest(repr((examples, team.embedding_model)).encode())}"]
    if path := roster.router.path:
        with suppress(OSError):  # Git may change its line ends.
            parts.append(f"learnt router: {_digest(b''.join(path.read_bytes().splitlines()))}")
    return settings | {f"{use} of {name}": parts for use in ("fast routing", "briefing") for name in roster.members}


def own_names(roster: Roster) -> Iterator[str]:
    """The names of agents, tools and handoffs, and the keys in the schemas of arguments and answers."""
    for member in roster.members.values():
        yield from (member.name, member.agent.name, *member.tools, *member.edges)
        yield from (edge.tool.name for edge in member.edges.values())
        yield from _keys_in(
            [[tool.parameters for tool in member.tools.values()], member.output and member.output.schema]
        )


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys_in(item)


class RecordingServers(McpServers):
    """Real servers, whose offers are noted for a recording."""

    def __init__(self) -> None:
        super().__init__()
        self.noted: dict[str, dict[str, Any]] = {}
        self.secrets: set[str] = set()

    def offer(self, name: str, server: McpServer, folder: Path) -> Offer:
        offer = super().offer(name, server, folder)
        if (variant := _variant(server)) not in self.noted.setdefault(name, {}):
            settings, _ = prepare(name, server, folder)
            self.secrets |= secrets_in({**settings.get("env", {}), **settings.get("headers", {})})
            self.noted[name][variant] = {
                "tools": [[tool.name, tool.description, tool.parameters] for tool in offer.tools],
                "instructions": offer.instructions,
                "destructive": sorted(offer.destructive),
                "read_only": sorted(offer.read_only),
            }
        return offer


class ReplayedServers(McpServers):
    """Offers what the recorded servers did."""

    def __init__(self, noted: dict[str, dict[str, Any]]) -> None:
        super().__init__()
        self._noted = noted

    def offer(self, name: str, server: McpServer, folder: Path) -> Offer:
        if not (variants := self._noted.get(name)):
            raise UsageError(f'The MCP server "{name}" is not in the recording. Record again.')
        # A command's path may differ from one machine to the next.
        variant = _variant(server) if _variant(server) in variants else next(iter(variants))
        if not variant.startswith(_variant(server).partition(" ")[0]):
            raise UsageError(f"mcp.{name}.tools has changed since the recording was made. Record again.")
        noted = variants[variant]
        tools = [
            Tool(tool, description, parameters, _never_run, source=(name, variant, tool))
            for tool, description, parameters in noted["tools"]
        ]
        return Offer(tools, noted["instructions"], set(noted["destructive"]), set(noted["read_only"]))


async def _never_run(*_: Any) -> NoReturn:
    raise UsageError("A replay runs no tool.")


def _variant(server: McpServer) -> str:
    """Nested teams may each have a server of one name."""
    return " ".join(_digest(json.dumps(part, sort_keys=True).encode()) for part in (server.get("tools"), server))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
