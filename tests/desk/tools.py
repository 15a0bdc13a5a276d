"""Tools that leave a line in the file named by EFFECTS each time that they run."""

import os
import subprocess
import sys
import time
from pathlib import Path


def _effect(line):
    with Path(os.environ["EFFECTS"]).open("a", encoding="utf-8") as file:
        file.write(f"{line}\n")
    return f"{line} went through"


def pay(euros: int) -> str:
    """Pay a sum."""
    return _effect(f"pay {euros}")


def send_abroad(euros: int) -> str:
    """Send a sum abroad."""
    return _effect(f"send_abroad {euros}")


def locate(parcel: str) -> str:
    """Find a parcel."""
    return _effect(f"locate {parcel}")


def linger() -> str:
    """Take two minutes."""
    _effect("linger")
    time.sleep(120)
    return "lingered"


def chatter() -> str:
    """Print to standard output, here and in a child."""
    print("noise from the tool \x1b[31m")
    subprocess.run([sys.executable, "-c", "print('noise from its child')"], check=True)
    return "chattered"
