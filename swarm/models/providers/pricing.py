"""What a model costs and how large its window is: from the team file, or else from the offline `genai-prices`."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from swarm.models.base import Prices, Tokens
from swarm.team.settings import ModelSettings

# The key in a chat model's `metadata` that lets it run under a cost limit without prices.
UNMETERED = "swarm_unmetered"
# What Anthropic, Bedrock and OpenAI add for a token that is written to the cache.
CACHE_WRITE_FACTOR = 1.25
# These models cannot be self-hosted, so an unknown address is a gateway and the maker's prices apply.
_CLOSED_WEIGHTS = re.compile(r"(gpt-\d|o\d|claude-|gemini-|grok-)")
_SAMPLE = 1000  # tokens: few enough to be charged at the first tier


@dataclass(frozen=True)
class Listing:
    cost: Callable[[Tokens], float]
    window: int | None


def look_up(provider: str, name: str, url: str | None) -> Listing | None:
    """The model as its host lists it. A model that may be self-hosted is found only at a known host."""
    places: list[tuple[str, str | None, str | None]] = []
    if url and url.startswith("https://"):
        places.append((name, None, url))
    if provider not in ("openai", "object", "ollama"):
        places.append((name, provider.removesuffix("_openai"), None))
    if _CLOSED_WEIGHTS.match(bare := name.rpartition("/")[2]):
        places.append((bare, None, None))
    for known_as, host, address in places:
        with suppress(LookupError):
            return _listing(known_as, host, address)
    return None


def prices_of(settings: ModelSettings, listing: Listing | None) -> Prices | None:
    """Each price in the team file replaces the listed one. None if the input or the output price is unknown."""
    if listing and not {"input_price", "output_price", "cached_price"} & settings.keys():
        return listing.cost

    def listed(tokens: Tokens) -> float | None:
        return listing.cost(tokens) / _SAMPLE * 1e6 if listing else None

    read = settings.get("input_price", listed(Tokens(_SAMPLE, 0)))
    wrote = settings.get("output_price", listed(Tokens(0, _SAMPLE)))
    if read is None or wrote is None:
        return None
    # The team's own input price may be in any currency, so it must not be mixed with the listed cached price.
    usual = read if "input_price" in settings else listed(Tokens(_SAMPLE, 0, _SAMPLE))
    cached = settings.get("cached_price", usual or 0)

    def cost(tokens: Tokens) -> float:
        fresh = tokens.input - tokens.cached - tokens.cache_written + tokens.cache_written * CACHE_WRITE_FACTOR
        return (fresh * read + tokens.cached * cached + tokens.output * wrote) / 1e6

    return cost


def _listing(name: str, host: str | None, url: str | None) -> Listing:
    from genai_prices import Usage
    from genai_prices.data_snapshot import get_snapshot

    provider, model = get_snapshot().find_provider_model(name, None, host, url)

    def cost(tokens: Tokens) -> float:
        used = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cached,
            cache_write_tokens=tokens.cache_written,
        )
        return float(model.calc_price(used, provider).total_price)

    return Listing(cost, model.context_window)
