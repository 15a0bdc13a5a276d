"""Reasoning that a provider binds to the prompt, the tools and the messages that came before it.

A handoff, a summary, a withdrawn tool or an edited prompt changes those, and the provider then refuses the request.
So each reply is stamped with a digest of its request, and its reasoning goes back only after that same request.
"""

import hashlib
import re
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from swarm.support.text import to_json

Wire = dict[str, Any]
STAMP = "bound_to"
_PLAIN = ("role", "content", "tool_calls")
_KNOWN_TO_BIND = re.compile(r"claude-[a-z]+-([5-9]|[1-9]\d)\b")
_REFUSAL = re.compile(
    r"bound to a different conversation|invalid .?signature.? in .?thinking|thinking.? blocks? .{0,60}cannot be modif",
    re.IGNORECASE,
)


@dataclass
class Binding:
    """Whether a model binds its reasoning. `refused` holds matching stamps whose reasoning it still refused."""

    enforced: bool = False
    refused: deque[str] = field(default_factory=lambda: deque(maxlen=1024))

    @classmethod
    def of(cls, model: str) -> "Binding":
        return cls(enforced=bool(_KNOWN_TO_BIND.search(model)))

    def sendable(self, messages: list[Wire], tools: list[Wire]) -> tuple[list[Wire], list[str]]:
        """The messages without stamps and without stale reasoning, and the stamps of the reasoning that stays."""
        if not self.enforced:
            return [_unstamped(message) if STAMP in message else message for message in messages], []
        digest, sent, kept = hashlib.sha256(to_json(tools).encode(errors="replace")), [], []
        for message in messages:
            if (stamp := message.get(STAMP)) == digest.hexdigest()[:16] and stamp not in self.refused:
                kept.append(stamp)
                message = _unstamped(message)
            elif message["role"] == "assistant":
                message = {key: message[key] for key in _PLAIN if key in message}
            digest.update(to_json(message).encode(errors="replace"))
            sent.append(message)
        return sent, kept

    def learn(self, complaint: str, was_enforced: bool, kept: list[str]) -> bool:
        """Record a refusal, and say whether the request will be different next time."""
        if not _REFUSAL.search(complaint):
            return False
        self.enforced = True
        self.refused.extend(kept)
        return bool(kept) or not was_enforced


def stamp_of(sent: list[Wire], tools: list[Wire]) -> str:
    return hashlib.sha256("".join(map(to_json, [tools, *sent])).encode(errors="replace")).hexdigest()[:16]


def _unstamped(message: Wire) -> Wire:
    return {key: value for key, value in message.items() if key != STAMP}
