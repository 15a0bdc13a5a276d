"""A quick `swarm` command for the tests, since imports are nine tenths of a short command's time.

A server process does the imports once. The command is a small script that hands it the arguments, streams and
environment, and then passes signals on to the fork that does the work.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# None of these may read a setting as it is imported.
PRELOADED = (
    "anyio._backends._asyncio",
    "httpcore2",
    "langgraph.checkpoint.postgres",
    "langgraph.checkpoint.sqlite",
    "swarm.cli",
    "swarm.comparison.report.page",
    "swarm.graph.build",
    "swarm.graph.members.model.step",
    "swarm.models.openai.endpoint",
    "swarm.runtime.runtime",
    "swarm.server.main",
    "swarm.terminal.repl.interactive",
    "swarm.storage.backends.postgres",
    "swarm.runtime.turn",
)
# Python reads these as it starts, so a test that changes one gets the installed command.
AT_START = ("PYTHON", "LC_ALL", "LANG=")
SCRIPT = """#!{python} -IS
import json, os, signal, socket, sys

if sorted(text for item in os.environ.items() if (text := "=".join(item)).startswith({at_start})) != {settings}:
    os.execv({installed!r}, [{installed!r}, *sys.argv[1:]])
server = socket.socket(socket.AF_UNIX)
server.connect({address!r})
socket.send_fds(server, [b"."], [0, 1, 2])
server.sendall(json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\\n")
replies = server.makefile()
fork = int(replies.readline())
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: os.kill(fork, number))
sys.exit(int(replies.readline()))
"""


@contextmanager
def quick_command(installed):
    """The path of a program that behaves as `installed` does."""
    if sys.platform != "linux":
        yield installed
        return
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        script, address = Path(folder, "swarm"), f"{folder}/socket"
        settings = sorted(text for item in os.environ.items() if (text := "=".join(item)).startswith(AT_START))
        names = {"python": sys.executable, "at_start": AT_START, "settings": settings}
        script.write_text(SCRIPT.format(installed=installed, address=address, **names))
        script.chmod(0o700)
        listener.bind(address)
        listener.listen()
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)  # Forks keep its unseekable `sys.stderr`.
        with subprocess.Popen(command, pass_fds=[listener.fileno()], **pipes) as server:
            listener.close()
            yield str(script)
            server.kill()


def _serve(listener):
    gc.disable()
    for module in PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no zombies are left
    tests = os.getppid()
    listener.settimeout(5)
    while os.getppid() == tests:
        with suppress(TimeoutError), listener.accept()[0] as client:
            if not os.fork():
                listener.close()
                return _run_for(client)
    return None


def _run_for(client):
    """Returns in the fork that is to be the command. Its parent reports how it ends, and kills it with its client."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(client, 1, 3)[1]
    with client.makefile() as lines:
        job = json.loads(lines.readline())
    fork = os.fork()
    for place, stream in enumerate(streams):
        if not fork:
            os.dup2(stream, place)
        os.close(stream)
    if not fork:
        return job
    try:
        client.sendall(b"%d\n" % fork)
        threading.Thread(target=_kill_with, args=(client, psutil.Process(fork)), daemon=True).start()
        client.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))
    finally:
        os._exit(0)


def _kill_with(client, fork):
    with suppress(OSError):
        client.recv(1)
    with suppress(psutil.NoSuchProcess):
        fork.kill()


def _skip_teardown(codes):
    """Freeing the preloaded modules would copy every page of the fork, which takes longer than most commands."""
    if codes:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(codes[0])


def _main():
    codes = []
    atexit.register(_skip_teardown, codes)  # Registered before any import, so it runs last.
    if job := _serve(socket.socket(fileno=int(sys.argv[1]))):
        sys.argv, folder, environment = job
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        try:
            sys.modules["swarm.cli"].main()
        except SystemExit as leaving:
            if isinstance(leaving.code, int):
                codes.append(leaving.code)
            raise


if __name__ == "__main__":
    _main()
