"""A linear head on frozen features, by ridge regression."""

from typing import NamedTuple

import torch
from torch import Tensor

PENALTIES = [10 ** (power / 2) for power in range(-8, 3)]  # for each image, on standard features


class Head(NamedTuple):
    """It reads features less their `centre`."""

    weight: Tensor  # (outputs, features)
    bias: Tensor
    centre: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return (features.float() - self.centre) @ self.weight.T + self.bias

    def times(self, gain: float) -> "Head":
        return Head(gain * self.weight, gain * self.bias, self.centre)

    def named(self) -> dict[str, Tensor]:
        """As a model's weights."""
        return {"head.weight": self.weight, "head.bias": self.bias, "centre": self.centre}


class Examples(NamedTuple):
    features: Tensor  # (N, D)
    targets: Tensor  # (N, outputs)
    weights: Tensor  # (N, 1), which add up to 1


class Ridge:
    """One eigendecomposition serves every penalty."""

    def __init__(self, examples: Examples) -> None:
        self._examples, (features, targets, weights) = examples, examples
        self._centre, self._bias = (weights * features).sum(0), (weights * targets).sum(0)
        self._spread = features.float().std(0, correction=0).clamp(min=1e-3)
        standard = self._standard_features()
        weighted = (weights * standard).T
        values, vectors = torch.linalg.eigh((weighted @ standard).double())
        self._values, self._vectors = values.clamp(min=0).float(), vectors.float()
        self._projected = self._vectors.T @ (weighted @ (targets - self._bias))

    def head(self, penalty: float) -> Head:
        weight = self._vectors @ (self._projected / (self._values[:, None] + penalty))
        return Head((weight.T / self._spread).contiguous(), self._bias, self._centre)

    def best_penalty(self, held_out: Examples) -> float:
        """Leaving one training image out instead would be misled by near-copies."""

        def error(penalty: float) -> float:
            errors = self.head(penalty)(held_out.features) - held_out.targets
            return float((held_out.weights * errors.square()).sum())

        return min(PENALTIES, key=error)

    def left_out_errors(self, penalty: float) -> Tensor:
        """(N, outputs): each example's, under the head that all the others would give."""
        features, targets, weights = self._examples
        components = (self._standard_features() @ self._vectors).square()
        leverage = weights * (1 + components @ (1 / (self._values[:, None] + penalty)))
        return (self.head(penalty)(features) - targets) / (1 - leverage).clamp(min=1e-4)

    def _standard_features(self) -> Tensor:
        return (self._examples.features.float() - self._centre) / self._spread
