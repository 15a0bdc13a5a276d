"""The tools that a client brings, and the ids under which it is given their calls."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from swarm.graph.calls.client import require_usable
from swarm.graph.requests import MAX_CUSTOMER_CHARACTERS, FromClient
from swarm.graph.roster import Roster
from swarm.server.clients.history import THREAD_PREFIX, digest
from swarm.support.errors import UsageError
from swarm.support.text import to_json

NO_TAKER = "The request's tools were not offered, because no agent of the team has client_tools = true."
_WITH_THREAD = re.compile(r"call_([0-9a-f]{24})_(\w+)")


class Function(BaseModel, extra="allow"):
    name: str = ""
    description: str | None = None
    parameters: dict[str, Any] | None = None

    def declared(self) -> dict[str, Any]:
        parameters = self.parameters or {"type": "object", "properties": {}}
        return {"name": self.name, "description": self.description or "", "parameters": parameters}


def brought(roster: Roster, tools: Sequence[Function], results: dict[str, str], is_customer: bool) -> FromClient:
    """What the team is given of a request's tools and results."""
    declared = [tool.declared() for tool in tools] if roster.takes_client_tools else []
    require_usable(roster, declared)
    if is_customer and len(to_json(declared)) > MAX_CUSTOMER_CHARACTERS:
        raise UsageError(f"A customer's tools may take {MAX_CUSTOMER_CHARACTERS:,} characters at most, as JSON.")
    return FromClient(declared, {call_named_by(name): text for name, text in results.items()}, is_customer)


def key_of_results(client: FromClient) -> str:
    """It leaves their text out, since a guardrail may redact that."""
    return f"results:{digest(sorted(client.results))}"


def call_id_in(thread_id: str, call: str) -> str:
    """For a client that names no thread. It fits the 40 characters that OpenAI allows."""
    return f"call_{thread_id.removeprefix(THREAD_PREFIX)}_{call}"


def thread_of_call(name: str) -> str | None:
    return THREAD_PREFIX + found[1] if (found := _WITH_THREAD.fullmatch(name)) else None


def call_named_by(name: str) -> str:
    return found[2] if (found := _WITH_THREAD.fullmatch(name)) else name
