"""The network itself: tokens in, the next token's logits out, with attention's keys and values kept between calls."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarm.models.embedded.inference.files import CONFIG, GRAPH, TOKEN_VECTORS
from swarm.models.embedded.inference.libraries import open_session
from swarm.support.errors import ModelError

# A request can be cancelled between batches.
BATCH = 48
SAVED_BYTES = 1_500_000_000
WORTH_SAVING = 24
# Memory for the attention cache of the text after each opening, so that returning to an agent reads only new tokens.
TAIL_BYTES = 300_000_000

Logits = NDArray[np.float32]


class Decoder:
    """Not safe to share between threads. `check` is called between batches, and may raise to stop the work."""

    def __init__(self, folder: Path, check: Callable[[], None] = lambda: None, context: int = 2048) -> None:
        self._check, self._context = check, context
        self._saved = folder / "prompts"
        self._session = open_session(folder / GRAPH)
        try:
            config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
            self._vectors = np.load(folder / TOKEN_VECTORS, mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise ModelError(f"Could not load the model in {folder}: {error}. Delete that folder.") from error
        width = config["hidden_size"] // config["num_attention_heads"]
        shape = (2 * config["num_hidden_layers"], 1, config["num_key_value_heads"], context, width)
        self._cache = np.zeros(shape, np.float32)
        self._logits = np.zeros((1, 1, config["vocab_size"]), np.float32)
        self._held: list[int] = []
        self._opening: tuple[int, ...] = ()
        self._tails: dict[tuple[int, ...], tuple[list[int], NDArray[np.float16]]] = {}
        self._binding = self._session.io_binding()
        self._binding.bind_output("logits", "cpu", 0, np.float32, self._logits.shape, self._logits.ctypes.data)
        for number, part in enumerate(self._cache):
            # With past and present in one buffer, attention appends in place, and going back is only a shorter length.
            self._binding.bind_input(f"past{number}", "cpu", 0, np.float32, part.shape, part.ctypes.data)
            self._binding.bind_output(f"present{number}", "cpu", 0, np.float32, part.shape, part.ctypes.data)

    def logits(self, tokens: Sequence[int]) -> Logits:
        """The scores of the token after `tokens`. Only what differs from the last call is computed."""
        if not 0 < len(tokens) <= self._context:
            raise ValueError(f"A prompt must have 1 to {self._context} tokens, not {len(tokens)}.")
        del self._held[min(self.shared(tokens), len(tokens) - 1) :]
        while len(self._held) < len(tokens):
            self._check()
            self._feed(tokens[len(self._held) : len(self._held) + BATCH])
        return self._logits.ravel().copy()

    def switch(self, opening: Sequence[int]) -> None:
        """Begin with a fixed opening, and with what followed it the last time, if that is still in memory."""
        if (wanted := tuple(opening)) == self._opening and self.shared(wanted) == len(wanted):
            return
        start = len(self._opening)
        if self.shared(self._opening) == start and len(self._held) - start >= WORTH_SAVING:
            kept = self._cache[:, :, :, start : len(self._held)].astype(np.float16)
            self._tails[self._opening] = self._held[start:], kept
            while sum(tail.nbytes for _, tail in self._tails.values()) > TAIL_BYTES:
                del self._tails[next(iter(self._tails))]
        self._opening = wanted
        self.recall(wanted)
        if (tail := self._tails.pop(wanted, None)) and self.shared(wanted) == len(wanted):
            self._held[len(wanted) :] = tail[0]
            self._cache[:, :, :, len(wanted) : len(self._held)] = tail[1]

    def recall(self, tokens: Sequence[int], start: int = 0) -> None:
        """Begin with a fixed opening of many prompts, which is computed once and then read from disk.

        The first `start` tokens are an opening that has just been recalled, and are not saved again.
        """
        if len(tokens) - max(self.shared(tokens), start) < WORTH_SAVING:
            return
        path = self._saved / f"{hashlib.sha256(np.array([start, *tokens], np.int32).tobytes()).hexdigest()[:32]}.npy"
        if self.shared(tokens) < start:
            self.logits(tokens[:start])
        if self._restore(path, tokens, start):
            return
        self.logits(tokens)
        # Saving only speeds up later runs, so ignore a full or read-only disk.
        with suppress(OSError):
            self._save(path, start, len(tokens))

    def shared(self, tokens: Sequence[int]) -> int:
        """How many of these tokens, from the first on, have already been computed."""
        pairs = enumerate(zip(self._held, tokens, strict=False))
        return next((at for at, (held, wanted) in pairs if held != wanted), min(len(self._held), len(tokens)))

    def _feed(self, tokens: Sequence[int]) -> None:
        total = len(self._held) + len(tokens)
        inputs = {
            "vectors": (self._vectors[list(tokens)].astype(np.uint32) << 16).view(np.float32)[None],
            "last": np.array([total - 1], np.int32),
            "total": np.array(total, np.int32),
        }
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._session.run_with_iobinding(self._binding)
        self._held.extend(tokens)

    def _restore(self, path: Path, tokens: Sequence[int], start: int) -> bool:
        try:
            saved = np.load(path, mmap_mode="r")
            del self._held[start:]
            self._cache[:, :, :, start : len(tokens)] = saved
        except (OSError, ValueError, EOFError):
            return False
        self._held.extend(tokens[start:])
        with suppress(OSError):
            os.utime(path)
        return True

    def _save(self, path: Path, start: int, end: int) -> None:
        # The files are derived from a team's prompts, which may be private.
        self._saved.mkdir(mode=0o700, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.draft")
        try:
            with draft.open("wb") as file:
                np.save(file, self._cache[:, :, :, start:end].astype(np.float16))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        room = SAVED_BYTES
        for saved in sorted(self._saved.iterdir(), key=lambda entry: entry.stat().st_mtime, reverse=True):
            room -= saved.stat().st_size
            if room < 0:
                saved.unlink()
