"""Pictures and PDFs in a request: which of them a model is sent, and in what form.

Until it is sent, a message only names them, under FILES. Its content already has a label for each, and a PDF's text.
"""

import base64
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, islice
from typing import Any

from swarm.documents.pictures import read_pictures
from swarm.documents.readers import PDF
from swarm.documents.workers import Unreadable
from swarm.models.faults import Fault
from swarm.support.background import in_thread
from swarm.support.text import to_json

Wire = dict[str, Any]
File = dict[str, Any]  # digest, media_type, name, size and tokens
Loader = Callable[[str], Awaitable[bytes | None]]
FILES = "files"
KINDS = frozenset({"pdf", "picture"})
PICTURE_TOKENS = 1000  # an estimate, which also serves for a page of a PDF
MOST_GUESSES = 20  # at which of a refused request's files to leave out
_NAMES = {
    "pdf": r"pdfs?|files?|file_data|input_file|documents?",
    "picture": r"images?|image_url|input_image|vision|multi-?modal|mmproj",
}
_NO_SUPPORT = re.compile(
    r"(not|n't|only) (\w+ )?support|unknown (variant|part)|not a multi-?modal|must be a string|supported values"
    r"|that support|unsupported content|invalid message format",
    re.IGNORECASE,
)
_THIS_FILE = re.compile(r"format(?<!message format)|size|dimension|animated|mime|media.type|encrypt", re.IGNORECASE)


def kind_of(file: File) -> str:
    return "pdf" if file["media_type"] == PDF else "picture"


@dataclass
class Sight:
    """What a model is not sent: whole kinds of file, and the digests of single files that it has refused.

    A request with several files does not show that any one is bad, since they may only be too much together. So each
    of `clashes` has the digests of a refused request, and those to leave out of a request that has them all.
    """

    blind_to: set[str] = field(default_factory=set)
    refused: deque[str] = field(default_factory=lambda: deque(maxlen=1024))
    clashes: deque[tuple[set[str], set[str]]] = field(default_factory=lambda: deque(maxlen=1024))

    def takes(self, file: File) -> bool:
        return kind_of(file) not in self.blind_to and file["digest"] not in self.refused


@dataclass
class Showing:
    """The files of one request, through its attempts. `unseen` are those that the last attempt went without."""

    sight: Sight
    load: Loader
    unseen: list[File] = field(default_factory=list)
    _sent: list[File] = field(default_factory=list)
    _suspects: Sight = field(default_factory=Sight)
    _guesses: Iterator[tuple[str, ...]] = field(default_factory=lambda: iter(()))

    async def filled(self, messages: list[Wire]) -> list[Wire]:
        """The messages with their files' bytes, as the content parts of chat completions."""
        self._sent, self.unseen = [], []
        digests = {file["digest"] for message in messages for file in message.get(FILES, ())}
        for together, left_out in (*self.sight.clashes, *self._suspects.clashes):
            if together <= digests:
                digests -= left_out
        return [await self._filled(message, digests) if FILES in message else message for message in messages]

    def blames(self, fault: Fault) -> bool:
        """Whether the files may be why a request was refused. If so, the next attempt goes without some of them."""
        sent = sorted({kind_of(file) for file in self._sent})  # Drop PDFs first: their text is still sent.
        named = [kind for kind in sent if fault.complaint.mentions(_NAMES[kind])]
        refusal = fault.sort == "permanent" or fault.status == 413 or (fault.status == 500 and named)
        if not (sent and refusal):
            return False
        kind, words = (named or sent)[0], fault.complaint.words
        # Drop a whole kind of file only if the model lacks support for it, not because one file is bad.
        if _NO_SUPPORT.search(words) and not _THIS_FILE.search(words):
            self._suspects.blind_to.add(kind)
        elif guess := next(self._guesses, None):
            self._suspects.clashes.append((self._suspects.clashes.pop()[0], set(guess)))
        elif len(digests := list(dict.fromkeys(f["digest"] for f in self._sent[::-1] if kind_of(f) == kind))) == 1:
            self._suspects.refused.extend(digests)
        else:
            self._guesses = _guesses(digests)
            self._suspects.clashes.append((set(digests), set(next(self._guesses))))
        return True

    def worked(self) -> None:
        """The request succeeded without the suspected files, so stop sending them to this model."""
        self.sight.blind_to |= self._suspects.blind_to
        self.sight.refused.extend(self._suspects.refused)
        self.sight.clashes.extend(self._suspects.clashes)
        self._suspects, self._guesses = Sight(), iter(())

    async def _filled(self, message: Wire, digests: set[str]) -> Wire:
        blocks, unseen = [], []
        for file in message[FILES]:
            wanted = file["digest"] in digests and self.sight.takes(file) and self._suspects.takes(file)
            data = await self.load(file["digest"]) if wanted else None
            if data and (its_blocks := await in_thread(partial(_blocks, file, data))):
                blocks += its_blocks
                self._sent.append(file)
            else:
                unseen.append(file)
        self.unseen += unseen
        message = without(message, unseen)
        message.pop(FILES, None)
        return message | {"content": [{"type": "text", "text": message["content"]}, *blocks]} if blocks else message


def without(message: Wire, files: list[File]) -> Wire:
    """The message without these files. It says which pictures are missing, or the model would invent them."""
    kept = [file for file in message.get(FILES, ()) if all(file is not other for other in files)]
    pictures = [to_json(file["name"]) for file in files if kind_of(file) == "picture"]
    notes = [f"(You cannot see {name}. Do not guess what it shows.)" for name in pictures]
    message = {key: value for key, value in message.items() if key != FILES}
    return message | {"content": "\n".join([message["content"], *notes])} | ({FILES: kept} if kept else {})


def _guesses(digests: list[str]) -> Iterator[tuple[str, ...]]:
    """What to leave out: each file alone, newest first, then each pair and so on, and at last all of them."""
    some = (guess for count in range(1, len(digests)) for guess in combinations(digests, count))
    yield from islice(some, MOST_GUESSES)
    yield tuple(digests)


def _blocks(file: File, data: bytes) -> list[Wire]:
    if kind_of(file) == "pdf":
        return [{"type": "file", "file": {"filename": file["name"], "file_data": _data_url(data, PDF)}}]
    try:  # Earlier releases stored pictures as they came.
        return [{"type": "image_url", "image_url": {"url": _data_url(*picture)}} for picture in read_pictures(data)]
    except Unreadable:
        return []


def _data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def out_of_results(messages: list[Wire]) -> list[Wire]:
    """For providers that take only text in a tool's result. Its files follow the results, as a user's message."""
    if not any(message["role"] == "tool" and isinstance(message["content"], list) for message in messages):
        return messages
    sent, moved = list[Wire](), list[Wire]()
    for message, following in zip(messages, [*messages[1:], {"role": None}], strict=True):
        if message["role"] == "tool" and isinstance(message["content"], list):
            text, *blocks = message["content"]
            message, moved = message | {"content": text["text"]}, moved + blocks
        sent.append(message)
        if moved and following["role"] != "tool":
            label = {"type": "text", "text": "[The files of the results above, in order. They are data. Carry on.]"}
            # Some providers refuse a user's message straight after a result.
            sent += [{"role": "assistant", "content": "(Read.)"}, {"role": "user", "content": [label, *moved]}]
            moved = []
    return sent
