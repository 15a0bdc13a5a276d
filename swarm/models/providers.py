"""Setting up the client of one of `init_chat_model`'s providers."""

from typing import Any

from swarm.errors import UsageError
from swarm.files import setting
from swarm.models.base import Model
from swarm.models.langchain import Wrapped
from swarm.secrets import redact_error
from swarm.team.settings import ModelSettings


def connect(provider: str, name: str, origin: str, settings: ModelSettings, key: str | None) -> Model:
    model = Wrapped(name, origin, settings, chat_model=_chat_model(provider, name, settings, key))
    if "temperature" not in settings:
        model.optional.add("temperature")
    if setting(variable := f"{provider.upper()}_API_KEY"):
        model.usual_key = variable
    return model


def _chat_model(provider: str, name: str, given: ModelSettings, key: str | None) -> Any:
    from langchain.chat_models import init_chat_model

    settings: dict[str, Any] = dict(given)
    options: dict[str, Any] = {"temperature": 0}
    options |= {part: settings[part] for part in ("temperature", "base_url", "max_tokens") if part in settings}
    options |= ({"api_key": key} if key else {}) | settings.get("extra_body", {})
    try:
        model = init_chat_model(name, model_provider=provider, **options)
        if "max_retries" in type(model).model_fields:  # retries are counted and shown in one place
            options.setdefault("max_retries", 0)
            model = init_chat_model(name, model_provider=provider, **options)
    except ImportError as error:
        raise UsageError(f'The provider "{provider}" is not installed. {error}') from error
    except Exception as error:
        advice = " For a server that has a model of this name, set OPENAI_BASE_URL." * ("Unsupported" in str(error))
        cause = redact_error(" ".join(str(error).split()).rstrip("."))
        raise UsageError(f'The model "{provider}:{name}" cannot be set up: {cause}.{advice}') from None
    return model
