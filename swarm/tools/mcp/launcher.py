"""Runs an MCP server, and ends it if its client is killed: `python launcher.py CLIENT_PID COMMAND...`.

A killed client cannot clean up, and a server that is busy or careless does not notice that its input has closed.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress


def main(client: int, command: list[str]) -> int:
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        print(f"{command[0]} cannot be run: {error.strerror}.", file=sys.stderr)
        return 127
    # Only the server may hold the pipes, so that the client sees them close when it dies.
    os.close(0)
    os.close(1)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while os.getppid() == client:
        with suppress(subprocess.TimeoutExpired):
            return server.wait(0.25)
    # The SDK makes this process the leader of a new group, which holds only the server and its children.
    for ending in (signal.SIGTERM, signal.SIGKILL):
        time.sleep(1)
        os.killpg(os.getpid(), ending)
    return 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
