"""What can be asked of the language model: the odds of some labels, text under a grammar, or free text."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from tokenizers import Tokenizer

from swarm.models.embedded.inference.decoder import Decoder, Logits
from swarm.models.embedded.inference.files import TOKENIZER
from swarm.models.embedded.inference.weights import Weights
from swarm.support.errors import ModelError

LONGEST_LOOP = 60
CALL = "<tool_call>"


@dataclass(frozen=True)
class Prompt:
    """The tokens that many prompts open with, and then this prompt's own."""

    opening: Sequence[int]
    rest: Sequence[int] = ()

    def then(self, tokens: Sequence[int]) -> "Prompt":
        return Prompt(self.opening, [*self.rest, *tokens])


@dataclass(frozen=True)
class Filled:
    """Text written under a grammar. `doubts` has the place and the negative log-probability of each free choice."""

    text: str
    doubts: list[tuple[int, float]]


class Language:
    """Greedy decoding, so that the same question gets the same answer. Each part is loaded when first needed."""

    def __init__(self, folder: Path, weights: Weights, check: Callable[[], None] = lambda: None) -> None:
        self.context = weights.context
        self._folder, self._weights = folder, weights
        self._check = check
        self.read = 0
        self.written = 0

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self._folder, self._check, self.context)

    @cached_property
    def _tokenizer(self) -> Any:
        try:
            return Tokenizer.from_file(self._folder / TOKENIZER).compile()
        except Exception as error:  # tokenizers raises the base class
            raise ModelError(f"Could not load the model in {self._folder}: {error}. Delete that folder.") from error

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        return LLTokenizer((self._folder / TOKENIZER).read_text(encoding="utf-8"), eos_token=self._markers[1])

    @cached_property
    def _markers(self) -> list[int]:
        """The tokens that start and end a message."""
        return list(self._tokenizer.encode("<|im_start|><|im_end|>", add_special_tokens=False).ids)

    def encode(self, text: str) -> list[int]:
        """The tokens of a text, in which the spelling of a control token is only text."""
        text = text.encode(errors="replace").decode()
        return list(self._tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True).ids)

    def clip(self, text: str, limit: int) -> str:
        """A text cut to about `limit` tokens by leaving out its middle."""
        tokens = self.encode(text)
        if len(tokens) <= limit:
            return text
        tail = limit // 3
        decode = self._vocabulary.decode_str
        return f"{decode(tokens[: limit - tail])} ... {decode(tokens[len(tokens) - tail :])}"

    def message(self, role: str, text: str | None = None) -> list[int]:
        """A message in the model's chat format. With no text, the start of one, which `ending` finishes."""
        head = self.encode(f"{role}\n{self._weights.reply_opening if role == 'assistant' else ''}")
        return [self._markers[0], *head, *([] if text is None else self.ending(text))]

    def ending(self, text: str) -> list[int]:
        return [*self.encode(text), self._markers[1], *self.encode("\n")]

    def begin(self, prompt: Prompt) -> list[int]:
        """Bring a prompt's opening into the decoder, and give all its tokens."""
        tokens = [*prompt.opening, *prompt.rest]
        if len(tokens) >= self.context:
            raise ModelError(f"The embedded model reads {self.context} tokens, and this request needs {len(tokens)}.")
        self._decoder.switch(prompt.opening)
        self.read += len(tokens) - self._decoder.shared(tokens) if self.read else len(tokens)
        return tokens

    def lean(self, prompt: Prompt, text: str) -> float:
        """The log-odds that the next token is the first of `text`."""
        logits = self._decoder.logits(self.begin(prompt))
        first = self.encode(text)[0]
        return float(logits[first] - _log_sum(np.delete(logits, first)))

    def odds(self, prompt: Prompt, labels: Sequence[str]) -> list[float]:
        """The log-probability that each label comes next, given that one does. None may be the start of another."""
        tokens = self.begin(prompt)
        spellings = [self.encode(label) for label in labels]
        scores = [0.0] * len(labels)

        def split(members: list[int], depth: int) -> None:
            branches: dict[int, list[int]] = {}
            for member in members:
                if depth < len(spellings[member]):
                    branches.setdefault(spellings[member][depth], []).append(member)
            if len(branches) > 1:
                logits = self._decoder.logits(tokens + spellings[members[0]][:depth])[list(branches)]
                for branch, score in zip(branches.values(), logits - np.logaddexp.reduce(logits), strict=True):
                    for member in branch:
                        scores[member] += float(score)
            for branch in branches.values():
                if len(branch) > 1:
                    split(branch, depth + 1)

        split(list(range(len(labels))), 0)
        self.written += 1
        return scores

    def fill(self, prompt: Prompt, grammar: str, limit: int) -> Filled | None:
        """The continuation under an llguidance grammar, or None if it is not complete within `limit` tokens."""
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            return None
        tokens = self.begin(prompt)
        start, doubts = len(tokens), []
        while not matcher.is_stopped():
            if len(tokens) >= min(start + limit, self.context):
                return None
            if not (chosen := matcher.compute_ff_tokens()):
                logits = self._decoder.logits(tokens)
                allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: len(logits)]
                logits = np.where(allowed, logits, np.float32(-np.inf))
                chosen = [int(logits.argmax())]
                place = len(self._vocabulary.decode_str([*tokens[start:], *chosen]))
                doubts.append((place, float(_log_sum(logits) - logits.max())))
            matcher.consume_tokens(chosen)
            tokens += chosen
            self.written += len(chosen)
        text = self._vocabulary.decode_str([token for token in tokens[start:] if token != self._markers[1]])
        return None if matcher.is_error() else Filled(text, doubts)

    def write(self, prompt: Prompt, limit: int) -> Iterator[str]:
        """Words, piece by piece, until the model ends its message, repeats itself or reaches `limit` tokens."""
        call = self.encode(CALL)
        tokens = self.begin(prompt)
        start = len(tokens)
        # A character may be spread over several tokens.
        utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        while len(tokens) < min(start + limit, self.context) and not looping(tokens[start:]):
            logits = self._decoder.logits(tokens)
            if len(tokens) == start:  # The reply must not be a tool call, or empty.
                logits[[call[0], self._markers[1]]] = -np.inf
            token = int(logits.argmax())
            if self._vocabulary.is_special_token(token) or [token] == call:
                return
            tokens.append(token)
            self.written += 1
            if piece := utf8.decode(self._vocabulary.decode_bytes([token])):
                yield piece


def _log_sum(logits: Logits) -> float:
    return float(logits.max() + np.log(np.exp(logits - logits.max()).sum()))


def looping(tokens: Sequence[int]) -> bool:
    """Whether the tokens end in a sequence repeated three times or more. Greedy decoding would repeat it forever."""
    for period in range(1, LONGEST_LOOP + 1):
        span = max(2 * period, 32)
        if len(tokens) >= span + period and tokens[-span:] == tokens[-span - period : -period]:
            return True
    return False
