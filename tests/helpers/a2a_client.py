"""The A2A SDK's own client, calling a `Replica`, and a team for it to call."""

import asyncio

import httpx2
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.types import TaskState
from google.protobuf.json_format import ParseDict
from langgraph.types import interrupt

from swarm import Agent, Team
from swarm.support.calls import new_id
from tests.helpers.common import NO_AUTHORITIES
from tests.helpers.serving import ANN


def url_of(replica):
    return str(replica.client.base_url)


def with_client(replica, work, token=ANN, **config):
    async def run():
        headers = {"authorization": f"Bearer {token}"}
        async with httpx2.AsyncClient(headers=headers, timeout=60, verify=NO_AUTHORITIES) as http:
            return await work(await create_client(url_of(replica), ClientConfig(httpx_client=http, **config)))

    return asyncio.run(run())


def stream(replica, *parts, token=ANN, config=None, **fields):
    parts = [types.Part(text=part) if isinstance(part, str) else part for part in parts]
    message = types.Message(role=types.Role.ROLE_USER, parts=parts, **{"message_id": new_id(), **fields})

    async def read(client):
        return [event async for event in client.send_message(types.SendMessageRequest(message=message))]

    return with_client(replica, read, token, **config or {})


def send(replica, *parts, polling=False, **fields):
    return stream(replica, *parts, config={"streaming": False, "polling": polling}, **fields)[0].task


def get(replica, task_id, token=ANN):
    return with_client(replica, lambda client: client.get_task(types.GetTaskRequest(id=task_id)), token)


def cancel(replica, task_id, token=ANN):
    return with_client(replica, lambda client: client.cancel_task(types.CancelTaskRequest(id=task_id)), token)


def listed(replica, token=ANN, **fields):
    return with_client(replica, lambda client: client.list_tasks(types.ListTasksRequest(**fields)), token)


def rpc(replica, method, params, path="a2a", version="1.0"):
    """A call that the SDK's client would not make, or whose JSON matters."""
    headers = {"a2a-version": version} if version else {}
    return replica.post(path, headers=headers, jsonrpc="2.0", id=1, method=method, params=params)


def said(task):
    return [artifact.parts[0].text for artifact in task.artifacts]


def asked(task):
    assert task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    return task.status.message.parts[0].text


def decisions(given):
    return ParseDict({"data": {"decisions": given}}, types.Part())


def shop(done=None, **keys):
    def refund(order: int) -> str:
        """Refund an order."""
        done.append(order)
        return "PRIVATE result"

    def choose() -> str:
        """Ask for a colour."""
        return interrupt("Which colour?")

    about = {"description": "Refunds orders.", "prompt": "<shop> PRIVATE prompt", "tools": [refund, choose]}
    return Team([Agent("shop", **about, **keys)], name="shop")
