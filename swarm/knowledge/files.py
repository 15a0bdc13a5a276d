"""The documents in a folder. They are listed before every lookup, so this must be quick."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from swarm.support.errors import UsageError

MAX_FILES = 50_000
# Hidden files, and what Office, editors and Windows leave beside documents.
_HIDDEN_STARTS, _HIDDEN_ENDS = (".", "~$", "__MACOSX"), ("~", "Thumbs.db", "desktop.ini")

Stamp = tuple[int, int, int]  # A file's size, and when its content and its entry last changed.
NO_STAMP = (-1, 0, 0)


def files_in(root: Path, watch: Callable[[Path], None] = lambda path: None) -> tuple[dict[str, Stamp], dict[str, str]]:
    """Each file's stamp by its path from the root, and why each other path cannot be read. The root may be a file.

    `watch` is given each folder, and each file that could also be edited through another folder.
    """
    stamps: dict[str, Stamp] = {}
    problems: dict[str, str] = {}
    if root.is_file():
        status = root.stat()
        return {root.name: (status.st_size, status.st_mtime_ns, status.st_ctime_ns)}, problems
    folders = [""]
    for folder in folders:
        try:
            watch(root / folder)
            with _listing(root / folder) as entries:
                for entry in entries:
                    if (name := entry.name).startswith(_HIDDEN_STARTS) or name.endswith(_HIDDEN_ENDS):
                        continue
                    try:
                        status = entry.stat()
                        if entry.is_symlink() or (status.st_nlink > 1 and entry.is_file()):
                            watch(root / folder / name)
                            status = (root / folder / name).stat()
                    except OSError as error:
                        problems[folder + name] = f"{folder}{name} cannot be read: {error.strerror}."
                        continue
                    if entry.is_symlink() and (why := _why_not_followed(root, root / folder / name)):
                        problems[folder + name] = f"{folder}{name} is left out: it is a link {why}."
                    elif entry.is_file():
                        stamps[folder + name] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
                    elif entry.is_dir():
                        folders.append(f"{folder}{name}/")
        except OSError as error:
            if not folder:
                raise UsageError(f"The knowledge in {root} cannot be read: {error.strerror}.") from error
            problems[folder] = f"{folder} cannot be read: {error.strerror}."
        if len(stamps) + len(folders) > MAX_FILES:
            raise UsageError(f"{root} has over {MAX_FILES:,} files. Name a smaller folder, or use a retriever.")
    return stamps, problems


def digest_of(root: Path) -> str:
    """Of the names and contents of the files, whatever their line ends, which Git may change."""
    digest = hashlib.sha256()
    for name in sorted(files_in(root)[0]):
        with suppress(OSError):
            digest.update(os.fsencode(name) + b"\0" + path_of(root, name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


def path_of(root: Path, name: str) -> Path:
    return root / name if root.is_dir() else root


@contextmanager
def _listing(folder: Path) -> Iterator[Iterator[os.DirEntry[str]]]:
    """Through a descriptor, which spares the system the whole path for each file. Windows has none for folders."""
    with ExitStack() as stack:
        place: Path | int = folder
        if os.scandir in os.supports_fd:
            stack.callback(os.close, place := os.open(folder, os.O_RDONLY))
        yield stack.enter_context(os.scandir(place))


def _why_not_followed(root: Path, link: Path) -> str:
    """Kubernetes mounts each file as a link into a hidden folder, so a link within the folder is followed."""
    if not (target := link.resolve()).is_relative_to(root):
        return "that leads out of the folder"
    return "to a folder that holds it" if link.is_dir() and target in map(Path.resolve, link.parents) else ""
