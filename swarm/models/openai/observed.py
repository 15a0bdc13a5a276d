"""An exchange as a LangChain chat model, so that tracers and LangGraph's stream of messages see it."""

from collections.abc import AsyncIterator
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.language_models import BaseChatModel, LangSmithParams
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables.config import var_child_runnable_config

from swarm.models.base import ModelReply, Request
from swarm.models.langchain.model import as_messages, run_config
from swarm.models.openai.exchange import Exchange
from swarm.models.reply_text.draft import Thoughts
from swarm.support.text import to_json


def is_observed() -> bool:
    """Whether a tracer or a stream handler is listening to the run that this is part of."""
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    return bool(callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks)


async def observe(name: str, request: Request, exchange: Exchange) -> str | None:
    """Make the exchange, and return the id under which its reply was streamed."""
    streamed_as, messages = None, as_messages(request.messages)
    async for piece in Observed(model_name=name).astream(messages, run_config(request), exchange=exchange):
        streamed_as = piece.id
    return streamed_as


class Observed(BaseChatModel):
    model_name: str

    @property
    def _llm_type(self) -> str:
        return "openai-chat"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model": self.model_name, "model_name": self.model_name}

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        return LangSmithParams(ls_provider="openai", ls_model_name=self.model_name, ls_model_type="chat")

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        raise NotImplementedError("An exchange is only streamed.")

    async def _astream(self, messages: list[BaseMessage], *_: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        exchange: Exchange = kwargs["exchange"]
        thoughts, shown = Thoughts(exchange.thinks_first), False
        async for piece in exchange.pieces():
            if text := thoughts.add(piece):
                shown = True
                yield ChatGenerationChunk(message=AIMessageChunk(content=text))
        reply = exchange.assembly.reply()
        if not shown and (held := thoughts.answer(cut=reply.finish != "stop")):
            yield ChatGenerationChunk(message=AIMessageChunk(content=held))
        yield ChatGenerationChunk(message=_as_chunk(reply))


def _as_chunk(reply: ModelReply) -> AIMessageChunk:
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
