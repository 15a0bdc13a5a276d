"""The same team in each framework. A contender is a function from a message to the pieces of its streamed answer."""

import asyncio
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

PROMPT = "You work at a shop's help desk. Look orders up with your tool, and hand over what is not yours."


def look_up(order: str) -> str:
    """Say where an order is."""
    return f"Order {order} left the depot this morning and arrives tomorrow before noon."


@dataclass
class Member:
    """A tool is a function, or a LangChain tool with a JSON schema."""

    name: str
    description: str
    edges: list[str]
    prompt: str = PROMPT
    tools: list[Any] = field(default_factory=lambda: [look_up])


DESKS = (Member("north", "The north desk.", ["south"]), Member("south", "The south desk.", ["north"]))


_loop = cache(asyncio.new_event_loop)


class Contender:
    """Call it with a message and a thread. `waited` is then the time to the answer's first piece, in seconds."""

    def __init__(self, stream: Callable[[str, str], AsyncIterator[str] | Iterable[str]]) -> None:
        self._stream, self._loop, self.waited = stream, _loop(), 0.0

    def __call__(self, text: str, thread: str = "t") -> str:
        began, pieces = time.perf_counter(), []

        def take(piece: str) -> None:
            if piece and not pieces:
                self.waited = time.perf_counter() - began
            pieces.extend([piece] * bool(piece))

        async def read(stream: AsyncIterator[str]) -> None:
            async for piece in stream:
                take(piece)

        if isinstance(stream := self._stream(text, thread), AsyncIterator):
            self._loop.run_until_complete(read(stream))
        else:
            for piece in stream:
                take(piece)
        return "".join(pieces)


def facts_of(thread: str, common: tuple[str, ...]) -> list[str]:
    """No two customers have the same facts."""
    return [f"Has the club card {thread}.", *common]


def ringswarm(url: str, db: str, team: Any = None, facts: tuple[str, ...] = (), **limits: int) -> Contender:
    """With `facts`, each thread has a user of its own, of whom they are remembered."""
    from swarm import Agent, Runtime, Team, events
    from swarm.storage.memory.facts import Memory

    agents = [Agent(one.name, description=one.description, prompt=one.prompt, tools=one.tools) for one in DESKS]
    team = team or Team(agents, ring=[one.name for one in DESKS], limits=limits)
    runtime = Runtime(team, db=db, model={"name": "bench", "base_url": url})

    @cache
    def chat(thread: str) -> Any:
        for fact in facts_of(thread, facts) if facts else ():
            Memory(runtime.store.database, "", thread, encoder=team.embedding_model).remember(fact)
        return runtime.chat(thread, user=thread if facts else None)

    async def turn(text: str, thread: str) -> AsyncIterator[str]:
        streamed = False
        async for event in chat(thread).stream(text):
            if isinstance(event, events.Text) or (isinstance(event, events.Turn) and not streamed):
                streamed = True
                yield event.text

    return Contender(turn)


def ringswarm_whole(url: str, db: str) -> Contender:
    return ringswarm(url, db, context_tokens=10**9)


def create_swarm(url: str, db: str, members: tuple[Member, ...] = DESKS) -> Contender:
    import langgraph_swarm
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessageChunk
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite import SqliteSaver

    model = ChatOpenAI(model="bench", base_url=url, api_key="none", stream_usage=True)
    ways = {
        one.name: langgraph_swarm.create_handoff_tool(agent_name=one.name, description=one.description)
        for one in members
    }
    agents = [
        create_agent(model, [*one.tools, *map(ways.get, one.edges)], system_prompt=one.prompt, name=one.name)
        for one in members
    ]
    saver = SqliteSaver(sqlite3.connect(db, check_same_thread=False))
    graph = langgraph_swarm.create_swarm(agents, default_active_agent=members[0].name).compile(checkpointer=saver)

    def turn(text: str, thread: str) -> Iterable[str]:
        config = {"configurable": {"thread_id": thread}}
        stream = graph.stream({"messages": [("user", text)]}, config, stream_mode="messages", subgraphs=True)
        return (chunk.text for _, (chunk, _) in stream if isinstance(chunk, AIMessageChunk))

    return Contender(turn)


