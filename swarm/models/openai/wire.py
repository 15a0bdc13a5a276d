"""What the two wires have in common."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from swarm.models.base import ModelReply, Request, Tokens
from swarm.models.complaint import Complaint
from swarm.models.faults import MALFORMED_CALL, Fault
from swarm.support.secrets import redact_error
from swarm.team.settings import ModelSettings

# The key in `ModelReply.extra` that holds a Responses reply's reasoning, and the order and ids of its other items.
ITEMS = "response_items"
MAX_REPLY_CHARACTERS = 4_000_000


class Assembly(ABC):
    """Puts a reply together from the chunks of a stream, or from a whole response as one chunk."""

    format: ClassVar[str]
    ended = False  # A chunk has said that it is the last. Chat completions say so with [DONE] instead.
    _size = 0

    def add(self, data: str) -> str | None:
        """Take a chunk, and return the text that it adds: None if it only keeps the connection open."""
        before = self._size
        try:
            text = self._add(json.loads(data))
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            start = redact_error(data)[:120]
            raise Fault("transient", f"the reply was not in the {self.format} format: {start!r}") from None
        if self._size > MAX_REPLY_CHARACTERS:
            raise Fault("permanent", f"the reply ran past {MAX_REPLY_CHARACTERS:,} characters")
        return text if self._size > before else None

    @abstractmethod
    def reply(self) -> ModelReply:
        """Raises Fault if the reply never ended."""

    @abstractmethod
    def _add(self, chunk: Any) -> str:
        """Return the chunk's text, and add the length of all that is new in it to `_size`."""


@dataclass
class Dialect(ABC):
    """Writes requests in the form that is safe everywhere, and learns what an endpoint wants instead."""

    name: str
    settings: ModelSettings
    dropped: set[str] = field(default_factory=set)
    # A request means the same without these parts, and some servers refuse each. Each pattern finds it in an error.
    optional: ClassVar[dict[str, str]]

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def assembly(self) -> Assembly: ...

    def adapt(self, fault: Fault, body: dict[str, Any]) -> str | None:
        """Learn from a refusal that names part of the request, and return that part's name."""
        complaint = fault.complaint
        if fault.sort not in ("permanent", "transient") or fault.status not in (400, 404, 422, 500, 501):
            return None
        about_a_tool = complaint.param.startswith("tools[") or complaint.mentions("schema for function")
        if about_a_tool or set(MALFORMED_CALL) & set(complaint.codes):
            return None
        refused = [key for key, words in self.optional.items() if complaint.mentions(words)]
        chosen = {*self.settings, *self.settings.get("extra_body", ())}
        for key in ["stream"] if complaint.param == "stream" else refused:
            if key in body and key not in chosen:
                self.dropped.add(key)
                return key
        return self._adapt(complaint, body)

    def _chosen(self) -> dict[str, Any]:
        """The parts of a request that the model's settings give."""
        sent = ("temperature", "max_tokens", "max_completion_tokens")
        return {key: value for key, value in self.settings.items() if key in sent} | self.settings.get("extra_body", {})

    @abstractmethod
    def _adapt(self, complaint: Complaint, body: dict[str, Any]) -> str | None:
        """Adapt to a refusal that is particular to this API."""


def rejoined(text: str) -> str:
    """A server that cuts text by UTF-16 units may send the halves of an emoji in two chunks."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def read_usage(usage: dict[str, Any], input_name: str, output_name: str) -> Tokens | None:
    """None if the server does not count, in which case it may send zeros."""
    read, wrote = usage.get(input_name), usage.get(output_name)
    if not (isinstance(read, int) and isinstance(wrote, int) and 0 < read < 2**32 and 0 <= wrote < 2**32):
        return None
    details = usage.get(f"{input_name}_details")
    counts = usage | (details if isinstance(details, dict) else {})
    cached = _count(counts, "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "num_cached_tokens")
    written = _count(counts, "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
    total = _count(usage, "total_tokens")
    # Some gateways pass on Anthropic's count of the input, which leaves the cache out.
    if cached + written > read or total == read + wrote + cached + written:
        read += cached + written
    return Tokens(read, max(wrote, total - read), cached, written)  # Gemini counts thinking only in the total


def _count(counts: dict[str, Any], *names: str) -> int:
    return next((count for count in map(counts.get, names) if isinstance(count, int) and 0 < count < 2**32), 0)
