"""What differs between the kinds of member: a model, a person, a compiled graph, a remote agent and a nested team.

To add a kind, write a subclass of `Kind` in `graph/members/`, and name it in the field of `Agent` that declares it.
Its module is imported when a team that uses it is loaded, so it should leave slow imports to `step`.
"""

from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from swarm.support.errors import UsageError
from swarm.team.agent import Agent

# The keys that configure a model of the team's own.
MODEL_KEYS = (
    "output",
    "approve_if",
    "prompt",
    "tools",
    "mcp",
    "model",
    "route_only",
    "writes",
    "reads",
    "sends",
    "memory",
    "knowledge",
    "client_tools",
)
HOOK_KEYS = ("around_model", "around_tool")


class Kind:
    """One agent's kind. The defaults suit a member that does its own work and gives an answer.

    noun          What error messages call it.
    tag           What follows its name in drawings and lists.
    refused_keys  The keys of `Agent` that would have no effect on it.
    uses_model    The team gives it a model, so it can also supervise.
    runs_itself   It makes its own calls. Hooks cannot wrap them, and a run that has started is never repeated.
    is_staff      A turn that reaches it waits for an operator's reply.
    under_single  Single routing merges it into the one agent, keeps it beside that agent, or refuses the team.
    url           Where it runs, if that is another service.
    """

    noun: str
    tag = ""
    refused_keys: tuple[str, ...] = (*MODEL_KEYS, *HOOK_KEYS)
    uses_model = False
    runs_itself = True
    is_staff = False
    under_single: Literal["merged", "beside", "refused"] = "beside"
    url = ""

    def __init__(self, agent: Agent, folder: Path, where: str) -> None:
        """Raises UsageError if the agent is declared wrongly. `where` is its table in the team file."""
        for key in self.refused_keys:
            if getattr(agent, key):
                raise UsageError(f"{where}.{key} has no effect on {self.noun}. Remove it.")

    def step(self) -> Any:
        """The subclass of `graph.members.step.Step` that gets its reply. Staff and nested teams have none."""
        raise NotImplementedError

    def inner_tools(self) -> list[Any]:
        """The LangChain tools that it runs itself. The handoffs among them become its edges."""
        return []

    def joins_ring(self, has_edges: bool) -> bool:
        """Whether it gets edges to its neighbours. If not, it gives the thread to the entry after its answer."""
        return True

    def keeps_thread(self, origin: str | None) -> bool:
        """Whether it also takes the next message. `origin` is that of its answer."""
        return True

    def require_setup(self, with_keys: bool) -> None:
        """Raise UsageError if a package that it needs is missing or, `with_keys`, a credential."""


def kind_of(agent: Agent, folder: Path, where: str) -> Kind:
    declared = {
        key.name: key.metadata["kind"]
        for key in fields(agent)
        if "kind" in key.metadata and getattr(agent, key.name) is not key.default
    }
    if len(declared) > 1:
        first, second, *_ = sorted(declared)
        raise UsageError(f"{where} has both {first} and {second}. Keep one.")
    kind: type[Kind] = resolve_name(next(iter(declared.values()), "swarm.graph.members.model:ModelAgent"))
    return kind(agent, folder, where)
