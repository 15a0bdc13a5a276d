"""A server that takes customers, and the tokens that its shop signs."""

import time

import jwt

from tests.helpers.serving import KIM

SHOP, SECRET = "token-of-the-shops-back-end", "a-secret-that-only-the-shop-and-the-server-know"
SETTINGS = {"SWARM_TOKEN": f"shop:{SHOP}", "SWARM_OPERATOR_TOKEN": f"kim:{KIM}", "SWARM_JWT_SECRET": SECRET}


def signed(user, key=SECRET, algorithm="HS256", headers=None, **claims):
    claims = {"sub": user, "exp": int(time.time()) + 3600} | claims
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, key, algorithm, headers)
