import os

import pytest

from swarm.runtime.mailbox import jobs, recovery


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, provider):
    if request.param == "postgres":
        os.environ["SWARM_DB"] = request.getfixturevalue("cluster").new_database()


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(recovery, "LONGEST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(jobs, "FIRST_CHECK_SECONDS", 0)
