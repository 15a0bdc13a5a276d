"""The node that every step returns to. It checks guards, follows handoffs, and decides what runs next."""

import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any, cast

from langgraph.graph import END
from langgraph.types import Command, Send

from swarm.graph.calls import callers, delegation, handoff
from swarm.graph.calls.allowed import allowed_calls, fault_in, refusals, spent_budget, stop
from swarm.graph.calls.client import client_tools_of, pause_for_client
from swarm.graph.checks.guardrails import checked_entries, why_barred
from swarm.graph.journal import Journal
from swarm.graph.members.person import staff
from swarm.graph.roster import Member, Role, Roster
from swarm.graph.user_code.conditions import approval_needed, why_closed
from swarm.graph.user_code.entering import due_roles, enter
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
class RunAgent:
    member: Member
    branch: Branch


@dataclass(frozen=True)
class RunTool:
    member: Member
    branch: Branch
    call: Call


async def schedule(roster: Roster, given: Any, journal: Journal) -> Command[str]:
    plan = _Plan(roster, journal)
    if operator := journal.wanted_by:
        staff.take_over(roster, journal, operator)
    try:
        await plan.make()
    except ModelError as error:  # an on_enter hook failed
        await journal.record(Failure(text=str(error), agent=journal.state.turn.main.holder))
        raise
    steps = plan.steps
    if journal.rehearsal and journal.rehearsal.route_only and plan.starts_work():
        steps = []
    elif not steps:  # Pause only when nothing else can run, so that one decision does not delay the other calls.
        # A client is given its calls in place of a reply, so a request for approval waits for the next reply.
        pauses = [pause for pause in plan.pauses if pause.needs == "result"] or plan.pauses
        for pause in pauses:
            journal.add(*await checked_entries(roster.member(pause.agent), journal, [pause]))
        if any(pause.call not in journal.state.turn.pauses for pause in pauses):  # A guardrail refused its call.
            return await schedule(roster, given, journal)
    lone_tool = len(steps) == 1 and isinstance(steps[0], RunTool)
    if journal.in_graph_state or not lone_tool:  # A lone tool starts at once, and its start saves these entries too.
        await journal.commit()
    match steps:
        case [RunAgent(member, branch)] if branch.id == MAIN:
            return Command(update={**journal.update(), "swarm_line": MAIN}, goto=member.name)
        case [_, *_]:
            return Command(update=journal.update(), goto=[_send(step, journal) for step in steps])
    if journal.in_graph_state and journal.state.turn.pauses:
        return Command(update=journal.update(), goto=Send(PAUSE, journal.job()))
    return Command(update=journal.update(last=True), goto=END)


def _send(step: RunAgent | RunTool, journal: Journal) -> Send:
    if isinstance(step, RunAgent):
        return Send(step.member.name, journal.job(swarm_line=step.branch.id))
    job = {
        "swarm_line": step.branch.id,
        "seat": step.member.name,
        "call": asdict(step.call),
    }  # Users' checkpoints hold these.
    return Send(TOOL, journal.job(**job))


