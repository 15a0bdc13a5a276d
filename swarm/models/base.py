"""What every kind of model is asked, and what it gives back."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from swarm.models.briefing import Briefing, Judged
from swarm.models.media import KINDS, Loader, Sight
from swarm.models.reasoning import Binding
from swarm.support.calls import Call
from swarm.support.text import check_depth, finite_float, to_json
from swarm.team.settings import ModelSettings

Wire = dict[str, Any]  # a message in the chat-completions format
Listener = Callable[[str], None]
REMEMBERED_WINDOWS = 4096
IN_ORDER = "swarm_in_order"  # in the metadata of a chat model that serves one request at a time
TRUTHFUL = "swarm_truthful"  # in the metadata of a chat model whose replies need no check of their claims


@dataclass(frozen=True)
class Request:
    """`unstreamed` keeps the reply out of LangGraph's stream of messages. `judged` is a rule and a text, as data.

    `load` gives the bytes of the files that the messages name. Requests with one `cache_key` are likely to start alike.
    """

    agent: str | None
    messages: list[Wire]
    tools: list[dict[str, Any]] = field(default_factory=list)
    must_call: bool = False
    response_format: dict[str, Any] | None = None
    max_tokens: int | None = None
    briefing: Callable[[], Briefing] | None = None
    unstreamed: bool = False
    judged: Judged | None = None
    load: Loader | None = None
    cache_key: str | None = None


class Tokens(NamedTuple):
    """`input` includes the tokens read from a prompt cache and those written to one. `output` includes thinking."""

    input: int
    output: int
    cached: int = 0
    cache_written: int = 0


Prices = Callable[[Tokens], float]


@dataclass
class ModelReply:
    """`extra` is what the provider wants back with this message. `tokens` is None if the provider did not count.

    `id` is the message id in LangChain's stream, if the reply was streamed there.
    """

    text: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: Literal["stop", "length", "filter"] = "stop"
    extra: dict[str, Any] = field(default_factory=dict)
    tokens: Tokens | None = None
    id: str | None = None


@dataclass(eq=False)
class Model(ABC):
    """`origin` tells providers apart, so that each gets back only its own reasoning and signatures.

    `thread_windows` holds a smaller window for each thread that has had a request refused as too long.
    """

    name: str
    origin: str
    settings: ModelSettings
    window: int | None = None
    thread_windows: dict[str, int] = field(default_factory=dict, init=False)
    verdicts: dict[int, bool] = field(default_factory=dict, init=False)  # its cached judgements of guardrail rules
    prices: Prices | None = None
    binding: Binding = field(default_factory=Binding)
    usual_key: str = "its API key, and api_key_env in the model's settings"
    provider: str = field(default="", init=False)  # the name shown in traces
    takes_response_format = False
    one_at_a_time = False  # If so, asking it side by side gains nothing, and a rule that blocks saves the later ones.
    may_claim_falsely = True  # If not, `no_false_claims` has nothing to judge in its replies.
    # What its replies have shown so far: reasoning without an opening <think>, and the form of its tool calls.
    thinks_first: bool = field(default=False, init=False)
    calls_come: Literal["parsed", "as text"] | None = field(default=None, init=False)

    @abstractmethod
    async def attempt(self, request: Request, on_text: Listener) -> ModelReply:
        """Make one request. `on_text` gets each piece of text, or "" as a sign of life. Raises Fault."""

    @cached_property
    def sight(self) -> Sight:
        return Sight(set() if self.settings.get("vision", True) else set(KINDS))

    def remember_window(self, thread_id: str, tokens: int) -> None:
        self.thread_windows[thread_id] = min(tokens, self.thread_windows.pop(thread_id, tokens))
        if len(self.thread_windows) > REMEMBERED_WINDOWS:
            del self.thread_windows[next(iter(self.thread_windows))]


def parse_call(name: Any, arguments: Any, extra: dict[str, Any] | None = None) -> Call:
    """A call whose arguments are taken exactly as they came, and never completed or repaired."""
    call = Call(str(name or ""), extra=extra or None)
    written = arguments if isinstance(arguments, str) else to_json(arguments)
    try:
        parsed = _loads(written.strip() or "{}")
        if isinstance(parsed, str):  # some servers encode twice
            parsed = _loads(parsed)
        check_depth(parsed)
    except (ValueError, RecursionError):
        parsed = False
    if isinstance(parsed, dict):
        call.arguments = parsed
    elif parsed is not None:
        call.raw = written
    return call


def _loads(text: str) -> Any:
    return json.loads(text, parse_constant=finite_float, parse_float=finite_float, parse_int=_whole)


def _whole(text: str) -> int | str:
    """Checkpoints hold integers of 64 bits. A longer one stays exact as digits, which an `int` parameter accepts."""
    return int(text) if len(text) < 19 else text
