import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from vit.model import ViT
from vit.preprocess import Normalise
from vit.tasks.calibrating import calibrated, fit_calibration
from vit.tasks.calibration import Calibration
from vit.tasks.held_out import HeldOut
from vit.tasks.metric import Scores
from vit.tasks.task import WORST_MISTAKES, Batch, Task, Tensors, Wanted

SHIFT_SPREAD = 1.0  # in logits
FEWEST_POSITIVES = 10  # for a tag to get a threshold of its own


class Multilabel(Task):
    def loss(self, model: ViT, batch: Batch, generator: Generator) -> Tensor:
        """Without smoothing, which would swamp the rare tags."""
        return _loss(model(batch.images).float(), batch.mix(batch.labels.float())).mean()

    def trivial_loss(self, classes: int) -> float:
        return 1.0

    def validate(self, model: ViT, split: HeldOut, wanted: Wanted) -> Tensors:
        logits, labels = split.outputs(model), split.labels
        return {
            "val_map": mean_average_precision(logits, labels),
            "val_loss": _loss(logits, labels).mean(),
        }

    def score_images(self, model: ViT, split: HeldOut) -> Tensors:
        return {"logits": split.outputs(model)}

    def calibrate(self, outputs: Tensor, labels: Tensor, weights: Tensor | None) -> Calibration:
        fitted = fit_calibration(outputs, lambda logits: _loss(logits, labels).sum(), SHIFT_SPREAD)
        logits = calibrated(outputs, fitted)
        # For calibrated probabilities, half of the best F1 is the threshold that reaches it. That
        # is steadier than the cut at which these few images happen to score best.
        shared = _best_f1(logits.reshape(-1, 1), labels.reshape(-1, 1))
        best = _best_f1(logits, labels).where(labels.sum(0) >= FEWEST_POSITIVES, shared)
        return fitted.replace(thresholds=(best.where(best > 0, 1) / 2).tolist())

    def evaluate(self, model: ViT, split: HeldOut) -> tuple[Scores, Tensors]:
        logits, labels = split.outputs(model), split.labels
        probabilities = logits.sigmoid()
        given = probabilities >= logits.new_tensor(split.calibration.thresholds or 0.5)
        hits, sizes = (given * labels).sum(0), given.sum(0) + labels.sum(0)  # by tag
        scores = {
            "test_map": float(mean_average_precision(logits, labels)),
            "test_macro_f1": float((2 * hits / sizes)[labels.any(0).bool()].mean().nan_to_num()),
            "test_micro_f1": float(2 * hits.sum() / sizes.sum().clamp(min=1)),
        }
        wrong = (given != labels).any(1).nonzero()[:, 0]
        worst = wrong[_loss(logits, labels).sum(1)[wrong].argsort(descending=True)[:WORST_MISTAKES]]
        return scores, {
            "labels": labels,
            "logits": logits,
            "predictions": given.byte(),
            "confidence": probabilities.where(given, 1 - probabilities).amin(1),
            "worst": worst,
            "worst_images": split.stored_images(worst),
        }

    def as_labels(self, outputs: Tensor) -> Tensor:
        return (outputs > 0).byte()

    def probe_targets(self, labels: Tensor, outputs: int) -> Tensor:
        return 2 * labels.float() - 1

    def probe_gain(self, outputs: Tensor, labels: Tensor) -> float:
        gains = torch.logspace(0, 1, 21).tolist()
        return min(gains, key=lambda gain: float(_loss(gain * outputs, labels).mean()))

    def predictions(self, outputs: Tensor, normalise: Normalise) -> Tensor:
        return outputs.sigmoid()


TASK = Multilabel()


def mean_average_precision(logits: Tensor, labels: Tensor) -> Tensor:
    """Of the tags that occur."""
    hits, ranks = _ranked(logits, labels)
    average = (hits * hits.cumsum(0) / ranks).sum(0) / hits.sum(0)
    return average.nanmean().nan_to_num()


def _best_f1(logits: Tensor, labels: Tensor) -> Tensor:
    """Of each tag, at any threshold."""
    hits, ranks = _ranked(logits, labels)
    return (2 * hits.cumsum(0) / (ranks + hits.sum(0))).amax(0)


def _ranked(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The labels (N, tags) from each tag's highest logit down, and the ranks (N, 1) from 1."""
    hits = labels.gather(0, logits.argsort(dim=0, descending=True, stable=True)).double()
    return hits, torch.arange(1, len(hits) + 1, device=hits.device)[:, None]


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, labels.to(logits.dtype), reduction="none")
