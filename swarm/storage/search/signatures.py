"""A thread's signature: a Bloom filter of every run of one to four characters within its words.

A thread can hold a search word only if its signature has all of that word's bits. Signatures are stored, so other
constants here would need a new index.
"""

from collections.abc import Iterable, Sequence
from typing import Any

MOST_BITS = 2**18
FEWEST_BITS = 2**10
_MOST_SET = 0.36  # the share of set bits up to which a signature is halved
# By the length of a run. A short word has only one run to be told by, so a short run sets more bits.
_BITS_A_RUN = {1: 8, 2: 4, 3: 3, 4: 3}
_RUNS_A_WORD = 4
_ODD = 0x9E3779B97F4A7C15
_64_BITS = 2**64 - 1


def bits_of(word: str) -> set[int]:
    """The bits of a few runs that are spread over a word. In a smaller signature, take them modulo its size."""
    length = min(len(word), max(_BITS_A_RUN))
    starts = {(len(word) - length) * step // (_RUNS_A_WORD - 1) for step in range(_RUNS_A_WORD)}
    bits: set[int] = set()
    for start in starts:
        run = 0
        for character in word[start : start + length]:
            run = _mix(run + ord(character))
        bits.update(_bits_of_run(run, length))
    return bits


def signature_of(texts: Iterable[str]) -> bytes:
    """Of folded texts. Its size is a power of two, and grows with the number of different words."""
    import numpy as np  # only a search that updates the index pays for it

    words = " ".join(set(" ".join(texts).split()))
    characters = np.frombuffer(words.encode("utf-32-le"), "<u4").astype(np.uint64)
    runs, in_a_word = np.zeros_like(characters), np.ones(len(characters), bool)
    found = np.zeros(MOST_BITS, bool)
    for length in _BITS_A_RUN:
        last = characters[length - 1 :]
        runs, in_a_word = _mix(runs[: len(last)] + last), in_a_word[: len(last)] & (last != ord(" "))
        for bits in _bits_of_run(runs[in_a_word], length):
            found[bits.view(np.int64)] = True
    while (half := len(found) // 2) >= FEWEST_BITS:
        if np.count_nonzero(halved := found[:half] | found[half:]) > _MOST_SET * half:
            break
        found = halved
    return np.packbits(found).tobytes()


def side_by_side(before: bytes, signatures: Sequence[bytes]) -> bytes:
    """A matrix with a row for each bit and a column for each signature, after the columns of the matrix `before`.

    A row is a little-endian number, padded to whole bytes.
    """
    import numpy as np

    size = len(signatures[0]) * 8
    added = np.zeros(((len(signatures) + 7) // 8, size), np.uint8)
    for column, signature in enumerate(signatures):
        added[column // 8] |= np.unpackbits(np.frombuffer(signature, np.uint8)) * np.uint8(1 << column % 8)
    return np.hstack([np.frombuffer(before, np.uint8).reshape(size, len(before) // size), added.T]).tobytes()


def _bits_of_run(run: Any, length: int) -> list[Any]:
    """Like `_mix`, it takes a number or an array of them."""
    return [((run * pow(_ODD, n + 2, 2**64)) & _64_BITS) >> 46 for n in range(_BITS_A_RUN[length])]


def _mix(value: Any) -> Any:
    value = (value * _ODD) & _64_BITS
    return value ^ (value >> 29)
