"""The router that `swarm learn` writes beside a team file: a linear classifier over a sentence encoder's vectors."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from swarm.support.errors import UsageError
from swarm.support.files import read_text
from swarm.team.spec import Team

if TYPE_CHECKING:
    from swarm.models.embedded.inference.embedding import Embedder, Vectors

FORMAT = 1
MAX_BYTES = 50_000_000
# The vector of this sentence is stored, to notice when an encoder has changed but kept its name.
PROBE = "Where is my order, and when will it come?"


@dataclass(frozen=True)
class LearntRouter:
    """`weights` has a column for "stay" and one for each of `agents`. Its last row is the bias."""

    agents: list[str]
    weights: "Vectors"
    threshold: float
    risk: float

    def moves(self, vectors: "Vectors") -> list[tuple[str | None, float]]:
        """For each vector, the likeliest agent, or None for staying, and its probability."""
        odds = softmax(vectors @ self.weights[:-1] + self.weights[-1])
        names = [None, *self.agents]
        return [(names[int(row.argmax())], float(row.max())) for row in odds]

    def sure_moves(self, vectors: "Vectors") -> list[str | None]:
        return [name if odds > self.threshold else None for name, odds in self.moves(vectors)]


class RouterFile:
    """A team's router, which is read when it is first needed."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self.path = team.source.with_suffix(".router.json") if team.source else None
        self.problem_told = False

    @cached_property
    def encoder(self) -> "Embedder":
        from swarm.models.embedded.inference import embedding

        return embedding.embedder(self._team.embedding_model or embedding.DEFAULT)

    @cached_property
    def loaded(self) -> tuple[LearntRouter | None, str | None]:
        """The router if there is one that can be used, and otherwise what is wrong with the file, if anything."""
        import numpy as np

        try:
            if not (data := self.read()):
                return None, None
            weights, probe = np.array(data["weights"], np.float32), self.encoder.embed([PROBE])[0]
            if weights.shape[0] != len(probe) + 1 or not np.allclose(data["probe"], probe[:8], atol=0.01):
                raise UsageError("it was learnt with another encoder")
            known = {agent.name for agent in self._team.agents}
            if weights.shape[1:] != (len(data["agents"]) + 1,) or not set(data["agents"]) <= known:
                raise ValueError
            return LearntRouter(data["agents"], weights, float(data["threshold"]), float(data["risk"])), None
        except (UsageError, ValueError, TypeError, KeyError, IndexError) as error:
            return None, self.describe(error)

    def read(self) -> Any:
        """The file's data, after the checks that need no encoder."""
        if not (self.path and self.path.exists()):
            return None
        try:
            data = json.loads(read_text(self.path, MAX_BYTES))
            stamps = data["format"], data["encoder"], data["team"]
        except (ValueError, TypeError, KeyError, RecursionError):
            raise UsageError("it is damaged") from None
        causes = ("it is from another release", "it was learnt with another encoder", "the team's agents have changed")
        for found, wanted, cause in zip(stamps, self._stamps.values(), causes, strict=True):
            if found != wanted:
                raise UsageError(cause)
        return data

    def describe(self, error: Exception) -> str:
        cause = str(error).rstrip(".") if isinstance(error, UsageError) else "it is damaged"
        return f"{self.path and self.path.name} is not used, since {cause}. Run `swarm learn` again."

    def as_text(self, router: LearntRouter) -> str:
        about = {"agents": router.agents, "threshold": round(router.threshold, 4), "risk": router.risk}
        figures = {"probe": self.encoder.embed([PROBE])[0][:8], "weights": router.weights}
        rounded = {name: numbers.astype(float).round(4).tolist() for name, numbers in figures.items()}
        return json.dumps(self._stamps | about | rounded, separators=(",", ":")) + "\n"

    def target(self, text: str) -> str | None:
        """The agent that a message is surely for. None also if its parts are surely for different agents."""
        from swarm.models.embedded.inference.embedding import clauses

        if not (self.path and self.path.exists()) or not (router := self.loaded[0]):
            return None
        [whole] = router.sure_moves(self.encoder.embed([text]))
        parts = clauses(text)[:8] if whole else []
        others = router.sure_moves(self.encoder.embed(parts)) if len(parts) > 1 else []
        return None if set(others) - {None, whole, self._team.entry} else whole

    @property
    def _stamps(self) -> dict[str, Any]:
        agents = sorted(
            [agent.name, agent.description, [one if isinstance(one, str) else one["user"] for one in agent.examples]]
            for agent in self._team.agents
        )
        digest = hashlib.sha256(json.dumps(agents).encode()).hexdigest()[:16]
        return {"format": FORMAT, "encoder": self._team.embedding_model, "team": digest}


def softmax(scores: "Vectors") -> "Vectors":
    import numpy as np

    odds: Vectors = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
