"""What a case supplies during a turn: stand-in results for tools, approvals, and answers to questions."""

from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from swarm.comparison.cases.schema import Checks, Results, StandIn, listed
from swarm.comparison.replay.tape import Tape
from swarm.comparison.run.judging import holds
from swarm.graph.calls.returned import Returned
from swarm.graph.journal import Journal, Perform, Rehearsal, Work
from swarm.graph.requests import Finish
from swarm.graph.roster import Roster
from swarm.graph.routing.similarity import fast_path
from swarm.graph.run_tool import result_of
from swarm.log.entries import AssistantMessage, Changed, Entry, Pause
from swarm.pauses import Pauses
from swarm.support.calls import Call
from swarm.tools.builtin import BUILT_IN
from swarm.tools.knowledge import SEARCH_KNOWLEDGE
from swarm.tools.tool import WRITE_NOTE

OPERATOR = "case"
_NOT_RUN = "Not run: this is only a trial. Tell the user what you would have done."


@dataclass
class Script(Rehearsal):
    """`results` are the whole case's. With `user_answers`, a question waits for the next message.

    If `skipped` is a set, the team's own code does not run, and the names of skipped tools and agents are added to it.
    """

    roster: Roster
    checks: Checks
    results: Results = field(default_factory=dict)
    route_only: bool = False
    tape: Tape | None = None
    user_answers: bool = False
    verdicts: dict[int, bool] = field(default_factory=dict)
    skipped: set[str] | None = None

    def __post_init__(self) -> None:
        self._left = {
            tool: [StandIn(text=one) if isinstance(one, str) else one for one in listed(given)]
            for tool, given in (self.results | self.checks.results).items()
        }
        self._given = {tool: list(left) for tool, left in self._left.items()}
        self._taken: dict[str, StandIn] = {}  # by call, since a call that asks a question runs again
        self._answers = deque(self.checks.answers)
        self._approvals: dict[str, deque[Any]] = {}
        self._seen: set[str] = set()  # the scheduler asks about one approval until nothing else can run
        self._decided: dict[str, Any] = {}

    def waits(self, pause: Pause) -> bool:
        if pause.needs == "input":
            if self._answers:
                self._decided[pause.call] = self._answers.popleft()
            return pause.call in self._decided or self.user_answers or self.checks.status == "needs_input"
        if pause.call not in self._seen and (decision := self._decision(pause.tool)) is not None:
            self._decided[pause.call] = decision
        self._seen.add(pause.call)
        return pause.call in self._decided or self.checks.status == "needs_approval"

    def finish(self, pauses: Pauses) -> Finish | None:
        """The request that resumes a paused turn, if the case has decisions for it. The user's come first."""
        for theirs, operator in ((pauses.for_customer, ""), (pauses.for_operator, OPERATOR)):
            if calls := [call for call in theirs.ids if call in self._decided]:
                return Finish(decisions={call: self._decided.pop(call) for call in calls}, operator=operator)
        return None

    async def perform(self, journal: Journal, work: Work, live: Perform) -> list[Entry]:
        if work.call and work.call.name in self._left:
            return [self._stand_in(journal, work, work.call)]
        if work.call and self.roster.members[work.agent].tools.get(work.call.name) is SEARCH_KNOWLEDGE:
            return await live()  # It has no effects, and its lookup is taped.
        if self.skipped is not None and (instead := self._without_effects(journal, work)):
            self.skipped.add(work.call.name if work.call else work.agent)
            return [instead]
        if self.tape and work.kind == "fast routing":  # Only its choice is taped, so that guards really run.
            branch = journal.state.turn.branches[work.branch]
            return await fast_path(self.roster, branch, journal, partial(self.tape.perform, journal, work))
        return await (self.tape.perform(journal, work, live) if self.tape else live())

    def _without_effects(self, journal: Journal, work: Work) -> Entry | None:
        """An entry that replaces work with side effects. None for built-in tools and notes, which may run."""
        branch = journal.state.turn.branches[work.branch]
        if work.call:
            harmless = self.roster.members[work.agent].tools[work.call.name].source in BUILT_IN.values()
            return None if harmless or work.call.name == WRITE_NOTE else branch.result(work.call, "denied", _NOT_RUN)
        if work.kind == "graph":
            return AssistantMessage(text=f"({work.agent} was not run.)", agent=branch.holder, branch=branch.id)
        return Changed(agent=branch.holder, entered=work.agent) if work.kind == "on_enter" else None

    def _decision(self, tool: str) -> Any:
        approve = self.checks.approve
        given = approve.get(tool) if isinstance(approve, dict) else approve
        if not isinstance(given, list):
            return given
        left = self._approvals.setdefault(tool, deque(given))
        return left.popleft() if left else None

    def _stand_in(self, journal: Journal, work: Work, call: Call) -> Entry:
        if call.id not in self._taken:
            self._taken[call.id] = self._choose(work.agent, call)
        given, branch = self._taken[call.id], journal.state.turn.branches[work.branch]
        if questions := given.questions[len(branch.answers.get(call.id, ())) :]:
            about: dict[str, Any] = {"agent": work.agent, "branch": work.branch, "call": call.id, "tool": call.name}
            return Pause(text=questions[0], arguments=call.arguments, needs="input", on_message="answer", **about)
        returned = Returned(given.text, goto=list(given.hand_to), ends=given.direct)
        result = result_of(self.roster.members[work.agent], branch, call, "error" if given.error else "ok", returned)
        result.values, result.notes = given.values, given.notes
        return result

    def _choose(self, agent: str, call: Call) -> StandIn:
        """Prefer a stand-in with the call's arguments, then one with none, then any. The real tool never runs."""
        tool = self.roster.members[agent].tools.get(call.name)
        left, given = self._left[call.name], self._given[call.name]
        forms = [call.arguments, tool.mended(call.arguments)] if tool else [call.arguments]

        def best(among: list[StandIn]) -> StandIn | None:
            fit = [one for one in among if one.arguments is None or any(holds(form, one.arguments) for form in forms)]
            return max(fit, key=lambda one: -1 if one.arguments is None else len(one.arguments), default=None)

        chosen = best(left) or best(given[::-1]) or (left[0] if left else given[-1])
        left[:] = [one for one in left if one is not chosen]
        return chosen
