"""The checkpoints that the embedded model can run on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Weights:
    """`key` follows "local:" in a model's name. `context` is in tokens, and `reply_opening` starts every reply."""

    key: str
    repo: str
    revision: str
    shards: tuple[str, ...]
    download_gb: float
    kept_gb: float
    context: int
    reply_opening: str = ""

    @property
    def name(self) -> str:
        return self.repo.partition("/")[2]


SMOLLM3 = Weights(
    "smollm3",
    "HuggingFaceTB/SmolLM3-3B",
    "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
    ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
    download_gb=6.2,
    kept_gb=2.5,
    context=4096,
    reply_opening="<think>\n\n</think>\n",  # an empty thought turns its reasoning off
)
SMOLLM2 = Weights(
    "smollm2",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "31b70e2e869a7173562077fd711b654946d38674",
    ("model.safetensors",),
    download_gb=3.5,
    kept_gb=1.4,
    context=3072,
)
ALL = (SMOLLM3, SMOLLM2)
DEFAULT = SMOLLM3
