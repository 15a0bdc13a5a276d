"""The node that every step returns to. It checks guards, follows handoffs, and decides what runs next."""

import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any, cast

from langgraph.graph import END
from langgraph.types import Command, Send

from swarm.graph import callers, handoff
from swarm.graph.allowed_calls import allowed_calls, approval_needed, fault_in, refusals, spent_budget, stop, why_closed
from swarm.graph.checks.guardrails import checked_entries, why_barred
from swarm.graph.entering import due_roles, enter
from swarm.graph.journal import Journal
from swarm.graph.members import person as people
from swarm.graph.members.remote import keeps_thread
from swarm.graph.seats import Role, Roster, Seat
from swarm.log.closing import abandon, drop, for_operator, unanswered
from swarm.log.entries import (
    MAIN,
    AssistantMessage,
    Entry,
    Failure,
    HandOn,
    Notice,
    Pause,
    Started,
    Stop,
    Task,
    Transfer,
    UserMessage,
    Wait,
)
from swarm.log.turn_state import Branch
from swarm.support.calls import Call
from swarm.support.errors import ModelError
from swarm.tools.tool import FORWARD, SEND_NOTE

# These names are in the checkpoints of graphs that users run directly.
SCHEDULER, TOOL, PAUSE = "swarm.join", "swarm.tool", "swarm.approval"


@dataclass(frozen=True)
class AskModel:
    seat: Seat
    branch: Branch


@dataclass(frozen=True)
class RunTool:
    seat: Seat
    branch: Branch
    call: Call


async def schedule(roster: Roster, given: Any, journal: Journal) -> Command[str]:
    plan = _Plan(roster, journal)
    if operator := journal.wanted_by:
        people.take_over(roster, journal, operator)
    try:
        await plan.make()
    except ModelError as error:  # an on_enter hook failed
        await journal.record(Failure(text=str(error), agent=journal.state.turn.main.holder))
        raise
    steps = plan.steps
    if journal.rehearsal and journal.rehearsal.route_only and plan.starts_work():
        steps = []
    elif not steps:  # a pause waits until nothing else can run, so that one decision never holds up the rest
        for pause in plan.pauses:
            journal.add(*await checked_entries(roster.seat(pause.agent), journal, [pause]))
        if any(pause.call not in journal.state.turn.pauses for pause in plan.pauses):  # A guardrail refused its call.
            return await schedule(roster, given, journal)
    lone_tool = len(steps) == 1 and isinstance(steps[0], RunTool)
    if journal.in_graph_state or not lone_tool:  # A lone tool follows at once, and saves all this with its start.
        await journal.commit()
    match steps:
        case [AskModel(seat, branch)] if branch.id == MAIN:
            return Command(update={**journal.update(), "swarm_line": MAIN}, goto=seat.name)
        case [_, *_]:
            return Command(update=journal.update(), goto=[_send(step, journal) for step in steps])
    if journal.in_graph_state and (pauses := journal.state.turn.pauses.values()):
        pending = [pause.shown.as_dict() | {"line": pause.branch} for pause in pauses]
        return Command(update=journal.update(), goto=Send(PAUSE, journal.job(pending=pending)))
    return Command(update=journal.update(last=True), goto=END)


def _send(step: AskModel | RunTool, journal: Journal) -> Send:
    if isinstance(step, AskModel):
        return Send(step.seat.name, journal.job(swarm_line=step.branch.id))
    return Send(TOOL, journal.job(swarm_line=step.branch.id, seat=step.seat.name, call=asdict(step.call)))


