"""The providers whose variables are recognised, and what to tell someone who has set only those."""

from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import quote, urlencode

from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.support.install import install_command

AZURE, AZURE_KEY, AZURE_ENDPOINT = "azure", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"


@dataclass(frozen=True)
class Provider:
    """`example` is a value for SWARM_MODEL. A model whose name starts with `prefix` needs no `provider:` before it."""

    id: str
    label: str
    variables: tuple[str, ...]
    example: str
    package: str | None = None
    prefix: str | None = None

    @property
    def found(self) -> list[str]:
        return [variable for variable in self.variables if setting(variable)]

    def advice(self) -> str:
        missing = [variable for variable in self.variables if not setting(variable)] if self.id == AZURE else []
        text = f"To use {self.label}, set {' and '.join([*missing, f'SWARM_MODEL={self.example}'])}"
        if self.package and not find_spec(self.package.replace("-", "_")):
            return f"{text}, and install its client:\n  {install_command(self.package)}"
        return f"{text}."


PROVIDERS = (
    Provider("anthropic", "Claude", ("ANTHROPIC_API_KEY",), "claude-sonnet-5-5", "langchain-anthropic", "claude-"),
    Provider(
        "google_genai",
        "Gemini",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "gemini-3-flash-preview",
        "langchain-google-genai",
        "gemini-",
    ),
    Provider(AZURE, "Azure OpenAI", (AZURE_KEY, AZURE_ENDPOINT), "azure:YOUR-DEPLOYMENT"),
    Provider("deepseek", "DeepSeek", ("DEEPSEEK_API_KEY",), "deepseek:deepseek-flash", "langchain-deepseek"),
    Provider("groq", "Groq", ("GROQ_API_KEY",), "groq:openai/gpt-oss-120b", "langchain-groq"),
    Provider("mistralai", "Mistral", ("MISTRAL_API_KEY",), "mistralai:mistral-large-4", "langchain-mistralai"),
)


def unused_keys() -> str:
    """A line for each provider whose variables are set, on how to use it. Empty if there is none."""
    return "\n".join(f"Found {' and '.join(one.found)}. {one.advice()}" for one in PROVIDERS if one.found)


def provider_of(name: str) -> str:
    """Who serves a model that is named without a provider or a base URL."""
    for provider in PROVIDERS:
        if provider.prefix and name.lower().startswith(provider.prefix):
            return provider.id
    only_azure = not setting("OPENAI_API_KEY") and (setting(AZURE_KEY) or setting(AZURE_ENDPOINT))
    return AZURE if only_azure else "openai"


def is_provider(word: str) -> bool:
    clouds = ("anthropic", "azure", "bedrock", "google")
    return word.startswith(clouds) or (word.isidentifier() and find_spec(f"langchain_{word}") is not None)


def azure_url(deployment: str) -> str:
    """The resource's address, as Azure's portal shows it or in full, as a base URL."""
    if not (endpoint := setting(AZURE_ENDPOINT)):
        raise UsageError(f'The Azure deployment "{deployment}" needs {AZURE_ENDPOINT}, the address of its resource.')
    if "/openai/" in endpoint.rstrip("/"):
        return endpoint
    resource = endpoint.rstrip("/").removesuffix("/openai")
    if (version := setting("OPENAI_API_VERSION") or setting("AZURE_OPENAI_API_VERSION")) in (None, "v1"):
        return f"{resource}/openai/v1"
    return f"{resource}/openai/deployments/{quote(deployment, safe='')}?{urlencode({'api-version': version})}"
