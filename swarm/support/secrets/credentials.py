"""Telling which values of variables, headers and settings are credentials."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

_PASSWORD = re.compile(r"\w*(PASSWORD|PASSWD|PASSPHRASE|SECRET)S?|(DB|PG)?PASS|PWD|PW|PIN")
_KEY = re.compile(r"\w*(TOKEN|(API|ACCESS|SECRET|PRIVATE)KEY|CREDENTIAL)S?|AUTHORIZATION")
# These also name harmless things, so their values must look like keys too.
_VAGUE = re.compile(r"KEYS?|AUTH|PAT|JWT|BEARER|COOKIE|CREDS|SALT|SIG|SIGNATURE")
_ANY = re.compile("|".join(kind.pattern for kind in (_PASSWORD, _KEY, _VAGUE)))
_HARMLESS_BEFORE = re.compile("PUBLIC|PUBLISHABLE|SITE|CACHE|SORT|PARTITION|IDEMPOTENCY|MAX|MIN|EOS|BOS|PAD")
_HARMLESS_AFTER = re.compile("FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|ID|NAME|USER|ENV|HEADER|TYPE|MODE|ARN")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ORDINARY = re.compile(r"(?:(?:[A-Z]?[a-z]{1,20}|[A-Z]{1,20})(?:[-_ .]|$))+|\d{1,15}")
_NO_SECRET = re.compile(
    r"true|false|none|null|\d{1,3}|pk_(live|test)_\w+|\w+://\S*|([~.]{0,2}/|[a-z]:\\)[\w./\\ -]*\.\w{1,5}", re.I
)
_USER_INFO = re.compile(r"://([^/\s:@]*)(?::([^\s/]+))?@")
_PAIR = re.compile(r"(?<![\w-])([\w-]+)(?: *= *|: +)((?:(?:Bearer|Basic|Token)(?: |%20))?[^\s&;,]+)")


class Credential(NamedTuple):
    """`ordinary` marks a value that could also be a normal word, so it is hidden only in errors."""

    value: str
    ordinary: bool
    password: bool = False


def is_ordinary(value: str) -> bool:
    return len(value) < 8 or (len(value) < 16 and bool(_ORDINARY.fullmatch(value)))


def credentials_in(name: str, value: str) -> Iterator[Credential]:
    """The value itself if the name says so, and those inside a URL, a connection string, headers or JSON."""
    value = value.strip()
    yield from _named(name, value)
    for user, password in _USER_INFO.findall(value):
        for form in {password, unquote(password)} - {""}:
            yield Credential(form, is_ordinary(form), password=True)
        if not password:  # a token may stand in place of the user
            yield from (one for one in _named("KEY", user) if not one.ordinary)
    for inner, text in _PAIR.findall(value):
        for form in {text, unquote(text)}:
            yield from _named(inner, form.strip("'\""))
    if "WEBHOOK" in name.upper() and re.match(r"https?://[^/]+/\S*[\w-]{20}", value):
        yield Credential(value, False)
    if value.startswith("{"):
        with suppress(ValueError, RecursionError):
            for inner, text in json.loads(value).items():
                yield from credentials_in(inner, text if isinstance(text, str) else json.dumps(text))


def _named(name: str, value: str) -> Iterator[Credential]:
    words = [word.upper() for word in _WORDS.findall(name)]
    at = max((at for at, word in enumerate(words) if _ANY.fullmatch(word)), default=None)
    if at is None or name == "PWD" or not value or _NO_SECRET.fullmatch(value) or _is_folder(value):
        return
    if any(map(_HARMLESS_BEFORE.fullmatch, words[:at])) or any(map(_HARMLESS_AFTER.fullmatch, words[at + 1 :])):
        return
    last = at == len(words) - 1
    password = bool(_PASSWORD.fullmatch(words[at]))
    sure = last and (password or bool(_KEY.fullmatch(words[at]) or _KEY.fullmatch("".join(words[-2:]))))
    # An error may quote one key of a list, one line of a PEM block, or a header's token without its scheme.
    pieces = [piece for piece in re.split(r"[\s,]+", value) if len(piece) >= 16 and not _ORDINARY.fullmatch(piece)]
    token = re.sub(r"(?i)^(bearer|basic|token) +", "", value)
    for one in {token, *(pieces if not value.startswith("{") else ())}:
        ordinary = is_ordinary(one) if sure else len(one) < 16 or bool(_ORDINARY.fullmatch(one))
        yield Credential(one, ordinary, password and last)


def _is_folder(value: str) -> bool:
    """A key in base64 may start with a slash too, but it does not go on with a lower-case folder's name."""
    return bool(re.match(r"[~.]{0,2}/\.?[a-z_-]{3,}/", value))
