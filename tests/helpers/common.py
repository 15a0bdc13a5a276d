"""What most tests need: the desk team, a key, the command, and waiting."""

import ssl
import sys
import time
from pathlib import Path

DESK = Path(__file__).parents[1] / "desk" / "team.toml"
KEY = "sk-test-key-of-a-realistic-length"
SWARM = str(Path(sys.executable).with_name("swarm"))
# For clients of plain HTTP. Without it, each new client loads all the system's certificates.
NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def until(condition, seconds=120):
    """Wait for something that another thread or process brings about."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
