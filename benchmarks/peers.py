"""The same team of two in each framework. A contender is a function from a message to its streamed answer."""

import asyncio
import sqlite3
from collections.abc import Callable
from typing import Any

PROMPT = "You work at a shop's help desk. Look orders up with your tool, and hand over what is not yours."
PAIRS = (("north", "south"), ("south", "north"))
Contender = Callable[[str], str]


def look_up(order: str) -> str:
    """Say where an order is."""
    return f"Order {order} left the depot this morning and arrives tomorrow before noon."


def ringswarm(url: str, db: str, whole_history: bool = False) -> Contender:
    from swarm import Agent, Team, events, open_chat

    agents = [Agent(name, description=f"The {name} desk.", prompt=PROMPT, tools=[look_up]) for name, _ in PAIRS]
    team = Team(agents, ring=["north", "south"], limits={"context_tokens": 10**9} if whole_history else {})
    chat = open_chat(team, thread="t", db=db, model={"name": "bench", "base_url": url})

    async def turn(text: str) -> str:
        return "".join([event.text async for event in chat.stream(text) if isinstance(event, events.Text)])

    return _blocking(turn)


def ringswarm_whole(url: str, db: str) -> Contender:
    return ringswarm(url, db, whole_history=True)


def create_swarm(url: str, db: str) -> Contender:
    import langgraph_swarm
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessageChunk
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite import SqliteSaver

    model = ChatOpenAI(model="bench", base_url=url, api_key="none", stream_usage=True)
    agents = [
        create_agent(
            model, [look_up, langgraph_swarm.create_handoff_tool(agent_name=other)], system_prompt=PROMPT, name=name
        )
        for name, other in PAIRS
    ]
    saver = SqliteSaver(sqlite3.connect(db, check_same_thread=False))
    graph = langgraph_swarm.create_swarm(agents, default_active_agent="north").compile(checkpointer=saver)

    def turn(text: str) -> str:
        config = {"configurable": {"thread_id": "t"}}
        stream = graph.stream({"messages": [("user", text)]}, config, stream_mode="messages", subgraphs=True)
        return "".join(chunk.text for _, (chunk, _) in stream if isinstance(chunk, AIMessageChunk))

    return turn


def agents_sdk(url: str, db: str) -> Contender:
    from openai import AsyncOpenAI

    import agents as sdk

    sdk.set_tracing_disabled(True)
    model = sdk.OpenAIChatCompletionsModel("bench", AsyncOpenAI(base_url=url, api_key="none"))
    team = {
        name: sdk.Agent(name, instructions=PROMPT, tools=[sdk.function_tool(look_up)], model=model) for name, _ in PAIRS
    }
    for name, other in PAIRS:
        team[name].handoffs = [team[other]]
    session, holder = sdk.SQLiteSession("t", db), team["north"]

    async def turn(text: str) -> str:
        nonlocal holder
        run = sdk.Runner.run_streamed(holder, text, session=session)
        raw = [event.data async for event in run.stream_events() if event.type == "raw_response_event"]
        holder = run.last_agent
        return "".join(data.delta for data in raw if data.type == "response.output_text.delta")

    return _blocking(turn)


def _blocking(turn: Callable[[str], Any]) -> Contender:
    loop = asyncio.new_event_loop()
    return lambda text: loop.run_until_complete(turn(text))
