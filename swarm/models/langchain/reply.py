"""Reading a LangChain message as a reply, and keeping what its provider wants back."""

import base64
import json
import re
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk

from swarm.models.base import ModelReply, Tokens, parse_call
from swarm.models.faults import Fault

_ENDINGS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status", "incomplete_details")
# These providers always send a finish reason, so a reply without one was cut off. LangChain may not notice.
_SEND_FINISH_REASON = (
    "anthropic",
    "openai",
    "bedrock_converse",
    "google_genai",
    "groq",
    "mistralai",
    "deepseek",
    "ollama",
)
_THINKING = ("thinking", "redacted_thinking", "reasoning_content")
_BYTES = "base64_bytes"


def read_reply(message: AIMessage, provider: str | None) -> ModelReply:
    reply = ModelReply(str(message.text), id=message.id, tokens=_tokens(message))
    # A chunk's `tool_calls` have been through LangChain's repair of unfinished JSON.
    chunks = getattr(message, "tool_call_chunks", None)
    written: list[Any] = chunks or [*message.tool_calls, *message.invalid_tool_calls]
    reply.calls = [parse_call(call["name"], call["args"]) for call in written]
    ending = " ".join(str(message.response_metadata.get(key) or "") for key in _ENDINGS).lower().strip()
    # Ollama's client names its provider only in the last chunk, which a broken stream lacks.
    owed = provider == "ollama" or message.response_metadata.get("model_provider") in _SEND_FINISH_REASON
    if owed and isinstance(message, AIMessageChunk) and not ending:
        raise Fault("transient", "the reply was cut off before its end")
    if ending in ("error", "insufficient_system_resource"):
        raise Fault("transient", f'the reply ended with "{ending}"')
    if re.search("length|max_tokens|max_output_tokens|context_window", ending):
        reply.finish = "length"
    elif re.search("filter|safety|refusal|recitation|prohibited|blocklist", ending):
        reply.finish = "filter"
    blocks = [block for block in message.content if isinstance(block, dict) and _is_thinking(block)]
    kwargs = {
        key: value for key, value in message.additional_kwargs.items() if key not in ("tool_calls", "function_call")
    }
    text = json.dumps({"thinking": blocks, "kwargs": kwargs}, default=_storable)
    for old, new in zip(written, reply.calls, strict=True):
        if old.get("id"):  # Gemini keeps its signatures by call id
            text = text.replace(json.dumps(old["id"]), json.dumps(new.id))
    reply.extra = {key: value for key, value in json.loads(text).items() if value}
    return reply


def restored(stored: Any) -> Any:
    """Stored thinking as the client gave it. Bedrock's redacted thinking is bytes, which JSON cannot hold."""
    if isinstance(stored, list):
        return [restored(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    return base64.b64decode(stored[_BYTES]) if _BYTES in stored else {k: restored(v) for k, v in stored.items()}


def _storable(value: object) -> object:
    return {_BYTES: base64.b64encode(value).decode()} if isinstance(value, bytes) else str(value)


def _is_thinking(block: dict[str, Any]) -> bool:
    return block.get("type") in _THINKING or (block.get("type") == "reasoning" and "encrypted_content" in block)


def _tokens(message: AIMessage) -> Tokens | None:
    usage = message.usage_metadata
    if not usage or not usage["input_tokens"]:
        return None
    details: dict[str, Any] = dict(usage.get("input_token_details", {}))
    # A name may start with a service tier, and writes may be listed by how long they are kept.
    cached = sum(count or 0 for name, count in details.items() if name.endswith("cache_read"))
    by_lifetime = sum(count or 0 for name, count in details.items() if name.startswith("ephemeral_"))
    # Some providers count thinking only in the total.
    output = max(usage["output_tokens"], usage["total_tokens"] - usage["input_tokens"])
    return Tokens(usage["input_tokens"], output, cached, by_lifetime or details.get("cache_creation") or 0)
