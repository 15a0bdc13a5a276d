from contextlib import ExitStack

import pytest

from core.rig import ROUTINGS, Desk
from swarm import open_chat
from swarm.models import retry


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.001)


@pytest.fixture(params=ROUTINGS)
def routing(request):
    return request.param


@pytest.fixture
def opened(provider):
    """Opens the thread "t" afresh, as another process would."""
    with ExitStack() as stack:
        yield lambda team=None, **options: stack.enter_context(open_chat(team, **{"thread": "t"} | options))


@pytest.fixture
def desk(provider, opened, routing):
    return Desk(provider, opened, routing)
