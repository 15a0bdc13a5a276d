"""Which model a name or a table means. Nothing heavy is imported until one is built."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlsplit

from swarm.errors import UsageError
from swarm.files import setting
from swarm.models import local
from swarm.models.base import Model
from swarm.models.pricing import look_up, prices_of
from swarm.models.reasoning import Binding
from swarm.secrets import redact_error, remember_keys
from swarm.team.settings import ModelSettings
from swarm.team.spec import Team

LOCAL = "local"
OPENAI_URL = "https://api.openai.com/v1"
OPENAI_DEFAULT = "gpt-5.4-mini"


@dataclass(frozen=True)
class Choice:
    """`provider` is "local", "openai" for any compatible endpoint, "object", or a provider of `init_chat_model`."""

    name: str
    provider: str
    settings: ModelSettings
    chat_model: Any = None


def choose(wanted: Any, teams: tuple[Team, ...], chosen: Any = None) -> Choice:
    """An agent's own model if it has one; else the caller's, the environment's, the team's or the default.

    `teams` are the agent's team and those around it, innermost first. A model object from the caller replaces every
    model, so that a test can never reach a real provider.
    """
    default = chosen or setting("SWARM_MODEL") or next((team.model for team in teams if team.model), None)
    if _is_object(chosen) or not wanted:
        return _read(default, teams)
    if isinstance(wanted, Mapping) and "name" not in wanted:  # settings for whichever model is the default
        if _is_object(default):
            return _read(default, teams)
        return _read({**(default if isinstance(default, Mapping) else {"name": default}), **wanted}, teams)
    return _read(wanted, teams)


def build(choice: Choice, teams: tuple[Team, ...], seen: tuple[str, ...] = ()) -> Model:
    model = _build(choice)
    if name := choice.settings.get("fallback"):
        if name in seen:
            raise UsageError(f"The fallback models form a cycle: {' -> '.join((*seen, name))}.")
        model.fallback = build(_read(name, teams), teams, (*seen, name))
    listing = (
        None if choice.provider == LOCAL else look_up(choice.provider, choice.name, choice.settings.get("base_url"))
    )
    model.window = choice.settings.get("window") or model.window or (listing.window if listing else None)
    model.prices, model.binding = prices_of(model.settings, listing), Binding.of(choice.name)
    return model


def _is_object(model: Any) -> bool:
    return hasattr(model, "astream")


def _read(wanted: Any, teams: tuple[Team, ...]) -> Choice:
    if _is_object(wanted):
        called = str(getattr(wanted, "model_name", None) or getattr(wanted, "model", None) or type(wanted).__name__)
        known = next((team.models[called] for team in teams if called in team.models), ModelSettings()).copy()
        known.pop("fallback", None)  # which could be a real provider
        return Choice(called, "object", _timeout() | known, wanted)
    own = dict(wanted) if isinstance(wanted, Mapping) else {"name": wanted}
    name = (own.pop("name", None) or "").strip()
    listed: Mapping[str, Any] = next((team.models[name] for team in teams if name in team.models), {})
    settings = cast(ModelSettings, {**_timeout(), **listed, **own})
    remember_keys(settings.get("api_key_env", ""))
    shared_url = setting("OPENAI_BASE_URL")
    url = settings.get("base_url", shared_url)
    name = settings.get("name", name)
    if not name and url:
        raise UsageError(f"A base URL is set ({redact_error(url)}) but no model. Name one with --model or SWARM_MODEL.")
    name = name or (OPENAI_DEFAULT if setting("OPENAI_API_KEY") else LOCAL)
    if name == LOCAL:
        return Choice(local.NAME, LOCAL, settings)
    provider = settings.get("provider", "openai")
    # "ft:" starts the name of a fine-tuned OpenAI model.
    if "provider" not in settings and not url and ":" in name and not name.startswith("ft:"):
        provider, _, name = name.partition(":")
    if provider == "openai":
        # OPENAI_API_KEY is not sent to a host that only a team file names.
        if url in (None, shared_url, OPENAI_URL):
            settings.setdefault("api_key_env", "OPENAI_API_KEY")
        settings["base_url"] = _checked_url(url or OPENAI_URL)
    _check_key(name, settings)
    return Choice(name, provider, settings)


def _timeout() -> ModelSettings:
    if not (text := setting("SWARM_MODEL_TIMEOUT")):
        return {}
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise UsageError(f'SWARM_MODEL_TIMEOUT should be a number of seconds, not "{text}".')
    return {"timeout": float(text)}


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid or " " in url:
        raise UsageError(f'The base URL "{redact_error(url)}" is not a web address such as {OPENAI_URL}.')
    return url.rstrip("/").removesuffix("/chat/completions")


def _check_key(name: str, settings: ModelSettings) -> None:
    variable = settings.get("api_key_env")
    key = setting(variable) if variable else None
    if key and not (key.isascii() and key.isprintable() and " " not in key):
        raise UsageError(f"{variable} holds a space or a character that no key has. Copy the key again.")
    if variable and not key and (variable != "OPENAI_API_KEY" or settings.get("base_url") == OPENAI_URL):
        raise UsageError(
            f'The model "{name}" needs a key. Set {variable} in the environment or in .env, '
            'set OPENAI_BASE_URL for a server that needs none, or use the model "local".'
        )


def _build(choice: Choice) -> Model:
    from swarm.models.langchain import Wrapped

    name, settings = choice.name, choice.settings
    key = setting(settings["api_key_env"]) if "api_key_env" in settings else None
    origin = hashlib.sha256(f"{choice.provider} {settings.get('base_url')} {name}".encode()).hexdigest()[:8]
    if choice.provider == "openai":
        from swarm.models.openai.endpoint import Endpoint

        return Endpoint(name, origin, settings, base_url=settings["base_url"], key=key)
    if choice.provider == LOCAL:
        # Requests queue for the one processor, and the first may wait for the download.
        settings = {"timeout": 7200, "input_price": 0, "output_price": 0, **settings}
        return Wrapped(name, origin, settings, local.WINDOW, chat_model=local.chat_model(), briefed=True)
    if choice.chat_model is not None:
        return Wrapped(name, origin, settings, chat_model=choice.chat_model)
    from swarm.models.providers import connect

    return connect(choice.provider, name, origin, settings, key)
