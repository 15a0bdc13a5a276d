"""An A2A agent that is written on the official SDK alone, on a loopback port."""

import asyncio
import socket
import threading
from collections import deque

import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils.errors import InvalidParamsError
from starlette.applications import Starlette
from starlette.responses import Response


def part(text):
    return [types.Part(text=text)]


def says(*pieces):
    """A task that streams one artifact."""

    async def act(task):
        await task.start_work(task.new_agent_message(part("Looking.")))
        for place, piece in enumerate(pieces):
            await task.add_artifact(part(piece), "answer", append=place > 0)
        await task.complete()

    return act


def asks(question):
    return lambda task: task.requires_input(task.new_agent_message(part(question)))


async def hangs(task):
    await task.start_work()
    await asyncio.Event().wait()


class _Handler(DefaultRequestHandler):
    async def on_message_send(self, params, context):
        if self.peer.own_contexts and params.message.context_id not in ("", *self.peer.contexts):
            raise InvalidParamsError("That is no context of mine.")
        return await super().on_message_send(params, context)


class Peer(AgentExecutor):
    """Each of `script` is a text, which is sent as a Message, or a function of the task's updater.

    While `refusal` is set, it is the response to every POST. With `cut`, a stream breaks after that many events.
    """

    def __init__(self, *script, streaming=True, binding="JSONRPC", advertised=None, own_contexts=False):
        self.script, self.own_contexts = deque(script), own_contexts
        self.texts, self.contexts, self.tasks, self.cancelled, self.requests = [], [], [], [], []
        self.refusal = self.cut = None
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        address = f"{advertised or self.url}/rpc"
        card = types.AgentCard(
            name="peer",
            supported_interfaces=[types.AgentInterface(url=address, protocol_binding=binding, protocol_version="1.0")],
            capabilities=types.AgentCapabilities(streaming=streaming),
        )
        handler = _Handler(self, InMemoryTaskStore(), card)
        handler.peer = self
        rest = binding != "JSONRPC"
        routes = create_rest_routes(handler, path_prefix="/rpc") if rest else create_jsonrpc_routes(handler, "/rpc")
        self._app = Starlette(routes=[*create_agent_card_routes(card), *routes])
        options = {"lifespan": "off", "log_level": "critical", "interface": "asgi3", "timeout_graceful_shutdown": 1}
        self._server = uvicorn.Server(uvicorn.Config(self._serve, **options))
        self._thread = threading.Thread(target=lambda: asyncio.run(self._server.serve([listener])), daemon=True)
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join(10)

    async def execute(self, context, queue):
        self.texts.append(context.get_user_input())
        self.contexts.append(context.context_id)
        self.tasks.append(context.task_id)
        act = self.script.popleft() if self.script else "Peer speaking."
        if isinstance(act, str):
            about = {"message_id": str(len(self.texts)), "context_id": context.context_id}
            return await queue.enqueue_event(types.Message(role=types.Role.ROLE_AGENT, parts=part(act), **about))
        if not context.current_task:
            status = types.TaskStatus(state=types.TaskState.TASK_STATE_SUBMITTED)
            await queue.enqueue_event(types.Task(id=context.task_id, context_id=context.context_id, status=status))
        await act(TaskUpdater(queue, context.task_id, context.context_id))

    async def cancel(self, context, queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()

    async def _serve(self, scope, receive, send):
        self.requests.append(seen := {"headers": dict(scope["headers"]), "body": b""})
        if self.refusal and scope["method"] == "POST":
            return await Response(None, *self.refusal)(scope, receive, send)
        events = 0

        async def read():
            message = await receive()
            seen["body"] += message.get("body", b"")
            return message

        async def write(message):
            nonlocal events
            if message.get("body", b"").startswith(b"data:"):
                if events == self.cut:
                    raise ConnectionResetError
                events += 1
            await send(message)

        await self._app(scope, read, write)
