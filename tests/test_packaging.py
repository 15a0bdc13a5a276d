"""The product, installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.helpers.postgres import free_port
from tests.helpers.provider import hand, tool

ROOT = Path(__file__).parents[1]
PRINT_HINT = (
    "from swarm.support.install import install_command; print('Install it with:', install_command('iniconfig>=2'))"
)
pytestmark = pytest.mark.installs


def run(*command, code=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done


def follow_hint(message):
    run("sh", "-c", message.partition("Install it with: ")[2])


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_chats_and_names_its_extras(provider, tmp_path, source):
    uv = shutil.which("uv") or os.environ["UV"]
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(uv, "build", "--out-dir", "dist", ROOT)
        [package] = Path("dist").glob("*.whl")
        assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(package).namelist()} == {
            "swarm",
            "ringswarm",
        }
    run(uv, "venv", "--python", sys.executable, "empty")
    run(uv, "pip", "install", "--python", "empty", package)
    files = (path for path in Path("empty").rglob("*") if not path.is_symlink() and path.suffix != ".pyc")
    assert sum(path.stat().st_size for path in files if path.is_file()) <= 370_000_000
    oslo = "from swarm.tools.builtin import get_time; print(get_time('Oslo'))"
    assert "Oslo, Norway" in run("empty/bin/python", "-c", oslo).stdout
    swarm = tmp_path / "empty/bin/swarm"
    del os.environ["SWARM_TEAM"]
    replies = iter(
        [
            hand("calculator"),
            tool("calculate", expression="0.1 + 0.2"),
            hand("coder"),
            tool("check_code", code="import os"),
        ]
    )
    provider.rule = lambda seen: next(replies, "Done")
    assert json.loads(run(swarm, "ask", "Go", "--json").stdout)["path"] == ["triage", "calculator", "coder"]
    assert "0.3" in provider.requests[-1].text
    assert "F401" in provider.requests[-1].text
    run(swarm, "init")
    run(swarm, "compare", "--team", "team.toml", "--limit", "1", "--html", "report.html")
    assert "needs the server extra" in run("empty/bin/python", "-c", "import swarm.asgi", code=1).stderr
    follow_hint(run(swarm, "serve", code=2).stderr)
    run(tmp_path / "empty/bin/python", "-c", "import starlette, uvicorn")
    listing = (swarm, "threads", "list", "--db", f"postgresql://127.0.0.1:{free_port()}/x")
    os.environ["PATH"] = os.defpath  # a machine without uv, and an environment without pip
    os.environ.pop("UV", None)
    follow_hint(run(*listing, code=2).stderr)
    assert "cannot be used" in run(*listing, code=1).stderr
    follow_hint(run(tmp_path / "empty/bin/python", "-c", PRINT_HINT).stdout)  # by now it has pip
    run(tmp_path / "empty/bin/python", "-c", "import iniconfig")


def test_what_a_hint_installs_in_a_clone_is_there_for_the_next_run():
    run("git", "clone", ROOT, "clone")
    uv_run = (shutil.which("uv") or os.environ["UV"], "run", "--project", "clone", "--no-dev", "--no-compile-bytecode")
    follow_hint(run(*uv_run, "swarm", "serve", code=2).stderr)
    run(*uv_run, "python", "-c", "import starlette, uvicorn")
