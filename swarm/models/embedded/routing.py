"""Who should serve each part of a request."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

from swarm.models.briefing import Briefing, Profile, Step
from swarm.models.embedded import items, quoting
from swarm.models.embedded.choosing import FAMILIAR, Chooser, Option, Situation, nearest
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.inference.language import Language
from swarm.models.embedded.judging import SURE, Intent, Judge
from swarm.models.embedded.pages import who_knows
from swarm.models.embedded.tool import Tool, tools_of
from swarm.tools.tool import TRANSFER

REMEMBERED = 256

Parts = list[tuple[str, str]]


class Router:
    """Remembers what it decided, so that the agents along a ring pass a task on and do not judge it afresh."""

    def __init__(self, embedder: Embedder, language: Language, judge: Judge) -> None:
        self._embedder = embedder
        self._language, self._judge = language, judge
        self._decided: OrderedDict[tuple[str, ...], Parts] = OrderedDict()

    def route(self, briefing: Briefing, reachable: set[str], has_tools: bool) -> Parts:
        """Each part of the request, with the name of its agent, which is one of `reachable`."""
        request = briefing.task or briefing.turn.user or briefing.turn.events
        if len(reachable) == 1:
            return [(name, request) for name in reachable]
        under_way = briefing.turn.steps or briefing.task
        parts = self._decided.get(_key(briefing, briefing.me.name, request)) if under_way else None
        if parts is None or not all(name in reachable for name, _ in parts):
            situation = _situation(briefing, reachable, has_tools)
            sure = briefing.learnt(request) if briefing.learnt and not under_way else None
            sure = sure if sure in reachable else self._settled(briefing, request, reachable - {*situation.barred})
            team = (briefing.me, *briefing.colleagues)
            if not sure and self._is_beyond(situation.holder, request, team):
                situation = replace(situation, holder=None, host=None)
            parts = [(sure, request)] if sure else self._chooser(team).assign(request, situation)
            idle = {one.name for one in team if one.is_person or self._only_receives(one)}
            if not sure and self._stays_at_reception(briefing, parts) and reachable - idle - {*situation.barred}:
                parts = self._chooser(team).assign(request, replace(situation, barred={*situation.barred, *idle}))
            self.expect(briefing, briefing.me.name, request, parts)
        return parts

    def second_choice(self, briefing: Briefing, request: str, reachable: set[str]) -> Parts:
        """For a request that an agent cannot serve, a colleague who has not had it and has a likely tool."""
        if briefing.supervises:
            return []
        team, free = (briefing.me, *briefing.colleagues), reachable - {step.agent for step in briefing.turn.steps}
        tools = ((one.name, tool) for one in team if one.name in free for tool in tools_of(one))
        able = {name for name, tool in tools if self._suits(briefing, tool, request)}
        if not able:
            return []
        return [(self._chooser(team).choose(request, Situation(barred={one.name for one in team} - able)), request)]

    def _suits(self, briefing: Briefing, tool: Tool, request: str) -> bool:
        """A tool must be like the request, or be an action on an item of the list that the user has just seen."""
        judge, alike = self._judge, nearest(self._embedder, request, tool.uses) >= FAMILIAR
        if not judge.changes_something(tool):
            return alike and judge.identifies(tool) <= 0
        last = (step for past in briefing.history[-1:] for step in past.steps)
        seen = [Tool(step.tool, "", {}) for step in last if step.tool and step.kind == "result"]
        listed = any(items.lists(finder, tool, name) for finder in seen for name in tool.required)
        return (alike or listed) and judge.intends(request, Intent.ACTION) > 0 and judge.is_ordered(tool, request) > 0

    def _settled(self, briefing: Briefing, request: str, free: set[str]) -> str | None:
        """A wish for a person and a question for the help pages may be about any agent's subject."""
        people = [one for one in briefing.colleagues if one.is_person and one.name in free]
        if people and self._judge.intends(request, Intent.PERSON) > 0:
            return self._chooser(people).choose(request, Situation())
        return who_knows(self._embedder, self._judge, briefing, request, free)

    def _is_beyond(self, holder: str | None, request: str, team: Sequence[Profile]) -> bool:
        """Whether a request orders an action by a word that names it, and the holder has no such action."""
        if not holder:
            return False
        judge, asked = self._judge, quoting.stems(request)
        actions = {one.name: [tool for tool in tools_of(one) if judge.changes_something(tool)] for one in team}
        words = {
            one.name: quoting.stems(" ".join([one.description, *(tool.name for tool in actions[one.name])]))
            for one in team
        }
        named = [tool for name in actions if asked & words[name] - words.get(holder, set()) for tool in actions[name]]
        ordered = (judge.is_ordered(tool, request) > 0 for tool in named)
        return bool(named) and judge.intends(request, Intent.ACTION) > -SURE and any(ordered)

    def _only_receives(self, agent: Profile) -> bool:
        """Whether an agent is a reception: it identifies users or answers from pages, and has no other tool."""
        tools = tools_of(agent)
        return bool(tools or agent.folders) and all(self._judge.identifies(tool) > 0 for tool in tools)

    def _stays_at_reception(self, briefing: Briefing, parts: Parts) -> bool:
        """Whether a request for the user's own data, or for an action, would go to an agent with no tool for it."""
        (name, request), *more = parts
        agent = next(one for one in (briefing.me, *briefing.colleagues) if one.name == name)
        if more or not self._only_receives(agent):
            return False
        personal = self._judge.intends(request, Intent.OWN, Intent.ACTION)
        return personal > 0 or (personal > -SURE and self._judge.needs_tool(request) > 0)

    def _chooser(self, agents: Sequence[Profile]) -> Chooser:
        """Until an agent has examples, its tools' descriptions stand in for them."""
        options = [
            Option(
                one.name,
                one.description,
                tuple(sample.user for sample in one.examples),
                () if one.examples else tuple(tool.duty for tool in tools_of(one)),
            )
            for one in agents
        ]
        return Chooser(self._embedder, self._language, self._judge, options, "agent")

    def expect(self, briefing: Briefing, agent: str, task: str, parts: Parts) -> None:
        """Note where the parts of a task are bound, for when `agent` receives it."""
        key = _key(briefing, agent, task)
        self._decided[key] = parts
        self._decided.move_to_end(key)
        if len(self._decided) > REMEMBERED:
            self._decided.popitem(last=False)


