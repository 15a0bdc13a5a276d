"""The embedded model as a LangChain chat model."""

import json
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from pydantic import PrivateAttr

from swarm.models.embedded.answering import ANSWER_TOKENS
from swarm.models.embedded.inference.embedding import embedder
from swarm.models.embedded.inference.install import model_folder, prepare, ready
from swarm.models.embedded.inference.language import Language, Prompt
from swarm.models.embedded.inference.weights import Weights
from swarm.models.embedded.inference.worker import Worker
from swarm.models.embedded.judging import Judge
from swarm.models.embedded.responder import Responder
from swarm.models.embedded.routing import Router
from swarm.models.embedded.tool import Call
from swarm.support.errors import ModelError, SwarmError

MESSAGE_TOKENS = 1024
_ROLES = {"system": "system", "ai": "assistant"}


class EmbeddedChat(BaseChatModel):
    """With the keyword `briefing` it serves as one of a team's agents. Without, it is a plain chat model."""

    weights: Weights
    _worker: Worker = PrivateAttr(default_factory=Worker)

    @property
    def _llm_type(self) -> str:
        return "embedded"

    @cached_property
    def _language(self) -> Language:
        return Language(model_folder(self.weights), self.weights, self._worker.check)

    @cached_property
    def _router(self) -> Router:
        return Router(embedder(), self._language, self._judge)

    @cached_property
    def _judge(self) -> Judge:
        return Judge(embedder(), self._language)

    def warm(self) -> None:
        """Load the weights ahead of the first request. Whatever goes wrong is left for that request to report."""

        def load() -> list[None]:
            self._judge.warm()
            return []

        if ready(self.weights):
            with suppress(SwarmError):
                list(self._worker.run(load))

    def _stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        return self._worker.run(lambda: self._reply(messages, kwargs))

    def _astream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        return self._worker.stream(lambda: self._reply(messages, kwargs))

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, **kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages, **kwargs))

    def _reply(self, messages: list[BaseMessage], options: dict[str, Any]) -> Iterator[ChatGenerationChunk]:
        prepare(self.weights)
        language = self._language
        language.read = language.written = 0
        tools = options.get("tools") or ()
        items: Iterator[str | Call]
        if judged := options.get("judged"):
            items = iter(["BLOCK" if self._judge.breaks(judged) else "PASS"])
        elif briefing := options.get("briefing"):
            must_call = options.get("tool_choice") == "required"
            responder = Responder(embedder(), language, self._router, self._judge, briefing, tools, must_call)
            items = responder.respond(options.get("answer_schema"))
        elif tools:
            raise ModelError(
                "The embedded model calls tools only as an agent of a team. Give this agent another model."
            )
        else:
            items = _chat(language, messages, options.get("max_tokens") or ANSWER_TOKENS)
        calls = 0
        for item in items:
            if isinstance(item, str):
                yield ChatGenerationChunk(message=AIMessageChunk(content=item))
                continue
            arguments = json.dumps(item.arguments)
            chunk = tool_call_chunk(name=item.name, args=arguments, id=f"call_{uuid.uuid4().hex[:24]}", index=calls)
            yield ChatGenerationChunk(message=AIMessageChunk(content="", tool_call_chunks=[chunk]))
            calls += 1
        read, written = language.read, language.written
        usage = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
        details = {"finish_reason": "tool_calls" if calls else "stop", "model_name": self.weights.name}
        last = AIMessageChunk(content="", usage_metadata=usage, response_metadata=details, chunk_position="last")
        yield ChatGenerationChunk(message=last)


def _chat(language: Language, messages: Sequence[BaseMessage], limit: int) -> Iterator[str]:
    """A reply to the opening system message and as many of the last messages as fit."""
    limit = min(limit, MESSAGE_TOKENS)
    opening: list[int] = []
    if messages and messages[0].type == "system":
        opening = language.message("system", language.clip(messages[0].text, 400))
        messages = messages[1:]
    rest = language.message("assistant")
    for message in reversed(messages):
        # The margin is for the message's own markers, and for the seam that clipping leaves.
        if (room := MESSAGE_TOKENS - len(opening) - len(rest) - 16) < 32:
            break
        rest = language.message(_ROLES.get(message.type, "user"), language.clip(message.text, room)) + rest
    return language.write(Prompt([], opening + rest), limit)
