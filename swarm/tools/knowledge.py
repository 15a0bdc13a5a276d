"""The tool of an agent that has `knowledge`."""

from swarm.tools.tool import Arguments, Thread, Tool, current_call


async def _search(arguments: Arguments, thread: Thread) -> str:
    search = current_call.get().search_knowledge
    assert search
    return await search(arguments["query"])


SEARCH_KNOWLEDGE = Tool(
    "search_knowledge",
    "Search the company's documents, if the passages that you have do not answer the request.",
    {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
    _search,
)
