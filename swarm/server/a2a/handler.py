"""The A2A methods, behind the SDK's JSON-RPC dispatcher. A task outlives the connection that started it."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NoReturn
from urllib.parse import quote

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event as Update
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.types import TaskState
from a2a.utils import errors
from a2a.utils.constants import VERSION_HEADER
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import validate_history_length
from fastapi import Request, Response
from google.protobuf.message import Message
from starlette.datastructures import MutableHeaders

from swarm import events
from swarm.graph.calls.callers import called_by, read_callers
from swarm.graph.requests import GiveUp
from swarm.log.views.audience import CUSTOMER
from swarm.runtime.open_thread import serve_request
from swarm.server import cancelling
from swarm.server.a2a.card import VERSIONS
from swarm.server.a2a.listing import list_tasks
from swarm.server.a2a.requests import Incoming
from swarm.server.a2a.tasks import StoredTask
from swarm.server.a2a.updates import UpdateWriter
from swarm.server.access.caller import Caller
from swarm.server.errors import HttpError
from swarm.server.log_lines import log_failure
from swarm.server.route_class import read_body
from swarm.server.service import Service
from swarm.server.turns import RunningTurn
from swarm.storage.rows import PAUSED
from swarm.support.background import in_thread
from swarm.support.errors import Forbidden, ThreadBusy, UsageError

LOOK_AGAIN_SECONDS = 5
# The server itself cancels the turns that outlast its --grace, and their streams then end.
STREAM_GRACE_SECONDS = 86_400
Updates = AsyncGenerator[Update, None]


def _is_our_fault(record: logging.LogRecord) -> bool:
    """The SDK logs a caller's mistakes too, with tracebacks and parts of the request. The caller is told of those."""
    mistakes = ("Failed to validate", "Failed to parse", "Request Error", "Version mismatch")
    return not str(record.msg).startswith(mistakes)


for _name in ("server.routes.jsonrpc_dispatcher", "compat.v0_3.jsonrpc_adapter", "utils.version_validator"):
    logging.getLogger(f"a2a.{_name}").addFilter(_is_our_fault)


async def dispatch(service: Service, request: Request, caller: Caller) -> Response:
    body = await read_body(request, files=True)

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    if version := request.query_params.get(VERSION_HEADER):
        MutableHeaders(scope=request.scope).setdefault(VERSION_HEADER, quote(version))
    handler = _Handler(service, caller, request := Request(request.scope, receive))
    dispatcher = JsonRpcDispatcher(handler, enable_v0_3_compat=True, shutdown_grace_period=STREAM_GRACE_SECONDS)
    response = await dispatcher.handle_requests(request)
    if handler.http_error:
        raise handler.http_error
    return response


