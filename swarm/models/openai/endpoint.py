"""Any OpenAI-compatible endpoint, on the wire that its model needs."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Any

import httpx2
import openai

from swarm.models.base import Listener, Model, Reply, Request
from swarm.models.faults import Fault
from swarm.models.langchain import as_messages, is_observed, run_config
from swarm.models.openai.chat_request import ChatDialect
from swarm.models.openai.responses_request import ResponsesDialect
from swarm.models.openai.transport import Client, Exchange
from swarm.models.openai.wire import Dialect
from swarm.models.openai_address import Address, Api, is_azure, is_pro, usual_api, wants_other_api
from swarm.network import connection_advice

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

    async def attempt(self, request: Request, on_text: Listener) -> Reply:
        api = self.api
        dialect, address = self._dialects[api], self._addresses[api]
        body = dialect.body(request)
        exchange = Exchange(api, body, self._headers(), address.query, dialect.assembly(), on_text, self.thinks_first)
        try:
            reply = await self._send(request, exchange, address.url)
        except Fault as fault:
            # The advice to change wires may name a part of the request, and a refusal of reasoning may be a 404.
            if not (api == "chat" and wants_other_api(api, fault)) and (part := dialect.adapt(fault, body)):
                raise Fault("adapted", f"the endpoint wants {part} handled differently") from None
            if wants_other_api(api, fault):
                raise self._change_wire(api, fault) from None
            raise
        self._left_for = None
        return reply

    async def _send(self, request: Request, exchange: Exchange, url: str) -> Reply:
        client = self._client(url)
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

    def _client(self, url: str) -> Client:
        """Connections belong to the loop that opened them."""
        place = (asyncio.get_running_loop(), url)
        if (client := self._clients.get(place)) is None:
            # On a redirect to another host, httpx withholds Authorization but no other header.
            client = Client.to(url, self.name, self.key, follow_redirects=not self._headers())
            self._clients = {old: kept for old, kept in self._clients.items() if not old[0].is_closed()}
            self._clients[place] = client
        return client
