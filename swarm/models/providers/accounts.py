"""What a provider's variables add to a request, and the one host that they are meant for."""

import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from swarm.support.files import setting

OPENAI_URL = "https://api.openai.com/v1"
_IDS = {"OPENAI_ORGANIZATION": "Organization", "OPENAI_ORG_ID": "Organization", "OPENAI_PROJECT_ID": "Project"}
_KEY_HEADERS = ("authorization", "api-key", "x-api-key")


@dataclass(frozen=True)
class Account:
    """`headers` and `urls` name the variables that the provider's own package reads."""

    headers: str
    urls: tuple[str, ...]
    usual_url: str

    @property
    def named_url(self) -> str | None:
        return next(filter(None, map(setting, self.urls)), None)

    def is_home(self, url: str) -> bool:
        """Whether this is the host that the environment names, or the provider's own if it names none."""
        return _origin(url) == _origin(self.named_url or self.usual_url)

    def custom_headers(self, url: str, own_key: bool) -> dict[str, str]:
        """The environment's custom headers for a model at `url`. They never replace the model's own key."""
        headers = self._all_headers() if self.is_home(url) else {}
        return {name: value for name, value in headers.items() if not (own_key and name.lower() in _KEY_HEADERS)}

    def confine(self, client: Any, own_key: bool) -> None:
        """Remove from an SDK client the environment's headers that are meant for another host or key."""
        stray = self._all_headers().items() - self.custom_headers(str(client.base_url), own_key).items()
        if stray:  # The packages have no public way to leave them out.
            client._custom_headers = dict(pair for pair in client._custom_headers.items() if pair not in stray)

    def _all_headers(self) -> dict[str, str]:
        lines = (line.partition(":") for line in os.environ.get(self.headers, "").split("\n"))
        return {name.strip(): value.strip() for name, colon, value in lines if colon}


OPENAI = Account("OPENAI_CUSTOM_HEADERS", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), OPENAI_URL)
ANTHROPIC = Account(
    "ANTHROPIC_CUSTOM_HEADERS", ("ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL"), "https://api.anthropic.com"
)
GROQ = Account("GROQ_CUSTOM_HEADERS", ("GROQ_API_BASE", "GROQ_BASE_URL"), "https://api.groq.com")


def openai_ids(url: str) -> dict[str, str]:
    """The headers that name the organisation and the project, for a model at `url`."""
    if not (OPENAI.is_home(url) or _origin(url) == _origin(OPENAI_URL)):
        return {}
    return {f"OpenAI-{part}": value for name, part in _IDS.items() if (value := setting(name))}


def confine_openai(client: Any) -> None:
    """The clients of many providers are built on the `openai` package, which reads its variables whatever the host."""
    OPENAI.confine(client, own_key=client.api_key != setting("OPENAI_API_KEY"))
    if not openai_ids(str(client.base_url)):
        for part in ("organization", "project"):
            if getattr(client, part) in map(os.environ.get, _IDS):
                setattr(client, part, None)


def _origin(url: str) -> tuple[str, str | None, int | None] | None:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return None
