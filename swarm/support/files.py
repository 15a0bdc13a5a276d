"""Paths as users type them, text files however an editor saved them, and settings from the environment."""

import io
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from swarm.support.errors import UsageError

MAX_SETTINGS_BYTES = 2_000_000


def path_named(name: str | os.PathLike[str]) -> Path:
    """A path, with ~ expanded, at which a file is or could be."""
    try:
        path = Path(name).expanduser()
        with suppress(FileNotFoundError):
            path.stat()
    except (OSError, RuntimeError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise UsageError(f"The path {os.fspath(name)} cannot be used: {cause}. Choose another.") from None
    return path


def path_in(folder: Path, name: str | os.PathLike[str]) -> Path:
    """A path relative to `folder`, with ~ expanded."""
    return folder / os.path.expanduser(name)  # noqa: PTH111 - Path.expanduser raises for an unknown user


def is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, this does not raise for a name that is too long or a folder that cannot be read."""
    return os.path.isfile(path)  # noqa: PTH113


def decode(data: bytes) -> str | None:
    """The text in these bytes, whatever its encoding. None if they are not text."""
    from chardet import EncodingEra, detect

    found = detect(data, encoding_era=EncodingEra.MODERN_WEB, prefer_superset=True, max_bytes=len(data) + 1)
    return data.decode(found["encoding"], errors="replace") if found["encoding"] else None


def read_text(path: Path, limit: int = MAX_SETTINGS_BYTES) -> str:
    """The file's text with "\\n" line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    if len(data) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit // 1_000_000} MB.")
    if (text := decode(data)) is None or "\0" in text:
        raise UsageError(f"{path} is not a text file. Save it as UTF-8.")
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff"))


def open_text(stream: Any) -> io.TextIOWrapper:
    """A buffered pipe as text. Only its start can be examined, so it must be Unicode. PowerShell sends UTF-16."""
    from chardet import detect

    unicode = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    found = detect(stream.peek(), include_encodings=unicode, no_match_encoding="utf-8")
    return io.TextIOWrapper(stream, found["encoding"] or "utf-8", errors="replace")


def load_env(path: Path = Path(".env")) -> None:
    """Set the variables of a .env file that the environment leaves unset or empty."""
    if not path.exists() or path.is_dir():  # a folder of this name is usually a virtual environment
        return
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(path)
    for binding in parse_stream(io.StringIO(text)):
        # Accept a bare variable name, but refuse an API key that was pasted without `NAME=`.
        form = r"\w+" if binding.value is None else r"[\w.-]+"
        if binding.error or (binding.key and not re.fullmatch(form, binding.key, re.ASCII)):
            # The line is not quoted, since it may hold a key.
            written = binding.original.string
            line = binding.original.line + written[: len(written) - len(written.lstrip())].count("\n")
            raise UsageError(f"{path}: line {line} is not of the form NAME=value. Look for a stray quote or character.")
    for name, value in dotenv_values(stream=io.StringIO(text)).items():
        if value and not setting(name):
            os.environ[name] = os.fsdecode(value.encode())  # whatever the locale can encode


def setting(name: str) -> str | None:
    """An environment variable, without stray spaces. An empty one counts as unset."""
    return os.environ.get(name, "").strip() or None


def data_folder() -> Path:
    """Where the user's threads and history are kept. It may not exist yet."""
    from platformdirs import user_data_path

    return user_data_path("ringswarm", appauthor=False)


def write_whole(path: Path, text: str) -> None:
    """Write or replace a file. If that fails, the old one stays as it was."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error


def write_new(path: Path, text: str, private: bool = True) -> None:
    """Write a file that does not exist yet."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists, and was not changed. Choose another name.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error
