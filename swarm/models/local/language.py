"""What can be asked of the language model: the odds of some labels, text under a grammar, or free text."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from tokenizers import Tokenizer

from swarm.errors import ModelError
from swarm.models.local.decoder import CONTEXT, Decoder
from swarm.models.local.files import TOKENIZER

START, END = 1, 2
LONGEST_LOOP = 60
COPY_BONUS = 1.5


@dataclass(frozen=True)
class Prompt:
    """Tokens that many prompts open with, in parts from the most shared to the least, and then this prompt's own."""

    fixed: Sequence[Sequence[int]]
    rest: Sequence[int] = ()


class Language:
    """Greedy decoding, so that the same question gets the same answer. Each part is loaded when first needed."""

    def __init__(self, folder: Path, check: Callable[[], None] = lambda: None) -> None:
        self._folder = folder
        self._check = check
        self.read = 0
        self.written = 0

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self._folder, self._check)

    @cached_property
    def _tokenizer(self) -> Any:
        try:
            return Tokenizer.from_file(self._folder / TOKENIZER).compile()
        except Exception as error:  # tokenizers raises the base class
            raise ModelError(f"Could not load the model in {self._folder}: {error}. Delete that folder.") from error

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        return LLTokenizer((self._folder / TOKENIZER).read_text(encoding="utf-8"), eos_token=END)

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
        """A message in the model's chat format. With no text, the opening of one for the model to write."""
        if text is None:
            return [START, *self.encode(f"{role}\n")]
        return [START, *self.encode(f"{role}\n{text}"), END, *self.encode("\n")]

    def begin(self, prompt: Prompt) -> list[int]:
        """Bring a prompt's fixed parts into the decoder, and give all its tokens."""
        tokens: list[int] = []
        for part in prompt.fixed:
            self._decoder.recall([*tokens, *part], len(tokens))
            tokens += part
        tokens += prompt.rest
        if len(tokens) >= CONTEXT:
            raise ModelError(f"The embedded model reads {CONTEXT} tokens, and this request needs {len(tokens)}.")
        self.read += len(tokens)
        return tokens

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

    def fill(self, prompt: Prompt, grammar: str, limit: int, copying: str = "") -> str | None:
        """The continuation under an llguidance grammar, or None if it is not complete within `limit` tokens.

        The words of `copying` are preferred to others, which would come from the prompt's examples.
        """
        favoured = list({token for word in re.findall(r"\w+", copying) for token in self.encode(word)})
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            return None
        tokens = self.begin(prompt)
        start = len(tokens)
        while not matcher.is_stopped():
            if len(tokens) >= min(start + limit, CONTEXT):
                return None
            if not (chosen := matcher.compute_ff_tokens()):
                logits = self._decoder.logits(tokens)
                logits[favoured] += COPY_BONUS
                allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: len(logits)]
                chosen = [int(np.where(allowed, logits, -np.inf).argmax())]
            matcher.consume_tokens(chosen)
            tokens += chosen
            self.written += len(chosen)
        return None if matcher.is_error() else self._vocabulary.decode_str([t for t in tokens[start:] if t != END])

    def write(self, prompt: Prompt, limit: int) -> Iterator[str]:
        """Free text, piece by piece, until the model ends its message, repeats itself or reaches `limit` tokens."""
        tokens = self.begin(prompt)
        start = len(tokens)
        # A character may be spread over several tokens.
        utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        while len(tokens) < min(start + limit, CONTEXT) and not looping(tokens[start:]):
            token = int(self._decoder.logits(tokens).argmax())
            if self._vocabulary.is_special_token(token):
                return
            tokens.append(token)
            self.written += 1
            if piece := utf8.decode(self._vocabulary.decode_bytes([token])):
                yield piece


def looping(tokens: Sequence[int]) -> bool:
    """Whether the text ends in one stretch said three times or more, which greedy decoding never leaves."""
    for period in range(1, LONGEST_LOOP + 1):
        span = max(2 * period, 32)
        if len(tokens) >= span + period and tokens[-span:] == tokens[-span - period : -period]:
            return True
    return False
