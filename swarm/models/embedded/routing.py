"""Who should serve each part of a request."""

from collections import OrderedDict
from collections.abc import Sequence

from swarm.models.briefing import Briefing, Profile, Step
from swarm.models.embedded.choosing import Chooser, Option, Situation
from swarm.models.embedded.desk.menu import Menu
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.inference.language import Language
from swarm.models.embedded.judging import Judge
from swarm.models.embedded.tool import tools_of
from swarm.tools.tool import TRANSFER

REMEMBERED = 256

Parts = list[tuple[str, str]]


class Router:
    """Remembers what it decided, so that the agents along a ring pass a task on and do not judge it afresh."""

    def __init__(self, embedder: Embedder, language: Language, judge: Judge) -> None:
        self._embedder = embedder
        self._language, self._judge = language, judge
        self._decided: OrderedDict[tuple[str, ...], Parts] = OrderedDict()

    def route(self, briefing: Briefing, reachable: set[str], has_tools: bool, menu: Menu | None = None) -> Parts:
        """Each part of the request, with the name of its agent, which is one of `reachable`. A desk has a `menu`."""
        request = briefing.task or briefing.turn.user or briefing.turn.events
        if len(reachable) == 1:
            return [(name, request) for name in reachable]
        under_way = briefing.turn.steps or briefing.task
        parts = self._decided.get(_key(briefing, briefing.me.name, request)) if under_way else None
        if parts is None or not all(name in reachable for name, _ in parts):
            situation, me = _situation(briefing, reachable, has_tools), briefing.me.name
            free = reachable - {*situation.barred}
            if briefing.learnt and not under_way and (sure := briefing.learnt(request)) in reachable:
                parts = [(sure, request)]
            elif menu and me in free and (served := menu.parts(request, free)):
                parts = [(service.agent or me, text) for service, text in served]
            else:
                parts = self._chooser((briefing.me, *briefing.colleagues)).assign(request, situation)
            self.expect(briefing, me, request, parts)
        return parts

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
