"""Locks on files, which end when their process does."""

import os
import sys
from contextlib import suppress
from functools import partial
from io import FileIO
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl


def lock_file(path: Path) -> FileIO | None:
    """The file, open and locked, or None if another holds its lock."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    while True:
        file = FileIO(path, "a", opener=partial(os.open, mode=0o600))
        try:
            if sys.platform == "win32":
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the file since it was opened, and a lock on that file excludes nobody.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        except (BlockingIOError, PermissionError):
            file.close()
            return None
        except FileNotFoundError:
            pass
        file.close()


def remove_lock_file(file: FileIO) -> None:
    """Release a lock. The file goes while it is still locked, so that no one can have taken it over."""
    with file, suppress(OSError):
        if sys.platform == "win32":
            file.close()  # Windows removes only a file that nobody has open, which is just as safe.
        Path(str(file.name)).unlink()
