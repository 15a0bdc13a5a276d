"""The A2A methods, behind the SDK's JSON-RPC dispatcher. A task outlives the connection that started it."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event as Update
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.types import TaskState
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from fastapi import Request, Response

from swarm import events
from swarm.graph.calls.callers import called_by, read_callers
from swarm.log.views.audience import CUSTOMER
from swarm.log.views.sources import Sources, with_sources
from swarm.server import cancelling
from swarm.server.a2a.requests import Incoming
from swarm.server.a2a.tasks import StoredTask
from swarm.server.access.caller import Caller
from swarm.server.errors import HttpError
from swarm.server.log_lines import log_failure
from swarm.server.route_class import read_body
from swarm.server.service import Service
from swarm.server.turns import RunningTurn
from swarm.storage.rows import PAUSED
from swarm.support.background import in_thread
from swarm.support.errors import Forbidden

LOOK_AGAIN_SECONDS = 5
# The server itself cancels the turns that outlast its --grace, and their streams then end.
STREAM_GRACE_SECONDS = 86_400
Updates = AsyncGenerator[Update, None]


async def dispatch(service: Service, request: Request, caller: Caller) -> Response:
    body, handler = await read_body(request, files=True), _Handler(service, caller)

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    dispatcher = JsonRpcDispatcher(handler, enable_v0_3_compat=True, shutdown_grace_period=STREAM_GRACE_SECONDS)
    response = await dispatcher.handle_requests(Request(request.scope, receive))
    if handler.overload:  # JSON-RPC has no error that asks for another try, so answer with HTTP's 429.
        raise handler.overload
    return response


class _Handler(RequestHandler):
    """One request. Whatever its token, the caller is an end user here."""

    def __init__(self, service: Service, caller: Caller) -> None:
        self.service, self.runtime, self.turns, self.caller = service, service.runtime, service.turns, caller
        self.overload: HttpError | None = None

    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        with self._as_a2a_errors():
            task, running, _ = await self._start(params)
            if not params.configuration.return_immediately:
                if running:
                    await asyncio.wait([running.task])
                async with aclosing(self._states_of(task)) as states:
                    task = [state async for state in states][-1]
            return task.as_task()

    async def on_message_send_stream(self, params: types.SendMessageRequest, context: ServerCallContext) -> Updates:
        with self._as_a2a_errors():
            task, running, seq = await self._start(params)
            writer = _Writer(task, seq if running else None)
            yield writer.opening()
            while running and not isinstance(event := await running.next_event(), events.Turn):
                if event:
                    yield writer.of(CUSTOMER.event(event))
            async with aclosing(self._updates(task, writer)) as updates:
                async for update in updates:
                    yield update

    async def on_subscribe_to_task(self, params: types.SubscribeToTaskRequest, context: ServerCallContext) -> Updates:
        with self._as_a2a_errors():
            task = await self._find(params.id)
            if task.status not in ("running", *PAUSED):
                raise errors.UnsupportedOperationError("That task has ended. Read it with GetTask.")
            writer = _Writer(task, None)
            yield task.as_task()
            async with aclosing(self._updates(task, writer)) as updates:
                async for update in updates:
                    yield update

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        with self._as_a2a_errors():
            return (await self._find(params.id)).as_task()

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with self._as_a2a_errors():
            task = await self._find(params.id)
            if task.status == "running":
                try:
                    await cancelling.cancel(self.service, task.thread, by_staff=False)
                except Forbidden as error:
                    raise errors.TaskNotCancelableError(str(error)) from None
                task = await self._find(params.id)
            if task.status != "cancelled":
                reasons = dict.fromkeys(PAUSED, "Nothing runs while it waits. Answer it, or leave it.")
                reasons["running"] = cancelling.NOT_STOPPED
                raise errors.TaskNotCancelableError(reasons.get(task.status, "It has ended."))
            return task.as_task()

    async def on_list_tasks(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("Tasks are not listed here. GET /v1/threads lists their contexts.")

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("Ask for the usual card with your token.")

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def _start(self, params: types.SendMessageRequest) -> tuple[StoredTask, RunningTurn | None, int]:
        """The task, once the message is saved; its turn, if that now runs; and the position from which it runs."""
        validate_proto_required_fields(params)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        incoming = Incoming(self.runtime, self.caller, params.message)
        if self.caller.customer and incoming.metadata.get("handoffs"):  # A model would read them as its own tools.
            raise Forbidden("A customer cannot offer agents to hand back to.")
        callers = read_callers(incoming.metadata, self.runtime.compile().roster)
        if isinstance(plan := await in_thread(incoming.plan), StoredTask):
            return plan, None, 0
        before = await in_thread(lambda: self.runtime.store.get(incoming.chat.thread_id))
        with called_by(callers):
            running = self.turns.start(incoming.chat, plan)
        await running.accepted()
        if not (saved := await in_thread(incoming.saved)):
            await asyncio.wait([running.task])  # Work that staff had asked for may be finished first.
            if not (saved := await in_thread(incoming.saved)):
                return await in_thread(incoming.last_task), None, 0  # The message waits behind this task's pause.
            return await in_thread(lambda: incoming.task_at(saved)), None, 0
        task = await in_thread(lambda: incoming.task_at(saved))
        # A turn that has already ended is read from the transcript, because a repeated request gives no events.
        seq = max(saved.seq, before.last_seq + 1 if before else 0)
        return task, running if task.status == "running" else None, seq

    async def _find(self, task_id: str) -> StoredTask:
        return await in_thread(lambda: StoredTask.find(self.runtime, task_id, self.caller))

    async def _states_of(self, task: StoredTask) -> AsyncGenerator[StoredTask, None]:
        """The task whenever it may have changed, until it no longer runs in any process."""
        task_id, live = task.id, self.turns.live
        with live.following(self.runtime.store, task.thread.thread_id) as news:
            while True:
                yield (task := await self._find(task_id))
                if task.status != "running" or live.closed:
                    return
                try:
                    async with asyncio.timeout(LOOK_AGAIN_SECONDS):
                        while (await news.get()).unsaved:
                            pass
                except TimeoutError:  # The process that ran the task may have died, which sends no news.
                    continue

    async def _updates(self, task: StoredTask, writer: "_Writer") -> Updates:
        async with aclosing(self._states_of(task)) as states:
            async for state in states:
                for update in writer.catch_up(state):
                    yield update

    @contextmanager
    def _as_a2a_errors(self) -> Iterator[None]:
        """Raise every error as an A2A error. The dispatcher would show the caller the text of any other kind."""
        try:
            yield
        except errors.A2AError:
            raise
        except Exception as error:
            refusal = HttpError.of(error)
            if refusal.status == 500:
                log_failure("An A2A request failed unexpectedly")
            self.overload = refusal if refusal.status == 429 else None
            kinds = {409: errors.InvalidRequestError, 429: errors.InvalidRequestError}
            kind = (
                errors.InternalError if refusal.status >= 500 else kinds.get(refusal.status, errors.InvalidParamsError)
            )
            raise kind(str(refusal)) from error


class _Writer:
    """A task's updates for one stream. With `seq`, the turn's live events follow from that position."""

    def __init__(self, task: StoredTask, seq: int | None) -> None:
        self._task, self._known = task, task.artifacts(seq)
        self._about: dict[str, Any] = {"task_id": task.id, "context_id": task.thread.thread_id}
        self._place, self._streamed = len(self._known), ""

    def opening(self) -> types.Task:
        working = types.TaskStatus(state=TaskState.TASK_STATE_WORKING)
        return types.Task(id=self._task.id, context_id=self._about["context_id"], status=working, artifacts=self._known)

    def of(self, event: events.Event | None) -> Update:
        match event:
            case events.Text(branch=""):
                return self._piece(event.agent, self._streamed + event.text, last=False)
            case events.Message(branch=""):
                return self._piece(event.agent, with_sources(event.text, event.sources), True, event.sources)
            case events.Retry(branch="") if self._streamed:
                return self._piece(event.agent, "", last=False)
        # It carries no text, and shows a caller with a time-out that the work goes on.
        return types.TaskStatusUpdateEvent(status=types.TaskStatus(state=TaskState.TASK_STATE_WORKING), **self._about)

    def catch_up(self, stored: StoredTask) -> Iterator[Update]:
        task = stored.as_task()
        for artifact in task.artifacts[self._place :]:
            yield types.TaskArtifactUpdateEvent(artifact=artifact, last_chunk=True, **self._about)
        self._place = max(self._place, len(task.artifacts))
        yield types.TaskStatusUpdateEvent(status=task.status, metadata=task.metadata, **self._about)

    def _piece(self, agent: str, whole: str, last: bool, sources: Sources = ()) -> Update:
        """Only what is new is sent, unless the text has changed. Then the artifact is replaced."""
        append = bool(self._streamed) and whole.startswith(self._streamed)
        text = whole.removeprefix(self._streamed) if append else whole
        artifact = self._task.artifact(self._place, agent, text, sources)
        self._place, self._streamed = self._place + last, "" if last else whole
        return types.TaskArtifactUpdateEvent(artifact=artifact, append=append, last_chunk=last, **self._about)
