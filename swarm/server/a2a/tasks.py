"""A turn as an A2A task. It is read from the thread's log, so every replica knows every task."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from a2a import types
from a2a.types import TaskState
from a2a.utils.errors import TaskNotFoundError
from google.protobuf.json_format import ParseDict
from google.protobuf.struct_pb2 import Value

from swarm.events import Message, Turn
from swarm.graph.calls.callers import RETURN
from swarm.graph.checks.answers import only_ever_asked
from swarm.graph.members.remote import EXTENSION
from swarm.log.entries import End, Entry, HeldMessage, Notice, Resumed, ToolResult, UserMessage, calls_in
from swarm.log.stored import EntryRow
from swarm.log.views.audience import Audience, Level
from swarm.log.views.reading import WAITING, by_turn, last_end, outcome_of, rows_for
from swarm.log.views.sources import Sources, with_sources
from swarm.pauses import Pauses
from swarm.runtime.runtime import Runtime
from swarm.server.access.caller import Caller, Role
from swarm.server.access.ownership import audience_of
from swarm.server.clients.messages import paragraphs
from swarm.server.clients.recent import from_client, said_in
from swarm.server.errors import APOLOGY
from swarm.storage import mail
from swarm.storage.rows import PAUSED, ThreadRow, read_thread, read_turn_before

INTERRUPTED = "The turn was interrupted. Send the same message again, with the same messageId, to carry it on."
_STATES = {
    **dict.fromkeys(("done", "limited", "blocked"), TaskState.TASK_STATE_COMPLETED),
    **dict.fromkeys(PAUSED, TaskState.TASK_STATE_INPUT_REQUIRED),
    "running": TaskState.TASK_STATE_WORKING,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}


def state_of(status: str) -> TaskState:
    return _STATES.get(status, TaskState.TASK_STATE_FAILED)


def settled_status(ended_as: str, of_thread: str | None) -> str:
    """That of a turn which does not run. `of_thread` is the thread's status, or None for an earlier turn."""
    return "cancelled" if ended_as in PAUSED and of_thread not in PAUSED else ended_as


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


