"""All that a desk can do for a user: its lookups, its actions, its help pages and its people."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from swarm.models.briefing import Briefing, Profile, Step
from swarm.models.embedded import items, quoting
from swarm.models.embedded.judging import Judge
from swarm.models.embedded.pages import body_of, heading_of, in_sentences, is_quoted
from swarm.models.embedded.tool import Tool, tools_of

MOST_TOPICS = 12  # of one tool

Kind = Literal["lookup", "topic", "action", "page", "pages", "person", "agent", "deeds", "small talk", "off topic"]


@dataclass(frozen=True, eq=False)
class Service:
    """One thing that an agent does. A service with no `agent` is any agent's.

    A topic is a lookup with its `arguments` chosen. A page is the `passages` under one heading, and "pages" stands
    for knowledge that is too large to list. An agent whose tools are not known is a service itself.
    """

    kind: Kind
    heading: str
    description: str
    agent: str = ""
    examples: tuple[str, ...] = ()
    tool: Tool | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    passages: tuple[str, ...] = ()

    @property
    def is_knowledge(self) -> bool:
        return self.kind in ("page", "pages")

    @property
    def topic(self) -> str:
        return _words(" ".join(map(str, self.arguments.values())))

    @property
    def forms(self) -> set[str]:
        """The forms of the codes that its tool's first parameter takes, by its description and its examples."""
        if not (self.tool and (name := next(iter(self.tool.parameters), None))):
            return set()
        shown = [self.tool.parameters[name].get("description", ""), *(value for value, _ in self.tool.shown(name))]
        return quoting.forms_of_codes(" ".join(map(str, shown)))

    def lists_for(self, other: "Service") -> bool:
        """Whether this is the list of what the other, an action, can be done to."""
        if not (self.tool and other.tool and other.kind == "action"):
            return False
        return any(items.lists(self.tool, other.tool, name) for name in other.tool.required)

    def did(self, step: Step) -> bool:
        """Whether a step is this service's work."""
        if self.tool:
            return step.tool == self.tool.name and self.arguments.items() <= step.arguments.items()
        if self.kind == "agent":
            return step.agent == self.agent and step.kind != "handoff"
        if self.kind == "pages":
            return step.kind == "answer" and is_quoted(step.text)
        return step.kind == "answer" and any(body_of(passage) in step.text for passage in self.passages)


SMALL_TALK = Service(
    "small talk",
    "small talk",
    "A greeting, thanks, or a question about the assistant.",
    examples=("Hello there", "ok thanks", "who am I talking to"),
)
DEEDS = Service(
    "deeds",
    "was it done",
    "Asks whether the assistant has done something.",
    examples=("did you do it yet", "so that has gone through?"),
)
OFF_TOPIC = Service(
    "off topic",
    "off topic",
    "Something that this desk does not deal with, or that no other heading covers.",
    examples=("how tall is Everest", "write me a limerick", "is there a gift shop"),
)


def services_of(judge: Judge, briefing: Briefing, own_tools: Sequence[Tool], identifier: str) -> list[Service]:
    """In one order for every agent, so that a team shares one saved prompt. `identifier` is no service."""
    services = []
    for agent in sorted((briefing.me, *briefing.colleagues), key=lambda one: one.name):
        is_me = agent is briefing.me
        tools = [tool for tool in (own_tools if is_me else tools_of(agent)) if tool.name != identifier]
        found = [*(one for tool in tools for one in _of_tool(judge, agent, tool)), *_of_pages(briefing, agent)]
        if not found or (agent.has_mcp_tools and not is_me):
            found.append(_of_agent(agent))
        services += found
    return [*services, *[DEEDS] * any(one.kind == "action" for one in services), SMALL_TALK, OFF_TOPIC]


def examples_of(services: Sequence[Service]) -> tuple[str, ...]:
    return tuple(text for service in services for text in service.examples)


def _of_agent(agent: Profile) -> Service:
    declared = {tool.name for tool in agent.tools}
    examples = tuple(sample.user for sample in agent.examples if sample.tool not in declared)
    return Service(
        "person" if agent.is_person else "agent", _words(agent.name), agent.description, agent.name, examples
    )


def _of_tool(judge: Judge, agent: Profile, tool: Tool) -> Iterator[Service]:
    acts, name = judge.changes_something(tool), _words(tool.name)
    topics = (
        tool.parameters[tool.required[0]].get("enum", ()) if len(tool.parameters) == len(tool.required) == 1 else ()
    )
    if acts or not 0 < len(topics) <= MOST_TOPICS:
        examples = tuple(sample.user for sample in tool.examples) or (_as_the_user(judge, tool.description or name),)
        yield Service("action" if acts else "lookup", name, tool.duty, agent.name, examples, tool)
        return
    for topic in topics:
        arguments = {tool.required[0]: topic}
        examples = tuple(sample.user for sample in tool.examples if sample.arguments == arguments)
        yield Service(
            "topic", f"{_words(str(topic))} ({name})", tool.description, agent.name, examples, tool, arguments
        )


def _of_pages(briefing: Briefing, agent: Profile) -> Iterator[Service]:
    sections: dict[str, list[str]] = {}
    for passage in briefing.contents(agent):
        sections.setdefault(heading_of(passage).lower(), []).append(passage)
    for heading, passages in sections.items():
        text = quoting.flatten(" ".join(in_sentences(body_of(passage)) for passage in passages))
        yield Service("page", f"{heading} (help page)", text, agent.name, passages=tuple(passages))
    if agent.has_knowledge and not sections:
        examples = ("what are your terms", "how does it work in general")
        yield Service("pages", "help pages", "The answers to general questions.", agent.name, examples)


def _as_the_user(judge: Judge, description: str) -> str:
    """A tool's description as a request: "List the guest's rooms" becomes "List my rooms"."""

    def mine(found: re.Match[str]) -> str:
        return ("my" if found[2] else "me") if judge.is_user(found[1]) else found[0]

    return re.sub(r"\b(?:the|a) ([a-z]+)('s)?", mine, quoting.sentences(description)[0])


def _words(name: str) -> str:
    return name.replace("_", " ")
