"""Search: Wikipedia, which needs no key, or the whole web through Tavily."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from swarm.support.errors import ToolError
from swarm.support.files import setting
from swarm.support.text import shorten
from swarm.tools.builtin.service import Service, Throttled

WIKIPEDIA_DOMAIN = "wikipedia.org"
_WIKIPEDIA = Service("The search service (Wikipedia)", "SWARM_SEARCH_URL", "https://en.wikipedia.org", "/w/api.php")
_TAVILY = Service("The search service (Tavily)", "SWARM_SEARCH_URL", "https://api.tavily.com", "/search")
# The best result most often holds the answer, and a small model reads slowly.
_EXCERPT_LENGTHS = (700, 300, 300)
_MAX_QUERY = 290

_Result = tuple[str, str, str]


async def search(query: Annotated[str, "A few keywords."]) -> str:
    """Look up facts about a person, place, thing or event. Results come with their URLs."""
    query = shorten(query.encode(errors="replace").decode(), _MAX_QUERY)
    if not query:
        raise ToolError("The query is empty. Give a few keywords.")
    key = setting("TAVILY_API_KEY") or ""
    # The two services share a variable for their address, and Wikipedia must not be sent Tavily's key.
    at_wikipedia = f".{urlsplit(_TAVILY.url()).hostname}".endswith(f".{WIKIPEDIA_DOMAIN}")
    results = await (_tavily(query, key) if key and not at_wikipedia else _wikipedia(query))
    if not results:
        return f'Nothing was found for "{query}". Try fewer or other keywords.'
    return "\n\n".join(
        f"{shorten(title, 120)}\n{shorten(text, length) or '(no summary)'}\nSource: {''.join(url.split())}"
        for (title, text, url), length in zip(results, _EXCERPT_LENGTHS, strict=False)
    )


async def _wikipedia(query: str) -> list[_Result]:
    contact = setting("SWARM_CONTACT") or ""
    if not re.fullmatch(r"[ -~]*", contact):
        raise ToolError("SWARM_CONTACT must be an email address or a URL, in ASCII and on one line.")
    parameters = {
        "action": "query",
        "format": "json",
        "formatversion": 2,
        "generator": "search",
        "gsrsearch": query,
        "gsrlimit": len(_EXCERPT_LENGTHS),
        "prop": "extracts|info",
        "exintro": 1,
        "explaintext": 1,
        "inprop": "url",
    }
    try:
        data = await _WIKIPEDIA.request(query=parameters, contact=contact)
    except Throttled as error:
        if contact:
            raise
        advice = "Wikipedia allows more requests when SWARM_CONTACT is set to an email address or a URL."
        raise ToolError(f"{str(error).rstrip('.')}. {advice}") from None
    with _WIKIPEDIA.reading():
        # With no match the reply has no "query". Pages come in the order of their ids; "index" is the rank.
        if "query" not in data and "batchcomplete" in data:
            return []
        pages = sorted(data["query"]["pages"], key=lambda page: page["index"])
        return [(page["title"].strip(), page.get("extract", "").strip(), page["fullurl"].strip()) for page in pages]


async def _tavily(query: str, key: str) -> list[_Result]:
    if not re.fullmatch(r"[!-~]+", key):
        raise ToolError("TAVILY_API_KEY has a space or a character that no key has. Copy it again.")
    data = await _TAVILY.request(body={"query": query, "max_results": len(_EXCERPT_LENGTHS)}, key=key)

    def clean(text: str | None) -> str:
        return (text or "").replace(key, "[key]")

    with _TAVILY.reading():
        return [(clean(row["title"]), clean(row["content"]), clean(row["url"])) for row in data["results"]]
