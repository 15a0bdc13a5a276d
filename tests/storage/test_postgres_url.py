"""A PostgreSQL URL that cannot be read. Nothing here connects."""

import pytest

from swarm import SwarmError
from swarm.storage.store import open_database


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("me:hush@hush@db/shop", "an @ or a / in its user name or password"),
        ("me:hush/hush@db/shop", "an @ or a / in its user name or password"),
        ("me:hush%zz@db/shop", "a % in its password"),
        ("me:hush%ff@db/shop", "a % in its password"),
        ("me:hush@db/50%", "a % in its database name"),
        ("me:hush hush@db/shop", "a space in its password"),
        ("me:hush@db:54x2/shop", "port that is not a number"),
        ("me:hush/shop", "port that is not a number"),
        ("me:hush@[::1/shop", "host that cannot be read"),
        ("me:hush@db/shop?pgbouncer=true", 'the parameter "pgbouncer"'),
        ("me:hush@db/shop?sslmode", "name=value"),
        ("me@db/shop?password=hush&hush=1", "a parameter in its query"),
        ("me:1/a?hush=b@db/shop", "a parameter in its query"),
    ],
)
def test_the_wrong_part_is_named_and_the_password_is_not_shown(rest, words):
    with pytest.raises(SwarmError) as refused:
        open_database(f"postgresql://{rest}")
    assert words in str(refused.value)
    assert "hush" not in str(refused.value)


@pytest.mark.parametrize(
    ("rest", "label"),
    [
        ("me%40shop:hush#?%25@db:5433/a%40b?sslmode=require", "me%40shop@db:5433/a%40b"),
        ("[::1]/shop?user=me@shop", "me%40shop@[::1]/shop"),
        ("one:1,two:2/shop", "one,two:1,2/shop"),
        ("", "/"),
    ],
)
def test_an_unusual_url_that_is_valid_is_taken(rest, label):
    assert open_database(f"postgresql://{rest}").label == f"postgresql://{label}"
