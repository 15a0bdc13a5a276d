"""Reading the text files that users write, however their editor saved them."""

import codecs
import io
import os
import re
from pathlib import Path
from typing import Any

from swarm.support.errors import UsageError

MAX_SETTINGS_BYTES = 2_000_000
# UTF-32's little-endian mark begins with UTF-16's.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def read_text(path: Path, limit: int = MAX_SETTINGS_BYTES, legacy: str | None = None) -> str:
    """The file's text with "\\n" line ends. `legacy` is the encoding to assume when it is not Unicode."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    if len(data) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit // 1_000_000} MB.")
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if not legacy:
            line = data.count(b"\n", 0, error.start) + 1
            raise UsageError(f"{path}: line {line} is not valid {encoding.upper()}. Save the file as UTF-8.") from None
        text = data.decode(legacy, errors="replace")
    if "\0" in text:
        raise UsageError(f"{path} holds NUL characters, so it is not a text file. Save it as UTF-8.")
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff"))


def open_text(stream: Any) -> io.TextIOWrapper:
    """A buffered pipe as text. Windows PowerShell sends UTF-16."""
    encoding = _encoding_of(stream.peek(4))
    return io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, errors="replace")


def _encoding_of(data: bytes) -> str:
    unmarked = "utf-8" if b"\0" not in data[:2] else "utf-16-be" if data[0] == 0 else "utf-16-le"
    return next((name for mark, name in _MARKS if data.startswith(mark)), unmarked)


def load_env(path: Path = Path(".env")) -> None:
    """Set the variables of a .env file that the environment leaves unset or empty."""
    if not path.exists() or path.is_dir():  # a folder of this name is usually a virtual environment
        return
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(path)
    for binding in parse_stream(io.StringIO(text)):
        # A name may stand alone, but a key that was pasted without its name may not.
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
