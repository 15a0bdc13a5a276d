"""Any LangChain chat model: other providers, the embedded model, and a user's own."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import RunnableConfig, ensure_config

from swarm.models.base import IN_ORDER, TRUTHFUL, Listener, Model, ModelReply, Request, Tokens, Wire
from swarm.models.faults import Fault
from swarm.models.langchain.errors import as_fault
from swarm.models.langchain.known import CLIENTS, provider_of
from swarm.models.langchain.reply import read_reply, restored
from swarm.models.langchain.request import (
    call_options,
    can_force_call,
    shaped,
    takes_cache_key,
    takes_cache_marks,
    takes_pdfs,
)
from swarm.models.media import FILES, KINDS, without
from swarm.models.providers.answer_schema import RefusedSchemas, answer_schema, takes_schema, with_schema
from swarm.models.providers.openai_address import wants_other_api
from swarm.models.providers.tool_schema import portable
from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.support.secrets import remember_keys

# Nothing is stored at the provider, so reasoning must come back in the reply.
RESPONSES = {"use_responses_api": True, "store": False, "include": ["reasoning.encrypted_content"]}
# Whole words only, so that a complaint about the tool `get_tool_choice` is not taken for one of these.
_REFUSALS = {
    "tool_choice": re.compile(r"(?<![\w-])(tool[_ ]?choice|function_?calling_?config)(?![\w-])", re.IGNORECASE),
    "cache marks": re.compile(r"(?<![\w-])(cache_control|cachePoint|prompt caching)(?![\w-])", re.IGNORECASE),
    "prompt_cache_key": re.compile(r"(?<![\w-])prompt_cache_key(?![\w-])"),
}


@dataclass(eq=False, kw_only=True)
class LangChainModel(Model):
    """`briefed` models also get the team and the conversation as data.

    `optional` names the parts that we add to a request, and leave out if the provider refuses them.
    """

    chat_model: BaseChatModel
    briefed: bool = False
    optional: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._provider = provider_of(self.chat_model)
        self._schemas = RefusedSchemas()
        declared = self.chat_model.metadata or {}
        self.may_claim_falsely = not (self.briefed or declared.get(TRUTHFUL))
        self.one_at_a_time = bool(self.briefed or declared.get(IN_ORDER))
        if can_force_call(self._provider, self.chat_model):
            self.optional.add("tool_choice")
        if takes_cache_marks(self._provider, self.chat_model):
            self.optional.add("cache marks")
        if takes_cache_key(self._provider, self.chat_model):
            self.optional.add("prompt_cache_key")
        if self.briefed:
            if self.settings.get("vision"):
                raise UsageError("The embedded model cannot see. Remove vision = true from its settings.")
            self.sight.blind_to |= KINDS
        elif not takes_pdfs(self._provider):
            self.sight.blind_to.add("pdf")
        if self._provider:
            keys = CLIENTS[self._provider].keys
            remember_keys(*keys)
            self.usual_key = " and ".join(filter(setting, keys)) or keys[0]
        if not self.settings.get("stream", True):
            self.chat_model = self.chat_model.model_copy(update={"disable_streaming": True})

    async def attempt(self, request: Request, on_text: Listener) -> ModelReply:
        if request.response_format and not self.briefed:
            request = self._schemas.sendable(request, takes_schema(self._provider, self.chat_model, request))
        pieces, parts, client = [], self._optional_parts(request), self.chat_model
        try:
            async for piece in self._bound(request).astream(as_messages(self._messages(request)), run_config(request)):
                pieces.append(piece)
                on_text(str(piece.text))
        except Fault:
            raise
        except Exception as error:
            fault = as_fault(error)
            raise self._adapt(fault, parts, client) or self._schemas.learn(request, fault) or fault from error
        self._schemas.worked(request)
        if not pieces:
            return ModelReply()
        whole = add_ai_message_chunks(*pieces) if isinstance(pieces[0], AIMessageChunk) else pieces[0]
        reply = read_reply(whole, self._provider)
        # Elsewhere zero means unreported, but the embedded model often decides without reading a token.
        if self.briefed:
            reply.tokens = reply.tokens or Tokens(0, 0)
        return reply

    def _optional_parts(self, request: Request) -> list[str]:
        # A summary's request is never repeated, and writing to a cache costs more than plain input.
        wanted = {
            "tool_choice": request.must_call and request.tools,
            "cache marks": request.agent,
            "prompt_cache_key": request.cache_key,
        }
        return [part for part in wanted if wanted[part] and part in self.optional]

    def _adapt(self, fault: Fault, parts: list[str], client: Any) -> Fault | None:
        """Learn from a refusal. `parts` and `client` are those of the refused request."""
        if fault.sort != "permanent" and fault.status != 403:  # Bedrock refuses cache marks as "access denied"
            return None
        on_chat = self._provider == "azure_openai" and client.use_responses_api is None
        if on_chat and wants_other_api("chat", fault):
            self.chat_model = client.model_copy(update=RESPONSES)
            return Fault("adapted", "the provider wants the Responses API")
        for part in parts:
            if _REFUSALS[part].search(fault.said):
                self.optional.discard(part)
                return Fault("adapted", f"the provider wants {part} left out")
        return None

    def _messages(self, request: Request) -> list[Wire]:
        marked, style = "cache marks" in self._optional_parts(request), self.settings.get("content_with_calls", "text")
        return shaped(self._provider, request.messages, tools=bool(request.tools), marked=marked, style=style)

    def _call_options(self, request: Request) -> dict[str, Any]:
        marked, style = "cache marks" in self._optional_parts(request), self.settings.get("content_with_calls", "text")
        return call_options(self._provider, self.chat_model, self._messages(request), marked=marked, style=style)

    def _bound(self, request: Request) -> Any:
        if self.briefed:
            options = {
                "tools": request.tools,
                "tool_choice": "required" if request.must_call else None,
                "max_tokens": request.max_tokens,
                "judged": request.judged,
                "briefing": request.briefing and request.briefing(),
                "answer_schema": answer_schema(request),
            }
            return self.chat_model.bind(**{key: value for key, value in options.items() if value})
        bound: Any = self.chat_model
        if request.tools:
            forced = "tool_choice" in self._optional_parts(request)
            bound = bound.bind_tools(portable(request.tools), tool_choice="any" if forced else None)
        options = with_schema(self._provider, self.chat_model, request, self._call_options(request))
        if "prompt_cache_key" in self._optional_parts(request):
            options["prompt_cache_key"] = request.cache_key
        return bound.bind(**options) if options else bound


def run_config(request: Request) -> RunnableConfig:
    inherited = ensure_config().get("metadata", {})
    config = RunnableConfig(run_name=request.agent or "summary", metadata={**inherited, "swarm_agent": request.agent})
    if request.agent is None or request.unstreamed:
        config["tags"] = ["nostream"]
    return config


def as_messages(view: list[Wire]) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    for message in view:
        if FILES in message:  # nothing has loaded them
            message = without(message, message[FILES])
        role, content = message["role"], message["content"] or ""
        if role == "assistant":
            calls = [
                {"id": call["id"], "name": call["function"]["name"], "args": json.loads(call["function"]["arguments"])}
                for call in message.get("tool_calls", ())
            ]
            if thinking := message.get("thinking"):
                content = [*restored(thinking), *([{"type": "text", "text": content}] if content else [])]
            messages.append(AIMessage(content, tool_calls=calls, additional_kwargs=message.get("kwargs", {})))
        elif role == "tool":
            messages.append(ToolMessage(content, tool_call_id=message["tool_call_id"]))
        else:
            messages.append(SystemMessage(content) if role == "system" else HumanMessage(content))
    return messages
