"""One JSON request to a web service. Every failure becomes a ToolError that a model can pass on."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from swarm.support.errors import ToolError, UsageError
from swarm.support.files import setting
from swarm.support.network import client_options, connection_advice, is_web_address
from swarm.support.text import shorten

TIMEOUT = 15.0
_MAX_BYTES = 2_000_000


class Throttled(ToolError):
    """A service turned this client away, with HTTP 403 or 429."""


@dataclass(frozen=True)
class Service:
    name: str
    variable: str
    default_url: str
    path: str
    key_parameter: str = ""  # the query parameter for a key, where that is not a bearer token

    def url(self) -> str:
        base = setting(self.variable) or self.default_url
        if not is_web_address(base):
            raise ToolError(f"{self.variable} is not a URL. Set it to one like {self.default_url}, or unset it.")
        parts = urlsplit(base)
        return parts._replace(path=parts.path.rstrip("/").removesuffix(self.path) + self.path).geturl()

    async def request(
        self,
        *,
        query: dict[str, Any] | None = None,
        body: dict[str, Any] | None = None,
        key: str = "",
        contact: str = "",
    ) -> dict[str, Any]:
        """GET with a query, or POST with a body. No error quotes the URL or the key."""
        import httpx2
        from socksio import SOCKSError

        headers = {"User-Agent": _user_agent(contact)}
        if key and self.key_parameter:
            query = {**(query or {}), self.key_parameter: key}
        elif key:
            headers["Authorization"] = f"Bearer {key}"
        content = bytearray()
        try:
            # The outer limit also ends a reply that trickles in, which httpx's limit on each read does not.
            async with (
                asyncio.timeout(TIMEOUT),
                httpx2.AsyncClient(headers=headers, timeout=None, follow_redirects=True, **client_options()) as client,
                client.stream(
                    "POST" if body else "GET", httpx2.URL(self.url()).copy_merge_params(query or {}), json=body
                ) as response,
            ):
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > _MAX_BYTES:
                        raise self._unreadable()
        except TimeoutError:
            raise ToolError(f"{self.name} is unreachable: it did not answer within {TIMEOUT:g} seconds.") from None
        except UsageError as error:
            raise ToolError(f"{self.name} is unreachable: {error}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, SOCKSError) as error:
            advice = connection_advice(error) or "Try again later."
            raise ToolError(f"{self.name} is unreachable: the connection failed. {advice}") from None
        return self._read(response.status_code, content, key)

    def _read(self, status: int, content: bytearray, key: str) -> dict[str, Any]:
        try:
            data = json.loads(content)
        except ValueError:
            data = None
        if status >= 400 or (isinstance(data, dict) and data.get("error")):
            reason = _reason(data)
            reason = shorten(reason.replace(key, "[key]") if key else reason, 200)
            problem = "is unavailable" if status >= 500 else "refused the request"
            if status == 429:
                problem = "has had too many requests"
            elif status == 401 and key:
                problem = "did not accept the API key"
            code = f" (HTTP {status})" if status >= 400 else ""
            message = f"{self.name} {problem}{code}" + (f": {reason}" if reason else ".")
            raise Throttled(message) if status in (403, 429) else ToolError(message)
        if not isinstance(data, dict):
            raise self._unreadable()
        return data

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns errors from reading a malformed reply into a ToolError that names the service."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self._unreadable() from None

    def _unreadable(self) -> ToolError:
        return ToolError(f"{self.name} sent a reply that could not be read. Try again later.")


def _user_agent(contact: str) -> str:
    """In the form that Wikimedia asks for. It refuses clients that send only their HTTP library's name."""
    from importlib.metadata import version

    return f"ringswarm/{version('ringswarm')} ({contact or 'agent tools'}) httpx2/{version('httpx2')}"


def _reason(data: object) -> str:
    """Open-Meteo explains an error in `reason`, MediaWiki in `error.info` and Tavily in `detail.error`."""
    if isinstance(data, dict):
        return next(filter(None, (_reason(data.get(name)) for name in ("reason", "detail", "error", "info"))), "")
    return data if isinstance(data, str) else ""
