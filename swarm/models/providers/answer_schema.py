"""When a typed answer's schema is sent as structured output, and in what form. The prompt always has it too."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from swarm.models.base import Request
from swarm.models.faults import Fault
from swarm.support.text import to_json

_OPENAI_MODEL = re.compile(r"(openai/|ft:)?(gpt-\d|o\d|codex)", re.IGNORECASE)
_GEMINI_VERSION = re.compile(r"gemini-(\d+)")
_NAMES_FORMAT = r"response_?format|json[_ ]?schema|structured outputs?|(text|output_config)\.format"


def answer_schema(request: Request) -> dict[str, Any] | None:
    """The schema of the request's typed answer, if any. A supervisor's decision does not count as one."""
    wanted = (request.response_format or {}).get("json_schema", {})
    return wanted["schema"] if wanted.get("name") == "answer" else None


@dataclass
class RefusedSchemas:
    """The schemas that one model has refused. A refusal with tools and a refusal without are recorded separately."""

    _refused: set[tuple[str, bool]] = field(default_factory=set)
    _suspect: Request | None = None

    def sendable(self, request: Request, allowed: bool) -> Request:
        """The request, without its schema if that is not `allowed`, was refused before, or a call is required."""
        if answer_schema(request) and (not allowed or request.must_call or _key(request) in self._refused):
            return replace(request, response_format=None)
        return request

    def learn(self, request: Request, fault: Fault) -> Fault | None:
        """Record a refusal. If it does not mention the schema, wait to see whether the request works without it."""
        if not answer_schema(request):
            return None
        if fault.sort in ("permanent", "transient") and fault.status in (400, 404, 422, 500, 501):
            complaint = fault.complaint
            if complaint.mentions(_NAMES_FORMAT) and not complaint.param.startswith("tools["):
                self._refused.add(_key(request))
                return Fault("adapted", "the provider does not take the answer's schema, so only the prompt gives it")
        if fault.sort == "permanent":
            self._suspect = request
        return None

    def worked(self, request: Request) -> None:
        if self._suspect and replace(self._suspect, response_format=None) == request:
            self._refused.add(_key(self._suspect))
            self._suspect = None


def is_openai_model(name: str) -> bool:
    """Servers of open models apply a schema from the first token, which leaves the model no way to call a tool."""
    return bool(_OPENAI_MODEL.match(name))


def takes_schema(provider: str | None, chat_model: Any, request: Request) -> bool:
    """Whether the client has structured output that keeps the schema's meaning and lets the model call its tools."""
    schema, alone = answer_schema(request), not request.tools
    match provider:
        case "anthropic":
            return _has_only_named_keys(schema)
        case "bedrock_converse":
            claude = "claude" in (chat_model.base_model_id or chat_model.model_id)
            return _has_only_named_keys(schema) and (alone or claude)
        case "google_genai":
            version = _GEMINI_VERSION.search(chat_model.model)
            return alone or bool(version and int(version[1]) >= 3)
        case "azure_openai":
            return True
        case "ollama":
            return alone and not chat_model.format
        case "deepseek" | "groq" | "mistralai":
            return alone
    return is_chat_openai(chat_model) and (alone or is_openai_model(chat_model.model_name))


def with_schema(provider: str | None, chat_model: Any, request: Request, options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call, with the request's schema. Each client turns OpenAI's form into its provider's."""
    if not request.response_format:
        return options
    wanted = {"type": "json_object"} if provider == "deepseek" else request.response_format  # DeepSeek takes no schema.
    # No public attribute tells which API the client will choose.
    if not is_chat_openai(chat_model) or chat_model._use_responses_api({"tools": request.tools}):
        return options | {"response_format": wanted}
    # As an argument it would go through the SDK's parser, which refuses tools that are not strict.
    body = options.get("extra_body") or chat_model.extra_body or chat_model.model_kwargs.get("extra_body", {})
    return options | {"extra_body": {"response_format": wanted, **body}}


def _key(request: Request) -> tuple[str, bool]:
    return to_json(request.response_format), bool(request.tools)


def is_chat_openai(chat_model: object) -> bool:
    return any(kind.__name__ == "BaseChatOpenAI" for kind in type(chat_model).__mro__)


def _has_only_named_keys(schema: Any) -> bool:
    """Anthropic's and Bedrock's clients forbid all keys that are not named, so a dict could only ever be empty."""
    if not isinstance(schema, dict) or not schema.keys() & {"type", "anyOf", "oneOf", "allOf", "$ref", "enum", "const"}:
        return False
    if schema.get("additionalProperties") or schema.keys() & {"patternProperties", "prefixItems"}:
        return False
    inner = [one for key in ("properties", "$defs") for one in schema.get(key, {}).values()]
    inner += [one for key in ("anyOf", "oneOf", "allOf") for one in schema.get(key, ())]
    return all(map(_has_only_named_keys, [*inner, schema["items"]] if "items" in schema else inner))
