"""Staff sign in with OpenID Connect: the authorization code flow, with PKCE, a state and a nonce.

The browser holds the signed attempt between the two steps, so any replica can finish what another began.
"""

import hashlib
import hmac
import re
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx2
import jwt
from jwt.utils import base64url_encode

from swarm.server.access.caller import Caller
from swarm.server.access.signed import CHECKS, PUBLIC_KEY_ALGORITHMS, Claims, OwnTokens, require_secure_url
from swarm.server.errors import HttpError
from swarm.server.log_lines import log_failure
from swarm.storage.owners import LONGEST_NAME, owner_of_token
from swarm.support.errors import UsageError
from swarm.support.files import setting
from swarm.support.network import client_options
from swarm.support.secrets import remember

ATTEMPT_SECONDS = 600
SESSION_SECONDS = 3600
_SETTINGS = ("ISSUER", "CLIENT_ID", "CLIENT_SECRET", "ALLOW", "GROUPS_CLAIM", "SCOPES")
_RULE = re.compile(r"group:.+|[^@\s*;:]*@[^@\s*;:]+")
_RULES = "e-mail addresses, @domains or group:NAME, separated by commas"


@dataclass(frozen=True)
class OpenId:
    """`allowed` holds SWARM_OIDC_ALLOW's rules. `start` and `finish` call the provider, so run them in a thread."""

    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    allowed: frozenset[str]
    groups_claim: str
    scopes: str

    @classmethod
    def from_settings(cls) -> "OpenId | None":
        issuer, client, secret, allow, claim, scopes = given = [setting(f"SWARM_OIDC_{one}") or "" for one in _SETTINGS]
        if not any(given):
            return None
        if not (issuer and client):
            raise UsageError("Signing in with OpenID Connect needs both SWARM_OIDC_ISSUER and SWARM_OIDC_CLIENT_ID.")
        require_secure_url("SWARM_OIDC_ISSUER", issuer)
        if not (rules := [rule.strip() for rule in allow.split(",") if rule.strip()]):
            raise UsageError(f"Set SWARM_OIDC_ALLOW to say who is staff: {_RULES}.")
        if wrong := next((rule for rule in rules if not _RULE.fullmatch(rule)), None):
            raise UsageError(f'SWARM_OIDC_ALLOW has "{wrong}". It takes {_RULES}.')
        if secret:
            remember(secret)
        allowed = frozenset(rule if rule.startswith("group:") else rule.lower() for rule in rules)
        scopes = " ".join(dict.fromkeys(["openid", "email", "profile", *scopes.replace(",", " ").split()]))
        return cls(issuer, client, secret, allowed, claim or "groups", scopes)

    def start(self, own: OwnTokens, redirect_uri: str) -> tuple[str, str]:
        """The provider's page to open, and the attempt that `finish` needs."""
        state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
        query = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": redirect_uri,
            "scope": self.scopes,
            "state": state,
            "nonce": nonce,
            "code_challenge": base64url_encode(hashlib.sha256(verifier.encode()).digest()).decode(),
            "code_challenge_method": "S256",
        }
        url = httpx2.URL(self._provider["authorization_endpoint"]).copy_merge_params(query)
        return str(url), own.issue("sign-in", state, ATTEMPT_SECONDS, nonce=nonce, verifier=verifier, to=redirect_uri)

    def finish(self, own: OwnTokens, attempt: str, state: str, code: str) -> str:
        """The session's token. The provider's own tokens never leave this server, and none of them is a session."""
        try:
            begun = own.read("sign-in", attempt)
            if not hmac.compare_digest(begun["sub"].encode(), state.encode()):
                raise jwt.InvalidTokenError("It was begun in another window")
            tokens = self._redeem(code, begun)
            claims = self._verified(tokens.get("id_token", ""), begun["nonce"])
        except jwt.PyJWKClientConnectionError:
            raise _unavailable() from None
        except jwt.PyJWTError as error:
            raise HttpError(400, "sign_in_failed", f"Signing in failed. {error}. Please try again.") from None
        if not self._rules_met(claims) and (url := self._provider.get("userinfo_endpoint")):
            # Some providers leave the address and the groups out of the ID token.
            more = _fetch("GET", url, headers={"authorization": f"Bearer {tokens.get('access_token')}"})
            claims = more if more.get("sub") == claims["sub"] else claims
        if not (met := self._rules_met(claims)):
            raise HttpError(403, "not_staff", "This account is not among the staff, or its address is not verified.")
        name = str(_address_in(claims) or claims.get("preferred_username") or claims["sub"])[:LONGEST_NAME]
        return own.issue("staff", claims["sub"], SESSION_SECONDS, name=name, rules=met, provider=self.issuer)

    def operator(self, session: Claims) -> Caller:
        """A session holds only while a rule that admitted it is still in the settings."""
        if session["provider"] != self.issuer or self.allowed.isdisjoint(session["rules"]):
            raise jwt.InvalidTokenError("its account is no longer among the staff.")
        owner = owner_of_token(f"{self.issuer} {session['sub']}")
        return Caller(owner, session["name"], may_operate=True, expires=session["exp"])

    def _rules_met(self, claims: Claims) -> list[str]:
        address, groups = _address_in(claims), claims.get(self.groups_claim) or []
        held = [f"group:{group}" for group in (groups if isinstance(groups, list) else [groups])]
        return sorted(self.allowed.intersection(held + ([address, address[address.index("@") :]] if address else [])))

    def _redeem(self, code: str, begun: Claims) -> dict[str, Any]:
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": begun["to"]}
        form |= {"code_verifier": begun["verifier"]}
        methods = self._provider.get("token_endpoint_auth_methods_supported", ["client_secret_basic"])
        auth = None
        if self.client_secret and "client_secret_basic" in methods:
            auth = (quote(self.client_id, safe=""), quote(self.client_secret, safe=""))
        else:
            form |= {"client_id": self.client_id} | (
                {"client_secret": self.client_secret} if self.client_secret else {}
            )
        tokens = _fetch("POST", self._provider["token_endpoint"], data=form, auth=auth)
        if "error" in tokens:
            raise jwt.InvalidTokenError(f"The provider answered {tokens['error']!r:.60}")
        return tokens

    def _verified(self, id_token: str, nonce: str) -> Claims:
        key, issuer = self._keys.get_signing_key_from_jwt(id_token), self._provider["issuer"]
        claims = jwt.decode(
            id_token, key, PUBLIC_KEY_ALGORITHMS, CHECKS, audience=self.client_id, issuer=issuer, leeway=60
        )
        if claims.get("nonce") != nonce or claims.get("azp", self.client_id) != self.client_id:
            raise jwt.InvalidTokenError("The provider's answer belongs to another attempt")
        return claims

    @cached_property
    def _provider(self) -> dict[str, Any]:
        found = _fetch("GET", f"{self.issuer.rstrip('/')}/.well-known/openid-configuration")
        try:
            if str(found.get("issuer")).rstrip("/") != self.issuer.rstrip("/"):
                raise UsageError(f"The provider at SWARM_OIDC_ISSUER names the issuer {found.get('issuer')!r:.200}.")
            for name in {"authorization_endpoint", "token_endpoint", "jwks_uri"} | found.keys() & {"userinfo_endpoint"}:
                require_secure_url(f"The provider's {name}", str(found.get(name)))
        except UsageError:
            raise _unavailable() from None
        return found

    @cached_property
    def _keys(self) -> jwt.PyJWKClient:
        return jwt.PyJWKClient(self._provider["jwks_uri"], timeout=10, ssl_context=client_options()["verify"])


def _address_in(claims: Claims) -> str:
    """Only a verified one. It must be ASCII, since lower-casing turns some other letters into ASCII ones."""
    address = str(claims.get("email"))
    verified = claims.get("email_verified") in (True, "true")
    return address.lower() if verified and address.isascii() and re.fullmatch(r"[^@:]+@[^@]+", address) else ""


def _fetch(method: str, url: str, **options: Any) -> dict[str, Any]:
    try:
        return dict(httpx2.request(method, url, timeout=10, **options, **client_options()).json())
    except (httpx2.HTTPError, ValueError, TypeError):
        raise _unavailable() from None


def _unavailable() -> HttpError:
    log_failure("The OpenID provider could not be used")
    return HttpError(503, "provider_unavailable", "The sign-in provider cannot be used just now.")
