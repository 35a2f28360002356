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


class Ridge:
    """One eigendecomposition serves every penalty."""

    def __init__(self, features: Tensor, targets: Tensor) -> None:
        """`features` are (N, D), and `targets` (N, outputs)."""
        spread, self._centre = torch.std_mean(features.float(), dim=0, correction=0)
        self._spread = spread.clamp(min=1e-3)
        standard, self._bias = (features.float() - self._centre) / self._spread, targets.mean(0)
        values, vectors = torch.linalg.eigh((standard.T @ standard).double() / len(standard))
        self._values, self._vectors = values.clamp(min=0).float(), vectors.float()
        self._projected = self._vectors.T @ (standard.T @ (targets - self._bias)) / len(standard)

    def head(self, penalty: float) -> Head:
        weight = self._vectors @ (self._projected / (self._values[:, None] + penalty))
        return Head((weight.T / self._spread).contiguous(), self._bias, self._centre)

    def best_penalty(self, features: Tensor, targets: Tensor) -> float:
        """On held-out images. Leaving one training image out would be misled by near-copies."""
        return min(PENALTIES, key=lambda each: float((self.head(each)(features) - targets).norm()))
