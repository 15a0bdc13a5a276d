"""Sending a request on either wire, and reading what comes back."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import httpx2
import openai
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from swarm.models.base import Listener
from swarm.models.faults import classify
from swarm.models.langchain import as_chunk
from swarm.models.openai.wire import Assembly
from swarm.models.openai_address import Api
from swarm.models.thoughts import Thoughts
from swarm.network import client_options


@dataclass(repr=False)
class Exchange:
    """One request and its reply. It is opaque, so that a trace holds no key and does not hold the messages twice."""

    api: Api
    body: dict[str, Any]
    headers: dict[str, Any]
    query: dict[str, str]
    assembly: Assembly
    on_text: Listener
    thinks_first: bool


class Client(ChatOpenAI):
    """ChatOpenAI for its client and its callbacks. Its own parsing completes cut arguments and drops reasoning."""

    @classmethod
    def to(cls, url: str, name: str, key: str | None, follow_redirects: bool) -> "Client":
        options: dict[str, Any] = client_options() | {"follow_redirects": follow_redirects}
        return cls(
            model=name,
            base_url=url,
            api_key=SecretStr(key or "none"),
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=10),
            http_client=openai.DefaultHttpxClient(**options),
            http_async_client=openai.DefaultAsyncHttpxClient(**options),
        )

    async def exchange(self, exchange: Exchange) -> AsyncIterator[str]:
        # As `extra_body`, the request skips the SDK's slow walk over every message.
        parts = {"extra_body": exchange.body, "extra_headers": exchange.headers, "extra_query": exchange.query}
        sdk = self.root_async_client
        if exchange.api == "responses":
            sending = sdk.responses.with_streaming_response.create(**parts)
        else:
            sending = sdk.chat.completions.with_streaming_response.create(model=self.model_name, messages=[], **parts)
        try:
            async with sending as response:
                async for data in _payloads(response.iter_bytes()):
                    if (text := exchange.assembly.add(data)) is not None:
                        exchange.on_text(text)
                        yield text
        except openai.APIStatusError as error:  # a tracer would record its body, which may quote the key
            raise classify(error.status_code, error.response.text, error.response.headers) from None

    async def _astream(self, messages: list[BaseMessage], *_: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        exchange = kwargs["exchange"]
        thoughts, shown = Thoughts(exchange.thinks_first), False
        async for piece in self.exchange(exchange):
            if text := thoughts.add(piece):
                shown = True
                yield ChatGenerationChunk(message=AIMessageChunk(content=text))
        reply = exchange.assembly.reply()
        if not shown and (held := thoughts.answer(cut=reply.finish != "stop")):
            yield ChatGenerationChunk(message=AIMessageChunk(content=held))
        yield ChatGenerationChunk(message=as_chunk(reply))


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
