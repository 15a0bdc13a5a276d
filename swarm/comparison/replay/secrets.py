"""Keeping secrets out of a recording."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from swarm.comparison.replay.changes import HIDDEN
from swarm.support.secrets.credentials import credentials_in

_DEEPEST_QUOTING = 4


def secrets_in(variables: Mapping[str, str]) -> set[str]:
    return {credential.value for name, value in variables.items() for credential in credentials_in(name, value)}


def written_forms(secrets: Collection[str]) -> list[str]:
    """Each as it is and as JSON escapes it, the longest first. A request quotes arguments, which may hold JSON."""
    forms = set(secrets)
    for _ in range(_DEEPEST_QUOTING):
        forms |= {json.dumps(form, ensure_ascii=only)[1:-1] for form in forms for only in (True, False)}
    return sorted(forms, key=len, reverse=True)


def hidden(value: Any, secrets: list[str], names: Collection[str] = ()) -> Any:
    """JSON data without these texts. A replay needs the `names`, so they stay where they stand alone or in quotes."""
    if isinstance(value, dict):
        return {hidden(key, secrets, names): hidden(item, secrets, names) for key, item in value.items()}
    if not isinstance(value, str):
        return [hidden(item, secrets, names) for item in value] if isinstance(value, list) else value
    for secret in (secret for secret in secrets if secret in value):
        value = '"'.join(_without(secret, value, names))
    return value


def _without(secret: str, text: str, names: Collection[str]) -> Iterator[str]:
    for piece in [text] if '"' in secret else text.split('"'):
        yield piece if piece in names else piece.replace(secret, HIDDEN)