class _Handler(RequestHandler):
    """One request. Whatever its token, the caller is an end user here."""

    def __init__(self, service: Service, caller: Caller, request: Request) -> None:
        self.service, self.runtime, self.turns, self.caller = service, service.runtime, service.turns, caller
        self.request = request
        self.http_error: HttpError | None = None

    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        with self._as_a2a_errors(params):
            task, running, _ = await self._start(params)
            if not params.configuration.return_immediately:
                if running:
                    await asyncio.wait([running.task])
                async with aclosing(self._states_of(task)) as states:
                    task = [state async for state in states][-1]
            return task.as_task()

    async def on_message_send_stream(self, params: types.SendMessageRequest, context: ServerCallContext) -> Updates:
        with self._as_a2a_errors(params):
            task, running, seq = await self._start(params)
            writer = UpdateWriter(task, seq if running else None)
            yield writer.opening()
            while running and not isinstance(event := await running.next_event(), events.Turn):
                if event:
                    yield writer.of(CUSTOMER.event(event))
            async with aclosing(self._states_of(task)) as states:
                async for state in states:
                    for update in writer.catch_up(state):
                        yield update
                    if state.status == "running":
                        yield writer.working()

    async def on_subscribe_to_task(self, params: types.SubscribeToTaskRequest, context: ServerCallContext) -> Updates:
        """The updates follow from the transcript, and not from when it is read, so every subscriber gets the same."""
        with self._as_a2a_errors(params), self.turns.live.stream(self.caller.customer):
            task = await self._find(params.id)
            if task.status not in ("running", *PAUSED):
                raise errors.UnsupportedOperationError("That task has ended. Read it with GetTask.")
            writer, waits = UpdateWriter(task, None), task.status in PAUSED
            yield task.as_task()
            async with aclosing(self._states_of(task, past_pause=True)) as states:
                async for state in states:
                    if time.time() > self.caller.expires:
                        return
                    if waits and state.waits_like(task):
                        continue
                    if waits and state.status != "cancelled":
                        yield writer.working()
                    waits = False
                    for update in writer.catch_up(state):
                        yield update

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        with self._as_a2a_errors(params):
            validate_history_length(params)
            return (await self._find(params.id)).as_task()

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with self._as_a2a_errors(params):
            task = await self._find(params.id)
            try:
                if task.status == "running":
                    await cancelling.cancel(self.service, task.thread, by_staff=False)
                    task = await self._find(params.id)
                if task.status in PAUSED and self.runtime.owns(task.thread):
                    await serve_request(self.runtime.chat(task.thread.thread_id), GiveUp(task.entries[0].id))
                    task = await self._find(params.id)
            except (Forbidden, ThreadBusy) as error:
                raise errors.TaskNotCancelableError(str(error)) from None
            if task.status != "cancelled":
                reasons = dict.fromkeys(PAUSED, "It is another team's. Cancel it at that team's server.")
                reasons["running"] = cancelling.NOT_STOPPED
                raise errors.TaskNotCancelableError(reasons.get(task.status, "It has ended."))
            return task.as_task()

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        with self._as_a2a_errors(params):
            validate_history_length(params)
            # The SDK reads a state that it does not know as no filter.
            given = dict((await self.request.json()).get("params") or {}).get("status")
            if given not in (None, *TaskState.keys(), *TaskState.values()):
                raise UsageError(f"status is one of {', '.join(TaskState.keys())}.")
            return await in_thread(lambda: list_tasks(self.runtime, self.caller, params))

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("Ask for the usual card with your token.")

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def _start(self, params: types.SendMessageRequest) -> tuple[StoredTask, RunningTurn | None, int]:
        """The task, once the message is saved; its turn, if that now runs; and the position from which it runs."""
        validate_history_length(params.configuration)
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

    async def _states_of(self, task: StoredTask, past_pause: bool = False) -> AsyncGenerator[StoredTask, None]:
        """The task whenever it may have changed, until it stops. With `past_pause`, its present pause is no stop."""
        live = self.turns.live
        with live.following(self.runtime.store, task.thread.thread_id) as news:
            while True:
                yield (now := await self._find(task.id))
                if live.closed or not (now.status == "running" or (past_pause and now.waits_like(task))):
                    return
                try:
                    async with asyncio.timeout(LOOK_AGAIN_SECONDS):
                        while (await news.get()).unsaved:
                            pass
                except TimeoutError:  # The process that ran the task may have died, which sends no news.
                    continue

    @contextmanager
    def _as_a2a_errors(self, params: Message) -> Iterator[None]:
        """Check the request, and raise every error as an A2A error. The SDK would show the text of any other kind."""
        try:
            version = self.request.headers.get(VERSION_HEADER) or "0.3"
            if ".".join(version.split(".")[:2]) not in VERSIONS:  # The SDK compares only the major version.
                raise errors.VersionNotSupportedError(f"This server speaks A2A {' and '.join(VERSIONS)}.")
            validate_proto_required_fields(params)
            yield
        except errors.A2AError:
            raise
        except Exception as error:
            refusal = HttpError.of(error)
            if refusal.status == 500:
                log_failure("An A2A request failed unexpectedly")
            if refusal.status in (403, 429):  # JSON-RPC has no error for these, so HTTP's status is the answer.
                self.http_error = refusal
            kinds = {409: errors.InvalidRequestError, 429: errors.InvalidRequestError}
            kind = (
                errors.InternalError if refusal.status >= 500 else kinds.get(refusal.status, errors.InvalidParamsError)
            )
            raise kind(str(refusal)) from error
