"""Signed tokens: those that a shop gives its customers, and those that this server gives out itself."""

import ipaddress
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import jwt

from swarm.server.errors import HttpError
from swarm.storage.store import Store
from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.support.network import client_options, is_web_address
from swarm.support.secrets import remember

SHORTEST_SECRET = 32
PUBLIC_KEY_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
# A signer's clock may be ahead of ours, so the time of issue is not checked.
CHECKS: Any = {"require": ["exp", "sub"], "verify_iat": False}
_OWN = "ringswarm-"
Claims = dict[str, Any]


@dataclass(frozen=True)
class CustomerTokens:
    """How the shop's tokens are verified: with a shared secret, with published keys, or with either."""

    secret: str | None = field(repr=False)
    keys_url: str | None
    issuer: str | None
    audience: str | None

    @classmethod
    def from_settings(cls) -> "CustomerTokens | None":
        names = ("SWARM_JWT_SECRET", "SWARM_JWKS_URL", "SWARM_JWT_ISSUER", "SWARM_JWT_AUDIENCE")
        secret, url, issuer, audience = (setting(name) or None for name in names)
        if not (secret or url):
            if unused := next((name for name in (*names[2:], "SWARM_JWT_OWNER") if setting(name)), None):
                raise UsageError(f"{unused} has no effect without SWARM_JWT_SECRET or SWARM_JWKS_URL.")
            return None
        if secret:
            remember(secret)
            if len(secret.encode()) < SHORTEST_SECRET or secret.startswith(("-----", "ssh-")):
                raise UsageError(
                    f"SWARM_JWT_SECRET is a random text of {SHORTEST_SECRET} characters or more. "
                    "For a public key, use SWARM_JWKS_URL."
                )
        if url:
            require_secure_url("SWARM_JWKS_URL", url)
            if not audience:
                raise UsageError(
                    "SWARM_JWKS_URL needs SWARM_JWT_AUDIENCE, or a token made for any other service would be accepted."
                )
        return cls(secret, url, issuer, audience)

    @cached_property
    def _keys(self) -> jwt.PyJWKClient:
        return jwt.PyJWKClient(self.keys_url or "", timeout=5, ssl_context=client_options()["verify"])

    def read(self, token: str) -> Claims:
        """It may fetch the keys, so call it in a thread."""
        checks: dict[str, Any] = {"options": CHECKS, "issuer": self.issuer, "audience": self.audience}
        if self.keys_url and jwt.get_unverified_header(token).get("alg") in PUBLIC_KEY_ALGORITHMS:
            try:
                return jwt.decode(token, self._keys.get_signing_key_from_jwt(token), PUBLIC_KEY_ALGORITHMS, **checks)
            except (jwt.PyJWKClientConnectionError, OSError, ValueError):
                message = "The keys that verify your token cannot be fetched just now."
                raise HttpError(503, "keys_unavailable", message, {"retry-after": "5"}) from None
        if not self.secret:
            raise jwt.InvalidAlgorithmError("its algorithm is not accepted")
        return jwt.decode(token, self.secret, ["HS256"], **checks)


class OwnTokens:
    """Each kind has a key of its own in the database, so every replica accepts what any of them gave out."""

    def __init__(self, store: Store) -> None:
        self._store, self._keys = store, dict[str, str]()

    @staticmethod
    def kind_of(token: str) -> str | None:
        """None for a token that claims to be somebody else's."""
        name = jwt.get_unverified_header(token).get("kid", "")
        return name.removeprefix(_OWN) if name.startswith(_OWN) else None

    def issue(self, kind: str, subject: str, seconds: float, **claims: Any) -> str:
        claims |= {"sub": subject, "exp": int(time.time() + seconds)}
        return jwt.encode(claims, self._key(kind), "HS256", headers={"kid": _OWN + kind})

    def read(self, kind: str, token: str) -> Claims:
        return jwt.decode(token, self._key(kind), ["HS256"], options=CHECKS)

    def _key(self, kind: str) -> str:
        if kind not in self._keys:
            self._keys[kind] = self._store.signing_key(kind)
        return self._keys[kind]


def require_secure_url(name: str, url: str) -> None:
    if not is_web_address(url) or not (url.startswith("https://") or is_loopback(urlsplit(url).hostname or "")):
        raise UsageError(f"{name} must be an https:// URL. Plain http is accepted only on loopback.")


def ip_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    address = ip_address(name)
    return address.is_loopback if address else name == "localhost"
