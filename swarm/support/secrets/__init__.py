"""Keeps keys out of output, logs and the database."""

import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import quote, quote_plus

from swarm.support.secrets.credentials import Credential, credentials_in, is_ordinary

_known: set[str] = set()
_known_in_errors: set[str] = set()  # ordinary words, such as the password "postgres", which a conversation may need
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^\s/]+@|(password\s*=\s*|[?&](?:api[_-]?)?key=)[^\s&]+")


def remember_keys(*variables: str) -> None:
    """Hide from now on the values of these variables, and every credential that the environment holds."""
    remember_settings({name: os.environ.get(name, "") for name in os.environ})
    for name in (*variables, "SWARM_WEBHOOK_URL"):
        remember(os.environ.get(name, ""))
    for name in ("SWARM_TOKEN", "SWARM_OPERATOR_TOKEN"):
        for token in os.environ.get(name, "").replace(",", " ").split():
            remember(token.split(":", 1)[-1])  # without its owner's name


def remember_settings(settings: Mapping[str, str]) -> None:
    """Hide from now on the credentials among these variables or headers."""
    for name, value in settings.items():
        for credential in _credentials_in(name, value):
            _hide(credential)


def remember(secret: str) -> None:
    if secret := secret.strip():
        _hide(Credential(secret, is_ordinary(secret)))


@lru_cache(4096)  # the environment is read again for each tool call
def _credentials_in(name: str, value: str) -> tuple[Credential, ...]:
    return tuple(credentials_in(name, value))


def _hide(credential: Credential) -> None:
    # Local servers take dummy keys such as "ollama", which must not vanish from errors either.
    if len(credential.value) >= (4 if credential.password else 7):
        (_known_in_errors if credential.ordinary else _known).update(_spellings(credential.value))


@lru_cache(4096)
def _spellings(secret: str) -> frozenset[str]:
    """The secret as written, and as escaped in JSON, in Python's repr and in a URL."""
    in_json = (json.dumps(secret, ensure_ascii=only)[1:-1] for only in (True, False))
    in_url = (escape(secret, safe, errors="replace") for escape in (quote, quote_plus) for safe in ("", "/"))
    return frozenset({secret, repr(secret)[1:-1], *in_json, *in_url})


def redact(text: str) -> str:
    if len(text) >= 8:
        # The longest goes first, since it may contain another.
        for secret in sorted([secret for secret in tuple(_known) if secret in text], key=len, reverse=True):
            text = text.replace(secret, "[hidden]")
    return text


def redact_error(text: str) -> str:
    remember_keys()
    text = redact(text)
    for secret in sorted(_known_in_errors.copy(), key=len, reverse=True):
        if secret in text:
            whole = re.escape(secret) if len(secret) >= 7 else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
            text = re.sub(whole, "[hidden]", text)
    return _URL_PASSWORD.sub(lambda found: f"{found[1]}***@" if found[1] else f"{found[2]}***", text)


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
        keys = tuple(_known)
        starts = range(max(len(text) - max(map(len, keys), default=0), 0), len(text))
        cut = next((at for at in starts if any(key.startswith(text[at:]) for key in keys)), len(text))
        self._held = text[cut:]
        return text[:cut]

    def rest(self) -> str:
        return self._held
