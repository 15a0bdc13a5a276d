"""What one stream is told of a task."""

from collections.abc import Iterator
from typing import Any

from a2a import types
from a2a.server.events import Event as Update
from a2a.types import TaskState

from swarm import events
from swarm.log.views.sources import Sources, with_sources
from swarm.server.a2a.tasks import StoredTask


class UpdateWriter:
    """With `seq`, the turn's live events follow from that position."""

    def __init__(self, task: StoredTask, seq: int | None) -> None:
        self._task, self._known = task, task.artifacts(seq)
        self._about: dict[str, Any] = {"task_id": task.id, "context_id": task.thread.thread_id}
        self._place, self._streamed = len(self._known), ""

    def opening(self) -> types.Task:
        working = types.TaskStatus(state=TaskState.TASK_STATE_WORKING)
        return types.Task(id=self._task.id, context_id=self._about["context_id"], status=working, artifacts=self._known)

    def working(self) -> Update:
        return types.TaskStatusUpdateEvent(status=types.TaskStatus(state=TaskState.TASK_STATE_WORKING), **self._about)

    def of(self, event: events.Event | None) -> Update:
        match event:
            case events.Text(branch=""):
                return self._piece(event.agent, self._streamed + event.text, last=False)
            case events.Message(branch=""):
                return self._piece(event.agent, with_sources(event.text, event.sources), True, event.sources)
            case events.Retry(branch="") if self._streamed:
                return self._piece(event.agent, "", last=False)
        return self.working()  # It shows a caller with a time-out that the work goes on.

    def catch_up(self, stored: StoredTask) -> Iterator[Update]:
        """The artifacts that are new, and the status if the task has stopped."""
        task = stored.as_task()
        for artifact in task.artifacts[self._place :]:
            yield types.TaskArtifactUpdateEvent(artifact=artifact, last_chunk=True, **self._about)
        self._place = max(self._place, len(task.artifacts))
        if stored.status != "running":
            yield types.TaskStatusUpdateEvent(status=task.status, metadata=task.metadata, **self._about)

    def _piece(self, agent: str, whole: str, last: bool, sources: Sources = ()) -> Update:
        """Only what is new is sent, unless the text has changed. Then the artifact is replaced."""
        append = bool(self._streamed) and whole.startswith(self._streamed)
        text = whole.removeprefix(self._streamed) if append else whole
        artifact = self._task.artifact(self._place, agent, text, sources)
        self._place, self._streamed = self._place + last, "" if last else whole
        return types.TaskArtifactUpdateEvent(artifact=artifact, append=append, last_chunk=last, **self._about)
