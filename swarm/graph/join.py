"""The node that every step returns to. It runs the handoffs and decides what runs next."""

import asyncio
from dataclasses import asdict, dataclass, field
from typing import Any

from langgraph.graph import END
from langgraph.types import Command, Send

from swarm.errors import UsageError
from swarm.graph import handoff
from swarm.graph.apart import apart
from swarm.graph.approval import unapproved
from swarm.graph.fast import fast_path
from swarm.graph.journal import Journal
from swarm.graph.offer import fault_in
from swarm.graph.progress import Line, Progress
from swarm.graph.seats import Roster, Seat
from swarm.graph.state import last_turn, spoken, take_in, thread_of
from swarm.graph.step import stop
from swarm.record import MAIN, Call, Entry
from swarm.team.edges import Guard
from swarm.team.tool import FORWARD, SEND_NOTE

JOIN, TOOL, APPROVAL = "swarm.join", "swarm.tool", "swarm.approval"


async def join(roster: Roster, state: Any, journal: Journal) -> Command[str]:
    arrived = take_in(state, roster.starter(state.get("active_agent")))
    if any(entry.kind == "user" for entry in arrived):
        arrived[:0] = unapproved(last_turn(state["swarm_log"]), roster)
    if arrived:
        state = {**state, "swarm_log": [*state["swarm_log"], *(entry.dump() for entry in arrived)]}
    progress = Progress(last_turn(state["swarm_log"]))
    if MAIN not in progress.lines:
        raise UsageError('The graph needs a message from the user in "messages".')
    plan = _Plan(roster, state, journal, progress)
    await plan.make()
    update = await journal.record([*arrived, *plan.added], known=len(arrived))
    if plan.sends or plan.goto:
        return Command(update={**update, "swarm_line": MAIN}, goto=plan.goto or plan.sends)
    # A pause waits until nothing else can run, so that one decision never holds up the rest.
    return Command(update=update, goto=Send(APPROVAL, {"pending": plan.pending}) if plan.pending else END)


