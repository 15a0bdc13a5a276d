"""Setting up the client of one of `init_chat_model`'s providers."""

import math
import re
from typing import Any

from pydantic import ValidationError

from swarm.models.base import Model
from swarm.models.langchain.known import CLIENTS, Client
from swarm.models.langchain.model import RESPONSES, LangChainModel
from swarm.models.langchain.ollama import Ollama, split_arguments
from swarm.models.providers.accounts import ANTHROPIC, GROQ, OPENAI, confine_openai
from swarm.models.providers.openai_address import usual_api
from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.support.install import install_command
from swarm.support.network import prepare_environment
from swarm.support.secrets import redact_error, remember_keys
from swarm.team.settings import ModelSettings

AZURE_API_VERSION = "2025-04-01-preview"  # the first that has both of OpenAI's APIs
CLAUDE_REPLY_TOKENS = 16_000
_OLD_CLAUDE = re.compile(r"claude-(3-(?!7)|v2|2|instant)")


def connect(provider: str, name: str, origin: str, settings: ModelSettings, key: str | None) -> Model:
    # Converse serves every model on Bedrock. `extra_body` holds arguments for one class, so it keeps that class.
    if provider == "bedrock" and not settings.get("extra_body"):
        provider = "bedrock_converse"
    _refuse_unusable(provider, name, settings)
    prepare_environment()
    remember_keys(*_client(provider).keys)
    arguments = _arguments(provider, name, settings, key)
    if provider == "ollama":
        arguments, options = split_arguments(arguments)
        chat_model = _chat_model(provider, name, arguments)
        return Ollama(name, origin, settings, options.get("num_ctx"), chat_model=chat_model, options=options)
    chat_model = _chat_model(provider, name, arguments)
    _confine_accounts(provider, name, chat_model, arguments)
    if provider in ("google_genai", "groq", "mistralai") and "temperature" not in arguments:
        chat_model.temperature = None  # these clients would send 0.7
    if provider in ("anthropic", "bedrock_converse") and not {"max_tokens", "max_tokens_to_sample"} & set(arguments):
        _raise_max_tokens(chat_model, name)
    model = LangChainModel(name, origin, settings, chat_model=chat_model)
    if provider not in CLIENTS and setting(variable := _client(provider).keys[0]):
        model.usual_key = variable
    return model


def _confine_accounts(provider: str, name: str, chat_model: Any, arguments: dict[str, Any]) -> None:
    """Keep the environment's headers and keys from hosts that they are not meant for."""
    variables = _client(provider).keys
    own_key = arguments.get("api_key") not in (None, setting(variables[0]))
    if provider == "anthropic" and setting(ANTHROPIC.headers):
        for client in (chat_model._client, chat_model._async_client):
            ANTHROPIC.confine(client, own_key)
    if provider == "groq" and setting(GROQ.headers):
        for completions in (chat_model.client, chat_model.async_client):
            GROQ.confine(completions._client, own_key)
    for client in filter(None, (getattr(chat_model, part, None) for part in ("root_client", "root_async_client"))):
        confine_openai(client)
        given = client.api_key in (*arguments.values(), *map(setting, variables))
        if client.api_key == setting("OPENAI_API_KEY") and not given and not OPENAI.is_home(str(client.base_url)):
            raise UsageError(
                f'The model "{provider}:{name}" needs a key of its own, since OPENAI_API_KEY is meant for another '
                f"host. Set {variables[0]}, or name a variable in its api_key_env."
            )


def _client(provider: str) -> Client:
    return CLIENTS.get(provider) or Client("", (f"{provider.upper()}_API_KEY",), {})


def _refuse_unusable(provider: str, name: str, settings: ModelSettings) -> None:
    if "api" in settings and settings["api"] not in _client(provider).apis:
        problem = f"api = \"{settings['api']}\" names an API of OpenAI's that this provider's client does not speak"
    elif settings.get("content_with_calls") == "empty" and provider not in CLIENTS:
        problem = 'content_with_calls = "empty" cannot be passed to this provider\'s client'
    else:
        return
    raise UsageError(
        f'The model "{provider}:{name}" cannot be set up: {problem}. '
        'Remove it, or use provider = "openai" with the base_url of a compatible endpoint.'
    )


