"""Keeps keys out of output, logs and the database."""

import os
import re

_SHORTEST = 16
_known: set[str] = set()
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^\s/]+@|(password\s*=\s*|[?&](?:api[_-]?)?key=)[^\s&]+")


def remember_keys(*variables: str) -> None:
    """Hide from now on the values of these variables, and of all whose names say that they hold a key."""
    for name, value in os.environ.items():
        if name in variables or name.endswith(("_API_KEY", "_SECRET_ACCESS_KEY", "SWARM_TOKEN")):
            remember(value)
    for name in ("SWARM_WEBHOOK_URL", "SWARM_WEBHOOK_SECRET"):
        remember(os.environ.get(name, ""))
    for token in os.environ.get("SWARM_TOKEN", "").replace(",", " ").split():
        remember(token)
    for token in os.environ.get("SWARM_OPERATOR_TOKEN", "").replace(",", " ").split():
        remember(token.split(":", 1)[-1])  # without the operator's name


def remember(secret: str) -> None:
    if secret.strip():
        _known.add(secret.strip())


def redact(text: str, shortest: int = _SHORTEST) -> str:
    """Local servers take dummy keys such as "ollama", which must not vanish from a conversation."""
    for secret in tuple(_known):
        if len(secret) >= shortest and secret in text:
            text = text.replace(secret, "[hidden]")
    return text


def redact_error(text: str) -> str:
    return _URL_PASSWORD.sub(lambda found: f"{found[1]}***@" if found[1] else f"{found[2]}***", redact(text, 7))


class Screen:
    """Hides keys in text that comes in pieces, by holding back whatever may be the start of one.

    It also drops `label`, if the text starts with that.
    """

    def __init__(self, label: str = "") -> None:
        self._held, self._label = "", label

    def add(self, piece: str) -> str:
        text = redact(self._held + piece)
        if len(text) < len(self._label) and self._label.startswith(text):
            self._held = text
            return ""
        text, self._label = text.removeprefix(self._label), ""
        keys = [key for key in tuple(_known) if len(key) >= _SHORTEST]
        starts = range(max(len(text) - max(map(len, keys), default=0), 0), len(text))
        cut = next((at for at in starts if any(key.startswith(text[at:]) for key in keys)), len(text))
        self._held = text[cut:]
        return text[:cut]

    def rest(self) -> str:
        return self._held