@dataclass
class _Plan:
    """Adds the entries that need neither a model nor a tool, and collects the steps that do."""

    roster: Roster
    journal: Journal
    steps: list[RunAgent | RunTool] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    barred: Member | None = None  # The turn has reached this member, whose guardrails blocked the message.
    writing: bool = False  # one of the steps may change the thread's values or notes

    async def make(self) -> None:
        main = self.journal.state.turn.main
        finished = await self._advance(main)
        if self.barred:
            self._block(self.barred)
        if finished or (self.barred and main.came_from):
            member = self.roster.member(main.holder)
            sender = handoff.returns_to(self.roster, member, main)
            handed_back = isinstance(last := main.entries[-1], Transfer) and last.reason == "hand_back"
            given_by_staff = isinstance(main.ending, HandOn) and bool(main.ending.by)
            leaves = member.agent.hand_back or not member.kind.keeps_thread(getattr(main.ending, "origin", None))
            returns = not member.holds or (leaves and not given_by_staff)
            if returns and member.name != sender and not handed_back:
                self.journal.add(main.transfer(sender, "hand_back"))

    def _block(self, member: Member) -> None:
        """The whole turn ends, also if it is only a worker whose guardrail blocked the message."""
        turn, message = self.journal.state.turn, self._message
        self.steps, self.pauses = [], []
        for branch in reversed(turn.branches.values()):
            self.journal.add(*abandon(turn, branch), announce=False)
        cause = message.blocked_by or f"a guardrail of {member.name}"
        self.journal.add(Stop(text=message.barred[member.name], agent=turn.main.holder, barred=True, blocked_by=cause))

    @property
    def _message(self) -> UserMessage:
        return cast(UserMessage, self.journal.state.turn.main.entries[0])

    async def _say(self, member: Member, *entries: Entry) -> None:
        self.journal.add(*await checked_entries(member, self.journal, entries))

    def starts_work(self) -> bool:
        """Whether a tool, a worker or a member that runs itself is next. If so, it is noted as started."""
        for step in self.steps:
            about: dict[str, Any] = {"agent": step.member.name, "branch": step.branch.id}
            if isinstance(step, RunTool):
                self.journal.add(Started(call=step.call.id, tool=step.call.name, **about), announce=False)
            elif step.member.kind.runs_itself and step.branch.id == MAIN:
                self.journal.add(Started(member=True, **about))
        return any(isinstance(entry, Started | Task) for entry in self.journal.state.entries)

    async def _advance(self, branch: Branch) -> bool:
        """True if the branch has finished."""
        while True:
            member = self.roster.member(branch.holder)
            if branch.wait:
                if not (fallback := staff.give_up_waiting(self.roster, self.journal.state.turn, branch)):
                    return False
                self.journal.add(fallback)
                continue
            if branch.suspended and member.kind.runs_itself:
                self.steps += [] if branch.pauses else [RunAgent(member, branch)]
                return False
            if branch.open:
                if not await self._answer_calls(member, branch):
                    return False
            elif branch.requested:
                self._call_handoffs(member, branch)
            elif direct := handoff.direct_answer(member, branch):
                await self._say(member, direct)
            elif (
                branch.ending and branch.queue and not (isinstance(branch.ending, Failure) or branch.ending.blocked_by)
            ):
                await self._serve_queue(member, branch)
            elif isinstance(branch.ending, HandOn) and (roles := await due_roles(member, branch, self.journal)):
                await self._enter(member, branch, roles[0])
            elif branch.ending and not (
                branch.unread and isinstance(branch.ending, AssistantMessage) and branch.ending.relayed
            ):
                return True
            elif member.name in self._message.barred and not self.journal.state.turn.handed_on:
                self.barred = member
                return False
            elif reason := spent_budget(member, branch, self.journal.state.turn.usage):
                await self._say(member, stop(member, branch, self.journal.state.notes, reason))
            elif branch.holder != member.name:
                self._replace_holder(member, branch)
            elif roles := await due_roles(member, branch, self.journal):
                await self._enter(member, branch, roles[0])
            elif member.kind.is_staff:
                self.journal.add(Wait(agent=member.name, branch=branch.id, since=time.time()))
                return False
            else:
                self.steps.append(RunAgent(member, branch))
                return False

    async def _enter(self, member: Member, branch: Branch, role: Role) -> None:
        await self.journal.commit()  # the hook may have effects, so the handoff is saved before it
        await self.journal.record(replace(await enter(member, role, self.journal), branch=branch.id))

    async def _answer_calls(self, member: Member, branch: Branch) -> bool:
        """True once every call has its result. Tools go first, then handoffs, then what would end the branch."""
        workers = self.journal.state.turn.branches
        returns = [call for call in branch.open.values() if call.name == callers.RETURN and not member.has(call.name)]
        relays = [call for call in branch.open.values() if call.name in (FORWARD, SEND_NOTE) or call in returns]
        moves = [call for call in branch.open.values() if call.name in member.edges or call.id in workers]
        others = {call.id for call in (*relays, *moves)}
        tools = [call for call in branch.open.values() if call.id not in others]
        await self._start_tools(member, branch, tools)
        if any(call.id in branch.open for call in tools):
            return False
        if moves or (returns and returns != relays):
            self.journal.add(
                *(branch.result(c, "refused", "Not run. This ends the turn, so call it alone.") for c in relays)
            )
            # A turn that began under a supervisor may be finished under another routing.
            delegates = member.supervision or any(call.id in workers for call in moves)
            await (self._delegate if delegates else self._hand_off)(member, branch, moves)
        elif returns:
            self.journal.add(*callers.returned(branch, returns))
        elif (cleared := await self._all_cleared(member, branch, relays)) is not None:
            await self._say(
                member, *handoff.relay(member, branch, cleared, self.journal.state.notes, len(cleared) == len(relays))
            )
        return not branch.open

    async def _start_tools(self, member: Member, branch: Branch, calls: list[Call]) -> None:
        """A call that reads the thread, or whose guard does, waits while an earlier call may be changing it."""
        room = member.limits["concurrency"]
        for call in calls:
            access = member.tools[call.name].access if call.name in member.tools else None
            if self.writing and (access or member.guard(call).conditions or member.guard(call).approve_if):
                continue
            if not member.has(call.name):
                if await self._cleared(member, branch, call):
                    self.pauses.append(pause_for_client(member, branch, call))
            elif room and await self._cleared(member, branch, call):
                self.steps.append(RunTool(member, branch, call))
                self.writing |= access == "write"
                room -= 1

    async def _cleared(self, member: Member, branch: Branch, call: Call) -> bool:
        """Whether a call may run now. If not, it has been refused, or it waits for an answer."""
        if call.id in branch.pauses and branch.pauses[call.id].needs == "result":  # The client may be running it.
            return False
        guard = member.guard(call)
        undecided = call.id not in branch.approved and call.id not in branch.pauses and call.id not in branch.answers
        if not (member.has(call.name) or call.name in client_tools_of(member, branch)):
            self.journal.add(
                branch.result(call, "refused", "Not run. The team has changed, and no longer allows this.")
            )
        elif call.id in branch.edited and (problem := fault_in(member, call)):
            self.journal.add(branch.result(call, "refused", f"Not run. {problem}"))
        elif reason := await self._why_refused(member, branch, call):
            self.journal.add(branch.result(call, "refused", f"Refused. {reason}", guarded=True))
        elif undecided and (description := await approval_needed(member, call, self.journal)) is not None:
            pause = Pause(
                text=description,
                agent=member.name,
                branch=branch.id,
                call=call.id,
                tool=call.name,
                arguments=call.arguments,
            )
            if self.journal.rehearsal and not self.journal.rehearsal.waits(pause):
                self.journal.add(unanswered(pause))
            else:
                self.pauses.append(for_operator(pause) if guard.by_operator else pause)
        else:  # A call that was put to the user waits for the answer, even if it no longer needs approval.
            return call.id not in branch.pauses
        return False

    async def _why_refused(self, member: Member, branch: Branch, call: Call) -> str | None:
        guard, journal = member.guard(call), self.journal
        if guard.conditions and (reason := await why_closed(guard, member, journal.thread(), journal)):
            return reason
        # If the target's guardrails blocked this turn's message, allow the handoff: their refusal then ends the turn.
        ends_turn = call.name in member.edges and member.edges[call.name].target in self._message.barred
        if call.id in branch.pauses or (ends_turn and not journal.state.turn.handed_on):
            return None
        return await why_barred(self.roster, member, journal, call)

    async def _all_cleared(self, member: Member, branch: Branch, calls: list[Call]) -> list[Call] | None:
        """The calls that were not refused, or None while any of them waits for an answer."""
        cleared = [call for call in calls if await self._cleared(member, branch, call)]
        return cleared if len(cleared) == len(branch.open) else None

    async def _hand_off(self, member: Member, branch: Branch, calls: list[Call]) -> None:
        """The first handoff is followed now, and the others are queued."""
        if cleared := await self._all_cleared(member, branch, calls):
            self.journal.add(*await handoff.transfer(member, branch, cleared))

    async def _delegate(self, member: Member, branch: Branch, calls: list[Call]) -> None:
        workers, running = self.journal.state.turn.branches, 0
        for call in sorted(calls, key=lambda call: call.id not in workers):
            if call.id not in workers:
                if running >= member.limits["concurrency"] or not await self._cleared(member, branch, call):
                    continue
                self.journal.add(await delegation.delegate(member, branch, call))
            if await self._advance(workers[call.id]):
                self.journal.add(delegation.report(member, branch, call, workers[call.id]))
            else:
                running += 1

    def _call_handoffs(self, member: Member, branch: Branch) -> None:
        """A handoff that a tool returned becomes a call of that edge's own tool, so it meets every guard and limit."""
        calls = [Call(member.handoff_tool(target)) for target in dict.fromkeys(branch.requested)]
        reply = AssistantMessage(agent=branch.holder, branch=branch.id, calls=calls, implied=True)
        self.journal.add(reply, *refusals(member, branch, allowed_calls(member, branch, asking_model=False), calls))

    async def _serve_queue(self, member: Member, branch: Branch) -> None:
        """A queued handoff uses the edge of the agent that asked for it, whoever holds the thread by now."""
        promise = branch.queue[0]
        issuer = self.roster.members.get(promise.agent or "")
        edge = issuer.edges[promise.tool] if issuer and promise.tool in issuer.edges else None
        if spent := spent_budget(member, branch, self.journal.state.turn.usage):
            self.journal.add(drop(branch, promise, f"{spent}."))
        elif edge is None:
            self.journal.add(drop(branch, promise, "the team no longer has that edge."))
        elif reason := await why_closed(edge.guard, member, self.journal.thread(), self.journal):
            self.journal.add(drop(branch, promise, reason))
        else:
            target = promise.target or edge.target
            self.journal.add(
                branch.transfer(target, "queued", text=promise.task, agent=promise.agent, call=promise.call)
            )

    def _replace_holder(self, member: Member, branch: Branch) -> None:
        """The branch's holder has left the team since the turn began."""
        gone = f"{branch.holder} is not in the team any more"
        if branch.id == MAIN:
            notice = Notice(text=f"{gone}, so {member.name} answers.")
            self.journal.add(notice, branch.transfer(member.name, "fallback", cause=gone))
        else:
            self.journal.add(Failure(text=f"{gone}.", agent=branch.holder, branch=branch.id))
