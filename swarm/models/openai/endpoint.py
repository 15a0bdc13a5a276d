"""Any OpenAI-compatible chat-completions endpoint."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import httpx2
import openai
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from swarm.models.base import Listener, Model, Reply, Request
from swarm.models.faults import Fault, classify
from swarm.models.langchain import as_chunk, as_messages, is_observed, run_config
from swarm.models.openai.chat_reply import Assembly
from swarm.models.openai.chat_request import Dialect


@dataclass(repr=False)
class _Exchange:
    """One request and its reply. It is opaque, so that a trace does not hold the messages twice."""

    body: dict[str, Any]
    hear: Listener
    assembly: Assembly = field(default_factory=Assembly)


class _Client(ChatOpenAI):
    """ChatOpenAI for its client and its callbacks. Its own parsing completes cut arguments and drops reasoning."""

    async def exchange(self, exchange: _Exchange) -> AsyncIterator[str]:
        # As `extra_body`, the request skips the SDK's slow walk over every message.
        create = self.root_async_client.chat.completions.with_streaming_response.create
        try:
            async with create(model=self.model_name, messages=[], extra_body=exchange.body) as response:
                async for data in _payloads(response.iter_bytes()):
                    if (text := exchange.assembly.add(data)) is not None:
                        exchange.hear(text)
                        yield text
        except openai.APIStatusError as error:  # a tracer would record its body, which may quote the key
            raise classify(error.status_code, error.response.text, error.response.headers) from None

    async def _astream(self, messages: list[BaseMessage], *_: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        exchange = kwargs["exchange"]
        async for text in self.exchange(exchange):
            if text:
                yield ChatGenerationChunk(message=AIMessageChunk(content=text))
        yield ChatGenerationChunk(message=as_chunk(exchange.assembly.reply()))


@dataclass(eq=False, kw_only=True)
class Endpoint(Model):
    base_url: str
    key: str | None = field(repr=False)
    takes_response_format = True

    def __post_init__(self) -> None:
        self._dialect = Dialect(self.name, self.settings)
        self._clients: dict[asyncio.AbstractEventLoop, _Client] = {}

    async def attempt(self, request: Request, hear: Listener) -> Reply:
        exchange, client = _Exchange(self._dialect.body(request), hear), self._client()
        try:
            # LangChain's copies of the messages cost more than all else in a turn, and only a tracer reads them.
            streamed_as = None
            if is_observed():
                messages = as_messages(request.messages)
                async for piece in client.astream(messages, run_config(request), exchange=exchange):
                    streamed_as = piece.id
            else:
                async for _ in client.exchange(exchange):
                    pass
            return replace(exchange.assembly.reply(), id=streamed_as)
        except (openai.APIConnectionError, httpx2.HTTPError, OSError) as error:
            cause = error.__cause__ or error
            raise Fault("transient", f"the connection to {self.base_url} failed: {str(cause) or repr(cause)}") from None
        except (openai.OpenAIError, TypeError, ValueError) as error:
            raise Fault("permanent", f"{type(error).__name__}: {error}") from None
        except Fault as error:
            fault = error
        if part := self._dialect.adapt(fault, exchange.body):
            raise Fault("adapted", f"the endpoint wants {part} handled differently")
        raise fault

    def _client(self) -> _Client:
        """Connections belong to the loop that opened them."""
        loop = asyncio.get_running_loop()
        if (client := self._clients.get(loop)) is None:
            client = _Client(
                model=self.name,
                base_url=self.base_url,
                api_key=SecretStr(self.key or "none"),
                max_retries=0,
                timeout=httpx2.Timeout(None, connect=10),
                http_client=openai.DefaultHttpxClient(verify=_certificates()),
                http_async_client=openai.DefaultAsyncHttpxClient(verify=_certificates()),
            )
            self._clients = {old: kept for old, kept in self._clients.items() if not old.is_closed()} | {loop: client}
        return client


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes longer than a whole turn on a nearby server."""
    return httpx2.create_ssl_context()


async def _payloads(body: AsyncIterator[bytes]) -> AsyncIterator[str]:
    """The data of each server-sent event, or the whole body if it is not a stream, whatever its content type says."""
    rest, plain, streaming = b"", [], False
    async for block in _ending_in_newline(body):
        # Split as bytes: in text, U+2028 inside a reply would end a line too.
        *lines, rest = (rest + block).replace(b"\r", b"\n").split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                streaming, data = True, line[5:].strip()
                if data and data != b"[DONE]":
                    yield data.decode(errors="replace")
            elif line.strip() and not line.startswith((b":", b"event:", b"id:", b"retry:")):
                plain.append(line)
    text = b"\n".join(plain).decode(errors="replace")
    if text and (not streaming or '"error"' in text):
        yield text


async def _ending_in_newline(body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for block in body:
        yield block
    yield b"\n"