@dataclass
class _Plan:
    roster: Roster
    state: Any
    journal: Journal
    progress: Progress
    added: list[Entry] = field(default_factory=list)
    goto: str | None = None
    sends: list[Send] = field(default_factory=list)
    pending: list[dict[str, Any]] = field(default_factory=list)

    async def make(self) -> None:
        main = self.progress.main
        if self.roster.fast_routing and all(e.kind in ("user", "notice") for e in main.entries):
            self._add(*await fast_path(self.roster, main, self._refusal))
        if await self._advance(main):
            seat = self.roster.seat(main.holder)
            if (seat.agent.hand_back or not seat.holds) and seat.name != self.roster.entry:
                self._add(main.entry("transfer", holder=self.roster.entry, data={"reason": "hand_back"}))

    async def _advance(self, line: Line) -> bool:
        """Do all that needs neither a model nor a tool, and plan what does. True if the line has finished."""
        while True:
            seat = self.roster.seat(line.holder)
            if line.open:
                if not await self._answer_calls(seat, line):
                    return False
            elif line.ending and line.queue and line.ending.kind != "failure":
                await self._serve_queue(seat, line)
            elif line.ending:
                return True
            elif reason := self._spent(seat, line):
                self.goto = None
                self._add(stop(seat, line, self.state["notes"], reason))
            elif line.holder != seat.name:
                self._replace(seat, line)
            else:
                self._think(seat, line)
                return False

    async def _answer_calls(self, seat: Seat, line: Line) -> bool:
        """True once every call has its result. Tools go first, then handoffs, then what would end the line."""
        relays = [call for call in line.open.values() if call.name in (FORWARD, SEND_NOTE)]
        moves = [call for call in line.open.values() if call.name in seat.edges or call.id in self.progress.lines]
        others = {call.id for call in (*relays, *moves)}
        tools = [call for call in line.open.values() if call.id not in others]
        for call in (await self._cleared(seat, line, tools))[: seat.limits["concurrency"]]:
            self._run(seat, line, call)
        if any(call.id in line.open for call in tools):
            return False
        for call in relays if moves else relays[1:]:
            self._add(line.result(call, "refused", "Not run. This ends the turn, so call it alone."))
        if moves:
            # A turn that began under a supervisor may be finished under another routing.
            delegates = seat.supervision or any(call.id in self.progress.lines for call in moves)
            await (self._delegate if delegates else self._hand_off)(seat, line, moves)
        elif relays:
            self._add(*handoff.relay(seat, line, relays[0], self.state["notes"]))
        return not line.open

    async def _cleared(self, seat: Seat, line: Line, calls: list[Call]) -> list[Call]:
        """The calls that may run now. The others get a refusal, or wait for a decision."""
        cleared = []
        for call in calls:
            guard = seat.guard(call.name)
            if call.name not in seat.tools and call.name not in seat.edges:
                self._add(line.result(call, "refused", "Not run. The team has changed, and no longer allows this."))
            elif call.id in line.edited and (problem := fault_in(seat, call)):
                self._add(line.result(call, "refused", f"Not run. {problem}"))
            elif refusal := await self._refusal(guard):
                self._add(line.result(call, "refused", f"Refused. {refusal}", guarded=True))
            elif (guard.approve or call.id in self.journal.asked) and call.id not in line.approved:
                about = {"id": call.id, "agent": seat.name, "tool": call.name, "arguments": call.arguments}
                self.pending.append({**about, "line": line.id})
            else:
                cleared.append(call)
        return cleared

    async def _hand_off(self, seat: Seat, line: Line, calls: list[Call]) -> None:
        cleared = await self._cleared(seat, line, calls)
        if len(cleared) < len(line.open):
            return
        first, asked = None, set()
        for call in cleared:
            edge, request = seat.edges[call.name], (call.name, handoff.task_of(call))
            if request in asked:
                self._add(line.result(call, "refused", "Not run. This repeats another call of the same reply."))
            elif first and line.handoffs + 1 >= seat.limits["handoffs"]:
                self._add(line.result(call, "refused", "Not run. This turn has used all its handoffs."))
            elif first:
                self._add(handoff.enqueue(line, call, edge))
            else:
                first = handoff.transfer(line, call, edge)
            asked.add(request)
        if first:
            self._follow(line, first)

    async def _serve_queue(self, seat: Seat, line: Line) -> None:
        promise = line.queue[0]
        issuer = self.roster.seats.get(promise.agent or "")
        edge = issuer.edges.get(promise.tool or "") if issuer else None
        if spent := self._spent(seat, line):
            self._add(handoff.drop(line, promise, f"{spent}."))
        elif refusal := await self._refusal(edge.guard) if edge else "the team no longer has that edge.":
            self._add(handoff.drop(line, promise, refusal))
        else:
            self._follow(line, handoff.serve(line, promise))

    async def _delegate(self, seat: Seat, line: Line, calls: list[Call]) -> None:
        running = 0
        for call in sorted(calls, key=lambda call: call.id not in self.progress.lines):
            if call.id not in self.progress.lines:
                if running >= seat.limits["concurrency"] or not await self._cleared(seat, line, [call]):
                    continue
                self._add(handoff.delegate(line, call, seat.edges[call.name]))
            if await self._advance(self.progress.lines[call.id]):
                self._add(handoff.report(self.progress, seat, line, call))
            else:
                running += 1

    def _follow(self, line: Line, command: Command[str]) -> None:
        assert isinstance(command.update, list)
        self._add(*command.update)
        if line.id == MAIN:  # a branch reaches its agent by Send
            self.goto = str(command.goto)

    def _replace(self, seat: Seat, line: Line) -> None:
        """The line's holder has left the team since the turn began."""
        gone, self.goto = f"{line.holder} is not in the team any more", None
        if line.id == MAIN:
            moved = line.entry("transfer", holder=seat.name, data={"reason": "fallback", "cause": gone})
            self._add(Entry("notice", f"{gone}, so {seat.name} answers."), moved)
        else:
            self._add(line.entry("failure", f"{gone}."))

    def _think(self, seat: Seat, line: Line) -> None:
        if line.id == MAIN:
            self.goto = self.goto or seat.name
            return
        # A worker is sent its own branch and what is finished, not the branches that run beside it.
        log = [*self.state["swarm_log"], *(entry.dump() for entry in self.added if entry.line == line.id)]
        busy = {other.id for other in self.progress.lines.values() if other.entries[0].data.get("mapped")} - {line.id}
        parent = line.entries[0].data["parent"]
        log = [e for e in log if (e.get("call") if e.get("line", MAIN) == parent else e.get("line")) not in busy]
        self.sends.append(Send(seat.name, {"swarm_log": log, "swarm_line": line.id, "notes": self.state["notes"]}))

    def _run(self, seat: Seat, line: Line, call: Call) -> None:
        job = {"seat": seat.name, "call": asdict(call), "edited": call.id in line.edited, "swarm_line": line.id}
        job |= {
            "swarm_log": spoken(self.state["swarm_log"]),
            "notes": self.state["notes"],
            "values": self.state["values"],
        }
        self.sends.append(Send(TOOL, job))

    def _spent(self, seat: Seat, line: Line) -> str | None:
        """Why no model may be called any more."""
        usage = self.progress.usage
        for limits in (self.roster.team.limits, seat.limits):
            if "tokens" in limits and usage.counted >= limits["tokens"]:
                return f"the limit of {limits['tokens']:,} tokens was reached"
            if "cost" in limits and usage.counted_cost >= limits["cost"]:
                return f"the cost limit of {limits['cost']:g} was reached"
        if line.replies >= seat.limits["model_calls"]:
            return f"the limit of {seat.limits['model_calls']} model calls was reached"
        return None

    async def _refusal(self, guard: Guard) -> str | None:
        if not guard.conditions:
            return None
        seconds = self.roster.seat(None).limits["tool_seconds"]
        asking = asyncio.create_task(guard.refusal(thread_of(self.state, self.journal.thread_id)), context=apart())
        try:
            return await asyncio.wait_for(asking, seconds)
        except TimeoutError:
            return f"Its condition gave no answer in {seconds:g} seconds."

    def _add(self, *entries: Entry) -> None:
        for entry in entries:
            self.added.append(entry)
            self.progress.add(entry)
