"""Finding the passages of a company's own documents that bear on a request."""

from typing import NamedTuple

WORDS_ALONE = "The knowledge is searched by its words alone, since the encoder cannot be loaded."


class Passage(NamedTuple):
    """`file` is its document's path within the folder, and `url` where a customer can read that."""

    text: str
    file: str = ""
    title: str = ""
    url: str | None = None
