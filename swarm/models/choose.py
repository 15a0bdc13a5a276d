"""Which model a name or a table means. Nothing heavy is imported until one is built."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlsplit

from swarm.models import embedded
from swarm.models.base import Model
from swarm.models.langchain.known import provider_of
from swarm.models.providers import keys
from swarm.models.providers.accounts import OPENAI, OPENAI_URL
from swarm.models.providers.answer_schema import is_chat_openai
from swarm.models.providers.pricing import UNMETERED, look_up, prices_of
from swarm.models.providers.trace_names import trace_name
from swarm.models.reasoning import Binding
from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.support.network import is_web_address
from swarm.support.secrets import redact_error, remember_keys
from swarm.team.hooks import unique
from swarm.team.settings import ModelSettings
from swarm.team.spec import Team, members

LOCAL = embedded.LOCAL
# Ollama's /v1 cannot be told a window, and silently drops the start of a request that is longer than its own.
OLLAMA_PORT, OLLAMA_WINDOW = 11434, 4096
OPENAI_DEFAULT = "gpt-5.4-mini"


@dataclass(frozen=True)
class Choice:
    """`provider` is "local", "openai" for any compatible endpoint, "object", or a provider of `init_chat_model`."""

    name: str
    provider: str
    settings: ModelSettings
    chat_model: Any = None
    weights: embedded.Weights | None = None  # the embedded model's

    def as_table(self) -> ModelSettings:
        """Settings that mean this model, whatever the environment's default is."""
        name = f"{LOCAL}:{self.weights.key}" if self.weights else self.name
        return {**self.settings, "name": name, "provider": self.provider}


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


def choices_in(team: Team, chosen: Any = None, around: tuple[Team, ...] = (), fallbacks: bool = True) -> list[Choice]:
    """Every model that a team may call, once each: the entry's first, with nested teams' and fallbacks."""
    teams, found = (team, *around), []
    for member in sorted(members(team).values(), key=lambda member: member.agent.name != team.entry):
        if member.team:
            found += choices_in(member.team, chosen, teams, fallbacks)
        elif member.kind.uses_model:
            own = choose(member.agent.model, teams, chosen)
            found += _with_fallbacks(own, teams) if fallbacks else [own]
    return list(unique(found))


def build(choice: Choice, teams: tuple[Team, ...]) -> list[Model]:
    """The model, followed by its fallbacks."""
    return [_priced(_build(one), one) for one in _with_fallbacks(choice, teams)]


def require_prices(models: list[Model]) -> None:
    """A cost limit needs every model's prices, except for a model object that declares itself free."""
    for model in models:
        declared = getattr(getattr(model, "chat_model", None), "metadata", None) or {}
        if not model.prices and not declared.get(UNMETERED):
            raise UsageError(f'limits.cost needs input_price and output_price under [models."{model.name}"].')


def _with_fallbacks(choice: Choice, teams: tuple[Team, ...]) -> list[Choice]:
    chain, seen = [choice], list[str]()
    while name := chain[-1].settings.get("fallback"):
        if name in seen:
            raise UsageError(f"The fallback models form a cycle: {' -> '.join((*seen, name))}.")
        seen.append(name)
        chain.append(_read(name, teams))
    return chain


def _priced(model: Model, choice: Choice) -> Model:
    settings = model.settings
    listing = None if choice.provider == LOCAL else look_up(choice.provider, choice.name, settings.get("base_url"))
    model.window = settings.get("window") or model.window or (listing.window if listing else None)
    model.prices, model.binding = prices_of(settings, listing), Binding.of(choice.name)
    model.provider = trace_name(*_provider_and_url(choice))
    return model


def _provider_and_url(choice: Choice) -> tuple[str, str | None]:
    if choice.provider != "object":
        return choice.provider, choice.settings.get("base_url")
    unknown = "openai" if is_chat_openai(choice.chat_model) else type(choice.chat_model).__name__
    return provider_of(choice.chat_model) or unknown, getattr(choice.chat_model, "openai_api_base", None)


def _is_object(model: Any) -> bool:
    return hasattr(model, "astream")


