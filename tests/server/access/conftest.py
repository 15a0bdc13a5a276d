import pytest

from tests.helpers.customers import SETTINGS
from tests.helpers.serving import Replica


@pytest.fixture
def serve(provider):
    started = []

    def start(team=None, tokens=SETTINGS, **options):
        started.append(Replica(team, tokens=tokens, **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()
