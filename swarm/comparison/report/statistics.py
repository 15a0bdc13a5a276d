"""Intervals that take the case, not the turn, as the unit: a case's turns and repeats tend to go the same way."""

import math
from collections.abc import Sequence

import numpy as np

Z = 1.959964
SUBSETS = 10_000


def rate_interval(cases: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Wilson's 95% interval from (right, asked) per case, using the effective sample size of these clusters."""
    asked = sum(count for _, count in cases)
    rate = sum(right for right, _ in cases) / asked
    spread = sum((right - rate * count) ** 2 for right, count in cases) / asked**2
    # If all cases have the same rate, the correlation of their turns is unknown, so each case counts once.
    size = min(asked, rate * (1 - rate) / spread) if spread > 1e-18 else len(cases)
    middle = (rate + Z**2 / (2 * size)) / (1 + Z**2 / size)
    reach = Z * math.sqrt(rate * (1 - rate) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return max(0.0, min(rate, middle - reach)), min(1.0, max(rate, middle + reach))


def paired_interval(cases: Sequence[tuple[float, int]], alpha: float) -> tuple[float, float] | None:
    """An interval for the mean difference per turn, from (difference, turns) per case. None if there are too few.

    The means of random subsets of the cases give the interval that inverts the sign-flip test (Hartigan's typical
    values), which assumes no bell curve and so holds for small samples with many ties.
    """
    if 2.0 ** -min(len(cases), 64) > alpha / 2:
        return None
    differences, turns = np.array(cases, dtype=float).T
    random = np.random.default_rng(0)
    means = []
    for start in range(0, SUBSETS if len(cases) > 12 else 1, 500):
        if len(cases) > 12:
            chosen = random.random((min(500, SUBSETS - start), len(cases))) < 0.5
        else:
            chosen = (np.arange(2 ** len(cases))[:, None] >> np.arange(len(cases))) & 1 == 1
        counts = chosen @ turns
        means.append((chosen @ differences)[counts > 0] / counts[counts > 0])
    ordered = np.sort(np.concatenate(means))
    cut = max(int((len(ordered) + 1) * alpha / 2) - 1, 0)
    return float(ordered[cut]), float(ordered[-1 - cut])


def pass_k(passes: Sequence[int], repeat: int) -> dict[str, float]:
    """For each k, the chance that k runs of a case all pass, from how many of its `repeat` runs did."""
    return {
        str(k): sum(math.comb(count, k) for count in passes) / math.comb(repeat, k) / len(passes)
        for k in range(1, repeat + 1)
    }


def spread(values: Sequence[float]) -> dict[str, float] | None:
    if not values:
        return None
    median, p95 = np.percentile(values, [50, 95])
    return {"median": round(float(median), 3), "p95": round(float(p95), 3)}
