"""One HTTP request and its streamed reply.

It does not go through the `openai` package, which is slow to import and checks every request at length.
"""

import asyncio
import json
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from swarm.models.base import Listener
from swarm.models.faults import classify
from swarm.models.openai.wire import Assembly
from swarm.support.network import client_options

LINGER_SECONDS = 0.1
MAX_EVENT_BYTES = 32_000_000  # The last event of the Responses API holds the whole reply, its prompt and its tools.
# The standard fixes the encoding, and allows a byte order mark.
_EVENT_STREAM = {"content-type": "text/event-stream; charset=utf-8-sig"}
_FIELDS = (b":", b"data:", b"event:", b"id:", b"retry:")


class Connections:
    """A client for each event loop, since connections belong to the loop that opened them."""

    def __init__(self, key: str | None, more_headers: Callable[[], Mapping[str, str | None]]) -> None:
        """`more_headers` gives those that replace the usual ones. None removes one."""
        self._key, self._more_headers = key, more_headers
        self._clients: dict[asyncio.AbstractEventLoop, httpx2.AsyncClient] = {}

    def client(self) -> httpx2.AsyncClient:
        loop = asyncio.get_running_loop()
        if (client := self._clients.get(loop)) is None:
            more = self._more_headers()
            client = httpx2.AsyncClient(
                headers=self._headers(more),
                timeout=httpx2.Timeout(None, connect=10),
                limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
                # On a redirect to another host, httpx withholds Authorization but no other header.
                follow_redirects=not more,
                **client_options(),
            )
            # Replaced and never changed, since loops in other threads read it.
            self._clients = {old: kept for old, kept in self._clients.items() if not old.is_closed()} | {loop: client}
        return client

    def _headers(self, more: Mapping[str, str | None]) -> httpx2.Headers:
        headers = httpx2.Headers({"Accept": "application/json", "Content-Type": "application/json"})
        headers.update({"User-Agent": "ringswarm", "Authorization": f"Bearer {self._key or 'none'}"})
        for name, value in more.items():
            headers.pop(name, None)
            headers.update({} if value is None else {name: value})
        return headers


@dataclass(repr=False)
class Exchange:
    """One request. It has no repr, so that a trace holds neither the key nor a second copy of the messages."""

    client: httpx2.AsyncClient
    url: httpx2.URL
    body: dict[str, Any]
    assembly: Assembly
    on_text: Listener
    thinks_first: bool

    async def pieces(self) -> AsyncIterator[str]:
        """The reply's text as it comes. The whole reply is then in `assembly`."""
        content = json.dumps(self.body, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode()
        async with self.client.stream("POST", self.url, content=content) as response:
            if not response.is_success:
                await response.aread()
                raise classify(response.status_code, response.text, response.headers)
            payloads = _payloads(response)
            async for data in payloads:
                if data != "[DONE]" and (text := self.assembly.add(data)) is not None:
                    self.on_text(text)
                    yield text
                if data == "[DONE]" or self.assembly.ended:
                    break
            # Only a connection that was read to its end can be used again, which saves a TLS handshake.
            with suppress(TimeoutError, httpx2.HTTPError, OSError):
                async with asyncio.timeout(LINGER_SECONDS):
                    async for _ in payloads:
                        pass


async def _payloads(response: httpx2.Response) -> AsyncIterator[str]:
    """The data of each server-sent event, or the whole body if it is not a stream, whatever its content type says."""
    body, streamed = bytearray(), False

    async def blocks() -> AsyncIterator[bytes]:
        async for block in response.aiter_bytes():
            body.extend(block)
            yield block
        yield b"\n\n"  # Some servers leave out the empty line after their last event.

    stream = httpx2.Response(200, headers=_EVENT_STREAM, content=blocks(), request=response.request)
    async for event in httpx2.EventSource(stream, max_event_size=MAX_EVENT_BYTES):
        if data := event.data.strip():
            streamed = True
            yield data
    # A server that fails in the middle of a stream may write its error as plain JSON.
    plain = b"\n".join(line for line in body.removeprefix(BOM_UTF8).splitlines() if not line.startswith(_FIELDS))
    if (text := plain.decode(errors="replace").strip()) and (not streamed or '"error"' in text):
        yield text
