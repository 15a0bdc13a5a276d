"""Logistic regression with balanced classes, and a threshold that is set by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from swarm.graph.routing.learnt import LearntRouter, softmax
from swarm.learning.samples import Sample
from swarm.models.embedded.inference.embedding import Vectors

PENALTY, STEPS, MOMENTUM = 1e-4, 30, 0.85
# The weight of a message's likeness to each class's mean, which steadies a class that has few samples.
MEAN_WEIGHT = 4
# Cross-validation on few turns may see no mistake at all, so the threshold never falls below this.
LOWEST_THRESHOLD = 0.65
MANY = 2000


@dataclass(frozen=True)
class Trained:
    """`held_out` has each turn's likeliest move and its probability, from a router that never saw its conversation."""

    router: LearntRouter
    held_out: list[tuple[Sample, str | None, float]]


def train(samples: Sequence[Sample], vectors: Vectors, risk: float) -> Trained:
    """Samples without a conversation are the team's own texts. They are in every fold, and are never tested."""
    agents = sorted({sample.move for sample in samples if sample.move})
    numbers = {name: number for number, name in enumerate([None, *agents])}
    classes = np.array([numbers[sample.move] for sample in samples])
    conversations = {name: at for at, name in enumerate(dict.fromkeys(sample.conversation for sample in samples))}
    count = 5 if len(samples) > MANY else 10
    folds = np.array([conversations[one.conversation] % count if one.conversation else -1 for one in samples])
    held_out = []
    for fold in set(folds.tolist()) - {-1}:
        tested = folds == fold
        router = LearntRouter(agents, _fit(vectors[~tested], classes[~tested], len(numbers)), 0, risk)
        own = (samples[at] for at in np.flatnonzero(tested).tolist())
        held_out += [(sample, *move) for sample, move in zip(own, router.moves(vectors[tested]), strict=True)]
    mistakes = sorted((odds for one, name, odds in held_out if name not in (None, one.agent, one.holder)), reverse=True)
    allowed = int(risk * len(held_out))
    threshold = max([LOWEST_THRESHOLD, *mistakes[allowed : allowed + 1]])
    return Trained(LearntRouter(agents, _fit(vectors, classes, len(numbers)), threshold, risk), held_out)


def _fit(vectors: Vectors, classes: "np.ndarray", count: int) -> Vectors:
    """Gradient steps with momentum, scaled by a fixed bound on the curvature, so that few are needed."""
    inputs = np.hstack([vectors, np.ones((len(vectors), 1), np.float32)])
    wanted = np.eye(count, dtype=np.float32)[classes]
    shares = 1 / wanted.sum(axis=0)[classes][:, None]
    shares /= shares.sum()
    curvature = (inputs * shares).T @ inputs / 2 + PENALTY * np.eye(inputs.shape[1])
    scale = np.linalg.inv(curvature).astype(np.float32)
    weights = np.zeros((inputs.shape[1], count), np.float32)
    step = np.zeros_like(weights)
    for _ in range(STEPS):
        ahead = weights + MOMENTUM * step
        step = MOMENTUM * step - scale @ (inputs.T @ ((softmax(inputs @ ahead) - wanted) * shares) + PENALTY * ahead)
        weights += step
    means = vectors.T @ wanted
    weights[:-1] += MEAN_WEIGHT * means / np.maximum(np.linalg.norm(means, axis=0), 1e-9)
    return weights