@dataclass
class _Plan:
    """Adds the entries that need neither a model nor a tool, and collects the steps that do."""

    roster: Roster
    journal: Journal
    steps: list[AskModel | RunTool] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    barred: Seat | None = None  # the turn has come to an agent whose guardrails blocked its message
    writing: bool = False  # one of the steps may change the thread's values or notes

    async def make(self) -> None:
        main = self.journal.state.turn.main
        finished = await self._advance(main)
        if self.barred:
            self._block(self.barred)
        if finished or (self.barred and main.came_from):
            seat = self.roster.seat(main.holder)
            sender = handoff.returns_to(self.roster, seat, main)
            handed_back = isinstance(last := main.entries[-1], Transfer) and last.reason == "hand_back"
            given_by_staff = isinstance(main.ending, HandOn) and bool(main.ending.by)
            leaves = seat.agent.hand_back or not keeps_thread(seat, main.ending)
            returns = not seat.holds or (leaves and not given_by_staff)
            if returns and seat.name != sender and not handed_back:
                self.journal.add(main.transfer(sender, "hand_back"))

    def _block(self, seat: Seat) -> None:
        """The whole turn ends, also if it is only a worker whose guardrail blocked the message."""
        turn, message = self.journal.state.turn, self._message
        self.steps, self.pauses = [], []
        for branch in reversed(turn.branches.values()):
            self.journal.add(*abandon(turn, branch), announce=False)
        cause = message.blocked_by or f"a guardrail of {seat.name}"
        self.journal.add(Stop(text=message.barred[seat.name], agent=turn.main.holder, barred=True, blocked_by=cause))

    @property
    def _message(self) -> UserMessage:
        return cast(UserMessage, self.journal.state.turn.main.entries[0])

    async def _say(self, seat: Seat, *entries: Entry) -> None:
        self.journal.add(*await checked_entries(seat, self.journal, entries))

    def starts_work(self) -> bool:
        """Whether a tool, a worker or a compiled graph is next. If so, it is noted as started."""
        for step in self.steps:
            about: dict[str, Any] = {"agent": step.seat.name, "branch": step.branch.id}
            if isinstance(step, RunTool):
                self.journal.add(Started(call=step.call.id, tool=step.call.name, **about), announce=False)
            elif step.seat.graph is not None and step.branch.id == MAIN:
                self.journal.add(Started(member=True, **about))
        return any(isinstance(entry, Started | Task) for entry in self.journal.state.entries)

    async def _advance(self, branch: Branch) -> bool:
        """True if the branch has finished."""
        while True:
            seat = self.roster.seat(branch.holder)
            if branch.wait:
                if not (fallback := people.give_up_waiting(self.roster, self.journal.state.turn, branch)):
                    return False
                self.journal.add(fallback)
                continue
            if branch.suspended and seat.graph is not None:
                self.steps += [] if branch.pauses else [AskModel(seat, branch)]
                return False
            if branch.open:
                if not await self._answer_calls(seat, branch):
                    return False
            elif branch.requested:
                self._call_handoffs(seat, branch)
            elif direct := handoff.direct_answer(seat, branch):
                await self._say(seat, direct)
            elif (
                branch.ending and branch.queue and not (isinstance(branch.ending, Failure) or branch.ending.blocked_by)
            ):
                await self._serve_queue(seat, branch)
            elif isinstance(branch.ending, HandOn) and (roles := await due_roles(seat, branch, self.journal)):
                await self._enter(seat, branch, roles[0])
            elif branch.ending and not (
                branch.unread and isinstance(branch.ending, AssistantMessage) and branch.ending.relayed
            ):
                return True
            elif seat.name in self._message.barred and not self.journal.state.turn.handed_on:
                self.barred = seat
                return False
            elif reason := spent_budget(seat, branch, self.journal.state.turn.usage):
                await self._say(seat, stop(seat, branch, self.journal.state.notes, reason))
            elif branch.holder != seat.name:
                self._replace_holder(seat, branch)
            elif roles := await due_roles(seat, branch, self.journal):
                await self._enter(seat, branch, roles[0])
            elif seat.agent.human:
                self.journal.add(Wait(agent=seat.name, branch=branch.id, since=time.time()))
                return False
            else:
                self.steps.append(AskModel(seat, branch))
                return False

    async def _enter(self, seat: Seat, branch: Branch, role: Role) -> None:
        await self.journal.commit()  # the hook may have effects, so the handoff is saved before it
        await self.journal.record(replace(await enter(seat, role, self.journal), branch=branch.id))

    async def _answer_calls(self, seat: Seat, branch: Branch) -> bool:
        """True once every call has its result. Tools go first, then handoffs, then what would end the branch."""
        workers = self.journal.state.turn.branches
        returns = [call for call in branch.open.values() if call.name == callers.RETURN and not seat.has(call.name)]
        relays = [call for call in branch.open.values() if call.name in (FORWARD, SEND_NOTE) or call in returns]
        moves = [call for call in branch.open.values() if call.name in seat.edges or call.id in workers]
        others = {call.id for call in (*relays, *moves)}
        tools = [call for call in branch.open.values() if call.id not in others]
        await self._start_tools(seat, branch, tools)
        if any(call.id in branch.open for call in tools):
            return False
        if moves or (returns and returns != relays):
            self.journal.add(
                *(branch.result(c, "refused", "Not run. This ends the turn, so call it alone.") for c in relays)
            )
            # A turn that began under a supervisor may be finished under another routing.
            delegates = seat.supervision or any(call.id in workers for call in moves)
            await (self._delegate if delegates else self._hand_off)(seat, branch, moves)
        elif returns:
            self.journal.add(*callers.returned(branch, returns))
        elif (cleared := await self._all_cleared(seat, branch, relays)) is not None:
            await self._say(
                seat, *handoff.relay(seat, branch, cleared, self.journal.state.notes, len(cleared) == len(relays))
            )
        return not branch.open

    async def _start_tools(self, seat: Seat, branch: Branch, calls: list[Call]) -> None:
        """While one call may be changing the thread, no later call that reads it, or whose guard does, is started."""
        room = seat.limits["concurrency"]
        for call in calls:
            access = seat.tools[call.name].access if call.name in seat.tools else None
            if self.writing and (access or seat.guard(call).conditions or seat.guard(call).approve_if):
                continue
            if room and await self._cleared(seat, branch, call):
                self.steps.append(RunTool(seat, branch, call))
                self.writing |= access == "write"
                room -= 1

    async def _cleared(self, seat: Seat, branch: Branch, call: Call) -> bool:
        """Whether a call may run now. If not, it has been refused, or it waits for an answer."""
        guard = seat.guard(call)
        undecided = call.id not in branch.approved and call.id not in branch.pauses and call.id not in branch.answers
        if not seat.has(call.name):
            self.journal.add(
                branch.result(call, "refused", "Not run. The team has changed, and no longer allows this.")
            )
        elif call.id in branch.edited and (problem := fault_in(seat, call)):
            self.journal.add(branch.result(call, "refused", f"Not run. {problem}"))
        elif reason := await self._why_refused(seat, branch, call):
            self.journal.add(branch.result(call, "refused", f"Refused. {reason}", guarded=True))
        elif undecided and (description := await approval_needed(seat, call, self.journal)) is not None:
            pause = Pause(
                text=description,
                agent=seat.name,
                branch=branch.id,
                call=call.id,
                tool=call.name,
                arguments=call.arguments,
            )
            if self.journal.rehearsal and not self.journal.rehearsal.waits(pause):
                self.journal.add(unanswered(pause))
            else:
                self.pauses.append(for_operator(pause) if guard.by_operator else pause)
        else:  # a call that was put to the user waits for the answer, even if its gate has since been removed
            return call.id not in branch.pauses
        return False

    async def _why_refused(self, seat: Seat, branch: Branch, call: Call) -> str | None:
        guard, journal = seat.guard(call), self.journal
        if guard.conditions and (reason := await why_closed(guard, seat, journal.thread(), journal)):
            return reason
        # A handoff to an agent that blocked this turn's own message is made, and ends the turn with its refusal.
        ends_turn = call.name in seat.edges and seat.edges[call.name].target in self._message.barred
        if call.id in branch.pauses or (ends_turn and not journal.state.turn.handed_on):
            return None
        return await why_barred(self.roster, seat, journal, call)

    async def _all_cleared(self, seat: Seat, branch: Branch, calls: list[Call]) -> list[Call] | None:
        """The calls that were not refused, or None while any of them waits for an answer."""
        cleared = [call for call in calls if await self._cleared(seat, branch, call)]
        return cleared if len(cleared) == len(branch.open) else None

    async def _hand_off(self, seat: Seat, branch: Branch, calls: list[Call]) -> None:
        """The first handoff is followed now, and the others are queued."""
        if cleared := await self._all_cleared(seat, branch, calls):
            self.journal.add(*await handoff.transfer(seat, branch, cleared))

    async def _delegate(self, seat: Seat, branch: Branch, calls: list[Call]) -> None:
        workers, running = self.journal.state.turn.branches, 0
        for call in sorted(calls, key=lambda call: call.id not in workers):
            if call.id not in workers:
                if running >= seat.limits["concurrency"] or not await self._cleared(seat, branch, call):
                    continue
                self.journal.add(await handoff.delegate(seat, branch, call))
            if await self._advance(workers[call.id]):
                self.journal.add(handoff.report(seat, branch, call, workers[call.id]))
            else:
                running += 1

    def _call_handoffs(self, seat: Seat, branch: Branch) -> None:
        """A handoff that a tool returned becomes a call of that edge's own tool, so it meets every guard and limit."""
        calls = [Call(seat.handoff_tool(target)) for target in dict.fromkeys(branch.requested)]
        reply = AssistantMessage(agent=branch.holder, branch=branch.id, calls=calls, implied=True)
        self.journal.add(reply, *refusals(seat, branch, allowed_calls(seat, branch, asking_model=False), calls))

    async def _serve_queue(self, seat: Seat, branch: Branch) -> None:
        """A queued handoff goes along its issuer's edge, whoever holds the thread by now."""
        promise = branch.queue[0]
        issuer = self.roster.seats.get(promise.agent or "")
        edge = issuer.edges[promise.tool] if issuer and promise.tool in issuer.edges else None
        if spent := spent_budget(seat, branch, self.journal.state.turn.usage):
            self.journal.add(drop(branch, promise, f"{spent}."))
        elif edge is None:
            self.journal.add(drop(branch, promise, "the team no longer has that edge."))
        elif reason := await why_closed(edge.guard, seat, self.journal.thread(), self.journal):
            self.journal.add(drop(branch, promise, reason))
        else:
            target = promise.target or edge.target
            self.journal.add(
                branch.transfer(target, "queued", text=promise.task, agent=promise.agent, call=promise.call)
            )

    def _replace_holder(self, seat: Seat, branch: Branch) -> None:
        """The branch's holder has left the team since the turn began."""
        gone = f"{branch.holder} is not in the team any more"
        if branch.id == MAIN:
            notice = Notice(text=f"{gone}, so {seat.name} answers.")
            self.journal.add(notice, branch.transfer(seat.name, "fallback", cause=gone))
        else:
            self.journal.add(Failure(text=f"{gone}.", agent=branch.holder, branch=branch.id))
