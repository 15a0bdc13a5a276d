"""Any OpenAI-compatible endpoint: sending a request on the wire that its model needs, and reading what comes back."""

from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

import httpx2
from socksio import SOCKSError

from swarm.models.base import Listener, Model, ModelReply, Request
from swarm.models.faults import Fault
from swarm.models.openai.chat import ChatDialect
from swarm.models.openai.exchange import Connections, Exchange
from swarm.models.openai.observed import is_observed, observe
from swarm.models.openai.responses import ResponsesDialect
from swarm.models.openai.wire import Dialect
from swarm.models.providers.accounts import OPENAI, openai_ids
from swarm.models.providers.answer_schema import RefusedSchemas, is_openai_model
from swarm.models.providers.openai_address import Address, Api, is_azure, is_pro, usual_api, wants_other_api
from swarm.models.providers.tool_schema import portable
from swarm.support.network import connection_advice

PRO_SILENCE_SECONDS = 600
_CACHE_BY_KEY = ("api.openai.com", "api.mistral.ai")
_TITLES: dict[Api, str] = {"chat": "chat completions", "responses": "the Responses API"}
_PATHS: dict[Api, str] = {"chat": "/chat/completions", "responses": "/responses"}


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
        self._left_for: Fault | None = None  # the error that caused a change of API, until a request works
        self._connections = Connections(self.key, self._more_headers)
        self._urls: dict[Api, httpx2.URL] = {}
        self._schemas = RefusedSchemas()
        self._schema_with_tools = is_openai_model(self.name) or is_azure(self.base_url) or bool(self.key_header)
        self._takes_cache_key = is_openai_model(self.name) or urlsplit(self.base_url).hostname in _CACHE_BY_KEY

    async def attempt(self, request: Request, on_text: Listener) -> ModelReply:
        api = self.api
        cache_key = request.cache_key if self._takes_cache_key else None
        request = replace(request, tools=portable(request.tools), cache_key=cache_key)
        request = self._schemas.sendable(request, self._schema_with_tools or not request.tools)
        dialect = self._dialects[api]
        body = dialect.body(request)
        try:
            reply = await self._send(api, request, body, on_text)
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

    async def _send(self, api: Api, request: Request, body: dict[str, Any], on_text: Listener) -> ModelReply:
        address, assembly = self._addresses[api], self._dialects[api].assembly()
        try:
            if api not in self._urls:
                self._urls[api] = httpx2.URL(address.url + _PATHS[api], params=address.query or None)
            exchange = Exchange(self._connections.client(), self._urls[api], body, assembly, on_text, self.thinks_first)
            # LangChain's copies of the messages cost more than all else in a turn, and only a tracer reads them.
            if is_observed():
                streamed_as = await observe(self.name, request, exchange)
                return replace(assembly.reply(), id=streamed_as)
            async for _ in exchange.pieces():
                pass
            return assembly.reply()
        except (httpx2.HTTPError, SOCKSError, OSError) as error:
            cause = error.__cause__ or error
            message = f"the connection to {address.url} failed: {str(cause).rstrip('.') or repr(cause)}"
            raise Fault("transient", f"{message}. {connection_advice(error)}".rstrip(". ")) from None
        except (httpx2.InvalidURL, TypeError, ValueError) as error:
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

    def _more_headers(self) -> dict[str, str | None]:
        own_key = self.settings.get("api_key_env", "OPENAI_API_KEY") != "OPENAI_API_KEY"
        return {**openai_ids(self.base_url), **OPENAI.custom_headers(self.base_url, own_key), **self._key_headers()}

    def _key_headers(self) -> dict[str, str | None]:
        if self.key and self.key_header:
            return {"Authorization": None, self.key_header: self.key}
        return {"api-key": self.key} if self.key and is_azure(self.base_url) else {}
