"""From an A2A message to a request on a thread: a new message, an answer, a decision, or a repeat of one of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from a2a import types
from a2a.utils.errors import ContentTypeNotSupportedError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict

from swarm.graph.members.remote import EXTENSION
from swarm.log.entries import Pause, Resumed
from swarm.log.stored import EntryRow
from swarm.runtime.chat import Chat
from swarm.runtime.runtime import Runtime
from swarm.server.a2a.tasks import StoredTask
from swarm.server.clients.catch_up import KEY_PREFIX, Recent, Stream
from swarm.server.clients.history import digest
from swarm.server.clients.messages import VERDICTS, paragraphs
from swarm.storage.rows import PAUSED, find_request
from swarm.support.errors import Conflict, NotFound, UsageError
from swarm.support.text import to_json


@dataclass
class Incoming:
    """Its methods read the database, so call them in a thread."""

    runtime: Runtime
    owner: str
    message: types.Message

    @cached_property
    def metadata(self) -> dict[str, Any]:
        if not isinstance(own := MessageToDict(self.message.metadata).get(EXTENSION, {}), dict):
            raise UsageError(f'The metadata "{EXTENSION}" is an object.')
        return own

    @cached_property
    def task(self) -> StoredTask | None:
        return StoredTask.find(self.runtime, self.message.task_id, self.owner) if self.message.task_id else None

    @cached_property
    def chat(self) -> Chat:
        """Without a context, the message names a new thread, so that a repeat of it finds the same one."""
        message = self.message
        thread_id = self.task.thread.thread_id if self.task else message.context_id
        if message.context_id not in ("", thread_id):
            raise UsageError("That task belongs to another context.")
        thread_id = thread_id or f"a2a-{digest(self.owner, message.message_id, self._text)}"
        if (row := self.runtime.store.get(thread_id)) and row.owner != self.owner:
            raise NotFound(f'There is no context "{thread_id}" of yours.')
        return self.runtime.chat(thread_id, owner=self.owner)

    @property
    def key(self) -> str:
        return f"{KEY_PREFIX}a2a-{digest(self.message.message_id)}"

    def saved(self) -> EntryRow | None:
        """The entry that this message became."""
        thread_id = self.chat.thread_id  # This may read the database, so it comes before the transaction.
        with self.runtime.store.database.transaction() as sql:
            return find_request(sql, thread_id, self.key)

    def task_at(self, row: EntryRow) -> StoredTask:
        if row.undone or not (task := StoredTask.at(self.runtime, self.chat.thread_id, row.seq, self.owner)):
            raise Conflict("The turn that this message started has been undone. Send it with a new messageId.")
        return task

    def plan(self) -> Stream | StoredTask:
        """What to run. Where there is nothing to do, it is the task as it stands."""
        if self.message.role != types.Role.ROLE_USER:
            raise UsageError("A message's role must be ROLE_USER.")
        if any(part.HasField("url") for part in self.message.parts):
            raise ContentTypeNotSupportedError("This server fetches no URL. Send the file's bytes in the message.")
        if saved := self.saved():
            task = self.task_at(saved)
            if task.status == "running":
                return task
            if not isinstance(saved.entry, Resumed):
                return self._send()
            return self.chat.stream_finish() if self._is_unfinished(task) else task
        if self.task and self.task.status not in PAUSED:
            raise UnsupportedOperationError("That task waits for no input. Send the message without its taskId.")
        if self._decisions is not None:
            if not self.task:
                raise UsageError("Decisions need the taskId of the task that waits for them.")
            return self.chat.stream_finish(decisions=self._decisions, key=self.key)
        if self.task and self.task.status == "needs_approval" and self.task.pending:
            return self._decide(self.task)
        return self._send()

    def _send(self) -> Stream:
        files = [(part.filename, part.raw) for part in self.message.parts if part.HasField("raw")]
        return self.chat.stream(self._text, attach=files, key=self.key)

    def _decide(self, task: StoredTask) -> Stream | StoredTask:
        """A message decides only calls that the caller was shown. Anything but a yes declines, and is the reason."""
        if any(part.HasField("raw") for part in self.message.parts) or not self._text.strip():
            raise UsageError('This task waits for approval. Answer "yes" or "no", with no file.')
        recent = Recent.read(self.runtime.store, self.chat.thread_id, self.owner)
        unprompted = not recent or recent.staff_came_last
        if self.metadata.get("answers", None if unprompted else task.status_id) != task.status_id:
            return task
        ids, words = task.pending.ids, self._text.strip(" \n.!\"'").split()
        verdict = VERDICTS.get(" ".join(word for word in words if word not in ids).lower(), self._text)
        earlier = {entry.call for entry in task.entries if isinstance(entry, Pause)}.difference(ids)
        named = [name for name in ids if name in words]
        unnamed = task.needs_ids and "answers" not in self.metadata and not named
        if (verdict is True and unnamed) or earlier.intersection(words):
            return task  # It may be a repeat. The task's status says how to answer what waits now.
        return self.chat.stream_finish(decisions=dict.fromkeys(named or ids, verdict), key=self.key)

    def _is_unfinished(self, task: StoredTask) -> bool:
        recent = Recent.read(self.runtime.store, self.chat.thread_id, self.owner)
        return bool(recent and recent.unfinished and recent.turn[0].id == task.entries[0].id)

    @cached_property
    def _text(self) -> str:
        parts = (part for part in self.message.parts if part.WhichOneof("content") in ("text", "data"))
        return paragraphs(*(to_json(MessageToDict(p.data)) if p.HasField("data") else p.text for p in parts))

    @cached_property
    def _decisions(self) -> dict[str, Any] | None:
        data = (MessageToDict(part.data) for part in self.message.parts if part.HasField("data"))
        given = next((one["decisions"] for one in data if isinstance(one, dict) and list(one) == ["decisions"]), None)
        if not isinstance(given, dict | None):
            raise UsageError('"decisions" is an object with true, false or a reason for each call\'s id.')
        return given
