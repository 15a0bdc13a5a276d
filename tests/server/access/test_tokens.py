"""Which tokens make a customer, a visitor or a back end."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from swarm import SwarmError, Team
from swarm.server.access import Access
from swarm.server.api import visitors
from tests.helpers.customers import SECRET, SETTINGS, SHOP, signed
from tests.helpers.provider import tool
from tests.helpers.rig import agent
from tests.helpers.serving import KIM

REMEMBERS = Team([agent("clerk", memory=True)])


def status(server, token, path="threads"):
    return server.ask("GET", path, token).status_code


def test_only_a_token_that_the_shop_signed_for_this_server_is_a_customer(serve):
    server = serve(tokens=SETTINGS | {"SWARM_JWT_ISSUER": "shop", "SWARM_JWT_AUDIENCE": "desk"})
    good = {"iss": "shop", "aud": "desk"}
    assert status(server, signed("ada", **good)) == 200
    changes = [{"key": "x" * 40}, {"exp": 1}, {"exp": None}, {"iss": "other"}, {"aud": "other"}, {"aud": None}]
    changes += [{"key": None, "algorithm": "none"}, {"values": [1]}, {"headers": {"kid": "ringswarm-visitor"}}]
    bad = [signed("ada", **good | change) for change in changes]
    bad += [*(signed(user, **good) for user in (None, "", " ada", "visitor:1")), "a.b.c", ""]
    assert {status(server, token) for token in bad} == {401}


def test_published_keys_verify_a_token_and_cannot_serve_as_a_secret(serve):
    key = ec.generate_private_key(ec.SECP256R1())
    published = json.dumps({"keys": [jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), True) | {"kid": "k"}]})

    class Keys(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(published.encode())

    def token(key=key, algorithm="ES256", kid="k"):
        return signed("ada", key, algorithm, {"kid": kid}, aud="desk")

    with ThreadingHTTPServer(("127.0.0.1", 0), Keys) as host:
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        settings = {"SWARM_JWKS_URL": f"http://127.0.0.1:{host.server_port}/", "SWARM_JWT_AUDIENCE": "desk"}
        server = serve(tokens=settings)
        forged = [token(ec.generate_private_key(ec.SECP256R1())), token(SECRET, "HS256"), token(kid="other")]
        assert [status(server, one) for one in (token(), *forged, None)] == [200, 401, 401, 401, 401]
        host.shutdown()
    assert status(serve(tokens=settings), token()) == 503


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"SWARM_JWKS_URL": "https://id.example/keys"}, "needs SWARM_JWT_AUDIENCE"),
        ({"SWARM_JWKS_URL": "http://id.example/keys", "SWARM_JWT_AUDIENCE": "desk"}, "https://"),
        ({"SWARM_JWT_SECRET": "short"}, "32 characters"),
        ({"SWARM_JWT_ISSUER": "shop"}, "has no effect"),
        ({"SWARM_JWT_SECRET": SECRET, "SWARM_TOKEN": "a:one,b:two"}, "set SWARM_JWT_OWNER"),
        ({"SWARM_JWT_SECRET": SECRET, "SWARM_TOKEN": "a:one", "SWARM_JWT_OWNER": "b"}, "no token of the form b:"),
        ({"SWARM_TOKEN": "a:one,b:one"}, "has one name"),
    ],
)
def test_settings_that_would_be_unsafe_or_ignored_are_refused(settings, problem):
    os.environ |= settings
    with pytest.raises(SwarmError, match=problem):
        Access.from_settings("127.0.0.1", [], [])


def test_a_token_keeps_its_threads_and_facts_when_it_is_named_and_when_it_is_replaced(serve, provider):
    provider.script(clerk=[tool("remember", fact="Likes tea.")])
    serve(REMEMBERS, SETTINGS | {"SWARM_TOKEN": SHOP}).act("messages", signed("ada"), text="I like tea")
    serve(REMEMBERS)
    server = serve(REMEMBERS, SETTINGS | {"SWARM_TOKEN": "shop:the-token-that-replaces-it"})
    assert [status(server, token, "threads/t") for token in (SHOP, signed("ada"))] == [401, 200]
    erased = server.ask("DELETE", "users/ada", "the-token-that-replaces-it").json()
    assert erased == {"threads": 1, "facts": 1, "items": 0}


def test_a_visitor_who_signs_in_keeps_the_conversation_and_its_facts(serve, provider):
    one, other = serve(REMEMBERS, public=True), serve(REMEMBERS, public=True)
    visitor, stranger = (one.post("visitors", None)["token"] for _ in range(2))
    provider.script(clerk=[tool("remember", fact="Likes tea.")])
    other.act("messages", visitor, text="I like tea")
    claim = {"token": visitor}
    assert [one.ask("POST", "visitors/claim", who, claim).status_code for who in (stranger, SHOP, KIM)] == [403] * 3
    assert one.ask("POST", "visitors/claim", signed("ada"), {"token": signed("bo")}).status_code == 400
    assert one.ask("POST", "visitors/claim", signed("ada"), claim).json() == {"threads": ["t"]}
    assert [status(one, token, "threads/t") for token in (signed("ada"), visitor, stranger)] == [200, 404, 404]
    assert [fact["fact"] for fact in one.get("memories", signed("ada"))["data"]] == ["Likes tea."]


def test_a_public_server_is_not_open_and_limits_new_visitors_by_address(serve, monkeypatch):
    monkeypatch.setattr(visitors, "NEW_EACH_HOUR", 2)

    def new(server, address):
        return server.ask("POST", "visitors", None, headers={"x-forwarded-for": address}).status_code

    direct = serve(tokens={}, public=True)
    assert [status(direct, None, path) for path in ("threads", "inbox")] == [401, 401]
    assert [new(direct, f"192.0.2.{last}") for last in range(3)] == [200, 200, 429]
    proxied = serve(tokens={"SWARM_TRUSTED_PROXIES": "127.0.0.1"}, public=True)
    addresses = ["2001:db8::1", "2001:db8::2", "2001:db8::3", "192.0.2.1"]
    assert [new(proxied, address) for address in addresses] == [200, 200, 429, 200]


def test_a_server_that_is_not_public_has_no_visitors(serve):
    token = serve(public=True).post("visitors", None)["token"]
    closed = serve()
    assert (closed.ask("POST", "visitors", None).status_code, status(closed, token)) == (404, 401)
