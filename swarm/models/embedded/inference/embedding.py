"""Sentence embeddings, shared by the embedded model and by fast routing."""

import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarm.models.embedded.inference.bert import Bert
from swarm.models.embedded.inference.files import CONFIG, cache_folder, download, not_found
from swarm.models.embedded.inference.libraries import load_library, open_session
from swarm.support.errors import ModelError, UsageError

DEFAULT = "Xenova/all-MiniLM-L6-v2"
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
SAFETENSORS = "model.safetensors"
MAX_TOKENS = 128
_NOT_LATIN = re.compile(r"[^\W\d_\0-\u024f\u1e00-\u1eff]")

Vectors = NDArray[np.float32]


class Embedder:
    """A BERT-like encoder with mean pooling. `model` is an ONNX file, or safetensors beside a config.json."""

    def __init__(self, model: Path, tokenizer: Path) -> None:
        from tokenizers import Tokenizer, Truncation

        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        self._truncation = Truncation(MAX_TOKENS)
        self._states = _onnx(model) if model.suffix == ".onnx" else Bert(model, model.with_name(CONFIG)).states
        # A team's examples are compared with every message.
        self._vector = lru_cache(maxsize=4096)(self._encode)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A row of unit length for each text, so that a dot product is a cosine."""
        if not texts:
            return np.empty((0, len(self._vector(""))), np.float32)
        return np.stack([self._vector(text[: MAX_TOKENS * 16]) for text in texts])

    def knows(self, words: Sequence[str]) -> bool:
        """Whether it has a token for each of the words, and so need spell none out."""
        return self._tokens_in(" ".join(words)) <= self._tokens_in("") + len(words)

    def reads(self, text: str) -> bool:
        """Whether it knows the text's script. To an English encoder, all Russian texts look alike."""
        foreign = _NOT_LATIN.findall(text)
        return len(foreign) * 2 <= sum(map(str.isalpha, text)) or self._is_multilingual

    @cached_property
    def _is_multilingual(self) -> bool:
        """An English encoder has a token for each letter of a Russian word, if any."""
        return self._tokens_in("человек") - self._tokens_in("") < 4

    def _tokens_in(self, text: str) -> int:
        return len(self._tokenizer.encode(text, padding=None, truncation=self._truncation).ids)

    def _encode(self, text: str) -> Vectors:
        text = text.encode(errors="replace").decode()
        states = self._states(list(self._tokenizer.encode(text, padding=None, truncation=self._truncation).ids))
        vector: Vectors = (states.mean(axis=0) if states.ndim == 2 else states).astype(np.float32)
        return vector / np.float32(max(float(np.linalg.norm(vector)), 1e-9))


def _onnx(model: Path) -> Callable[[list[int]], Vectors]:
    session = open_session(model, threads=1)
    inputs = [entry.name for entry in session.get_inputs()]

    def states(tokens: list[int]) -> Vectors:
        ids = np.array([tokens], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, {name: known[name] for name in inputs})[0][0]  # type: ignore[no-any-return]

    return states


def embedder(name: str = DEFAULT) -> Embedder:
    """The embedder in a folder or a Hugging Face repository, which is downloaded on first use."""
    return _load(name)


@cache
def _load(name: str) -> Embedder:
    for library in ("onnxruntime", "tokenizers"):  # before any download
        load_library(library)
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return Embedder(*fetch(name))
    models = [folder / "onnx/model.onnx", folder / "model.onnx", *sorted(folder.glob("*.onnx")), folder / SAFETENSORS]
    model = next((path for path in models if path.is_file()), None)
    if model is None or not (folder / "tokenizer.json").is_file():
        raise UsageError(f"{folder} is not an embedding model. It must hold model.onnx and tokenizer.json.")
    return Embedder(model, folder / "tokenizer.json")


def fetch(name: str = DEFAULT) -> tuple[Path, Path]:
    """The paths of a repository's model and tokenizer."""
    folder = cache_folder() / name.replace("/", "--")
    revision = DEFAULT_REVISION if name == DEFAULT else None
    try:
        model = folder / SAFETENSORS
        if not model.is_file():
            model = download(name, "onnx/model.onnx", folder, revision)
    except ModelError as no_onnx:
        if not not_found(no_onnx):
            raise
        try:
            download(name, CONFIG, folder, revision)
            model = download(name, SAFETENSORS, folder, revision)
        except ModelError as error:
            raise no_onnx if not_found(error) else error from None
    return model, download(name, "tokenizer.json", folder, revision)


# A word inside a sentence, where a capital marks a name.
_INNER_WORD = re.compile(r"(?<=[\w,]) (\w{2,})")


def without_shared_names(examples: Sequence[str], text: str, subject: str) -> list[str]:
    """The examples, less the names that `text` also has.

    Sharing "Rome" with an example makes a request look like it, whatever either of them asks. A name that occurs in
    `subject`, the description of whatever the examples are for, is the point of the example, and stays.
    """
    shared = set(re.findall(r"\w+", text.casefold())) - set(re.findall(r"\w+", subject.casefold()))

    def kept(word: re.Match[str]) -> str:
        return "" if word[1].isalpha() and word[1].istitle() and word[1].casefold() in shared else word[0]

    return [_INNER_WORD.sub(kept, example) for example in examples]


# What follows "and" tells a new request ("and what is...", "and book a...") from a list ("salt and pepper").
_OPENER = (
    r"(?:what|who|when|where|which|why|how|is|are|does|do|can|could|will|would|please|I)\b"
    r"|(?!(?:the|a|an|in|on|at|of|for|to|from|with|by|all)\b)[a-z]+ (?:me|us|a|an|the|this|my|up|out|if|what|how|who)\b"
    r"|(?:calculate|compute|check|find|search|explain|write|convert|define|book)\b"
)
_BREAK = re.compile(
    r"(?:(?<=[?!])|(?<=\w{3}\.)|(?<=\d\.))\s+(?:(?:and|also|then),?\s+)*"
    rf"|(?:[,;]?\s(?:and|also)|[,;]\sthen|;),?\s+(?:(?:also|then),?\s+)?(?={_OPENER})",
    re.IGNORECASE,
)
# Code and other pasted material is never split. It stays with the clause that introduces it.
_MATERIAL = re.compile(r"`|\n|:\s")


def clauses(text: str) -> list[str]:
    """The parts of a request, in order: sentences, and English clauses joined by "and", "also" or "then"."""
    text = text.strip()
    material = _MATERIAL.search(text)
    cut = material.start() if material else len(text)
    parts = _BREAK.split(text[:cut])
    parts[-1] += text[cut:]
    return [part.strip() for part in parts if part.strip()]


def joined(parts: Sequence[str]) -> str:
    """Clauses as one request, which `clauses` takes apart again."""
    leading = (f"{part} " if part.endswith((".", "?", "!")) else f"{part}, and " for part in parts[:-1])
    return "".join([*leading, *parts[-1:]])