def _read(wanted: Any, teams: tuple[Team, ...]) -> Choice:
    if _is_object(wanted):
        called = str(getattr(wanted, "model_name", None) or getattr(wanted, "model", None) or type(wanted).__name__)
        known = next((team.models[called] for team in teams if called in team.models), ModelSettings()).copy()
        known.pop("fallback", None)  # A model object must never fall back to a real provider.
        return Choice(called, "object", _timeout() | known, wanted)
    own = dict(wanted) if isinstance(wanted, Mapping) else {"name": wanted}
    name = (own.pop("name", None) or "").strip()
    listed: Mapping[str, Any] = next((team.models[name] for team in teams if name in team.models), {})
    settings = cast(ModelSettings, {**_timeout(), **listed, **own})
    remember_keys(settings.get("api_key_env", ""))
    url = settings.get("base_url", OPENAI.named_url)
    name = settings.get("name", name) or _default_name(url)
    if name.partition(":")[0] == LOCAL:
        weights = embedded.weights_for(name)
        return Choice(weights.name, LOCAL, settings, weights=weights)
    provider, name = _provider_and_name(name, settings, url)
    if provider == keys.AZURE:
        provider, url = "openai", settings.get("base_url") or keys.azure_url(name)
        settings.setdefault("api_key_env", keys.AZURE_KEY)
    elif provider == "openai" and url in (None, OPENAI.named_url, OPENAI_URL):
        settings.setdefault("api_key_env", "OPENAI_API_KEY")  # Other hosts never get this key by default.
    if provider == "openai":
        settings["base_url"] = _checked_url(url or OPENAI_URL)
    _check_key(name, settings)
    return Choice(name, provider, settings)


def _default_name(url: str | None) -> str:
    if url:
        raise UsageError(f"A base URL is set ({redact_error(url)}) but no model. Name one with --model or SWARM_MODEL.")
    if setting("OPENAI_API_KEY"):
        return OPENAI_DEFAULT
    if (found := keys.unused_keys()) and not embedded.ready():
        raise UsageError(
            f"No model is named.\n{found}\nTo download the small embedded model instead, set SWARM_MODEL=local."
        )
    return LOCAL


def _provider_and_name(name: str, settings: ModelSettings, url: str | None) -> tuple[str, str]:
    if "provider" in settings:
        return settings["provider"], name
    prefix, colon, rest = name.partition(":")
    if not url:
        # "ft:" starts the name of a fine-tuned OpenAI model.
        return (prefix, rest) if colon and prefix != "ft" else (keys.provider_of(name), name)
    # OPENAI_API_BASE is often set for other LangChain programs, so it does not take another provider's model.
    if colon and "base_url" not in settings and not setting("OPENAI_BASE_URL") and keys.is_provider(prefix):
        return prefix, rest
    return "openai", name


def _timeout() -> ModelSettings:
    if not (text := setting("SWARM_MODEL_TIMEOUT")):
        return {}
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise UsageError(f'SWARM_MODEL_TIMEOUT should be a number of seconds, not "{text}".')
    return {"timeout": float(text)}


def _checked_url(url: str) -> str:
    if not is_web_address(url) or not url.isprintable() or " " in url:
        raise UsageError(f'The base URL "{redact_error(url)}" is not a web address such as {OPENAI_URL}.')
    path, mark, query = url.partition("?")
    return path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses") + mark + query


def _check_key(name: str, settings: ModelSettings) -> None:
    variable = settings.get("api_key_env")
    key = setting(variable) if variable else None
    if key and not (key.isascii() and key.isprintable() and " " not in key):
        raise UsageError(f"{variable} holds a space or a character that no key has. Copy the key again.")
    if variable and not key and (variable != "OPENAI_API_KEY" or settings.get("base_url") == OPENAI_URL):
        raise UsageError(
            f'The model "{name}" needs a key. Set {variable} in the environment or in .env, '
            f'set OPENAI_BASE_URL for a server that needs none, or use the model "local".\n{keys.unused_keys()}'.strip()
        )


def _build(choice: Choice) -> Model:
    from swarm.models.langchain.model import LangChainModel

    name, settings = choice.name, choice.settings
    key = setting(settings["api_key_env"]) if "api_key_env" in settings else None
    origin = hashlib.sha256(f"{choice.provider} {settings.get('base_url')} {name}".encode()).hexdigest()[:8]
    if choice.provider == "openai":
        from swarm.models.openai.endpoint import Endpoint

        header = "api-key" if settings.get("api_key_env") == keys.AZURE_KEY else None
        url = settings["base_url"]
        window = OLLAMA_WINDOW if urlsplit(url).port == OLLAMA_PORT else None
        return Endpoint(name, origin, settings, window, base_url=url, key=key, key_header=header)
    if choice.provider == LOCAL:
        # Requests queue for the one processor, and the first may wait for the download.
        settings = {"timeout": 7200, "input_price": 0, "output_price": 0, **settings}
        return LangChainModel(
            name, origin, settings, embedded.WINDOW, chat_model=embedded.chat_model(choice.weights), briefed=True
        )
    if choice.chat_model is not None:
        return LangChainModel(name, origin, settings, chat_model=choice.chat_model)
    from swarm.models.langchain.providers import connect

    return connect(choice.provider, name, origin, settings, key)