def agents_sdk(url: str, db: str, members: tuple[Member, ...] = DESKS, rules: tuple[str, ...] = ()) -> Contender:
    """Each of `rules` is an input guardrail that a model judges before the agent starts."""
    from openai import AsyncOpenAI

    import agents as sdk

    def as_tool(tool: Any) -> Any:
        async def invoke(_: Any, arguments: str) -> Any:
            return tool.func(**json.loads(arguments))

        if not hasattr(tool, "args_schema"):
            return sdk.function_tool(tool)
        return sdk.FunctionTool(tool.name, tool.description, tool.args_schema, invoke, strict_json_schema=False)

    def as_guardrail(rule: str) -> Any:
        judge = sdk.Agent("judge", instructions=f"{rule} Answer PASS or BLOCK.", model=model)

        async def check(context: Any, agent: Any, given: Any) -> Any:
            verdict = await sdk.Runner.run(judge, given)
            return sdk.GuardrailFunctionOutput(None, tripwire_triggered=verdict.final_output != "PASS")

        return sdk.InputGuardrail(check, run_in_parallel=False)

    sdk.set_tracing_disabled(True)
    model = sdk.OpenAIChatCompletionsModel("bench", AsyncOpenAI(base_url=url, api_key="none"))
    team = {
        one.name: sdk.Agent(one.name, one.description, [*map(as_tool, one.tools)], instructions=one.prompt, model=model)
        for one in members
    }
    for one in members:
        team[one.name].handoffs = [team[other] for other in one.edges]
        team[one.name].input_guardrails = [*map(as_guardrail, rules)]
    session, holders = cache(lambda thread: sdk.SQLiteSession(thread, db)), defaultdict(lambda: team[members[0].name])

    async def turn(text: str, thread: str) -> AsyncIterator[str]:
        run = sdk.Runner.run_streamed(holders[thread], text, session=session(thread))
        async for event in run.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                yield event.data.delta
        holders[thread] = run.last_agent

    return Contender(turn)


def bare_client(url: str, db: str) -> Contender:
    """The floor: no framework, only an HTTP client that makes the same requests and commits each message."""
    import httpx2

    client, threads = httpx2.AsyncClient(trust_env=False), defaultdict(lambda: [{"role": "system", "content": PROMPT}])
    tools = [{"type": "function", "function": {"name": name}} for name in ("look_up", "transfer_to_south")]
    saved = sqlite3.connect(db, isolation_level=None)
    saved.executescript("PRAGMA journal_mode = WAL; CREATE TABLE messages (thread, body)")

    def add(thread: str, **message: Any) -> None:
        threads[thread].append(message)
        saved.execute("INSERT INTO messages VALUES (?, ?)", (thread, json.dumps(message)))

    async def turn(text: str, thread: str) -> AsyncIterator[str]:
        add(thread, role="user", content=text)
        while True:
            body, said, calls = {"model": "bench", "stream": True, "tools": tools, "messages": threads[thread]}, "", []
            async with client.stream("POST", f"{url}/chat/completions", json=body) as response:
                async for line in response.aiter_lines():
                    for choice in json.loads(line[6:])["choices"] if line.startswith("data: {") else ():
                        calls += choice["delta"].get("tool_calls", ())
                        said += (piece := choice["delta"].get("content", ""))
                        yield piece
            add(thread, role="assistant", content=said, tool_calls=calls)
            if not calls:
                return
            arguments = json.loads(calls[0]["function"]["arguments"])
            add(thread, role="tool", tool_call_id=calls[0]["id"], content=look_up(**arguments) if arguments else "Done")

    return Contender(turn)
