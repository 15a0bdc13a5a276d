"""The embedded model. Importing this loads no heavy library, so the banner appears at once."""

from functools import cache
from typing import TYPE_CHECKING

from swarm.models.local.files import NAME
from swarm.models.local.install import prepare, ready
from swarm.models.local.libraries import require_libraries

if TYPE_CHECKING:
    from swarm.models.local.chat import EmbeddedChat

__all__ = ["NAME", "WINDOW", "chat_model", "prepare", "ready"]

# Each prompt takes only the recent turns that fit, which is far cheaper than having this model write summaries.
WINDOW = 24000


@cache
def chat_model() -> "EmbeddedChat":
    """The process's one embedded model. Its weights are loaded by `warm()` or the first request that needs them."""
    require_libraries()
    from swarm.models.local.chat import EmbeddedChat

    return EmbeddedChat()
