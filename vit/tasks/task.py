"""The half of a task that needs torch. Only `calibrate` and `evaluate` may wait for the device."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from torch import Generator, Tensor

from vit.model import ViT
from vit.preprocess import Normalise
from vit.tasks.calibration import Calibration
from vit.tasks.held_out import HeldOut
from vit.tasks.metric import Scores

Tensors = dict[str, Tensor]
WORST_MISTAKES = 16  # that the report shows


class Batch(NamedTuple):
    images: Tensor  # (B, C, H, W), augmented and normalised
    labels: Tensor  # (B,) or (B, tags), as `Task.targets` made them
    own_share: Tensor | None  # (B, 1) under mixup or CutMix; the rest is the image before's
    weights: Tensor | None = None  # (B,), if images count differently

    def mix(self, targets: Tensor) -> Tensor:
        """(B, N), mixed as the images were."""
        if self.own_share is None:
            return targets
        return targets.roll(1, 0).lerp(targets, self.own_share)


class Wanted(NamedTuple):
    """Of validation, besides the loss."""

    objective: str  # the name of its metric
    details: bool  # all that a finished trial logs
    stress: bool


class Task(ABC):
    has_one_hot_targets: ClassVar[bool] = False  # for a probe

    @abstractmethod
    def loss(self, model: ViT, batch: Batch, generator: Generator) -> Tensor:
        """It becomes part of a CUDA graph, so it must not read a tensor's values."""

    @abstractmethod
    def trivial_loss(self, classes: int) -> float:
        """Roughly that of an untrained model. A far larger one means that a trial has diverged."""

    @abstractmethod
    def validate(self, model: ViT, split: HeldOut, wanted: Wanted) -> Tensors:
        """At least the objective and the validation loss."""

    @abstractmethod
    def score_images(self, model: ViT, split: HeldOut) -> Tensors:
        """Scores (N,) for each image, from which a verdict's interval is made."""

    @abstractmethod
    def evaluate(self, model: ViT, split: HeldOut) -> tuple[Scores, Tensors]:
        """The result's test scores, and the arrays for the spec and the report.

        Any `predictions`, in the labels' own form, and `confidence` go into predictions.csv.
        """

    def calibrate(self, outputs: Tensor, labels: Tensor, weights: Tensor | None) -> Calibration:
        """A correction, from outputs for images that the model has not seen, if its spec asks."""
        raise NotImplementedError

    def targets(self, labels: Tensor, calibration: Calibration) -> Tensor:
        """The labels as the raw outputs learn them."""
        return labels

    def as_labels(self, outputs: Tensor) -> Tensor:
        """What a probe's calibrated outputs say, in the labels' own form."""
        return outputs[:, 0]

    def probe_targets(self, labels: Tensor, outputs: int) -> Tensor:
        """(N, outputs), to which a probe's head is fitted."""
        return labels[:, None].float()

    def probe_gain(self, outputs: Tensor, labels: Tensor) -> float:
        """The factor on such a head that gives it the lowest loss, from validation outputs."""
        return 1.0

    def predictions(self, outputs: Tensor, normalise: Normalise) -> Tensor:
        """What a user gets, from the model's outputs."""
        return outputs

    def corrupt(self, images: Tensor, generator: Generator) -> Tensor:
        """Normalised images, with any damage that the model learns to undo."""
        return images
