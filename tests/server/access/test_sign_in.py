"""Staff sign in through a real OpenID provider, and only those whom the settings allow become operators."""

import base64
import hashlib
import os
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from oidc_provider_mock import run_server_in_thread
from playwright.sync_api import expect

from swarm import SwarmError
from swarm.server.access import Access, openid
from swarm.server.errors import APOLOGY
from tests.helpers.common import NO_AUTHORITIES
from tests.server.test_mounting import mounted  # noqa: F401

ACCOUNTS = {
    "kim": {"email": "Kim@shop.example", "email_verified": True},
    "lee": {"email": "lee@agency.example", "email_verified": True},
    "max": {"groups": ["Help desk", "Choir"]},
    "unverified": {"email": "kim@shop.example", "email_verified": False},
    "silent": {"email": "kim@shop.example"},
    "lookalike": {"email": "kim@not-shop.example", "email_verified": True},
    "customer": {"email": "ada@agency.example", "email_verified": True, "groups": ["Help"]},
}
ALLOW = "@shop.example, Lee@agency.example, group:Help desk"
web = httpx2.Client(verify=NO_AUTHORITIES)


@pytest.fixture(scope="module")
def issuer():
    with run_server_in_thread(require_nonce=True) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        for name, claims in ACCOUNTS.items():
            web.put(f"{url}/users/{name}", json=claims).raise_for_status()
        yield url


@pytest.fixture
def settings(issuer):
    given = {"ISSUER": issuer, "CLIENT_ID": "console", "CLIENT_SECRET": "secret-of-the-console", "ALLOW": ALLOW}
    return {f"SWARM_OIDC_{name}": value for name, value in given.items()}


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def authorised(server, account):
    begun = server.post("sign-in/start", None, redirect_uri=str(server.client.base_url))
    back = web.post(begun["url"], data={"sub": account}).headers["location"]
    return {"attempt": begun["attempt"], **query_of(back)}


def test_an_address_a_domain_or_a_group_makes_an_operator_on_every_replica(serve, settings):
    one, other = serve(tokens=settings), serve(tokens=settings)
    one.get("team", None, 401)
    for account, name in (("kim", "kim@shop.example"), ("lee", "lee@agency.example"), ("max", "max")):
        token = other.post("sign-in/finish", None, **authorised(one, account))["token"]
        one.post("chat/completions", token, headers={"x-thread-id": name}, messages=[{"role": "user", "content": "Hi"}])
        one.post(f"threads/{name}/notes", token, headers={"x-operator": "another"}, text="Seen")
        assert one.events(token, name)[-1]["by"] == name


def test_other_accounts_are_refused(serve, settings):
    server = serve(tokens=settings)
    for account in ("unverified", "silent", "lookalike", "customer"):
        assert server.post("sign-in/finish", None, 403, **authorised(server, account))["error"]["code"] == "not_staff"


def test_a_session_ends_when_its_rule_is_removed_or_its_time_is_up(serve, settings, monkeypatch):
    server = serve(tokens=settings)
    kim, lee = (server.post("sign-in/finish", None, **authorised(server, name))["token"] for name in ("kim", "lee"))
    later = serve(tokens=settings | {"SWARM_OIDC_ALLOW": "@shop.example"})
    assert [later.ask("GET", "inbox", token).status_code for token in (kim, lee)] == [200, 401]
    monkeypatch.setattr(openid, "SESSION_SECONDS", -1)
    later.get("inbox", later.post("sign-in/finish", None, **authorised(later, "kim"))["token"], 401)


def test_a_code_counts_once_and_only_in_its_own_attempt(serve, settings):
    server = serve(tokens=settings)
    first, second, third = (authorised(server, "kim") for _ in range(3))
    server.post("sign-in/finish", None, 400, **first | {"state": second["state"]})
    server.post("sign-in/finish", None, 400, **first | {"code": second["code"]})
    server.post("sign-in/finish", None, 200, **third)
    server.post("sign-in/finish", None, 400, **third)
    server.get("inbox", first["attempt"], 401)
    server.post("sign-in/start", None, 400, redirect_uri="https://elsewhere.example/")


def test_the_code_is_redeemed_with_the_verifier_of_the_challenge(serve, settings, monkeypatch):
    """This provider does not check PKCE itself."""
    server, sent, request = serve(tokens=settings), {}, httpx2.request
    monkeypatch.setattr(httpx2, "request", lambda *to, **how: sent.update(how.get("data", {})) or request(*to, **how))
    begun = server.post("sign-in/start", None, redirect_uri=str(server.client.base_url))
    back = web.post(begun["url"], data={"sub": "kim"}).headers["location"]
    server.post("sign-in/finish", None, attempt=begun["attempt"], **query_of(back))
    challenge = base64.urlsafe_b64encode(hashlib.sha256(sent["code_verifier"].encode()).digest()).decode()
    assert query_of(begun["url"])["code_challenge"] == challenge.rstrip("=")


def test_claims_that_the_id_token_lacks_are_asked_for(serve, settings, monkeypatch):
    verified = openid.OpenId._verified
    monkeypatch.setattr(openid.OpenId, "_verified", lambda *given: {"sub": verified(*given)["sub"]})
    server = serve(tokens=settings)
    server.get("inbox", server.post("sign-in/finish", None, **authorised(server, "kim"))["token"])


def test_a_provider_that_cannot_be_used_gives_an_apology_and_a_line_in_the_log(serve, settings, issuer, monkeypatch):
    logged = []
    monkeypatch.setattr(openid, "log_failure", logged.append)
    server = serve(tokens=settings | {"SWARM_OIDC_ISSUER": f"{issuer}/mistyped"})
    reply = server.post("sign-in/start", None, 503, redirect_uri=str(server.client.base_url))
    assert (reply["error"]["message"], len(logged)) == (APOLOGY, 1)


def test_the_providers_own_token_is_a_customers_even_for_a_member_of_staff(serve, settings, issuer):
    server = serve(tokens=settings | {"SWARM_JWKS_URL": f"{issuer}/jwks", "SWARM_JWT_AUDIENCE": "console"})
    form = {"grant_type": "authorization_code", "redirect_uri": str(server.client.base_url)}
    form["code"] = authorised(server, "kim")["code"]
    token = web.post(f"{issuer}/oauth2/token", data=form, auth=("console", "secret")).json()["id_token"]
    assert server.get("team", token)["user"] == "kim"
    server.get("inbox", token, 403)


@pytest.mark.parametrize(
    ("name", "value"), [("ALLOW", ""), ("ALLOW", "*"), ("ALLOW", "shop.example"), ("CLIENT_ID", ""), ("ISSUER", "x")]
)
def test_settings_that_do_not_say_who_is_staff_are_refused(settings, name, value):
    os.environ.update(settings | {f"SWARM_OIDC_{name}": value})
    with pytest.raises(SwarmError, match=f"SWARM_OIDC_{name}"):
        Access.from_settings("127.0.0.1", [], [])


@pytest.mark.slow
def test_signing_in_to_a_mounted_console_in_a_browser(mounted, settings, browser):  # noqa: F811
    os.environ.update(settings)
    url = f"{mounted().base_url}/support/"
    page = browser.new_page()
    page.goto(url.rstrip("/"))
    for account, seen in (("customer", "not among the staff"), ("kim", "Sign out")):
        page.get_by_role("button", name="Use single sign-on").click()
        page.get_by_placeholder("sub").fill(account)
        page.get_by_role("button", name="Authorize").click()
        expect(page.get_by_text(seen)).to_be_visible()
    assert page.url.partition("#")[0] == url
    expect(page.get_by_role("link", name="Inbox")).to_be_visible()