@dataclass
class StoredTask:
    """`status` is a turn's, or "running" or "interrupted". A turn that a server will take up again is running."""

    runtime: Runtime
    thread: ThreadRow
    rows: list[EntryRow]
    status: str
    role: Role

    @classmethod
    def find(cls, runtime: Runtime, task_id: str, caller: Caller) -> "StoredTask":
        try:
            encoded, seq, entry_id = task_id.split(".")
            thread_id = base64.urlsafe_b64decode(encoded + "==").decode()
            found = cls.at(runtime, thread_id, int(seq), caller) if 0 < int(seq) < 2**31 else None
        except ValueError:
            found = None
        if not found or found.rows[0].entry.id != entry_id:  # a deleted thread's id may have been used again
            raise TaskNotFoundError("There is no such task of yours.")
        return found

    @classmethod
    def at(cls, runtime: Runtime, thread_id: str, seq: int, caller: Caller) -> "StoredTask | None":
        """The task that the entry at this position belongs to."""
        store = runtime.store
        with store.database.transaction() as sql:
            if not (thread := read_thread(sql, thread_id)) or not caller.owns(thread):
                return None
            promised = thread.is_unfinished and any(one.kind == "resume" for one in mail.of_thread(sql, thread_id))
        alive = thread.status == "running"
        # A row says "running" after a crash too. Only the lock tells whether any process still has the turn.
        if alive and not promised and (release := store.database.try_lock(thread_id)):
            try:
                thread, alive = store.get(thread_id) or thread, False
            finally:
                release()
        turns = by_turn(row for row in store.entries(thread_id, after=seq) if row.seq <= thread.last_seq)
        if not turns:
            return None
        ended_as = last_end([row.entry for row in turns[0]]).status
        status = settled_status(ended_as, thread.status if len(turns) == 1 else None)
        if len(turns) == 1 and (promised or thread.status == "running"):
            status = "running" if promised or alive else "interrupted"
        return cls(runtime, thread, turns[0], status, "customer" if caller.customer else "back_end")

    @property
    def id(self) -> str:
        encoded = base64.urlsafe_b64encode(self.thread.thread_id.encode()).decode().rstrip("=")
        return f"{encoded}.{self.rows[0].seq}.{self.rows[0].entry.id}"

    @property
    def state(self) -> TaskState:
        return state_of(self.status)

    @property
    def updated(self) -> float:
        return max(row.at for row in self.rows)

    @cached_property
    def entries(self) -> list[Entry]:
        return [row.entry for row in self.rows]

    @cached_property
    def audience(self) -> Audience:
        return audience_of(self.runtime, self.role, self.thread)

    @cached_property
    def shown(self) -> Sequence[EntryRow]:
        return rows_for(self.audience, self.rows)

    @cached_property
    def turn(self) -> Turn:
        return outcome_of(self.thread.thread_id, [row.entry for row in self.shown])

    @property
    def needs_ids(self) -> bool:
        """Whether a plain yes could be meant for an earlier request of this task."""
        return not only_ever_asked(self.pending.ids, self.entries)

    @property
    def pending(self) -> Pauses:
        """The calls that wait for the caller, and not for an operator."""
        return self.turn.pauses.for_customer if self.status in PAUSED else Pauses()

    @property
    def status_id(self) -> str:
        return last_end(self.entries).id if any(isinstance(one, End) for one in self.entries) else self.entries[0].id

    def waits_like(self, earlier: "StoredTask") -> bool:
        """Whether it is still in the pause in which it was read before."""
        return self.status in PAUSED and self.status_id == earlier.status_id

    def artifacts(self, before: int | None = None) -> list[types.Artifact]:
        """One for each thing that the user was told, up to a position."""
        said = [one for one in (*self._missed, *said_in(self.shown)) if before is None or (one.seq or 0) < before]
        return [
            self.artifact(place, one.agent, with_sources(one.text, one.sources), one.sources)
            for place, one in enumerate(said)
        ]

    @cached_property
    def _missed(self) -> list[Message]:
        """What was said just before this task, in turns that the caller was given no task for."""
        store, start, rows = self.runtime.store, self.rows[0].seq, list[EntryRow]()
        while earlier := read_turn_before(store.database.read, self.thread.thread_id, rows[0].seq if rows else start):
            if any(from_client(row.entry) and not getattr(row.entry, "told", 0) for row in earlier):
                break
            rows = earlier + rows
        told = max(at for row in (*rows, *self.rows) if (at := getattr(row.entry, "told", 0)) < start)
        return [message for message in said_in(rows_for(self.audience, rows)) if (message.seq or 0) > told]

    def artifact(self, place: int, agent: str, text: str, sources: Sources) -> types.Artifact:
        name, metadata = f"{self.entries[0].id}-{place}", {EXTENSION: {"sources": sources}} if sources else None
        return types.Artifact(artifact_id=name, name=agent, parts=[types.Part(text=text)], metadata=metadata)

    def as_task(self, with_artifacts: bool = True) -> types.Task:
        artifacts = self.artifacts() if with_artifacts else []
        task = types.Task(id=self.id, context_id=self.thread.thread_id, artifacts=artifacts)
        task.status.state = self.state
        task.status.timestamp.FromMilliseconds(milliseconds(self.updated))
        if self.status == "running":
            return task
        if parts := self._status_parts():
            about: dict[str, Any] = {"task_id": task.id, "context_id": task.context_id, "message_id": self.status_id}
            task.status.message.CopyFrom(types.Message(role=types.Role.ROLE_AGENT, parts=parts, **about))
        own = {"status": self.status, "agent": self.turn.agent, **self._handoff()}
        task.metadata.update({EXTENSION: own})
        if with_artifacts and self.turn.output is not None:
            output = types.Part(data=ParseDict(self.turn.output, Value()), metadata={EXTENSION: "output"})
            task.artifacts.add(artifact_id=f"{self.entries[0].id}-output", name="output", parts=[output])
        return task

    def _status_parts(self) -> list[types.Part]:
        if self.status not in PAUSED:
            text = {"interrupted": INTERRUPTED, "failed": APOLOGY if self.role == "customer" else self.turn.error}.get(
                self.status
            )
            return [types.Part(text=text)] if text else []
        last = next(entry for entry in reversed(self.entries) if not isinstance(entry, End))
        refusal = last.text if isinstance(last, Notice) and last.blocked_by else ""
        if question := self.pending.question:
            asked = str(question)
        elif self.pending:
            yes = " ".join(["yes", *(call.id for call in self.pending if self.needs_ids)])
            asked = f'This waits for approval: {"; ".join(map(str, self.pending))}\n\nAnswer "{yes}" or "no".'
        else:
            asked = WAITING["human" if self.status == "needs_human" else "approval"]
        data = ParseDict({"pending": self.turn.pending}, Value())
        return [types.Part(text=paragraphs(refusal, asked)), types.Part(data=data, metadata={EXTENSION: "pending"})]

    def _handoff(self) -> dict[str, str]:
        """Where an agent sent the conversation, since the caller last spoke. No output guardrail has seen its task."""
        for entry in reversed(self.entries):
            if isinstance(entry, UserMessage | HeldMessage | Resumed):
                break
            if isinstance(entry, ToolResult) and (entry.tool, entry.outcome) == (RETURN, "handoff"):
                given = calls_in(self.entries)[entry.call].arguments
                hidden = self.audience.level < Level.DETAILS
                return {"handoff": str(given.get("agent")), "task": "" if hidden else str(given.get("task") or "")}
        return {}
