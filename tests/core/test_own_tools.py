"""Functions and LangChain tools, and the values that a model cannot set."""

import asyncio
from functools import partial
from typing import Annotated, Literal

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState
from provider import tool
from pydantic import BaseModel

from core.rig import results, solo
from swarm import Thread, open_chat
from swarm.errors import UsageError
from swarm.testing import ScriptedModel


def double(n: int):
    return n * 2


async def double_later(n: int):
    await asyncio.sleep(0)
    return n * 2


def scale(n: int, /, factor: int):
    return n * factor


class Doubler:
    async def __call__(self, n: int):
        return n * 2


class Awaited(BaseTool):
    name: str = "awaited"
    description: str = "Doubles."

    def _run(self, n: int):
        raise NotImplementedError

    async def _arun(self, n: int):
        return n * 2


class Inherited(Awaited):
    pass


@langchain_tool
def with_id(n: int, tool_call_id: Annotated[str, InjectedToolCallId]):
    """Doubles."""
    return n * 2


KINDS = [double, double_later, partial(scale, factor=2), Doubler(), Inherited(), with_id]
KINDS += [langchain_tool(description="Doubles.")(function) for function in (double, double_later)]


@pytest.mark.parametrize("function", KINDS, ids=lambda function: type(function).__name__)
def test_every_kind_of_tool_is_checked_and_run(opened, provider, function):
    provider.script(clerk=[])
    provider.rule = lambda seen: seen.last["role"] == "user" and [tool(*seen.tools, n=n) for n in ("many", 21)]
    chat = opened(solo(function))
    chat.send("Double")
    assert [outcome for outcome, _ in results(chat)] == ["refused", "ok"]
    assert results(chat)[1][1] == "42"


def test_a_functions_signature_is_what_the_model_is_shown(opened, provider):
    class Place(BaseModel):
        city: str

    def post(to: Place, title: Annotated[str, "On the label"], thread: Thread, speed: Literal["fast", "slow"] = "slow"):
        """Post a parcel."""
        return f"{to.city} {title} {speed}"

    provider.script(clerk=[tool("post", to={"city": "Oslo"}, title="Dr")])
    opened(solo(post)).send("Post")
    [shown] = [offered["function"] for offered in provider.requests[0].body["tools"]]
    assert (shown["description"], shown["parameters"]["required"]) == ("Post a parcel.", ["to", "title"])
    assert shown["parameters"]["properties"]["title"] == {"description": "On the label", "type": "string"}
    assert "thread" not in shown["parameters"]["properties"]
    assert provider.requests[1].last["content"] == "Oslo Dr slow"


def test_values_belong_to_one_thread_outlive_the_process_and_are_hidden_from_the_model(opened, provider, routing):
    seen = []

    def visit(thread: Thread):
        thread.values["visits"] = thread.values.get("visits", 0) + 1
        seen.append((thread.id, dict(thread.values), thread.messages[-1]["content"]))

    provider.script(clerk=[[tool("visit"), tool("visit", thread={"values": {"customer": "x"}})], "Ok."] * 3)
    opened(solo(visit), routing=routing, values={"customer": "c-77"}).send("One")
    opened(solo(visit)).send("Two")
    opened(solo(visit), thread="other").send("Three")
    assert seen == [
        ("t", {"customer": "c-77", "visits": 1}, "One"),
        ("t", {"customer": "c-77", "visits": 2}, "Two"),
        ("other", {"visits": 1}, "Three"),
    ]
    assert "c-77" not in str([request.body for request in provider.requests])


def test_a_langchain_tool_reads_the_values_from_its_config(opened, provider):
    @langchain_tool
    def whoami(config: RunnableConfig):
        """Says who."""
        return f"{config['configurable']['customer']} on {config['configurable']['thread_id']}"

    provider.script(clerk=[tool("whoami")])
    opened(solo(whoami), values={"customer": "Ada"}).send("Who?")
    assert provider.requests[-1].last["content"] == "Ada on t"


def test_a_tool_that_needs_a_tool_node_is_refused_when_the_team_is_made():
    def with_runtime(runtime: ToolRuntime): ...

    def with_state(state: Annotated[dict, InjectedState]): ...

    for function in (with_runtime, with_state):
        with pytest.raises(UsageError, match="injected by a ToolNode"):
            solo(langchain_tool(description="Peeks.")(function))


def test_a_tool_may_run_a_graph_or_a_chat_of_its_own(opened, provider):
    def expert():
        return create_agent(GenericFakeChatModel(messages=iter(["Inner."])))

    def blocking():
        return [message.text for message in expert().invoke({"messages": ["Ask"]})["messages"]]

    async def awaited():
        return [message.text for message in (await expert().ainvoke({"messages": ["Ask"]}))["messages"]]

    def chatting():
        with open_chat(solo(), model=ScriptedModel(clerk="Inner."), db=":memory:") as inner:
            return ["Ask", inner.send("Ask").reply]

    chat = opened(solo(blocking, awaited, chatting))
    provider.script(clerk=["First.", [tool("blocking"), tool("awaited"), tool("chatting")]])
    assert [chat.send(text).status for text in ("One", "Two", "Three")] == ["done"] * 3
    assert results(chat) == [("ok", '["Ask","Inner."]')] * 3
