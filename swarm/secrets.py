"""Keeps keys out of output, logs and the database."""

import os
import re

_known: set[str] = set()
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^\s/]+@|(password\s*=\s*)[^\s&]+")


def remember_keys(*variables: str) -> None:
    """Hide from now on the values of these variables, and of all whose names say that they hold a key."""
    for name, value in os.environ.items():
        if name in variables or name.endswith(("_API_KEY", "_SECRET_ACCESS_KEY", "SWARM_TOKEN")):
            remember(value)


def remember(secret: str) -> None:
    if secret.strip():
        _known.add(secret.strip())


def redact(text: str, shortest: int = 16) -> str:
    """Local servers take dummy keys such as "ollama", which must not vanish from a conversation."""
    for secret in tuple(_known):
        if len(secret) >= shortest and secret in text:
            text = text.replace(secret, "[hidden]")
    return text


def redact_error(text: str) -> str:
    return _URL_PASSWORD.sub(lambda found: f"{found[1]}***@" if found[1] else f"{found[2]}***", redact(text, 7))
