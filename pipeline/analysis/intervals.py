"""How far a score on some images may be from that on new ones. Related images count as one draw."""

import math
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95


def t_quantile(freedom: float) -> float:
    return float(stdtrit(max(freedom, 1), (1 + CONFIDENCE) / 2))


class Sample:
    """The images that were scored: each one's group and, if they differ, what it counts for."""

    def __init__(self, groups: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.members, self.weights = np.unique(groups, return_inverse=True)[1], weights
        self.sizes = np.bincount(self.members)

    @cached_property
    def size(self) -> float:
        """How many equal groups would say as much (Kish)."""
        totals = np.bincount(self.members, self.weights)
        return float(totals.sum() ** 2 / np.square(totals).sum())

    @cached_property
    def step(self) -> float:
        """How far one more draw could move a share, even if all so far have agreed."""
        heaviest = 0 if self.weights is None else self.weights.max() / self.weights.sum()
        return max(1 / self.size, float(heaviest))

    def variance(self, scores: np.ndarray) -> float:
        """Of their mean, by the jackknife: each group is left out in turn."""
        if (groups := len(self.sizes)) == 1:
            return float(np.square(scores).mean())
        changes = np.bincount(self.members, scores - scores.mean()) / (len(scores) - self.sizes)
        return float(np.square(changes).sum() * (groups - 1) / groups)

    def margin(self, differences: np.ndarray, is_share: bool) -> float:
        """Of a paired difference."""
        variance = self.variance(differences) + 2 * is_share * self.step**2
        return t_quantile(self.size - 1) * math.sqrt(variance)

    def interval(self, scores: np.ndarray, is_share: bool) -> tuple[float, float]:
        """Of a share or of an error. Neither is symmetric, since both have bounds."""
        mean, variance, t = float(scores.mean()), self.variance(scores), t_quantile(self.size - 1)
        if not is_share:
            factor = math.exp(t * math.sqrt(variance) / mean) if mean else 1
            return mean / factor, mean * factor
        # Wilson's, for as many independent images as would have this variance
        spread = max(mean * (1 - mean), 0)
        images = (spread + self.step) / (variance + self.step**2)
        centre = mean + t**2 / (2 * images)
        reach = t * math.sqrt(spread / images + t**2 / (4 * images**2))
        low, high = ((centre + side * reach) / (1 + t**2 / images) for side in (-1, 1))
        return max(low, 0), min(high, 1)
