"""The documents in a folder. They are listed before every lookup, so this must be quick."""

import os
import stat
from pathlib import Path

from swarm.support.errors import UsageError

MAX_FILES = 50_000
# Hidden files, and what Office, editors and Windows leave beside documents.
_HIDDEN_STARTS, _HIDDEN_ENDS = (".", "~$", "__MACOSX"), ("~", "Thumbs.db", "desktop.ini")

Stamp = tuple[int, int, int]  # A file's size, and when its content and its entry last changed.


def files_in(root: Path) -> tuple[dict[str, Stamp], dict[str, str]]:
    """Each file's stamp by its path from the root, and why each other path cannot be read. The root may be a file."""
    stamps: dict[str, Stamp] = {}
    problems: dict[str, str] = {}
    if root.is_file():
        status = root.stat()
        return {root.name: (status.st_size, status.st_mtime_ns, status.st_ctime_ns)}, problems
    folders = [""]
    for folder in folders:
        try:
            with os.scandir(root / folder) as listing:
                entries = list(listing)
        except OSError as error:
            if not folder:
                raise UsageError(f"The knowledge in {root} cannot be read: {error.strerror}.") from error
            problems[folder] = f"{folder} cannot be read: {error.strerror}."
            continue
        for entry in entries:
            if entry.name.startswith(_HIDDEN_STARTS) or entry.name.endswith(_HIDDEN_ENDS):
                continue
            name = folder + entry.name
            try:
                status = entry.stat()
                if entry.is_symlink() and (why := _why_not_followed(root, folder, entry)):
                    problems[name] = f"{name} is left out: it is a link {why}."
                elif stat.S_ISREG(status.st_mode):
                    stamps[name] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
                elif stat.S_ISDIR(status.st_mode):
                    folders.append(f"{name}/")
            except OSError as error:
                problems[name] = f"{name} cannot be read: {error.strerror}."
        if len(stamps) + len(folders) > MAX_FILES:
            raise UsageError(f"{root} has over {MAX_FILES:,} files. Name a smaller folder, or use a retriever.")
    return stamps, problems


def _why_not_followed(root: Path, folder: str, link: os.DirEntry[str]) -> str:
    target = Path(link.path).resolve()
    if not target.is_relative_to(root):
        return "that leads out of the folder"
    # Kubernetes mounts each file as a link into a hidden folder, so a link within the folder is followed.
    passed = (above.resolve() for above in (root / folder, *(root / folder).parents))
    return "to a folder that holds it" if link.is_dir() and target in passed else ""