def _arguments(provider: str, name: str, given: ModelSettings, key: str | None) -> dict[str, Any]:
    settings: dict[str, Any] = dict(given)
    arguments = dict(_client(provider).arguments)
    arguments |= {part: settings[part] for part in ("temperature", "base_url") if part in settings}
    if limits := [settings[part] for part in ("max_tokens", "max_completion_tokens") if part in settings]:
        arguments["max_tokens"] = min(limits)
    if key:
        arguments["api_key"] = key
    if "timeout" in settings and provider in ("bedrock", "bedrock_converse", "mistralai"):
        arguments["timeout"] = math.ceil(settings["timeout"]) + 1  # or the client's own limit would end the wait
    if provider == "bedrock" and "base_url" in arguments:
        arguments["endpoint_url"] = arguments.pop("base_url")
    if provider == "azure_openai":
        arguments |= _for_azure(name, arguments.pop("base_url", None), given)
    return arguments | given.get("extra_body", {})


def _for_azure(name: str, url: str | None, settings: ModelSettings) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    if not setting("OPENAI_API_VERSION") and "openai_api_version" not in settings.get("extra_body", {}):
        arguments["api_version"] = AZURE_API_VERSION
    if url and re.search(r"[^/]/openai\b", url):
        arguments |= {"base_url": url, "azure_endpoint": None}
    elif url:
        arguments["azure_endpoint"] = url
    if settings.get("api", usual_api(name)) == "responses":
        arguments |= RESPONSES
    elif "api" in settings:
        arguments["use_responses_api"] = False
    return arguments


def _raise_max_tokens(chat_model: Any, name: str) -> None:
    """Bedrock, and Anthropic's client for a model that it does not know, allow 4,096 tokens, thinking included."""
    name = getattr(chat_model, "base_model_id", None) or name
    if "claude" not in name or _OLD_CLAUDE.search(name):
        return
    fields = getattr(chat_model, "additional_model_request_fields", None) or {}
    thinking = getattr(chat_model, "thinking", None) or fields.get("thinking") or {}
    wanted = CLAUDE_REPLY_TOKENS + thinking.get("budget_tokens", 0)
    most = (chat_model.profile or {}).get("max_output_tokens", wanted)
    chat_model.max_tokens = max(chat_model.max_tokens or 0, min(wanted, most))


def _chat_model(provider: str, name: str, arguments: dict[str, Any]) -> Any:
    from langchain.chat_models import init_chat_model

    try:
        model = init_chat_model(name, model_provider=provider, **arguments)
        if "max_retries" in type(model).model_fields and "max_retries" not in arguments:
            model = init_chat_model(name, model_provider=provider, max_retries=0, **arguments)
    except Exception as error:
        cause = redact_error(" ".join(_reason(error).split()).rstrip("."))
        if isinstance(error, ImportError) and (package := re.search(r"requires the (langchain[\w-]+) package", cause)):
            install = install_command(package[1])
            raise UsageError(f'The provider "{provider}" is not installed. Install it with: {install}') from error
        raise UsageError(
            f'The model "{provider}:{name}" cannot be set up: {cause}.{_advice(provider, cause)}'
        ) from None
    return model


def _reason(error: Exception) -> str:
    """Pydantic's own text quotes the arguments, shortened so that part of a key would escape being hidden."""
    if not isinstance(error, ValidationError):
        return str(error)
    problems = ([*map(str, one["loc"]), one["msg"].removeprefix("Value error, ")] for one in error.errors())
    return "; ".join(map(": ".join, problems))


def _advice(provider: str, cause: str) -> str:
    if "Unsupported provider" in cause:
        return " For a server that has a model of this name, set OPENAI_BASE_URL."
    if provider.startswith("bedrock") and "region" in cause:
        return " Set AWS_REGION, such as us-east-1."
    if provider == "azure_openai" and "endpoint" in cause and not setting("AZURE_OPENAI_ENDPOINT"):
        return " Set AZURE_OPENAI_ENDPOINT."
    variables = _client(provider).keys
    if re.search("api.key|credentials", cause, re.IGNORECASE) and not any(map(setting, variables)):
        return f" Set {variables[0]} in the environment or in .env."
    return ""
