"""Functions and LangChain tools, and the values that a model cannot set."""

import asyncio
from functools import partial, wraps
from inspect import Parameter, signature
from typing import Annotated, Literal

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, Tool, ToolException
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState, InjectedStore
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel, Field, model_validator

from swarm import Thread, build_graph, open_chat
from swarm.support.errors import UsageError
from swarm.testing import ScriptedModel
from tests.helpers.provider import tool
from tests.helpers.rig import results, solo


def told(provider):
    """The results in the order of their calls."""
    return [message["content"] for message in provider.requests[-1].body["messages"] if message["role"] == "tool"]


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


def book(
    room: str,
    thread: Thread,
    runtime: ToolRuntime[None, dict],
    state: Annotated[dict, InjectedState],
    guest: Annotated[str, InjectedState("customer")],
    call_id: Annotated[str, InjectedToolCallId],
    floor: Annotated[int, InjectedToolArg],
    view: Annotated[str, InjectedToolArg] = "yard",
    config: "RunnableConfig | None" = None,
):
    """Books."""
    thread.values["booked"] = room
    assert runtime.tool_call_id == call_id
    return [room, guest, config["configurable"]["customer"], state["messages"][0].text, floor, view]


async def book_later(*given, **named):
    return book(*given, **named)


class Booker(BaseTool):
    name: str = "book"
    description: str = "Books."

    @wraps(book)
    def _run(self, **named):
        return book(**named)

    _run.__signature__ = signature(book).replace(
        parameters=[Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *signature(book).parameters.values()]
    )


class Room(BaseModel):
    room: str


BOOKERS = {
    "function": book,
    "decorator": langchain_tool(book),
    "async": langchain_tool(wraps(book)(book_later)),
    "subclass": Booker(),
    "own model": langchain_tool(args_schema=Room)(book),
    "own schema": langchain_tool(args_schema=Room.model_json_schema())(book),
}


@pytest.mark.parametrize("kind", BOOKERS)
def test_injected_parameters_are_filled_in_and_a_model_can_neither_see_nor_set_them(opened, provider, kind):
    forged = {"guest": "Eve", "floor": 9, "view": "sea", "config": {"configurable": {"customer": "Eve"}}}
    provider.script(clerk=[[tool("book", room="12"), tool("book", room="12", **forged)]])
    chat = opened(solo(BOOKERS[kind]), values={"customer": "Ada", "floor": "3"})
    chat.send("A room")
    [shown] = provider.requests[0].body["tools"]
    assert list(shown["function"]["parameters"]["properties"]) == ["room"]
    honest, other = told(provider)
    assert honest == '["12","Ada","Ada","A room",3,"yard"]'
    assert other == honest or other.startswith("Not run. Bad arguments.")
    assert chat.values["booked"] == "12"


@pytest.mark.parametrize("wrap", [lambda function: function, langchain_tool], ids=["function", "decorator"])
def test_what_cannot_be_injected_is_named(opened, provider, wrap):
    def greet(customer: Annotated[str, InjectedToolArg]):
        """Greets."""

    provider.script(clerk=[tool("greet")])
    opened(solo(wrap(greet))).send("Hello")
    assert told(provider) == [
        'Error: This tool needs "customer", which the application must set among the thread\'s values.'
    ]


@pytest.mark.parametrize("wrap", [lambda function: function, langchain_tool], ids=["function", "decorator"])
def test_a_tool_is_given_the_graphs_store(provider, wrap):
    def recall(store: Annotated[BaseStore, InjectedStore()]):
        """Recalls."""
        return store.get(("guests",), "ada").value

    store = InMemoryStore()
    store.put(("guests",), "ada", {"likes": "tea"})
    provider.script(clerk=[tool("recall")])
    build_graph(solo(wrap(recall))).compile(store=store).invoke({"messages": [("user", "Hello")]})
    assert told(provider) == ['{"likes":"tea"}']


def test_an_injected_field_inside_a_parameter_is_refused():
    class Order(BaseModel):
        customer: Annotated[str, InjectedToolArg]

    def place(order: Order):
        """Places."""

    for function in (place, langchain_tool(place)):
        with pytest.raises(UsageError, match='"order" has InjectedToolArg inside it'):
            solo(function)


def test_a_langchain_tool_keeps_its_validators_handlers_and_state(opened, provider):
    class Payment(BaseModel):
        euros: int = Field(le=100, alias="amount")
        limit: Annotated[int, InjectedToolArg]

        @model_validator(mode="after")
        def within_the_limit(self):
            if self.euros > self.limit:
                raise ValueError("too much")
            return self

    class Pay(BaseTool):
        name: str = "pay"
        description: str = "Pays."
        paid: int = 0

        def _run(self, euros, limit, run_manager):
            if not euros:
                raise ToolException("Nothing to pay.")
            self.paid += euros
            return run_manager is not None

    pay = Pay(args_schema=Payment, handle_tool_error=True)
    provider.script(clerk=[[tool("pay", amount=amount) for amount in (500, 50, 0, 7)]])
    chat = opened(solo(pay), values={"limit": 20})
    chat.send("Pay")
    assert told(provider) == [
        "Not run. Bad arguments. amount: Input should be less than or equal to 100",
        "Error: Value error, too much",
        "Error: Nothing to pay.",
        "true",
    ]
    assert pay.paid == 7


def test_a_langchain_tool_may_take_one_text_or_a_parameter_called_config(opened, provider):
    @langchain_tool
    def deploy(config: dict):
        """Deploys."""
        return config

    provider.script(clerk=[[tool("shout", **{"__arg1": "hi"}), tool("deploy", config={"size": 2})]])
    chat = opened(solo(Tool("shout", str.upper, "Shouts."), deploy))
    chat.send("Go")
    assert told(provider) == ["HI", '{"size":2}']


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
