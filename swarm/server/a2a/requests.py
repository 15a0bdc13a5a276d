"""From an A2A message to a request on a thread: a new message, an answer, a decision, or a repeat of one of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from a2a import types
from a2a.utils.errors import ContentTypeNotSupportedError, InternalError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict

from swarm.documents.attachments import Attachment, read_all
from swarm.graph.members.remote import EXTENSION
from swarm.graph.plain_verdict import plain_verdict
from swarm.graph.requests import Finish, Send
from swarm.log.entries import Pause, Resumed
from swarm.log.stored import EntryRow
from swarm.runtime.chat import Chat
from swarm.runtime.open_thread import stream_of
from swarm.runtime.runtime import Runtime
from swarm.server.a2a.card import INPUT_MODES
from swarm.server.a2a.tasks import StoredTask
from swarm.server.access.caller import Caller
from swarm.server.access.ownership import chat_for
from swarm.server.clients.catch_up import CatchUp, Stream
from swarm.server.clients.history import digest
from swarm.server.clients.messages import paragraphs
from swarm.server.clients.recent import KEY_PREFIX, Recent, key_of
from swarm.storage.rows import PAUSED, find_request
from swarm.support.errors import Conflict, NotFound, UsageError
from swarm.support.text import to_json

MESSAGE_KEY = f"{KEY_PREFIX}a2a-"


@dataclass
class Incoming:
    """Its methods read the database, so call them in a thread."""

    runtime: Runtime
    caller: Caller
    message: types.Message

    @cached_property
    def metadata(self) -> dict[str, Any]:
        if not isinstance(own := MessageToDict(self.message.metadata).get(EXTENSION, {}), dict):
            raise UsageError(f'The metadata "{EXTENSION}" is an object.')
        return own

    @cached_property
    def task(self) -> StoredTask | None:
        return StoredTask.find(self.runtime, self.message.task_id, self.caller) if self.message.task_id else None

    @cached_property
    def chat(self) -> Chat:
        """Without a context, the message names a new thread, so that a repeat of it finds the same one."""
        message = self.message
        thread_id = self.task.thread.thread_id if self.task else message.context_id
        if message.context_id not in ("", thread_id):
            raise UsageError("That task belongs to another context.")
        thread_id = (
            thread_id
            or f"a2a-{digest(self.caller.owner + (self.caller.customer or ''), message.message_id, self._text)}"
        )
        if (row := self.runtime.store.get(thread_id)) and not self.caller.owns(row):
            raise NotFound(f'There is no context "{thread_id}" of yours.')
        return chat_for(self.runtime, thread_id, self.caller, row=row)

    @property
    def key(self) -> str:
        return MESSAGE_KEY + digest(self.message.message_id)

    def saved(self) -> EntryRow | None:
        """The entry that this message became."""
        thread_id = self.chat.thread_id  # This may read the database, so it comes before the transaction.
        with self.runtime.store.database.transaction() as sql:
            return find_request(sql, thread_id, self.key)

    def task_at(self, row: EntryRow) -> StoredTask:
        if row.undone or not (task := StoredTask.at(self.runtime, self.chat.thread_id, row.seq, self.caller)):
            raise Conflict("The turn that this message started has been undone. Send it with a new messageId.")
        return task

    def last_task(self) -> StoredTask:
        row = self.runtime.store.get(self.chat.thread_id)
        if not (task := row and StoredTask.at(self.runtime, row.thread_id, row.last_seq, self.caller)):
            raise InternalError("The thread was deleted.")
        return task

    def plan(self) -> Stream | StoredTask:
        """What to run. Where there is nothing to do, it is the task as it stands."""
        if self.message.role != types.Role.ROLE_USER:
            raise UsageError("A message's role must be ROLE_USER.")
        if any(part.HasField("url") for part in self.message.parts):
            raise ContentTypeNotSupportedError("This server fetches no URL. Send the file's bytes in the message.")
        if saved := self.saved():
            task = self.task_at(saved)
            if task.status in ("running", "cancelled"):
                return task
            if not isinstance(saved.entry, Resumed):
                return self._send()
            return self._finish() if self._is_unfinished(task) else task
        if self.task and self.task.status not in PAUSED:
            raise UnsupportedOperationError("That task waits for no input. Send the message without its taskId.")
        if self._decisions is not None:
            if not self.task:
                raise UsageError("Decisions need the taskId of the task that waits for them.")
            return self._finish(self._decisions, self.key)
        if self.task and self.task.status == "needs_approval" and self.task.pending:
            return self._decide(self.task)
        return self._send()

    def _send(self) -> Stream:
        request = Send.of(self._text, self._files(), self.key, detached=True, waits=True, seen=self._seen)
        return CatchUp(self.chat, self.runtime.store, self.caller).or_posted(stream_of(self.chat, request), request)

    def _files(self) -> tuple[Attachment, ...]:
        """A file's bytes decide whether it is taken. Its declared type only chooses the error."""
        parts = [part for part in self.message.parts if part.HasField("raw")]
        try:
            return read_all([(part.filename, part.raw) for part in parts])
        except UsageError as error:
            if any(part.media_type not in INPUT_MODES for part in parts):
                raise ContentTypeNotSupportedError(str(error)) from None
            raise

    def _finish(self, decisions: dict[str, Any] | None = None, key: str | None = None) -> Stream:
        return stream_of(self.chat, replace(Finish.of(None, decisions, None, key, None), detached=True, waits=True))

    @cached_property
    def _recent(self) -> Recent | None:
        return Recent.read(self.runtime.store, self.chat.thread_id, self.caller)

    @cached_property
    def _seen(self) -> int:
        """A caller that names a paused task has read its pause, unless that came up while staff had the turn."""
        if not (recent := self._recent):
            return 0
        if self.task and (self.metadata.get("answers") == self.task.status_id or not recent.staff_came_last):
            return self.task.thread.last_seq
        return recent.seen(key=self.key)

    def _decide(self, task: StoredTask) -> Stream | StoredTask:
        """A message decides only calls that the caller was shown. Anything but a yes declines, and is the reason."""
        if any(part.HasField("raw") for part in self.message.parts) or not self._text.strip():
            raise UsageError('This task waits for approval. Answer "yes" or "no", with no file.')
        if self.metadata.get("answers", task.status_id) != task.status_id:
            return task
        ids, words = task.pending.ids, self._text.strip(" \n.!\"'").split()
        plain = plain_verdict(" ".join(word for word in words if word not in ids))
        verdict = self._text if plain is None else plain
        if not self._recent or self._seen < self._recent.paused_at or self.key in map(key_of, self._recent.posted):
            return task if isinstance(verdict, bool) else self._send()
        earlier = {entry.call for entry in task.entries if isinstance(entry, Pause)}.difference(ids)
        named = [name for name in ids if name in words]
        unnamed = task.needs_ids and "answers" not in self.metadata and not named
        if (verdict is True and unnamed) or earlier.intersection(words):
            return task  # It may be a repeat. The task's status says how to answer what waits now.
        return self._finish(dict.fromkeys(named or ids, verdict), self.key)

    def _is_unfinished(self, task: StoredTask) -> bool:
        recent = self._recent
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
