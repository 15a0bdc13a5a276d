"""A provider's name in OpenTelemetry's conventions for generative AI."""

from urllib.parse import urlsplit

from swarm.models.providers.openai_address import is_azure

# By LangChain's name. Its other names are the conventions' own, or are of providers that they do not list.
_NAMES = {
    "anthropic_bedrock": "aws.bedrock",
    "azure_ai": "azure.ai.inference",
    "azure_openai": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock_converse": "aws.bedrock",
    "google_anthropic_vertex": "gcp.vertex_ai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistralai": "mistral_ai",
    "xai": "x_ai",
}
# The providers that also serve OpenAI's API.
_HOSTS = {
    "api.anthropic.com": "anthropic",
    "api.cohere.ai": "cohere",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.perplexity.ai": "perplexity",
    "api.x.ai": "x_ai",
    "generativelanguage.googleapis.com": "gcp.gemini",
}


def trace_name(provider: str, url: str | None) -> str:
    if provider == "openai" and url:
        return "azure.ai.openai" if is_azure(url) else _HOSTS.get(urlsplit(url).hostname or "", provider)
    return _NAMES.get(provider, provider)
