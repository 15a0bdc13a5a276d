"""One HTTP request and its streamed reply.

It does not go through the `openai` package, which is slow to import and checks every request at length.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx2

from swarm.models.base import Listener
from swarm.models.faults import classify
from swarm.models.openai.wire import Assembly
from swarm.support.network import client_options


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
            events = _Events()
            async for block in response.aiter_bytes():
                for text in self._take(events.add(block)):
                    yield text
            for text in self._take(events.end()):
                yield text

    def _take(self, payloads: Iterator[str]) -> Iterator[str]:
        for data in payloads:
            if (text := self.assembly.add(data)) is not None:
                self.on_text(text)
                yield text


class _Events:
    """The data of each server-sent event, or the whole body if it is not a stream, whatever its content type says."""

    def __init__(self) -> None:
        self._rest, self._plain, self._streaming = b"", list[bytes](), False

    def add(self, block: bytes) -> Iterator[str]:
        # Split as bytes: in text, U+2028 inside a reply would end a line too.
        *lines, self._rest = (self._rest + block).replace(b"\r", b"\n").split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._streaming, data = True, line[5:].strip()
                if data and data != b"[DONE]":
                    yield data.decode(errors="replace")
            elif line.strip() and not line.startswith((b":", b"event:", b"id:", b"retry:")):
                self._plain.append(line)

    def end(self) -> Iterator[str]:
        yield from self.add(b"\n")
        text = b"\n".join(self._plain).decode(errors="replace")
        if text and (not self._streaming or '"error"' in text):
            yield text