def author(step: Step) -> str:
    """Whose work a step is. A report is the work of the agent that was given the task."""
    return step.tool.removeprefix(TRANSFER) if step.kind == "report" and step.tool else step.agent


def _key(briefing: Briefing, agent: str, task: str) -> tuple[str, ...]:
    return agent, task, briefing.turn.user, *(past.user for past in briefing.history[-2:])


def _situation(briefing: Briefing, reachable: set[str], has_tools: bool) -> Situation:
    me = briefing.me.name
    barred = {one.name for one in (briefing.me, *briefing.colleagues)} - reachable
    # A person who was sent this request has handed it back, or has not come.
    tried = {step.tool for step in briefing.turn.steps if step.kind == "handoff"}
    barred |= {one.name for one in briefing.colleagues if one.is_person and TRANSFER + one.name in tried}
    steps = [step for past in briefing.history for step in past.steps]
    said = briefing.history[-1].user if briefing.history else ""
    last = next((author(step) for step in reversed(steps) if step.kind in ("answer", "report")), None)
    passed_on = {step.agent for step in briefing.turn.steps if step.kind == "handoff"} - {me}
    if passed_on:
        return Situation(me if last == me else None, me, said, barred | passed_on)
    holder: str | None = me
    # A front desk has no subject to stay on, nor has a new thread. The conversation is with whoever served it last.
    if briefing.supervises or not last or not (has_tools or steps[0].agent != me):
        served = [author(step) for past in briefing.history[-1:] for step in past.steps if author(step) != me]
        holder = served[-1] if served else None
    return Situation(holder, holder or me, said, barred)
