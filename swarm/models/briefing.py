"""The team and the conversation as data, for a model too small to pick them out of a long prompt."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal

from swarm.tools.tool import Tool


@dataclass(frozen=True)
class Sample:
    """One of an agent's `examples`."""

    user: str
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Profile:
    """An agent. `via` is the handoff tool that leads towards it, and `through` an agent on the way.

    A recording keeps a digest of the repr, so the fields that it follows by other means are left out of that.
    """

    name: str
    description: str
    examples: tuple[Sample, ...] = ()
    via: str | None = None
    through: str = ""
    tools: tuple[Tool, ...] = field(default=(), repr=False)
    folders: tuple[Path, ...] = field(default=(), repr=False)  # of its own knowledge
    is_person: bool = field(default=False, repr=False)
    has_knowledge: bool = field(default=False, repr=False)
    has_mcp_tools: bool = field(default=False, repr=False)  # which `tools` lacks


@dataclass(frozen=True)
class Step:
    """Something that an agent did: a call with its result, or an answer (`tool` is None).

    A `report` is a worker's answer to a delegation. A `closed` call was refused by a condition, and a `failure` is
    any other that has no proper result: it is `mendable` if other arguments might help. Calls of one reply share a
    `round`.
    """

    agent: str
    kind: Literal["result", "failure", "closed", "handoff", "report", "answer"]
    text: str
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    round: int = 0
    mendable: bool = False


@dataclass(frozen=True)
class Exchange:
    """A user's message and what the team has done about it. `events` came with it, or in its place."""

    user: str
    steps: tuple[Step, ...] = ()
    events: str = ""

    @property
    def said(self) -> str:
        return "\n".join(filter(None, [self.events, self.user]))


@dataclass(frozen=True)
class Briefing:
    """Everything that one model call is about.

    `task` is what the agent was handed, if it was handed something. `notes` are those that it may read.
    """

    me: Profile
    prompt: str
    colleagues: tuple[Profile, ...]
    history: tuple[Exchange, ...]
    turn: Exchange
    task: str | None = None
    supervises: bool = False
    notes: dict[str, str] = field(default_factory=dict)
    summary: str = ""
    facts: tuple[str, ...] = ()  # what is remembered of the user
    passages: tuple[tuple[int, str], ...] = ()  # for this request, the best first: a number, and a title line with text
    today: date = field(default_factory=date.today)  # where the user is
    search: Callable[[Profile, str], list[str]] = lambda agent, text: []  # an agent's passages, the best first
    contents: Callable[[Profile], list[str]] = lambda agent: []  # all its passages, if they are few
    identified: Step | None = None  # the call that found out who the user is, once it is taken out of the turns
    learnt: Callable[[str], str | None] | None = None  # the agent that the team's learnt router is sure of


@dataclass(frozen=True)
class Judged:
    """A text that a rule is to judge. `purpose` says what the team is for, and `before` is the last exchange."""

    rule: str
    text: str
    purpose: str = ""
    before: tuple[tuple[str, str], ...] = ()  # a role, "user" or "assistant", and its words
