"""Changes to a request that a provider needs and its client does not make."""

import re
from typing import Any

from swarm.documents.readers import PDF
from swarm.models.base import Wire
from swarm.models.media import out_of_results

_MARK = {"type": "ephemeral"}
_CHAT_KEYS = ("role", "content", "tool_calls", "tool_call_id")


def takes_cache_marks(provider: str | None, chat_model: Any) -> bool:
    """Only Claude and Nova need cache marks. Other providers cache automatically, or refuse the marks."""
    if provider == "anthropic":
        return "cache_control" not in chat_model.model_kwargs  # the user has chosen how to cache
    return provider == "bedrock_converse" and bool(
        re.search("claude|nova", chat_model.base_model_id or chat_model.model_id)
    )


def takes_cache_key(provider: str | None, chat_model: Any) -> bool:
    return provider == "mistralai" and "prompt_cache_key" not in chat_model.model_kwargs


def takes_pdfs(provider: str | None) -> bool:
    return provider not in ("bedrock", "deepseek", "groq", "mistralai", "ollama")


def can_force_call(provider: str | None, chat_model: Any) -> bool:
    """False where forcing a call is known not to work, and would only make the client print a warning."""
    if provider == "anthropic":
        return (chat_model.thinking or {}).get("type") != "enabled"
    return provider != "bedrock_converse" or "any" in (chat_model.supports_tool_choice_values or ())


def shaped(provider: str | None, messages: list[Wire], *, tools: bool, marked: bool, style: str) -> list[Wire]:
    """`style` is the setting `content_with_calls`. Apart from cache marks, no message's form depends on its place."""
    if style == "none":
        messages = [{**message, "content": None} if message.get("tool_calls") else message for message in messages]
    messages = [_with_file_blocks(message, provider, at) for at, message in enumerate(messages)]
    if provider == "anthropic":
        # A mark on the system prompt covers the tools too, which come before it.
        ends = (0, len(messages) - 1) if marked else ()
        return [_as_block(message, at in ends) for at, message in enumerate(messages)]
    messages = out_of_results(messages)
    if provider == "bedrock_converse" and not tools:
        return [_as_text(message) for message in messages]
    return messages


def call_options(
    provider: str | None, chat_model: Any, messages: list[Wire], *, marked: bool, style: str
) -> dict[str, Any]:
    """Arguments for one call of the client."""
    if provider == "bedrock_converse" and marked:
        return {"cache_control": _MARK}
    body: dict[str, Any] = {}
    chat_wire = provider == "groq" or (provider == "azure_openai" and not chat_model.use_responses_api)
    # These SDKs let `extra_body` replace the messages that LangChain wrote.
    if provider == "deepseek" or (chat_wire and style == "empty"):
        body["messages"] = [_for_chat(message, provider, style) for message in messages]
    if provider == "groq" and chat_model.temperature is None:
        from groq import omit

        body["temperature"] = omit  # LangChain would send null
    if not body:
        return {}
    own = getattr(chat_model, "extra_body", None) or chat_model.model_kwargs.get("extra_body", {})
    return {"extra_body": {**body, **own}}


def _as_block(message: Wire, marked: bool) -> Wire:
    if message["role"] == "assistant" or not message["content"]:
        return message
    content = message["content"]
    *blocks, last = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return {**message, "content": [*blocks, last | ({"cache_control": _MARK} if marked else {})]}


def _with_file_blocks(message: Wire, provider: str | None, place: int) -> Wire:
    """Every client takes a picture as chat completions does, but a PDF only as LangChain's own block."""
    if not isinstance(message["content"], list) or provider == "azure_openai":
        return message
    blocks = list(message["content"])
    for at, block in enumerate(blocks):
        if block.get("type") == "file" and "file" in block:
            # Bedrock wants names that differ, and that have no dots.
            name = f"document-{place}-{at}" if provider == "bedrock_converse" else block["file"]["filename"]
            data = block["file"]["file_data"].partition(",")[2]
            blocks[at] = {"type": "file", "mime_type": PDF, "base64": data, "extras": {"filename": name}}
    return {**message, "content": blocks}


def _as_text(message: Wire) -> Wire:
    """Bedrock refuses calls and results in a request that offers no tools."""
    if message["role"] == "tool":
        return {"role": "user", "content": f"[Result of the call] {message['content']}"}
    if isinstance(message["content"], list):
        return message
    functions = [call["function"] for call in message.get("tool_calls", ())]
    lines = [message["content"], *(f"[Called {one['name']} with {one['arguments']}]" for one in functions)]
    return {**message, "content": "\n".join(filter(None, lines)), "tool_calls": []}


def _for_chat(message: Wire, provider: str | None, style: str) -> Wire:
    sent = {key: message[key] for key in _CHAT_KEYS if key in message}
    if "tool_calls" in sent and style == "empty":
        sent["content"] = sent["content"] or ""
    if provider == "deepseek" and message["role"] == "assistant":
        # In thinking mode, DeepSeek wants reasoning with each reply, even one that another model wrote.
        sent["reasoning_content"] = message.get("kwargs", {}).get("reasoning_content") or "(none)"
    return sent
