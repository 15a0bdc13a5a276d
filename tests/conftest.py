"""Every test has a scratch user folder, no keys, and no way to reach a real service."""

import compileall
import gc
import json
import os
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from swarm import open_chat
from swarm.models import retry
from tests.helpers.browser import browser, violations, visit  # noqa: F401
from tests.helpers.common import DESK, KEY, SWARM
from tests.helpers.forking import quick_command
from tests.helpers.provider import Provider
from tests.helpers.rig import ROUTINGS, Desk
from tests.helpers.services import Services

_OURS = (
    "SWARM_",
    "OPENAI_",
    "ANTHROPIC_",
    "TAVILY_",
    "LANGSMITH_",
    "LANGCHAIN_",
    "AZURE_",
    "GEMINI_",
    "GOOGLE_",
    "DEEPSEEK_",
    "GROQ_",
    "MISTRAL_",
)

# Run in the background, pytest ignores SIGINT, and the commands that it starts would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart(session):
    """Where Python is told to write no bytecode, every command would compile the package again."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(Path(__file__).parents[1] / "swarm", quiet=2)


def pytest_xdist_auto_num_workers():
    return (os.cpu_count() or 1) + 1  # Many tests wait for a timer or another process.


def pytest_generate_tests(metafunc):
    suites = suites_of(metafunc.definition)
    assert len(suites) < 2, f"{metafunc.definition.name} would run twice in CI. Keep one of {sorted(suites)}."


def pytest_itemcollected(item):
    """The quick suite runs a test once: on SQLite, and under swarm routing unless routing is its subject."""
    given = item.callspec.params if hasattr(item, "callspec") else {}
    other_database = any(isinstance(value, str) and value in ("postgres", "pooler") for value in given.values())
    other_routing = given.get("routing") in ("supervisor", "single") and item.path.parent.name != "routing"
    if (other_database or other_routing) and not suites_of(item):
        item.add_marker("slow")


def suites_of(test):
    return {mark.name for mark in test.iter_markers()} & {"slow", "real_model", "installs", "runtime"}


def pytest_collection_finish():
    gc.freeze()  # The modules stay, so the collector need not look them over again and again.


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch, request):
    before = dict(os.environ)
    for name in before:
        if name.startswith(_OURS) and name != "SWARM_CACHE":
            del os.environ[name]
    os.environ |= {"XDG_DATA_HOME": str(tmp_path / "data"), "EFFECTS": str(tmp_path / "effects")}
    if not request.node.get_closest_marker("real_model"):
        # What the machine has cached would decide which weights "local" means.
        empty = {"SWARM_CACHE": str(tmp_path / "no-models"), "HF_HUB_CACHE": str(tmp_path / "no-hub")}
        os.environ |= {"HF_HUB_OFFLINE": "1", **empty}
    monkeypatch.chdir(tmp_path)
    yield
    os.environ.clear()  # also what a .env file has set
    os.environ.update(before)


@pytest.fixture
def provider(scratch, tmp_path):
    with Provider() as server:
        os.environ |= {
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": KEY,
            "SWARM_MODEL": "test-model",
            "SWARM_TEAM": str(DESK),
            "SWARM_DB": str(tmp_path / "threads.db"),
        }
        yield server
    assert not server.complaints


@pytest.fixture
def services(scratch):
    """The network tools' stand-ins."""
    with Services() as running:
        os.environ |= running.environment
        yield running


@pytest.fixture
def chat(provider):
    """The thread "t" of the desk team, on the provider."""
    with open_chat(thread="t") as opened:
        yield opened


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


@pytest.fixture(scope="session")
def cluster():
    from tests.helpers import postgres

    if not postgres.programs():
        assert not os.environ.get("CI"), "CI must install PostgreSQL"
        pytest.skip("PostgreSQL is not installed: there is no initdb on PATH or in /usr/lib/postgresql")
    with postgres.Cluster() as running:
        yield running


@pytest.fixture
def effects(tmp_path):
    """What the desk team's tools have done so far."""
    path = tmp_path / "effects"
    return lambda: path.read_text("utf-8").splitlines() if path.exists() else []


class Command:
    """Runs `swarm`: the installed one, or the `quick` one of forking.py."""

    def __init__(self, quick):
        self.started, self.quick = [], quick

    def start(self, *arguments, quick=False, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [self.quick if quick else SWARM, *map(str, arguments)]
        self.started.append(subprocess.Popen(command, encoding="utf-8", **pipes | options))
        return self.started[-1]

    def __call__(self, *arguments, stdin="", code=0):
        process = self.start(*arguments, quick=True)
        out, err = process.communicate(stdin, timeout=300)
        assert "Traceback" not in err, err
        assert process.returncode == code, err
        return subprocess.CompletedProcess(arguments, code, out, err)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="session")
def quick():
    with quick_command(SWARM) as path:
        yield path


@pytest.fixture
def swarm(quick):
    command = Command(quick)
    yield command
    for process in command.started:
        process.kill()
        process.wait()
