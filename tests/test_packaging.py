"""The product, installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from provider import hand, tool

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.installs


def run(*command, code=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done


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
    assert "ringswarm[server]" in run(swarm, "serve", code=2).stderr
    assert "ringswarm[postgres]" in run(swarm, "threads", "list", "--db", "postgresql://127.0.0.1/x", code=2).stderr
