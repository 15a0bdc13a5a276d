import pytest

from swarm.testing import ScriptedModel
from tests.helpers.serving import TOKENS, Replica


@pytest.fixture
def serve():
    started = []

    def start(team, db="served.db", tokens=TOKENS, **script):
        started.append(Replica(team, db=db, tokens=tokens, **{"model": ScriptedModel(**script)} if script else {}))
        return started[-1]

    yield start
    for replica in started:
        replica.stop()
