"""Knowing that a large folder is unchanged without asking after each file, by Linux's inotify.

The kernel queues an event before the write returns. A library that watches from a thread would tell of it too late
for a turn that follows at once.
"""

import ctypes
import os
import select
import sys
import weakref
from pathlib import Path

# On any other file system, such as NFS or a folder shared with a virtual machine, an edit may raise no event.
_LOCAL = {"ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"}
_ANY_CHANGE = 0xFC6  # modify, attrib, moved from and to, create, delete, delete self, move self


class Watch:
    """It vouches for the paths that were added, until the first change. If it cannot watch one, it vouches for none."""

    def __init__(self, root: Path) -> None:
        self._root, self._complete = root, False
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            try:
                mounts = Path("/proc/self/mountinfo").read_text("utf-8", "replace").splitlines()
                self._inode = root.stat().st_ino
            except OSError:
                return
            self._devices = {line.split()[2] for line in mounts if line.partition(" - ")[2].split()[0] in _LOCAL}
            if (descriptor := self._libc.inotify_init1(os.O_CLOEXEC)) >= 0:
                weakref.finalize(self, os.close, descriptor)
                self._descriptor, self._events, self._complete = descriptor, select.poll(), True
                self._events.register(descriptor, select.POLLIN)

    def add(self, path: Path) -> None:
        """Call it before the path is examined."""
        if self._complete:
            self._complete = False
            device = path.stat().st_dev
            self._complete = (
                f"{os.major(device)}:{os.minor(device)}" in self._devices
                and self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), _ANY_CHANGE) >= 0
            )

    def unchanged(self) -> bool:
        try:  # Replacing a folder above the root raises no event.
            return self._complete and not self._events.poll(0) and self._root.stat().st_ino == self._inode
        except OSError:
            return False
