"""Any LangChain chat model: other providers, the embedded model, and a user's own."""

import json
from dataclasses import dataclass, field
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.messages.ai import UsageMetadata, add_ai_message_chunks
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.runnables import RunnableConfig, ensure_config

from swarm.errors import ContextOverflow, SwarmError
from swarm.models.base import Listener, Model, Reply, Request, Tokens, Wire, parse_call
from swarm.models.faults import Fault, classify
from swarm.record import to_json

_ENDINGS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status", "incomplete_details")
# Each of these ends every whole reply with a reason, and LangChain does not notice when none came.
_TELL_ENDINGS = ("anthropic", "openai", "bedrock_converse", "google_genai", "groq", "mistralai", "deepseek", "ollama")
_THINKING = ("thinking", "redacted_thinking", "reasoning_content")


@dataclass(eq=False, kw_only=True)
class Wrapped(Model):
    """`briefed` models also get the team and the conversation as data.

    `optional` names the parts of a request that nobody asked for, and that go if the provider refuses them.
    """

    chat_model: BaseChatModel
    briefed: bool = False
    optional: set[str] = field(default_factory=lambda: {"tool_choice"})

    async def attempt(self, request: Request, hear: Listener) -> Reply:
        pieces, optional = [], sorted(self.optional)
        try:
            stream = self._bound(request).astream(as_messages(request.messages), run_config(request))
            async for piece in stream:
                pieces.append(piece)
                hear(str(piece.text))
        except Fault:
            raise
        except Exception as error:
            fault = _fault(error)
            for part in (part for part in optional if fault.sort == "permanent" and part in str(error).lower()):
                self._leave_out(part)
                raise Fault("adapted", f"the provider wants {part} left out") from error
            raise fault from error
        if not pieces:
            return Reply()
        reply = _reply(add_ai_message_chunks(*pieces) if isinstance(pieces[0], AIMessageChunk) else pieces[0])
        # Elsewhere zero means unreported, but the embedded model often decides without reading a token.
        if self.briefed:
            reply.tokens = reply.tokens or Tokens(0, 0)
        return reply

    def _leave_out(self, part: str) -> None:
        self.optional.discard(part)
        if part == "temperature":
            self.chat_model = self.chat_model.model_copy(update={"temperature": None})

    def _bound(self, request: Request) -> Any:
        if self.briefed:
            options = {
                "tools": request.tools,
                "tool_choice": "required" if request.must_call else None,
                "max_tokens": request.max_tokens,
                "briefing": request.briefing and request.briefing(),
            }
            return self.chat_model.bind(**{key: value for key, value in options.items() if value})
        if not request.tools:
            return self.chat_model
        forced = request.must_call and "tool_choice" in self.optional
        return self.chat_model.bind_tools(request.tools, tool_choice="any" if forced else None)


def run_config(request: Request) -> RunnableConfig:
    inherited = ensure_config().get("metadata", {})
    config = RunnableConfig(run_name=request.agent or "summary", metadata={**inherited, "swarm_agent": request.agent})
    if request.agent is None:
        config["tags"] = ["nostream"]  # a summary is not part of what LangGraph streams to a user
    return config


def is_observed() -> bool:
    """Whether a tracer or a stream handler is listening to the run that this is part of."""
    callbacks = ensure_config().get("callbacks")
    return bool(callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks)


def as_messages(view: list[Wire]) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    for message in view:
        role, content = message["role"], message["content"] or ""
        if role == "assistant":
            calls = [
                {"id": call["id"], "name": call["function"]["name"], "args": json.loads(call["function"]["arguments"])}
                for call in message.get("tool_calls", ())
            ]
            if thinking := message.get("thinking"):
                content = [*thinking, *([{"type": "text", "text": content}] if content else [])]
            messages.append(AIMessage(content, tool_calls=calls, additional_kwargs=message.get("kwargs", {})))
        elif role == "tool":
            messages.append(ToolMessage(content, tool_call_id=message["tool_call_id"]))
        else:
            messages.append(SystemMessage(content) if role == "system" else HumanMessage(content))
    return messages


def as_chunk(reply: Reply) -> AIMessageChunk:
    """The calls and the usage of a reply, as the last chunk of a stream."""
    calls = [
        tool_call_chunk(name=call.name, args=call.raw or to_json(call.arguments), id=call.id, index=index)
        for index, call in enumerate(reply.calls)
    ]
    chunk = AIMessageChunk(content="", tool_call_chunks=calls, response_metadata={"finish_reason": reply.finish})
    if reply.tokens:
        used, written = reply.tokens[:2]
        chunk.usage_metadata = UsageMetadata(input_tokens=used, output_tokens=written, total_tokens=used + written)
    return chunk


def _reply(message: AIMessage) -> Reply:
    reply = Reply(str(message.text), id=message.id)
    # A chunk's `tool_calls` have been through LangChain's repair of unfinished JSON.
    written: list[Any] = getattr(message, "tool_call_chunks", None) or [
        *message.tool_calls,
        *message.invalid_tool_calls,
    ]
    reply.calls = [parse_call(call["name"], call["args"]) for call in written]
    if (usage := message.usage_metadata) and usage["input_tokens"]:
        reply.tokens = Tokens(usage["input_tokens"], usage["output_tokens"])
    ending = " ".join(str(message.response_metadata.get(key) or "") for key in _ENDINGS).lower()
    owed = isinstance(message, AIMessageChunk) and message.response_metadata.get("model_provider") in _TELL_ENDINGS
    if owed and not ending.strip():
        raise Fault("transient", "the reply was cut off before its end")
    if any(word in ending for word in ("length", "max_tokens", "max_output_tokens", "context_window")):
        reply.finish = "length"
    elif any(word in ending for word in ("filter", "safety", "refusal")):
        reply.finish = "filter"
    blocks = [block for block in message.content if isinstance(block, dict) and block.get("type") in _THINKING]
    kwargs = {
        key: value for key, value in message.additional_kwargs.items() if key not in ("tool_calls", "function_call")
    }
    text = json.dumps({"thinking": blocks, "kwargs": kwargs}, default=str)
    for old, new in zip(written, reply.calls, strict=True):
        if old.get("id"):  # Gemini keeps its signatures by call id
            text = text.replace(json.dumps(old["id"]), json.dumps(new.id))
    reply.extra = {key: value for key, value in json.loads(text).items() if value}
    return reply


def _fault(error: Exception) -> Fault:
    if isinstance(error, ContextOverflow | ContextOverflowError):
        return Fault("overflow", str(error))
    if isinstance(error, SwarmError):
        return Fault("permanent", str(error))
    response = getattr(error, "response", None)
    codes = [getattr(error, "status_code", None), getattr(response, "status_code", None), getattr(error, "code", None)]
    if isinstance(response, dict):  # boto3
        codes.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    if status := next((code for code in codes if isinstance(code, int)), None):
        return classify(status if status >= 400 else None, str(error), getattr(response, "headers", None))
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    passing = any(word in kinds for word in ("Connect", "Timeout", "Transport"))
    message = f"{type(error).__name__}: {error}"
    return Fault("transient" if passing else classify(400, message).sort, message)
