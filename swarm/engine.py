"""Running a turn on the graph, with the transcript as its write-ahead log."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from langgraph.types import Command

from swarm import events
from swarm.errors import ModelError, StorageError, UsageError
from swarm.graph.apart import apart
from swarm.graph.approval import Verdict, abandon, asked_in, dropped_queue, unknown_outcomes
from swarm.graph.build import journalled, wire
from swarm.graph.history import Known
from swarm.graph.journal import Journal, events_of
from swarm.graph.offer import fault_in
from swarm.graph.run_tool import changed
from swarm.graph.seats import Roster
from swarm.graph.state import Stored, changes, merge, replay, thread_of
from swarm.record import Call, Entry
from swarm.team.edges import guards_into
from swarm.team.spec import require
from swarm.threads.reading import finished_as, last_end, outcome_of, turns_in
from swarm.threads.rows import CLOSED
from swarm.threads.saver import TurnSaver
from swarm.threads.writer import Writer

# The team's own limits end a turn. LangGraph's would end it with an exception.
STEPS = 10**9
REMEMBERED_THREADS = 128


@dataclass(frozen=True)
class Rehearsal:
    """A turn that is only measured. `results` stand in for tools, and `route_only` halts before any work starts."""

    results: Mapping[str, str] = field(default_factory=dict)
    route_only: bool = False


class _Halted(Exception):
    pass


class Engine:
    """A seated team and its graph, shared by any number of threads."""

    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.graph = wire(roster, journalled).compile(name=roster.team.name)
        self.known_turns: Callable[[str], Known] = lru_cache(REMEMBERED_THREADS)(lambda thread_id: {})


@dataclass
class Run(Journal):
    """One stretch of work on a thread, under its lock. `turn` holds the entries of its last turn."""

    engine: Engine
    writer: Writer
    listener: Callable[[events.Event], None] = lambda event: None
    rehearsal: Rehearsal | None = None
    values: dict[str, Any] = field(default_factory=dict)
    turn: list[Entry] = field(default_factory=list)
    keeps_messages = False

    @property
    def thread_id(self) -> str:
        return self.writer.row.thread_id

    def emit(self, event: events.Event) -> None:
        self.listener(event)

    async def save(self, entries: list[Stored]) -> None:
        self.turn += map(Entry.load, entries)
        await self.writer.append(entries)
        if self.rehearsal and self.rehearsal.route_only and any(e["kind"] in ("started", "task") for e in entries):
            raise _Halted

    def known_turns(self) -> Known:
        return self.engine.known_turns(self.thread_id)

    async def stand_in(self, tool: str) -> str | None:
        return self.rehearsal.results.get(tool) if self.rehearsal else None

    async def send(self, text: str, key: str | None = None) -> events.Turn:
        changed({}, self.values)  # bad values are refused before they cost a paused turn
        notices = await self._close_turn()
        saver = TurnSaver(self.writer)
        live = await saver.load()
        state = live or await self._replay()
        holder = self.engine.roster.starter(self.writer.row.agent)
        if self.writer.row.agent not in (None, *self.engine.roster.seats):
            notices.append(
                Entry("notice", f"{self.writer.row.agent} is not in the team any more, so {holder} answers.")
            )
        values = await self._set_values(state.get("values", {}))
        message = Entry("user", text, holder=holder, data={"key": key} if key else {})
        opening = [entry.dump() for entry in (message, *notices)]
        self.turn = [Entry.load(entry) for entry in opening]
        for event in (event for entry in notices for event in events_of(entry)):
            self.emit(event)
        added = changes(opening)
        added["values"] = values
        if not live:
            added["swarm_log"][:0] = state["swarm_log"]
            added["notes"] = state["notes"]
        return await self._drive(saver, added, opening, {})

    async def finish(self, approve: bool | None, decisions: Mapping[str, Verdict]) -> events.Turn:
        if self.writer.row.status in CLOSED:
            raise UsageError(f'The thread "{self.thread_id}" has no interrupted or paused turn to finish.')
        await self._load_turn()
        # A yes covers only the calls that were shown, never one that comes up later.
        shown = {call["id"]: call for call in last_end(self.turn).get("pending", ())}
        verdicts = {**({} if approve is None else dict.fromkeys(shown, approve)), **decisions}
        for name, verdict in decisions.items():
            require(name, shown, "The decision", "a call that waits for one")
            self._check_verdict(shown[name], verdict)
        self.asked = asked_in(self.turn)
        await self._settle(unknown := unknown_outcomes(self.turn))
        for event in (event for entry in unknown for event in events_of(entry)):
            self.emit(event)
        return await self._drive(TurnSaver(self.writer), await self._replay_with_values(), [], verdicts)

    async def switch(self, name: str) -> None:
        roster = self.engine.roster
        if roster.routing != "swarm":
            raise UsageError(f"Under {roster.routing} routing, every turn starts at {roster.entry}.")
        require(name, [seat.name for seat in roster.seats.values() if seat.holds], "That", "an agent to talk to")
        # Switching by hand is the user's own yes, but it meets no condition.
        guard = guards_into(roster.team, name)
        if guard and (refusal := await guard.refusal(thread_of(await self._replay_with_values(), self.thread_id))):
            raise UsageError(f"The way to {name} is closed. {refusal}")
        for notice in await self._close_turn():
            self.emit(events.Notice(text=notice.text))
        moved = Entry("transfer", agent=self.writer.row.agent, holder=name, data={"reason": "user"})
        await self.writer.append([moved.dump()], status="done", between=True)

    async def _drive(
        self, saver: TurnSaver, given: Any, opening: list[Stored], verdicts: dict[str, Verdict]
    ) -> events.Turn:
        graph = self.engine.graph.copy({"checkpointer": saver})
        config: Any = {"configurable": {"thread_id": self.thread_id}, "recursion_limit": STEPS}
        end: dict[str, Any] = {"status": "failed"}
        try:
            await self.writer.append(opening, status="running")
            while True:
                # Every step is in the transcript before it counts, so the checkpoint is needed only at the end.
                running = graph.ainvoke(given, config, context=self, durability="exit")
                result = await asyncio.create_task(running, context=apart())
                pending = [call for pause in result.get("__interrupt__", ()) for call in pause.value["pending"]]
                answers = {call["id"]: False if self.rehearsal else verdicts.pop(call["id"], None) for call in pending}
                if all(answer is None for answer in answers.values()):
                    break
                given = Command(resume=answers)
            end = {"status": "needs_approval", "pending": pending} if pending else {"status": finished_as(self.turn)}
        except (ModelError, StorageError) as error:
            end["error"] = str(error)
        except _Halted:
            end["status"] = "done"
            saver.latest = None
        except asyncio.CancelledError:
            end["status"] = "cancelled"
            raise
        finally:
            await self._end(end, saver.latest if end["status"] in CLOSED else None)
        return self.outcome()

    def outcome(self) -> events.Turn:
        return outcome_of(self.thread_id, self.turn)

    async def _end(self, end: dict[str, Any], checkpoint: str | None) -> None:
        entry = Entry("end", data=end).dump()
        self.turn.append(Entry.load(entry))
        if self.writer.row.status == "running":  # otherwise not even the message could be saved
            with suppress(StorageError):  # all that matters is saved, and the next turn reads this one as interrupted
                await self.writer.append([entry], status=end["status"], keep=checkpoint)

    async def _close_turn(self) -> list[Entry]:
        """Give every call of an unfinished turn its result, and return what the user should be told."""
        if self.writer.row.status in ("done", "limited"):
            return []
        await self._load_turn()
        await self._settle(unknown_outcomes(self.turn))
        await self._settle(abandon(self.turn), status="done")
        turn, self.turn = self.turn, []
        return dropped_queue(turn)

    async def _load_turn(self) -> None:
        self.turn = next(iter(turns_in(await self.writer.entries(last_turns=1))), [])

    async def _settle(self, entries: list[Entry], status: str | None = None) -> None:
        self.turn += entries
        if entries or status:
            await self.writer.append([entry.dump() for entry in entries], status=status)

    async def _replay(self) -> dict[str, Any]:
        return replay(row.stored for row in (await self.writer.entries() if self.writer.exists else ()))

    async def _replay_with_values(self) -> dict[str, Any]:
        state = await self._replay()
        return state | {"values": merge({}, await self._set_values(state["values"]))}

    async def _set_values(self, held: dict[str, Any]) -> dict[str, Any]:
        """Save the caller's values, once, so that tools may change them afterwards. None marks a removed one."""
        given = changed(held, held | self.values) if self.values else {}
        if given:
            entry = Entry("set", data={"values": given}).dump()
            await self.writer.append([entry], between=True)
            held = held | entry["data"]["values"]
        self.values.clear()
        return held

    def _check_verdict(self, call: dict[str, Any], verdict: Verdict) -> None:
        if isinstance(verdict, Mapping):
            edited = Call(call["tool"], changed({}, dict(verdict)) | {k: None for k in verdict if verdict[k] is None})
            if problem := fault_in(self.engine.roster.seat(call["agent"]), edited):
                raise UsageError(f"{call['tool']} cannot be called like that. {problem}")
        elif not isinstance(verdict, bool | str):
            raise UsageError(f"A decision is true, false, a reason or edited arguments, not {verdict!r:.80}.")
