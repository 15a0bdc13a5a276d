"""The embedded model. Importing this loads no heavy library, so the banner appears at once."""

from functools import cache
from typing import TYPE_CHECKING

from swarm.models.embedded.inference.install import LOCAL, NAMES, prepare, ready, weights_for
from swarm.models.embedded.inference.libraries import require_libraries
from swarm.models.embedded.inference.weights import Weights

if TYPE_CHECKING:
    from swarm.models.embedded.chat import EmbeddedChat

__all__ = ["LOCAL", "NAMES", "WINDOW", "Weights", "chat_model", "prepare", "ready", "weights_for"]

# Each prompt takes only the recent turns that fit, which is far cheaper than having this model write summaries.
WINDOW = 24000


@cache
def chat_model(weights: Weights) -> "EmbeddedChat":
    """The process's one model on these weights. They are loaded by `warm()` or the first request that needs them."""
    require_libraries()
    from swarm.models.embedded.chat import EmbeddedChat

    return EmbeddedChat(weights=weights)
