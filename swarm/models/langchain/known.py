"""The providers whose clients are known by name."""

from typing import Any, NamedTuple


class Client(NamedTuple):
    class_name: str
    keys: tuple[str, ...]  # the variables that may hold its credentials, the usual one first
    arguments: dict[str, Any]  # passed to the class, unless `extra_body` replaces them
    apis: tuple[str, ...] = ()  # the valid values of the setting `api`


# We count and show retries ourselves, so clients make none. Google and Mistral count the first attempt as a retry.
_NO_RETRIES, _ONE_ATTEMPT = {"max_retries": 0}, {"max_retries": 1}
_NO_TIMEOUT = _NO_RETRIES | {"stream_chunk_timeout": None}
_OPENAI_SDK = _NO_TIMEOUT | {"stream_usage": True}
_AWS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_AZURE = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")
CLIENTS = {
    "anthropic": Client("ChatAnthropic", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), _NO_TIMEOUT),
    "azure_openai": Client("AzureChatOpenAI", _AZURE, _OPENAI_SDK, ("chat", "responses")),
    "bedrock": Client("ChatBedrock", _AWS, _NO_RETRIES),
    "bedrock_converse": Client("ChatBedrockConverse", _AWS, _NO_RETRIES),
    "deepseek": Client("ChatDeepSeek", ("DEEPSEEK_API_KEY",), _OPENAI_SDK, ("chat",)),
    "google_genai": Client("ChatGoogleGenerativeAI", ("GOOGLE_API_KEY", "GEMINI_API_KEY"), _ONE_ATTEMPT),
    "groq": Client("ChatGroq", ("GROQ_API_KEY",), _NO_RETRIES, ("chat",)),
    "mistralai": Client("ChatMistralAI", ("MISTRAL_API_KEY",), _ONE_ATTEMPT, ("chat",)),
    "ollama": Client("ChatOllama", ("OLLAMA_API_KEY",), {}),
}


def provider_of(chat_model: object) -> str | None:
    """Classes are compared by name, because importing each provider's package is slow and may fail."""
    classes = {kind.__name__ for kind in type(chat_model).__mro__}
    return next((provider for provider, client in CLIENTS.items() if client.class_name in classes), None)
