"""Checks that the numbers, names and links in what the model writes are those of its source."""

import re
from collections.abc import Iterable, Iterator

from swarm.models.embedded.conversation import URL

NUMBER = re.compile(r"\d+(?:\.\d+)?")


def faithful(pieces: Iterable[str], source: str, otherwise: str) -> Iterator[str]:
    """The text, word by word. At a number or link that `source` lacks, it breaks off and gives `otherwise`."""
    known = roundings(source)
    said = False
    for word in _words(pieces):
        links = [link.rstrip(".,;:)]") for link in URL.findall(word)]
        if not (numbers(word) <= known and all(link in source for link in links)):
            yield f" …\n\n{otherwise}" if said else otherwise
            return
        said = True
        yield word
    if not said:
        yield otherwise


def holds(text: str, source: str) -> bool:
    """Whether a text has no number that its source lacks."""
    return all(numbers(word) <= roundings(source) for word in text.split())


def names_only(sentence: str, source: str) -> bool:
    """Whether a sentence has no name that its source lacks."""
    return all(name.casefold() in source.casefold() for name in re.findall(r"(?<=[ \[])[A-Z][a-z]+", sentence))


def _words(pieces: Iterable[str]) -> Iterator[str]:
    held = ""
    for piece in pieces:
        if piece[0].isspace() and held.strip():
            yield held
            held = ""
        held += piece
    if held.strip():
        yield held


def numbers(text: str) -> set[str]:
    figures = NUMBER.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)) + NUMBER.findall(text) * (" " in text.strip())
    return {(figure.rstrip("0").rstrip(".") if "." in figure else figure).lstrip("0") for figure in figures}


def roundings(text: str) -> set[str]:
    """The numbers in a text, and each with fewer decimals."""
    fractions = (float(number) for number in numbers(text) if "." in number and len(number) < 40)
    return numbers(text) | numbers(" ".join(f"{number:.{places}f}" for number in fractions for places in range(5)))
