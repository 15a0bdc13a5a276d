"""A scripted model, for testing a team without a provider.

model = ScriptedModel(triage=[transfer("billing")], billing=[call("refund", amount=40), "Refunded."])
with open_chat("team.toml", model=model, db=":memory:") as chat:
    assert chat.send("Refund 40 euros").path == ["triage", "billing"]
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from swarm.guardrails import no_false_claims
from swarm.models.base import IN_ORDER, TRUTHFUL
from swarm.models.providers.pricing import UNMETERED
from swarm.support.calls import new_id
from swarm.support.errors import ModelError
from swarm.support.text import estimate_tokens
from swarm.team.names import transfer_name

__all__ = ["Request", "ScriptedModel", "call", "transfer"]


@dataclass(frozen=True)
class _Call:
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Request:
    """What the model was sent. `agent` is None for a summary. `tools` are the names of those offered."""

    agent: str | None
    messages: list[BaseMessage]
    tools: list[str]

    @property
    def text(self) -> str:
        return "\n".join(message.text for message in self.messages)


def call(tool: str, /, **arguments: Any) -> _Call:
    """A reply that calls a tool."""
    return _Call(tool, arguments)


def transfer(agent: str, task: str = "") -> _Call:
    """A reply that hands off, or under a supervisor delegates, to an agent."""
    return _Call(transfer_name(agent), {"task": task} if task else {})


class ScriptedModel(BaseChatModel):
    """Gives each agent its replies in order, and keeps every request in `requests`.

    A reply is a text, a `call`, a `transfer`, a list of those for one reply that holds several, an exception to raise,
    or a function from the Request to any of these. In place of an agent's list, a function answers all its requests.
    An agent whose replies have run out fails the turn. Name a nested team's agents in `script`, as "newsroom/writer".
    The guardrail `no_false_claims` takes the replies as true, unless there is a script of verdicts under its name.
    """

    model_name: str = "scripted"
    _replies: dict[str | None, Any] = PrivateAttr()
    _requests: list[Request] = PrivateAttr(default_factory=list)

    def __init__(
        self, script: Mapping[str, Any] | None = None, /, **replies: Iterable[Any] | Callable[[Request], Any]
    ) -> None:
        if not isinstance(script, Mapping | None):
            raise TypeError('A script names the agent that gives the replies, as in ScriptedModel(triage=["Hello."]).')
        planned = {**(script or {}), **replies}
        super().__init__(metadata={UNMETERED: True, IN_ORDER: True, TRUTHFUL: no_false_claims.name not in planned})
        self._replies = {None: lambda request: "A summary."}
        for agent, plan in planned.items():
            self._replies[agent] = plan if callable(plan) else deque([plan] if isinstance(plan, str | _Call) else plan)

    @property
    def requests(self) -> list[Request]:
        return self._requests

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool)["function"]["name"] for tool in tools])

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        request = Request(run_manager.metadata.get("swarm_agent"), messages, kwargs.get("tools", []))
        self._requests.append(request)
        plan = self._replies.get(request.agent)
        if not plan:
            raise ModelError(f"the script has no reply left for {request.agent}")
        reply = plan if callable(plan) else plan.popleft()
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        parts = reply if isinstance(reply, list | tuple) else [reply]
        text = "".join(part for part in parts if isinstance(part, str))
        calls = [
            {"id": new_id(), "name": part.tool, "args": part.arguments} for part in parts if isinstance(part, _Call)
        ]
        read, wrote = estimate_tokens(request.text), estimate_tokens(text) + 10 * len(calls)
        usage = {"input_tokens": read, "output_tokens": wrote, "total_tokens": read + wrote}
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls, usage_metadata=usage))])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        await asyncio.sleep(0)
        return self._generate(messages, stop, run_manager, **kwargs)
