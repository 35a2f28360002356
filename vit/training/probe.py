"""A linear head on frozen features, in closed form."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from vit.tasks.gains import minimum_of, smoothed_loss, softmax_gain

PENALTIES = [10 ** (power / 2) for power in range(-8, 3)]  # for each image, on standard features
MOST_SCORED = 5_000  # examples; finding a gain takes a dozen passes over their logits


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


class Solver(ABC):
    """A head is the solution of a linear system. One eigendecomposition serves every penalty."""

    def __init__(self, examples: Examples) -> None:
        self._examples, (features, targets, weights) = examples, examples
        self._centre, self._mean = (weights * features).sum(0), (weights * targets).sum(0)
        self._spread = features.float().std(0, correction=0).clamp(min=1e-3)
        standard = self._standard_features()
        weighted = (weights * standard).T
        cross_covariance = weighted @ (targets - self._mean)
        covariance, right_side = self._system(weighted @ standard, cross_covariance)
        values, vectors = torch.linalg.eigh(covariance.double())
        self._values, self._vectors = values.clamp(min=0).float(), vectors.float()
        self._projected = self._vectors.T @ right_side

    def head(self, penalty: float) -> Head:
        solution = self._projected / (self._values[:, None] + penalty)  # along the eigenvectors
        weight = (self._vectors @ solution).T / self._spread
        return Head(weight.contiguous(), self._bias(solution), self._centre)

    def best_penalty(self, held_out: Examples) -> float:
        """Leaving one training image out instead would be misled by near-copies."""
        return minimum_of(lambda penalty: self.loss(self.head(penalty), held_out), PENALTIES)

    @abstractmethod
    def loss(self, head: Head, examples: Examples) -> float: ...

    @abstractmethod
    def _system(self, covariance: Tensor, cross_covariance: Tensor) -> tuple[Tensor, Tensor]:
        """The covariance (D, D) and the right side (D, outputs) of its linear system."""

    @abstractmethod
    def _bias(self, solution: Tensor) -> Tensor: ...

    def _standard_features(self) -> Tensor:
        return (self._examples.features.float() - self._centre) / self._spread


class Ridge(Solver):
    def loss(self, head: Head, examples: Examples) -> float:
        errors = head(examples.features) - examples.targets
        return float((examples.weights * errors.square()).sum())

    def left_out_errors(self, penalty: float) -> Tensor:
        """(N, outputs): each example's, under the head that all the others would give."""
        features, targets, weights = self._examples
        components = (self._standard_features() @ self._vectors).square()
        leverage = weights * (1 + components @ (1 / (self._values[:, None] + penalty)))
        return (self.head(penalty)(features) - targets) / (1 - leverage).clamp(min=1e-4)

    def _system(self, covariance: Tensor, cross_covariance: Tensor) -> tuple[Tensor, Tensor]:
        return covariance, cross_covariance

    def _bias(self, solution: Tensor) -> Tensor:
        return self._mean


class Discriminant(Solver):
    """Linear discriminant analysis, for one-hot targets. Their mean is each class's share."""

    def loss(self, head: Head, examples: Examples) -> float:
        """At the gain that suits these examples best, since the penalty changes its scale."""
        features, targets, _ = (each[:MOST_SCORED] for each in examples)
        logits, labels = head(features), targets.argmax(1)
        return smoothed_loss(softmax_gain(logits, labels) * logits, labels)

    def _system(self, covariance: Tensor, cross_covariance: Tensor) -> tuple[Tensor, Tensor]:
        """The covariance within the classes, and their means."""
        means = (cross_covariance / self._mean).where(self._mean > 0, 0)
        return covariance - cross_covariance @ means.T, means

    def _bias(self, solution: Tensor) -> Tensor:
        """A class without examples has no weights, so with the lowest bias it never wins."""
        bias, is_seen = self._mean.log() - (self._projected * solution).sum(0) / 2, self._mean > 0
        bias = bias.where(is_seen, bias[is_seen].min())
        return bias - bias.mean()  # which changes no probability, and keeps it exact enough in bf16
