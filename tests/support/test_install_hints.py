"""A hint fits the environment that prints it. test_packaging.py runs the hints."""

import sys

from swarm.support import install
from swarm.support.install import extra_command, install_command


def test_an_extra_is_named_by_its_own_packages():
    command = extra_command("server")
    assert ("starlette" in command, "uvicorn" in command) == (True, True)
    assert not any(other in command for other in ("ringswarm[", "psycopg", "langgraph"))


def test_pipx_injects_into_its_own_environment(tmp_path, monkeypatch):
    (tmp_path / "pipx_metadata.json").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert install_command("a>=1") == f"pipx inject {tmp_path.name} 'a>=1'"


def test_windows_gets_the_quoting_of_its_shell(monkeypatch):
    monkeypatch.setattr(install, "find_spec", lambda name: True)
    monkeypatch.setattr(sys, "executable", r"C:\My Files\python.exe")
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setenv("PROMPT", "$P$G")
    for_cmd = r'"C:\My Files\python.exe" -m pip install "a<2,>=1"'
    assert install_command("a<2,>=1") == for_cmd
    monkeypatch.delenv("PROMPT")
    assert install_command("a<2,>=1") == f"& {for_cmd}"
