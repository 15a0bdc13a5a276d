"""The providers whose clients are known by name."""

from typing import NamedTuple


class Client(NamedTuple):
    """`keys` are the variables that may hold its credentials, the usual one first."""

    class_name: str
    keys: tuple[str, ...]


_AWS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
CLIENTS = {
    "anthropic": Client("ChatAnthropic", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")),
    "azure_openai": Client("AzureChatOpenAI", ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")),
    "bedrock": Client("ChatBedrock", _AWS),
    "bedrock_converse": Client("ChatBedrockConverse", _AWS),
    "deepseek": Client("ChatDeepSeek", ("DEEPSEEK_API_KEY",)),
    "google_genai": Client("ChatGoogleGenerativeAI", ("GOOGLE_API_KEY", "GEMINI_API_KEY")),
    "groq": Client("ChatGroq", ("GROQ_API_KEY",)),
    "mistralai": Client("ChatMistralAI", ("MISTRAL_API_KEY",)),
    "ollama": Client("ChatOllama", ("OLLAMA_API_KEY",)),
}


def provider_of(chat_model: object) -> str | None:
    """Classes are compared by name, because importing each provider's package is slow and may fail."""
    classes = {kind.__name__ for kind in type(chat_model).__mro__}
    return next((provider for provider, client in CLIENTS.items() if client.class_name in classes), None)
