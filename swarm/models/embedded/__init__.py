"""The embedded model. Importing this loads no heavy library, so the banner appears at once."""

from functools import cache
from typing import TYPE_CHECKING

from swarm.models.embedded.inference.install import LOCAL, NAMES, prepare, ready, weights_for
from swarm.models.embedded.inference.libraries import require_libraries
from swarm.models.embedded.inference.weights import ALL, Weights

if TYPE_CHECKING:
    from swarm.models.embedded.chat import EmbeddedChat

__all__ = ["LOCAL", "NAMES", "WINDOW", "Weights", "chat_model", "prepare", "ready", "upgrade_hint", "weights_for"]

# Each prompt takes only the recent turns that fit, which is far cheaper than having this model write summaries.
WINDOW = 24000


def upgrade_hint(weights: Weights) -> str | None:
    """How to get the default weights, for someone who runs others and does not have them."""
    best = ALL[0]
    if weights == best or ready(best):
        return None
    return f"{best.name} answers better: `/model {LOCAL}:{best.key}` downloads it ({best.download_gb} GB, once)."


def chat_model(weights: Weights | None = None) -> "EmbeddedChat":
    """The process's one model on these weights. They are loaded by `warm()` or the first request that needs them."""
    return _chat_model(weights or weights_for())


@cache
def _chat_model(weights: Weights) -> "EmbeddedChat":
    require_libraries()
    from swarm.models.embedded.chat import EmbeddedChat

    return EmbeddedChat(weights=weights)
