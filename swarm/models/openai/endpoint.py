"""Any OpenAI-compatible endpoint: sending a request on the wire that its model needs, and reading what comes back."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from typing import Any

import httpx2
import openai
from langchain_core.callbacks import BaseCallbackManager
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.runnables import ensure_config
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from swarm.models.base import Listener, Model, Reply, Request
from swarm.models.clients.answer_schema import RefusedSchemas, is_openai_model
from swarm.models.faults import Fault, classify
from swarm.models.langchain import as_messages, run_config
from swarm.models.openai.chat import ChatDialect
from swarm.models.openai.responses import ResponsesDialect
from swarm.models.openai.wire import Assembly, Dialect
from swarm.models.openai_address import Address, Api, is_azure, is_pro, usual_api, wants_other_api
from swarm.models.thoughts import Thoughts
from swarm.network import client_options, connection_advice
from swarm.record import to_json

PRO_SILENCE_SECONDS = 600
_TITLES: dict[Api, str] = {"chat": "chat completions", "responses": "the Responses API"}


@dataclass(eq=False, kw_only=True)
class Endpoint(Model):
    """`key_header` carries the key in place of Authorization. Without it, an Azure URL gets api-key as well."""

    base_url: str
    key: str | None = field(repr=False)
    key_header: str | None = None
    takes_response_format = True

    def __post_init__(self) -> None:
        if is_pro(self.name):  # these think for minutes, and send nothing meanwhile
            self.settings = {"timeout": PRO_SILENCE_SECONDS, **self.settings}
        self.api: Api = self.settings.get("api") or usual_api(self.name)
        self._addresses = {api: Address.of(self.base_url, api) for api in _TITLES}
        self._dialects: dict[Api, Dialect] = {
            "chat": ChatDialect(self.name, self.settings),
            "responses": ResponsesDialect(self._addresses["responses"].deployment or self.name, self.settings),
        }
        self._left_for: Fault | None = None  # why the other wire was left, until this one has worked
        self._clients: dict[tuple[asyncio.AbstractEventLoop, str], Client] = {}
        self._schemas = RefusedSchemas()
        self._schema_with_tools = is_openai_model(self.name) or is_azure(self.base_url) or bool(self.key_header)

    async def attempt(self, request: Request, on_text: Listener) -> Reply:
        api = self.api
        request = self._schemas.sendable(request, self._schema_with_tools or not request.tools)
        dialect, address = self._dialects[api], self._addresses[api]
        body = dialect.body(request)
        exchange = Exchange(api, body, self._headers(), address.query, dialect.assembly(), on_text, self.thinks_first)
        try:
            reply = await self._send(request, exchange, address.url)
        except Fault as fault:
            # The advice to change wires may name a part of the request, and a refusal of reasoning may be a 404.
            if not (api == "chat" and wants_other_api(api, fault)):
                if adapted := self._schemas.learn(request, fault):
                    raise adapted from None
                if part := dialect.adapt(fault, body):
                    raise Fault("adapted", f"the endpoint wants {part} handled differently") from None
            if wants_other_api(api, fault):
                raise self._change_wire(api, fault) from None
            raise
        self._left_for = None
        self._schemas.worked(request)
        return reply

    async def _send(self, request: Request, exchange: "Exchange", url: str) -> Reply:
        client = self._client(url)
        try:
            # LangChain's copies of the messages cost more than all else in a turn, and only a tracer reads them.
            streamed_as = None
            if _is_observed():
                messages = as_messages(request.messages)
                async for piece in client.astream(messages, run_config(request), exchange=exchange):
                    streamed_as = piece.id
            else:
                async for _ in client.exchange(exchange):
                    pass
            return replace(exchange.assembly.reply(), id=streamed_as)
        except (openai.APIConnectionError, httpx2.HTTPError, OSError) as error:
            cause = error.__cause__ or error
            message = f"the connection to {url} failed: {str(cause).rstrip('.') or repr(cause)}"
            raise Fault("transient", f"{message}. {connection_advice(error)}".rstrip(". ")) from None
        except (openai.OpenAIError, TypeError, ValueError) as error:
            raise Fault("permanent", f"{type(error).__name__}: {error}") from None

    def _change_wire(self, refused: Api, fault: Fault) -> Fault:
        other: Api = "responses" if refused == "chat" else "chat"
        said = str(fault).rstrip(".")
        if "api" in self.settings:
            advice = f'Its settings have api = "{refused}": change that to "{other}", or remove it'
            return Fault("permanent", f"{said}. {advice}", said=fault.said, status=fault.status)
        if self.api == refused:  # otherwise a request that ran beside this one has already changed it
            self.api = other
            earlier, self._left_for = self._left_for, None if self._left_for else fault
            if earlier:
                both = f"{said}. It was tried on {_TITLES[other]} too: {earlier}"
                return Fault("permanent", both, said=fault.said, status=fault.status)
        return Fault("adapted", f"the endpoint wants {_TITLES[other]}")

    def _headers(self) -> dict[str, Any]:
        if self.key and self.key_header:
            return {"Authorization": openai.omit, self.key_header: self.key}
        return {"api-key": self.key} if self.key and is_azure(self.base_url) else {}

    def _client(self, url: str) -> "Client":
        """Connections belong to the loop that opened them."""
        place = (asyncio.get_running_loop(), url)
        if (client := self._clients.get(place)) is None:
            # On a redirect to another host, httpx withholds Authorization but no other header.
            client = Client.to(url, self.name, self.key, follow_redirects=not self._headers())
            self._clients = {old: kept for old, kept in self._clients.items() if not old[0].is_closed()}
            self._clients[place] = client
        return client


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
        yield ChatGenerationChunk(message=_as_chunk(reply))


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


def _is_observed() -> bool:
    """Whether a tracer or a stream handler is listening to the run that this is part of."""
    callbacks = ensure_config().get("callbacks")
    return bool(callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks)


def _as_chunk(reply: Reply) -> AIMessageChunk:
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
