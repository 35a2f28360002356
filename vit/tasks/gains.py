"""The factor that turns a probe's raw outputs into logits."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache

import torch.nn.functional as F
from torch import Tensor

GAINS = [10 ** (power / 20) for power in range(-60, 35)]  # from 0.001 to 50


def minimum_of(loss: Callable[[float], float], points: Sequence[float]) -> float:
    """The point where it is least, by bisection: along `points`, it must fall and then rise."""
    loss_at = cache(lambda index: loss(points[index]))
    steps = range(len(points) - 1)
    return points[bisect_left(steps, True, key=lambda index: loss_at(index) < loss_at(index + 1))]


def smoothed_loss(logits: Tensor, labels: Tensor) -> float:
    """A little smoothing keeps the best gain finite where every image is right."""
    return float(F.cross_entropy(logits, labels, label_smoothing=0.01))


def softmax_gain(outputs: Tensor, labels: Tensor) -> float:
    return minimum_of(lambda gain: smoothed_loss(gain * outputs, labels), GAINS)
