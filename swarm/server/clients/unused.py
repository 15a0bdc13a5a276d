"""Telling a client which parts of its request had no effect."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from swarm.server.clients.messages import ClientMessage
from swarm.support.text import clip

# A client that sends one of these asks for what happens anyway.
_USUAL = {"modalities": ["text"], "service_tier": "auto", "truncation": "auto", "top_logprobs": 0}


def asked_in(fields: Mapping[str, Any], prefix: str = "") -> list[str]:
    """The names of the fields that ask for something. A zero does, as in a temperature."""
    given = (name for name, value in fields.items() if value is not False and value not in (None, "", [], {}))
    return [prefix + name for name in given if fields[name] != _USUAL.get(name)]


def undeclared_in(model: BaseModel | None, prefix: str = "") -> list[str]:
    return asked_in(model.model_extra or {}, prefix) if model else []


def unused_among(messages: Sequence[ClientMessage]) -> list[str]:
    found = []
    for message in messages:
        if message.role in ("system", "developer") and (message.text.strip() or message.blocks):
            found.append(f"{message.role} messages")
        elif message.role == "function":
            found.append("function messages")
        elif message.role == "user" and message.name:
            found.append("a user message's name")
        elif message.role == "tool" and message.blocks:
            found.append("files in a tool's result")
    return found


def notice_of(unused: Iterable[str]) -> list[str]:
    names = clip(", ".join(dict.fromkeys(unused)), 1000)
    return [f"These parts of the request were not used: {names}."] if names else []
