"""Ollama, which silently drops the start of a long request unless it is given a large enough `num_ctx`."""

from dataclasses import dataclass
from typing import Any

from swarm.models.base import Request, Wire
from swarm.models.langchain.model import LangChainModel
from swarm.models.media import PICTURE_TOKENS
from swarm.support.text import estimate_tokens, to_json

# Holds the default `limits.context_tokens` and a reply.
FIRST_CONTEXT = 32_768
REPLY_TOKENS = 4096
_CLIENT_ARGUMENTS = (
    *("base_url", "client_kwargs", "async_client_kwargs", "sync_client_kwargs", "validate_model_on_init"),
    *("reasoning", "format", "keep_alive", "logprobs", "top_logprobs", "disable_streaming"),
    *("cache", "callbacks", "metadata", "name", "output_version", "profile", "rate_limiter", "tags", "verbose"),
)


@dataclass(eq=False, kw_only=True)
class Ollama(LangChainModel):
    """`options` are Ollama's own, such as `num_predict`."""

    options: dict[str, Any]
    context: int = FIRST_CONTEXT

    def _call_options(self, request: Request) -> dict[str, Any]:
        messages = [_without_pictures(message) for message in request.messages]
        pictures = sum(len(one["content"]) - 1 for one in request.messages if isinstance(one["content"], list))
        needed = estimate_tokens(to_json([messages, request.tools])) + pictures * PICTURE_TOKENS + REPLY_TOKENS
        while self.context < needed:  # Double it and never shrink it, since each change reloads the model.
            self.context *= 2
        options = {"num_ctx": self.settings.get("window", self.context), **self.options}
        return {"options": options, "stream": self.settings.get("stream", True)}


def _without_pictures(message: Wire) -> Wire:
    return message | {"content": message["content"][0]} if isinstance(message["content"], list) else message


def split_arguments(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of ChatOllama, and Ollama's options. The class would ignore an option that it does not know."""
    options = dict(given)
    options |= options.pop("options", {})
    if "max_tokens" in options:
        options.setdefault("num_predict", options.pop("max_tokens"))
    for name in ("think", "enable_thinking", "reasoning_effort"):
        if name in options:
            level = options.pop(name)
            options.setdefault("reasoning", False if level == "none" else level)
    arguments = {name: options.pop(name) for name in _CLIENT_ARGUMENTS if name in options}
    if key := options.pop("api_key", None):
        arguments["client_kwargs"] = {"headers": {"authorization": f"Bearer {key}"}} | given.get("client_kwargs", {})
    return arguments, options
